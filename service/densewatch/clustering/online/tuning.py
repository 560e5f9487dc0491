"""Column scales, epsilon and the weight threshold, chosen from the micro-clusters themselves.

A micro-cluster counts once however heavy it is, so a flood cannot take the measurements over.
"""

import logging
import math

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.online.index import gather
from densewatch.clustering.online.store import Store
from densewatch.clustering.online.table import Rows
from densewatch.jit import lean

LEAST_WEIGHT = 1.2  # two records, not too long apart
SOME_NOVEL, MOSTLY_NOVEL = 0.05, 0.5  # shares of recent records that fitted no micro-cluster
STEP = 0.9  # by which epsilon changes at a retuning
CROWDED, ROOMY = 0.85, 0.7  # shares of the budget held by potential micro-clusters
IDLE_HALF_LIVES = 1.5  # an outlier micro-cluster that takes nothing for this long is dropped
LIKE_SPREADS = 8.0  # the greatest ratio between them
FINEST = 1e-2  # of the data's spread


def spreads(rows: Rows) -> Floats:
    """The size of each column's larger deviations over the micro-clusters, with the extremes reined in.

    For a Gaussian it is the standard deviation. Unlike that, it is not small for a mostly zero column.
    """
    found = np.empty(rows.centers.shape[1])
    _spreads(np.sort(rows.centers.T.copy()), rows.variances, found)
    # Whoever scaled each row to length 1 has given the columns one unit already.
    lengths = np.einsum("ij,ij->i", rows.centers, rows.centers) + np.einsum("ij->i", rows.variances)
    if 2 * np.count_nonzero(abs(lengths - 1) < 1e-4) > len(lengths):
        found[found > 0] = found.max()
    return found


@lean
def _spreads(ordered: Floats, variances: Floats, found: Floats) -> None:
    count = ordered.shape[1]
    for axis in range(len(found)):
        values, middle = ordered[axis], ordered[axis, count // 2]  # which leaves a constant column exactly 0
        low, high = values[count // 50] - middle, values[count - 1 - count // 50] - middle
        mean = own = total = weighted = 0.0
        for at in range(count):
            values[at] = min(max(values[at] - middle, low), high) if low < high else values[at] - middle
            mean, own = mean + values[at], own + variances[at, axis]
        for at in range(count):
            values[at] = (values[at] - mean / count) ** 2
            total += values[at]
        for at in range(count if total > 0 else 0):
            weighted += values[at] / total * values[at]
        found[axis] = math.sqrt(weighted / 3 + own / count)


def scales(spreads: Floats) -> Floats:
    """Columns of like spread may well share a unit, as coordinates do, so they are evened out by half."""
    varying = spreads > 1e-100
    if varying.any() and spreads.max() <= LIKE_SPREADS * spreads[varying].min():
        shared = float(spreads[varying].mean())
        return np.where(varying, np.sqrt(spreads * shared), shared)
    return np.where(varying, spreads, 1.0)


def follow_spreads(known: Floats, measured: Floats, half_lives: float) -> Floats:
    """Grow at once, but shrink slowly: a lull that leaves one kind of record must not magnify its jitter."""
    kept = np.maximum(measured, known * 2 ** -min(half_lives / 4, 1.0))
    return np.where(measured > 0, kept, known)


def extent(points: Floats) -> float:
    return float(np.sqrt((points - points[0]).var(axis=0).sum()))


def next_epsilon(store: Store, potential: Rows, spreads: Floats, novel: float) -> float:
    """Larger while new micro-clusters crowd the budget; smaller if it has room and records to fill it."""
    epsilon, fill = store.rules.epsilon, len(potential.ids) / store.budget
    if novel > SOME_NOVEL and fill > CROWDED:
        return epsilon / STEP
    # Where outliers take up the room, a finer epsilon would only add more.
    if (len(store) / store.budget if novel > SOME_NOVEL else fill) > ROOMY:
        return epsilon
    needed = min(epsilon, subspace_reach(store, potential, spreads))
    return max(FINEST * math.hypot(*spreads / store.scales) or epsilon, needed, STEP * epsilon)


def subspace_reach(store: Store, rows: Rows, spreads: Floats) -> float:
    """The epsilon that micro-clusters whose spread is mostly discounted need, or 0 if there is none.

    No axis counts for more than the data's own spread. A few far records, or scales that a lull has shrunk,
    would otherwise set an epsilon at which one micro-cluster takes everything.
    """
    if not store.rules.projected:
        return 0.0
    variances = np.minimum(rows.variances, spreads**2) / store.scales**2
    squares = (store.axis_weights(rows) * variances).sum(axis=1)
    weights = rows.weights * (4 * squares < variances.sum(axis=1))
    return 2 * float(np.sqrt(weights @ squares / weights.sum())) if weights.any() else 0.0


def gathered(points: Floats, weights: Floats, reach: float, most: int) -> tuple[Ints, float]:
    """Nearly `most` groups around the heaviest points, or fewer if `reach` gives so few, and their reach."""
    order = np.argsort(-weights, kind="stable")
    points, short, growth = points[order], 0.0, 1 / STEP
    reach = reach or FINEST * extent(points)
    while (groups := gather(points, reach, most)) is None:
        short, reach, growth = reach, reach * growth, min(growth**2, 2.0)
    # In many columns distances are much alike, so a little more reach gives far fewer groups.
    while short and groups.max() < ROOMY * most and reach > 1.01 * short:
        middle = (short + reach) / 2
        if (finer := gather(points, middle, most)) is None:
            short = middle
        else:
            groups, reach = finer, middle
    return groups[np.argsort(order)], reach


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
