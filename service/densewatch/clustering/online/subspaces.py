"""Finds groups of records that are tight on some axes and scattered on the rest.

A lone record prefers every axis, so such a group cannot grow record by record: its members are nearly as far
from each other as from strangers. This is PreDeCon's local preference, refined by looking again for
neighbours along the preferred axes alone.
"""

import numpy as np
import scipy  # its parts load on first use

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.summary import NOISE

NEIGHBOURS, REFINEMENTS, MOST_FAILURES = 16, 4, 12
FEWEST_AXES = 3  # of each kind
MEDIAN_SQUARE = 0.455  # of a standard normal
BEYOND_EDGE = 1e-3  # the share of a Gaussian group that a close edge leaves out


def subspace_groups(points: Floats, tight_variance: float) -> Ints:
    """Each point's group, numbered from 0, or NOISE."""
    groups, failures = np.full(len(points), NOISE), 0
    while failures < MOST_FAILURES and points.shape[1] >= 2 * FEWEST_AXES:
        free = np.flatnonzero(groups == NOISE)
        if len(free) < 2 * NEIGHBOURS:
            break
        members = _group_around(points[free], len(free) * failures // MOST_FAILURES, tight_variance)
        if members is None:
            failures += 1
        else:
            groups[free[members]] = groups.max() + 1
    return groups


def _group_around(points: Floats, seed: int, tight_variance: float) -> Bools | None:
    squares = ((points - points[seed]) ** 2).sum(axis=1)
    for _ in range(REFINEMENTS):
        neighbours = points[np.argpartition(squares, NEIGHBOURS)[:NEIGHBOURS]]
        center = np.median(neighbours, axis=0)
        spreads = np.median((neighbours - center) ** 2, axis=0)
        tight = spreads <= MEDIAN_SQUARE * tight_variance
        # With few scattered axes, near neighbours are close on those too, so the widest are taken for them.
        tight[np.argsort(spreads, kind="stable")[-FEWEST_AXES:]] = False
        if tight.sum() < FEWEST_AXES:
            return None
        # Strays among the neighbours must not count for more than one mismatch on each axis.
        squares = np.minimum((points[:, tight] - center[tight]) ** 2, 9 * tight_variance).sum(axis=1)

    members = squares <= np.partition(squares, 2 * NEIGHBOURS - 1)[2 * NEIGHBOURS - 1]
    group = _grown(points, members, tight_variance, 4.0, 2.0)
    # On many axes the members lie on a thin shell. If it is wide, only a close edge shuts out strangers.
    axes = int(tight.sum())
    if group is None and (edge := scipy.special.chdtri(axes, BEYOND_EDGE) / axes) < 4:
        if np.count_nonzero(points[members].var(axis=0) > tight_variance) < FEWEST_AXES:
            return None
        group = _grown(points, members, tight_variance, edge, min(2, 8 ** (2 / axes)))
    return group


def _grown(
    points: Floats, members: Bools, tight_variance: float, reach: float, margin: float
) -> Bools | None:
    """All within `reach` times the members' mean square, if hardly any lie within `margin` times that."""
    for _ in range(REFINEMENTS):
        inside = points[members]
        tight = inside.var(axis=0) <= tight_variance
        terms = (points[:, tight] - inside[:, tight].mean(axis=0)) ** 2
        squares = terms.sum(axis=1)
        edge = reach * squares[members].mean()
        before, members = members, squares <= edge
        if (members == before).all():
            break
    # A slice through a wider cloud has as many records just outside it as inside.
    apart = np.count_nonzero(squares <= margin * edge) <= 1.05 * members.sum()
    # And where one axis among many is all that sets a group apart, it is a slice of a larger group.
    if apart and tight.sum() > 2 * FEWEST_AXES:
        apart = np.count_nonzero(squares[:, None] - terms <= edge, axis=0).max() < 2 * members.sum()
    enough = members.sum() >= NEIGHBOURS and min(tight.sum(), (~tight).sum()) >= FEWEST_AXES
    return members if apart and enough and edge > 0 else None
