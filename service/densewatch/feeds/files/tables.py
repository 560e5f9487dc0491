"""Tables in text files: CSV and its relatives, Zeek's own logs, and ARFF."""

import csv
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.errors import InputError
from densewatch.feeds import recognition
from densewatch.feeds.files.table_shape import (
    ZEEK_FIELDS,
    TextTable,
    find_table,
    split,
    with_marks_of,
    zeek_table,
)
from densewatch.feeds.options import FeedOptions
from densewatch.feeds.parsing.connections import Connections
from densewatch.feeds.parsing.reader import Earlier
from densewatch.feeds.schema import MAX_MESSAGE_BYTES, WRONG_WIDTH, shortened
from densewatch.flows.records import Batch, no_records

log = logging.getLogger(__name__)

_HEAD_LINES = 10_000
_LINES_AT_ONCE = 1 << 15  # short lines of junk would fill a block with rejections
_LONGEST_CELL_LINES = 20
_NOT_OPEN = -_LONGEST_CELL_LINES  # too far back for any line to close it
_NFDUMP_FOOTER = re.compile(r"\W*(Summary\W*|flows\W+bytes\W+packets\W+avg_bps.*|No matching flows\W*)", re.I)
_TOTALS = re.compile(r"\W*(grand )?totals?\"?[,;|\t].*", re.I)
_LAST_LINE = re.compile(r"\W*|\(\d+ rows?\)")
_WELL_QUOTED = re.compile(r'(?:[^"]*+(?<![^,;|\t ])(?:"[^"]*+")++(?![^,;|\t ]))*+[^"]*+')
_TYPOGRAPHY = re.compile(
    "[\u00a0\u202f\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]"
)  # fixed spaces, wide characters
_BETWEEN_CELLS = "\x1f"  # once the quotes are off
csv.field_size_limit(MAX_MESSAGE_BYTES)


def read_table(texts: Iterator[str], options: FeedOptions, connections: Connections) -> Iterator[Batch]:
    """Offsets count records from 0. Titles, headers, comments, footers and empty rows are not records."""
    texts = _unbroken(map(_plain_signs, texts))
    head = next(texts, "").split("\n", _HEAD_LINES)
    table, first = find_table(head[:1] + _before_summary(head[1:_HEAD_LINES]), options)
    if table.parser:
        recognition.announce(table.parser.layout)
    rows, rest, text = _TableRows(table, options, Earlier(connections)), list[str](), "\n".join(head[first:])
    while True:
        body, rest = _before_footer("\n".join([*rest, text]))
        yield from rows.read(body)
        if (following := next(texts, None)) is None:
            break
        text = following
    yield from rows.read_unless_totals(filter(_TOTALS.fullmatch, rest))


class _TableRows:
    def __init__(self, table: TextTable, options: FeedOptions, earlier: Earlier) -> None:
        self._table, self._options, self._earlier = table, options, earlier
        self._count = 0
        self._sums: Floats | float = 0.0  # of each feature

    def read(self, text: str) -> Iterator[Batch]:
        # Concatenated Zeek logs may each declare other fields.
        for at, section in enumerate(f"\n{text}".split(f"\n{ZEEK_FIELDS}")):
            if at:
                fields = ZEEK_FIELDS + section.partition("\n")[0]
                self._table = zeek_table(fields, self._options)._replace(unset=self._table.unset)
            records = _records_only(
                section[section.find("\n") :] + "\n" if "\n" in section else "\n", self._table
            )
            for some in _in_parts(records):
                yield self._counted(self._decode(some))

    def read_unless_totals(self, lines: Iterable[str]) -> Iterator[Batch]:
        """A last row that is called a total is left out if it is no record, or if it holds the sums."""
        for line in lines:
            batch = self._decode(f"{line}\n")
            if not len(batch):
                continue
            if not batch.holds_flows:
                summed = np.isclose(batch.records[0], self._sums, rtol=1e-3, atol=0) & (batch.records[0] != 0)
                if 2 * summed.sum() >= np.count_nonzero(batch.records[0]) > 0:
                    continue
                log.warning(
                    "%r is read as a record, since it does not hold the sums of the others", shortened(line)
                )
            yield self._counted(batch)

    def _counted(self, batch: Batch) -> Batch:
        first, self._count = self._count, self._count + len(batch) + batch.skipped + batch.rejected
        if len(batch) and not batch.holds_flows:
            self._sums = self._sums + batch.records.sum(axis=0)
        rejections = [bad._replace(offset=bad.offset + first) for bad in batch.rejections]
        return replace(batch, offsets=batch.offsets + first, rejections=rejections)

    def _decode(self, text: str) -> Batch:
        table, before = self._table, replace(self._earlier)
        if table.parser is None:
            return no_records(skipped=text.count("\n"))
        separator, lines = table.dialect["delimiter"], []
        if not _is_bare(text, table):
            lines = text.split("\n")[:-1]
            separator = _BETWEEN_CELLS
        bare = _unquoted(lines, table) if lines else text
        raw = (lambda row: lines[row].encode()) if lines else None
        batch = table.parser.decode_lines(bare.encode(), separator.encode(), raw, self._earlier)
        if batch.rejections:
            rows = [
                split(bad.raw.decode(), table.dialect)
                for bad in batch.rejections
                if bad.reason != WRONG_WIDTH
            ]
            _refuse_reordered_header(rows, table)
            self._table = with_marks_of(rows, table, self._options)
            if self._table is not table:
                self._earlier = before
                return self._decode(text)
        return batch


