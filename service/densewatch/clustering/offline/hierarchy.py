"""The default offline step: the peaks of a density hierarchy over weighted micro-clusters.

Lower a density level, and sites join into components along a spanning tree, as in HDBSCAN. Two components
stay separate clusters if most of each one's weight stands well above the level where they meet, and if
they are more lasting apart than together. Peaks in broad contact are then joined, and sites far sparser than
their cluster are noise.
"""

from collections.abc import Sequence

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints
from densewatch.clustering.offline.contact import Links, join_touching
from densewatch.clustering.offline.landscape import Landscape
from densewatch.clustering.summary import NOISE
from densewatch.jit import inlined, kernel

LEAST_WEIGHT, LEAST_SHARE = 5.0, 0.006  # of a cluster
PROMINENCE, PROMINENCE_DEVIATIONS = 0.29, 1.8  # the share of a peak above its saddle, plus sampling error
# With few records or many columns, a whole's stability counts for more against its parts'.
EVEN_WEIGHT, FEW_COLUMNS, WHOLE_BIASES = 1100.0, 10, (0.6, 1.8)
CLEAR_GAP = 4.0  # core distances: a gap this wide needs no statistics
LIGHTNESS_POWER = 0.26
BRIDGED_RADII, GAP_WEIGHT, ENDS_WEIGHT = 0.7, 0.81, 0.4  # of an edge's level
FENCE, LEAST_FENCE = 0.8, 0.58  # the log of how much sparser than its cluster a site may be
NEVER_NOISE = 0.09  # of the data's extent


def group(land: Landscape, granularities: Sequence[float], mu: float | None) -> list[Ints]:
    """For each granularity, each micro-cluster's cluster, numbered from 0, or NOISE."""
    weights, cores = land.weights, land.cores / land.unit
    # A light site between two clusters borrows their density, so its own weight counts against it.
    sparseness = cores * np.maximum(np.median(weights) / weights, 1) ** LIGHTNESS_POWER
    radii = (BRIDGED_RADII * land.radii / land.unit).astype(np.float32)
    ends, levels = _spanning_tree(land.squares, (sparseness**2).astype(np.float32), radii)
    order, links = np.argsort(levels, kind="stable"), Links.of(land)
    return [_cut(land, links, ends[order], levels[order], granularity, mu) for granularity in granularities]


def _cut(
    land: Landscape, links: Links, ends: Ints, levels: Floats, granularity: float, mu: float | None
) -> Ints:
    weights, cores = land.weights, land.cores / land.unit
    least = max(mu or LEAST_WEIGHT, min(LEAST_SHARE / granularity**2, 0.5) * weights.sum())
    scarcity = np.sqrt(EVEN_WEIGHT / weights.sum()) * max(land.columns / FEW_COLUMNS, 1)
    demands = (
        float(least),
        PROMINENCE / granularity,
        PROMINENCE_DEVIATIONS / granularity,
        float(np.clip(scarcity, *WHOLE_BIASES)) / granularity**4,
    )
    groups, joined = _peaks(ends, levels, weights, cores, land.dimension, *demands)
    if groups[0] == NOISE:  # too little weight for any cluster
        return groups[land.site_of]
    groups = np.unique(groups, return_inverse=True)[1]
    if groups.any():
        join_touching(land, links, groups, joined, granularity)
    typical, contrast = land.contrasts(groups)
    fences = np.maximum(FENCE * np.minimum(contrast, 2) ** 2, LEAST_FENCE) / max(min(granularity, 1), 0.1)
    # Next to a spike of duplicates everything looks sparse, so the whole landscape sets a minimum.
    usual = np.maximum(typical / land.unit, np.median(cores))
    groups[joined > np.maximum(usual * np.exp(fences), NEVER_NOISE)[groups]] = NOISE
    members = groups != NOISE
    groups[members] = np.unique(groups[members], return_inverse=True)[1]
    return groups[land.site_of]


