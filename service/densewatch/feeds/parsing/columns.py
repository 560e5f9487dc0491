"""From raw cells to one column of numbers for each role: the loop that every feed shares."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Bytes, Floats, Ints
from densewatch.feeds.parsing import scalars
from densewatch.feeds.parsing.cells import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    LENGTH_BITS,
    LIST,
    NULL,
    RAW,
    TEXT,
    Cells,
    last_text,
)
from densewatch.feeds.schema import Form, Source
from densewatch.flows.addresses import IPV4_MAPPED
from densewatch.jit import lean, lean_step

# What became of a role in a record. UNSET is a zero that stands for no value, and LOCAL is a time still to
# be moved out of its zone.
NO_FIELD, EMPTY, UNSET, READ, LOCAL, UNREADABLE = range(6)
ADDRESSES = 3  # the first roles
WORKED_OUT = -1  # in place of the step that gave a value
UNDECIDED = "?"  # in place of a decimal mark: a number that holds a point or a comma cannot be read yet

_NUMBER, _TIME, _UNPADDED_TIME, _ADDRESS, _INNER_ADDRESS, _CODE = map(int, list(Form)[:6])
_FLAGS, _HEX_FLAGS, _SIDED_FLAGS, _HISTORY, _WORD, _KEY = map(int, list(Form)[6:])
_FIN, _SYN, _RST, _PSH, _ACK, _URG, _ECE, _CWR = (1 << bit for bit in range(8))
_FLAG_NAMES = {"FIN": _FIN, "SYN": _SYN, "RST": _RST, "PSH": _PSH, "ACK": _ACK, "URG": _URG}
_FLAG_NAMES |= {"ECE": _ECE, "CWR": _CWR, "NS": 256}
_NULL, _EMPTY, _TRUE, _FALSE = map(scalars.hash_of, ("null", "(empty)", "true", "false"))
_SPACE, _DASH, _UNDERSCORE, _POINT, _ZERO, _X, _FIRST_LETTER = b" -_.0xA"
_YEAR_ONE = -62_135_596_800  # the zero of Go and .NET


def _letters(bits: dict[str, int], otherwise: int) -> Ints:
    return np.array([bits.get(chr(byte).lower(), otherwise) for byte in range(256)])


_FLAG_LETTERS = _letters(
    {letter: 1 << bit for bit, letter in enumerate("fsrpauec")} | dict.fromkeys(". *_", 0), -1
)
# Zeek records data, not the flags that came with it; PSH and ACK nearly always do.
_HISTORY_LETTERS = _letters(
    {"s": _SYN, "h": _SYN | _ACK, "a": _ACK, "d": _PSH | _ACK, "f": _FIN, "r": _RST}, 0
)


class Step(NamedTuple):
    """Read a slot into a role, unless an earlier step has filled it."""

    slot: int
    role: int
    source: Source  # with its form filled in


class Columns:
    """The values of each role in some records. A producer's rules see it as `RoleValues`."""

    def __init__(self, roles: Mapping[str, int], records: int, wrapped: bool) -> None:
        self.roles, self.wrapped = roles, wrapped
        shape = len(roles), records
        self.values: Floats = np.full(shape, np.nan)
        self.outcomes: Bytes = np.zeros(shape, np.uint8)
        self.steps: Array = np.zeros(shape, np.int16)  # which step gave each outcome
        self.addresses: Ints = np.full((2 * ADDRESSES, records), -1)  # halves; all ones where there is none

    def __getitem__(self, role: str) -> Floats:
        values: Floats = self.values[self.roles[role]]
        return values

    def has(self, role: str) -> Bools:
        filled: Bools = self.outcomes[self.roles[role]] > EMPTY
        return filled

    def says(self, role: str) -> Bools:
        said: Bools = self[role] == 1
        return said

    def put(self, role: str, value: Floats | float, where: Bools) -> None:
        if where.any():
            at = self.roles[role]
            where = where & (self.outcomes[at] != UNREADABLE)
            np.copyto(self.values[at], value, where=where)
            self.outcomes[at, where] = np.where(np.isnan(self.values[at, where]), EMPTY, READ)
            self.steps[at, where] = WORKED_OUT

    def mark(self, trait: int, where: Bools) -> None:
        if where.any():
            self.put("traits", (np.nan_to_num(self["traits"]).astype(int) | trait).astype(float), where)


