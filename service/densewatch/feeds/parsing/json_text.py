"""JSON syntax: parsing only the keys that are wanted, and finding where values begin and end."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np

from densewatch.arrays import Ints
from densewatch.feeds.parsing.cells import NOT_GIVEN
from densewatch.feeds.schema import MAX_NESTING, FieldPath
from densewatch.jit import lean

JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Any scalar parses, so that the kernels judge values the same way in every syntax.
SCALAR: Any = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None

_QUOTE, _BACKSLASH, _NEWLINE, _OPEN, _CLOSE = b'"\\\n{}'
_SQUARE = 32  # the bit by which [ and ] differ from { and }
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# Bad elements before an array's first object. An array that begins with a number is a vector.
STRAY_ELEMENTS = r'(?:\s*+(?:null|true|false|"[^"\n]*+")\s*+,)++(?=\s*+\{)'
_ARRAY_OF_RECORDS = re.compile(rf"\[(?:{STRAY_ELEMENTS})?\s*([\[{{])".encode())
_BACK_TO_BACK = re.compile(rb"\}\s*\{")  # as Firehose joins them
_NO_BOUNDS = np.empty((0, 2), np.int64)


class _Ignored(msgspec.Struct, gc=False):
    """Any object."""


class ObjectType:
    """A struct type with a field for each path. Slots number its fields, nested ones included, in order."""

    def __init__(self, paths: Iterable[FieldPath], loose: Collection[FieldPath]) -> None:
        """`loose` paths may hold a list or an object."""
        self.slots: dict[FieldPath, int] = {}
        self.spans: list[int] = []
        self._loose = loose
        self.struct = self._struct(list(paths), 0)

    def _struct(self, paths: list[FieldPath], depth: int) -> type:
        branches: dict[FieldPath, list[FieldPath]] = {}
        for path in paths:
            branches.setdefault(path[: depth + 1], []).extend([path] if len(path) > depth + 1 else [])
        fields = []
        for path, inside in branches.items():
            slot = self.slots[path] = len(self.spans)
            self.spans.append(0)
            kind = SCALAR | list[SCALAR | _Ignored] if path in self._loose else SCALAR
            kind = kind | _Ignored if path in self._loose and not inside else kind
            if inside:
                kind |= self._struct(inside, depth + 1)
                self.spans[slot] = len(self.spans) - slot - 1
            fields.append((f"field{slot}", kind, msgspec.field(default=NOT_GIVEN, name=path[-1])))
        return msgspec.defstruct("Record", fields, omit_defaults=True, gc=False)


def json_records(message: bytes) -> list[bytes]:
    """A message is one record, an array of them, or several in a row. A bad one costs only itself."""
    message = message.removeprefix(_BYTE_ORDER_MARK).strip()
    if message[:1] not in (b"{", b"["):
        return list(filter(bytes.strip, message.split(b"\n")))
    array = _ARRAY_OF_RECORDS.match(message)
    if not too_deep(message):
        with suppress(*JSON_ERRORS):
            if array:
                return list(map(bytes, msgspec.json.decode(message, type=list[msgspec.Raw])))
            return [bytes(msgspec.json.decode(message, type=msgspec.Raw))]
    lines = list(filter(bytes.strip, message.split(b"\n")))
    if array and not (len(lines) > 1 and lines[0].rstrip().endswith(b"]")):
        elements = _cut_apart(message[1:], array[1] == b"[")
        return elements if len(elements) > 1 else [message]
    if len(lines) > 1 and lines[0].strip() not in (
        b"{",
        b"[",
    ):  # the lines of an indented record are not records
        return lines
    return _cut_apart(message, False) if _BACK_TO_BACK.search(message) else [message]


def _cut_apart(text: bytes, arrays: bool) -> list[bytes]:
    return [text[start : len(text) if end < 0 else end] for start, end in outermost_values(text, arrays)]


def too_deep(message: bytes) -> bool:
    """Whether it passes the nesting limit. The parser's own limit varies with the depth of the call stack."""
    return len(message) > MAX_NESTING and _too_deep(message, _NO_BOUNDS)


def outermost_values(text: bytes, arrays: bool) -> list[tuple[int, int]]:
    """The bounds of each outermost object, or `arrays` too. A last one that is still open ends at -1."""
    bounds = np.empty((len(text) // 2 + 1, 2), np.int64)
    count, _ = _scan(text, arrays, bounds)
    return [(start, end) for start, end in bounds[:count].tolist()]


@lean
def _too_deep(text: bytes, no_bounds: Ints) -> bool:
    brackets = 0
    for index in range(len(text)):
        brackets += text[np.uint64(index)] | _SQUARE == _OPEN
    return brackets > MAX_NESTING and _scan(text, brackets > 0, no_bounds)[1] > MAX_NESTING


@lean
def _scan(text: bytes, arrays: bool, bounds: Ints) -> tuple[int, int]:
    count = depth = deepest = 0
    quoted = escaped = False
    for at in range(len(text)):
        byte = text[np.uint64(at)]
        if quoted:
            # A string cannot hold a newline, so a lost quote spoils no more than its line.
            quoted, escaped = (
                (escaped or byte != _QUOTE) and byte != _NEWLINE,
                byte == _BACKSLASH and not escaped,
            )
        elif byte == _QUOTE:
            quoted = True
        elif byte == _OPEN or (byte | _SQUARE == _OPEN and (arrays or depth > 0)):
            if depth == 0 and count < len(bounds):
                bounds[count, 0], bounds[count, 1], count = at, -1, count + 1
            depth += 1
            deepest = max(deepest, depth)
        elif byte | _SQUARE == _CLOSE and depth > 0:
            depth -= 1
            if depth == 0 and count:
                bounds[count - 1, 1] = at + 1
    return count, deepest
