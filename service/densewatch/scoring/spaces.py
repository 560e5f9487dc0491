"""What the detector needs to know about a kind of record. Flows and vectors each supply it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.findings import Kind, Pattern, Standout, Traffic
from densewatch.scoring.baseline import Baseline, Measures
from densewatch.scoring.evidence import Case, Evidence
from densewatch.scoring.surges import Surges


class Placed(NamedTuple):
    """Records as points on the baseline's axes."""

    points: Floats32
    roles: Array  # `context.ROLES` for flows; unused for vectors

    def part(self, rows: Ints) -> "Placed":
        return Placed(self.points[rows], self.roles.take(rows))


class Blame(NamedTuple):
    """For each unusual record, the fields of `evidence.Clues` that depend on its kind."""

    subjects: Ints  # positive, for a surge's subject is -1 minus its group
    weights: Floats
    marks: Ints
    tallies: Floats


class Account(NamedTuple):
    """The fields of a finding that depend on the kind of its records."""

    kind: Kind
    keys: tuple[str, ...]
    pattern: Pattern
    standouts: tuple[Standout, ...]
    records: list[dict[str, Any]]  # of the first samples
    traffic: Traffic | None


class Space(ABC):
    baseline: Baseline
    surges: Surges
    evidence: Evidence

    @abstractmethod
    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool) -> Placed: ...

    @abstractmethod
    def groups(self, placed: Placed, nearest: Ints) -> Ints:
        """The group in which each record could surge."""

    @abstractmethod
    def owners(self, placed: Placed) -> Ints:
        """The client, server and service of each record, for `Acceptances.cover`."""

    @abstractmethod
    def looks_known(self, placed: Placed, measures: Measures, unusual: Bools) -> Bools:
        """Which records are of a known kind, however many there are of them."""

    @abstractmethod
    def blame(self, records: Array, placed: Placed, usual: Floats32, gaps: Floats, age: float) -> Blame:
        """What unusual records are evidence of, given their nearest cells and the baseline's seconds."""

    @abstractmethod
    def account(self, case: Case) -> Account: ...

    @abstractmethod
    def bounds(self, pattern: Pattern) -> tuple[Floats, Floats, tuple[int, int]]:
        """See `acceptance.Bounds`."""

    @abstractmethod
    def surge_groups(self, pattern: Pattern) -> Ints: ...

    def excuse(self, placed: Placed) -> Ints:
        """The rows that only look new because this partition has seen a part of the stream.

        Their points are changed to what they may teach.
        """
        return np.empty(0, np.int64)

    def learn(  # noqa: B027
        self, points: Floats32, groups: Ints, ordinary: Bools, excused: Bools, fade: float, trusting: bool
    ) -> None:
        """Take note of a window's ordinary and excused records."""

    def state(self) -> State:
        return {name: getattr(self, name).state() for name in ("baseline", "surges", "evidence")}

    def restore(self, state: State) -> None:
        for name in ("baseline", "surges", "evidence"):
            getattr(self, name).restore(state[name])

    def surge_standout(self, case: Case, feature: str, per: float = 1.0) -> Standout:
        level, usual = self.surges.levels(-1 - case.subject)
        return Standout(feature, round(level * per), round(usual * per))
