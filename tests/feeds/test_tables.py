"""Tables whose header, columns or numbers could be read in more than one way."""

import pandas as pd
import pytest

from densewatch.errors import InputError
from densewatch.feeds.files import blocks
from tests.feeds.examples import flows_of, read


@pytest.fixture
def table(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "table").write_text(text, encoding=encoding)
        batch = read(tmp_path / "table", **options)
        assert batch.rejections == []
        return batch

    return read_text


@pytest.mark.parametrize(
    ("header", "keys", "columns"),
    [
        ("id,2019,2020,2021", ["7,", "8,"], ("2019", "2020", "2021")),
        ("id,50,5,0.5", ["7,", "8,"], ("50", "5", "0.5")),
        ("country,2021,2020,2015", ["Peru,", "Chad,"], ("2021", "2020", "2015")),
        ("Sales\n\n,2019,2020,2021", ["0,", "1,"], ("2019", "2020", "2021")),
        ("2019,2020,2021", ["", ""], ("2019", "2020", "2021")),
        ("400,410,420", ["", ""], ("400", "410", "420")),
        (",0,1,2", ["0,", "1,"], ("0", "1", "2")),
    ],
)
def test_a_header_may_be_numbers(header, keys, columns, table):
    batch = table(f"{header}\n{keys[0]}1.5,2.5,7\n{keys[1]}3.5,-4.5,2000\n")
    assert (batch.columns, batch.records.tolist()) == (columns, [[1.5, 2.5, 7], [3.5, -4.5, 2000]])


@pytest.mark.parametrize("text", [",0\n0,1.5\n1,2.5\n", "country,2020\nPeru,1.5\nChad,2.5\n"])
def test_a_number_may_name_the_only_feature(text, table):
    assert table(text).records.tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,2,3\n4,5,6\n7,8,9\n", {}),
        ("1,2,3\n7,1,9\n2,2,0\n", {}),
        ("2019,2020,2021\n1999,2004,2001\n1987,1990,1989\n", {}),
        ("a,b,c\n2019,2020,2021\n7,1,9\n2,2,0\n", {}),
        ("2019,2020,2021\n7,1,9\n2,2,0\n", {"header": ["a", "b", "c"]}),
    ],
)
def test_an_orderly_first_record_is_still_a_record(text, options, table):
    assert table(text, **options).records.shape == (3, 3)


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("latency\n1,5\n2,25\n", {}, [[1.5], [2.25]]),
        ("Report, March\n\nresponse time\n3\n1.234,5\n", {}, [[3], [1234.5]]),
        ("size\n1,234.5\n7.25\n", {}, [[1234.5], [7.25]]),
        ("1,234.5\n2,345.5\n", {}, [[1, 234.5], [2, 345.5]]),
        ("My data\n1.234,1\n2.345,0\n0.125,1\n", {}, [[1.234, 1], [2.345, 0], [0.125, 1]]),
        ("1,5\n2,05\n", {}, [[1.5], [2.05]]),
        ("1,5\n2,25\n", {"decimal": "comma"}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", {"header": ["a"]}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", {"decimal": "point"}, [[1, 5], [2, 25]]),
        ("a,b\n1,5\n2,05\n", {}, [[1, 5], [2, 5]]),
        ("# a,b\n1,5\n2,25\n", {}, [[1, 5], [2, 25]]),
        ("1,5\n2,20\n", {}, [[1, 5], [2, 20]]),
        ("1,55\n2,25\n" * 30, {}, [[1, 55], [2, 25]] * 30),
    ],
)
def test_a_lone_column_keeps_its_decimal_commas(text, options, rows, table):
    assert table(text, **options).records.tolist() == rows


def test_a_comma_that_may_be_a_separator_or_a_decimal_mark_is_not_guessed(table):
    with pytest.raises(InputError, match="'1,5' may be one number or two: set --decimal"):
        table("1,5\n2,25\n")


