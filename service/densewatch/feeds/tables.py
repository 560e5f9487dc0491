"""Tables in text files: CSV and its relatives, Zeek's own logs, and ARFF."""

import csv
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.layout import Layout
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsers import RowParser
from densewatch.feeds.recognition import Sample, as_paths
from densewatch.feeds.schema import MAX_FIELDS
from densewatch.feeds.vectors import is_number, positions, vector_layout
from densewatch.records import Batch

_SAMPLE_LINES = 200
_LONGEST_CELL_LINES = 20
_COMMENTS = ("#", "%", "@")
_ZEEK_FIELDS = "#fields"
_NFDUMP_FOOTER = re.compile(r"Summary\W*|flows\W+bytes\W+packets\W+avg_bps.*|No matching flows\W*", re.I)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


class _Table(NamedTuple):
    parser: RowParser
    dialect: dict[str, Any]  # for `csv.reader`
    header: str | None  # the line, which comes again where files were concatenated
    unset: str = "-"


def open_duckdb() -> Any:
    import duckdb  # a tenth of a second that a worker need not spend

    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    return duckdb.connect(config={**settings})


def read_table(blocks: Iterator[list[str]], options: FeedOptions) -> Iterator[Batch]:
    """Offsets count records from 0. Titles, headers, comments, footers and empty rows are not records."""
    head = next(blocks, [])
    table, first = _zeek_table(head, options) or _other_table(head, options)
    recognition.announce(table.parser.layout)
    count = 0
    for lines in _whole_records(chain([head[first:]], blocks)):
        for section in _sections(lines):
            if section[0].startswith(_ZEEK_FIELDS):
                fields = _zeek_fields(section[0], table.dialect["delimiter"])
                table = table._replace(parser=_parser(fields, [], table.dialect, options))
            rows, texts = _rows(_records_only(section, table), table)
            yield table.parser.decode_rows(rows, texts, np.arange(count, count + len(rows)))
            count += len(rows)


def _zeek_table(head: list[str], options: FeedOptions) -> tuple[_Table, int] | None:
    for at, line in enumerate(head[:_SAMPLE_LINES]):
        if line.startswith(_ZEEK_FIELDS) and len(line) > len(_ZEEK_FIELDS):
            separator = line[len(_ZEEK_FIELDS)]
            dialect = {"delimiter": separator, "quoting": csv.QUOTE_NONE}
            declared = dict(above.partition(separator)[::2] for above in head[:at])
            parser = _parser(_zeek_fields(line, separator), [], dialect, options)
            return _Table(parser, dialect, None, declared.get("#unset_field", "-").strip()), at + 1
    return None


def _zeek_fields(line: str, separator: str) -> list[str]:
    return line.rstrip(separator).split(separator)[1:]


def _other_table(head: list[str], options: FeedOptions) -> tuple[_Table, int]:
    lines = [(at, line) for at, line in enumerate(head[:_SAMPLE_LINES]) if re.search(r"\w", line)]
    data = [line for _, line in lines if not line.startswith(_COMMENTS)]
    dialect = {"delimiter": _separator(data), "skipinitialspace": True}
    rows = [(at, _split(line.lstrip("# "), dialect)) for at, line in lines]
    body = [row for at, row in rows if not head[at].startswith(_COMMENTS)]
    if not body:
        raise InputError("it holds no records")
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]

    # The header is the row that names a flow's fields, or else the last row of text above the numbers.
    numeric = (at for at, row in rows if len(row) == width and _holds_data(row) and head[at] in data)
    first = next(numeric, len(head))
    above = [(at, row) for at, row in rows if at < first and (len(row) >= width - 1 or first == len(head))]
    above = [
        (at, row) for at, row in above if head[at] in data or (len(row) == width > 1 and head[at][0] != "%")
    ]
    attributes = re.findall(r"(?im)^@attribute\s+('[^']*'|\S+)", "\n".join(head))
    names, header = [name.strip("'") for name in attributes], None
    if above and not attributes:
        at, names = max(above, key=lambda line: _header_merit(line[1], options))
        header, first = head[at], at + 1
    sample = [row for at, row in rows if at >= first and len(row) == width and head[at] in data]
    parser = _parser(list(options.header) or names, sample, dialect, options)
    return _Table(parser, dialect, header), first


def _holds_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    numbered_header = len(filled) > 2 and filled == [str(at) for at in range(len(filled))]
    title = len(row) > 3 and len(filled) <= 2 and not is_number(row[0])
    return any(map(is_number, filled)) and not numbered_header and not title


def _header_merit(names: list[str], options: FeedOptions) -> tuple[bool, int]:
    nearest = recognition.matches(Sample("table", as_paths(names), ()), options)
    return any(match.fits for match in nearest), len({name for name in names if name})


def _separator(lines: list[str]) -> str:
    import duckdb

    # The last lines of the sample are past any title, and the footer of a short file is outvoted.
    with tempfile.TemporaryDirectory() as folder, open_duckdb() as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text("\n".join(lines) + "\n", encoding="utf-8")
        try:
            query = "SELECT Delimiter, len(Columns) FROM sniff_csv(?, ignore_errors=true, all_varchar=true)"
            separator, columns = connection.execute(query, [str(sample)]).fetchone()
        except duckdb.Error as error:
            raise InputError("it is neither JSON, goflow2 protobuf, Parquet nor a table") from error
    return str(separator) if columns > 1 else " "


