"""The papers' own offline steps: DBSCAN's density-connectivity, and PreDeCon's weighted neighbourhoods."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.summary import NOISE


class Preference(NamedTuple):
    tight_variance: float
    preferred_weight: float
    loose_weight: float
    most_preferred: float
    burst_weight: float  # a point heavier than this may prefer any number of axes


def dbscan(points: Floats, weights: Floats, reach: float, mu: float) -> Ints:
    """DenStream's definitions 4.1 to 4.3: a core is heavy by its own weight."""
    return _connect(KDTree(points).query_pairs(reach, output_type="ndarray"), weights >= mu)


def predecon(
    points: Floats, variances: Floats, weights: Floats, reach: float, mu: float, preference: Preference
) -> Ints:
    """PreDeCon on weighted points. Their own variances count, or a lone one would prefer every axis."""
    pairs = KDTree(points).query_pairs(reach, output_type="ndarray")

    def neighbourhood_sums(own: Floats, between: Floats | float = 0.0) -> Floats:
        sums = weights * own
        for here, there in (pairs.T, pairs.T[::-1]):
            sums += np.bincount(here, weights[there] * (own[there] + between), len(points))
        return sums

    totals = neighbourhood_sums(np.ones(len(points)))
    n_preferred, squares = np.zeros(len(points)), np.zeros((2, len(pairs)))
    for values, own in zip(points.T, variances.T, strict=True):
        gaps = (values[pairs[:, 0]] - values[pairs[:, 1]]) ** 2
        preferred = neighbourhood_sums(own, gaps) <= preference.tight_variance * totals
        n_preferred += preferred
        squares += gaps * np.where(preferred, preference.preferred_weight, preference.loose_weight)[pairs.T]
    pairs = pairs[squares.max(axis=0) <= reach**2]
    allowed = (n_preferred <= preference.most_preferred) | (weights > preference.burst_weight)
    return _connect(pairs, allowed & (neighbourhood_sums(np.ones(len(points))) >= mu))


def _connect(pairs: Ints, core: Bools) -> Ints:
    """Chains of neighbouring cores are clusters. Any other point joins its first core neighbour's."""
    count = len(core)
    between_cores = pairs[core[pairs].all(axis=1)]
    graph = coo_array((np.ones(len(between_cores)), between_cores.T), shape=(count, count))
    groups = np.full(count + 1, NOISE)
    groups[:-1][core] = np.unique(connected_components(graph, directed=False)[1][core], return_inverse=True)[
        1
    ]
    sponsors = np.where(core, np.arange(count), count)
    for source, target in (pairs.T, pairs.T[::-1]):
        reached = core[source] & ~core[target]
        np.minimum.at(sponsors, target[reached], source[reached])
    return groups[sponsors]
