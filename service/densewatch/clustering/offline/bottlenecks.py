"""The default offline step: neighbouring pieces are one cluster unless a bottleneck lies between them.

The links that cross a boundary are compared with those that parallel cuts inside each piece would sever. A
dip in density, a gap and a narrow neck all make the boundary's cut the lighter. Starting from the basins of
the density's peaks, the pair with the least evidence of that is joined, until every boundary left is
significant. As in Benjamini and Hochberg's step-up procedure, the more boundaries pass, the less each needs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Floats32, Ints
from densewatch.clustering.offline.constants import Constants
from densewatch.clustering.offline.graph import Graph
from densewatch.jit import lean, lean_step

BOUNDARY = np.dtype(
    [("one", "i8"), ("other", "i8"), ("depth", "f8"), ("limit", "f8"), ("measured", "?")], align=True
)
SEARCHED, USUAL = 1.2 ** np.arange(1.0, -10, -1), 1  # granularities, and the place of 1 among them


class Links(NamedTuple):
    neighbours: Ints
    pairs: Floats  # (n, k) how many pairs of records each link stands for, by their affinity
    flows: Floats  # the same, counting for more where records are dense
    weights: Floats
    squares: Floats32
    mass: float


class Pieces(NamedTuple):
    labels: Ints  # for each site
    first: Ints  # for each piece: its sites are a linked list
    following: Ints
    members: Ints  # scratch, like the rest
    touching: Ints
    contact: Floats
    depths: Floats  # how far through its piece each site lies, from a boundary
    twins: Ints  # for each piece, its boundary with the one just joined


def steadiest(graph: Graph, constants: Constants) -> tuple[float, Ints]:
    """The granularity near 1 whose clusters a coarser one changes least, and its `join_basins`.

    A lumpy shape has dips of every depth, so any limit among them is arbitrary. The gaps around it are not.
    """
    readings, shares = (
        join_basins(graph, SEARCHED.tolist(), constants),
        graph.sites.weights / graph.sites.weights.sum(),
    )
    together = np.array([(np.bincount(labels, shares) ** 2).sum() for labels in readings])
    costs = np.diff(np.log(together)) + constants.straying * abs(np.log(SEARCHED[:-1]))
    # A cluster that holds most pairs of records is steady only because little is left to join it.
    best = int(np.where((together[:-1] < 0.5) | (SEARCHED[:-1] == 1), costs, np.inf).argmin())
    # Among a few shapes, one close call unsteadies the usual reading. That is no reason to join others.
    if best > USUAL and together[best] < 2 * together[USUAL]:
        best = USUAL
    return float(SEARCHED[best]), readings[best]


def join_basins(graph: Graph, granularities: Sequence[float], constants: Constants) -> list[Ints]:
    """For each of the falling `granularities`, a number for each site that those of one cluster share."""
    sites, labels = graph.sites, graph.basins.copy()
    pairs = graph.affinities * sites.weights[:, None] * sites.weights[sites.neighbours]
    # A link counts for more where records are dense, but a dense site lends a sparse one no density.
    flows = pairs / np.maximum(graph.bandwidths[:, None], graph.bandwidths[sites.neighbours]) ** 2
    links = Links(sites.neighbours, pairs, flows, sites.weights, sites.squares, graph.mass)

    count, size = int(labels.max()) + 1, len(labels)
    here, there = labels[:, None], labels[sites.neighbours]
    crossing = (here != there) & (graph.affinities > 1e-6)
    keys = np.unique((np.minimum(here, there) * count + np.maximum(here, there))[crossing])
    boundaries = np.zeros(len(keys), BOUNDARY)
    boundaries["one"], boundaries["other"], boundaries["depth"] = *np.divmod(keys, count), -np.inf
    first, following, members, touching, twins = np.empty((5, size), np.int64)
    contact, depths = np.zeros((2, size))
    pieces = Pieces(labels, first[:count], following, members, touching, contact, depths, twins)
    answers = []
    # Where density spans orders of magnitude, a dip must be deep in proportion.
    shares, logs = sites.weights / sites.weights.sum(), np.log(graph.linked_weights / graph.bandwidths**2)
    unevenness = math.sqrt(shares @ (logs - shares @ logs) ** 2)
    extra_depth = constants.uneven_depth * (1 - constants.evenness / max(unevenness, constants.evenness))
    for granularity in granularities:
        boundaries = boundaries[
            : _join(links, pieces, boundaries, float(granularity), extra_depth, constants)
        ]
        answers.append(labels.copy())
    return answers


@lean
def _join(
    links: Links,
    pieces: Pieces,
    boundaries: Array,
    granularity: float,
    extra_depth: float,
    constants: Constants,
) -> int:
    """Join pieces until only bottlenecks divide them. Returns how many boundaries are left."""
    size, left = len(boundaries), 0
    for piece in range(len(pieces.first)):
        pieces.first[piece] = -1
    for site in range(len(pieces.labels)):
        left += pieces.first[pieces.labels[site]] < 0
        _add(pieces, pieces.labels[site], site)
    # Pieces that do not touch pass no test, so they make the tests no more lenient.
    untested = left - _needed_to_span(boundaries, pieces.twins) - 1
    while True:
        strictness = (1 - constants.leniency * math.sqrt((left - untested) / len(pieces.first))) / granularity
        weakest, least = -1, extra_depth / granularity - math.log(granularity)
        for number in range(size):
            excess = boundaries[number]["depth"] - boundaries[number]["limit"] * strictness
            if excess < least:
                weakest, least = number, excess
        if weakest >= 0 and boundaries[weakest]["measured"]:
            size = _unite(pieces, boundaries, size, weakest)
            left -= 1
            continue
        # A join seldom changes other boundaries much, so they are measured again only when it matters.
        settled = True
        for number in range(max(weakest, 0), weakest + 1 if weakest >= 0 else size):
            if not boundaries[number]["measured"]:
                _measure(links, pieces, boundaries[number], constants)
                settled = False
        if settled:
            return size


@lean_step
def _needed_to_span(boundaries: Array, parents: Ints) -> int:
    """How many joins would leave no boundary."""
    for piece in range(len(parents)):
        parents[piece] = piece
    joins = 0
    for number in range(len(boundaries)):
        one, other = boundaries[number]["one"], boundaries[number]["other"]
        while parents[one] != one:
            one = parents[one]
        while parents[other] != other:
            other = parents[other]
        parents[max(one, other)] = min(one, other)
        joins += one != other
    return joins


@lean_step
def _add(pieces: Pieces, piece: int, site: int) -> None:
    pieces.labels[site], pieces.following[site], pieces.first[piece] = piece, pieces.first[piece], site


@lean_step
def _unite(pieces: Pieces, boundaries: Array, size: int, number: int) -> int:
    host, guest = boundaries[number]["one"], boundaries[number]["other"]
    while pieces.first[guest] >= 0:
        site = pieces.first[guest]
        pieces.first[guest] = pieces.following[site]
        _add(pieces, host, site)
    for piece in range(len(pieces.first)):
        pieces.twins[piece] = -1
    kept = 0
    for at in range(size):
        boundaries[kept] = boundaries[at]
        boundary = boundaries[kept]
        one_joined, other_joined = boundary["one"] in (host, guest), boundary["other"] in (host, guest)
        if one_joined and other_joined:
            continue
        if one_joined or other_joined:
            third = boundary["other"] if one_joined else boundary["one"]
            twin = pieces.twins[third]
            if twin >= 0:
                boundaries[twin]["depth"] = min(boundaries[twin]["depth"], boundary["depth"])
                continue
            boundary["one"], boundary["other"], boundary["measured"] = host, third, False
            pieces.twins[third] = kept
        kept += 1
    return kept


@lean_step
def _measure(links: Links, pieces: Pieces, boundary: np.void, constants: Constants) -> None:
    cut, touching, sides = 0.0, 0, (boundary["one"], boundary["other"])
    for side in range(2):
        site, across = pieces.first[sides[side]], sides[1 - side]
        while site >= 0:
            for place in range(1, links.neighbours.shape[1]):
                other, flow = links.neighbours[site, place], links.flows[site, place]
                if pieces.labels[other] == across and flow > 0:
                    cut += flow
                    for end in (site, other):
                        if pieces.contact[end] == 0:
                            pieces.touching[touching] = end
                            touching += 1
                        pieces.contact[end] += flow
            site = pieces.following[site]
    inner_cut = inner_pairs = np.inf
    for side in range(2):
        flow, pairs = _inner_cut(links, pieces, sides[side], sides[1 - side], touching)
        inner_cut, inner_pairs = min(inner_cut, flow), min(inner_pairs, pairs)
    for at in range(touching):
        pieces.contact[pieces.touching[at]] = 0.0
    boundary["depth"], boundary["measured"] = math.log(inner_cut / cut), True
    boundary["limit"] = constants.least_depth + constants.deviations * np.cbrt(links.mass / inner_pairs)


@lean_step
def _inner_cut(links: Links, pieces: Pieces, piece: int, across: int, touching: int) -> tuple[float, float]:
    """The flows and the pairs that a cut severs, on average, as it moves from the boundary into a piece."""
    members, depths = pieces.members, pieces.depths
    site, size, total = pieces.first[piece], 0, 0.0
    while site >= 0:
        members[size], depths[site] = site, 0.0
        site, size, total = pieces.following[site], size + 1, total + links.weights[site]
    for at in range(touching):
        other = pieces.touching[at]
        if pieces.labels[other] == across:
            for member in range(size):
                square = links.squares[other, members[member]] + 1e-20
                depths[members[member]] -= pieces.contact[other] / (square * square)
    _sort(members, size, depths)
    before = 0.0
    for member in range(size):
        weight = links.weights[members[member]]
        depths[members[member]] = 1 - (1 - (before + weight / 2) / total) ** 2
        before += weight
    flow = pairs = 0.0
    for member in range(size):
        site = members[member]
        for place in range(links.neighbours.shape[1]):
            other = links.neighbours[site, place]
            if not place:
                severed = links.weights[site] / total / 2
            elif pieces.labels[other] == piece:
                severed = abs(depths[site] - depths[other])
            else:
                severed = depths[site] * (pieces.labels[other] == across)
            flow, pairs = (
                flow + severed * links.flows[site, place],
                pairs + severed * links.pairs[site, place],
            )
    return flow, pairs


@lean_step
def _sort(items: Ints, size: int, keys: Floats) -> None:
    """Shell's sort, since NumPy's allocates and takes Numba seconds to compile."""
    step = size
    while step > 1:
        step = step // 3 + (step < 3)
        for at in range(step, size):
            item, place = items[at], at
            while place >= step and keys[items[place - step]] > keys[item]:
                items[place] = items[place - step]
                place -= step
            items[place] = item
