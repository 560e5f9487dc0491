"""The density of records around each micro-cluster, which clustering and prediction both start from."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Floats32, Ints
from densewatch.clustering.online import tuning
from densewatch.clustering.online.table import pool_moments
from densewatch.clustering.summary import MicroClusters
from densewatch.jit import kernel

MOST_SITES = 2048  # the work is quadratic, so more micro-clusters than this are merged first
HEAVIEST = 30.0  # times the median weight: a flood counts for no more
SMOOTHING, SMOOTHING_SITES = 1.45, 3.0  # how much weight a density is measured over
FLOOR_OF_TYPICAL, FLOOR_OF_EXTENT = 0.3, 0.02  # the least core distance
FEWEST_SITES_IN_A_LINE = 16
MOAT = 3.0  # a jump by this factor in the distance to the next site ends a neighbourhood
UNIFORM_CONTRAST = 0.35  # the log range of core distances that chance gives a uniform shape
REACH, REACH_POWER, REACH_RADII = 1.17, 4.4, 3.0


class Landscape(NamedTuple):
    """Sites are the micro-clusters, or groups of close ones. Lengths are in the model's scaled units."""

    site_of: Ints  # for each micro-cluster
    weights: Floats
    radii: Floats
    squares: Floats32  # squared distances between centres, in units of `unit`
    unit: float
    cores: Floats  # root mean square distance to the nearest records: small where they are dense
    dimension: float  # intrinsic: density goes as cores ** -dimension
    columns: int
    mass: float  # the weight that a core distance is measured over

    @classmethod
    def of(
        cls, micro: MicroClusters, axis_weights: Floats, resolution: float, granularity: float
    ) -> "Landscape":
        points, variances = micro.centers / micro.scales, micro.variances / micro.scales**2
        points -= np.median(points, axis=0)
        weights, site_of = micro.weights, np.arange(len(micro))
        if len(micro) > MOST_SITES:
            first_reach = float(np.sqrt(np.median(variances.sum(axis=1))))
            site_of, _ = tuning.gathered(points, weights, first_reach, MOST_SITES * 3 // 4)
            axis_weights = pool_moments(weights, axis_weights, axis_weights, site_of)[1]
            weights, points, variances = pool_moments(weights, points, variances, site_of)
        typical = float(np.median(weights))
        weights = np.minimum(weights, HEAVIEST * typical)
        radii = np.sqrt((axis_weights * variances).sum(axis=1))
        extent = float(np.median(np.hypot(np.sqrt((axis_weights * points**2).sum(axis=1)), radii)))
        unit = extent or float(abs(points).max()) or 1e-100

        columns = np.clip(points.T / unit, -1e12, 1e12).astype(np.float32, order="C")
        squares = _squares(columns, axis_weights.T.astype(np.float32, order="C"))
        total = float(weights.sum())
        # Enough records to steady the estimate, and enough sites to see across the gaps between them.
        steady = SMOOTHING * min(total, 5000) ** 0.3
        mass = max(steady, min(SMOOTHING_SITES * typical, total / 20))
        masses = np.minimum([mass, 3 * mass], total)
        near, wide = np.sqrt(_mean_squares(squares, (radii / unit) ** 2, weights, masses, steady))
        # Duplicates have no width, so they are given some.
        floor = max(FLOOR_OF_TYPICAL * np.median(near), FLOOR_OF_EXTENT / granularity**2)
        near, wide = np.hypot(near, floor), np.hypot(wide, floor)
        growth = max(float(np.median(np.log(wide / near))), 1e-3)
        dimension = float(np.clip(np.log(3) / growth, 1, min(points.shape[1], 8)))
        # Along a line any chance gap cuts a cluster in two, so lines are smoothed more.
        thinness = np.clip((1.4 - dimension) / 0.4, 0, 1) if len(weights) >= FEWEST_SITES_IN_A_LINE else 0
        cores = np.hypot(unit * near * (wide / near) ** thinness, resolution / granularity)
        return cls(site_of, weights, radii, squares, unit, cores, dimension, points.shape[1], float(mass))

    def contrasts(self, groups: Ints) -> tuple[Floats, Floats]:
        """Each group's typical core distance, and how much it varies: 1 in a uniform shape, 2 in a bell."""
        order = np.lexsort((self.cores, groups))
        totals, below = np.bincount(groups, self.weights), np.cumsum(self.weights[order])
        ranks = np.searchsorted(below, np.cumsum(totals) - np.outer([0.9, 0.5, 0.2], totals))
        low, middle, high = self.cores[order.take(ranks, mode="clip")]
        return middle, np.log(high / low) / UNIFORM_CONTRAST

    def reaches(self) -> Floats:
        """How far from each micro-cluster a record still belongs with it: further where edges are soft."""
        _, contrast = self.contrasts(np.zeros(len(self.cores), np.int64))
        softness = np.exp(UNIFORM_CONTRAST * REACH_POWER * (np.clip(contrast, 1, 2) - 1))
        reaches: Floats = np.maximum(REACH * softness * self.cores, REACH_RADII * self.radii)[self.site_of]
        return reaches


@kernel
def _squares(columns: Floats32, axis_weights: Floats32) -> Floats32:
    """An axis counts for as much as either of the two sites cares about it."""
    width, count = columns.shape
    squares = np.zeros((count, count), np.float32)
    for site in range(count):
        row = squares[site]
        for axis in range(width):
            values, weights = columns[axis], axis_weights[axis]
            value, weight = values[site], weights[site]
            for other in range(count):
                gap = values[other] - value
                row[other] += gap * gap * max(weight, weights[other])
    return squares


@kernel
def _mean_squares(
    squares: Floats32, radius_squares: Floats, weights: Floats, masses: Floats, steady: float
) -> Floats:
    """For each of the rising `masses`, the mean squared distance from a site to that much weight.

    In many columns a whole cluster may be one site. So once the weight is `steady`, none is taken from
    beyond a moat, where it would give the distance between clusters for the density within one.
    """
    count = len(weights)
    means = np.zeros((len(masses), count))
    nearest, held = np.empty(count + 1), np.empty(count + 1)
    for site in range(count):
        size, total, limit, row = 0, 0.0, np.inf, squares[site]
        for other in range(count):
            square = row[other] + radius_squares[other]
            if square < limit:
                place = size
                while place and nearest[place - 1] > square:
                    nearest[place], held[place] = nearest[place - 1], held[place - 1]
                    place -= 1
                nearest[place], held[place] = square, weights[other]
                size, total = size + 1, total + weights[other]
                while total - held[size - 1] >= masses[-1]:
                    size -= 1
                    total -= held[size]
                if total >= masses[-1]:
                    limit = nearest[size - 1]
        total = held[0]
        for place in range(1, size):
            shore = nearest[place - 1]
            # Duplicates have no width to measure a moat by: they may be points of a lattice.
            if total >= steady and shore > FLOOR_OF_EXTENT**2 and nearest[place] > MOAT**2 * shore:
                size = place
                break
            total += held[place]
        for level in range(len(masses)):
            mass = wanted = min(masses[level], total)
            for place in range(size):
                taken = min(wanted, held[place])
                means[level, site] += nearest[place] * taken / mass
                wanted -= taken
    return means
