"""The per-record loop of DenStream, HDDStream and HSDStream.

Weights fade lazily: instead of shrinking every weight, each new record counts for more, by `unit`, until
`_fade` brings all of them back to the present.
"""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.online.index import (
    NOWHERE,
    OUTLIER,
    POTENTIAL,
    Index,
    clear,
    exhausted,
    insert,
    mark,
    move,
    nearest,
    remove,
    renumber,
)
from densewatch.clustering.online.table import Rows
from densewatch.jit import lean, lean_step

SIZE, FOUNDED = range(2)  # Workspace.counts
FADED_TO, NEXT_PRUNING, TOTAL_WEIGHT = range(3)  # Workspace.readings
MOST_HALF_LIVES_UNFADED = 64.0
DROPPED, NEVER = -1.0, math.inf  # as a weight, and as a time
SETTLED_WEIGHT = 8.0  # with fewer records than this, an axis may look tight by chance


class Rules(NamedTuple):
    """What tells the three models, and their settings, apart."""

    epsilon: float
    least_weight: float  # beta * mu
    decay: float
    pruning_period: float  # Tp
    bounds_distance: bool = (
        False  # epsilon bounds a record's distance to the centre, not the radius it leaves
    )
    reassigns: bool = False
    demotes: bool = False  # a potential micro-cluster that fails its conditions becomes an outlier one
    projected: bool = False
    preferred_weight: float = 1.0
    loose_weight: float = 1.0
    most_preferred: float = math.inf  # pi
    burst_share: float = math.inf
    keeps_preferences: bool = False  # a settled micro-cluster judges a record by the axes it preferred before
    longest_idle: float = math.inf  # if finite, this ends outlier micro-clusters in place of the floor


class Workspace(NamedTuple):
    rows: Rows  # the first counts[SIZE] are in use
    counts: Ints
    readings: Floats
    inverse_scales: Floats
    tight_variances: Floats  # an axis is preferred while its variance is at most this
    point: Floats  # scratch, like the next two
    center: Floats
    axis_weights: Floats


@lean
def learn(
    table: Workspace,
    index: Index,
    rules: Rules,
    X: Floats,
    times: Floats,
    positions: Ints,
    taken_by: Ints,
    distances: Floats,
) -> int:
    """Merge rows until they end or the table is full, and return how many were merged.

    `distances` may be empty, which spares the search for micro-clusters that are too far to take a record.
    """
    rows, readings = table.rows, table.readings
    for row in range(len(X)):
        if table.counts[SIZE] == len(rows.ids):
            return row
        x, time = X[row], times[row]
        if rules.decay * (time - readings[FADED_TO]) > MOST_HALF_LIVES_UNFADED:
            _fade(table, rules, time)
        unit = np.exp2(rules.decay * (time - readings[FADED_TO]))
        readings[TOTAL_WEIGHT] += unit
        for axis in range(len(x)):
            table.point[axis] = x[axis] * table.inverse_scales[axis]

        # Algorithm 1: the nearest potential micro-cluster, else the nearest outlier one, else a new one.
        slot = NOWHERE
        for kind in range(OUTLIER + 1):
            measures = kind == POTENTIAL and len(distances) > 0
            slot, square, fits = _candidate(table, index, rules, x, unit, kind, measures)
            if measures:
                distances[row] = math.sqrt(square)
            if fits:
                _absorb(table, slot, x, unit)
                _describe(table, rules, slot)
                move(index, slot, table.center, table.axis_weights)
                heavy = rows.weights[slot] > rules.least_weight * unit
                if kind == OUTLIER and heavy and _few_preferred(table, rules, slot):
                    rows.potential[slot] = True
                    remove(index, slot)
                    insert(index, slot, table.center, table.axis_weights, POTENTIAL)
                break
        else:
            slot = _found(table, x, unit, time, positions[row])
            _describe(table, rules, slot)
            insert(index, slot, table.center, table.axis_weights, OUTLIER)
        rows.last_hit[slot], taken_by[row] = time, rows.ids[slot]

        due = time >= readings[NEXT_PRUNING]
        if due:
            readings[NEXT_PRUNING] = (np.floor(time / rules.pruning_period) + 1) * rules.pruning_period
        if due or exhausted(index):
            tidy(table, index, rules, time if due else NEVER, True)
    return len(X)


