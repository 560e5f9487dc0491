import bz2
import gzip
import io
import json
import lzma
import random
import re
import sys
import tracemalloc
from pathlib import Path

import duckdb
import pytest
import zstandard

from densewatch.errors import InputError
from densewatch.feeds.examiner import Examiner
from densewatch.feeds.files import blocks, read_batches, read_messages
from densewatch.feeds.files.parquet import parquet_records
from densewatch.feeds.options import FeedOptions
from tests.feeds.examples import decode, flows_of, message, read, varied_flows
from tests.feeds.test_decoder import mutated
from tests.support.feed_writers import FILES

HEADER = "time,duration,src_addr,dst_addr,src_port,dst_port,proto,bytes,packets,note\n"
ROWS = (
    "2024-03-01T10:00:00Z,0.25,10.0.0.1,10.0.0.2,40000,443,tcp,12345,9,fine\n"
    "2024-03-01T10:00:01Z,1.125,10.0.0.3,10.0.0.2,,,icmp,84,1,café\n"
    "2024-03-02T10:00:02Z,3,2001:db8::1,2001:db8::2,5353,53,udp,1000,2,ok\n"
)
CSV = HEADER + ROWS
SEMICOLONS = CSV.replace(",", ";").replace("0.25", "0,25").replace("1.125", "1,125")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


VARIANTS = {
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "spaces after commas": CSV.replace(",", ", "),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("12345", "12.345").replace("1000", "1.000"),
    "thousands spaces": SEMICOLONS.replace("12345", "12\N{NO-BREAK SPACE}345"),
    "thousands commas": CSV.replace("12345", '"12,345"'),
    "wide characters": CSV.replace("tcp,12345", "\uff54\uff43\uff50,\uff11\uff12345"),
    "header in words": HEADER.title().replace("_", " ") + ROWS.upper(),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.encode("utf-16"),
    "Windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CSV.replace("\n", "\r"),
    "title": "Flows of March, 2024\nExported by,ops\n\n" + CSV,
    "title with numbers": "Rows,3,Site,7,,,,,,\n" + CSV,
    "two files joined": (HEADER + ROWS.replace("fine\n", "fine\n\ufeff" + HEADER)).encode("utf-8-sig"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": CSV.replace("\n", "\n\n,,,,,,,,,\n  \n"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
    "single quotes": re.sub(r"[^,\n]+", r"'\g<0>'", CSV),
    "apostrophes": CSV.replace("fine", "'s Hertogenbosch").replace("ok", "the users'"),
    "many empty lines first": "\n" * 300 + CSV,
    "a long cell": CSV.replace("fine", "x" * 200_000),
    "count of rows": CSV + "(3 rows)\n",
    "trailing separator": CSV.replace("\n", ",\n"),
    "no last newline": CSV.strip(),
    "line break in a cell": CSV.replace("fine", '"two\nlines, here"'),
    "header repeated": CSV.replace("fine\n", "fine\n" + HEADER),
    "totals": CSV + "Total,,,,,,,13429,12,\n",
    **{codec.__name__: codec.compress(CSV.encode()) for codec in (gzip, bz2, lzma, zstandard)},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_as_people_save_it_gives_the_clean_result(variant, saved):
    batch = read(saved(VARIANTS[variant]))
    assert (flows_of(batch), batch.rejections) == (flows_of(read(saved(CSV))), [])
    assert batch.records[["time", "duration", "bytes"]].tolist()[0] == (1709287200, 0.25, 12345)


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (
            re.sub(r"2024-03-(..)T(.{8})Z", r"\1/03/2024 \2", CSV),
            "--time-format",
            {"time_format": "%d/%m/%Y %X"},
        ),
        (re.sub(r"2024\S{16}", "45352.4166666667", CSV), "count of days", {"time_format": "spreadsheet"}),
        (SEMICOLONS.replace("0,25", "2,250"), "--decimal", {"decimal": "comma"}),
        (ROWS, "--header", {"header": HEADER.strip().split(",")}),
        (CSV.replace("dst_addr", "to"), "needs dst_addr", {"field_map": {"dst_addr": "to"}}),
    ],
)
def test_an_ambiguous_table_names_the_cause_and_a_setting_settles_it(text, cause, options, saved):
    with pytest.raises(InputError, match=cause):
        read(saved(text))
    flows = flows_of(read(saved(text), **options))
    assert (flows[0]["time"], flows[1]["duration"], flows[0]["dst_addr"]) == (1709287200, 1.125, "10.0.0.2")