@pytest.mark.parametrize("kind", ["kind {0,1,2}", "kind{0, 1, 2}", "'kind' string", 'kind DATE "y"'])
def test_only_arff_attributes_declared_numeric_are_features(kind, table):
    text = f"@attribute a real\n@attribute {kind}\n@attribute n string\n@data\n1.5,0,'p, q'\n3,2,r\n"
    assert table(text).records.tolist() == [[1.5], [3]]
    assert table(text, columns=["kind"]).records.tolist() == [[0], [2]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_names_and_grouped_thousands_in_any_encoding(encoding, table):
    batch = table("größe;température\n1\N{NO-BREAK SPACE}234,5;2\n3;4\n", encoding)
    assert (batch.columns, batch.records.tolist()) == (("größe", "température"), [[1234.5, 2], [3, 4]])


def test_every_row_may_have_a_line_break_in_a_cell(table, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1001)
    batch = table("".join(f'{at},"two ""short""\nlines, here",0.5\n' for at in range(1200)))
    assert batch.records.tolist() == [[at, 0.5] for at in range(1200)]


@pytest.mark.parametrize("cell", ["12%", "(1.5)", "1.5-", "$3"])
def test_a_column_left_out_for_how_its_numbers_are_written_is_named(cell, table, caplog):
    assert table(f"a,b\n1,{cell}\n2,{cell}\n").columns == ("a",)
    assert f"b is not a feature, since {cell!r}" in caplog.text


def test_the_tail_of_a_zeek_log_needs_no_header(table, public_data):
    path = public_data / "formats/zeek/conn.tab.log"
    rows = [line for line in path.read_text().splitlines() if line[0] != "#"]
    assert flows_of(table("\n".join(rows[-10:]))) == flows_of(read(path))[-10:]


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize("rows", [3, 3000])
def test_a_table_in_one_json_object_is_not_one_vector(orient, rows, table):
    with pytest.raises(InputError, match="orient='records'"):
        table(pd.DataFrame({"a": range(rows), "b": 0.5}).to_json(orient=orient))


def test_one_numbered_object_is_a_vector(table):
    assert table('{"v":{"0":1,"1":2}}\n{"v":{"0":3,"1":4}}\n').records.tolist() == [[1, 2], [3, 4]]


def test_sparse_rows_are_not_read_as_their_labels(table):
    with pytest.raises(InputError, match="LIBSVM"):
        table("1 1:0.5 2:3\n-1 1:0.25 3:1e-3\n1 2:7 3:2\n")


def test_a_column_of_clock_times_is_not_sparse(table):
    assert table("1.5 12:30\n2.5 13:00\n").records.tolist() == [[1.5], [2.5]]


def test_a_column_that_starts_empty_is_named(table, caplog):
    assert table("a,b\n" + "1,\n" * 300 + "2,3\n").columns == ("a",)
    assert "b is not a feature" in caplog.text


WHOLE_NUMBERS = "a;b\n" + "1;2\n" * 300


@pytest.mark.parametrize("block", [200, 1 << 21])
def test_a_late_number_is_read_as_an_early_one_would_be(block, table, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    with pytest.raises(InputError, match=r"'1\.500' may be a fraction or thousands"):
        table(WHOLE_NUMBERS + "1.500;2\n")
    for late, value in (("1.500;2,5", 1500), ("1.500;2.5", 1.5), ("1,5;2", 1.5), ("1.234.567;2", 1234567)):
        assert table(f"{WHOLE_NUMBERS}{late}\n").records[-1, 0] == value
    assert table(WHOLE_NUMBERS.replace(";", ",") + "1.500,2\n").records[-1, 0] == 1.5


def test_a_counter_with_three_decimals_is_not_guessed(table):
    with pytest.raises(InputError, match="--decimal"):
        table(
            "time\tsrc_addr\tdst_addr\tproto\tbytes\tpackets\n1700000000\t10.0.0.1\t10.0.0.2\t6\t2.000\t3\n"
        )


@pytest.mark.parametrize(
    ("last", "rows"), [("Total,4,6", 2), ("total,4,", 2), ("total,7,1", 3), ("TOTAL,0,0", 3)]
)
def test_a_last_row_called_total_is_left_out_only_if_it_is_one(last, rows, table):
    assert len(table(f"name,a,b\nidle,1,2\nuser,3,4\n{last}\n")) == rows
