"""HyperLogLog sketches of distinct hosts and ports."""

import base64
import math
from collections.abc import Iterable

import numpy as np

from densewatch.arrays import Bytes
from densewatch.jit import portable

REGISTERS = 512  # in a sketch; the standard error is under 5%
_RANK_BITS = 5


@portable
def rank(bits: int, highest: int) -> int:
    """One more than the number of trailing zeros."""
    found = 1
    while found < highest and not bits >> (found - 1) & 1:
        found += 1
    return found


def count_distinct(encoded: Iterable[str]) -> tuple[int, int, int]:
    """The clients, servers and ports in the union of the sketches that format-1 findings hold."""
    entries = np.frombuffer(b"".join(map(base64.b64decode, encoded)), "<u2")
    ranks = np.zeros(3 * REGISTERS, np.uint16)
    np.maximum.at(ranks, entries >> _RANK_BITS, entries & (1 << _RANK_BITS) - 1)
    clients, servers, ports = (estimate(part) for part in ranks.astype(np.uint8).reshape(3, REGISTERS))
    return clients, servers, ports


def estimate(ranks: Bytes) -> int:
    return round(cardinality(REGISTERS, float(np.sum(0.5**ranks)), int(np.count_nonzero(ranks == 0))))


@portable
def cardinality(registers: int, inverse_sum: float, empty: int) -> float:
    """HyperLogLog's estimate for 16 registers or hundreds, from the sum of 2**-rank and the empty ones."""
    harmonic = (0.673 if registers == 16 else 0.72) * registers * registers / inverse_sum
    return registers * math.log(registers / empty) if empty and harmonic < 2.5 * registers else harmonic
