"""Groups micro-clusters by either method, and places records among them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.offline import division, hysteresis, noise
from densewatch.clustering.offline.bottlenecks import join_basins, steadiest
from densewatch.clustering.offline.constants import FITTED
from densewatch.clustering.offline.graph import MOST_SITES, NARROWEST, Graph, Sites
from densewatch.clustering.offline.reachability import Preference, dbscan, predecon
from densewatch.clustering.online.index import NOWHERE, Finder
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.parameters import PAPER_MU, MicroClusterParameters
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters


class OfflineStep:
    def __init__(self, parameters: MicroClusterParameters, rules: Rules) -> None:
        """Of the `rules`, it reads only those that the parameters fix."""
        self._parameters, self._rules = parameters, rules
        self._locator: _Locator | None = None
        self._last_graph: tuple[MicroClusters, Graph] | None = None  # for `locate`, which often follows

    def preference(self, tight_variance: float, total_weight: float) -> Preference:
        weights = self._parameters.variant().predecon_weights or (1.0, 1.0)
        rules = self._rules
        return Preference(tight_variance, *weights, rules.most_preferred, rules.burst_share * total_weight)

    def _axis_weights(self, micro: MicroClusters) -> Floats:
        if micro.preferred is None:
            return np.ones_like(micro.centers)
        return np.where(micro.preferred, self._rules.preferred_weight, self._rules.loose_weight)

    def _spacing(self, micro: MicroClusters) -> float:
        """In place of a chosen epsilon, since the micro-clusters may be pooled or from the past."""
        graph = self._graph(micro)
        return float(np.median(np.maximum(graph.bandwidths, graph.sites.radii))) * graph.sites.unit / 2**0.5

    def _group_as_paper(self, micro: MicroClusters, epsilon: float, mu: float) -> Ints:
        points = micro.centers / micro.scales
        if micro.tight_variances is None:
            return dbscan(points, micro.weights, 2 * epsilon, mu)
        preference = self.preference(float(np.median(micro.tight_variances)), micro.weights.sum())
        return predecon(points, micro.variances / micro.scales**2, micro.weights, 2 * epsilon, mu, preference)

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        if not len(micro):
            return np.empty(0, np.int64)
        granularity = min(max(granularity, 1e-6), 1e6)
        if method == "paper":
            epsilon = self._parameters.epsilon or self._spacing(micro)
            mu = self._parameters.mu or (PAPER_MU if self._parameters.epsilon else 0.0)
            return self._group_as_paper(micro, epsilon / granularity, mu)
        graph = self._graph(micro, granularity)
        if self._parameters.resolution is not None:
            return self._readings(graph, [granularity])[0]
        factor, labels = steadiest(graph if granularity == 1 else self._graph(micro), FITTED)
        if granularity != 1:
            labels = join_basins(graph, [factor * granularity], FITTED)[0]
        groups = noise.without_noise(graph, labels, granularity, self._parameters.mu, FITTED)
        # Lumps that were just joined stay so. Nor are Gaussians sought at a given scale, or on loose axes.
        if factor >= 1 and self._parameters.epsilon is None and not self._rules.projected:
            groups = division.divide(groups, division.candidates(graph.sites, groups), granularity, FITTED)
        return groups[graph.sites.site_of]

    def regroup(self, micro: MicroClusters, ancestors: Sequence[Ints]) -> Ints:
        # Without a resolution the finer reading breaks up uniform shapes, and they would never heal.
        if self._parameters.resolution is None or not len(micro):
            return self.group(micro, "hierarchical")
        fine, coarse = self._readings(self._graph(micro), hysteresis.GRANULARITIES)
        return hysteresis.settle(fine, coarse, micro.weights, ancestors)

    def _readings(self, graph: Graph, granularities: Sequence[float]) -> list[Ints]:
        joined, mu = join_basins(graph, granularities, FITTED), self._parameters.mu
        return [
            noise.without_noise(graph, labels, granularity, mu, FITTED)[graph.sites.site_of]
            for labels, granularity in zip(joined, granularities, strict=True)
        ]

    def _graph(self, micro: MicroClusters, zoom: float = 1.0) -> Graph:
        """Below a `zoom` of 1, fewer sites and wider links join what lies far apart."""
        sites = Sites.of(micro, self._axis_weights(micro), math.ceil(MOST_SITES * min(zoom, 1) ** 2))
        resolution = (self._parameters.resolution or self._parameters.epsilon or 0.0) / zoom / sites.unit
        graph = Graph.of(sites, min(math.hypot(resolution, NARROWEST / min(zoom, 1) ** 4), 1e24), FITTED)
        if zoom == 1:
            # All the distances would be most of a model's memory, and `locate` needs none of them.
            self._last_graph = micro, graph._replace(sites=sites._replace(squares=sites.squares[:0].copy()))
        return graph

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        micro, locator = clustering.micro_clusters, self._locator
        if not len(micro):
            return np.full(len(X), NOISE)
        if locator is None or locator.clustering is not clustering:
            axis_weights = self._axis_weights(micro)
            last = self._last_graph
            graph = last[1] if last and last[0] is micro else self._graph(micro)
            labels = np.empty(len(graph.basins), np.int64)
            labels[graph.sites.site_of] = clustering.labels
            reaches = np.maximum(
                noise.reaches(graph, labels, FITTED)[graph.sites.site_of], self._parameters.epsilon or 0.0
            )
            locator = self._locator = _Locator(
                clustering, Finder(micro.centers, axis_weights, micro.scales), reaches
            )
        slots, squares = locator.find(X, float(locator.reaches.max()))
        within = (slots != NOWHERE) & (squares <= locator.reaches[slots] ** 2)
        return np.where(within, clustering.labels[slots], NOISE)


class _Locator(NamedTuple):
    clustering: Clustering
    find: Finder
    reaches: Floats
