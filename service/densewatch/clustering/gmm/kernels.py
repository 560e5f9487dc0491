"""Compiled arithmetic of Gaussian mixtures.

Points are the columns of a (d, n) array, so that inner loops run along them and vectorise. Axes are in units
of the resolution, in which no Gaussian is narrower than 1.
"""

import math

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.jit import kernel

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_BLOCK = 256  # points whitened at a time, to stay in the first-level cache
_NEGLIGIBLE_LOG = -25.0  # a responsibility below its exponential is taken to be 0
_NEGLIGIBLE_CLAIM = 1e-4


@kernel
def factor(covariance: Floats, lower: Floats) -> tuple[float, float]:
    """Cholesky with each pivot raised to at least 1, which adds a little variance to flat directions.

    Returns the log density at the mean, and the rank, in which a raised pivot counts for its own fraction.
    """
    peak, rank = 0.0, 0.0
    for row in range(len(covariance)):
        for column in range(row + 1):
            rest = covariance[row, column]
            for earlier in range(column):
                rest -= lower[row, earlier] * lower[column, earlier]
            if column < row:
                lower[row, column] = rest / lower[column, column]
            else:
                # The relative term keeps rounding errors of a vast, flat Gaussian from compounding.
                pivot = max(rest, 1.0, 1e-10 * covariance[row, row])
                lower[row, row] = math.sqrt(pivot)
                peak -= LOG_SQRT_2PI + 0.5 * math.log(pivot)
                rank += max(rest, 0.0) / pivot
    return peak, rank


@kernel
def shapes(covariances: Floats) -> tuple[Floats, Floats]:
    """What `factor` returns, for each covariance."""
    count, width, _ = covariances.shape
    peaks, ranks, lower = np.empty(count), np.empty(count), np.empty((width, width))
    for component in range(count):
        peaks[component], ranks[component] = factor(covariances[component], lower)
    return peaks, ranks


