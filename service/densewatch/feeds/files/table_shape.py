"""Working out a table from its first lines: the separator, the header and the feed."""

import csv
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.files.decimal_marks import decimal_marks, is_one_column
from densewatch.feeds.files.first_record import first_record, is_header_of_numbers
from densewatch.feeds.files.parquet import open_duckdb
from densewatch.feeds.layout import FeedLayout, plain_path
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.columns import UNDECIDED
from densewatch.feeds.parsing.parsers import RowParser
from densewatch.feeds.parsing.reader import sources_of
from densewatch.feeds.recognition import RawRecord, as_paths
from densewatch.feeds.schema import MAX_FIELDS, plain, shortened
from densewatch.feeds.vectors import is_number, listed, positions, vector_layout

log = logging.getLogger(__name__)

ZEEK_FIELDS = "#fields"
_SAMPLE_LINES = 200
_COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?])|[%@]")  # not an id like #12, or a spreadsheet's #REF!
_ARFF_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute[ \t]+('.*?'|".*?"|[^\s{]+)[ \t]*(.*)""")
_ARFF_NUMERIC = re.compile(r"numeric|real|integer", re.I)
# Beside another separator. With no header to tell it otherwise, the sniffer would cut there.
_DECIMAL_COMMA = re.compile(r"(?m)(^(?=.*[;|\t])|[;|\t])(-?\d+),(\d+)(?=[;|\t]|$)")
_SPACED_DECIMAL_COMMAS = re.compile(r"( *+-?\d++,\d++(?![^ ])){2,}+ *")
_DECORATED_NUMBER = re.compile(r"-?[($€£] ?-?\d[\d., ]*\)?|-?\d[\d., ]*[-%$€£]")
_SPREADSHEET_DATE = re.compile(r"(3[6-9]|[45]\d)\d{3}[.,]\d{7,}")  # from 1998 to 2064, with a time of day

TextRows = Sequence[Sequence[str]]


class TextTable(NamedTuple):
    parser: RowParser | None  # None for a Zeek log of something else than connections
    dialect: dict[str, Any]  # for `csv.reader`
    marks: Sequence[str] = ()  # the decimal mark of each column
    header: str | None = None  # the line, which comes again where files were concatenated
    unset: str = "-"


def find_table(head: list[str], options: FeedOptions) -> tuple[TextTable, int]:
    """The table, and the line at which its rows begin."""
    for at, line in enumerate(head[:_SAMPLE_LINES]):
        if line.startswith(ZEEK_FIELDS):
            declared = dict(re.findall(r"(?m)^(#\w+).(.*)", "\n".join(head[:at])))
            return zeek_table(line, options)._replace(unset=declared.get("#unset_field", "-")), at + 1
    attributes = _ARFF_ATTRIBUTE.findall("\n".join(head))
    names = list(options.header) or [name.strip("'\"") for name, _ in attributes]
    skipped = next((at + 1 for at, line in enumerate(head) if line.strip().lower() == "@data"), 0)
    content = ((at, head[at]) for at in range(skipped, len(head)) if re.search(r"\w", head[at]))
    lines = dict(islice(((at, line) for at, line in content if not _COMMENT.match(line)), _SAMPLE_LINES))
    if not lines:
        raise InputError("it holds no records")
    comments = {at: head[at].lstrip("# ") for at in range(skipped, min(lines)) if _COMMENT.match(head[at])}
    # NumPy and others write the header as a comment.
    names_in_comment = 2 * any("," in line for line in list(comments.values())[-1:])
    lone = is_one_column(list(lines.values()), len(names) or names_in_comment, options)
    separator, quote = ("\t", "") if lone else _sniffed(list(lines.values()))
    quote = quote or ("'" if attributes else '"')
    dialect = {"delimiter": separator, "quotechar": quote, "skipinitialspace": True}
    rows = {at: split(line, dialect) for at, line in lines.items()}
    width = _usual_width(list(rows.values()))
    records = {at: row for at, row in rows.items() if len(row) == width}
    first = first_record(records, len(head))

    commented = {at: row for at, line in comments.items() if len(row := split(line, dialect)) == width > 1}
    above = _possible_headers({at: row for at, row in rows.items() if at < first}, width) or commented
    if not (names or any(len({*row} - {""}) >= width - 1 for row in above.values())):
        sample = [row for at, row in records.items() if at >= first]
        if sample and is_header_of_numbers(sample[0], sample[1:]):
            log.info("taking line %d for the header; if it is a record, set --header", first + 1)
            above = {first: sample[0]}
    header = None
    if above and not attributes:
        # A lone name looks like a title, except that no empty line comes between it and the rows.
        blank = max((at for at in range(min(above), max(above)) if not head[at].strip()), default=0)
        at = max(above, key=lambda line: (_header_merit(above[line], options), line > blank))
        names, header, first = names or above[at], head[at], at + 1
    sample = [row for at, row in records.items() if at >= first]
    # Whatever their values look like, ARFF's other types are not measurements.
    nominal = {at for at, (_, kind) in enumerate(attributes) if not _ARFF_NUMERIC.match(kind)}
    sample = [["nominal" if at in nominal else cell for at, cell in enumerate(row)] for row in sample]
    layout, sample = _table_layout(names, sample, options)
    undecided = [UNDECIDED] * len(layout.fields)
    table = TextTable(RowParser(layout, options, undecided), dialect, undecided, header)
    return with_marks_of(sample, table, options), first


def with_marks_of(rows: TextRows, table: TextTable, options: FeedOptions) -> TextTable:
    """With the decimal marks that these rows settle, or the same table if they settle none."""
    if table.parser is None or UNDECIDED not in table.marks:
        return table
    layout = table.parser.layout
    columns = [[row[at] for row in rows if at < len(row)] for at in range(len(layout.fields))]
    marks = decimal_marks(columns, _roles(layout, options), table.marks, table.dialect["delimiter"], options)
    return (
        table
        if marks == table.marks
        else table._replace(parser=RowParser(layout, options, marks), marks=marks)
    )


def zeek_table(fields_line: str, options: FeedOptions) -> TextTable:
    separator = fields_line[len(ZEEK_FIELDS) :][:1] or "\t"
    names = fields_line.rstrip(separator).split(separator)[1:]
    dialect = {"delimiter": separator, "quoting": csv.QUOTE_NONE}
    if options.columns:
        return TextTable(RowParser(vector_layout("table", as_paths(names), [], options), options), dialect)
    if not (options.field_map or _header_merit(names, options)[0] or {"conn_state", "orig_pkts"} & {*names}):
        return TextTable(None, dialect)
    return TextTable(RowParser(_table_layout(names, [], options)[0], options), dialect)


def split(line: str, dialect: dict[str, Any]) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.strip(" ")], **dialect), [])]
    except csv.Error:
        return [line]


def _sniffed(lines: list[str]) -> tuple[str, str]:
    """The separator, and the quote if one is used."""
    import duckdb

    if 2 * sum(bool(_SPACED_DECIMAL_COMMAS.fullmatch(line)) for line in lines) > len(lines):
        return " ", ""
    # A title or a footer would have the sniffer settle for one column.
    marks = [sum(map(line.count, ",;|\t")) for line in lines]
    least = median(marks) / 3
    if least > MAX_FIELDS:  # too many even for decimal commas, and the sniffer would take gigabytes
        raise InputError(f"its rows are over the limit of {MAX_FIELDS} columns")
    typical = [line for line, count in zip(lines, marks, strict=True) if count >= least]
    with tempfile.TemporaryDirectory() as folder, open_duckdb() as connection:
        sample = Path(folder, "sample.csv")
        sample.write_text(_DECIMAL_COMMA.sub(r"\1\2.\3", "\n".join(typical)) + "\n", encoding="utf-8")
        try:
            query = "SELECT Delimiter, Quote, len(Columns) FROM sniff_csv(?, ignore_errors=1, all_varchar=1)"
            separator, quote, columns = connection.execute(query, [str(sample)]).fetchone()
        except duckdb.Error as error:
            raise InputError("it is neither JSON, goflow2 protobuf, Parquet nor a table") from error
    return separator if columns > 1 else " ", quote if quote in ('"', "'") else ""


def _usual_width(rows: TextRows) -> int:
    width, alike = Counter(map(len, reversed(rows))).most_common(1)[0]
    if len(rows) > 10 and 2 * alike < len(rows):
        raise InputError("it is neither JSON, goflow2 protobuf, Parquet nor a table with rows of one width")
    if width > MAX_FIELDS + 1:  # one may be a separator at the end of the line
        raise _too_wide(width)
    return width


def _possible_headers(rows: dict[int, list[str]], width: int) -> dict[int, list[str]]:
    least = max(width - 1, min(width, 2))
    return {at: row for at, row in rows.items() if len(row) >= least and 2 * sum(map(bool, row)) >= width}


def _header_merit(names: list[str], options: FeedOptions) -> tuple[bool, int]:
    nearest = recognition.matches(RawRecord("table", as_paths(names), ()), options)
    return any(match.fits for match in nearest), len({name for name in names if name and not is_number(name)})


def _table_layout(
    names: list[str], sample: TextRows, options: FeedOptions
) -> tuple[FeedLayout, list[list[str]]]:
    """The layout, and the sample's rows cut to its width."""
    if sample and not names:
        names = recognition.default_header(sample[0])
    width = len(names) or len(sample[0] if sample else ())
    if width > MAX_FIELDS:
        raise _too_wide(width)
    while width and not (names and names[width - 1]) and not any(any(row[width - 1 :]) for row in sample):
        width -= 1  # a separator at the end of every line
    if sample and (len(sample[0]) < width or all(any(row[width:]) for row in sample)):
        raise InputError(f"the header names {width} columns and the rows have {len(sample[0])}: set --header")
    rows = [list(row[:width]) for row in sample]
    unique = [
        f"{name}_{at}" if name and name in names[:at] else name for at, name in enumerate(names[:width])
    ]
    typical = max(rows[:10], key=lambda row: sum(map(is_number, row)), default=())
    layout = _layout(RawRecord("table", as_paths(unique) or positions(width), typical), rows, options)
    columns = list(zip(*rows, strict=True)) or [()] * width
    for path, role, column in zip(layout.fields, _roles(layout, options), columns, strict=True):
        if layout.features and not role and not options.columns:
            _warn_if_nearly_numbers(listed(path), column)
        if role == "time" and not options.time_format:
            _refuse_spreadsheet_dates(column)
    return layout, rows


def _roles(layout: FeedLayout, options: FeedOptions) -> list[str | None]:
    sources = sources_of(layout, options)
    role_of = {plain(source.name): role for role in reversed(sources) for source in sources[role]}
    return [role_of.get(plain_path(path)) for path in layout.fields]


def _too_wide(width: int) -> InputError:
    return InputError(f"{width} columns is over the limit of {MAX_FIELDS}")


def _layout(sample: RawRecord, rows: TextRows, options: FeedOptions) -> FeedLayout:
    nearest = recognition.matches(sample, options)
    if nearest and nearest[0].fits:
        timed = "end" not in nearest[0].absent and "time" not in nearest[0].absent
        if absent := [
            role
            for role in nearest[0].absent
            if not (timed and role == "duration") and role in ("time", "src_port", "dst_port", "duration")
        ]:
            log.warning("the table has no column for %s; --field-map can name one", ", ".join(absent))
        return nearest[0].layout
    if not rows:
        raise InputError(
            f"it has no rows with numbers under its header: {listed([name for (name,) in sample.fields])}"
        )
    if recognition.may_be_vector(sample, nearest, options):
        return vector_layout("table", sample.fields, rows, options)
    raise recognition.no_feed_fits(sample, nearest)


def _warn_if_nearly_numbers(name: str, column: Sequence[str]) -> None:
    texts = [cell for cell in column if cell and not is_number(cell)]
    if name and not any(column):
        log.warning("%s is not a feature, since its first %d rows are empty", name, len(column))
    elif 2 * len(texts) > len(column) and any(is_number(c) or _DECORATED_NUMBER.fullmatch(c) for c in column):
        log.warning("%s is not a feature, since %r is not a plain number", name, shortened(texts[0]))


def _refuse_spreadsheet_dates(times: Sequence[str]) -> None:
    if 2 * sum(bool(_SPREADSHEET_DATE.fullmatch(time)) for time in times) > len(times):
        raise InputError(
            f"the time {times[0]!r} may be seconds or a spreadsheet's count of days: "
            "set --time-format epoch or --time-format spreadsheet"
        )