@pytest.mark.parametrize("row", ["1,2,3", '5,"stray,10.0.0.1', "#N/A" + ROWS[20:70], ROWS[:70] + ",1,2"])
def test_a_bad_row_costs_only_itself_and_is_bad_in_a_replay_too(row, saved):
    path = saved(CSV + row + "\n" + ROWS)
    replayed = decode([value for some in read_messages([path], FeedOptions()) for value in some.values])
    for batch in read(path), replayed:
        assert (batch.offsets.tolist(), [bad.offset for bad in batch.rejections]) == ([0, 1, 2, 4, 5, 6], [3])


def test_concatenated_zeek_logs_may_differ_in_their_fields(saved):
    flows = varied_flows(4)
    log = FILES["Zeek TSV"](flows).decode()
    reordered = log.replace("orig_pkts\torig_ip_bytes", "orig_ip_bytes\torig_pkts")
    assert read(saved(log + reordered)).records["bytes"].tolist() == [*flows["bytes"], *flows["packets"]]


def test_parquet_with_timestamps_and_nested_columns(saved, tmp_path):
    flows, path = varied_flows(30), tmp_path / "flows [1].parquet"
    duckdb.read_json(str(saved(FILES["ECS"](flows)))).write_parquet(str(path))
    assert flows_of(read(path)) == flows_of(read(tmp_path / "input"))
    duckdb.read_csv(str(saved(CSV))).write_parquet(str(path))
    assert (
        flows_of(read(path))
        == flows_of(read(saved(gzip.compress(path.read_bytes()))))
        == flows_of(read(saved(CSV)))
    )


def test_standard_input_may_be_compressed(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(VARIANTS["gzip"]))))
    assert len(read(Path("-"))) == 3


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1.5,tcp,2,normal.\n3,udp,-4,smurf.\n", ("x0", "x2")),
        (",a,name,b,Class,time\n0,1.5,p,2,1,7\n1,3,q,-4,0,8\n", ("a", "b")),
        ("# x y\n1.5   2\n  3  -4\n", ("x", "y")),
        ("id,a,b\n#1,1.5,2\n# a remark\n#2,3,-4\n", ("a", "b")),
        ("1,5;2,0\n3,0;-4,0\n", ("x0", "x1")),
        ("1,5|2,0\n3,0|-4,0\n", ("x0", "x1")),
        ("1,5 2,0\n3,0 -4,0\n", ("x0", "x1")),
        ("My data, 2020\na,b\n1.5,2\n3,-4\n", ("a", "b")),
        ("a,b,Outcome\n1.5,2,0\n3,-4,1\n", ("a", "b")),
        ('@ATTRIBUTE a REAL\n@ATTRIBUTE "b c" REAL\n@DATA\n1.5,2\n3,-4', ("a", "b c")),
        ("a;b\n1,5;2\n3;-4\n", ("a", "b")),
        (
            "% data\n@attribute a real\n@attribute 'b c' real\n@attribute class {0,1}\n"
            "@data\n1.5,2,0\n3,-4,1",
            ("a", "b c"),
        ),
        ("[[1.5, 2],\n [3, -4]]", ("x0", "x1")),
        ("[1.5, 2]\n[3, -4]", ("x0", "x1")),
        (json.dumps([{"a": 1.5, "b": 2, "id": 0}, {"b": -4, "a": 3, "id": 1}]), ("a", "b")),
    ],
)
def test_vector_files(text, columns, saved):
    batch = read(saved(text))
    assert (batch.columns, batch.records.tolist(), batch.rejections) == (columns, [[1.5, 2], [3, -4]], [])


def test_chosen_columns_and_times_survive_a_replay(saved):
    path = saved("id,a,b,when\n" + "".join(f"{at},0.5,9,2024-03-01 10:00:{at:02}\n" for at in range(20)))
    options = FeedOptions(columns=["id", "1"], time_column="when")
    batch = decode([value for some in read_messages([path], options) for value in some.values])
    assert batch.records.tolist() == [[at, 0.5] for at in range(20)]
    assert batch.vector_times.tolist() == list(range(1709287200, 1709287220))


