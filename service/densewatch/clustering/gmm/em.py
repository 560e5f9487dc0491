"""Expectation-maximisation, on a whole window or on the part of it that one component owns."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats
from densewatch.clustering.gmm import kernels
from densewatch.clustering.gmm.gaussians import Gaussians
from densewatch.jit import kernel


class WeightedPoints(NamedTuple):
    """Weighted points, with the log density of whatever competes with the Gaussians being fitted to them."""

    points: Floats
    weights: Floats
    rival: Floats


class Fit(NamedTuple):
    gaussians: Gaussians
    responsibilities: Floats
    log_mixture: Floats
    log_likelihood: float


def fit(sample: WeightedPoints, start: Gaussians, steps: int, tolerance: float, least: float) -> Fit:
    """Run EM until a step gains less than `tolerance`. The rival takes the share that the Gaussians leave.

    A Gaussian with fewer than `least` members keeps its shape, since they cannot determine one.
    """
    counts, means, covariances = start.counts.copy(), start.means.copy(), start.covariances.copy()
    outcome = _iterate(*sample, counts, means, covariances, steps, tolerance, float(least))
    return Fit(Gaussians(counts, means, covariances), *outcome)


@kernel
def _iterate(
    points: Floats,
    weights: Floats,
    rival: Floats,
    counts: Floats,
    means: Floats,
    covariances: Floats,
    steps: int,
    tolerance: float,
    least: float,
) -> tuple[Floats, Floats, float]:
    (width, size), count = points.shape, len(counts)
    shares, rest, total = np.empty(count), np.empty(size), 0.0
    for point in range(size):
        total += weights[point]
    previous = -np.inf
    while True:
        members = 0.0
        for component in range(count):
            members += counts[component]
        # The rival is always granted a record, or it could never win back a share that it had lost.
        left = max(total - members, 1.0)
        for component in range(count):
            shares[component] = counts[component] / (members + left)
        log_left = np.log(left / (members + left))
        for point in range(size):
            rest[point] = rival[point] + log_left
        responsibilities = kernels.log_densities(points, means, covariances)
        log_mixture = kernels.posteriors(responsibilities, shares, rest)
        likelihood = 0.0
        for point in range(size):
            likelihood += weights[point] * log_mixture[point]
        if steps == 0 or likelihood - previous < tolerance:
            return responsibilities, log_mixture, likelihood
        steps, previous = steps - 1, likelihood
        new_counts, new_means, new_covariances = kernels.moments(points, weights, responsibilities)
        for component in range(count):
            counts[component] = new_counts[component]
            if counts[component] >= least:
                for axis in range(width):
                    means[component, axis] = new_means[component, axis]
                    for other in range(width):
                        covariances[component, axis, other] = new_covariances[component, axis, other]
