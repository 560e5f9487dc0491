"""Tables in text files: CSV and its relatives, Zeek's own logs, and ARFF."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.files.table_shape import ZEEK_FIELDS, TextTable, find_table, split, zeek_table
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.schema import MAX_MESSAGE_BYTES
from densewatch.flows.records import Batch, joined

_LONGEST_CELL_LINES = 20
_NOT_OPEN = -_LONGEST_CELL_LINES  # too far back for any line to close it
_LINES_AT_ONCE = 500  # so that their lists are freed before the garbage collector wakes to look at them
_NFDUMP_FOOTER = re.compile(r"\W*(Summary\W*|flows\W+bytes\W+packets\W+avg_bps.*|No matching flows\W*)", re.I)
_LAST_LINE = re.compile(r"\W*|\(\d+ rows?\)|\W*(grand )?totals?\"?[,;|\t].*", re.I)
_WELL_QUOTED = re.compile(r'(?:[^"]*+(?<![^,;|\t ])(?:"[^"]*+")++(?![^,;|\t ]))*+[^"]*+')
# The spaces and minus sign with which spreadsheets write numbers, and the byte-order marks of joined files.
_TYPOGRAPHY = str.maketrans(
    {"\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-", "\ufeff": ""}
)
csv.field_size_limit(MAX_MESSAGE_BYTES)


def read_table(blocks: Iterator[list[str]], options: FeedOptions) -> Iterator[Batch]:
    """Offsets count records from 0. Titles, headers, comments, footers and empty rows are not records."""
    blocks = ([line if line.isascii() else line.translate(_TYPOGRAPHY) for line in block] for block in blocks)
    blocks = _unbroken(blocks)
    head = next(blocks, [])
    table, first = find_table(head[:1] + _before_summary(head[1:]), options)
    recognition.announce(table.parser.layout)
    count = 0
    for block in _without_footer(chain([head[first:]], blocks)):
        batches = []
        for lines in _sections(block):
            if lines[0].startswith(ZEEK_FIELDS):
                table = zeek_table(lines[0], options)._replace(unset=table.unset)
            texts = _records_only(lines, table)
            rows = _rows(texts, table)
            batches.append(table.parser.decode_rows(rows, texts, np.arange(count, count + len(rows))))
            _refuse_reordered_header(batches[-1], table)
            count += len(rows)
            del rows
        yield joined(batches)


def _unbroken(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """A quoted cell may span lines, which are joined here, but a stray quote must cost only its own."""
    rest: list[str] = []
    for block in blocks:
        lines, opened = rest + block, _NOT_OPEN
        for at in [at for at, line in enumerate(lines) if '"' in line and line.count('"') % 2]:
            near = at - opened < _LONGEST_CELL_LINES
            if near and _WELL_QUOTED.fullmatch(row := " ".join(lines[opened : at + 1])):
                lines[opened : at + 1], opened = [""] * (at - opened) + [row], _NOT_OPEN
            else:
                opened = at
        cut = opened if len(lines) - opened < _LONGEST_CELL_LINES else len(lines)
        rest = lines[cut:]
        yield lines[:cut]
    yield rest


def _without_footer(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Only what would be a footer if the input ended here waits for the next block."""
    rest: list[str] = []
    for block in blocks:
        lines = rest + block
        kept = _before_summary(lines)
        while kept and _LAST_LINE.fullmatch(kept[-1]):
            kept.pop()
        rest = list(filter(str.strip, lines[len(kept) :]))
        yield kept + rest[:-_LONGEST_CELL_LINES]
        rest = rest[-_LONGEST_CELL_LINES:]


def _before_summary(lines: list[str]) -> list[str]:
    ending = range(max(len(lines) - _LONGEST_CELL_LINES, 0), len(lines))
    return lines[: next((at for at in ending if _NFDUMP_FOOTER.fullmatch(lines[at])), None)]


def _refuse_reordered_header(batch: Batch, table: TextTable) -> None:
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
    cuts = {0, len(lines), *range(0, len(lines), _LINES_AT_ONCE)}
    cuts |= {at for at, line in enumerate(lines) if line[:1] == "#" and line.startswith(ZEEK_FIELDS)}
    return (lines[start:end] for start, end in pairwise(sorted(cuts)))


def _records_only(lines: list[str], table: TextTable) -> list[str]:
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


def _rows(lines: list[str], table: TextTable) -> list[list[str]]:
    try:
        rows = list(csv.reader(lines, **table.dialect))
    except csv.Error:
        rows = []
    if len(rows) != len(lines):  # a stray quote has swallowed the lines after it
        rows = [split(line, table.dialect) for line in lines]
    if table.unset != "-":
        rows = [["" if cell == table.unset else cell for cell in row] for row in rows]
    return rows
