"""An exact nearest-centre search over centres that move: k-d trees whose leaves are blocks of lanes.

Each inner node records how far its left side extends up one axis and its right side down it. A centre that
moves widens those bounds instead of changing leaf. Ties go to the lowest slot, so no answer depends on the
shape of the tree, and the tree is never stored.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from densewatch.arrays import Array, Floats, Ints, aligned_zeros
from densewatch.clustering.online.lanes import LANES, closest_lanes
from densewatch.jit import lean, lean_step

POTENTIAL, OUTLIER = range(2)  # each kind has a tree of its own
NOWHERE = -1
HALF = LANES // 2
# A child is a node's number, or ~n for leaf n. A parent is 2 * node + side. The bounds are the highest value
# on the left and the lowest on the right. Unsigned fields spare each use a check for a negative index.
NODE = np.dtype([("axis", "u4"), ("parent", "u4"), ("children", "i8", 2), ("bounds", "f8", 2)], align=True)


class Index(NamedTuple):
    """Splitting a leaf makes leaf n and node n. The children of node 0 are the roots, by kind."""

    centers: Floats  # (leaf, axis, lane)
    axis_weights: Floats  # the same shape, or no leaves if every weight is 1
    starts: Floats  # (leaf, lane): 0, or infinity where the lane is empty or hidden
    slots: Ints  # (leaf, lane)
    sizes: Ints  # (leaf,)
    leaf_parents: Ints
    nodes: Array  # of NODE
    places: Ints  # (slot,): leaf * LANES + lane, or NOWHERE once removed
    n_leaves: Ints  # (1,)
    pending: Ints  # a search's stack of (child, a bit for each axis that its bound counts)
    pending_bounds: Floats
    least_weight: float  # no axis weight is smaller


def new_index(capacity: int, width: int, least_weight: float = 1.0) -> Index:
    leaves = capacity // (HALF - 2) + 4  # enough if all are half full, and some to spare for thinner ones

    def integers(*shape: int) -> Ints:
        return np.zeros(shape, np.int64)

    index = Index(
        centers=aligned_zeros((leaves, width, LANES)),
        axis_weights=aligned_zeros((leaves if least_weight < 1 else 0, width, LANES)),
        starts=aligned_zeros((leaves, LANES)),
        slots=integers(leaves, LANES),
        sizes=integers(leaves),
        leaf_parents=integers(leaves),
        nodes=np.zeros(leaves, NODE),
        places=integers(capacity),
        n_leaves=integers(1),
        pending=integers(leaves, 2),
        pending_bounds=np.zeros(leaves),
        least_weight=float(least_weight),
    )
    clear(index)
    return index


@lean
def clear(index: Index) -> None:
    index.n_leaves[0] = 2
    for kind in range(2):
        index.nodes[0].children[kind], index.leaf_parents[kind], index.sizes[kind] = ~kind, kind, 0
        for lane in range(LANES):
            index.starts[kind, lane] = np.inf


@lean_step
def exhausted(index: Index) -> bool:
    """Whether it must be rebuilt before the next `insert`. Only `remove` can lead to that."""
    return bool(index.n_leaves[0] == len(index.sizes))


@lean_step
def nearest(index: Index, point: Floats, kind: int, limit: float) -> tuple[int, float]:
    """The slot of this kind nearest to `point` and its squared distance, or NOWHERE if beyond `limit`."""
    best_slot, best = NOWHERE, limit
    index.pending[0, 0], index.pending[0, 1], index.pending_bounds[0] = index.nodes[0].children[kind], 0, 0.0
    depth, weight = 1, index.least_weight * (1 - 1e-12)  # rounding must not lift a bound above a distance
    while depth:
        depth -= 1
        child, counted, bound = index.pending[depth, 0], index.pending[depth, 1], index.pending_bounds[depth]
        if bound > best:
            continue
        while child > 0:
            node = index.nodes[child]
            past_left, before_right = point[node.axis] - node.bounds[0], node.bounds[1] - point[node.axis]
            side = int(past_left > before_right)
            # Gaps along different axes add up to a bound on the distance to the far side.
            square, bit = weight * max(past_left, before_right, 0.0) ** 2, 1 << (node.axis & 63)
            far_bound = max(bound, square) if counted & bit else bound + square
            index.pending[depth, 0], index.pending[depth, 1] = node.children[1 - side], counted | bit
            index.pending_bounds[depth] = far_bound
            depth += far_bound <= best
            child = node.children[side]
        leaf = ~child
        starts = index.starts[leaf]
        if len(index.axis_weights):
            least, lanes = closest_lanes(point, index.centers[leaf], index.axis_weights[leaf], starts)
        else:
            least, lanes = closest_lanes(point, index.centers[leaf], None, starts)
        while lanes and least <= best and least < np.inf:
            slot = index.slots[leaf, trailing_zeros(lanes)]
            if least < best or best_slot == NOWHERE or slot < best_slot:
                best_slot, best = slot, least
            lanes &= lanes - 1
    return best_slot, best


@lean_step
def mark(index: Index, slot: int, present: bool) -> None:
    """Show a slot to searches, or hide it."""
    leaf, lane = divmod(index.places[slot], LANES)
    index.starts[leaf, lane] = 0.0 if present else np.inf


@lean_step
def move(index: Index, slot: int, center: Floats, axis_weights: Floats) -> None:
    leaf, lane = divmod(index.places[slot], LANES)
    for axis in range(len(center)):
        index.centers[leaf, axis, lane] = center[axis]
    if len(index.axis_weights):
        for axis in range(len(center)):
            index.axis_weights[leaf, axis, lane] = axis_weights[axis]
    parent = index.leaf_parents[leaf]
    while parent > 1:
        node, side = index.nodes[parent >> 1], parent & 1
        value, bound = center[node.axis], node.bounds[side]
        node.bounds[side] = min(value, bound) if side else max(value, bound)
        parent = node.parent


@lean
def insert(index: Index, slot: int, center: Floats, axis_weights: Floats, kind: int) -> None:
    child = index.nodes[0].children[kind]
    while child > 0 or index.sizes[~child] == LANES:
        if child < 0:
            child = _split(index, ~child)
        node = index.nodes[child]
        child = node.children[int(center[node.axis] - node.bounds[0] > node.bounds[1] - center[node.axis])]
    leaf = ~child
    lane = index.sizes[leaf]
    index.sizes[leaf] += 1
    index.slots[leaf, lane], index.places[slot] = slot, leaf * LANES + lane
    index.starts[leaf, lane] = 0.0
    move(index, slot, center, axis_weights)


@lean_step
def remove(index: Index, slot: int) -> None:
    leaf, lane = divmod(index.places[slot], LANES)
    index.sizes[leaf] -= 1
    _move_lane(index, leaf, index.sizes[leaf], leaf, lane)
    index.places[slot] = NOWHERE


@lean_step
def renumber(index: Index, slot: int, to: int) -> None:
    place = index.places[to] = index.places[slot]
    if place != NOWHERE:
        index.slots[place // LANES, place % LANES] = to


@lean_step
def _split(index: Index, leaf: int) -> int:
    """Move the upper part of a full leaf to a new one, and return the node that joins the two."""
    # A cut at the mean leaves a gap to prune by, where the median would often fall among equal values.
    axis, kept = _cut_at_mean(index.centers[leaf])
    if not (0 < kept < LANES and _has_room_for_thin_leaf(index)):
        kept = HALF
    new = index.n_leaves[0]
    index.n_leaves[0] += 1
    node, values = index.nodes[new], index.centers[leaf, axis]
    for lane in range(LANES):
        index.starts[new, lane] = np.inf
    for last in range(LANES - 1, kept - 1, -1):
        highest = 0
        for lane in range(last + 1):
            if values[lane] > values[highest]:
                highest = lane
        node.bounds[1] = values[highest]
        _move_lane(index, leaf, highest, new, last - kept)
        if highest != last:
            _move_lane(index, leaf, last, leaf, highest)
    node.bounds[0] = -np.inf
    for lane in range(kept):
        node.bounds[0] = max(node.bounds[0], values[lane])

    parent = index.leaf_parents[leaf]
    index.nodes[parent >> 1].children[parent & 1], node.parent = new, parent
    node.axis, node.children[0], node.children[1] = axis, ~leaf, ~new
    index.leaf_parents[leaf], index.leaf_parents[new] = 2 * new, 2 * new + 1
    index.sizes[leaf], index.sizes[new] = kept, LANES - kept
    return int(new)


@lean_step
def _has_room_for_thin_leaf(index: Index) -> bool:
    """Whether, after one more uneven split, even ones would still find a lane for every slot."""
    wasted = HALF
    for leaf in range(index.n_leaves[0]):
        wasted += max(HALF - index.sizes[leaf], 0)
    return len(index.places) + wasted <= HALF * (len(index.sizes) - 1)


@lean_step
def _cut_at_mean(block: Floats) -> tuple[int, int]:
    """The most spread axis, and how many lanes are at or below its mean."""
    # Absolute deviation favours an axis that halves the block over one with a single far value.
    best_axis, best_mean, best = 0, np.inf, 0.0
    for axis in range(len(block)):
        mean = deviation = 0.0
        for lane in range(LANES):
            mean += block[axis, lane] / LANES
        for lane in range(LANES):
            deviation += abs(block[axis, lane] - mean)
        if deviation > best:
            best_axis, best_mean, best = axis, mean, deviation
    below = 0
    for lane in range(LANES):
        below += block[best_axis, lane] <= best_mean
    return best_axis, below


@lean_step
def _move_lane(index: Index, leaf: int, lane: int, to_leaf: int, to_lane: int) -> None:
    index.starts[to_leaf, to_lane], index.starts[leaf, lane] = 0.0, np.inf
    for blocks in (index.centers, index.axis_weights):
        if len(blocks):
            for row in range(blocks.shape[1]):
                blocks[to_leaf, row, to_lane] = blocks[leaf, row, lane]
    slot = index.slots[to_leaf, to_lane] = index.slots[leaf, lane]
    index.places[slot] = to_leaf * LANES + to_lane


class Finder:
    """The nearest of a fixed set of centres, for many points."""

    def __init__(self, centers: Floats, axis_weights: Floats, scales: Floats) -> None:
        self._index = new_index(len(centers), centers.shape[1], axis_weights.min(initial=1.0))
        self._inverse_scales = 1 / scales
        # With a limit below 0, every centre is a leader.
        _gather(
            self._index, centers * self._inverse_scales, axis_weights, -1.0, np.empty(len(centers), np.int64)
        )

    def __call__(self, X: Floats, limit: float) -> tuple[Ints, Floats]:
        """Each row's nearest centre, or NOWHERE if that is beyond `limit`, and the squared distance."""
        slots, squares = np.empty(len(X), np.int64), np.empty(len(X))
        # Threads share the tree, so each search has its own stack.
        index = self._index._replace(
            pending=self._index.pending.copy(), pending_bounds=self._index.pending_bounds.copy()
        )
        _find_all(index, X, self._inverse_scales, limit**2, np.empty(X.shape[1]), slots, squares)
        return slots, squares


def gather(points: Floats, reach: float, most: int) -> Ints | None:
    """Number each point by the nearest earlier leader within `reach`; a point with none becomes a leader.

    None if that takes more than `most` leaders.
    """
    leaders = np.empty(len(points), np.int64)
    return leaders if _gather(new_index(most, points.shape[1]), points, points, reach**2, leaders) else None


@lean
def _find_all(
    index: Index, X: Floats, inverse_scales: Floats, limit: float, point: Floats, slots: Ints, squares: Floats
) -> None:
    for row in range(len(X)):
        for axis in range(len(point)):
            point[axis] = X[row, axis] * inverse_scales[axis]
        slots[row], squares[row] = nearest(index, point, POTENTIAL, limit)


@lean
def _gather(index: Index, points: Floats, axis_weights: Floats, limit: float, leaders: Ints) -> bool:
    count = 0
    for row in range(len(points)):
        leaders[row], _ = nearest(index, points[row], POTENTIAL, limit)
        if leaders[row] == NOWHERE:
            if count == len(index.places):
                return False
            insert(index, count, points[row], axis_weights[row], POTENTIAL)
            leaders[row] = count
            count += 1
    return True
