"""A few real flows from each micro-cluster, so that clusters can be described in the user's units."""

import numpy as np

from densewatch.arrays import Array, Bools, Ints, State
from densewatch.clustering.summary import NOISE
from densewatch.flows.schema import FLOW, as_flows
from densewatch.jit import kernel, lean_step

UNTRACKED_KEPT = 512
LONGEST_BACKLOG = 512
_VACANT = -(2**63)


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
        positions = np.arange(first_position, first_position + len(flows))
        keys = np.where(
            micro_ids == NOISE, -1 - positions, micro_ids * self._places + positions % self._places
        )
        self._backlog_size += len(flows)
        full = self._backlog_size > LONGEST_BACKLOG
        # A slice left waiting would keep its whole batch in memory.
        self._backlog.append((keys, flows if full else flows.copy()))
        if full:
            self._fold()

    def retain(self, tracked_ids: Ints) -> None:
        if self._backlog:
            self._fold()
        self._tracked = tracked_ids
        self._fold()

    def current(self) -> tuple[Ints, Array]:
        """Each kept flow's micro-cluster id, or NOISE if none took it, and the flows."""
        if self._backlog:
            self._fold()
        return np.maximum(self._keys // self._places, NOISE), self._flows

    def state(self) -> State:
        self.current()
        return {"keys": self._keys, "flows": self._flows, "tracked": self._tracked}

    def restore(self, state: State) -> None:
        self._keys, self._flows, self._tracked = state["keys"], as_flows(state["flows"]), state["tracked"]

    def _fold(self) -> None:
        keys = np.concatenate([self._keys, *(keys for keys, _ in self._backlog)])
        # As plain bytes, rows are copied whole instead of field by field.
        rows = np.concatenate(
            [flows.view(f"V{FLOW.itemsize}") for flows in (self._flows, *(f for _, f in self._backlog))]
        )
        kept = np.flatnonzero(_worth_keeping(keys, self._places, self._tracked))
        self._keys, self._flows = keys[kept], rows.take(kept).view(FLOW)
        self._backlog, self._backlog_size = [], 0


@kernel
def _worth_keeping(keys: Ints, places: int, tracked: Ints) -> Bools:
    """Marks each key's last occurrence, if its micro-cluster is among the `tracked` or is recent."""
    kept, untracked = np.zeros(len(keys), np.bool_), 0
    met, known = np.full(2 * len(keys) + 1, _VACANT), np.full(4 * len(tracked) + 1, _VACANT)
    for micro_id in tracked:
        known[_slot(known, micro_id)] = micro_id
    for row in range(len(keys) - 1, -1, -1):
        slot = _slot(met, keys[row])
        if met[slot] == _VACANT:
            met[slot] = keys[row]
            is_tracked = known[_slot(known, keys[row] // places)] != _VACANT
            untracked += not is_tracked
            kept[row] = is_tracked or untracked <= UNTRACKED_KEPT
    return kept


@lean_step
def _slot(members: Ints, key: int) -> int:
    """Where a key is, or belongs, in an open-addressing set."""
    slot = ((key * 2654435761) & 0xFFFFFFFF) * len(members) >> 32
    while members[slot] != key and members[slot] != _VACANT:
        slot = slot + 1 if slot + 1 < len(members) else 0
    return slot
