"""HybridGMM: cuts a stream into windows, and answers from the mixture of the last one."""

from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering import discoveries
from densewatch.clustering.base import StreamModel
from densewatch.clustering.gmm.memory import Memory, Rules
from densewatch.clustering.gmm.mixture import Judge, Mixture
from densewatch.clustering.summary import Clustering, MicroClusters
from densewatch.errors import SettingsError

# Components within this Bhattacharyya distance are one cluster. Two equal Gaussians at 0.5 have one mode.
REACH = {"hierarchical": 0.5, "paper": 0.125}


class HybridGMM(StreamModel):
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

    def __init__(
        self,
        fdr: float = 0.1,
        fade: float = 0.9,
        window: int | None = None,
        *,
        standardize: bool = True,
        resolution: float = 0.01,
        min_cluster_size: int | None = None,
        max_components: int = 64,
    ) -> None:
        self.fdr, self.fade, self.window = fdr, fade, window
        self.standardize, self.resolution = standardize, resolution
        self.min_cluster_size, self.max_components = min_cluster_size, max_components

    def check_params(self) -> None:
        for name in ("fdr", "resolution"):
            if not (isinstance(value := getattr(self, name), Real) and 0 < float(value) < 1):
                raise SettingsError(f"{name} must be above 0 and below 1, not {value!r}")
        if not (isinstance(self.fade, Real) and 0 <= self.fade <= 1):
            raise SettingsError(f"fade must be from 0 to 1, not {self.fade!r}")
        for name, least in (("window", 1), ("min_cluster_size", 2), ("max_components", 1)):
            if (value := getattr(self, name)) is None and name != "max_components":
                continue
            if not (isinstance(value, Integral) and int(value) >= least):
                raise SettingsError(f"{name} must be a whole number of at least {least}, not {value!r}")

    @property
    def warming_up(self) -> bool:
        return not self.__sklearn_is_fitted__() or self._memory.records == 0

    @property
    def threshold_(self) -> float:
        """The p-value at or below which a record is noise, as set by the last window."""
        return self._threshold

    def p_values(self, X: ArrayLike) -> Floats:
        """For each row, the chance that a member of the mixture lies where it is less dense."""
        if not len(micro := self.micro_clusters()):
            return np.zeros(np.shape(X)[0])
        return _p_values(micro, self._rows(X, reset=False))

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        if not len(micro):
            return np.empty(0, np.int64)
        return Mixture(micro).groups(REACH[method] / np.clip(granularity, 1e-6, 1e6) ** 2)

    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        return Judge(clustering.micro_clusters, clustering.labels, self._threshold)(X)

    def _allocate(self, n_features: int) -> None:
        # Until a window has set one, the threshold is that of a lone outlier among a thousand records.
        self._adopt(Memory.empty(n_features), self.fdr / 1000)
        self._context = np.empty((0, n_features))
        self._open: list[Floats] = []
        self._open_size = 0

    def _adopt(self, memory: Memory, threshold: float) -> None:
        self._memory, self._threshold = memory, threshold
        self._judge = Judge(memory.micro_clusters(), memory.ids, threshold)

    def _pieces(self, size: int) -> Iterator[slice]:
        """Cut the next rows where windows end."""
        step = self.window or size
        ends = [*range(max(step - self._open_size, 1), size, step), size] if size else []
        return map(slice, [0, *ends], ends)

    def _feed(self, rows: Floats, times: Floats | None) -> None:
        # Tracking at each window's end makes ids and events the same whenever the user asks for them.
        for piece in self._pieces(len(rows)):
            super()._feed(rows[piece], None if times is None else times[piece])
            if not self._open:
                self.cluster()

    def _learn(self, X: Floats, times: Floats | None) -> Ints:
        taken_by = np.empty(len(X), np.int64)
        for piece in self._pieces(len(X)):
            rows = X[piece]
            if self.window is None:
                self._close(rows)
            # With a window size, the rows are judged before it closes, as they would be in smaller batches.
            taken_by[piece] = self._judge(rows)
            if self.window is not None:
                self._open.append(rows.copy())
                self._open_size += len(rows)
                if self._open_size >= self.window:
                    self._close(np.concatenate(self._open))
                    self._open, self._open_size = [], 0
        return taken_by

    def _close(self, window: Floats) -> None:
        least = self.min_cluster_size or max(10, 2 * (self.n_features_in_ + 1))
        rules = Rules(self.fade, self.standardize, self.resolution, least, self.max_components)
        # A small window is judged together with the rows before it.
        rows = np.concatenate([self._context, window])[-max(rules.enough, len(window)) :]
        memory, threshold = self._memory.after(rows, len(window), rules), self._threshold
        if len(memory.ids):
            threshold = discoveries.threshold(_p_values(memory.micro_clusters(), rows), self.fdr)
        self._adopt(memory, threshold)
        self._context = rows[-rules.enough :].copy()

    def _micro_clusters(self) -> MicroClusters:
        return self._memory.micro_clusters()

    def _state(self) -> State:
        return {
            "mixture": self._memory.state(),
            "threshold": self._threshold,
            "context": self._context,
            "open_window": np.concatenate([self._context[:0], *self._open]),
        }

    def _restore(self, state: State) -> None:
        self._adopt(Memory.from_state(state["mixture"]), state["threshold"])
        self._context, self._open_size = state["context"], len(state["open_window"])
        self._open = [state["open_window"]] if self._open_size else []


def _p_values(micro: MicroClusters, rows: Floats) -> Floats:
    mixture = Mixture(micro)
    return mixture.p_values(mixture.evaluate(rows)[1])
