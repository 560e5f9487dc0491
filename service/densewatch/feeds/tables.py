"""Tables in text files: CSV and its relatives, Zeek's own logs, and ARFF."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsers import joined
from densewatch.feeds.table_shape import ZEEK_FIELDS, Table, find_table, split, zeek_table
from densewatch.records import Batch

_LONGEST_CELL_LINES = 20
_LINES_AT_ONCE = 500  # so that their lists are freed before the garbage collector wakes to look at them
_NFDUMP_FOOTER = re.compile(r"\W*(Summary\W*|flows\W+bytes\W+packets\W+avg_bps.*|No matching flows\W*)", re.I)
_LAST_LINE = re.compile(r"\W*|\W*(grand )?totals?\"?[,;|\t].*", re.I)
# The spaces and minus sign with which spreadsheets write numbers, and the byte-order marks of joined files.
_TYPOGRAPHY = str.maketrans(
    {"\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-", "\ufeff": ""}
)


def read_table(blocks: Iterator[list[str]], options: FeedOptions) -> Iterator[Batch]:
    """Offsets count records from 0. Titles, headers, comments, footers and empty rows are not records."""
    blocks = ([line if line.isascii() else line.translate(_TYPOGRAPHY) for line in block] for block in blocks)
    head = next(blocks, [])
    table, first = find_table(head[:1] + _before_summary(head[1:]), options)
    recognition.announce(table.parser.layout)
    count = 0
    for block in _without_footer(chain([head[first:]], blocks)):
        batches = []
        for lines in _sections(block):
            if lines[0].startswith(ZEEK_FIELDS):
                table = zeek_table(lines[0], options)._replace(unset=table.unset)
            rows, texts = _rows(_records_only(lines, table), table)
            batches.append(table.parser.decode_rows(rows, texts, np.arange(count, count + len(rows))))
            _refuse_reordered_header(batches[-1], table)
            count += len(rows)
            del rows
        yield joined(batches)


def _clean_cut(lines: list[str], at: int) -> int:
    """A place to cut, at or a little before `at`, that is not inside a quoted cell."""
    earlier = range(max(at - _LONGEST_CELL_LINES, 0), min(at, len(lines)))
    return next((line for line in earlier if lines[line].count('"') % 2), at)


def _without_footer(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    last: list[str] = []
    for block in blocks:
        lines = last + block
        cut = _clean_cut(lines, max(len(lines) - _LONGEST_CELL_LINES, 0))
        yield lines[:cut]
        last = lines[cut:]
    while last and _LAST_LINE.fullmatch(last[-1]):
        last.pop()
    yield _before_summary(last)


def _before_summary(lines: list[str]) -> list[str]:
    ending = range(max(len(lines) - _LONGEST_CELL_LINES, 0), len(lines))
    return lines[: next((at for at in ending if _NFDUMP_FOOTER.fullmatch(lines[at])), None)]


def _refuse_reordered_header(batch: Batch, table: Table) -> None:
    """The rows after it would be read into the wrong columns, with nothing to show for it."""
    names = split(table.header or "", table.dialect)
    for bad in batch.rejections if names else ():
        cells = split(bad.raw.decode(), table.dialect)
        if cells != names and sorted(cells) == sorted(names):
            raise InputError(
                "its header comes again with the columns in another order: give each part as a file"
            )


def _sections(lines: list[str]) -> Iterator[list[str]]:
    """Concatenated Zeek logs may each declare other fields, so each declaration starts a section."""
    cuts = {0, len(lines), *(_clean_cut(lines, at) for at in range(0, len(lines), _LINES_AT_ONCE))}
    cuts |= {at for at, line in enumerate(lines) if line[:1] == "#" and line.startswith(ZEEK_FIELDS)}
    return (lines[start:end] for start, end in pairwise(sorted(cuts)))


def _records_only(lines: list[str], table: Table) -> list[str]:
    separator, header, width = table.dialect["delimiter"], table.header, len(table.parser.layout.fields)
    blank = separator + ' \t"'
    lines = [
        line
        for line in lines
        if line.lstrip(blank)
        and line != header
        and (line[0] not in "#%" or (line.count(separator) == width - 1 and line[1:2] != " "))  # as in #N/A
    ]
    return [line.strip(" ") for line in lines] if separator == " " else lines


def _rows(lines: list[str], table: Table) -> tuple[list[list[str]], list[str]]:
    try:
        rows = list(csv.reader(lines, **table.dialect))
    except csv.Error:
        rows = []
    if len(rows) != len(lines):
        rows, lines = _rows_with_line_breaks(lines, table)
    if table.unset != "-":
        rows = [["" if cell == table.unset else cell for cell in row] for row in rows]
    return rows, lines


def _rows_with_line_breaks(lines: list[str], table: Table) -> tuple[list[list[str]], list[str]]:
    """A quoted cell may span lines, but a stray quote must cost only its own."""
    rows, texts, at = [], [], 0
    while at < len(lines):
        reader = csv.reader(lines[at : at + _LONGEST_CELL_LINES], strict=True, **table.dialect)
        try:
            row, taken = next(reader), reader.line_num
        except csv.Error:
            row, taken = [], 0
        if taken != 1 and len(row) != len(table.parser.layout.fields):
            row, taken = split(lines[at], table.dialect), 1
        rows.append(row)
        texts.append("\n".join(lines[at : at + taken]))
        at += taken
    return rows, texts
