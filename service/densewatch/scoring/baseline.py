"""What is normal: weighted exemplar cells, and the candidates that wait to join them.

The cells change only between windows and never move. A record outside every cell starts a candidate, which
settles into a cell after a short delay. An unusual record starts one on probation instead. So the baseline
follows drift a step at a time, and cannot be led anywhere quickly.
"""

import math

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State, aligned_zeros
from densewatch.jit import lean
from densewatch.scoring.candidates import Candidates
from densewatch.scoring.distances import CAPACITY, Distances, least, measure_points, scratch, square_distances
from densewatch.scoring.labels import IGNORED, ORDINARY

FAMILIES = 16
_FORGOTTEN_WEIGHT, _ESTABLISHED_WEIGHT = 0.05, 10.0
_REACH = 1.2

_CELL = np.dtype([("weight", "<f8"), ("family", "<i8")])


class Baseline:
    def __init__(
        self, width: int, one_sided_from: int, least_radius: float, guarded: tuple[int, ...] = ()
    ) -> None:
        """On axes from `one_sided_from` on, lying below a cell is no distance at all.

        On the `guarded` axes the highest usual value rises only slowly.
        """
        self._floors = np.where(np.arange(width) < one_sided_from, -np.inf, 0).astype(np.float32)
        self._least_radius = self.radius = least_radius
        self._count = 0
        self._centres, self._cells = aligned_zeros((width, CAPACITY), np.float32), np.zeros(CAPACITY, _CELL)
        self._candidates = Candidates(self._floors, guarded)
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
        rows = rows[: _weigh(nearest, labels, self._cells, np.zeros(CAPACITY), rows)]
        waiting.drop_lapsed(now, probation)
        if not settling:
            self.admit(points[rows], np.ones(len(rows)))
            return np.zeros(len(points), np.bool_)
        promotions = waiting.nominate(points, labels, rows, self.radius, self.far, now, probation)
        if (promoted := promotions > 0).any():
            self.admit(points[promoted], promotions[promoted])
        if settled := waiting.take_settled(self._centres, self._count, self.radius, settling, now, probation):
            self.admit(*settled)
        return promoted

    def age(self, fade: float) -> None:
        """Fade the weights, forget cells that have none left, and publish the result to `measure`."""
        self._candidates.fade(fade)
        if _fade(self._cells, self._count, fade):
            self._rebuild(np.flatnonzero(self._cells["weight"] >= _FORGOTTEN_WEIGHT), radius=0.0)
        if self._count < CAPACITY // 4:
            self.radius = max(self._least_radius, self.radius * fade**0.25)
        self._publish()

    def state(self) -> State:
        return {
            "radius": self.radius,
            "centres": self.centres.copy(),
            "cells": self._cells[: self._count],
            "sites": self._candidates.sites,
            "candidates": self._candidates.rows,
        }

    def restore(self, state: State) -> None:
        self.radius, self._count = state["radius"], len(state["cells"])
        self._centres[:, : self._count], self._cells[: self._count] = state["centres"].T, state["cells"]
        self._candidates.sites[:], self._candidates.rows[:] = state["sites"], state["candidates"]
        self._publish()

    def _measure(self, points: Floats32, centres: Floats32) -> Distances:
        count = len(points)
        found = Distances(np.empty(count), np.empty(count), np.empty(count, np.int64), np.zeros(count))
        cells = centres, self._count, self._floors, self._masses, self._shares, self.radius
        measure_points(points, *cells, *scratch(), found)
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
                *scratch(),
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
        square_distances(points[row], centres, count, floors, squares)
        cell = least(bits, count)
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
def _weigh(nearest: Ints, labels: Array, cells: Array, hits: Floats, rows: Ints) -> int:
    """Adds ordinary records to their cells, and lists the others that may teach."""
    count = 0
    for row in range(len(nearest)):
        if nearest[row] >= 0 and labels[row] == ORDINARY:
            hits[nearest[row]] += 1
        elif labels[row] < IGNORED:
            rows[count] = row
            count += 1
    for cell in range(CAPACITY):
        cells[cell]["weight"] += hits[cell]
    return count


@lean
def _fade(cells: Array, count: int, fade: float) -> bool:
    """True if some cells, but not all, are then light enough to forget."""
    light = 0
    for cell in range(count):
        cells[cell]["weight"] *= fade
        light += cells[cell]["weight"] < _FORGOTTEN_WEIGHT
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
