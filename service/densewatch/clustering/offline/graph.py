"""Micro-clusters as a graph of near neighbours, whose links are strong where records are dense."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Bools, Floats, Floats32, Ints
from densewatch.clustering.offline.constants import Constants
from densewatch.clustering.online import tuning
from densewatch.clustering.online.kernel import SETTLED_WEIGHT
from densewatch.clustering.online.table import pool_moments
from densewatch.clustering.summary import MicroClusters
from densewatch.jit import kernel

MOST_SITES = 2048  # the work is quadratic, so more micro-clusters than this are merged first
HEAVIEST = 30.0  # times the median weight: a flood counts for no more
DISC = 3.0  # about the squared radius of a uniform disc, in units of its spread
MOST_EVIDENCE = 5000.0  # a weight above this makes no estimate steadier, since the sites are no more
LANES = 32
NEIGHBOURS = 14  # with the site itself
NARROWEST = tuning.FINEST / 2  # the least bandwidth, since duplicates have no width


class Sites(NamedTuple):
    """The micro-clusters, or groups of close ones. Lengths are in `unit`s of the model's scaled units."""

    site_of: Ints  # for each micro-cluster
    points: Floats
    variances: Floats
    weights: Floats
    typical_weight: float
    lone: Bools  # single records, where most records are in heavy sites
    spreads: Floats  # the variance of each in a direction along which its neighbours lie
    radii: Floats
    squares: Floats32  # (n, n) squared distances between centres
    neighbours: Ints  # (n, k) nearest first, starting with the site itself
    lengths: Floats  # (n, k) the distances to them
    unit: float

    @classmethod
    def of(cls, micro: MicroClusters, axis_weights: Floats, most: int) -> "Sites":
        points, variances = micro.centers / micro.scales, micro.variances / micro.scales**2
        points -= np.sort(points, axis=0)[len(points) // 2]
        weights, site_of = micro.weights, np.arange(len(micro))
        if len(micro) > most:
            first_reach = _median(variances.sum(axis=1)) ** 0.5
            site_of, _ = tuning.gathered(points, weights, first_reach, max(most // 2, 1))
            axis_weights = pool_moments(weights, axis_weights, axis_weights, site_of)[1]
            weights, points, variances = pool_moments(weights, points, variances, site_of)
        extent = float(np.sqrt(_median((axis_weights * (points**2 + variances)).sum(axis=1))))
        unit = extent or float(abs(points).max()) or 1e-100
        columns = np.clip(points.T / unit, -1e12, 1e12).astype(np.float32, order="C")
        # A light site is tight on every axis by chance, so it has no say in which axes count.
        light = weights < SETTLED_WEIGHT
        says = np.where(light, 0.0, axis_weights.T).astype(np.float32, order="C")
        squares = _squares(columns, says, (light * axis_weights.max()).astype(np.float32))
        points, variances = columns.T.astype(np.float64), np.minimum(variances * axis_weights / unit**2, 1e24)
        # The root sum of squares is the radius squared on a line, and far less for a ball in many columns.
        spreads, radii = np.linalg.norm(variances, axis=1), np.sqrt(variances.sum(axis=1))
        # Where each cluster is one site among lone records, those sites are no floods. The heaviest may be.
        settled = _median(np.sort(weights[~light])[:-1]) if (~light).sum() > 1 else 0.0
        lone = (weights < tuning.LEAST_WEIGHT) & (2 * weights[~light].sum() > weights.sum())
        weights = np.minimum(weights, max(HEAVIEST * _median(weights), settled))
        neighbours = _nearest(squares, min(NEIGHBOURS, len(weights)))
        lengths = np.sqrt(np.take_along_axis(squares, neighbours, 1), dtype=np.float64)
        # Pooled models overlap. A wide site would be a peak among narrow ones, so it shares its weight out.
        covered = lengths**2 <= DISC * spreads[:, None]
        shares = covered * (weights / covered.sum(axis=1))[:, None]
        weights = np.bincount(neighbours.ravel(), shares.ravel()).astype(np.float64)
        return cls(
            site_of,
            points,
            variances,
            weights,
            _median(weights),
            lone,
            spreads,
            radii,
            squares,
            neighbours,
            lengths,
            unit,
        )


class Graph(NamedTuple):
    sites: Sites
    bandwidths: Floats  # root mean square distance to the nearest records: small where dense
    mass: float  # the weight that a bandwidth covers
    affinities: Floats  # (n, k) to each neighbour, from 1 down to 0
    linked_weights: Floats  # of each site's neighbours and itself, by their affinity
    basins: Ints  # sites that climb to the same peak of density share a number

    @classmethod
    def of(cls, sites: Sites, resolution: float, constants: Constants) -> "Graph":
        weights, neighbours = sites.weights, sites.neighbours
        total = float(weights.sum())
        # Enough records to steady the estimate, and enough sites to see across the gaps between them.
        mass = max(
            constants.smoothing * total / min(total, MOST_EVIDENCE) ** (2 / 3),
            min(constants.smoothing * sites.typical_weight, total / 20),
        )
        squares, held = sites.lengths**2, weights[neighbours]
        taken = np.clip(mass - (held.cumsum(axis=1) - held), 0, held)
        shares = taken / taken.sum(axis=1, keepdims=True)
        spreads = np.maximum(sites.spreads, (shares * sites.spreads[neighbours]).sum(axis=1))
        variances = (shares * squares).sum(axis=1) + DISC * spreads
        variances += resolution**2 + constants.narrowest**2 * _median(variances)
        # On a line few sites hold that mass, and a chance gap between them would be a bottleneck.
        variances = np.clip(squares[:, -1] / 8, variances, 4 * variances)
        bandwidths = np.sqrt(variances)
        spans = squares / (constants.link_width * bandwidths[:, None] * bandwidths[neighbours])
        # Two curves may lie closer than the gaps along each, so a link that leaves its curve is longer.
        askew = _askew(sites.squares, neighbours, held * np.exp(-(spans**constants.link_decay)))
        affinities = np.exp(-((spans * (1 + constants.stretch * askew**2)) ** constants.link_decay))
        linked = (affinities * held).sum(axis=1)
        basins = _basins(
            neighbours, affinities, np.argsort(-linked / variances, kind="stable"), constants.weakest_climb
        )
        return cls(sites, bandwidths, mass, affinities, linked, basins)


def _median(values: Floats) -> float:
    """The upper one, which NumPy finds several times sooner than its own."""
    return float(np.sort(values)[len(values) // 2])


@kernel
def _squares(columns: Floats32, axis_weights: Floats32, fallbacks: Floats32) -> Floats32:
    """An axis counts for as much as either of the two sites cares about it."""
    width, count = columns.shape
    squares = np.zeros((count, count), np.float32)
    for site in range(count):
        row, fallback = squares[site], fallbacks[site]
        for axis in range(width):
            values, weights = columns[axis], axis_weights[axis]
            value, weight = values[site], weights[site]
            for other in range(count):
                gap = values[other] - value
                row[other] += gap * gap * max(weight, weights[other], min(fallback, fallbacks[other]))
    return squares


@kernel
def _nearest(squares: Floats32, count: int) -> Ints:
    size = len(squares)
    neighbours, best = np.empty((size, count), np.int64), np.empty(count, np.float32)
    lows, near = np.empty(LANES, np.float32), np.empty(size + 1, np.int64)
    for site in range(size):
        row, found = squares[site], neighbours[site]
        # The least of each lane gives a bound on the neighbours' distance, without a branch.
        for lane in range(LANES):
            lows[lane] = np.inf
        for start in range(size // LANES):
            block = row[start * LANES :]
            for lane in range(LANES):
                lows[lane] = block[lane] if block[lane] < lows[lane] else lows[lane]
        limit, candidates = np.float32(np.inf), 0
        for lane in range(LANES):
            within = 0
            for other in range(LANES):
                within += lows[other] <= lows[lane]
            limit = min(limit, lows[lane] if within >= count else limit)
        for other in range(size):
            near[candidates] = other
            candidates += row[other] <= limit
        for place in range(count):
            found[place], best[place] = site, np.inf if place else -1.0
        for other in near[:candidates]:
            if row[other] < best[count - 1] and other != site:
                place = count - 1
                while best[place - 1] > row[other]:
                    best[place], found[place] = best[place - 1], found[place - 1]
                    place -= 1
                best[place], found[place] = row[other], other
    return neighbours


@kernel
def _askew(squares: Floats32, neighbours: Ints, pulls: Floats) -> Floats:
    """How much less each link agrees with its site's others than the best does: up to 1, across a line."""
    askew = np.zeros(neighbours.shape)
    for site in range(len(neighbours)):
        near, row, best, total = neighbours[site], askew[site], 0.0, 1e-300
        for place in range(1, len(near)):
            one = np.float64(squares[site, near[place]])
            for second in range(1, place + 1):
                other = np.float64(squares[site, near[second]])
                product = (one + other - squares[near[place], near[second]]) / 2
                cosine_square = min(product * product / (one * other + 1e-300), 1.0)
                row[place] += pulls[site, second] * cosine_square
                row[second] += pulls[site, place] * cosine_square * (second < place)
            total += pulls[site, place]
        for place in range(len(near)):
            best = max(best, row[place])
        for place in range(len(near)):
            row[place] = (best - row[place]) / total
    return askew


@kernel
def _basins(neighbours: Ints, affinities: Floats, densest_first: Ints, weakest: float) -> Ints:
    """Each site joins the denser neighbour that it has most affinity to, or else is a peak."""
    basins, count = np.full(len(neighbours), -1), 0
    for site in densest_first:
        best = weakest
        for place in range(1, neighbours.shape[1]):
            if basins[neighbours[site, place]] >= 0 and affinities[site, place] > best:
                best, basins[site] = affinities[site, place], basins[neighbours[site, place]]
        if basins[site] < 0:
            basins[site] = count
            count += 1
    return basins
