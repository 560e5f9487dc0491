"""Which sites and records are too sparse for their cluster. Soft edges, as a bell has, reach further."""

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline.constants import Constants
from densewatch.clustering.offline.graph import Graph
from densewatch.clustering.summary import NOISE

LEAST_WEIGHT, LEAST_SHARE = 5.0, 0.003  # a cluster weighs more
# Of the spacings in a cluster: at its peak, in its body, and short of any noise around it.
QUANTILES = np.array([0.1, 0.35, 0.75])
SOFTNESS_POWER, SHELL_RADII = 8, 1.7


def without_noise(
    graph: Graph, labels: Ints, granularity: float, mu: float | None, constants: Constants
) -> Ints:
    """Each site's cluster, numbered from 0, or NOISE."""
    sites, weights = graph.sites, graph.sites.weights
    sparseness, usual, softness = _sparseness(graph, labels, constants)
    fence = constants.fence + softness
    kept = sparseness - usual <= fence / min(granularity, 1)
    # In many columns a heavy site's own records lie on a shell, and the outermost become sites of their own.
    kept |= (kept[sites.neighbours] & (sites.lengths <= SHELL_RADII * sites.radii[sites.neighbours])).any(
        axis=1
    )
    least = max(mu or LEAST_WEIGHT, min(LEAST_SHARE / granularity**2, 0.5) * weights.sum())
    kept &= np.bincount(labels, weights * kept)[labels] > least
    # In many columns even noise has a peak, but none of its records lie close enough to share a site.
    kept &= np.bincount(labels, weights * ~sites.lone)[labels] > LEAST_WEIGHT * sites.lone.any()
    groups = np.full(len(labels), NOISE)
    groups[kept] = np.unique(labels[kept], return_inverse=True)[1]
    return groups


def reaches(graph: Graph, labels: Ints, constants: Constants) -> Floats:
    """How far from each site a record still belongs with it."""
    sites, bandwidths = graph.sites, graph.bandwidths
    # In many columns even the nearest neighbour is most of a bandwidth away, and so is a new record.
    nearest = sites.lengths[:, :2].max(axis=1)
    reach = constants.reach * np.clip(2 * nearest, bandwidths, 2 * bandwidths)
    reach *= np.exp(_sparseness(graph, labels, constants)[2])
    found: Floats = sites.unit * np.maximum(reach, constants.reach_radii * sites.radii)
    return found


def _sparseness(graph: Graph, labels: Ints, constants: Constants) -> tuple[Floats, Floats, float]:
    """The log spacing of records at each site, what is usual in its cluster, and the softness of edges.

    Softness is near 0 where clusters are flat up to their edges, and `softest` for bells.
    """
    sites, labels = graph.sites, np.unique(labels, return_inverse=True)[1]
    # In many columns a heavy site's records are spaced far wider than its bandwidth. And a site beside a
    # cluster borrows its bandwidth, so weak links and a light weight count against it.
    support = graph.linked_weights * np.minimum(sites.weights, sites.typical_weight)
    sparseness = np.log(np.maximum(graph.bandwidths, sites.radii)) - constants.support_power * np.log(support)
    weights = np.where(sites.lone, 0.01, 1) * sites.weights
    order, totals = np.lexsort((sparseness, labels)), np.bincount(labels, weights)
    below = np.cumsum(totals) - np.outer(1 - QUANTILES, totals)
    dense, usual, sparse = sparseness[
        order.take(np.searchsorted(weights[order].cumsum(), below), mode="clip")
    ]
    contrast = float((sparse - dense) @ totals / totals.sum()) / constants.soft_contrast
    return sparseness, usual[labels], constants.softest * min(contrast, 1.0) ** SOFTNESS_POWER
