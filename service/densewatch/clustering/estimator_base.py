"""What the estimators add to an engine: checked input, a clock, stable cluster ids, a lock, and files."""

import threading
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from densewatch import archive
from densewatch.arrays import Floats, Ints, State
from densewatch.clock import Clock
from densewatch.clustering.engine import MODEL_FORMAT, Engine, stored_parameters
from densewatch.clustering.lineage import Event, Lineage
from densewatch.clustering.parameters import Parameters
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.errors import StateError
from densewatch.jit import lean

LARGEST_VALUE = 1e100  # sums of squares of anything larger overflow
_LEARNT = ("_engine", "_clock", "_lineage", "_answers", "_last_batch", "_last_labels", "_spare", "_mutex")

AnEngine = TypeVar("AnEngine", bound=Engine)


class StreamEstimator(ClusterMixin, BaseEstimator, Parameters, Generic[AnEngine]):  # type: ignore[misc]
    """A clusterer that learns from a stream. Threads may share it: they take turns."""

    _engine_type: type[AnEngine]
    _engine: AnEngine
    _last_batch: Floats | None = None  # a copy, since labels are worked out only if they are asked for
    _last_labels: Ints | None = None
    _spare: Floats | None = None  # the copy before, to be written over: fresh memory costs more than copying

    def fit(self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None) -> Self:
        """Forget everything, then learn the rows in order."""
        with self._lock:
            self._learn(*self._begin(X, timestamps, afresh=True))
        return self

    def partial_fit(self, X: ArrayLike, y: object = None, timestamps: ArrayLike | None = None) -> Self:
        """Learn more rows. `timestamps` are numbers, or dates, which count in seconds."""
        with self._lock:
            self._learn(*self._begin(X, timestamps, afresh=False))
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """The stable id of each row's cluster, or -1 for noise."""
        with self._lock:
            if not self.__sklearn_is_fitted__():
                return np.full(np.shape(X)[0], NOISE)
            engine, clustering, rows = self._engine, self.cluster(), self._rows(X, reset=False)
        return engine.locate(clustering, rows)

    def micro_clusters(self) -> MicroClusters:
        """The micro-clusters that clusters are now formed from."""
        with self._lock:
            return self._engine.micro_clusters() if self.__sklearn_is_fitted__() else MicroClusters.empty()

    def cluster(self, method: str | None = None, granularity: float = 1.0) -> Clustering:
        """Group the micro-clusters. Only the default method and granularity record events."""
        request = (method or Engine.methods[0], granularity)
        if request[0] not in Engine.methods:
            raise ValueError(f"method must be one of {', '.join(Engine.methods)}, not {method!r}")
        if not 0 < granularity < np.inf:
            raise ValueError(f"granularity must be above 0, not {granularity}")
        with self._lock:
            if not self.__sklearn_is_fitted__():
                return Clustering(self.micro_clusters(), np.empty(0, np.int64))
            if request not in self._answers:
                micro = self._engine.micro_clusters()
                groups = self._engine.group(micro, *request)
                if request == (Engine.methods[0], 1.0):
                    moment = self._clock.calendar, self.n_seen_
                    labels = self._lineage.track(micro, groups, *moment, draft=self.warming_up)
                else:
                    labels = self._lineage.name(micro, groups)
                self._answers[request] = Clustering(micro, labels)
            return self._answers[request]

    def group(self, micro: MicroClusters, method: str, granularity: float = 1.0) -> Ints:
        """Number the clusters among any micro-clusters, such as several models' pooled."""
        return self._engine_type(self).group(micro, method, granularity)

    def locate(self, clustering: Clustering, X: ArrayLike) -> Ints:
        """Like `predict`, for the answer of any call to `cluster`."""
        return self._engine.locate(clustering, self._rows(X, reset=False))

    def events(self) -> list[Event]:
        """Births, deaths, merges and splits, as seen each time the model clustered or predicted."""
        with self._lock:
            self.cluster()
            return list(self._lineage.events) if self.__sklearn_is_fitted__() else []

    @property
    def warming_up(self) -> bool:
        """Whether the model is still collecting the records that it starts from."""
        return not self.__sklearn_is_fitted__() or self._engine.warming_up

    @property
    def n_seen_(self) -> int:
        return self._engine.n_seen_

    @property
    def n_clusters_(self) -> int:
        return len(self.cluster())

    @property
    def labels_(self) -> Ints:
        """The clusters of the rows last given to `fit` or `partial_fit`."""
        with self._lock:
            if self._last_batch is not None:
                self._last_labels = self._engine.locate(self.cluster(), self._last_batch)
                self._last_batch = None
            if self._last_labels is None:
                raise AttributeError("labels_ is set by fit and partial_fit")
            return self._last_labels

    def state(self) -> State:
        """Everything needed to continue this stream. It may share memory with the live model."""
        with self._lock:
            if not self.__sklearn_is_fitted__():
                return stored_parameters(self)
            state = self._engine.state()
            state["learnt"] |= {
                "names": list(getattr(self, "feature_names_in_", ())),
                "clock": self._clock.state(),
                "lineage": self._lineage.state(),
            }
            return state

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = MODEL_FORMAT.upgrade(state)
        if state.get("model") != cls.model_name:
            raise StateError(f"this state holds a {state.get('model')}, not a {cls.model_name}")
        model = cls.from_dict(state["params"])
        model._restore(state)
        return model

    def save(self, path: str | PathLike[str]) -> None:
        with self._lock:
            archive.write_atomically(Path(path), archive.pack(self.state()))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls.from_state(archive.unpack(Path(path).read_bytes()))

    def __getstate__(self) -> dict[str, Any]:
        # Bytes, because the kernels need arrays that are writable, aligned and shared as they were made.
        with self._lock:
            plain = {name: value for name, value in vars(self).items() if name not in _LEARNT}
            if not self.__sklearn_is_fitted__():
                return plain
            state, labels = self.state(), self._last_labels
            if self._last_batch is not None:
                # Clustering records events, so a copy does it.
                twin = self.from_state(archive.unpack(archive.pack(state)))
                labels = twin._engine.locate(twin.cluster(), self._last_batch)
            return plain | {"_packed": archive.pack(state | {"labels": labels})}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        if packed := self.__dict__.pop("_packed", None):
            state = MODEL_FORMAT.upgrade(archive.unpack(packed))
            self._restore(state)
            self._last_labels = state["labels"]

    def __sklearn_is_fitted__(self) -> bool:
        return "_engine" in vars(self)

    @property
    def _lock(self) -> "threading.RLock":
        # scikit-learn lets a constructor set parameters only. `setdefault` is atomic.
        lock: threading.RLock = self.__dict__.get("_mutex") or self.__dict__.setdefault(
            "_mutex", threading.RLock()
        )
        return lock

    def _start(self, n_features: int) -> None:
        engine = self._engine_type(self)
        engine.start(n_features)
        self._engine, self.n_features_in_ = engine, n_features
        self._clock, self._lineage = Clock(window=5, tolerance=self._clock_tolerance()), Lineage()
        self._answers: dict[tuple[str, float], Clustering] = {}

    def _restore(self, state: State) -> None:
        if learnt := state.get("learnt"):
            self._start(learnt["width"])
            self._engine.restore(state)
            self._clock.restore(learnt["clock"])
            self._lineage.restore(learnt["lineage"])
            if learnt["names"]:
                self.feature_names_in_ = np.array(learnt["names"], dtype=object)

    def _clock_tolerance(self) -> float:
        """How far one timestamp may run ahead of its neighbours and still move the clock."""
        return 0.0

    def _begin(
        self, X: ArrayLike, timestamps: ArrayLike | None, *, afresh: bool
    ) -> tuple[Floats, Floats | None]:
        """Check a batch, and make ready to learn it."""
        reset = afresh or not self.__sklearn_is_fitted__()
        rows = self._rows(X, reset=reset, fewest=int(afresh), copy=True)
        times = None if timestamps is None else _seconds(timestamps, len(rows))
        if reset:
            self._start(rows.shape[1])
        self._answers.clear()
        reusable = self._last_batch is not None and self._last_batch.shape == rows.shape
        self._spare, self._last_batch, self._last_labels = self._last_batch if reusable else None, rows, None
        return rows, times

    def _learn(self, rows: Floats, times: Floats | None) -> None:
        self._engine.learn(rows, self._elapsed(times))

    def _elapsed(self, times: Floats | None) -> Floats | None:
        return None if times is None else self._clock.advance(times).elapsed

    def _rows(self, X: Any, *, reset: bool, fewest: int = 0, copy: bool = False) -> Floats:
        # scikit-learn's validation costs more than learning a small batch, so plain arrays skip it.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size
        if plain and reset:
            self.__dict__.pop("feature_names_in_", None)
        elif not plain or X.shape[1] != self.n_features_in_:
            X = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_min_samples=fewest, ensure_all_finite=False
            )
        given: Floats = np.require(X, requirements=["C", "W"])
        rows = given
        if copy:
            rows = (
                self._spare if self._spare is not None and self._spare.shape == X.shape else np.empty(X.shape)
            )
        if not _in_range(given.reshape(-1), rows.reshape(-1), copy):
            raise ValueError(
                f"X contains NaN, infinity or a value beyond {LARGEST_VALUE:g}; nothing was learnt"
            )
        return rows


@lean
def _in_range(values: Floats, copy: Floats, copying: bool) -> bool:
    count = 0  # counting, unlike stopping at the first fault, compiles to vector instructions
    for position in range(len(values)):
        if copying:
            copy[position] = values[position]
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
