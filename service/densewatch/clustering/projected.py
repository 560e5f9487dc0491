"""HDDStream and HSDStream: DenStream with micro-clusters that prefer the axes along which they are tight."""

import math
from abc import abstractmethod
from numbers import Integral

import numpy as np

from densewatch.arrays import Floats, Ints
from densewatch.clustering.density import DensityModel
from densewatch.clustering.offline.model import PAPER_MU
from densewatch.clustering.offline.reachability import Preference, predecon
from densewatch.clustering.online.index import gather
from densewatch.clustering.online.kernel import Rules
from densewatch.clustering.online.subspaces import subspace_groups
from densewatch.clustering.summary import NOISE, MicroClusters

TIGHT_SHARE_OF_SPREAD = 0.35


class ProjectedModel(DensityModel):
    pi: int | None

    @abstractmethod
    def _given_tight_variance(self) -> float | None: ...

    @abstractmethod
    def _offline_weights(self) -> tuple[float, float]:
        """What PreDeCon multiplies a preferred axis by, and any other."""

    def check_params(self) -> None:
        super().check_params()
        self._require("pi", "a whole number from 0 up", above=-1, kind=Integral)

    def _own_rules(self, rules: Rules) -> Rules:
        most_preferred = math.inf if self.pi is None else float(self.pi)
        return rules._replace(projected=True, demotes=True, most_preferred=most_preferred)

    def _measures_spreads(self) -> bool:
        return self.epsilon is None or self._given_tight_variance() is None

    def _tight_variance(self) -> float:
        if (given := self._given_tight_variance()) is not None:
            return given
        varying = (self._spreads / self._scales())[self._spreads > 0]
        return TIGHT_SHARE_OF_SPREAD**2 * float(np.mean(varying**2)) if len(varying) else 0.0

    def _preference(self, tight_variance: float, total_weight: float) -> Preference:
        rules = self._sample_rules()
        burst_weight = rules.burst_share * total_weight
        return Preference(tight_variance, *self._offline_weights(), rules.most_preferred, burst_weight)

    def _initial_groups(self, X: Floats, epsilon: float) -> Ints:
        """PreDeCon's clusters, cut into pieces no wider than epsilon, which can go on taking records."""
        distinct, position, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
        preference = self._preference(self._tight_variance(), len(X))
        clusters = predecon(
            distinct, 0 * distinct, counts.astype(float), epsilon, self.mu or PAPER_MU, preference
        )
        clusters, groups = clusters[position.ravel()], np.full(len(X), NOISE)
        for cluster in range(clusters.max(initial=NOISE) + 1):
            members = np.flatnonzero(clusters == cluster)
            pieces = np.asarray(gather(X[members], epsilon, len(members)))
            groups[members] = pieces + groups.max() + 1
        return groups

    def _group_as_paper(self, micro: MicroClusters, epsilon: float, mu: float) -> Ints:
        preference = self._preference(
            float(np.median(np.asarray(micro.tight_variances))), micro.weights.sum()
        )
        scaled = micro.centers / micro.scales, micro.variances / micro.scales**2
        return predecon(*scaled, micro.weights, 2 * epsilon, mu, preference)


