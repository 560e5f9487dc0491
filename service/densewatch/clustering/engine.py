"""What the service and the estimators ask of a model. It trusts its input, and keeps no cluster ids."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering.parameters import Parameters
from densewatch.clustering.summary import Clustering, MicroClusters
from densewatch.errors import StateError
from densewatch.versions import Format

MODEL_FORMAT = Format("model")


class Engine(ABC):
    """One thread at a time may use it."""

    methods: ClassVar[tuple[str, ...]] = ("hierarchical", "paper")  # the first is the default
    parameter_types: ClassVar[tuple[type[Parameters], ...]]
    n_features_in_: int
    n_seen_: int

    def __init__(self, parameters: Parameters) -> None:
        parameters.check_params()
        self.parameters = parameters

    def start(self, n_features: int) -> None:
        """Forget everything and expect rows of this width."""
        self.n_features_in_, self.n_seen_ = n_features, 0

    @abstractmethod
    def learn(self, X: Floats, times: Floats | None = None) -> Ints:
        """Learn finite, C-ordered rows at times that never fall, or by record count without times.

        Returns the id of the micro-cluster that took each row, or NOISE where none has yet.
        """

    @property
    @abstractmethod
    def warming_up(self) -> bool:
        """Whether the model is still collecting the records that it starts from."""

    @abstractmethod
    def micro_clusters(self) -> MicroClusters: ...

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

    def state(self) -> State:
        """Everything needed to continue this stream. It may share memory with the live model."""
        learnt = {"width": self.n_features_in_, "seen": self.n_seen_, "model": self._state()}
        return stored_parameters(self.parameters) | {"learnt": learnt}

    def restore(self, state: State) -> None:
        self.start(state["learnt"]["width"])
        self.n_seen_ = state["learnt"]["seen"]
        self._restore(state["learnt"]["model"])

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = MODEL_FORMAT.upgrade(state)
        types = {kind.model_name: kind for kind in cls.parameter_types}
        if state.get("model") not in types:
            raise StateError(f"this state holds a {state.get('model')}, not a {' or '.join(types)}")
        engine = cls(types[state["model"]].from_dict(state["params"]))
        engine.restore(state)
        return engine


def stored_parameters(parameters: Parameters) -> State:
    """The state of a model that has learnt nothing."""
    return MODEL_FORMAT.stamp({"model": parameters.model_name, "params": parameters.as_dict()})
