"""Keeps close calls as they were, so that a cluster near a threshold does not split and merge by turns.

The micro-clusters are grouped twice, a little finer and a little coarser than usual. A tracked cluster splits
only if even the coarser reading divides it, and two merge only if even the finer one unites them.
"""

from collections.abc import Sequence

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.lineage import Descent, label_members
from densewatch.clustering.summary import NOISE

GRANULARITIES = (1.4, 0.8)


def settle(fine: Ints, coarse: Ints, weights: Floats, ancestors: Sequence[Ints]) -> Ints:
    """Unite the fine groups that lie in one coarse group and that most partitions tracked as one."""
    count = fine.max() + 1
    within = Descent(coarse, fine, weights)
    homes = within.main_parents(count)
    cuts = np.cumsum([len(part) for part in ancestors])[:-1]
    parts = zip(ancestors, np.split(fine, cuts), np.split(weights, cuts), strict=True)
    parents = np.array([Descent(*part).main_parents(count) for part in parts]).T
    known = parents != NOISE

    groups, leaders = np.full(count, NOISE), np.empty(0, np.int64)
    for piece in np.argsort(-within.group_weights, kind="stable"):
        if homes[piece] == NOISE and not known[piece].any():
            continue  # too slight to be born
        votes = np.where(parents[leaders] == parents[piece], 1, -1) * (known[leaders] & known[piece])
        kin = np.flatnonzero((homes[leaders] == homes[piece]) & (votes.sum(axis=1) >= 0))
        if len(kin):
            groups[piece] = kin[0]
        else:
            groups[piece], leaders = len(leaders), np.append(leaders, piece)
    return label_members(fine, groups)
