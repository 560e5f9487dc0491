import pytest

from densewatch.errors import SettingsError
from densewatch.hosts import inventory
from densewatch.hosts.inventory import InventoryFile, read_inventory

CLEAN = (
    "address,name,zone\n10.0.0.0/8,,office\n10.1.0.0/16,Café Wi-Fi,guests\n10.1.2.3,till,\n"
    '10.2.0.1,"Müller, desk",finance\n2001:db8::/32,,lab\n'
)
EXPECTED = {
    "10.9.9.9": (None, "office"),
    "10.1.9.9": ("Café Wi-Fi", "guests"),
    "10.1.2.3": ("till", "guests"),
    "10.2.0.1": ("Müller, desk", "finance"),
    "2001:db8::1": (None, "lab"),
    "11.0.0.1": (None, None),
    None: (None, None),
}


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"Müller{mark}", "Müller,")


SAVED = {
    "clean": CLEAN.encode(),
    "Excel's UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel in Europe": separated(";").replace('"', "").replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": separated("\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "by hand": f"# ours\n\n{separated(', ')}\n# 10.1.2.3,old\n,,\n".replace("address", "CIDR ").encode(),
    "more columns": ("owner," + CLEAN.replace("\n", "\nIT,") + ",spare laptop,office").encode(),
    "a line twice": (CLEAN + "10.1.2.3/32,till").encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "inventory.csv"


@pytest.mark.parametrize("saved", SAVED)
def test_however_it_was_saved_the_longest_prefix_wins(path, saved):
    path.write_bytes(SAVED[saved])
    found = read_inventory(path)
    assert {address: found.lookup(address) for address in EXPECTED} == EXPECTED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "must name the columns"),
        (b"10.0.0.1,db,servers\n", "must name the columns"),
        (b"address,name\n\n10.0.0.256,db\n", "line 3 has '10.0.0.256'"),
        (b"address,name\n10.0.0.1,db\n10.0.0.1,web\n", "line 3 gives 10.0.0.1 a second"),
        (b"address,name,zone\n10.0.0.1,Smith, desk,office\n", "line 2 has more values"),
        (b'address,name\n10.0.0.1,"db\n10.0.0.2,web\n', "unexpected end"),
        (b"address,name\n10.0.0.1," + b"x" * 201, "more than 200"),
        (b"address,name\n" + b"\n" * 2000, "larger than"),
    ],
    ids=range(8),
)
def test_a_doubtful_file_is_refused_with_the_cause(path, data, cause, monkeypatch):
    monkeypatch.setattr(inventory, "MOST_BYTES", 1000)
    path.write_bytes(data)
    with pytest.raises(SettingsError, match=cause):
        read_inventory(path)


def test_a_changed_file_is_read_again_and_a_broken_one_changes_nothing(path):
    path.write_text("address,name\n10.0.0.1,first\n")
    file = InventoryFile(path)
    for spoil in (lambda: path.write_text("address,name\n10.0"), path.unlink, lambda: None):
        spoil()
        with pytest.raises(SettingsError, match="cannot read the inventory"):
            file.reload()
        assert file.current.lookup("10.0.0.1").name == "first"
    path.write_text("address,name\n10.0.0.1,second\n")
    file.reload()
    assert file.current.lookup("10.0.0.1").name == "second"
