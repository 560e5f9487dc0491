"""A few real flows from each micro-cluster, which tell its kind of traffic and serve as examples."""

import numpy as np

from densewatch.arrays import Array, Bools, Ints, State, joined_rows, taken_rows
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import find_rows
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.flows.features import flow_features
from densewatch.flows.hashing import VACANT, slot_of
from densewatch.flows.schema import FLOW, as_flows
from densewatch.jit import lean

UNTRACKED_KEPT = 512


class Exemplars:
    """Keeps the latest flow in each of a micro-cluster's `places`, which flows fill in turn.

    Those of tracked micro-clusters always stay; of the rest, only the most recent. Its arrays are
    replaced and never changed, so a shallow copy is independent of it.
    """

    def __init__(self, places: int) -> None:
        self._places = places
        self._keys, self._flows = np.empty(0, np.int64), np.empty(0, FLOW)  # oldest first
        self._tracked = np.empty(0, np.int64)

    def add(self, micro_ids: Ints, flows: Array, first_position: int) -> None:
        positions = np.arange(first_position, first_position + len(flows))
        keys = np.where(
            micro_ids == NOISE, -1 - positions, micro_ids * self._places + positions % self._places
        )
        self._keep(np.concatenate([self._keys, keys]), joined_rows(self._flows, flows))

    def retain(self, tracked_ids: Ints) -> None:
        self._tracked = tracked_ids
        self._keep(self._keys, self._flows)

    def of(self, micro: MicroClusters, model: Engine) -> tuple[Ints, Array]:
        """The flows kept for these micro-clusters, oldest first: each one's row among them, and the flows."""
        ids = np.maximum(self._keys // self._places, NOISE)
        unclaimed = ids == NOISE
        if unclaimed.any() and not np.isin(micro.ids, ids).all():
            # Micro-clusters made from buffered records have no flows of their own yet.
            ids[unclaimed] = model.locate(Clustering(micro, micro.ids), flow_features(self._flows[unclaimed]))
        rows = find_rows(micro.ids, ids)
        live = np.flatnonzero(rows != NOISE)
        return rows[live], taken_rows(self._flows, live)

    def state(self) -> State:
        return {"keys": self._keys, "flows": self._flows, "tracked": self._tracked}

    def restore(self, state: State) -> None:
        self._keys, self._flows, self._tracked = state["keys"], as_flows(state["flows"]), state["tracked"]

    def _keep(self, keys: Ints, flows: Array) -> None:
        sets = np.full(4 * len(keys) + 1, VACANT), np.full(8 * len(self._tracked) + 1, VACANT)
        _worth_keeping(keys, self._places, self._tracked, *sets, kept := np.zeros(len(keys), np.bool_))
        self._keys, self._flows = keys.compress(kept), taken_rows(flows, kept.nonzero()[0])


def commonest(rows: Ints, clusters: Ints, count: int) -> tuple[Ints, Ints]:
    """The cluster of most of each of `count` micro-clusters' flows, and the place of the latest such flow."""
    numbers = np.searchsorted(np.unique(clusters), clusters)
    pairs = rows * (numbers.max(initial=0) + 1) + numbers
    ranks = np.bincount(pairs)[pairs] * len(rows) + np.arange(len(rows))
    best = np.full(count, NOISE)
    np.maximum.at(best, rows, ranks)
    shown = best[best != NOISE] % max(len(rows), 1)
    labels = np.full(count, NOISE)
    labels[rows[shown]] = clusters[shown]
    return labels, shown


@lean
def _worth_keeping(keys: Ints, places: int, tracked: Ints, met: Ints, known: Ints, kept: Bools) -> None:
    """Marks each key's last occurrence, if its micro-cluster is among the `tracked` or is recent."""
    untracked = 0
    for micro_id in tracked:
        known[slot_of(known, micro_id)] = micro_id
    for row in range(len(keys) - 1, -1, -1):
        slot = slot_of(met, keys[row])
        if met[slot] == VACANT:
            met[slot] = keys[row]
            is_tracked = known[slot_of(known, keys[row] // places)] != VACANT
            untracked += not is_tracked
            kept[row] = is_tracked or untracked <= UNTRACKED_KEPT
