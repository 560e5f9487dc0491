"""What the detector needs to know about a kind of record. Flows and vectors each supply it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.findings import Pattern
from densewatch.scoring.baseline import Baseline
from densewatch.scoring.distances import Distances

Matcher: TypeAlias = Callable[[Array, Floats32], Bools]  # of records and their points


class Placed(NamedTuple):
    """Records as points on the baseline's axes."""

    points: Floats32
    distances: Distances
    groups: Ints  # a flow's service, or the family of a vector's nearest cell
    unseen_direction: Ints  # the rows that look new only because this partition has seen half of each flow


class Space(ABC):
    baseline: Baseline

    @abstractmethod
    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool, warm: bool) -> Placed:
        """Unless `learn`, it writes nothing, so that many threads may call it."""

    @abstractmethod
    def can_match(self, pattern: Pattern) -> bool: ...

    @abstractmethod
    def matcher(self, patterns: list[Pattern]) -> Matcher: ...

    def learn(  # noqa: B027
        self, points: Floats32, groups: Ints, labels: Array, fade: float, young: bool
    ) -> None:
        """Take note of a window that the baseline has learnt."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...