class Plan:
    def __init__(self, steps: Sequence[Step], decimal_marks: Sequence[str] = ()) -> None:
        self.steps = steps
        table, vocabulary = [], list[tuple[int, int]]()
        for slot, role, source in steps:
            words = _FLAG_NAMES if source.form == Form.FLAGS else source.words
            first = len(vocabulary)
            vocabulary += sorted({scalars.hash_of(word): value for word, value in words.items()}.items())
            mark = ord(decimal_marks[slot]) if decimal_marks else 0
            how = source.form, source.per_second, source.zero_is_unset
            table.append((slot, role, *how, first, len(vocabulary), mark))
        self._table = np.array(table, np.int64).reshape(-1, 8)
        self._vocabulary = np.array(vocabulary, np.int64).reshape(-1, 2)

    def read(self, cells: Cells, into: Columns) -> None:
        raw = cells.kinds, cells.data, cells.data.view(np.float64), cells.buffer
        scratch = np.empty(scalars.SCRATCH_BYTES, np.uint8)
        results = into.values, into.outcomes, into.steps, into.addresses
        _read(*raw, self._table, self._vocabulary, scratch, *results)


@lean_step
def _meaning(word: int, vocabulary: Ints, first: int, last: int) -> float:
    while first < last:
        middle = (first + last) >> 1
        if vocabulary[middle, 0] == word:
            return float(vocabulary[middle, 1])
        first, last = (middle + 1, last) if vocabulary[middle, 0] < word else (first, middle)
    return math.nan


@lean_step
def _per_second(epoch: float) -> int:
    """Each unit is taken for the years 1973 to 5138, and seconds for anything smaller."""
    return 1 if epoch < 1e11 else 10**3 if epoch < 1e14 else 10**6 if epoch < 1e17 else 10**9


@lean_step
def _flags(text: Bytes, at: int, end: int, form: int) -> float:
    bits, sided = 0, False
    for index in range(at, end):
        bits |= _HISTORY_LETTERS[text[index]] if form == _HISTORY else _FLAG_LETTERS[text[index]]
        sided |= text[index] == _UNDERSCORE
    return bits if bits >= 0 and (sided or form != _SIDED_FLAGS) else math.nan


@lean_step
def _is_name(text: Bytes, at: int, end: int) -> bool:
    letters = False
    for index in range(at, end):
        letters |= text[index] >= _FIRST_LETTER
    return letters


@lean_step
def _date(text: Bytes, at: int, end: int, form: int, zero_is_unset: int) -> tuple[float, int]:
    value, local = scalars.iso_time(text, at, end)
    if form == _UNPADDED_TIME and local:
        for digits in range(1, 3):
            if text[end - 1 - digits] == _POINT:
                value = np.floor(value) + np.rint(value % 1 * 10.0**digits) / 1000
    # Zero, written as a local time, is as far from zero as the zone is from UTC.
    zero = value == _YEAR_ONE or (local and abs(value) <= 14 * 3600 and value % 900 == 0)
    if value == scalars.UNSET_DATE or (zero and zero_is_unset):
        return math.nan, UNSET
    return value, LOCAL if local else READ


@lean_step
def _listed_flags(packed: Bytes, at: int, end: int, vocabulary: Ints, first: int, last: int) -> float:
    bits = 0
    while at < end:
        stop = min(at + 1 + (packed[at] & 31), end)  # a short MessagePack string
        bit = _meaning(scalars.word_hash(packed, at + 1, stop), vocabulary, first, last)
        if math.isnan(bit):
            return math.nan
        bits, at = bits | int(bit), stop
    return bits


@lean_step
def _address(text: Bytes, at: int, end: int, kind: int) -> tuple[bool, int, int]:
    if kind == TEXT:
        low = scalars.ipv4(text, at, end)
        return (True, 0, IPV4_MAPPED | low) if low >= 0 else scalars.ipv6(text, at, end)
    if kind != RAW or end - at not in (4, 16):
        return False, 0, 0
    high, low = 0, 0xFFFF if end - at == 4 else 0
    for index in range(at, end):
        high, low = high << 8 | low >> 56 & 255, low << 8 | text[index]
    return True, high, low


