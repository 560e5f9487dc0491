"""The units in which a mixture is fitted: multiples of the finest detail that it resolves on each axis."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats
from densewatch.clustering.gmm import kernels
from densewatch.clustering.gmm.gaussians import Gaussians

FARTHEST = 1e50  # so that squared distances stay finite
FENCE_EXTENTS = 20.0  # the background ends here, so that one wild value cannot thin it to nothing
SMALLEST_SCALE = 1e-140  # so that its square stays above zero
# A column's spread is measured across this share of its values at a time, so it is that of a typical cluster
# however far apart the clusters lie. For one Gaussian the factor makes it about a standard deviation.
SPREAD_SHARE, SPREAD_FACTOR = 0.05, 6.5
# An axis with this many distinct values may be a rounded measurement. With fewer, they are categories.
LATTICE_VALUES = 6


@dataclass(frozen=True, slots=True)
class Units:
    origin: Floats
    scales: Floats

    def points(self, rows: Floats) -> Floats:
        """Rows as the (d, n) array that the kernels take."""
        return np.ascontiguousarray(np.clip((rows - self.origin) / self.scales, -FARTHEST, FARTHEST).T)

    def scaled(self, gaussians: Gaussians) -> Gaussians:
        deviations = np.sqrt(gaussians.covariances.diagonal(axis1=1, axis2=2))
        scales = np.maximum(self.scales, deviations / FARTHEST)
        covariances = gaussians.covariances / (scales[:, :, None] * scales[:, None, :])
        return Gaussians(gaussians.counts, self.points(gaussians.means).T.copy(), covariances)

    def unscaled(self, gaussians: Gaussians) -> Gaussians:
        covariances = gaussians.covariances * np.outer(self.scales, self.scales)
        return Gaussians(gaussians.counts, gaussians.means * self.scales + self.origin, covariances)


class ColumnStatistics(NamedTuple):
    """Robust statistics of each column of a window."""

    medians: Floats
    extents: Floats  # a typical distance from the median among the values that differ from it; 0 if none do
    spreads: Floats  # 0 if the column is constant
    steps: Floats  # a typical small gap between distinct values; 0 if they are few

    @classmethod
    def of(cls, rows: Floats) -> "ColumnStatistics":
        ordered = np.sort(np.ascontiguousarray(rows.T))
        medians = ordered[:, len(rows) // 2]
        gaps, lag = np.diff(ordered, prepend=ordered[:, :1]), math.ceil(SPREAD_SHARE * len(rows))
        return cls(
            medians,
            _positive_quantile(np.abs(ordered - medians[:, None]), 0.75),
            SPREAD_FACTOR * _positive_quantile(np.maximum(np.roll(ordered, -lag, axis=1) - ordered, 0), 0.5),
            np.where(np.count_nonzero(gaps, axis=1) >= LATTICE_VALUES - 1, _positive_quantile(gaps, 0.25), 0),
        )

    def scales(self, spreads: Floats, resolution: float) -> Floats:
        """A Gaussian narrower than half a step would sit on one rounded value and beat any honest fit."""
        size = np.abs(self.medians)
        unit = np.where(spreads > 0, spreads, np.where(size > 0, size, 1.0))
        floor = np.maximum(1e-13 * size, SMALLEST_SCALE)
        scales: Floats = np.maximum(np.maximum(resolution * unit, self.steps / 2), floor)
        return scales


def _positive_quantile(values: Floats, quantile: float) -> Floats:
    positive = np.count_nonzero(values, axis=1)
    places = values.shape[1] - 1 - ((1 - quantile) * positive).astype(np.int64)
    quantiles: Floats = np.sort(values)[np.arange(len(values)), places]
    return quantiles


def background(points: Floats, extents: Floats, paused: Floats) -> float:
    """The log density of noise spread evenly over the window's box.

    It equals a Gaussian's along an axis that is constant, or that the axes before it determine. But
    noise would fill the axes that are constant only for now, as in a flood: `paused` holds their widths.
    """
    fence = FENCE_EXTENTS * extents[:, None]
    inside, everyone = np.clip(points, -fence, fence), np.ones((1, points.shape[1]))
    lower = np.empty((len(points), len(points)))
    kernels.factor(Gaussians.of(inside, everyone[0], everyone).covariances[0], lower)
    widths = np.append(np.ptp(inside, axis=1)[lower.diagonal() > 1], paused)
    excess = float(np.maximum(np.log(widths) - kernels.LOG_SQRT_2PI, 0.0).sum())
    # Identical rows are a cluster, so the background must never tie with a Gaussian at a single point.
    return -len(points) * kernels.LOG_SQRT_2PI - max(excess, 2.0)
