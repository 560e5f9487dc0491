"""Hashes of keys. Checkpoints hold them, so they must stay the same in every release."""

import numpy as np

from densewatch.arrays import Array, Ints
from densewatch.jit import lean_step, portable

VACANT = -(2**63)


def row_hashes(*columns: Array) -> Array:
    """One number for each row of several columns."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ np.nan_to_num(column).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


@portable
def mix(first: int, second: int) -> int:
    """A 62-bit hash of two integers, by the finaliser of SplitMix64."""
    bits = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(2))  # type: ignore[return-value]


@lean_step
def slot_of(members: Ints, key: int) -> int:
    """Where a key is, or belongs, in an open-addressing set that has VACANT places."""
    slot = ((key * 2654435761) & 0xFFFFFFFF) * len(members) >> 32
    while members[slot] != key and members[slot] != VACANT:
        slot = slot + 1 if slot + 1 < len(members) else 0
    return slot