def _split(line: str, dialect: dict[str, Any]) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.strip(" ")], **dialect), [])]
    except csv.Error:
        return [line]


def _parser(
    names: list[str], sample: list[list[str]], dialect: dict[str, Any], options: FeedOptions
) -> RowParser:
    width = len(names) or len(sample[0] if sample else ())
    while width and not (names and names[width - 1]) and not any(any(row[width - 1 :]) for row in sample):
        width -= 1  # a separator at the end of every line
    if width > MAX_FIELDS:
        raise InputError(f"{width} columns is over the limit of {MAX_FIELDS}")
    if sample and (len(sample[0]) < width or all(any(row[width:]) for row in sample)):
        raise InputError(f"the header names {width} columns and the rows have {len(sample[0])}: set --header")
    rows = [row[:width] for row in sample]
    unique = [
        f"{name}_{at}" if name and name in names[:at] else name for at, name in enumerate(names[:width])
    ]
    layout = _layout(
        Sample("table", as_paths(unique) or positions(width), rows[0] if rows else ()), rows, options
    )
    return RowParser(layout, options, _decimal_mark(chain.from_iterable(rows), dialect["delimiter"], options))


def _layout(sample: Sample, rows: Sequence[Sequence[str]], options: FeedOptions) -> Layout:
    nearest = recognition.matches(sample, options)
    if nearest and nearest[0].fits:
        return nearest[0].layout
    if recognition.may_be_vector(sample, nearest, options):
        return vector_layout("table", sample.fields, rows, options)
    raise recognition.no_feed_fits(sample, nearest)


def _decimal_mark(cells: Iterable[str], separator: str, options: FeedOptions) -> str:
    """The mark that the setting or an unambiguous number shows; empty if nothing does."""
    if options.decimal != "auto":
        return "," if options.decimal == "comma" else "."
    marked = [cell for cell in cells if is_number(cell) and ("," in cell or "." in cell)]
    votes = Counter(
        max(".,", key=cell.rfind) for cell in marked if not _GROUPED.fullmatch(cell) or {*".,"} < {*cell}
    )
    if votes:
        return votes.most_common(1)[0][0]
    for cell in marked:
        if "," in cell or separator == ";":
            raise InputError(
                f"{cell!r} may be a fraction or thousands: set --decimal point or --decimal comma"
            )
    return ""


def _whole_records(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Blocks that do not end inside a quoted cell, without a row of totals at the very end."""
    carried: list[str] = []
    for block in blocks:
        lines = carried + block
        cut = max(len(lines) - _LONGEST_CELL_LINES, 0)
        odd = (at for at in range(max(cut - _LONGEST_CELL_LINES, 0), cut) if lines[at].count('"') % 2)
        cut = next(odd, cut)
        yield lines[:cut]
        carried = lines[cut:]
    while carried and re.fullmatch(r"\W*|\W*(grand )?totals?\"?[,;|\t].*", carried[-1], re.I):
        carried.pop()
    # nfdump ends with a title, a header and one row of its own.
    footer = (at for at, line in enumerate(carried) if _NFDUMP_FOOTER.fullmatch(line))
    yield carried[: next(footer, None)]


def _sections(lines: list[str]) -> Iterator[list[str]]:
    """Concatenated Zeek logs may each declare other fields."""
    starts = [0, *(at for at, line in enumerate(lines) if at and line[:7] == _ZEEK_FIELDS)]
    return filter(
        None, (lines[start:end] for start, end in zip(starts, [*starts[1:], len(lines)], strict=True))
    )


def _records_only(lines: list[str], table: _Table) -> list[str]:
    blank, header = table.dialect["delimiter"] + ' \t"', table.header
    lines = [line for line in lines if line.lstrip(blank) and line[0] not in "#%" and line != header]
    return [line.strip(" ") for line in lines] if table.dialect["delimiter"] == " " else lines


def _rows(lines: list[str], table: _Table) -> tuple[list[list[str]], list[str]]:
    try:
        rows = list(csv.reader(lines, **table.dialect))
    except csv.Error:
        rows = []
    if len(rows) != len(lines):
        rows, lines = _rows_with_line_breaks(lines, table)
    if table.unset != "-":
        rows = [["" if cell == table.unset else cell for cell in row] for row in rows]
    return rows, lines


def _rows_with_line_breaks(lines: list[str], table: _Table) -> tuple[list[list[str]], list[str]]:
    """A quoted cell may span lines, but a stray quote must cost only its own."""
    rows, texts, at = [], [], 0
    while at < len(lines):
        reader = csv.reader(lines[at : at + _LONGEST_CELL_LINES], strict=True, **table.dialect)
        try:
            row, taken = next(reader), reader.line_num
        except csv.Error:
            row, taken = [], 0
        if taken != 1 and len(row) != len(table.parser.layout.fields):
            row, taken = _split(lines[at], table.dialect), 1
        rows.append(row)
        texts.append("\n".join(lines[at : at + taken]))
        at += taken
    return rows, texts
