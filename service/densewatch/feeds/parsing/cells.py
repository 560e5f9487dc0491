"""Records as a grid of raw values that kernels can read, whatever syntax they came in.

A library parses the syntax. Its Python objects are packed into one MessagePack buffer by a single call, and
a kernel indexes that buffer, so no Python code runs for each record.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Bytes, Ints
from densewatch.jit import lean, lean_step

MISSING, NULL, INTEGER, FLOAT, BOOLEAN, TEXT, RAW, LIST = range(8)
NOT_GIVEN = b""  # the default of a parsed field: no text syntax yields bytes
LENGTH_BITS = 28

_pack = msgspec.msgpack.Encoder().encode


class Cells(NamedTuple):
    kinds: Bytes  # (records, slots)
    data: Ints  # a number's bits, or `start << LENGTH_BITS | length` of its bytes in the buffer
    buffer: Bytes
    widths: Ints  # the values in each row, not counting empty ones past the last slot

    def text(self, row: int, slot: int) -> str:
        kind, data = self.kinds[row, slot], self.data[row, slot]
        if kind < TEXT:
            return str({INTEGER: data, FLOAT: data.view(np.float64), BOOLEAN: bool(data)}.get(kind, ""))
        start, length = divmod(int(data), 1 << LENGTH_BITS)
        content = self.buffer[start : start + length].tobytes()
        return content.hex() if kind == RAW else content.decode(errors="replace")


class Keys(NamedTuple):
    """The name of each slot, where records are objects."""

    spans: Ints  # how many of the following slots lie inside it
    bounds: Ints  # of its name in the text
    text: Bytes

    @classmethod
    def of(cls, names: Sequence[str], spans: Sequence[int]) -> "Keys":
        encoded = [name.encode() for name in names]
        text = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(np.array(spans, np.int64), np.cumsum([0, *map(len, encoded)]), text)


def cells_of(records: Sequence[object], keys: Keys) -> Cells:
    """Index lists of values, or structs of one type whose fields, nested ones included, are the slots."""
    buffer = np.frombuffer(_pack(records), np.uint8)
    shape = len(records), len(keys.spans)
    cells = Cells(np.zeros(shape, np.uint8), np.empty(shape, np.int64), buffer, np.empty(shape[0], np.int64))
    _index(*cells, *keys, np.empty((shape[1] + 1, 2), np.int64))
    return cells


def cells_of_lines(text: bytes, starts: Ints, ends: Ints, separator: int, slots: int) -> Cells:
    """Index lines whose values are bare, with one byte between them."""
    shape, buffer = (len(starts), slots), np.frombuffer(text, np.uint8)
    cells = Cells(np.zeros(shape, np.uint8), np.empty(shape, np.int64), buffer, np.empty(shape[0], np.int64))
    _index_lines(*cells, starts, ends, separator)
    return cells


@lean
def _index_lines(
    kinds: Bytes, data: Ints, buffer: Bytes, widths: Ints, starts: Ints, ends: Ints, separator: int
) -> None:
    for row in range(len(starts)):
        slot, start = 0, starts[row]
        while start <= ends[row]:
            at = start
            while at < ends[row] and buffer[np.uint64(at)] != separator:
                at += 1
            if slot < kinds.shape[1]:
                kinds[row, slot], data[row, slot] = TEXT, start << LENGTH_BITS | at - start
            if slot < kinds.shape[1] or at > start:
                widths[row] = slot + 1
            slot, start = slot + 1, at + 1


@lean_step
def _big_endian(buffer: Bytes, at: int, size: int) -> int:
    value = 0
    for index in range(at, at + size):
        value = value << 8 | buffer[np.uint64(index)]
    return value


_MAP = 8
# By MessagePack type byte: the kind, the bytes of value or size that follow, and a value held in the byte.
_HEADS = np.zeros((256, 3), np.int64)
for _first, _kind, _count in ((0x00, INTEGER, 128), (0x80, _MAP, 16), (0x90, LIST, 16), (0xA0, TEXT, 32)):
    _HEADS[_first : _first + _count] = [(_kind, 0, value) for value in range(_count)]
_HEADS[0xE0:] = [(INTEGER, 0, value) for value in range(-32, 0)]
_HEADS[[0xC0, 0xC2, 0xC3]] = (NULL, 0, 0), (BOOLEAN, 0, 0), (BOOLEAN, 0, 1)
_HEADS[0xCB] = FLOAT, 8, 0
_HEADS[0xCC:0xD4] = [(INTEGER, size, 0) for size in (1, 2, 4, 8) * 2]
_HEADS[0xD9:0xDC] = [(TEXT, size, 0) for size in (1, 2, 4)]
_HEADS[0xDC:0xE0] = [(kind, size, 0) for kind in (LIST, _MAP) for size in (2, 4)]


@lean_step
def _head(buffer: Bytes, at: int) -> tuple[int, int, int]:
    """The kind at a position, its value or size, and the position after that."""
    first = buffer[np.uint64(at)]
    size = _HEADS[first, 1]
    value = _HEADS[first, 2] | _big_endian(buffer, at + 1, size)
    if 0xD0 <= first <= 0xD2:  # short signed integers
        value = value << 64 - 8 * size >> 64 - 8 * size
    return _HEADS[first, 0], value, at + 1 + size


@lean_step
def last_text(buffer: Bytes, at: int, end: int) -> tuple[int, int]:
    """The bounds of the last string among the elements of a list."""
    start = stop = at
    while at < end:
        kind, length, at = _head(buffer, at)
        if kind == TEXT:
            start, stop, at = at, at + length, at + length
    return start, stop


@lean_step
def _value(buffer: Bytes, at: int) -> tuple[int, int, int]:
    """The kind at a position, its data as a cell holds it, and the position after the value."""
    kind, value, at = _head(buffer, at)
    start = at
    if kind == LIST:
        for _ in range(value):
            inner, length, at = _head(buffer, at)
            at += length * (inner == TEXT)
    elif kind == TEXT:
        at += value
    return kind, start << LENGTH_BITS | at - start if kind in (TEXT, LIST) else value, at


@lean_step
def _is_named(slot: int, bounds: Ints, names: Bytes, buffer: Bytes, at: int, length: int) -> bool:
    first = bounds[slot]
    if bounds[slot + 1] - first != length:
        return False
    differences = 0
    for index in range(length):
        differences |= names[np.uint64(first + index)] ^ buffer[np.uint64(at + index)]
    return differences == 0


@lean
def _index(
    kinds: Bytes,
    data: Ints,
    buffer: Bytes,
    widths: Ints,
    spans: Ints,
    bounds: Ints,
    names: Bytes,
    outer: Ints,
) -> None:
    slots = len(spans)
    _, _, at = _head(buffer, 0)
    for row in range(len(widths)):
        container, count, at = _head(buffer, at)
        widths[row] = slots if container == _MAP else min(count, slots)
        for slot in range(0 if container == _MAP else count):
            kind, value, at = _value(buffer, at)
            if slot < slots:
                kinds[row, slot], data[row, slot] = kind, value
            elif kind != TEXT or value & (1 << LENGTH_BITS) - 1:
                widths[row] = slot + 1
        # An object's fields come in the order of their slots, without those that the record lacks.
        slot, end, depth = 0, slots, 0
        while container == _MAP and (count or depth):
            if count == 0:
                depth -= 1
                slot, count, end = end, outer[depth, 0], outer[depth, 1]
                continue
            _, length, at = _head(buffer, at)
            while end - slot > count and not _is_named(slot, bounds, names, buffer, at, length):
                slot += 1 + spans[slot]
            kind, value, at = _value(buffer, at + length)
            count -= 1
            if kind == _MAP:
                outer[depth, 0], outer[depth, 1] = count, end
                slot, count, end, depth = slot + 1, value, slot + 1 + spans[slot], depth + 1
            else:
                kinds[row, slot], data[row, slot] = kind, value
                slot += 1 + spans[slot]
