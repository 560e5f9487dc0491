import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import CorruptStateError, NewerStateError
from densewatch.flows.schema import FLOW

STATE = {"matrix": np.arange(6.0).reshape(2, 3), "flows": np.ones(2, FLOW), "nested": {3: [None, "é", b"\0"]}}


def test_state_comes_back_as_it_was():
    state = archive.unpack(archive.pack(STATE))
    np.testing.assert_equal(state, STATE)
    assert state["flows"].dtype == FLOW
    assert state["matrix"].flags.writeable


def test_every_truncation_and_every_damaged_byte_is_noticed():
    data = archive.pack(STATE)
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :]):
            with pytest.raises(CorruptStateError):
                archive.unpack(damaged)


def test_a_newer_format_is_refused_as_newer(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        data = archive.pack(STATE)
    with pytest.raises(NewerStateError, match="upgrade"):
        archive.unpack(data)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    archive.write_atomically(path, b"old")

    def fail(_descriptor):
        raise OSError("no space")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="no space"):
        archive.write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_large_array_of_named_fields_comes_back_whole_and_writable():
    rows = np.zeros((600_000, 2), [("key", "<u8"), ("count", "<i4")])[:, 0]
    rows["key"] = np.arange(len(rows))
    found = archive.unpack(archive.pack({"rows": rows}))["rows"]
    assert np.array_equal(found, rows)
    assert found.flags.writeable


def test_records_with_padding_come_back_bit_for_bit():
    rows = np.frombuffer(bytes(range(160)), np.dtype([("flag", "i1"), ("count", "i8")], align=True))
    assert archive.unpack(archive.pack({"rows": rows}))["rows"].tobytes() == rows.tobytes()