@kernel
def log_densities(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """Each Gaussian's log density at each point."""
    (width, size), count = points.shape, len(means)
    densities = np.empty((count, size))
    lower, whitened = np.empty((width, width)), np.empty((width, _BLOCK))
    for component in range(count):
        peak = factor(covariances[component], lower)[0]
        for start in range(0, size, _BLOCK):
            density = densities[component, start : start + _BLOCK]
            length = len(density)
            for point in range(length):
                density[point] = peak
            for axis in range(width):
                values, mean = points[axis, start : start + length], means[component, axis]
                own = whitened[axis]
                for point in range(length):
                    own[point] = values[point] - mean
                # Three axes to a pass, since a pass costs more in loads and stores than in arithmetic.
                for earlier in range(0, axis - 2, 3):
                    a, b, c = lower[axis, earlier], lower[axis, earlier + 1], lower[axis, earlier + 2]
                    x, y, z = whitened[earlier], whitened[earlier + 1], whitened[earlier + 2]
                    for point in range(length):
                        own[point] -= a * x[point] + b * y[point] + c * z[point]
                for earlier in range(axis - axis % 3, axis):
                    a, x = lower[axis, earlier], whitened[earlier]
                    for point in range(length):
                        own[point] -= a * x[point]
                inverse = 1.0 / lower[axis, axis]
                for point in range(length):
                    value = own[point] * inverse
                    own[point] = value
                    density[point] -= 0.5 * value * value
    return densities


@kernel
def posteriors(densities: Floats, shares: Floats, rest: Floats) -> Floats:
    """Overwrite log densities with responsibilities, and return the mixture's log density.

    `rest` is the log density of the mixture's other parts, already weighted.
    """
    count, size = densities.shape
    largest, total = np.empty(size), np.empty(size)
    near, gaps = np.empty(size, np.int64), np.empty(size)
    for point in range(size):
        largest[point] = rest[point]
    for component in range(count):
        row, log_share = densities[component], math.log(max(shares[component], 1e-300))
        for point in range(size):
            row[point] += log_share
            largest[point] = max(largest[point], row[point])
    for point in range(size):
        total[point] = math.exp(max(rest[point] - largest[point], -50.0))
    for component in range(count):
        # Few components matter at any point. Listing those points first keeps the exponentials few.
        row, length = densities[component], 0
        for point in range(size):
            near[length], gaps[length] = point, row[point] - largest[point]
            length += row[point] - largest[point] > _NEGLIGIBLE_LOG
            row[point] = 0.0
        for index in range(length):
            row[near[index]] = math.exp(gaps[index])
            total[near[index]] += row[near[index]]
    for point in range(size):
        largest[point] += math.log(total[point])
        total[point] = 1 / total[point]
    for component in range(count):
        row = densities[component]
        for point in range(size):
            row[point] *= total[point]
    return largest


@kernel
def moments(points: Floats, weights: Floats, responsibilities: Floats) -> tuple[Floats, Floats, Floats]:
    """Each component's count, mean and covariance, the last with the count as divisor."""
    (width, size), count = points.shape, len(responsibilities)
    counts, means, covariances = np.empty(count), np.empty((count, width)), np.empty((count, width, width))
    members, masses, centred = np.empty(size, np.int64), np.empty(size), np.empty((width, size))
    weighted = np.empty(size)
    for component in range(count):
        length, total = 0, 0.0
        for point in range(size):
            members[length] = point
            length += responsibilities[component, point] > 0.0
        for member in range(length):
            masses[member] = weights[members[member]] * responsibilities[component, members[member]]
            total += masses[member]
        counts[component], total = total, max(total, 1e-300)
        for axis in range(width):
            values = centred[axis]
            for member in range(length):
                values[member] = points[axis, members[member]]
            mean = means[component, axis] = _dot(masses, values, length) / total
            for member in range(length):
                values[member] -= mean
                weighted[member] = masses[member] * values[member]
            for other in range(axis + 1):
                covariance = _dot(weighted, centred[other], length) / total
                covariances[component, axis, other] = covariances[component, other, axis] = covariance
    return counts, means, covariances


@kernel
def _dot(left: Floats, right: Floats, length: int) -> float:
    # Four running sums overlap their additions, in an order that is the same on every machine.
    first = second = third = fourth = 0.0
    for group in range(length // 4):
        first += left[4 * group] * right[4 * group]
        second += left[4 * group + 1] * right[4 * group + 1]
        third += left[4 * group + 2] * right[4 * group + 2]
        fourth += left[4 * group + 3] * right[4 * group + 3]
    for index in range(length - length % 4, length):
        first += left[index] * right[index]
    return (first + second) + (third + fourth)


@kernel
def disputes(responsibilities: Floats, weights: Floats) -> Floats:
    """For each pair of components, above the diagonal, the entropy of dividing their points between them."""
    count, size = responsibilities.shape
    entropies, claimants = np.zeros((count, count)), np.empty(count, np.int64)
    for point in range(size):
        claims = 0
        for second in range(count):
            later = responsibilities[second, point]
            if later > _NEGLIGIBLE_CLAIM:
                for claim in range(claims):
                    first = claimants[claim]
                    earlier = responsibilities[first, point]
                    entropy = earlier * math.log1p(later / earlier) + later * math.log1p(earlier / later)
                    entropies[first, second] += weights[point] * entropy
                claimants[claims] = second
                claims += 1
    return entropies


@kernel
def p_values(log_mixture: Floats, shares: Floats, peaks: Floats, ranks: Ints) -> Floats:
    """Equation (4), corrected: the mass of each weighted Gaussian below each level of log density, summed."""
    masses = np.zeros(len(log_mixture))
    for component in range(len(shares)):
        share, rank = shares[component], ranks[component]
        top = math.log(share) + peaks[component]
        for point in range(len(log_mixture)):
            # The chi-square survival function at 2 * drop, as its finite series for a whole rank.
            drop = top - log_mixture[point]
            if drop <= 0.0:
                masses[point] += share
            elif drop < 700.0:
                term, tail, order = math.exp(-drop), 0.0, 1.0
                if rank % 2:
                    term, tail, order = term * 2 * math.sqrt(drop / math.pi), math.erfc(math.sqrt(drop)), 1.5
                for step in range(rank // 2):
                    tail += term
                    term *= drop / (order + step)
                masses[point] += share * tail
    return masses


@kernel
def separations(means: Floats, covariances: Floats, limit: float) -> Floats:
    """Condensed Bhattacharyya distances, capped at `limit`."""
    count, width = means.shape
    distances, peaks = np.empty(count * (count - 1) // 2), shapes(covariances)[0]
    lower, average, whitened = np.empty((width, width)), np.empty((width, width)), np.empty(width)
    pair = 0
    for first in range(count):
        for second in range(first + 1, count):
            # One axis alone bounds the distance from below, which spares most pairs a factorisation.
            distance = 0.0
            for axis in range(width):
                gap = means[first, axis] - means[second, axis]
                spread = covariances[first, axis, axis] + covariances[second, axis, axis] + 2.0
                distance = max(distance, gap * gap / (4 * spread))
            if distance < limit:
                for axis in range(width):
                    for other in range(axis + 1):
                        average[axis, other] = (
                            covariances[first, axis, other] + covariances[second, axis, other]
                        ) / 2
                distance = max(0.0, (peaks[first] + peaks[second]) / 2 - factor(average, lower)[0])
                for axis in range(width):
                    gap = means[first, axis] - means[second, axis]
                    for other in range(axis):
                        gap -= lower[axis, other] * whitened[other]
                    whitened[axis] = gap / lower[axis, axis]
                    distance += whitened[axis] * whitened[axis] / 8
            distances[pair] = min(distance, limit)
            pair += 1
    return distances
