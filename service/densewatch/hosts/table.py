"""A hash table of named fields with exact keys, which grows up to a budget and then evicts.

A key is two addresses and a number. Rows keep their order of arrival, so the contents follow from the
records alone, and only the rows are stored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, State
from densewatch.jit import lean, lean_step

KEY = [("a_hi", "<u8"), ("a_lo", "<u8"), ("b_hi", "<u8"), ("b_lo", "<u8"), ("tag", "<i8")]
ZERO = np.uint64(0)
NOWHERE = (ZERO, ZERO)  # an address that a key leaves out
_SPARE = 2  # rows that one conversation may add
_KEPT_SHARE = 0.75

Address = tuple[np.uint64, np.uint64]
Key = tuple[np.uint64, np.uint64, np.uint64, np.uint64, int]


class Slots(NamedTuple):
    """A table as kernels see it."""

    rows: Array
    places: Array  # open addressing: a row's number plus one, or zero
    size: Ints


class Table:
    def __init__(self, dtype: np.dtype[Any], budget: int, worth: Callable[[Array], Floats]) -> None:
        """`worth` ranks rows for eviction: the least go first."""
        self._dtype, self._budget, self._worth = dtype, budget, worth
        self.evictions = 0
        self._fill(np.zeros(0, dtype))

    @property
    def rows(self) -> Array:
        return self.slots.rows[: self.slots.size[0]]

    def make_room(self) -> None:
        """Does nothing unless a kernel would find the table full."""
        rows = self.rows
        if len(rows) + _SPARE > self._budget:
            kept = np.zeros(len(rows), np.bool_)
            kept[np.argsort(self._worth(rows), kind="stable")[-int(_KEPT_SHARE * self._budget) :]] = True
            self.evictions += len(rows) - int(kept.sum())
            self.keep(kept)
        elif len(rows) + _SPARE > len(self.slots.rows):
            self._fill(rows)

    def keep(self, wanted: Bools) -> None:
        """In place, for a copy of a large table would double its memory."""
        if not wanted.all():
            self.slots.size[0] = _compact(_words(self.rows), wanted)
            self.slots.places[:] = 0
            _index(self.slots.places, _words(self.rows))

    def numbers_of(self, keys: Array) -> Ints:
        """The row of each key, or -1. `keys` has the fields of KEY."""
        numbers = np.empty(len(keys), np.int64)
        _look_up(self.slots.places, _words(self.rows), _words(np.ascontiguousarray(keys)), numbers)
        return numbers

    def numbers_at(self, rows: Array, end: str = "a") -> Ints:
        """The row whose key is just the address at this end of each of `rows`, or -1."""
        return self.numbers_of(keys_of(len(rows), a_hi=rows[f"{end}_hi"], a_lo=rows[f"{end}_lo"]))

    def state(self) -> State:
        return {"rows": self.rows, "evictions": self.evictions}

    def restore(self, state: State) -> None:
        self._fill(conformed(state["rows"], self._dtype))
        self.evictions = state["evictions"]

    def _fill(self, rows: Array) -> None:
        capacity = max(min(2 * len(rows) + 256, self._budget), len(rows) + _SPARE)
        places = np.zeros(1 << (3 * capacity // 2).bit_length(), np.int32)
        self.slots = Slots(np.zeros(capacity, self._dtype), places, np.array([len(rows)]))
        _words(self.rows)[:] = _words(rows)
        _index(places, _words(self.rows))


def keyed(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """The type of a table's rows. They must fill whole words, since padding would be stored as it lies."""
    return np.dtype([*KEY, *fields])


def keys_of(count: int, **fields: Any) -> Array:
    keys = np.zeros(count, KEY)
    for name, values in fields.items():
        keys[name] = values
    return keys


def conformed(stored: Array, dtype: np.dtype[Any]) -> Array:
    """Stored rows in today's layout, matched by field name. New fields are zero."""
    if stored.dtype == dtype:
        return stored
    rows = np.zeros(len(stored), dtype)
    for name in set(dtype.names or ()) & set(stored.dtype.names or ()):
        rows[name] = stored[name]
    return rows


def _words(rows: Array) -> Array:
    return rows.view(np.uint64).reshape(len(rows), rows.itemsize // 8)


@lean_step
def key_of(first: Address, second: Address, tag: int) -> Key:
    return first[0], first[1], second[0], second[1], np.int64(tag)  # type: ignore[return-value]


@lean_step
def hashed(key: Key) -> int:
    """31 bits."""
    bits = key[0] * np.uint64(0x9E3779B97F4A7C15) + key[1]
    bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + key[2]
    bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x94D049BB133111EB) + key[3]
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key[4])
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits >> np.uint64(33))  # type: ignore[return-value]


@lean_step
def is_full(table: Slots) -> bool:
    return bool(table.size[0] + _SPARE > len(table.rows))


@lean_step
def find(table: Slots, key: Key, add: bool) -> int:
    """The key's row. If it has none, a new row of zeros, or -1 unless `add`."""
    mask = len(table.places) - 1
    place = hashed(key) & mask
    while table.places[place]:
        row = table.rows[table.places[place] - 1]
        if (row["a_hi"], row["a_lo"], row["b_hi"], row["b_lo"], row["tag"]) == key:
            return int(table.places[place]) - 1
        place = place + 1 & mask
    if not add:
        return -1
    row = table.rows[table.size[0]]
    row["a_hi"], row["a_lo"], row["b_hi"], row["b_lo"], row["tag"] = key
    table.size[0] += 1
    table.places[place] = table.size[0]
    return int(table.size[0]) - 1


@lean_step
def _key_at(words: Array, row: int) -> Key:
    return words[row, 0], words[row, 1], words[row, 2], words[row, 3], words[row, 4]


@lean
def _compact(words: Array, wanted: Bools) -> int:
    kept = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            value, words[row, word] = words[row, word], ZERO
            if wanted[row]:
                words[kept, word] = value
        kept += wanted[row]
    return kept


@lean
def _index(places: Array, words: Array) -> None:
    for row in range(len(words)):
        place = hashed(_key_at(words, row)) & len(places) - 1
        while places[place]:
            place = place + 1 & len(places) - 1
        places[place] = row + 1


@lean
def _look_up(places: Array, words: Array, keys: Array, numbers: Ints) -> None:
    for row in range(len(keys)):
        key = _key_at(keys, row)
        place = hashed(key) & len(places) - 1
        while places[place] and _key_at(words, places[place] - 1) != key:
            place = place + 1 & len(places) - 1
        numbers[row] = places[place] - 1
