"""What is normal: weighted exemplar cells, and the candidates that wait to join them.

The cells change only between windows and never move. A record outside every cell starts a candidate, which
settles into a cell after a short delay. An unusual record starts one on probation instead. So the baseline
follows drift a step at a time, and cannot be led anywhere quickly.
"""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State, aligned_zeros, whole_rows
from densewatch.jit import lean, lean_step

CAPACITY = 512
FAMILIES = 16
_INDEX_MASK = CAPACITY - 1
_CANDIDATES = 256
_FORGOTTEN_WEIGHT, _ESTABLISHED_WEIGHT = 0.05, 10.0
_REACH = 1.2

# A record's label says what it may teach.
ORDINARY, OUTLIER, NOVEL, IGNORED, UNSEEN_DIRECTION = range(5)

_CELL = np.dtype([("weight", "<f8"), ("family", "<i8")])
_CANDIDATE = np.dtype([("weight", "<f8"), ("born", "<f8"), ("seen", "<f8"), ("on_probation", "<i8")])


class Distances(NamedTuple):
    scores: Floats  # a soft distance to the bulk of the baseline
    gaps: Floats  # the distance to the nearest cell
    nearest: Ints
    shares: Floats  # of all weight, in the cell that holds the record; 0 unless that cell is established


class Baseline:
    def __init__(
        self, width: int, one_sided_from: int, least_radius: float, guarded: tuple[int, ...] = ()
    ) -> None:
        """On axes from `one_sided_from` on, lying below a cell is no distance at all.

        On the `guarded` axes the highest usual value rises only slowly.
        """
        self._guarded = np.array(guarded, np.int64)
        self._floors = np.where(np.arange(width) < one_sided_from, -np.inf, 0).astype(np.float32)
        self._least_radius = self.radius = least_radius
        self._count = 0
        self._centres, self._cells = aligned_zeros((width, CAPACITY), np.float32), np.zeros(CAPACITY, _CELL)
        self._sites = np.zeros((width, _CANDIDATES), np.float32)
        self._candidates = np.zeros(_CANDIDATES, _CANDIDATE)
        self._masses = np.zeros(CAPACITY, np.float32)
        self._shares = np.zeros(CAPACITY)
        self.dimensions = 0  # the axes along which the cells differ

    @property
    def centres(self) -> Floats32:
        return self._centres[:, : self._count].T

    @property
    def families(self) -> Ints:
        """A coarse grouping: each of the first cells founds a family, and later ones join a neighbour's."""
        return self._cells["family"][: self._count]

    @property
    def far(self) -> float:
        """A record further than this from every cell is novel."""
        return self.radius + _REACH

    def measure(self, points: Floats32) -> Distances:
        if not self._count:  # the stream's first record gives something to measure against
            self.admit(points[:1], np.ones(1))
            self._publish()
        return self._measure(points, self._centres)

    def measure_without(self, axes: list[int], points: Floats32) -> Distances:
        points, centres = points.copy(), self._centres.copy()
        points[:, axes] = centres[axes] = 0
        return self._measure(points, centres)

    def learn(
        self, points: Floats32, nearest: Ints, labels: Array, now: float, settling: float, probation: float
    ) -> Bools:
        """Learn a window. `nearest` is -1 outside every cell. Returns the records that ended a probation."""
        waiting, rows = self._candidates, np.empty(len(points), np.int64)
        waiting_for = now, probation
        rows = rows[: _weigh(nearest, labels, self._cells, np.zeros(CAPACITY), waiting, *waiting_for, rows)]
        promoted = np.zeros(len(points), np.bool_)
        if not settling:
            self.admit(points[rows], np.ones(len(rows)))
            return promoted
        promotions, limits = np.zeros(len(points)), (self.radius**2, self.far**2)
        squares = np.empty(_CANDIDATES, np.float32)
        sites = self._sites, waiting, self._floors
        if _nominate(points, labels, rows, *sites, *limits, *waiting_for, squares, promotions):
            promoted = promotions > 0
            self.admit(points[promoted], promotions[promoted])
        settled, step = np.empty(_CANDIDATES, np.bool_), np.float32(self.radius / 2)
        guard = self._centres, self._count, self._guarded, step
        if _settle(self._sites, waiting, *guard, settling, *waiting_for, settled):
            self.admit(self._sites.T[settled], waiting["weight"][settled])
            whole_rows(waiting)[settled] = bytes(_CANDIDATE.itemsize)
        return promoted

    def age(self, fade: float) -> None:
        """Fade the weights, forget cells that have none left, and publish the result to `measure`."""
        if _fade(self._cells, self._count, self._candidates, fade):
            self._rebuild(np.flatnonzero(self._cells["weight"] >= _FORGOTTEN_WEIGHT), radius=0.0)
        if self._count < CAPACITY // 4:
            self.radius = max(self._least_radius, self.radius * fade**0.25)
        self._publish()

    def state(self) -> State:
        return {
            "radius": self.radius,
            "centres": self.centres.copy(),
            "cells": self._cells[: self._count],
            "sites": self._sites,
            "candidates": self._candidates,
        }

    def restore(self, state: State) -> None:
        self.radius, self._count = state["radius"], len(state["cells"])
        self._centres[:, : self._count], self._cells[: self._count] = state["centres"].T, state["cells"]
        self._sites[:], self._candidates[:] = state["sites"], state["candidates"]
        self._publish()

    def _measure(self, points: Floats32, centres: Floats32) -> Distances:
        count = len(points)
        found = Distances(np.empty(count), np.empty(count), np.empty(count, np.int64), np.zeros(count))
        cells = centres, self._count, self._floors, self._masses, self._shares, self.radius
        _measure(points, *cells, *_scratch(), found)
        return found

    def _publish(self) -> None:
        self.dimensions = _publish(self._centres, self._cells, self._count, self._masses, self._shares)

    def admit(
        self, points: Floats32, weights: Floats, families: Ints | None = None, radius: float = -1
    ) -> None:
        """Learn points without a wait."""
        done = 0
        while done < len(points):
            if self._count == CAPACITY:
                self._coarsen()
            done, self._count = _add_cells(
                np.ascontiguousarray(points),
                np.ascontiguousarray(weights),
                np.full(len(points), -1) if families is None else families,
                done,
                self._centres,
                self._cells,
                self._count,
                self._floors,
                self.radius if radius < 0 else radius,
                *_scratch(),
            )

    def _coarsen(self) -> None:
        while self._count > 0.8 * CAPACITY:
            self.radius *= 1.05
            self._rebuild(np.argsort(-self._cells["weight"][: self._count], kind="stable"), self.radius)

    def _rebuild(self, kept: Ints, radius: float) -> None:
        centres, cells = self.centres[kept], self._cells[kept]
        self._count = 0
        self._cells[:] = 0
        self.admit(centres, cells["weight"], cells["family"].copy(), radius)