class HDDStream(ProjectedModel):
    """Projected stream clustering, with fading sums and PreDeCon.

    Distances along a micro-cluster's preferred axes are divided by `kappa`. That does not discount the other
    axes: for clusters hidden among uniform columns use HSDStream. See DenStream for the other arguments.

    Args:
        delta: An axis is preferred while the standard deviation along it is at most this. By default, about
            a third of the columns' spread.
        kappa: The weight that tells preferred axes apart.
        pi: The most preferred axes that a potential micro-cluster may have. By default, all of them.
    """

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        mu: float | None = None,
        beta: float | None = None,
        decay: float | None = None,
        stream_speed: float = 1000,
        delta: float | None = None,
        kappa: float = 2.0,
        pi: int | None = None,
        n_init: int = 1000,
        max_micro_clusters: int | None = None,
        standardize: bool = True,
        resolution: float | None = None,
    ) -> None:
        self.epsilon, self.mu, self.beta, self.decay, self.stream_speed = (
            epsilon,
            mu,
            beta,
            decay,
            stream_speed,
        )
        self.delta, self.kappa, self.pi, self.resolution = delta, kappa, pi, resolution
        self.n_init, self.max_micro_clusters, self.standardize = n_init, max_micro_clusters, standardize

    def check_params(self) -> None:
        super().check_params()
        for name in ("decay", "delta"):
            self._require(name, "a number above 0", above=0)
        self._require("stream_speed", "a number above 0", above=0, optional=False)
        self._require("kappa", "a number above 1", above=1, optional=False)

    def _pace(self) -> tuple[float | None, float]:
        return self.decay, self.stream_speed

    def _own_rules(self, rules: Rules) -> Rules:
        return super()._own_rules(rules)._replace(preferred_weight=1 / self.kappa)

    def _given_tight_variance(self) -> float | None:
        return None if self.delta is None else self.delta**2

    def _offline_weights(self) -> tuple[float, float]:
        return self.kappa, 1.0


class HSDStream(ProjectedModel):
    """Projected stream clustering with moving averages (arXiv:1510.03375).

    Axes that a micro-cluster does not prefer count for 1 / `rho`, so it finds clusters hidden among uniform
    columns. The definitions are reconstructed: docs/models.md says which. See DenStream for other arguments.

    Args:
        window: N. Each record multiplies every weight by 1 - 2 / (N + 1), and timestamps are ignored. By
            default weights fade as DenStream's do.
        xi: An axis is preferred while the variance along it is at most this.
        rho: How much more a preferred axis counts than another.
        pi: The most preferred axes that a potential micro-cluster may have. By default, all of them.
        burst_share: A micro-cluster with more than this share of all weight is exempt from `pi`.
    """

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        mu: float | None = None,
        beta: float | None = None,
        window: int | None = None,
        xi: float | None = None,
        rho: float = 100.0,
        pi: int | None = None,
        burst_share: float = 0.9,
        n_init: int = 1000,
        max_micro_clusters: int | None = None,
        standardize: bool = True,
        resolution: float | None = None,
    ) -> None:
        self.epsilon, self.mu, self.beta, self.window = epsilon, mu, beta, window
        self.resolution = resolution
        self.xi, self.rho, self.pi, self.burst_share = xi, rho, pi, burst_share
        self.n_init, self.max_micro_clusters, self.standardize = n_init, max_micro_clusters, standardize

    def check_params(self) -> None:
        self._require("window", "a whole number from 2 up", above=1, at_most=1e12, kind=Integral)
        super().check_params()
        self._require("xi", "a number above 0", above=0)
        self._require("rho", "a number above 1", above=1, optional=False)
        self._require("burst_share", "a number above 0 and at most 1", above=0, at_most=1, optional=False)

    def _pace(self) -> tuple[float | None, float]:
        # A moving average divided by its own weight is a faded mean, on a clock that ticks at each record.
        return (None, 1000) if self.window is None else (-math.log2(1 - 2 / (self.window + 1)), 1)

    def _learn(self, X: Floats, times: Floats | None) -> Ints:
        return super()._learn(X, times if self.window is None else None)

    def _own_rules(self, rules: Rules) -> Rules:
        rules = super()._own_rules(rules)
        if self.window is not None:
            rules = rules._replace(pruning_period=float(self.window), longest_idle=float(self.window))
        return rules._replace(
            loose_weight=1 / self.rho, burst_share=float(self.burst_share), keeps_preferences=True
        )

    def _given_tight_variance(self) -> float | None:
        return self.xi

    def _offline_weights(self) -> tuple[float, float]:
        return 1.0, 1 / self.rho

    def _seed_groups(self, X: Floats) -> Ints:
        return subspace_groups(X / self._scales(), self._tight_variance())
