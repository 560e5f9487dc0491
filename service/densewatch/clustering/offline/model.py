"""What DenStream, HDDStream and HSDStream share when asked: grouping micro-clusters, and placing records."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.base import StreamModel
from densewatch.clustering.offline import hierarchy, hysteresis
from densewatch.clustering.offline.landscape import Landscape
from densewatch.clustering.online import tuning
from densewatch.clustering.online.index import NOWHERE, Finder
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters

PAPER_MU = 10.0


class OfflineModel(StreamModel):
    epsilon: float | None
    mu: float | None
    resolution: float | None

    _locator: "_Locator | None" = None

    @abstractmethod
    def _axis_weights(self, micro: MicroClusters) -> Floats: ...

    @abstractmethod
    def _group_as_paper(self, micro: MicroClusters, epsilon: float, mu: float) -> Ints: ...

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        if not len(micro):
            return np.empty(0, np.int64)
        axis_weights = self._axis_weights(micro)
        if method == "paper":
            # A chosen epsilon is read off the micro-clusters, which may be pooled or from the past.
            radii = np.sqrt((axis_weights * micro.variances / micro.scales**2).sum(axis=1))
            epsilon = self.epsilon or max(
                float(np.quantile(radii, 0.95)), tuning.neighbour_distance(micro.centers / micro.scales)
            )
            mu = self.mu or (
                PAPER_MU if self.epsilon else float(np.quantile(micro.weights, 0.1)) * (1 - 1e-9)
            )
            return self._group_as_paper(micro, epsilon / granularity, mu)
        return hierarchy.group(self._landscape(micro, granularity), [granularity], self.mu)[0]

    def regroup(self, micro: MicroClusters, ancestors: Sequence[Ints]) -> Ints:
        # Without a resolution the finer reading breaks up uniform shapes, and they would never heal.
        if self.resolution is None or not len(micro):
            return super().regroup(micro, ancestors)
        readings = hierarchy.group(self._landscape(micro), hysteresis.GRANULARITIES, self.mu)
        return hysteresis.settle(readings[0], readings[1], micro.weights, ancestors)

    def _landscape(self, micro: MicroClusters, granularity: float = 1.0) -> Landscape:
        return Landscape.of(micro, self._axis_weights(micro), self.resolution or 0.0, granularity)

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        micro, locator = clustering.micro_clusters, self._locator
        if not len(micro):
            return np.full(len(X), NOISE)
        if locator is None or locator.micro is not micro:
            axis_weights = self._axis_weights(micro)
            reaches = np.maximum(self._landscape(micro).reaches(), self.epsilon or 0.0)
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
