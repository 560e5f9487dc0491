"""Joins density peaks that are only a chance dip apart.

A dip in a uniform shape can be as deep as the saddle along a streak of noise between two shapes. Breadth
tells them apart: the two sides of a dip touch across the shape's whole width. So, as in Karypis's Chameleon,
two pieces join if the links between them come near to the links that cutting through one would sever.
Short links count for more, since those across a real gap are long, and a thin shape needs less contact, since
chance takes a larger share of its few links.
"""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Floats32, Ints
from densewatch.clustering.offline.landscape import Landscape
from densewatch.jit import kernel

LINKED_VOLUME = 6.9  # how far a site's links reach, in volumes of its core
SPARSE = 1.55  # times the typical core distance: the links of sparser sites soon count for nothing
BROAD = 0.28  # the contact that joins two pieces, as a share of their girth
USUAL_SPAN = 0.54  # the mean squared length of the links across a dip, as a share of the squared reach
USUAL_GIRTH, THICKNESSES, THICKNESS_POWER = 0.9, (0.7, 2.0), 0.7  # in squares of the landscape's mass


class Links(NamedTuple):
    """The pairs of sites within each other's reach, listed under the later site of each."""

    starts: Ints  # where each site's links begin, and where the last one's end
    others: Ints
    closeness: Floats32  # from 1 down to 0 at the edge of reach

    @classmethod
    def of(cls, land: Landscape) -> "Links":
        reaches = (land.cores / land.unit) ** 2 * _reach(land)
        return cls(*_links(land.squares, reaches.astype(np.float32)))


def join_touching(land: Landscape, links: Links, groups: Ints, levels: Floats, granularity: float) -> None:
    """Renumber `groups` in place. They run from 0, and each site joined its own at one of `levels`."""
    cores, count = land.cores / land.unit, int(groups.max()) + 1
    strengths = land.weights * np.minimum(SPARSE * np.median(cores) / levels, 1) ** 4
    contact, spans = _contact(*links, land.squares, strengths, groups, count)
    girths, piece_cores = np.full(count, np.inf), np.ones(count)

    def measure(piece: int) -> None:
        sites = np.flatnonzero(groups == piece)
        in_line = sites[np.argsort(_lengthwise(land.squares, sites), kind="stable")]
        girths[piece] = _girth(*links, strengths, land.weights, in_line)
        piece_cores[piece] = cores[sites] @ land.weights[sites] / land.weights[sites].sum()

    def breadths() -> Floats:
        shared = _shared(girths)
        thickness = np.clip(shared / (USUAL_GIRTH * land.mass**2), *THICKNESSES)
        usual = USUAL_SPAN * _reach(land) * np.outer(piece_cores, piece_cores)
        shortness = usual * contact / np.maximum(spans, 1e-6 * usual * contact + 1e-300)
        found: Floats = contact / shared * shortness**2 / thickness**THICKNESS_POWER
        return found

    for piece in np.flatnonzero(contact.any(axis=1)).tolist():
        measure(piece)
    while (breadth := breadths()).max() > BROAD * granularity:
        host, guest = divmod(int(breadth.argmax()), count)
        groups[groups == guest] = host
        for sums in (contact, spans):
            sums[host] += sums[guest]
            sums[guest] = sums[host, host] = sums[host, guest] = 0
            sums[:, host], sums[:, guest] = sums[host], 0
        measure(host)


def _reach(land: Landscape) -> float:
    """The squared length of the longest link, in squared core distances."""
    return float(LINKED_VOLUME ** (2 / max(land.dimension, 2)))


def _shared(girths: Floats) -> Floats:
    """The girth of each pair of pieces, which is mostly the thinner one's."""
    shared: Floats = np.minimum.outer(girths, girths) ** 0.8 * np.maximum.outer(girths, girths) ** 0.2
    return shared


@kernel
def _lengthwise(squares: Floats32, sites: Ints) -> Floats32:
    """Each site's place between two that are far apart."""
    tip = other_tip = sites[0]
    for _ in range(3):
        row, other_tip, tip = squares[tip], tip, sites[0]
        for site in sites:
            tip = site if row[site] > row[tip] else tip
    places = np.empty(len(sites), np.float32)
    for at, site in enumerate(sites):
        places[at] = squares[tip, site] - squares[other_tip, site]
    return places


@kernel
def _girth(
    starts: Ints, others: Ints, closeness: Floats32, strengths: Floats, weights: Floats, in_line: Ints
) -> float:
    """The mean weight of links severed by three cuts across a piece's length."""
    total = squared = before = severed = 0.0
    for site in in_line:
        total, squared = total + weights[site], squared + weights[site] ** 2
    quarters = np.full(len(weights), -1)
    for site in in_line:
        before += weights[site]
        quarters[site] = 4 * (before - weights[site] / 2) / total
    for site in in_line:
        for link in range(starts[site], starts[site + 1]):
            other = others[link]
            cuts = abs(quarters[site] - quarters[other]) * (quarters[other] >= 0)
            severed += strengths[site] * strengths[other] * closeness[link] * cuts
    return severed / 3 + 1e-3 * squared  # a single site cannot be cut, and must not divide by zero


@kernel
def _contact(
    starts: Ints,
    others: Ints,
    closeness: Floats32,
    squares: Floats32,
    strengths: Floats,
    groups: Ints,
    count: int,
) -> tuple[Floats, Floats]:
    """The weight of links between each two pieces, and its product with their squared lengths."""
    contact, spans = np.zeros((count, count)), np.zeros((count, count))
    for site, group in enumerate(groups):
        for link in range(starts[site], starts[site + 1]):
            other = others[link]
            if groups[other] != group:
                weight = strengths[site] * strengths[other] * closeness[link]
                for here, there in ((group, groups[other]), (groups[other], group)):
                    contact[here, there] += weight
                    spans[here, there] += weight * squares[site, other]
    return contact, spans


@kernel
def _links(squares: Floats32, reaches: Floats32) -> tuple[Ints, Ints, Floats32]:
    starts, size = np.zeros(len(reaches) + 1, np.int64), 0
    for site, own in enumerate(reaches):
        row = squares[site]
        for other in range(site):
            size += row[other] < min(own, reaches[other])
        starts[site + 1] = size
    # Writing every pair and keeping the place only for a link avoids a branch that cannot be predicted.
    others, closeness = np.empty(size + 1, np.int64), np.empty(size, np.float32)
    for site, own in enumerate(reaches):
        row, link = squares[site], starts[site]
        for other in range(site):
            others[link] = other
            link += row[other] < min(own, reaches[other])
        for link in range(starts[site], starts[site + 1]):
            closeness[link] = 1 - row[others[link]] / min(own, reaches[others[link]])
    return starts, others, closeness
