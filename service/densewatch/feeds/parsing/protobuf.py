"""Protobuf's wire format, read straight into cells, and the ways in which goflow2 frames it."""

from collections.abc import Sequence

import numpy as np

from densewatch.arrays import Bytes, Ints
from densewatch.feeds.parsing.cells import INTEGER, LENGTH_BITS, RAW, Cells
from densewatch.jit import lean, lean_step

FIELD_NUMBERS = 128  # higher numbers are passed over
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
# goflow2's file output ends each record with a newline. As a tag that byte would make field 1 a string,
# which it is not; as a length it is too short for two addresses.
_NEWLINE = 10
_SOURCE_ADDRESS = 6 << 3 | _SIZED
_BROKEN = 1 << 62


def split(data: bytes, sizes: Ints, prefixed: bool) -> tuple[Ints, Ints, Ints]:
    """The start, end and message of each record in messages joined together. A broken tail is one record."""
    buffer, ends = np.frombuffer(data, np.uint8), np.cumsum(sizes)
    frames = np.empty((3, len(sizes)), np.int64)
    count = _split(buffer, ends, prefixed, frames)
    if count > len(sizes):
        frames = np.empty((3, count), np.int64)
        _split(buffer, ends, prefixed, frames)
    return frames[0, :count], frames[1, :count], frames[2, :count]


def cells_of_frames(data: bytes, starts: Ints, ends: Ints, prefixed: bool, fields: Sequence[int]) -> Cells:
    """Slot `i` holds the field numbered `fields[i]`. A broken record has width 0."""
    slots = np.full(FIELD_NUMBERS, -1)
    slots[list(fields)] = np.arange(len(fields))
    shape = len(starts), len(fields)
    buffer = np.frombuffer(data, np.uint8)
    cells = Cells(np.zeros(shape, np.uint8), np.zeros(shape, np.int64), buffer, np.zeros(shape[0], np.int64))
    _index(*cells, starts, ends, prefixed, slots)
    return cells


@lean_step
def _varint(buffer: Bytes, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 64:
        byte = buffer[np.uint64(at)]
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return value, at
    return 0, _BROKEN


@lean_step
def _field(buffer: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The tag, the value or size, and the next position, which is past `end` if the field is broken."""
    tag, at = _varint(buffer, at, end)
    wire, value = tag & 7, 0
    if wire in (_VARINT, _SIZED):
        value, at = _varint(buffer, at, end)
    if wire == _SIZED:
        at = at + value if 0 <= value <= end - at else _BROKEN
    elif wire != _VARINT:
        at += 8 if wire == _FIXED64 else 4 if wire == _FIXED32 else end
    return tag, value, at if tag >= 8 else _BROKEN


@lean
def _split(buffer: Bytes, message_ends: Ints, prefixed: bool, frames: Ints) -> int:
    count = at = 0
    for message, end in enumerate(message_ends):
        while at < end:
            start = at
            if buffer[at] == _NEWLINE:
                at += 1
                continue
            if prefixed:
                size, at = _varint(buffer, at, end)
                at = at + size if 0 < size <= end - at else end
            # With nothing between records, the next begins where this one's first field comes again.
            while not prefixed and at < end and buffer[at] != _NEWLINE:
                _, _, at = _field(buffer, at, end)
                if at < end and buffer[at] == buffer[start] < 128:
                    break
            at = min(at, end)
            if count < frames.shape[1]:
                frames[0, count], frames[1, count], frames[2, count] = start, at, message
            count += 1
    return count


@lean
def _index(
    kinds: Bytes,
    data: Ints,
    buffer: Bytes,
    widths: Ints,
    starts: Ints,
    ends: Ints,
    prefixed: bool,
    slots: Ints,
) -> None:
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        if prefixed:
            size, at = _varint(buffer, at, end)
            at = at if size == end - at else _BROKEN
        while at < end:
            tag, value, at = _field(buffer, at, end)
            slot = slots[tag >> 3] if at <= end and tag >> 3 < FIELD_NUMBERS else -1
            if slot >= 0 and tag == _SOURCE_ADDRESS and kinds[row, slot]:
                at = _BROKEN  # two records run together
            elif slot >= 0 and tag & 7 == _VARINT:
                kinds[row, slot], data[row, slot] = INTEGER, value
            elif slot >= 0:
                kinds[row, slot], data[row, slot] = RAW, at - value << LENGTH_BITS | value
        widths[row] = kinds.shape[1] if at == end else 0
