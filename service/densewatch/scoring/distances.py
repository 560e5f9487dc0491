"""How far records lie from a baseline's cells."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints
from densewatch.jit import lean, lean_step

CAPACITY = 512  # cells
_INDEX_MASK = CAPACITY - 1


class Distances(NamedTuple):
    scores: Floats  # a soft distance to the bulk of the baseline
    gaps: Floats  # the distance to the nearest cell
    nearest: Ints
    shares: Floats  # of all weight, in the cell that holds the record; 0 unless that cell is established


def scratch() -> tuple[Floats32, Array]:
    """Room for a squared distance to each cell, and the same as bits."""
    squares = np.zeros(CAPACITY, np.float32)
    return squares, squares.view(np.int32)


@lean_step
def square_distances(point: Floats32, centres: Floats32, count: int, floors: Floats32, out: Floats32) -> None:
    for cell in range(count):
        out[cell] = 0
    for axis in range(len(point)):
        value, floor = point[axis], floors[axis]
        for cell in range(count):
            step = value - centres[axis, cell]
            step = step if step > floor else floor
            out[cell] += step * step


@lean_step
def least(bits: Array, count: int) -> int:
    """Where the distance is least. Positive floats order as their bits do, and this loop vectorises."""
    least = np.int32(0x7FFFFFFF)
    for cell in range(count):
        least = min(least, np.int32(bits[cell] & ~_INDEX_MASK | cell))
    return int(least & _INDEX_MASK)


@lean
def measure_points(
    points: Floats32,
    centres: Floats32,
    count: int,
    floors: Floats32,
    masses: Floats32,
    shares: Floats,
    radius: float,
    squares: Floats32,
    bits: Array,
    found: Distances,
) -> None:
    scores, gaps, nearest, own_shares = found
    softening = np.float32(radius * radius)
    padded = (count + 31) // 32 * 32
    for row in range(len(points)):
        square_distances(points[row], centres, padded, floors, squares)
        nearest[row] = least(bits, count)
        gaps[row] = np.sqrt(squares[nearest[row]])
        if gaps[row] < radius:
            own_shares[row] = shares[nearest[row]]
        # A power mean of the distances: near cells decide, and far ones still count when none is near.
        for cell in range(padded):
            spread = squares[cell] + softening
            squares[cell] = masses[cell] / (spread * spread)
        first = second = third = fourth = np.float32(0)
        for cell in range(0, padded, 4):
            first += squares[cell]
            second += squares[cell + 1]
            third += squares[cell + 2]
            fourth += squares[cell + 3]
        scores[row] = 1 / np.sqrt(np.sqrt(first + second + third + fourth + 1e-30))