@kernel
def _spanning_tree(squares: Floats32, core_squares: Floats32, radii: Floats32) -> tuple[Ints, Floats]:
    """Prim's algorithm. An edge's level is its ends' core distance, raised by the empty gap between them."""
    count = len(radii)
    ends, levels = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    best, sources = np.full(count, np.inf, np.float32), np.zeros(count, np.int32)
    barred = np.zeros(count, np.float32)
    # Floats above 0 order as their bits do, and only a minimum of integers vectorises.
    best_bits = best.view(np.int32)
    site = 0
    for edge in range(count - 1):
        best[site] = barred[site] = np.inf
        row, own, radius = squares[site], core_squares[site], radii[site]
        for other in range(count):
            gap = max(np.sqrt(row[other]) - radius - radii[other], np.float32(0))
            across = (
                np.float32(ENDS_WEIGHT) * (own + core_squares[other]) + np.float32(GAP_WEIGHT) * gap * gap
            )
            level = max(own, core_squares[other], across)
            closer = level + barred[other] < best[other]
            best[other] = level if closer else best[other]
            sources[other] = np.int32(site) if closer else sources[other]
        lowest = np.int64(2**63 - 1)
        for other in range(count):
            lowest = min(lowest, (np.int64(best_bits[other]) << 32) + other)
        site = int(lowest & 0xFFFFFFFF)
        ends[edge, 0], ends[edge, 1], levels[edge] = sources[site], site, np.sqrt(best[site])
    return ends, levels


@kernel
def _peaks(
    ends: Ints,
    levels: Floats,
    weights: Floats,
    cores: Floats,
    dimension: float,
    least: float,
    prominence: float,
    deviations: float,
    bias: float,
) -> tuple[Ints, Floats]:
    """Join components along rising edges. Returns each site's cluster and the level where it joined."""
    count = len(weights)
    root, following, last = np.arange(count), np.full(count, -1), np.arange(count)  # members as linked lists
    groups, joined, n_groups = np.full(count, NOISE), cores.copy(), 0
    # Per component: its weight, the volume that this fills, and HDBSCAN's stability as a whole and in parts.
    weight, volume, whole, parts = weights.copy(), np.empty(count), np.empty(count), np.zeros(count)
    for site in range(count):
        volume[site], whole[site] = weights[site] * cores[site] ** dimension, weights[site] / cores[site]
    standing = np.zeros(count, np.bool_)

    for edge in range(count - 1):
        level, near, far = levels[edge], ends[edge, 0], ends[edge, 1]
        for top in (root[near], root[far]):
            above = 1 - volume[top] / weight[top] / level**dimension
            needed = min(prominence + deviations / np.sqrt(weight[top]), 1 - CLEAR_GAP**-dimension)
            standing[top] = groups[top] != NOISE or (weight[top] >= least and above >= needed)
        if (standing[root[far]], weight[root[far]]) > (standing[root[near]], weight[root[near]]):
            near, far = far, near
        host, guest = root[near], root[far]

        if standing[guest]:
            for top in (host, guest):
                stability, whole[top] = whole[top] - weight[top] / level, weight[top] / level
                if groups[top] == NOISE or bias * stability > parts[top]:
                    parts[top] = stability
                    _set_members(groups, following, top, n_groups)
                    n_groups += 1
        elif standing[host]:
            _set_members(groups, following, guest, groups[near])
            _set_members(joined, following, guest, level)
        _set_members(root, following, guest, host)
        following[last[host]], last[host] = guest, last[guest]
        whole[host] += weight[guest] / level if standing[host] else whole[guest]
        weight[host] += weight[guest]
        volume[host] += volume[guest]
        parts[host] += parts[guest]

    if not n_groups and weight[root[0]] >= least:
        groups[:] = 0
    return groups, joined


@inlined
def _set_members(values: Array, following: Ints, first: int, value: float) -> None:
    member = first
    while member >= 0:
        values[member] = value
        member = following[member]
