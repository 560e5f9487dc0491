"""Gaussian mixtures of every size over a cluster's sites, each of which stands for many records."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline.graph import NARROWEST, NEIGHBOURS

MOST_COMPONENTS, EM_STEPS = 32, 4
# Principal axes: so many, and others that have this share of the first one's variance.
FEWEST_AXES, WEAKEST_AXIS = 3, 0.25
SLIGHT = 10  # a Gaussian this many times lighter than the heaviest only fits the tails of the others


class Mixture(NamedTuple):
    component_of: Ints  # for each site
    size: int
    likelihood: float  # its logarithm less the BIC's penalty, for each record of the whole data
    density_variance: float  # of the log density: d / 2 for a Gaussian, 1/2 for a band and 0 for a box
    kurtosis: float  # along each Gaussian's longest axis: 3 if Gaussian, 1.8 if flat


class _Gaussians(NamedTuple):
    weights: Floats
    means: Floats
    covariances: Floats
    log_volumes: Floats
    penalties: Floats


class Sample:
    """Sites on their principal axes. A Gaussian is a sum of their moments, so EM is two matrix products."""

    def __init__(self, points: Floats, variances: Floats, weights: Floats) -> None:
        self.weights, self.total = weights, float(weights.sum())
        centred = points - weights @ points / self.total
        _, sizes, axes = np.linalg.svd(centred * np.sqrt(weights / self.total)[:, None], full_matrices=False)
        strong = min(
            np.count_nonzero(sizes**2 > WEAKEST_AXIS * sizes[0] ** 2),
            len(points) // MOST_COMPONENTS,
            MOST_COMPONENTS // 2,
        )
        axes = axes[: max(strong, FEWEST_AXES)].T / sizes[0]
        self.points, self.variances = centred @ axes, variances @ axes**2 + NARROWEST**2
        self.width = axes.shape[1]
        products = self.points[:, :, None] * self.points[:, None] + self.variances[:, None] * np.eye(
            self.width
        )
        self.moments = np.column_stack([np.ones(len(points)), self.points, products.reshape(len(points), -1)])

    def mixtures(self, all_weight: float) -> Iterator[Mixture]:
        """From many Gaussians down to one, each time uniting the overlapping two that cost least to unite."""
        sums = (self._first_pieces() * self.weights) @ self.moments
        while True:
            for _ in range(EM_STEPS if len(sums) > 1 else 1):
                logs = self._log_densities(self._gaussians(sums))
                peaks = logs.max(axis=0)
                claims = np.exp(np.maximum(logs - peaks, -30))
                totals = claims.sum(axis=0)
                claims *= self.weights / totals
                sums = claims @ self.moments
            gaussians, densities = self._gaussians(sums), peaks + np.log(totals)
            yield Mixture(
                logs[SLIGHT * gaussians.weights > gaussians.weights.max()].argmax(axis=0),
                len(sums),
                (self.weights @ densities - gaussians.penalties.sum()) / all_weight,
                float(np.cov(densities, aweights=self.weights, ddof=0)),
                self._kurtosis(sums, claims),
            )
            if len(sums) == 1:
                return
            ones, others = np.nonzero(np.tri(len(sums), k=-1))
            shared = (claims @ claims.T)[ones, others] / np.minimum(sums[ones, 0], sums[others, 0])
            likeliest = np.argsort(-shared, kind="stable")[:MOST_COMPONENTS]
            ones, others = ones[likeliest], others[likeliest]
            costs = _costs(gaussians)
            pair = np.argmin(_costs(self._gaussians(sums[ones] + sums[others])) - costs[ones] - costs[others])
            sums[others[pair]] += sums[ones[pair]]
            sums = np.delete(sums, ones[pair], axis=0)

    def _first_pieces(self) -> Floats:
        """Which sites are in each piece, after halving the widest piece again and again."""
        pieces, widths = [np.arange(len(self.points))], [1.0]
        while len(pieces) < min(MOST_COMPONENTS, len(self.points) // NEIGHBOURS) and max(widths) > 0:
            members = pieces.pop(widest := int(np.argmax(widths)))
            del widths[widest]
            gaps = self._centred(members)
            upper = gaps @ np.linalg.eigh(gaps.T @ gaps)[1][:, -1] > 0
            for half in filter(len, (members[upper], members[~upper])):
                pieces.append(half)
                widths.append(float((self._centred(half) ** 2).sum()) * (len(half) < len(members)))
        claims = np.zeros((len(pieces), len(self.points)))
        for row, members in zip(claims, pieces, strict=True):
            row[members] = 1
        return claims

    def _centred(self, members: Ints) -> Floats:
        points, weights = self.points[members], self.weights[members]
        gaps: Floats = (points - weights @ points / weights.sum()) * np.sqrt(weights)[:, None]
        return gaps

    def _shapes(self, sums: Floats) -> tuple[Floats, Floats]:
        means = sums[:, 1:] / sums[:, :1]
        means, products = means[:, : self.width], means[:, self.width :].reshape(-1, self.width, self.width)
        return means, products - means[:, :, None] * means[:, None]

    def _gaussians(self, sums: Floats) -> _Gaussians:
        """Each is round, unless the BIC prefers its full covariance."""
        weights, width, (means, covariances) = sums[:, 0], self.width, self._shapes(sums)
        variances = np.einsum("kii->k", covariances) / width
        if_round, if_full = width * np.log(variances) / 2, np.linalg.slogdet(covariances)[1] / 2
        parameter = np.log(max(self.total, 2)) / 2
        extra = parameter * (width * (width + 1) / 2 - 1)
        full = weights * (if_round - if_full) > extra
        covariances[~full] = variances[~full, None, None] * np.eye(width)
        penalties = parameter * (width + 2) + extra * full
        return _Gaussians(weights, means, covariances, np.where(full, if_full, if_round), penalties)

    def _log_densities(self, gaussians: _Gaussians) -> Floats:
        """The mean over each site's records, up to a constant."""
        precisions = np.linalg.inv(gaussians.covariances)
        slopes = np.einsum("kij,kj->ki", precisions, gaussians.means)
        heights = (
            np.log(gaussians.weights / self.total)
            - gaussians.log_volumes
            - (slopes * gaussians.means).sum(axis=1) / 2
        )
        logs: Floats = (
            np.column_stack([heights, slopes, -precisions.reshape(len(slopes), -1) / 2]) @ self.moments.T
        )
        return logs

    def _kurtosis(self, sums: Floats, claims: Floats) -> float:
        means, covariances = self._shapes(sums)
        axes = np.linalg.eigh(covariances)[1][:, :, -1]
        squares, own = (
            (axes @ self.points.T - (axes * means).sum(axis=1)[:, None]) ** 2,
            axes**2 @ self.variances.T,
        )
        second = (claims * (squares + own)).sum(axis=1)
        fourth = (claims * (squares * (squares + 6 * own) + 2 * own * own)).sum(axis=1)  # a site is a disc
        return float(np.exp(sums[:, 0] @ np.log(fourth * sums[:, 0] / second**2) / self.total))


def _costs(gaussians: _Gaussians) -> Floats:
    """Of describing each Gaussian, and its records by it."""
    costs: Floats = (
        gaussians.weights * (gaussians.log_volumes - np.log(gaussians.weights)) + gaussians.penalties
    )
    return costs
