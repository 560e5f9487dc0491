"""DenStream, after Cao, Ester, Qian and Zhou (2006)."""

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.density import DensityModel
from densewatch.clustering.offline.reachability import dbscan
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.summary import NOISE, MicroClusters
from densewatch.jit import kernel


class DenStream(DensityModel):
    """Clusters of any shape in a stream with noise, from micro-clusters whose weights fade.

    With no arguments everything comes from the data and follows it. Given `epsilon`, the model is the
    paper's, in the caller's units, and `mu` and `beta` default to the paper's 10 and 0.2.

    Args:
        epsilon: The largest radius of a micro-cluster.
        mu: The weight of a core micro-cluster, and the least weight of a cluster.
        beta: A micro-cluster heavier than `beta * mu` is potential; a lighter one is an outlier.
        decay: Weights halve every `1 / decay` units of time. By default they halve in 4,000 records, or in
            5 minutes of timestamps if that is longer.
        stream_speed: Records in a unit of time, when they have no timestamps.
        n_init: Records to start from. Queries before then answer from the records so far.
        max_micro_clusters: The hard budget: by default 1,000, or 20,000 given `epsilon`.
        standardize: Without `epsilon`, measure each column in units of its own spread.
        resolution: Differences well below this, in units of `micro_clusters().scales`, divide no cluster.
        reassign: Pass a pruned micro-cluster's overlap to its neighbour, as in the paper's section 5.

    >>> X = np.random.default_rng(0).normal(size=(3000, 2)) + np.tile([[0, 0], [9, 9]], (1500, 1))
    >>> DenStream().partial_fit(X).n_clusters_
    2
    """

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        mu: float | None = None,
        beta: float | None = None,
        decay: float | None = None,
        stream_speed: float = 1000,
        n_init: int = 1000,
        max_micro_clusters: int | None = None,
        standardize: bool = True,
        resolution: float | None = None,
        reassign: bool = False,
    ) -> None:
        self.epsilon, self.mu, self.beta, self.resolution = epsilon, mu, beta, resolution
        self.decay, self.stream_speed, self.n_init = decay, stream_speed, n_init
        self.max_micro_clusters, self.standardize, self.reassign = max_micro_clusters, standardize, reassign

    def check_params(self) -> None:
        super().check_params()
        self._require("decay", "a number above 0", above=0)
        self._require("stream_speed", "a number above 0", above=0, optional=False)

    def _pace(self) -> tuple[float | None, float]:
        return self.decay, self.stream_speed

    def _own_rules(self, rules: Rules) -> Rules:
        return rules._replace(reassigns=bool(self.reassign))

    def _initial_groups(self, X: Floats, epsilon: float) -> Ints:
        return _dense_balls(X, float(epsilon), float(self._fixed_least_weight() or 0))

    def _group_as_paper(self, micro: MicroClusters, epsilon: float, mu: float) -> Ints:
        return dbscan(micro.centers / micro.scales, micro.weights, 2 * epsilon, mu)


@kernel
def _dense_balls(X: Floats, epsilon: float, least: float) -> Ints:
    """One pass in which a record with more than `least` free records within epsilon takes them all."""
    free, width = X.shape
    # The first `free` places of these hold the free records, laid out so that distances vectorise.
    members, columns, squares = np.empty(free, np.int64), np.empty((width, free)), np.empty(free)
    groups, count = np.empty(free, np.int64), 0
    for row in range(len(X)):
        groups[row], members[row] = NOISE, row
        for axis in range(width):
            columns[axis, row] = X[row, axis]
    for row in range(len(X)):
        if groups[row] != NOISE:
            continue
        for place in range(free):
            squares[place] = 0.0
        for axis in range(width):
            value = X[row, axis]
            for place in range(free):
                squares[place] += (columns[axis, place] - value) ** 2
        size = 0
        for place in range(free):
            size += squares[place] <= epsilon**2
        if size > least:
            for place in range(free - 1, -1, -1):
                if squares[place] <= epsilon**2:
                    free -= 1
                    groups[members[place]], members[place] = count, members[free]
                    for axis in range(width):
                        columns[axis, place] = columns[axis, free]
            count += 1
    return groups
