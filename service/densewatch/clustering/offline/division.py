"""Divides a cluster that is a mixture of Gaussians, which may overlap with no bottleneck between them.

Any shape can be covered with Gaussians, so a good fit proves little. But the pieces of a ring or a band are
flat along their length, where real Gaussians taper, and a skewed cluster needs only one once it is unskewed.
"""

import math
from functools import cached_property

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline.constants import Constants
from densewatch.clustering.offline.graph import MOST_EVIDENCE, NEIGHBOURS, Sites
from densewatch.clustering.offline.mixtures import MOST_COMPONENTS, Mixture, Sample

POLE = 0.9  # how far a column's short tail may go towards the pole of its logarithm


class Candidate:
    """A cluster's mixtures, from many Gaussians down to one."""

    def __init__(self, points: Floats, variances: Floats, weights: Floats, all_weight: float) -> None:
        self._sites, self._all_weight = (points, variances, weights), all_weight
        self.mixtures = list(Sample(*self._sites).mixtures(all_weight))

    @cached_property
    def unskewed(self) -> list[Mixture]:
        """With each column through the logarithm that makes a shifted log-normal of its skewness Gaussian."""
        points, variances, weights = self._sites
        shares = weights / weights.sum()
        gaps = points - shares @ points
        deviations = np.sqrt(shares @ (gaps**2 + variances)) + 1e-100
        scores = gaps / deviations
        bends = 2 * np.sinh(np.arcsinh(shares @ scores**3 / 2) / 3)
        bends = np.copysign(abs(bends) + 1e-9, bends)
        bends /= np.maximum(-(bends * scores).min(axis=0) / POLE, 1)
        points, variances = (
            deviations * np.log1p(bends * scores) / bends,
            variances / (1 + bends * scores) ** 2,
        )
        return list(Sample(points, variances, weights).mixtures(self._all_weight))

    def division(self, granularity: float, constants: Constants) -> Mixture | None:
        """The fewest tapering Gaussians that describe the cluster, if that is more than one."""
        price = constants.component_price / granularity**2

        def worth(mixture: Mixture) -> float:
            return mixture.likelihood - price * math.log(mixture.size)

        # Among many mixtures some taper by chance, so the closest or the worthiest must be one of them.
        closest = max(self.mixtures, key=lambda mixture: mixture.likelihood)
        kurtosis = max(closest.kurtosis, max(self.mixtures, key=worth).kurtosis)
        if closest.density_variance <= 0.5 or kurtosis <= constants.least_kurtosis:
            return None
        best = max((each for each in self.mixtures if each.kurtosis > constants.least_kurtosis), key=worth)
        # It must beat one Gaussian, even a flat one, and at a lower granularity by more.
        gain = best.likelihood - self.mixtures[-1].likelihood
        if best.size == 1 or gain <= (price - constants.component_price) * math.log(best.size):
            return None
        if self.mixtures[-1].kurtosis > constants.least_kurtosis:
            plain = max(self.unskewed, key=worth)
            if plain.size == 1 and plain.kurtosis > constants.skewed_kurtosis:
                return None
        return best


def candidates(sites: Sites, groups: Ints) -> dict[int, Candidate]:
    """The clusters that are large enough to hold two Gaussians."""
    weights, found = sites.weights * min(MOST_EVIDENCE / sites.weights.sum(), 1), {}
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        large = len(members) >= 2 * NEIGHBOURS and MOST_COMPONENTS * weights[members].sum() > weights.sum()
        if large and _is_continuous(points := sites.points[members]):
            found[group] = Candidate(points, sites.variances[members], weights[members], weights.sum())
    return found


def divide(groups: Ints, found: dict[int, Candidate], granularity: float, constants: Constants) -> Ints:
    groups = groups.copy()
    for group, candidate in found.items():
        if mixture := candidate.division(granularity, constants):
            parts = np.unique(mixture.component_of, return_inverse=True)[1]
            groups[groups == group] = np.where(parts, groups.max() + parts, group)
    return groups


def _is_continuous(points: Floats) -> bool:
    """Not if most columns mostly repeat one value, around which a Gaussian could narrow without end."""
    ordered, quarter = np.sort(points, axis=0), len(points) // 4
    return bool(2 * np.sum(ordered[quarter] < ordered[-1 - quarter]) > np.sum(ordered[0] < ordered[-1]))
