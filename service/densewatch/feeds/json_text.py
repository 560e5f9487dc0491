"""JSON syntax: parsing only the keys that are wanted, and finding where values begin and end."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any

import msgspec
import numpy as np

from densewatch.arrays import Bytes, Ints
from densewatch.feeds.cells import NOT_GIVEN
from densewatch.feeds.schema import MAX_NESTING, FieldPath
from densewatch.jit import kernel

JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Any scalar parses, so that the kernels judge values the same way in every syntax.
SCALAR: Any = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None

_QUOTE, _BACKSLASH, _NEWLINE, _OPEN, _CLOSE = b'"\\\n{}'
_SQUARE = 32  # the bit by which [ and ] differ from { and }


class ObjectType:
    """A struct type with a field for each path. Slots number its fields, nested ones included, in order."""

    def __init__(self, paths: Iterable[FieldPath], lists: Collection[FieldPath]) -> None:
        self.slots: dict[FieldPath, int] = {}
        self.spans: list[int] = []
        self._lists = lists
        self.struct = self._struct(list(paths), 0)

    def _struct(self, paths: list[FieldPath], depth: int) -> type:
        branches: dict[FieldPath, list[FieldPath]] = {}
        for path in paths:
            branches.setdefault(path[: depth + 1], []).extend([path] if len(path) > depth + 1 else [])
        fields = []
        for path, inside in branches.items():
            slot = self.slots[path] = len(self.spans)
            self.spans.append(0)
            kind = SCALAR | list[str] if path in self._lists else SCALAR
            if inside:
                kind |= self._struct(inside, depth + 1)
                self.spans[slot] = len(self.spans) - slot - 1
            fields.append((f"field{slot}", kind, msgspec.field(default=NOT_GIVEN, name=path[-1])))
        return msgspec.defstruct("Record", fields, gc=False)


def too_deep(message: bytes) -> bool:
    """Whether it passes the nesting limit. The parser's own limit varies with the depth of the call stack."""
    return _deepest(np.frombuffer(message, np.uint8)) > MAX_NESTING


def top_level_values(text: bytes) -> list[tuple[int, int]]:
    """The bounds of each outermost object or array. A last one that is still open ends at -1."""
    bounds = np.empty((len(text) // 2 + 1, 2), np.int64)
    count, _ = _scan(np.frombuffer(text, np.uint8), bounds)
    return [(start, end) for start, end in bounds[:count].tolist()]


@kernel
def _deepest(text: Bytes) -> int:
    brackets = 0
    for index in range(len(text)):
        brackets += text[index] | _SQUARE == _OPEN
    return _scan(text, np.empty((0, 2), np.int64))[1] if brackets > MAX_NESTING else 0


@kernel
def _scan(text: Bytes, bounds: Ints) -> tuple[int, int]:
    count = depth = deepest = 0
    quoted = escaped = False
    for at, byte in enumerate(text):
        if quoted:
            # A string cannot hold a newline, so a lost quote spoils no more than its line.
            quoted, escaped = (
                (escaped or byte != _QUOTE) and byte != _NEWLINE,
                byte == _BACKSLASH and not escaped,
            )
        elif byte == _QUOTE:
            quoted = True
        elif byte | _SQUARE == _OPEN:
            if depth == 0 and count < len(bounds):
                bounds[count, 0], bounds[count, 1], count = at, -1, count + 1
            depth += 1
            deepest = max(deepest, depth)
        elif byte | _SQUARE == _CLOSE and depth > 0:
            depth -= 1
            if depth == 0 and count:
                bounds[count - 1, 1] = at + 1
    return count, deepest
