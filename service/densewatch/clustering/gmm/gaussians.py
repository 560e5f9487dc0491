"""Sets of weighted Gaussians, and the operations on their moments."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from densewatch.arrays import Bools, Floats, Ints
from densewatch.clustering.gmm import kernels


@dataclass(frozen=True, slots=True)
class Gaussians:
    counts: Floats  # (k,)
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d), as measured: the floor is applied where they are used

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.empty(0), np.empty((0, width)), np.empty((0, width, width)))

    @classmethod
    def of(cls, points: Floats, weights: Floats, responsibilities: Floats) -> Self:
        return cls(*kernels.moments(points, weights, responsibilities))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, chosen: Ints | Bools | list[int]) -> "Gaussians":
        return Gaussians(self.counts[chosen], self.means[chosen], self.covariances[chosen])

    def joined(self, *others: "Gaussians") -> "Gaussians":
        parts = (self, *others)
        return Gaussians(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.covariances for part in parts]),
        )

    def replaced(self, places: Ints, others: "Gaussians", where: Bools) -> "Gaussians":
        """These, with each of the others put in its place where that is wanted."""
        choice = np.arange(len(self))
        choice[places[where]] = len(self) + np.flatnonzero(where)
        return self.joined(others)[choice]

    def with_counts(self, counts: Floats) -> "Gaussians":
        return Gaussians(counts, self.means, self.covariances)

    def uncorrelated(self) -> "Gaussians":
        return Gaussians(self.counts, self.means, self.covariances * np.eye(self.means.shape[1]))

    def pooled(self, other: "Gaussians") -> "Gaussians":
        """The moments of each Gaussian together with its counterpart: equations (8) to (10), made stable."""
        counts = self.counts + other.counts
        share = (other.counts / np.maximum(counts, 1e-300))[:, None]
        gap = other.means - self.means
        between = (share * (1 - share) * gap)[:, :, None] * gap[:, None, :]
        within = (1 - share[:, :, None]) * self.covariances + share[:, :, None] * other.covariances
        return Gaussians(counts, self.means + share * gap, within + between)

    def shapes(self) -> tuple[Floats, Ints]:
        """Each one's log density at its mean, and its degrees of freedom."""
        peaks, ranks = kernels.shapes(self.covariances)
        return peaks, np.maximum(np.ceil(ranks - 0.05), 1).astype(np.int64)

    def mean_log_densities(self) -> Floats:
        """Each one's mean log density over the members that gave it its moments."""
        peaks, ranks = kernels.shapes(self.covariances)
        return peaks - ranks / 2

    def log_densities(self, points: Floats) -> Floats:
        return kernels.log_densities(points, self.means, self.covariances)

    def prices(self, records: float) -> Floats:
        """The log-likelihood that each must add to lower the BIC, equation (2). Flat directions are free.

        Correlations never cost more than they gain, since a diagonal covariance would be the better model.
        """
        peaks, ranks = self.shapes()
        parameter, width = np.log(max(records, 2)) / 2, self.means.shape[1]
        variances = np.maximum(self.covariances.diagonal(axis1=1, axis2=2), 1.0)
        gains = self.counts * (peaks + width * kernels.LOG_SQRT_2PI + np.log(variances).sum(axis=1) / 2)
        prices: Floats = parameter * (1 + width + ranks) + np.minimum(
            parameter * ranks * (ranks - 1) / 2, gains
        )
        return prices
