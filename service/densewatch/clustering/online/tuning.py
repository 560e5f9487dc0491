"""Column scales, epsilon and the weight threshold, chosen from the micro-clusters themselves.

A micro-cluster counts once however heavy it is, so a flood cannot take the measurements over.
"""

import logging

import numpy as np
from scipy.spatial.distance import cdist

from densewatch.arrays import Floats, Ints
from densewatch.clustering.online.index import gather
from densewatch.clustering.online.table import Rows

LEAST_WEIGHT = 1.2  # two records, not too long apart
FEW_RECORDS = 3.5  # a typical micro-cluster lighter than this is not worth dividing
CROWDED, ROOMY = 0.85, 0.7  # shares of the budget held by potential micro-clusters
IDLE_HALF_LIVES = 1.5  # an outlier micro-cluster that takes nothing for this long is dropped
LIKE_SPREADS, LIKE_SPREADS_ON_A_MAP = 3.0, 10.0  # a map has up to three columns, and may be long and narrow
FINEST = 1e-2  # of the data's spread


def spreads(rows: Rows) -> Floats:
    """Each column's standard deviation over the micro-clusters, with the extreme 2% at each end reined in."""
    ordered = np.sort(rows.centers, axis=0)
    trimmed = len(ordered) // 50
    reined = np.clip(ordered, ordered[trimmed], ordered[-1 - trimmed])
    within = rows.variances.mean(axis=0)
    # Subtracting a member first gives a constant column exactly 0.
    robust, plain = ((values - values[0]).var(axis=0) for values in (reined, ordered))
    return np.sqrt(np.where(robust > 0, robust, plain) + within)  # type: ignore[no-any-return]


def scales(spreads: Floats) -> Floats:
    """Columns of like spread may well share a unit, as coordinates do, so they are evened out by half."""
    varying = spreads > 1e-100
    like = LIKE_SPREADS_ON_A_MAP if len(spreads) <= 3 else LIKE_SPREADS
    if varying.any() and spreads.max() <= like * spreads[varying].min():
        shared = float(spreads[varying].mean())
        return np.where(varying, np.sqrt(spreads * shared), shared)
    return np.where(varying, spreads, 1.0)


def follow_spreads(known: Floats, measured: Floats, half_lives: float) -> Floats:
    """Grow at once, but shrink slowly: a lull that leaves one kind of record must not magnify its jitter."""
    kept = np.maximum(measured, known * 2 ** -min(half_lives / 4, 1.0))
    return np.where(measured > 0, kept, known)


def neighbour_distance(points: Floats) -> float:
    """A distance within which most distinct points have a few neighbours. 0 if they are all the same."""
    distinct = np.unique(points, axis=0)
    if len(distinct) < 2:
        return 0.0
    distances = np.sort(cdist(distinct[:: 1 + len(distinct) // 128], distinct), axis=1)
    spacing = float(np.median(distances[:, min(1 + len(distinct) // 10, 4)]))
    # Among a few distinct points the neighbours may be whole clusters apart.
    return min(spacing, extent(distinct) * min(len(distinct) / 100, 1.0))


def extent(points: Floats) -> float:
    return float(np.sqrt((points - points[0]).var(axis=0).sum()))


def next_epsilon(epsilon: float, weights: Floats, radii: Floats, fill: float, novel: float) -> float:
    """Larger while new micro-clusters crowd the budget; smaller if it has room and records to fill it."""
    if fill > CROWDED and novel > 0.02:
        return epsilon * max(1.05, 0.8 + 1.5 * novel)
    if fill > ROOMY or novel > 0.3 or np.median(weights) < FEW_RECORDS:
        return epsilon
    # In many dimensions records lie on a shell, and an epsilon inside the shell would turn them all away.
    shell = 1.25 * float(np.median(radii))
    return min(epsilon, max(shell, epsilon * max((fill / CROWDED) ** 0.25, 0.8)))


def subspace_reach(rows: Rows, scales: Floats, axis_weights: Floats) -> float:
    """The epsilon that the heavy micro-clusters whose spread is mostly discounted need, or 0 if none is."""
    variances = rows.variances / scales**2
    squares = (axis_weights * variances).sum(axis=1)
    discounted = (4 * squares < variances.sum(axis=1)) & (rows.weights > 0.01 * rows.weights.sum())
    return 2 * float(np.sqrt(squares[discounted].max(initial=0.0)))


def worth_keeping(lightest: Rows, rows: Rows) -> bool:
    return bool(lightest.potential.all() and lightest.weights.mean() > 0.4 * np.median(rows.weights))


def gathered(points: Floats, weights: Floats, reach: float, most: int) -> tuple[Ints, float]:
    """At most `most` groups around the heaviest points, and the first larger reach that gives so few."""
    order = np.argsort(-weights, kind="stable")
    points, growth = points[order], 0.1
    reach = reach or FINEST * extent(points)
    while True:
        reach *= 1 + growth
        if (groups := gather(points, reach, most)) is not None:
            return groups[np.argsort(order)], reach
        growth = min(1.5 * growth, 1.0)


def least_weight(weights: Floats, budget: int) -> float:
    """beta * mu, which rises with the stream's rate so that stray records do not fill the budget."""
    if len(weights) < budget // 2:
        return LEAST_WEIGHT
    return max(LEAST_WEIGHT, 0.25 * float(np.sort(weights)[-(budget // 2)]))


def warn_if_unsuited(epsilon: float, rows: Rows) -> None:
    if not rows.potential.any():
        symptom = "makes every record so far an outlier"
    elif len(rows.ids) == 1 and rows.variances.any():
        symptom = "puts all records so far in one micro-cluster"
    else:
        return
    logging.getLogger(__name__).warning("epsilon=%g %s; leave it unset to have it chosen", epsilon, symptom)
