"""DBSCAN at several radii, which proposes where Gaussians might be."""

from collections.abc import Iterator

import numpy as np
import scipy  # its parts load on first use

from densewatch.arrays import Floats, Ints
from densewatch.clustering.summary import NOISE
from densewatch.jit import kernel

MOST_POINTS = 400  # of a larger set, a sample is searched
NEIGHBOURS = 5  # DBSCAN's MinPts
# Epsilon is chosen so that these shares of the points are core points.
CORE_SHARES = (0.7, 0.25, 0.05)


def dense_groups(points: Floats, weights: Floats, least: float) -> Iterator[Ints]:
    """The indices of each dense group that stands for at least `least` records, coarsest groups first."""
    chosen, masses = sample(weights, MOST_POINTS)
    distances = scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(points.T[chosen]))
    # A point that stands for several draws is that many of its own neighbours.
    wanted = np.clip(NEIGHBOURS - np.ceil(masses).astype(np.int64), 0, len(chosen) - 1)
    reach = np.sort(distances)[np.arange(len(chosen)), wanted]
    masses *= weights.sum() / masses.sum()
    for epsilon in np.unique(np.maximum(np.quantile(reach, CORE_SHARES), 1.0))[::-1]:
        labels = dbscan(distances, reach, epsilon)
        sizes = np.bincount(labels + 1, masses)[1:]
        for label in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= least)]:
            yield chosen[labels == label]


def sample(weights: Floats, size: int) -> tuple[Ints, Floats]:
    """Indices drawn in proportion to weight, always the same for the same weights, and how often each was."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights.copy()
    edges = np.cumsum(weights)
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) * (edges[-1] / size)
    chosen, times = np.unique(np.searchsorted(edges, draws), return_counts=True)
    return chosen, times.astype(np.float64)


@kernel
def dbscan(distances: Floats, reach: Floats, epsilon: float) -> Ints:
    """Label points from their distances. A point is core if its neighbours' `reach` is within epsilon."""
    size = len(reach)
    labels, pending = np.empty(size, np.int64), np.empty(size, np.int64)
    for point in range(size):
        labels[point] = NOISE
    label = 0
    for seed in range(size):
        if labels[seed] == NOISE and reach[seed] <= epsilon:
            labels[seed], pending[0], waiting = label, seed, 1
            while waiting:
                waiting -= 1
                core = pending[waiting]
                for point in range(size):
                    if labels[point] == NOISE and distances[core, point] <= epsilon:
                        labels[point] = label
                        if reach[point] <= epsilon:
                            pending[waiting] = point
                            waiting += 1
            label += 1
    return labels
