"""A few real flows from each micro-cluster, so that clusters can be described in the user's units."""

import numpy as np

from densewatch.arrays import Array, Ints, State
from densewatch.clustering.summary import NOISE
from densewatch.records import FLOW

UNTRACKED_KEPT = 512
LONGEST_BACKLOG = 1024


class Exemplars:
    """Keeps the latest flow in each of a micro-cluster's `places`, which flows fill in turn.

    Those of tracked micro-clusters always stay; of the rest, only the most recent. That makes the contents
    independent of when the backlog is folded in, and so of batch sizes.
    """

    def __init__(self, places: int) -> None:
        self._places = places
        self._keys, self._flows = np.empty(0, np.int64), np.empty(0, FLOW)  # oldest first
        self._tracked = np.empty(0, np.int64)
        self._backlog: list[tuple[Ints, Array]] = []
        self._backlog_size = 0

    def add(self, micro_ids: Ints, flows: Array, first_position: int) -> None:
        turns = np.arange(first_position, first_position + len(flows)) % self._places
        self._backlog.append((micro_ids * self._places + turns, flows))
        self._backlog_size += len(flows)
        # A slice would keep its whole batch in memory.
        if self._backlog_size > LONGEST_BACKLOG:
            self._fold()
        else:
            self._backlog[-1] = (self._backlog[-1][0], flows.copy())

    def retain(self, tracked_ids: Ints) -> None:
        self._fold()
        self._tracked = tracked_ids
        self._fold()

    def current(self) -> tuple[Ints, Array]:
        """Each kept flow's micro-cluster id, and the flows."""
        if self._backlog:
            self._fold()
        return self._keys // self._places, self._flows

    def state(self) -> State:
        self.current()
        return {"keys": self._keys, "flows": self._flows, "tracked": self._tracked}

    def restore(self, state: State) -> None:
        self._keys, self._flows, self._tracked = state["keys"], state["flows"], state["tracked"]

    def _fold(self) -> None:
        keys = np.concatenate([self._keys, *(keys for keys, _ in self._backlog)])
        # As plain bytes, rows are copied whole instead of field by field.
        rows = np.concatenate(
            [flows.view(f"V{FLOW.itemsize}") for flows in (self._flows, *(f for _, f in self._backlog))]
        )
        latest = np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1])
        ids = keys[latest] // self._places
        kept = np.isin(ids, self._tracked)
        kept[np.flatnonzero(~kept & (ids != NOISE))[-UNTRACKED_KEPT:]] = True
        self._keys, self._flows = keys[latest[kept]], rows[latest[kept]].view(FLOW)
        self._backlog, self._backlog_size = [], 0