def _scratch() -> tuple[Floats32, Array]:
    """Room for a squared distance to each cell, and the same as bits."""
    squares = np.zeros(CAPACITY, np.float32)
    return squares, squares.view(np.int32)


@lean_step
def _square_distances(
    point: Floats32, centres: Floats32, count: int, floors: Floats32, out: Floats32
) -> None:
    for cell in range(count):
        out[cell] = 0
    for axis in range(len(point)):
        value, floor = point[axis], floors[axis]
        for cell in range(count):
            step = value - centres[axis, cell]
            step = step if step > floor else floor
            out[cell] += step * step


@lean_step
def _least(bits: Array, count: int) -> int:
    """Where the distance is least. Positive floats order as their bits do, and this loop vectorises."""
    least = np.int32(0x7FFFFFFF)
    for cell in range(count):
        least = min(least, np.int32(bits[cell] & ~_INDEX_MASK | cell))
    return int(least & _INDEX_MASK)


@lean
def _measure(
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
        _square_distances(points[row], centres, padded, floors, squares)
        nearest[row] = _least(bits, count)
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


@lean
def _add_cells(
    points: Floats32,
    weights: Floats,
    families: Ints,
    start: int,
    centres: Floats32,
    cells: Array,
    count: int,
    floors: Floats32,
    radius: float,
    squares: Floats32,
    bits: Array,
) -> tuple[int, int]:
    """Adds points until the cells are full. Returns the next point and the new count."""
    for row in range(start, len(points)):
        if count == CAPACITY:
            return row, count
        _square_distances(points[row], centres, count, floors, squares)
        cell = _least(bits, count)
        if count and squares[cell] < radius * radius:
            cells[cell]["weight"] += weights[row]
            continue
        inherited = count if count < FAMILIES else cells[cell]["family"]
        cells[count]["weight"] = weights[row]
        cells[count]["family"] = families[row] if families[row] >= 0 else inherited
        for axis in range(len(floors)):
            centres[axis, count] = points[row, axis]
        count += 1
    return len(points), count


@lean
def _weigh(
    nearest: Ints,
    labels: Array,
    cells: Array,
    hits: Floats,
    candidates: Array,
    now: float,
    probation: float,
    rows: Ints,
) -> int:
    """Adds ordinary records to their cells, and drops lapsed candidates. Lists the others that may teach."""
    count = 0
    for row in range(len(nearest)):
        if nearest[row] >= 0 and labels[row] == ORDINARY:
            hits[nearest[row]] += 1
        elif labels[row] < IGNORED:
            rows[count] = row
            count += 1
    for cell in range(CAPACITY):
        cells[cell]["weight"] += hits[cell]
    for index in range(_CANDIDATES):
        candidate = candidates[index]
        if candidate["on_probation"] and now - candidate["seen"] > probation / 2:
            candidate["weight"] = candidate["born"] = candidate["seen"] = candidate["on_probation"] = 0
    return count


@lean
def _settle(
    sites: Floats32,
    candidates: Array,
    centres: Floats32,
    count: int,
    guarded: Ints,
    step: np.float32,
    settling: float,
    now: float,
    probation: float,
    settled: Bools,
) -> int:
    """Marks and counts the ordinary candidates that have waited long enough."""
    found = 0
    for index in range(_CANDIDATES):
        candidate = candidates[index]
        waited = now - candidate["born"]
        settled[index] = candidate["weight"] > 0 and not candidate["on_probation"] and waited >= settling
        # Or a scan that speeds up gently would lead the baseline along, a step at each settling.
        for place in range(len(guarded) if settled[index] and waited < min(now / 2, probation) else 0):
            within = False
            for cell in range(count):
                within |= sites[guarded[place], index] <= centres[guarded[place], cell] + step
            settled[index] &= within
        found += settled[index]
    return found


@lean
def _fade(cells: Array, count: int, candidates: Array, fade: float) -> bool:
    """True if some cells, but not all, are then light enough to forget."""
    light = 0
    for cell in range(count):
        cells[cell]["weight"] *= fade
        light += cells[cell]["weight"] < _FORGOTTEN_WEIGHT
    for index in range(_CANDIDATES):
        candidates[index]["weight"] *= fade
    return 0 < light < count


@lean
def _publish(centres: Floats32, cells: Array, count: int, masses: Floats32, shares: Floats) -> int:
    """Fills in each cell's mass and share. Returns the number of axes along which the cells differ."""
    total = roots = 0.0
    for cell in range(count):
        total += cells[cell]["weight"]
        roots += math.sqrt(cells[cell]["weight"])
    for cell in range(CAPACITY):
        weight = cells[cell]["weight"]
        # The square root keeps a rare habit from scoring like a novelty beside a common one.
        masses[cell] = math.sqrt(weight) / max(roots, 1e-300)
        shares[cell] = weight * (weight >= _ESTABLISHED_WEIGHT) / max(total, _ESTABLISHED_WEIGHT)
    dimensions = 0
    for axis in range(len(centres)):
        cell = 1
        while cell < count and centres[axis, cell] == centres[axis, 0]:
            cell += 1
        dimensions += cell < count
    return dimensions


@lean
def _nominate(
    points: Floats32,
    labels: Array,
    rows: Ints,
    sites: Floats32,
    candidates: Array,
    floors: Floats32,
    near: float,
    far: float,
    now: float,
    probation: float,
    squares: Floats32,
    promotions: Floats,
) -> int:
    """Counts these rows towards candidates. Weighs and counts those whose candidates have served probation.

    `near` and `far` are squared distances.
    """
    chosen, previous, promoted = -1, -1, 0
    for row in rows:
        unusual = labels[row] != ORDINARY
        limit = far if unusual else near
        # Floods repeat themselves, so the last point's candidate is tried first.
        again = np.inf
        if labels[row] == previous:
            again = 0.0
            for axis in range(len(floors)):
                again += max(points[row, axis] - sites[axis, chosen], floors[axis]) ** 2
        if again > limit:
            _square_distances(points[row], sites, _CANDIDATES, floors, squares)
            chosen, lightest, previous = -1, 0, labels[row]
            for index in range(_CANDIDATES):
                candidate = candidates[index]
                if candidate["on_probation"] == unusual:
                    if chosen < 0 and candidate["weight"] > 0 and squares[index] <= limit:
                        chosen = index
                elif labels[row] == NOVEL and squares[index] <= far:
                    candidate["weight"] = 0.0  # it was a step on the way to this novel record
                if candidate["weight"] < candidates[lightest]["weight"]:
                    lightest = index
            if chosen < 0:
                chosen = lightest
                fresh = candidates[chosen]
                fresh["weight"], fresh["born"], fresh["on_probation"] = 0.0, now, unusual
                for axis in range(len(floors)):
                    sites[axis, chosen] = points[row, axis]
        candidate = candidates[chosen]
        candidate["seen"] = now
        if unusual and now - candidate["born"] >= probation:
            share = candidate["weight"] / 64
            candidate["weight"] -= share
            promotions[row], promoted = 1 + share, promoted + 1
        else:
            candidate["weight"] += 1
    return promoted
