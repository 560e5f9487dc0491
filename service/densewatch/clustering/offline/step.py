"""Groups micro-clusters by either method, and places records among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline import hierarchy, hysteresis
from densewatch.clustering.offline.landscape import Landscape
from densewatch.clustering.offline.reachability import Preference, dbscan, predecon
from densewatch.clustering.online import tuning
from densewatch.clustering.online.index import NOWHERE, Finder
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.parameters import PAPER_MU, MicroClusterParameters
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters


class OfflineStep:
    def __init__(self, parameters: MicroClusterParameters, rules: Rules) -> None:
        """Of the `rules`, it reads only those that the parameters fix."""
        self._parameters, self._rules = parameters, rules
        self._locator: _Locator | None = None

    def preference(self, tight_variance: float, total_weight: float) -> Preference:
        weights = self._parameters.variant().predecon_weights or (1.0, 1.0)
        rules = self._rules
        return Preference(tight_variance, *weights, rules.most_preferred, rules.burst_share * total_weight)

    def _axis_weights(self, micro: MicroClusters) -> Floats:
        if micro.preferred is None:
            return np.ones_like(micro.centers)
        return np.where(micro.preferred, self._rules.preferred_weight, self._rules.loose_weight)

    def _group_as_paper(self, micro: MicroClusters, epsilon: float, mu: float) -> Ints:
        points = micro.centers / micro.scales
        if micro.tight_variances is None:
            return dbscan(points, micro.weights, 2 * epsilon, mu)
        preference = self.preference(float(np.median(micro.tight_variances)), micro.weights.sum())
        return predecon(points, micro.variances / micro.scales**2, micro.weights, 2 * epsilon, mu, preference)

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        if not len(micro):
            return np.empty(0, np.int64)
        axis_weights = self._axis_weights(micro)
        if method == "paper":
            # A chosen epsilon is read off the micro-clusters, which may be pooled or from the past.
            radii = np.sqrt((axis_weights * micro.variances / micro.scales**2).sum(axis=1))
            epsilon = self._parameters.epsilon or max(
                float(np.quantile(radii, 0.95)), tuning.neighbour_distance(micro.centers / micro.scales)
            )
            mu = self._parameters.mu or (
                PAPER_MU if self._parameters.epsilon else float(np.quantile(micro.weights, 0.1)) * (1 - 1e-9)
            )
            return self._group_as_paper(micro, epsilon / granularity, mu)
        return hierarchy.group(self._landscape(micro, granularity), [granularity], self._parameters.mu)[0]

    def regroup(self, micro: MicroClusters, ancestors: Sequence[Ints]) -> Ints:
        # Without a resolution the finer reading breaks up uniform shapes, and they would never heal.
        if self._parameters.resolution is None or not len(micro):
            return self.group(micro, "hierarchical")
        readings = hierarchy.group(self._landscape(micro), hysteresis.GRANULARITIES, self._parameters.mu)
        return hysteresis.settle(readings[0], readings[1], micro.weights, ancestors)

    def _landscape(self, micro: MicroClusters, granularity: float = 1.0) -> Landscape:
        return Landscape.of(micro, self._axis_weights(micro), self._parameters.resolution or 0.0, granularity)

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        micro, locator = clustering.micro_clusters, self._locator
        if not len(micro):
            return np.full(len(X), NOISE)
        if locator is None or locator.micro is not micro:
            axis_weights = self._axis_weights(micro)
            reaches = np.maximum(self._landscape(micro).reaches(), self._parameters.epsilon or 0.0)
            locator = self._locator = _Locator(
                micro, Finder(micro.centers, axis_weights, micro.scales), reaches
            )
        slots, squares = locator.find(X, float(locator.reaches.max()))
        within = (slots != NOWHERE) & (squares <= locator.reaches[slots] ** 2)
        return np.where(within, clustering.labels[slots], NOISE)


class _Locator(NamedTuple):
    micro: MicroClusters
    find: Finder
    reaches: Floats
