"""A table of micro-clusters and its index, kept in step."""

from typing import Any

import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State
from densewatch.clustering.online import kernel
from densewatch.clustering.online.index import NOWHERE, Finder, new_index
from densewatch.clustering.online.kernel import (
    FADED_TO,
    FOUNDED,
    NEXT_PRUNING,
    SIZE,
    TOTAL_WEIGHT,
    Rules,
    Workspace,
)
from densewatch.clustering.online.table import Rows

FIRST_CAPACITY = 64
NEAR = 1.5  # epsilons


class Store:
    """Holds at most `budget` micro-clusters, and takes memory only as it fills."""

    def __init__(self, rules: Rules, scales: Floats, tight_variance: float, budget: int) -> None:
        self.rules, self.scales, self.tight_variance, self.budget = rules, scales, tight_variance, budget
        self._counts, self._readings = np.zeros(2, np.int64), np.array([0.0, rules.pruning_period, 0.0])
        self._allocate(min(FIRST_CAPACITY, budget))
        self._reindex()

    def __len__(self) -> int:
        return int(self._counts[SIZE])

    @property
    def rows(self) -> Rows:
        """A view, with weights as of the last fading."""
        return self._table.rows.take(slice(len(self)))

    @property
    def founded(self) -> int:
        """How many records have fitted no micro-cluster."""
        return int(self._counts[FOUNDED])

    def fading(self, time: float) -> float:
        """What a stored weight must be multiplied by to hold at `time`."""
        return float(np.exp2(-self.rules.decay * (time - self._readings[FADED_TO])))

    def axis_weights(self, rows: Rows) -> Floats:
        return np.where(self.preferred(rows), self.rules.preferred_weight, self.rules.loose_weight)

    def preferred(self, rows: Rows) -> Bools:
        return rows.variances <= self._table.tight_variances

    def near_settled(self, X: Floats) -> Bools:
        """Which records lie in or just outside a potential micro-cluster whose shape is known."""
        settled = self.rows.take(self.rows.potential & (self.rows.weights >= kernel.SETTLED_WEIGHT))
        if not len(settled.ids):
            return np.zeros(len(X), np.bool_)
        find = Finder(settled.centers, self.axis_weights(settled), self.scales)
        near: Bools = find(X, NEAR * self.rules.epsilon)[0] != NOWHERE
        return near

    def begin(self, rows: Rows, time: float) -> None:
        """Start from micro-clusters whose weights hold at `time`."""
        self._readings[:] = time, time + self.rules.pruning_period, rows.weights.sum()
        self.replace(rows)

    def learn(
        self, done: int, X: Floats, times: Floats, positions: Ints, taken_by: Ints, distances: Floats
    ) -> int:
        """Merge rows from `done` on, filling the last two arrays. Stops at the end or at the budget."""
        while done < len(X) and len(self) < self.budget:
            if len(self) == len(self._table.rows.ids):
                self.replace(self.rows)
            rest: list[Any] = [column[done:] for column in (X, times, positions, taken_by, distances)]
            done += kernel.learn(self._table, self._index, self.rules, *rest)
        return done

    def prune(self, time: float) -> None:
        """Bring the weights to `time`, and drop the micro-clusters that have faded."""
        kernel.tidy(self._table, self._index, self.rules, time, False)

    def drop(self, slots: Ints) -> None:
        self._table.rows.weights[slots] = kernel.DROPPED
        kernel.tidy(self._table, self._index, self.rules, kernel.NEVER, False)

    def replace(self, rows: Rows) -> None:
        size = len(rows.ids)
        if size >= len(self._table.rows.ids) < self.budget:
            self._allocate(min(2 * size, self.budget))
        for column, values in zip(self._table.rows, rows, strict=True):
            column[:size] = values
        self._counts[SIZE] = size
        self._reindex()

    def rescale(self, scales: Floats, tight_variance: float) -> None:
        if tight_variance != self.tight_variance or (scales != self.scales).any():
            self.scales, self.tight_variance = scales, tight_variance
            self._reindex()

    def _reindex(self) -> None:
        self._table.inverse_scales[:] = 1 / self.scales
        self._table.tight_variances[:] = self.tight_variance * self.scales**2
        kernel.tidy(self._table, self._index, self.rules, kernel.NEVER, True)

    def _allocate(self, capacity: int) -> None:
        width = len(self.scales)
        self._table = Workspace(
            Rows.empty(capacity, width), self._counts, self._readings, *np.zeros((5, width))
        )
        self._index = new_index(capacity, width, min(self.rules.preferred_weight, self.rules.loose_weight))

    def state(self) -> State:
        return {
            "micro_clusters": self.rows._asdict(),
            "founded": self.founded,
            "faded_to": self._readings[FADED_TO],
            "next_pruning": self._readings[NEXT_PRUNING],
            "total_weight": self._readings[TOTAL_WEIGHT],
        }

    def restore(self, state: State) -> None:
        self._counts[FOUNDED] = state["founded"]
        self._readings[:] = state["faded_to"], state["next_pruning"], state["total_weight"]
        self.replace(Rows(**state["micro_clusters"]))