@lean
def tidy(table: Workspace, index: Index, rules: Rules, pruning_time: float, rebuild: bool) -> None:
    """Prune, unless the time is NEVER, remove what is DROPPED, and bring the index up to date."""
    if pruning_time != NEVER:
        _prune(table, index, rules, pruning_time)
        rebuild |= rules.reassigns  # which hides and moves centres
    kept = 0
    for slot in range(table.counts[SIZE]):
        if table.rows.weights[slot] == DROPPED:
            remove(index, slot)
            continue
        if kept < slot:
            _copy_row(table.rows, slot, kept)
            renumber(index, slot, kept)
        kept += 1
    table.counts[SIZE] = kept
    while True:
        if rebuild:
            clear(index)
        for slot in range(kept):
            if rebuild or (index.places[slot] == NOWHERE and not exhausted(index)):
                _describe(table, rules, slot)
                kind = POTENTIAL if table.rows.potential[slot] else OUTLIER
                insert(index, slot, table.center, table.axis_weights, kind)
        if rebuild or not exhausted(index):
            return
        rebuild = True


@lean_step
def _candidate(
    table: Workspace, index: Index, rules: Rules, x: Floats, unit: float, kind: int, measures: bool
) -> tuple[int, float, bool]:
    """The nearest micro-cluster of a kind, its squared distance, and whether it can take the record."""
    limit = rules.epsilon**2
    filtered = kind == POTENTIAL and rules.most_preferred < len(x)
    passed_over = False
    while True:
        slot, square = nearest(
            index, table.point, kind, limit if rules.bounds_distance and not measures else np.inf
        )
        # A record within epsilon of the centre cannot take a plain radius past epsilon.
        no_trial = rules.bounds_distance or (square <= limit and not rules.projected)
        if slot == NOWHERE or (no_trial and not filtered):
            fits = slot != NOWHERE and square <= limit
            break
        radius_square, preferred = _trial(table, rules, slot, x, unit)
        if not filtered or _allowed(table, rules, preferred, table.rows.weights[slot] + unit):
            fits = (square if rules.bounds_distance else radius_square) <= limit
            break
        mark(index, slot, False)
        passed_over = True
    if passed_over:
        for other in range(table.counts[SIZE]):
            mark(index, other, True)
    return slot, square, fits


@lean_step
def _trial(table: Workspace, rules: Rules, slot: int, x: Floats, unit: float) -> tuple[float, int]:
    """The squared radius and the number of preferred axes that a micro-cluster would have with `x`."""
    rows = table.rows
    share = unit / (rows.weights[slot] + unit)
    settled = rules.keeps_preferences and rows.weights[slot] >= SETTLED_WEIGHT * unit
    radius_square, preferred = 0.0, 0
    for axis in range(len(x)):
        before, tight = rows.variances[slot, axis], table.tight_variances[axis]
        variance = (1 - share) * (before + share * (x[axis] - rows.centers[slot, axis]) ** 2)
        term = variance * table.inverse_scales[axis] ** 2
        if rules.projected:
            preferred += variance <= tight
            term *= (
                rules.preferred_weight if (before if settled else variance) <= tight else rules.loose_weight
            )
        radius_square += term
    return radius_square, preferred


@lean_step
def _allowed(table: Workspace, rules: Rules, preferred: int, weight: float) -> bool:
    return bool(
        preferred <= rules.most_preferred or weight > rules.burst_share * table.readings[TOTAL_WEIGHT]
    )


@lean_step
def _few_preferred(table: Workspace, rules: Rules, slot: int) -> bool:
    preferred = 0
    for axis in range(len(table.point)):
        preferred += table.rows.variances[slot, axis] <= table.tight_variances[axis]
    return _allowed(table, rules, preferred, table.rows.weights[slot])


@lean_step
def _absorb(table: Workspace, slot: int, x: Floats, weight: float) -> None:
    table.rows.weights[slot] += weight
    share = weight / table.rows.weights[slot]
    center, variances = table.rows.centers[slot], table.rows.variances[slot]
    for axis in range(len(x)):
        gap = x[axis] - center[axis]
        center[axis] += share * gap
        variance = (1 - share) * (variances[axis] + share * gap**2)
        # Duplicates shrink a variance without end, and arithmetic on subnormal numbers is slow.
        variances[axis] = variance if variance > 1e-280 else 0.0


@lean_step
def _found(table: Workspace, x: Floats, weight: float, time: float, position: int) -> int:
    rows, slot = table.rows, table.counts[SIZE]
    table.counts[SIZE] += 1
    table.counts[FOUNDED] += 1
    rows.ids[slot], rows.weights[slot], rows.potential[slot], rows.born[slot] = position, weight, False, time
    for axis in range(len(x)):
        rows.centers[slot, axis], rows.variances[slot, axis] = x[axis], 0.0
    return int(slot)


