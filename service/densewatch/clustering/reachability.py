"""The papers' own offline steps: DBSCAN's density-connectivity, and PreDeCon's weighted neighbourhoods."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from densewatch.arrays import Bools, Ints
from densewatch.clustering.summary import NOISE


def connect(pairs: Ints, core: Bools) -> Ints:
    """Chains of neighbouring cores are clusters. Any other point joins its first core neighbour's, or none."""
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
