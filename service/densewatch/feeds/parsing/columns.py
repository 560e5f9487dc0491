"""From raw cells to one column of numbers for each role: the loop that every feed shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bytes, Floats, Ints
from densewatch.feeds.parsing import scalars
from densewatch.feeds.parsing.cells import BOOLEAN, FLOAT, INTEGER, LENGTH_BITS, LIST, NULL, RAW, TEXT, Cells
from densewatch.feeds.parsing.protocols import PROTOCOL_NUMBERS, UNNAMED
from densewatch.feeds.schema import Form, Source
from densewatch.jit import lean, lean_step

# What became of a role in a record. LOCAL is a time still to be moved out of its zone.
NO_FIELD, EMPTY, READ, LOCAL, UNREADABLE = range(5)

_NUMBER, _TIME, _ADDRESS, _PROTOCOL, _FLAGS, _HEX_FLAGS, _HISTORY, _WORD = map(int, Form)
_FIN, _SYN, _RST, _PSH, _ACK, _URG, _ECE, _CWR = (1 << bit for bit in range(8))
_FLAG_NAMES = {"FIN": _FIN, "SYN": _SYN, "RST": _RST, "PSH": _PSH, "ACK": _ACK, "URG": _URG}
_FLAG_NAMES |= {"ECE": _ECE, "CWR": _CWR, "NS": 256}
_NULL, _EMPTY, _TRUE, _FALSE = map(scalars.hash_of, ("null", "(empty)", "true", "false"))
_SPACE, _DASH = b" -"


def _letters(bits: dict[str, int], otherwise: int) -> Ints:
    return np.array([bits.get(chr(byte).lower(), otherwise) for byte in range(256)])


_FLAG_LETTERS = _letters({letter: 1 << bit for bit, letter in enumerate("fsrpauec")} | {".": 0}, -1)
# Zeek records data, not the flags that came with it; PSH and ACK nearly always do.
_HISTORY_LETTERS = _letters(
    {"s": _SYN, "h": _SYN | _ACK, "a": _ACK, "d": _PSH | _ACK, "f": _FIN, "r": _RST}, 0
)


class Step(NamedTuple):
    """Read a slot into a role, unless an earlier step has filled it. Addresses are roles 0 and 1."""

    slot: int
    role: int
    form: Form
    source: Source


class Columns(NamedTuple):
    values: Floats  # (roles, records); NaN where there is no value
    outcomes: Bytes
    steps: Array  # which step gave each outcome
    addresses: Ints  # (4, records): the halves of both addresses, all ones where there is none


class Plan:
    def __init__(self, steps: Sequence[Step], roles: int, decimal_marks: Sequence[str] = ()) -> None:
        self.steps, self._roles = steps, roles
        table, vocabulary = [], list[tuple[int, int]]()
        for slot, role, form, source in steps:
            words = {Form.PROTOCOL: PROTOCOL_NUMBERS, Form.FLAGS: _FLAG_NAMES}.get(form)
            words = words or dict.fromkeys(source.words, 1)
            first = len(vocabulary)
            vocabulary += sorted((scalars.hash_of(word), value) for word, value in words.items())
            mark = ord(decimal_marks[slot] or "\0") if decimal_marks else 0
            table.append(
                (slot, role, form, source.per_second, source.zero_is_unset, first, len(vocabulary), mark)
            )
        self._table = np.array(table, np.int64).reshape(-1, 8)
        self._vocabulary = np.array(vocabulary, np.int64).reshape(-1, 2)

    def read(self, cells: Cells) -> Columns:
        shape = self._roles, len(cells.kinds)
        columns = Columns(
            np.full(shape, np.nan),
            np.zeros(shape, np.uint8),
            np.zeros(shape, np.int16),
            np.full((4, shape[1]), -1),
        )
        raw = cells.kinds, cells.data, cells.data.view(np.float64), cells.buffer
        scratch = np.empty(scalars.SCRATCH_BYTES, np.uint8)
        _read(*raw, self._table, self._vocabulary, scratch, *columns)
        return columns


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
    bits = 0
    for index in range(at, end):
        bits |= _HISTORY_LETTERS[text[index]] if form == _HISTORY else _FLAG_LETTERS[text[index]]
    return bits if bits >= 0 else math.nan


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
        return (True, 0, scalars.IPV4_PREFIX | low) if low >= 0 else scalars.ipv6(text, at, end)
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
            if kind == 0 or outcomes[role, row] > EMPTY:
                continue
            at = bits >> LENGTH_BITS
            end = at + (bits & (1 << LENGTH_BITS) - 1)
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
            elif form == _ADDRESS:
                valid, high, low = _address(text, at, end, kind)
                if valid:
                    value, addresses[2 * role, row], addresses[2 * role + 1, row] = 1.0, high, low
            elif form == _WORD:
                word = scalars.word_hash(text, at, end) if kind == TEXT else 0
                word = (_TRUE if bits else _FALSE) if kind == BOOLEAN else word
                value = 1.0 if _meaning(word, vocabulary, first, last) == 1 else 0.0
            elif kind == INTEGER and form == _TIME:
                # Whole microseconds fit a double, so every unit gives the same seconds.
                unit = per_second or _per_second(bits)
                value = bits // 1000 / 1e6 if unit == 10**9 else bits / unit
            elif kind == LIST and form == _FLAGS:
                value = _listed_flags(text, at, end, vocabulary, first, last)
            elif kind == TEXT and form == _HEX_FLAGS:
                value = scalars.hexadecimal(text, at, end)
            elif kind == TEXT and form == _HISTORY:
                value = _flags(text, at, end, form)
            elif kind in (INTEGER, FLOAT, TEXT):
                if kind == TEXT:
                    value = scalars.number(text, at, end, mark, scratch)
                else:
                    value = float(bits) if kind == INTEGER else floats[row, slot]
                if not math.isnan(value):
                    value /= per_second or (_per_second(value) if form == _TIME else 1)
                elif form == _TIME:
                    value, local = scalars.iso_time(text, at, end)
                    outcome = EMPTY if value == scalars.UNSET_DATE else LOCAL if local else READ
                elif form == _PROTOCOL:
                    value = _meaning(scalars.word_hash(text, at, end), vocabulary, first, last)
                    outcome = EMPTY if value == UNNAMED else READ
                elif form == _FLAGS:
                    value = _flags(text, at, end, form)

            if outcome != EMPTY and math.isnan(value):
                blank = kind == TEXT and scalars.word_hash(text, at, end) in (_NULL, _EMPTY)
                outcome = EMPTY if blank else UNREADABLE
            if outcome == EMPTY or (zero_is_unset and value == 0):
                value, outcome = math.nan, EMPTY
            values[role, row], outcomes[role, row], steps[role, row] = value, outcome, step