def test_offsets_and_progress_rise_across_files(saved):
    done = []
    batches = read_batches(
        [saved(CSV, "a"), saved(b"oops\n" + message() + b"\n", "b")], FeedOptions(), done.append
    )
    assert [offset for batch in batches for offset in batch.offsets] == [0, 1, 2, 4]
    assert (done, done[-1]) == (sorted(done), 1)


def test_vector_files_are_aligned_by_name_and_do_not_mix_with_flows(saved):
    paths = [saved("a,b\n1,2\n", "first"), saved("b,a\n2,1\n", "second")]
    assert [row for batch in read_batches(paths, FeedOptions()) for row in batch.records.tolist()] == [
        [1, 2]
    ] * 2
    with pytest.raises(InputError, match="read them separately"):
        list(read_batches([*paths, saved(CSV)], FeedOptions()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (VARIANTS["gzip"][:-20], "ended before"),
        (zstandard.compress(CSV.encode())[:8] + bytes(90), "cannot read"),
        (b"\xd4\xc3\xb2\xa1" + bytes(40), "packet capture"),
        (b'{"a.b": 1, "a": {"b": 2}}', "same name"),
        (CSV + CSV.replace("bytes,packets", "packets,bytes"), "another order"),
        ("x,y\n", "no rows"),
        pytest.param("1.5," * 2048 + "1\n", "2049 columns is over the limit", id="wide"),
        pytest.param("1,5;" * 50_000 + "1\n", "over the limit of 2048", id="far too wide"),
        (b"\xd0\xcf\x11\xe0" + bytes(40), "Excel workbook"),
        ("@attribute a real\n@attribute b real\n@data\n{1 2.5}\n", "sparse ARFF"),
        (b"PAR1 and no more", "not a whole Parquet file"),
        (b"Dear reader,\nthis is a letter.\n", "cannot read"),
    ],
)
def test_an_unreadable_file_gives_one_message(content, cause, saved):
    with pytest.raises(InputError, match=cause):
        read(saved(content))


def test_a_missing_file_is_named_before_any_is_read(saved, tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        next(read_batches([saved(CSV), tmp_path / "absent"], FeedOptions()))


@pytest.mark.parametrize("name", ["native CSV", "goflow2 v2 JSON", "nfdump JSON", "goflow2 v2 protobuf"])
def test_memory_does_not_grow_with_the_file(name, saved, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 15)
    content, peaks = FILES[name](varied_flows(500)), []
    for copies in (2, 2, 20):
        path = saved(content * copies)
        tracemalloc.start()
        assert sum(map(len, read_batches([path], FeedOptions()))) == 500 * copies
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("name", ["native CSV", "Zeek TSV", "nfdump JSON", "goflow2 v1 protobuf", "AWS VPC"])
def test_a_damaged_file_is_read_or_refused(name, saved):
    dice, clean, results = random.Random(name), FILES[name](varied_flows(4)), []
    for _ in range(20):
        try:
            results.append(len(read(saved(mutated(mutated(clean, clean, dice) or b" ", clean, dice)))))
        except InputError:
            results.append(0)
    assert max(results) >= 3


def test_what_a_parquet_file_holds_besides_its_flows_costs_neither_rows_nor_memory(tmp_path):
    flow = "1.7e9 AS time, '10.0.0.1' src_addr, '10.0.0.2' dst_addr, 6 proto, 9 bytes, 1 packets"
    others = "'nan'::DOUBLE rtt, {'jitter': 'inf'::FLOAT, 'text': text} more, [text] texts, text"
    rows = duckdb.sql(f"SELECT {flow}, {others} FROM range(100), (SELECT repeat('x', 100000) AS text)")
    rows.write_parquet(str(tmp_path / "flows.parquet"))
    assert len(read(tmp_path / "flows.parquet")) == 100
    assert max(len(row) for rows in parquet_records(tmp_path / "flows.parquet", float) for row in rows) < 300


@pytest.mark.parametrize("junk", [b"{x\n", b"{}\n"])
def test_a_file_of_junk_lines_is_refused_on_its_first_ones(junk, saved, monkeypatch):
    examined, examine = [], Examiner.examine
    monkeypatch.setattr(Examiner, "examine", lambda *call: examined.append(1) or examine(*call))
    with pytest.raises(InputError, match="none of its records"):
        read(saved(junk * 500_000))
    assert len(examined) == 10_000
