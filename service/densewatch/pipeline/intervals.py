"""Records and bytes counted for each cluster in intervals of time, which are merged into wider ones with age.

Intervals start at multiples of their width, and each width divides the next, so partitions add up exactly.
"""

import numpy as np

from densewatch.arrays import Array, Floats, Ints, joined_rows
from densewatch.jit import lean

COUNT = np.dtype([("start", "<i8"), ("cluster", "<i8"), ("records", "<i8"), ("bytes", "<f8")])
KEPT_INTERVALS = 120  # of each width
DAY = 86_400
_SECONDS = np.array([5, 20, 60, 300, 900, 3600, 14_400, DAY, 30 * DAY])
_RECORDS = 50 * 4 ** np.arange(16)


def widths(*, timed: bool) -> Ints:
    return _SECONDS if timed else _RECORDS


def counts_of(moments: Floats, clusters: Ints, volumes: Floats | float) -> Array:
    """A row for each record."""
    counts = np.empty(len(moments), COUNT)
    counts["start"], counts["cluster"], counts["records"], counts["bytes"] = moments, clusters, 1, volumes
    return counts


class IntervalCounts:
    """Rows may repeat an interval and a cluster; whoever reads them adds those up."""

    def __init__(self, rows: Array | None = None, summed: int = 0) -> None:
        self._parts = [np.empty(0, COUNT) if rows is None else rows]
        self._size, self._summed = len(self._parts[0]), summed  # rows now, and after they were last summed

    def add(self, counts: Array, now: float, *, timed: bool) -> None:
        self._parts.append(_summed(counts, int(now), widths(timed=timed)))
        self._size += len(self._parts[-1])
        if self._size > 1.5 * self._summed + 500:
            self._parts = [_summed(self.rows, int(now), widths(timed=timed))]
            self._size = self._summed = len(self._parts[0])

    @property
    def rows(self) -> Array:
        if len(self._parts) > 1:
            self._parts = [joined_rows(*self._parts)]
        return self._parts[0]

    def state(self) -> tuple[Array, int]:
        """The constructor's arguments."""
        return self.rows, self._summed


def _summed(counts: Array, now: int, widths: Ints) -> Array:
    """One row for each interval and cluster. Those dated by a clock since set back are dropped."""
    # What starts before a width's edge lies in an interval of the next width that is wholly out of its reach.
    wider = np.append(widths[1:], widths[-1])
    edges = (now - KEPT_INTERVALS * widths) // wider * wider
    slots, sums = np.full(2 * len(counts) + 1, -1), np.empty(len(counts), COUNT)
    return joined_rows(sums[: _sum(counts, now, widths, edges, slots, sums)])


@lean
def _sum(counts: Array, now: int, widths: Ints, edges: Ints, slots: Ints, sums: Array) -> int:
    size = 0
    for row in counts:
        tier = 0
        while tier < len(widths) and row["start"] < edges[tier]:
            tier += 1
        if tier == len(widths) or row["start"] > now + DAY:
            continue
        start, cluster = row["start"] // widths[tier] * widths[tier], row["cluster"]
        slot = ((start * 2654435761 + cluster * 2246822519) & 0xFFFFFFFF) * len(slots) >> 32
        while slots[slot] >= 0 and (sums[slots[slot]]["start"], sums[slots[slot]]["cluster"]) != (
            start,
            cluster,
        ):
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot] < 0:
            slots[slot], total, size = size, sums[size], size + 1
            total["start"], total["cluster"], total["records"], total["bytes"] = start, cluster, 0, 0.0
        sums[slots[slot]]["records"] += row["records"]
        sums[slots[slot]]["bytes"] += row["bytes"]
    return size
