"""The papers' own offline steps: DBSCAN's density-connectivity, and PreDeCon's weighted neighbourhoods."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.summary import NOISE
from densewatch.jit import kernel


class Preference(NamedTuple):
    tight_variance: float
    preferred_weight: float
    loose_weight: float
    most_preferred: float
    burst_weight: float  # a point heavier than this may prefer any number of axes


def dbscan(points: Floats, weights: Floats, reach: float, mu: float) -> Ints:
    """DenStream's definitions 4.1 to 4.3: a core is heavy by its own weight."""
    return _connect(scipy.spatial.KDTree(points).query_pairs(reach, output_type="ndarray"), weights >= mu)


def predecon(
    points: Floats, variances: Floats, weights: Floats, reach: float, mu: float, preference: Preference
) -> Ints:
    """PreDeCon on weighted points. Their own variances count, or a lone one would prefer every axis."""
    pairs = scipy.spatial.KDTree(points).query_pairs(reach, output_type="ndarray")
    n_preferred, near = _preferences(
        points, variances, weights, pairs, float(reach), *map(float, preference[:3])
    )
    pairs = pairs[near]
    totals = weights + np.bincount(pairs.ravel(), weights[pairs[:, ::-1]].ravel(), len(points))
    allowed = (n_preferred <= preference.most_preferred) | (weights > preference.burst_weight)
    return _connect(pairs, allowed & (totals >= mu))


@kernel
def _preferences(
    points: Floats,
    variances: Floats,
    weights: Floats,
    pairs: Ints,
    reach: float,
    tight_variance: float,
    preferred_weight: float,
    loose_weight: float,
) -> tuple[Ints, Bools]:
    """How many axes each point prefers, and which pairs are within reach by both points' weighting."""
    count, width = points.shape
    totals, scatter = weights.copy(), np.empty((count, width))
    for point in range(count):
        for axis in range(width):
            scatter[point, axis] = weights[point] * variances[point, axis]
    for pair in range(len(pairs)):
        for side in range(2):
            here, there = pairs[pair, side], pairs[pair, 1 - side]
            totals[here] += weights[there]
            for axis in range(width):
                gap = points[here, axis] - points[there, axis]
                scatter[here, axis] += weights[there] * (variances[there, axis] + gap * gap)

    n_preferred, axis_weights = np.zeros(count, np.int64), np.empty((count, width))
    for point in range(count):
        for axis in range(width):
            preferred = scatter[point, axis] <= tight_variance * totals[point]
            n_preferred[point] += preferred
            axis_weights[point, axis] = preferred_weight if preferred else loose_weight

    near = np.empty(len(pairs), np.bool_)
    for pair in range(len(pairs)):
        here, there = pairs[pair, 0], pairs[pair, 1]
        from_here = from_there = 0.0
        for axis in range(width):
            square = (points[here, axis] - points[there, axis]) ** 2
            from_here += square * axis_weights[here, axis]
            from_there += square * axis_weights[there, axis]
        near[pair] = max(from_here, from_there) <= reach**2
    return n_preferred, near


def _connect(pairs: Ints, core: Bools) -> Ints:
    """Chains of neighbouring cores are clusters. Any other point joins its first core neighbour's."""
    count = len(core)
    between_cores = pairs[core[pairs].all(axis=1)]
    graph = scipy.sparse.coo_array((np.ones(len(between_cores)), between_cores.T), shape=(count, count))
    groups = np.full(count + 1, NOISE)
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    groups[:-1][core] = np.unique(components[core], return_inverse=True)[1]
    sponsors = np.where(core, np.arange(count), count)
    for source, target in (pairs.T, pairs.T[::-1]):
        reached = core[source] & ~core[target]
        np.minimum.at(sponsors, target[reached], source[reached])
    return groups[sponsors]