def _plain_signs(text: str) -> str:
    """Without a spreadsheet's typography, or the byte-order marks of joined files."""
    if text.isascii():
        return text
    text = _TYPOGRAPHY.sub(lambda sign: unicodedata.normalize("NFKC", sign[0]), text)
    return text.replace("\N{MINUS SIGN}", "-").replace("\ufeff", "")


def _unbroken(texts: Iterable[str]) -> Iterator[str]:
    """A quoted cell may span lines, which are joined here, but a stray quote must cost only its own."""
    rest: list[str] = []
    for text in texts:
        if not rest and '"' not in text:
            yield text
            continue
        lines, opened = rest + text.split("\n"), _NOT_OPEN
        for at in [at for at, line in enumerate(lines) if line.count('"') % 2]:
            near = at - opened < _LONGEST_CELL_LINES
            if near and _WELL_QUOTED.fullmatch(row := " ".join(lines[opened : at + 1])):
                lines[opened : at + 1], opened = [""] * (at - opened) + [row], _NOT_OPEN
            else:
                opened = at
        cut = opened if len(lines) - opened < _LONGEST_CELL_LINES else len(lines)
        rest = lines[cut:]
        yield "\n".join(lines[:cut])
    yield "\n".join(rest)


def _before_footer(text: str) -> tuple[str, list[str]]:
    """The text, and apart from it the last lines, if they would be a footer were the input to end here."""
    lines = text.rstrip("\n").rsplit("\n", _LONGEST_CELL_LINES + 1)
    whole = len(lines) > _LONGEST_CELL_LINES + 1
    body, ending = lines[:whole], lines[whole:]
    kept = _before_summary(ending)
    while kept and (_LAST_LINE.fullmatch(kept[-1]) or _TOTALS.fullmatch(kept[-1])):
        kept.pop()
    return "\n".join(body + kept), ending[len(kept) :]


def _before_summary(lines: list[str]) -> list[str]:
    ending = range(max(len(lines) - _LONGEST_CELL_LINES, 0), len(lines))
    return lines[: next((at for at in ending if _NFDUMP_FOOTER.fullmatch(lines[at])), None)]


def _refuse_reordered_header(rows: list[list[str]], table: TextTable) -> None:
    """The rows after it would be read into the wrong columns, with nothing to show for it."""
    names = split(table.header or "", table.dialect)
    if names and any(cells != names and sorted(cells) == sorted(names) for cells in rows):
        raise InputError("its header comes again with the columns in another order: give each part as a file")


def _records_only(text: str, table: TextTable) -> str:
    """`text` begins and ends with a newline. A line such as #N/A or #12 begins a record, if it is as wide."""
    separator = re.escape(table.dialect["delimiter"])
    width = len(table.parser.layout.fields) if table.parser else 1
    as_wide = rf"(?! )(?:[^{separator}\n]*+{separator}){{{max(width - 1, 1)}}}[^{separator}\n]*+\n"
    others = (
        rf'[{separator} \t"]*+|[#%](?!{as_wide}).*+' + f"|{re.escape(table.header or '')}"
        if table.parser
        else "|#.*+"
    )
    return re.sub(rf"\n(?:{others})(?=\n)", "", text)[1:]


def _in_parts(text: str) -> Iterator[str]:
    start, size = 0, len(text) * _LINES_AT_ONCE // max(text.count("\n"), 1)
    while start < len(text):
        end = text.find("\n", start + size) + 1 or len(text)
        yield text[start:end]
        start = end


def _is_bare(text: str, table: TextTable) -> bool:
    """Whether every separator divides two values, as they stand."""
    separator, quote = table.dialect["delimiter"], table.dialect.get("quotechar")
    padded = separator == " " and ("  " in text or "\n " in text or text[0] == " ")
    return separator.isascii() and table.unset == "-" and not padded and not (quote and quote in text)


def _unquoted(lines: list[str], table: TextTable) -> str:
    lines = [line.replace(_BETWEEN_CELLS, " ").strip(" ") for line in lines]
    try:
        rows = list(map(_BETWEEN_CELLS.join, csv.reader(lines, **table.dialect)))
    except csv.Error:
        rows = []
    if len(rows) != len(lines):  # a stray quote has swallowed the lines after it
        rows = [_BETWEEN_CELLS.join(split(line, table.dialect)) for line in lines]
    text = "\n".join(rows) + "\n"
    return (
        text
        if table.unset == "-"
        else re.sub(rf"(?<![^\n\x1f]){re.escape(table.unset)}(?=[\n\x1f])", "", text)
    )
