"""Places that wait to become cells of the baseline: for a short delay or, if unusual, through probation."""

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, whole_rows
from densewatch.jit import lean
from densewatch.scoring.distances import square_distances
from densewatch.scoring.labels import NOVEL, ORDINARY

_CANDIDATES = 256
_CANDIDATE = np.dtype([("weight", "<f8"), ("born", "<f8"), ("seen", "<f8"), ("on_probation", "<i8")])


class Candidates:
    def __init__(self, floors: Floats32, guarded: tuple[int, ...]) -> None:
        self._floors, self._guarded = floors, np.array(guarded, np.int64)
        self.sites = np.zeros((len(floors), _CANDIDATES), np.float32)
        self.rows = np.zeros(_CANDIDATES, _CANDIDATE)

    def drop_lapsed(self, now: float, probation: float) -> None:
        _drop_lapsed(self.rows, now, probation)

    def nominate(
        self,
        points: Floats32,
        labels: Array,
        rows: Ints,
        near: float,
        far: float,
        now: float,
        probation: float,
    ) -> Floats:
        """Count these rows. Returns a weight for each point whose candidate has served probation, else 0."""
        squares, promotions = np.empty(_CANDIDATES, np.float32), np.zeros(len(points))
        own = self.sites, self.rows, self._floors
        _nominate(points, labels, rows, *own, near**2, far**2, now, probation, squares, promotions)
        return promotions

    def take_settled(
        self, centres: Floats32, count: int, radius: float, settling: float, now: float, probation: float
    ) -> tuple[Floats32, Floats] | None:
        """Remove those that may join the `count` cells at `centres`, and return their places and weights."""
        settled = np.empty(_CANDIDATES, np.bool_)
        guard = centres, count, self._guarded, np.float32(radius / 2)
        if not _settle(self.sites, self.rows, *guard, settling, now, probation, settled):
            return None
        taken = self.sites.T[settled], self.rows["weight"][settled]
        whole_rows(self.rows)[settled] = bytes(_CANDIDATE.itemsize)
        return taken

    def fade(self, fade: float) -> None:
        self.rows["weight"] *= fade


@lean
def _drop_lapsed(candidates: Array, now: float, probation: float) -> None:
    for index in range(_CANDIDATES):
        candidate = candidates[index]
        if candidate["on_probation"] and now - candidate["seen"] > probation / 2:
            candidate["weight"] = candidate["born"] = candidate["seen"] = candidate["on_probation"] = 0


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
) -> None:
    """`near` and `far` are squared distances."""
    chosen, previous = -1, -1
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
            square_distances(points[row], sites, _CANDIDATES, floors, squares)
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
            promotions[row] = 1 + share
        else:
            candidate["weight"] += 1
