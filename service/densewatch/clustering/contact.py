"""Joins density peaks that are only a chance dip apart.

A dip in a uniform shape can be as deep as the saddle along a streak of noise between two shapes. Breadth
tells them apart: the two sides of a dip touch across the shape's whole width. So, as in Karypis's Chameleon,
two pieces join if the links between them come near to the links that cutting through one would sever.
"""

import numpy as np

from densewatch.arrays import Bools, Floats, Floats32, Ints
from densewatch.clustering.landscape import Landscape
from densewatch.jit import kernel

LINKED_VOLUME = 6.9  # how far a site's links reach, in volumes of its core
SPARSE = 1.55  # times the typical core distance: the links of sparser sites soon count for nothing
BROAD = 0.28  # the contact that joins two pieces, as a share of their girth


def join_touching(land: Landscape, groups: Ints, levels: Floats, granularity: float) -> None:
    """Renumber `groups` in place. They run from 0, and each site joined its own at one of `levels`."""
    cores = land.cores / land.unit
    strengths = land.weights * np.minimum(SPARSE * np.median(cores) / levels, 1) ** 4
    reaches = cores**2 * LINKED_VOLUME ** (2 / max(land.dimension, 2))
    ends, links = _links(land.squares, reaches.astype(np.float32), strengths)
    count = int(groups.max()) + 1
    contact = np.bincount(groups[ends] @ [count, 1], links, count**2).reshape(count, count).astype(float)
    contact += contact.T
    np.fill_diagonal(contact, 0)
    girths = np.full(count, np.inf)
    for piece in np.flatnonzero(contact.any(axis=1)):
        girths[piece] = _girth(land, groups == piece, ends, links)
    while (breadth := contact / _shared(girths)).max() > BROAD * granularity:
        host, guest = divmod(breadth.argmax(), count)
        groups[groups == guest] = host
        contact[host] += contact[guest]
        contact[guest] = contact[host, [host, guest]] = 0
        contact[:, host], contact[:, guest] = contact[host], 0
        girths[host] = _girth(land, groups == host, ends, links)


def _shared(girths: Floats) -> Floats:
    """The girth of each pair of pieces, which is mostly the thinner one's."""
    shared: Floats = np.minimum.outer(girths, girths) ** 0.8 * np.maximum.outer(girths, girths) ** 0.2
    return shared


def _girth(land: Landscape, inside: Bools, ends: Ints, links: Floats) -> float:
    """The mean weight of links severed by three cuts across a piece's length."""
    sites = np.flatnonzero(inside)
    tips = [sites[0]]
    for _ in range(3):
        tips.append(sites[land.squares[tips[-1], sites].argmax()])
    sites = sites[np.argsort(land.squares[tips[-1], sites] - land.squares[tips[-2], sites], kind="stable")]
    weights, quarters = land.weights[sites], np.full(len(inside), -1)
    quarters[sites] = 4 * (np.cumsum(weights) - weights / 2) / weights.sum()
    # A single site cannot be cut, and must not divide by zero.
    return _severed(quarters, ends, links) / 3 + 1e-3 * float(weights @ weights)


@kernel
def _severed(quarters: Ints, ends: Ints, links: Floats) -> float:
    total = 0.0
    for link in range(len(links)):
        near, far = quarters[ends[link, 0]], quarters[ends[link, 1]]
        if min(near, far) >= 0:
            total += links[link] * abs(near - far)
    return total


@kernel
def _links(squares: Floats32, reaches: Floats32, strengths: Floats) -> tuple[Ints, Floats]:
    """The pairs of sites within each other's squared reach, weighing less the further apart they are."""
    count, size = len(reaches), 0
    for site in range(count):
        row, own = squares[site], reaches[site]
        for other in range(site):
            size += row[other] < min(own, reaches[other])
    ends, links = np.empty((size, 2), np.int64), np.empty(size)
    for site in range(count):
        row, own = squares[site], reaches[site]
        for other in range(site):
            reach = min(own, reaches[other])
            if row[other] < reach:
                size -= 1
                ends[size, 0], ends[size, 1] = site, other
                links[size] = strengths[site] * strengths[other] * (1 - row[other] / reach)
    return ends, links
