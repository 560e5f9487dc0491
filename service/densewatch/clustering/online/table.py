"""Every micro-cluster of a model, potential and outlier, in flat arrays."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints
from densewatch.jit import kernel


class Rows(NamedTuple):
    """Micro-clusters in the units of the input.

    Keeping (weight, centre, variance) in place of the papers' sums loses no precision far from the origin,
    and fading touches only the weight.
    """

    ids: Ints  # the position in the stream of the record that founded each
    weights: Floats
    centers: Floats
    variances: Floats
    potential: Bools
    born: Floats  # when it became an outlier micro-cluster
    last_hit: Floats

    @classmethod
    def empty(cls, size: int, width: int) -> "Rows":
        ids, potential = np.zeros(size, np.int64), np.zeros(size, np.bool_)
        centers, variances = np.zeros((size, width)), np.zeros((size, width))
        return cls(ids, np.zeros(size), centers, variances, potential, np.zeros(size), np.zeros(size))

    @classmethod
    def of_records(cls, X: Floats, weights: Floats, times: Floats) -> "Rows":
        """One outlier micro-cluster for each of a stream's first records."""
        return cls(np.arange(len(X)), weights, X, np.zeros_like(X), np.zeros(len(X), np.bool_), times, times)

    def take(self, selection: Array | slice) -> "Rows":
        return Rows._make([column[selection] for column in self])

    def plus(self, other: "Rows") -> "Rows":
        return Rows._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def promoted(self, groups: Ints) -> "Rows":
        """One potential micro-cluster for each group, leaving out the rows whose group is negative."""
        members = self.take(groups >= 0)
        return members.merged(groups[groups >= 0], 0.0) if len(members.ids) else members

    def merged(self, groups: Ints, least_weight: float) -> "Rows":
        """One row for each group, numbered from 0. It keeps the id of its heaviest member."""
        order = np.lexsort((-self.weights, groups))
        members, starts = self.take(order), np.flatnonzero(np.diff(groups[order], prepend=-1))
        moments = pool_moments(self.weights, self.centers, self.variances, groups)
        return Rows(
            members.ids[starts],
            *moments,
            np.logical_or.reduceat(members.potential, starts) | (moments[0] > least_weight),
            np.minimum.reduceat(members.born, starts),
            np.maximum.reduceat(members.last_hit, starts),
        )


def pool_moments(
    weights: Floats, centers: Floats, variances: Floats, groups: Ints
) -> tuple[Floats, Floats, Floats]:
    """The weight, centre and variances of each group. Groups are numbered from 0, and none is empty."""
    totals = np.bincount(groups, weights).astype(np.float64)
    shares = weights / np.maximum(totals, np.finfo(float).tiny)[groups]
    # Measuring from a member keeps the centre of identical records exact.
    origins = centers[np.unique(groups, return_index=True)[1]]
    pooled = origins + group_sums(centers - origins[groups], shares, groups, len(totals))
    spreads = variances + (centers - pooled[groups]) ** 2
    return totals, pooled, group_sums(spreads, shares, groups, len(totals))


def group_sums(rows: Array, weights: Floats, groups: Ints, count: int) -> Floats:
    """The weighted sum of the rows in each of `count` groups."""
    sums = np.zeros((count, rows.shape[1]))
    _add_rows(sums, np.ascontiguousarray(rows, np.float64), weights, groups.astype(np.int64))
    return sums


@kernel
def _add_rows(sums: Floats, rows: Floats, weights: Floats, groups: Ints) -> None:
    for row in range(len(rows)):
        for axis in range(rows.shape[1]):
            sums[groups[row], axis] += weights[row] * rows[row, axis]
