"""Working out a table from its first lines: the header, the feed, and how its numbers are written."""

import csv
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from statistics import median, mode
from typing import Any, NamedTuple

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.layout import Layout, plain_path
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsers import RowParser
from densewatch.feeds.producers import aws
from densewatch.feeds.reader import sources_of
from densewatch.feeds.recognition import Sample, as_paths
from densewatch.feeds.schema import MAX_FIELDS, plain
from densewatch.feeds.vectors import is_number, listed, positions, vector_layout

log = logging.getLogger(__name__)

ZEEK_FIELDS = "#fields"
_SAMPLE_LINES = 200
_COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?])|[%@]")  # not an id like #12, or a spreadsheet's #REF!
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
# Beside another separator. With no header to tell it otherwise, the sniffer would cut there.
_DECIMAL_COMMA = re.compile(r"(?m)(^(?=.*[;\t])|[;\t])(-?\d+),(\d+)(?=[;\t]|$)")
_WHOLE_ROLES = ("bytes", "packets", "rev_bytes", "rev_packets", "src_port", "dst_port")
_SPREADSHEET_DATE = re.compile(r"(3[6-9]|[45]\d)\d{3}[.,]\d{7,}")  # from 1998 to 2064, with a time of day

Rows = Sequence[Sequence[str]]


class Table(NamedTuple):
    parser: RowParser
    dialect: dict[str, Any]  # for `csv.reader`
    header: str | None = None  # the line, which comes again where files were concatenated
    unset: str = "-"


def open_duckdb() -> Any:
    import duckdb  # a tenth of a second that a worker need not spend

    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    )


def find_table(head: list[str], options: FeedOptions) -> tuple[Table, int]:
    """The table, and the line at which its rows begin."""
    for at, line in enumerate(head[:_SAMPLE_LINES]):
        if line.startswith(ZEEK_FIELDS):
            declared = dict(re.findall(r"(?m)^(#\w+).(.*)", "\n".join(head[:at])))
            return zeek_table(line, options)._replace(unset=declared.get("#unset_field", "-")), at + 1
    attributes = _ARFF_ATTRIBUTE.findall("\n".join(head[: 2 * MAX_FIELDS]))
    skipped = next((at + 1 for at, line in enumerate(head) if line.strip().lower() == "@data"), 0)
    lines = {at: head[at] for at in range(skipped, min(len(head), skipped + _SAMPLE_LINES))}
    comments = {at: line.lstrip("# ") for at, line in lines.items() if _COMMENT.match(line)}
    lines = {at: line for at, line in lines.items() if at not in comments and re.search(r"\w", line)}
    if not lines:
        raise InputError("it holds no records")
    dialect: dict[str, Any] = {"delimiter": _separator(list(lines.values())), "skipinitialspace": True}
    rows = {at: split(line, dialect) for at, line in lines.items()}
    width, alike = Counter(map(len, reversed(rows.values()))).most_common(1)[0]
    if len(rows) > 10 and 2 * alike < len(rows):
        raise InputError("it is neither JSON, goflow2 protobuf, Parquet nor a table with rows of one width")

    first = _first_record({at: row for at, row in rows.items() if len(row) == width}, len(head))
    above = {at: row for at, row in rows.items() if at < first and len(row) >= max(width - 1, min(width, 2))}
    above = {at: row for at, row in above.items() if 2 * sum(map(bool, row)) >= width}
    # NumPy and others write the header as a comment.
    commented = {at: split(line, dialect) for at, line in comments.items() if at < first}
    above = above or {at: row for at, row in commented.items() if len(row) == width > 1}
    names, header = ["".join(name) for name in attributes], None
    if above and not names:
        at = max(above, key=lambda line: _header_merit(above[line], options))
        names, header, first = above[at], head[at], at + 1
    sample = [row for at, row in rows.items() if at >= first and len(row) == width]
    parser = _parser(list(options.header) or names, sample, dialect["delimiter"], options)
    return Table(parser, dialect, header), first


def zeek_table(fields_line: str, options: FeedOptions) -> Table:
    separator = fields_line[len(ZEEK_FIELDS) :][:1] or "\t"
    names = fields_line.rstrip(separator).split(separator)[1:]
    return Table(_parser(names, [], separator, options), {"delimiter": separator, "quoting": csv.QUOTE_NONE})


def split(line: str, dialect: dict[str, Any]) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.strip(" ")], **dialect), [])]
    except csv.Error:
        return [line]


def _separator(lines: list[str]) -> str:
    import duckdb

    # A title or a footer would have the sniffer settle for one column.
    marks = [sum(map(line.count, ",;|\t")) for line in lines]
    least = median(marks) / 3
    typical = [line for line, count in zip(lines, marks, strict=True) if count >= least]
    with tempfile.TemporaryDirectory() as folder, open_duckdb() as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text(_DECIMAL_COMMA.sub(r"\1\2.\3", "\n".join(typical)) + "\n", encoding="utf-8")
        try:
            query = "SELECT Delimiter, len(Columns) FROM sniff_csv(?, ignore_errors=true, all_varchar=true)"
            separator, columns = connection.execute(query, [str(sample)]).fetchone()
        except duckdb.Error as error:
            raise InputError("it is neither JSON, goflow2 protobuf, Parquet nor a table") from error
    return str(separator) if columns > 1 else " "


