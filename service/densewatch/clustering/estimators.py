"""The library's four models, as scikit-learn estimators."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from densewatch.arrays import Floats
from densewatch.clustering.estimator_base import StreamEstimator
from densewatch.clustering.gmm.engine import MixtureEngine
from densewatch.clustering.micro_engine import Assignments, MicroClusterEngine
from densewatch.clustering.parameters import (
    DenStreamParameters,
    HDDStreamParameters,
    HSDStreamParameters,
    HybridGMMParameters,
)


class MicroClusterEstimator(StreamEstimator[MicroClusterEngine]):
    _engine_type = MicroClusterEngine

    def fit(self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the rows.

        They are a table, in which order means nothing and no row is old, unless `timestamps`, `epsilon`,
        `decay` or `window` describe a stream.
        """
        with self._lock:
            rows, times = self._begin(X, timestamps, afresh=True)
            if times is None and self._engine.chooses_everything:
                self._engine.learn_table(rows)
            else:
                self._learn(rows, times)
        return self

    def assign(self, X: ArrayLike, timestamps: ArrayLike | None = None) -> Assignments:
        """Like `partial_fit`, but report each row's micro-cluster and distance."""
        with self._lock:
            rows, times = self._begin(X, timestamps, afresh=False)
            return self._engine.assign(rows, self._elapsed(times))

    @property
    def epsilon_(self) -> float:
        """Epsilon now, in units of `micro_clusters().scales`."""
        with self._lock:
            return self._engine.epsilon

    @property
    def n_outlier_micro_clusters_(self) -> int:
        with self._lock:
            return self._engine.count_outliers()

    def _clock_tolerance(self) -> float:
        return self._engine.longest_believed_step


class DenStream(MicroClusterEstimator, DenStreamParameters):
    """Clusters of any shape in a stream with noise, from micro-clusters whose weights fade.

    With no arguments everything comes from the data and follows it. Given `epsilon`, the model is the
    paper's, in the caller's units, and `mu` and `beta` default to the paper's 10 and 0.2.

    Args:
        epsilon: The largest radius of a micro-cluster.
        mu: The weight of a core micro-cluster, which a cluster must exceed.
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


class HDDStream(MicroClusterEstimator, HDDStreamParameters):
    """Projected stream clustering, with fading sums and PreDeCon.

    Given `epsilon`, distances along a micro-cluster's preferred axes are divided by `kappa`. Without it they
    count `kappa` times as much as the others, as in PreDeCon, which finds clusters hidden among uniform
    columns. See DenStream for the other arguments.

    Args:
        delta: An axis is preferred while the standard deviation along it is at most this. By default, about
            a third of the columns' spread.
        kappa: The weight that tells preferred axes apart: by default 100, or 2 given `epsilon`.
        pi: The most preferred axes that a potential micro-cluster may have. By default, all of them.
    """


class HSDStream(MicroClusterEstimator, HSDStreamParameters):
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


class HybridGMM(StreamEstimator[MixtureEngine], HybridGMMParameters):
    """A Gaussian mixture that follows a stream window by window, and tests each record for being noise.

    It follows "Hybrid data stream clustering by controlling decision error": DBSCAN proposes clusters, EM
    with merges and splits chosen by BIC fits them, and their moments fade. The components are its
    micro-clusters.

    Parameters
    ----------
    fdr : The share of true cluster members that is tolerated among the records called noise.
    fade : How much of its weight the past keeps at each window.
    window : Records in a window. With None, each call of `partial_fit` is one window.
    standardize : Whether each column's unit is its own spread. If False, it is 1.
    resolution : The least standard deviation of a component, in those units.
    min_cluster_size : Records of one window that a new component needs. By default 2 (d + 1), or 10 if more.
    max_components : The most components that are kept.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (500, 2)), rng.normal(10, 1, (500, 2))])
    >>> model = HybridGMM(fdr=0.01).partial_fit(X)
    >>> model.n_clusters_, int(model.predict([[30.0, -20.0]])[0])
    (2, -1)
    """

    _engine_type = MixtureEngine

    @property
    def threshold_(self) -> float:
        """The p-value at or below which a record is noise, as set by the last window."""
        return self._engine.threshold

    def p_values(self, X: ArrayLike) -> Floats:
        """For each row, the chance that a member of the mixture lies where it is less dense."""
        if not len(micro := self.micro_clusters()):
            return np.zeros(np.shape(X)[0])
        return self._engine.p_values(micro, self._rows(X, reset=False))

    def _learn(self, rows: Floats, times: Floats | None) -> None:
        # Tracking at each window's end makes ids and events the same whenever the user asks for them.
        for piece in self._engine.pieces(len(rows)):
            super()._learn(rows[piece], None if times is None else times[piece])
            self._answers.clear()
            if self._engine.between_windows:
                self.cluster()
