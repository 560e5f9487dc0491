"""What every model shares: scikit-learn's conventions, stable cluster ids, saving and loading."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from densewatch import archive
from densewatch.arrays import Floats, Ints, State
from densewatch.clock import Clock
from densewatch.clustering.lineage import Event, Lineage
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.errors import StateError
from densewatch.jit import lean
from densewatch.versions import Format, known_fields

LARGEST_VALUE = 1e100  # sums of squares of anything larger overflow
_FORMAT = Format("model")


class StreamModel(ClusterMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A clusterer that learns from a stream.

    Notebooks call `partial_fit`, `predict` and `cluster`. The service validates its own input and keeps its
    own clock and lineage, so it calls `start`, `learn`, `group` and `locate`.
    """

    methods: ClassVar[tuple[str, ...]] = ("hierarchical", "paper")  # the first is the default
    n_features_in_: int
    n_seen_: int

    @abstractmethod
    def check_params(self) -> None:
        """Raise SettingsError, naming the setting and its rule, if a parameter is invalid."""

    @abstractmethod
    def _allocate(self, n_features: int) -> None:
        """Set up an empty model."""

    @abstractmethod
    def _learn(self, X: Floats, times: Floats | None) -> Ints: ...

    @abstractmethod
    def _micro_clusters(self) -> MicroClusters: ...

    @abstractmethod
    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        """Number the clusters among `micro` from 0, or NOISE. A granularity above 1 gives finer clusters.

        It changes nothing, and `micro` may be pooled from several models or come from the past.
        """

    def regroup(self, micro: MicroClusters, ancestors: Sequence[Ints]) -> Ints:
        """The default grouping, which may leave a close call as it was last tracked.

        `ancestors` holds each micro-cluster's tracked cluster, in one array for each model in the pool.
        """
        return self.group(micro, self.methods[0])

    @abstractmethod
    def locate(self, clustering: Clustering, X: Floats) -> Ints:
        """The label in `clustering` of each row, or NOISE. It changes nothing."""

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...

    @property
    @abstractmethod
    def warming_up(self) -> bool:
        """Whether the model is still collecting the records that it starts from."""

    def _believed_step(self) -> float:
        """How far one timestamp may run ahead of its neighbours and still move the clock."""
        return 0.0

    def start(self, n_features: int) -> None:
        """Forget everything and expect rows of this width."""
        self.check_params()
        self.n_features_in_, self.n_seen_ = n_features, 0
        self._allocate(n_features)
        self._clock = Clock(window=5, tolerance=self._believed_step())
        self._lineage = Lineage()
        self._answers: dict[tuple[str, float], Clustering] = {}
        self._last_batch: Floats | None = None

    def learn(self, X: Floats, times: Floats | None = None) -> Ints:
        """Learn finite, C-ordered rows at times that never fall, or by record count without times.

        Returns the id of the micro-cluster that took each row, or NOISE where none has yet.
        """
        self._answers.clear()
        taken_by = self._learn(X, times)
        self.n_seen_ += len(X)
        return taken_by

    def partial_fit(self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None) -> Self:
        """Learn more rows. `timestamps` are numbers, or dates, which count in seconds."""
        started = self.__sklearn_is_fitted__()
        rows = self._rows(X, reset=not started)
        times = None if timestamps is None else _seconds(timestamps, len(rows))
        if not started:
            self.start(rows.shape[1])
        self._feed(rows, times)
        self._last_batch = rows
        return self

    def _feed(self, rows: Floats, times: Floats | None) -> None:
        self.learn(rows, None if times is None else self._clock.advance(times).elapsed)

    def fit(self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the rows in order."""
        self.__dict__.pop("n_seen_", None)
        return self.partial_fit(X, timestamps=timestamps)

    def predict(self, X: ArrayLike) -> Ints:
        """The stable id of each row's cluster, or -1 for noise."""
        if not self.__sklearn_is_fitted__():
            return np.full(np.shape(X)[0], NOISE)
        return self.locate(self.cluster(), self._rows(X, reset=False))

    def micro_clusters(self) -> MicroClusters:
        """The potential micro-clusters now."""
        return self._micro_clusters() if self.__sklearn_is_fitted__() else MicroClusters.empty()

    def cluster(self, method: str | None = None, granularity: float = 1.0) -> Clustering:
        """Group the micro-clusters. Only the default method and granularity record events."""
        request = (method or self.methods[0], granularity)
        if request[0] not in self.methods:
            raise ValueError(f"method must be one of {', '.join(self.methods)}, not {method!r}")
        if not 0 < granularity < np.inf:
            raise ValueError(f"granularity must be above 0, not {granularity}")
        if not self.__sklearn_is_fitted__():
            return Clustering(self.micro_clusters(), np.empty(0, np.int64))
        if request not in self._answers:
            micro = self._micro_clusters()
            groups = self.group(micro, *request) if len(micro) else np.empty(0, np.int64)
            if request == (self.methods[0], 1.0):
                labels = self._lineage.track(
                    micro, groups, self._clock.calendar, self.n_seen_, draft=self.warming_up
                )
            else:
                labels = self._lineage.name(micro, groups)
            self._answers[request] = Clustering(micro, labels)
        return self._answers[request]

    def events(self) -> list[Event]:
        """Births, deaths, merges and splits, as seen each time the model clustered or predicted."""
        self.cluster()
        return list(self._lineage.events) if self.__sklearn_is_fitted__() else []

    @property
    def n_clusters_(self) -> int:
        return len(self.cluster())

    @property
    def labels_(self) -> Ints:
        """The clusters of the rows last given to `fit` or `partial_fit`."""
        if getattr(self, "_last_batch", None) is None:
            raise AttributeError("labels_ is set by fit and partial_fit")
        return self.locate(self.cluster(), np.asarray(self._last_batch))

    def state(self) -> State:
        """Everything needed to continue this stream. It may share memory with the live model."""
        state: State = {"model": type(self).__name__, "params": self.get_params()}
        if self.__sklearn_is_fitted__():
            state["learnt"] = {
                "width": self.n_features_in_,
                "names": list(getattr(self, "feature_names_in_", ())),
                "seen": self.n_seen_,
                "clock": self._clock.state(),
                "lineage": self._lineage.state(),
                "model": self._state(),
            }
        return _FORMAT.stamp(state)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = _FORMAT.upgrade(state)
        if state.get("model") != cls.__name__:
            raise StateError(f"this state holds a {state.get('model')}, not a {cls.__name__}")
        model = cls(**known_fields(cls, state["params"]))
        if learnt := state.get("learnt"):
            model.start(learnt["width"])
            model.n_seen_ = learnt["seen"]
            if learnt["names"]:
                model.feature_names_in_ = np.array(learnt["names"], dtype=object)
            model._clock.restore(learnt["clock"])
            model._lineage.restore(learnt["lineage"])
            model._restore(learnt["model"])
        return model

    def save(self, path: str | PathLike[str]) -> None:
        archive.write_atomically(Path(path), archive.pack(self.state()))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.from_state(archive.unpack(Path(path).read_bytes()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_seen_")

    def _rows(self, X: Any, *, reset: bool) -> Floats:
        # scikit-learn's validation costs more than learning a small batch, so plain arrays skip it.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size
        if plain and reset:
            self.__dict__.pop("feature_names_in_", None)
        elif not plain or X.shape[1] != self.n_features_in_:
            X = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_min_samples=0, ensure_all_finite=False
            )
        rows: Floats = np.require(X, requirements=["C", "W"])
        if not _in_range(rows.ravel()):
            raise ValueError(
                f"X contains NaN, infinity or a value beyond {LARGEST_VALUE:g}; nothing was learnt"
            )
        return rows


@lean
def _in_range(values: Floats) -> bool:
    count = 0  # counting, unlike stopping at the first fault, compiles to vector instructions
    for position in range(len(values)):
        count += abs(values[position]) <= LARGEST_VALUE
    return count == len(values)


def _seconds(timestamps: ArrayLike, count: int) -> Floats:
    times = np.asarray(timestamps)
    if times.dtype == object and count and hasattr(times.flat[0], "timestamp"):
        times = np.array([moment.timestamp() for moment in times.flat])
    elif times.dtype.kind == "M":
        times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if times.shape not in ((), (count,)):
        raise ValueError(f"timestamps must be one value or one per row ({count}), not shape {times.shape}")
    return np.full(count, times, dtype=np.float64)