def _first_record(rows: dict[int, list[str]], otherwise: int) -> int:
    """A title may hold numbers too, but not where the records do, and the header comes after it."""
    numeric = {at: tuple(map(is_number, row)) for at, row in rows.items()}
    usual = mode(reversed(numeric.values()))
    opening = list(takewhile(lambda at: numeric[at] != usual, rows))
    names = (at for at in opening if not any(numeric[at]) and 2 * len({*rows[at]} - {""}) > len(usual))
    header = next(names, -1)
    return next((at for at, row in rows.items() if at > header and _holds_data(row)), otherwise)


def _holds_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    numbers = sum(map(is_number, filled))
    counting = [cell for cell in filled if is_number(cell)] == [str(at) for at in range(numbers)]
    numbered_header = numbers > 2 and counting  # as pandas names columns that have no names
    title = len(row) > 3 and len(filled) <= 2 and not is_number(row[0])
    return numbers > 0 and not numbered_header and not title


def _header_merit(names: list[str], options: FeedOptions) -> tuple[bool, int]:
    nearest = recognition.matches(Sample("table", as_paths(names), ()), options)
    return any(match.fits for match in nearest), len({name for name in names if name and not is_number(name)})


def _parser(names: list[str], sample: Rows, separator: str, options: FeedOptions) -> RowParser:
    if sample and not names and aws.in_default_layout(sample[0]):
        names = list(aws.DEFAULT_HEADER)
    width = len(names) or len(sample[0] if sample else ())
    if width > MAX_FIELDS:
        raise InputError(f"{width} columns is over the limit of {MAX_FIELDS}")
    while width and not (names and names[width - 1]) and not any(any(row[width - 1 :]) for row in sample):
        width -= 1  # a separator at the end of every line
    if sample and (len(sample[0]) < width or all(any(row[width:]) for row in sample)):
        raise InputError(f"the header names {width} columns and the rows have {len(sample[0])}: set --header")
    rows = [row[:width] for row in sample]
    unique = [
        f"{name}_{at}" if name and name in names[:at] else name for at, name in enumerate(names[:width])
    ]
    layout = _layout(
        Sample("table", as_paths(unique) or positions(width), rows[0] if rows else ()), rows, options
    )
    role_of = {
        plain(source.name): role
        for role, sources in sources_of(layout, options).items()
        for source in sources
    }
    roles = [role_of.get(plain_path(path)) for path in layout.fields]
    columns = list(zip(*rows, strict=True)) or [()] * width
    for role, column in zip(roles, columns, strict=True):
        if role == "time" and not options.time_format:
            _refuse_spreadsheet_dates(column)
    return RowParser(layout, options, _decimal_marks(columns, roles, separator, options))


def _layout(sample: Sample, rows: Rows, options: FeedOptions) -> Layout:
    nearest = recognition.matches(sample, options)
    if nearest and nearest[0].fits:
        if absent := [role for role in nearest[0].absent if role in ("src_port", "dst_port", "duration")]:
            log.warning("the table has no column for %s; --field-map can name one", ", ".join(absent))
        return nearest[0].layout
    if not rows:
        raise InputError(
            f"it has no rows with numbers under its header: {listed([name for (name,) in sample.fields])}"
        )
    if recognition.may_be_vector(sample, nearest, options):
        return vector_layout("table", sample.fields, rows, options)
    raise recognition.no_feed_fits(sample, nearest)


def _refuse_spreadsheet_dates(times: Sequence[str]) -> None:
    if 2 * sum(bool(_SPREADSHEET_DATE.fullmatch(time)) for time in times) > len(times):
        raise InputError(
            f"the time {times[0]!r} may be seconds or a spreadsheet's count of days: "
            "set --time-format epoch or --time-format spreadsheet"
        )


def _decimal_marks(
    columns: Rows, roles: Sequence[str | None], separator: str, options: FeedOptions
) -> list[str]:
    """For each column, the mark shown by the setting, by its own numbers or by all the others; or none."""
    if options.decimal != "auto":
        return ["," if options.decimal == "comma" else "."] * len(columns)
    marked = [
        [cell for cell in column if role and is_number(cell) and {*cell} & {*".,"}]
        for column, role in zip(columns, roles, strict=True)
    ]
    marks = [_own_mark(cells, role, separator) for cells, role in zip(marked, roles, strict=True)]
    # nfdump writes an ICMP type and code as the port 3.1, whatever the decimal mark.
    shown = {mark for mark, role in zip(marks, roles, strict=True) if mark and role != "dst_port"}
    common = shown.pop() if len(shown) == 1 else ""
    for cells, mark in zip(marked, marks, strict=True):
        if cells and not (mark or common) and ("," in cells[0] or separator == ";"):
            raise InputError(
                f"{cells[0]!r} may be a fraction or thousands: set --decimal point or --decimal comma"
            )
    return [mark or common for mark in marks]


def _own_mark(cells: Sequence[str], role: str | None, separator: str) -> str:
    votes = Counter[str]()
    for cell in cells:
        last = max(".,", key=cell.rfind)
        if not _GROUPED.fullmatch(cell) or {*".,"} < {*cell}:
            votes[last] += 1
        elif cell.count(last) > 1 or (
            role in _WHOLE_ROLES and not cell.endswith("000") and separator + last != ",."
        ):
            votes["." if last == "," else ","] += 1  # it can only be grouping thousands
    return max(votes, key=votes.__getitem__, default="")