@lean_step
def _describe(table: Workspace, rules: Rules, slot: int) -> None:
    """Put a micro-cluster, as the index sees it, into the scratch arrays."""
    for axis in range(len(table.center)):
        table.center[axis] = table.rows.centers[slot, axis] * table.inverse_scales[axis]
    if rules.projected:
        for axis in range(len(table.center)):
            preferred = table.rows.variances[slot, axis] <= table.tight_variances[axis]
            table.axis_weights[axis] = rules.preferred_weight if preferred else rules.loose_weight


@lean_step
def _fade(table: Workspace, rules: Rules, time: float) -> None:
    factor = np.exp2(-rules.decay * (time - table.readings[FADED_TO]))
    for slot in range(table.counts[SIZE]):
        table.rows.weights[slot] *= factor
    table.readings[TOTAL_WEIGHT] *= factor
    table.readings[FADED_TO] = time


@lean_step
def _prune(table: Workspace, index: Index, rules: Rules, time: float) -> None:
    """Algorithm 2."""
    _fade(table, rules, time)
    rows = table.rows
    if rules.reassigns:
        _reassign_overlaps(table, index, rules)
    for slot in range(table.counts[SIZE]):
        if rows.potential[slot]:
            stays = rows.weights[slot] >= rules.least_weight
            if rules.demotes and not (stays and _few_preferred(table, rules, slot)):
                rows.potential[slot], rows.born[slot], stays = False, time, True
                remove(index, slot)
        elif rules.longest_idle < np.inf:
            stays = time - rows.last_hit[slot] < rules.longest_idle
        else:
            rate = -rules.decay * math.log(2)
            age = time - rows.born[slot]
            floor = math.expm1(rate * (age + rules.pruning_period)) / math.expm1(rate * rules.pruning_period)
            stays = rows.weights[slot] >= floor * (1 - 1e-12)  # a newborn sits exactly on the floor
        if not stays:
            rows.weights[slot] = DROPPED


@lean_step
def _copy_row(rows: Rows, slot: int, to: int) -> None:
    rows.ids[to], rows.weights[to], rows.potential[to] = (
        rows.ids[slot],
        rows.weights[slot],
        rows.potential[slot],
    )
    rows.born[to], rows.last_hit[to] = rows.born[slot], rows.last_hit[slot]
    for axis in range(rows.centers.shape[1]):
        rows.centers[to, axis], rows.variances[to, axis] = (
            rows.centers[slot, axis],
            rows.variances[slot, axis],
        )


@lean_step
def _reassign_overlaps(table: Workspace, index: Index, rules: Rules) -> None:
    """Section 5: a fading micro-cluster's records within epsilon of its neighbour pass to that neighbour.

    They are taken to be Gaussian along the line between the centres, and move as one pseudo-point.
    """
    rows, pseudo_point = table.rows, table.point
    for slot in range(table.counts[SIZE]):
        if rows.weights[slot] < rules.least_weight:
            mark(index, slot, False)
    for slot in range(table.counts[SIZE]):
        if not rows.potential[slot] or rows.weights[slot] >= rules.least_weight:
            continue
        _describe(table, rules, slot)
        heir, square = nearest(index, table.center, POTENTIAL, (2 * rules.epsilon) ** 2)
        radius_square, _ = _trial(table, rules, slot, rows.centers[slot], 0.0)
        distance, deviation = math.sqrt(square), math.sqrt(radius_square / len(pseudo_point))
        if heir == NOWHERE or not (
            distance * deviation > 0 and distance - radius_square**0.5 < rules.epsilon
        ):
            continue
        low, high = -distance / 2 / deviation, (rules.epsilon - distance) / deviation
        share = (math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2))) / 2
        if share < 1e-9:
            continue
        shift = deviation * (math.exp(-(low**2) / 2) - math.exp(-(high**2) / 2)) / math.sqrt(2 * math.pi)
        for axis in range(len(pseudo_point)):
            gap = rows.centers[slot, axis] - rows.centers[heir, axis]
            pseudo_point[axis] = rows.centers[heir, axis] + gap * (1 + shift / share / distance)
        weight = share * rows.weights[slot]
        if _trial(table, rules, heir, pseudo_point, weight)[0] <= rules.epsilon**2:
            _absorb(table, heir, pseudo_point, weight)
