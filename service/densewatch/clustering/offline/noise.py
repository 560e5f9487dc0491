"""Which sites and records are too sparse for their cluster.

A cluster's own edge thins out steadily: each further step in spacing halves what is left. Noise does not.
"""

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline.constants import Constants
from densewatch.clustering.offline.graph import Graph
from densewatch.clustering.summary import NOISE

LEAST_WEIGHT, LEAST_SHARE = 5.0, 0.003  # a cluster weighs more
SHELL = 2.0  # radii


def without_noise(
    graph: Graph, labels: Ints, granularity: float, mu: float | None, constants: Constants
) -> Ints:
    """Each site's cluster, numbered from 0, or NOISE."""
    sites, weights = graph.sites, graph.sites.weights
    excess = _excess_spacing(graph, labels, constants)
    kept = excess <= _fence(excess, weights, constants) / min(granularity, 1)
    # In many columns a heavy site's own records lie on a shell, and the outermost become sites of their own.
    on_shell = sites.lengths <= SHELL * sites.radii[sites.neighbours]
    kept |= (kept[sites.neighbours] & on_shell).any(axis=1)
    least = max(mu or LEAST_WEIGHT, min(LEAST_SHARE / granularity**2, 0.5) * weights.sum())
    kept &= np.bincount(labels, weights * kept)[labels] > least
    # In many columns even noise has a peak, but none of its records lie close enough to share a site.
    kept &= np.bincount(labels, weights * ~sites.lone)[labels] > LEAST_WEIGHT * sites.lone.any()
    groups = np.full(len(labels), NOISE)
    groups[kept] = np.unique(labels[kept], return_inverse=True)[1]
    return groups


def reaches(graph: Graph, labels: Ints, constants: Constants) -> Floats:
    """How far from each site a record still belongs with it: the further, the later the noise begins."""
    sites = graph.sites
    excess = _excess_spacing(graph, labels, constants)
    fence = min(_fence(excess, sites.weights, constants), max(excess.max(), constants.first_fence))
    reach = constants.reach * np.exp(fence) * graph.bandwidths
    found: Floats = sites.unit * np.maximum(reach, 2 * SHELL * sites.radii)
    return found


def _excess_spacing(graph: Graph, labels: Ints, constants: Constants) -> Floats:
    """The log spacing of records at each site, less the median in its cluster."""
    sites, labels = graph.sites, np.unique(labels, return_inverse=True)[1]
    # In many columns a heavy site's records are spaced far wider than its bandwidth. And a site beside a
    # cluster borrows its bandwidth, so weak links and a light weight count against it.
    support = graph.linked_weights * np.minimum(sites.weights, sites.typical_weight)
    spacing: Floats = np.log(np.maximum(graph.bandwidths, sites.radii) / support**constants.support_power)
    weights = np.where(sites.lone, 1e-6, 1) * sites.weights
    order, totals = np.lexsort((spacing, labels)), np.bincount(labels, weights)
    middles = np.searchsorted(weights[order].cumsum(), totals.cumsum() - totals / 2)
    excess: Floats = spacing - spacing[order.take(middles, mode="clip")][labels]
    return excess


def _fence(excess: Floats, weights: Floats, constants: Constants) -> float:
    """The excess at which noise begins: where halving the sparser weight first takes too long a step."""
    order = np.argsort(-excess, kind="stable")
    sparser = weights[order].cumsum()
    halvings = np.arange(1, max(np.log2(sparser[-1] / LEAST_WEIGHT), 2.5))
    levels = excess[order][np.searchsorted(sparser, sparser[-1] / 2**halvings)]
    steps = np.diff(levels)
    starts = levels[:-1][(steps > constants.long_step * steps[0]) & (levels[1:] > constants.first_fence)]
    return float(max(starts.min(initial=constants.last_fence), constants.first_fence))