@lean
def _read(
    kinds: Bytes,
    data: Ints,
    floats: Floats,
    text: Bytes,
    table: Ints,
    vocabulary: Ints,
    scratch: Bytes,
    values: Floats,
    outcomes: Bytes,
    steps: Array,
    addresses: Ints,
) -> None:
    for step in range(len(table)):
        slot, role, form, per_second = table[step, 0], table[step, 1], table[step, 2], table[step, 3]
        zero_is_unset, first, last, mark = table[step, 4], table[step, 5], table[step, 6], table[step, 7]
        for row in range(len(kinds)):
            kind: int = kinds[row, slot]
            bits = data[row, slot]
            if kind == 0 or outcomes[role, row] > UNSET:
                continue
            at = bits >> LENGTH_BITS
            end = at + (bits & (1 << LENGTH_BITS) - 1)
            if kind == LIST and form == _INNER_ADDRESS:
                kind, (at, end) = TEXT, last_text(text, at, end)
            if kind == TEXT:
                while at < end and text[at] <= _SPACE:
                    at += 1
                while at < end and text[end - 1] <= _SPACE:
                    end -= 1
                if at == end or (at + 1 == end and text[at] == _DASH):
                    kind = NULL

            value, outcome = math.nan, READ
            if kind == NULL:
                outcome = EMPTY
            elif form in (_ADDRESS, _INNER_ADDRESS):
                valid, high, low = _address(text, at, end, kind)
                if valid and zero_is_unset and high == 0 and low in (0, IPV4_MAPPED):
                    outcome = UNSET
                elif valid:
                    value, addresses[2 * role, row], addresses[2 * role + 1, row] = 1.0, high, low
            elif form in (_WORD, _KEY):
                word = scalars.word_hash(text, at, end) if kind == TEXT else bits
                word = (_TRUE if bits else _FALSE) if kind == BOOLEAN else word
                value = word & 2**52 - 1 if form == _KEY else _meaning(word, vocabulary, first, last) == 1
            elif kind == INTEGER and form == _TIME:
                # Whole microseconds fit a double, so every unit gives the same seconds.
                unit = per_second or _per_second(bits)
                value = bits // 1000 / 1e6 if unit == 10**9 else bits / unit
            elif kind == LIST and form == _FLAGS:
                value = _listed_flags(text, at, end, vocabulary, first, last)
            elif kind == TEXT and (
                form == _HEX_FLAGS
                or (form == _CODE and end - at > 2 and text[at + 1] == _X and text[at] == _ZERO)
            ):
                value = scalars.hexadecimal(text, at, end)
            elif kind == TEXT and form in (_HISTORY, _SIDED_FLAGS):
                value = _flags(text, at, end, form)
                outcome = EMPTY if math.isnan(value) else READ
            elif kind in (INTEGER, FLOAT, TEXT):
                if kind == TEXT:
                    value = scalars.number(text, at, end, mark, scratch)
                else:
                    value = float(bits) if kind == INTEGER else floats[row, slot]
                if not math.isnan(value):
                    value /= per_second or (_per_second(value) if form == _TIME else 1)
                elif form in (_TIME, _UNPADDED_TIME):
                    value, outcome = _date(text, at, end, form, zero_is_unset)
                elif form == _CODE:
                    value = _meaning(scalars.word_hash(text, at, end), vocabulary, first, last)
                    outcome = EMPTY if math.isnan(value) and _is_name(text, at, end) else READ
                elif form == _FLAGS:
                    value = _flags(text, at, end, form)

            if outcome > UNSET and math.isnan(value):
                blank = kind == TEXT and scalars.word_hash(text, at, end) in (_NULL, _EMPTY)
                outcome = EMPTY if blank else UNREADABLE
            if zero_is_unset and value == 0:
                value, outcome = math.nan, UNSET
            values[role, row], outcomes[role, row], steps[role, row] = value, outcome, step
