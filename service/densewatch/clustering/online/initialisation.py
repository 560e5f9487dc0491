"""The papers' first micro-clusters, given epsilon: each record's, numbered from 0, or NOISE."""

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline.reachability import Preference, predecon
from densewatch.clustering.online.index import gather
from densewatch.clustering.summary import NOISE
from densewatch.jit import kernel


def predecon_pieces(X: Floats, epsilon: float, mu: float, preference: Preference) -> Ints:
    """PreDeCon's clusters, cut into pieces no wider than epsilon, which can go on taking records."""
    distinct, position, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    clusters = predecon(distinct, 0 * distinct, counts.astype(float), epsilon, mu, preference)
    clusters, groups = clusters[position.ravel()], np.full(len(X), NOISE)
    for cluster in range(clusters.max(initial=NOISE) + 1):
        members = np.flatnonzero(clusters == cluster)
        pieces = np.asarray(gather(X[members], epsilon, len(members)))
        groups[members] = pieces + groups.max() + 1
    return groups


@kernel
def dense_balls(X: Floats, epsilon: float, least: float) -> Ints:
    """One pass in which a record with more than `least` free records within epsilon takes them all."""
    free, width = X.shape
    # The first `free` places of these hold the free records, laid out so that distances vectorise.
    members, columns, squares = np.empty(free, np.int64), np.empty((width, free)), np.empty(free)
    groups, count = np.empty(free, np.int64), 0
    for row in range(len(X)):
        groups[row], members[row] = NOISE, row
        for axis in range(width):
            columns[axis, row] = X[row, axis]
    for row in range(len(X)):
        if groups[row] != NOISE:
            continue
        for place in range(free):
            squares[place] = 0.0
        for axis in range(width):
            value = X[row, axis]
            for place in range(free):
                squares[place] += (columns[axis, place] - value) ** 2
        size = 0
        for place in range(free):
            size += squares[place] <= epsilon**2
        if size > least:
            for place in range(free - 1, -1, -1):
                if squares[place] <= epsilon**2:
                    free -= 1
                    groups[members[place]], members[place] = count, members[free]
                    for axis in range(width):
                        columns[axis, place] = columns[axis, free]
            count += 1
    return groups
