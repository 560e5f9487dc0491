"""Cluster identity: ids that last, and the births, deaths, merges and splits between clusterings."""

import math
from collections import deque
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from densewatch.arrays import Floats, Ints, State
from densewatch.clustering.summary import NOISE, MicroClusters

KEPT_EVENTS = 1000
# A new micro-cluster descends from an old one within this many of their summed radii.
KINSHIP_RADII = 2.0

Kind = Literal["birth", "death", "merge", "split"]


class Event(NamedTuple):
    kind: Kind
    cluster: int  # the one born, dead, merged into or split
    others: tuple[int, ...]  # those that merged into it or split from it
    weight: float
    time: float | None  # stream time, where the records carry one
    records: int  # how many the stream had seen


class Lineage:
    """Remembers the last tracked clustering, and hands its ids to the clusters that descend from it."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._next_id = 0
        self._micro_ids, self._labels = np.empty(0, np.int64), np.empty(0, np.int64)
        self._centers, self._variances, self._weights = np.empty((0, 0)), np.empty((0, 0)), np.empty(0)

    def ancestors(self, micro: MicroClusters) -> Ints:
        """The tracked cluster of each micro-cluster, or else of a close neighbour's, or NOISE."""
        ancestors = np.full(len(micro), NOISE)
        if not len(micro) or not len(self._micro_ids):
            return ancestors
        _, here, there = np.intersect1d(micro.ids, self._micro_ids, assume_unique=True, return_indices=True)
        ancestors[here] = self._labels[there]
        # Micro-clusters turn over while their cluster lives on, so strangers are matched by place.
        strangers = np.setdiff1d(np.arange(len(micro)), here, assume_unique=True)
        if len(strangers):
            distances, nearest = KDTree(self._centers / micro.scales).query(
                micro.centers[strangers] / micro.scales
            )
            reach = sum(
                np.sqrt((variances / micro.scales**2).sum(axis=1))
                for variances in (micro.variances[strangers], self._variances[nearest])
            )
            ancestors[strangers] = np.where(
                distances <= KINSHIP_RADII * reach + 1e-9, self._labels[nearest], NOISE
            )
        return ancestors

    def name(self, micro: MicroClusters, groups: Ints) -> Ints:
        """Each micro-cluster's cluster id, without tracking. A group that inherits none spends a new id."""
        return label_members(groups, self._name(Descent(self.ancestors(micro), groups, micro.weights)))

    def track(self, micro: MicroClusters, groups: Ints, time: float, records: int) -> Ints:
        """Like `name`, and also record what changed and remember this clustering."""
        descent = Descent(self.ancestors(micro), groups, micro.weights)
        ids = self._name(descent)
        moment = None if math.isnan(time) else time
        self.events.extend(Event(*change, moment, records) for change in self._changes(descent, ids))
        self._micro_ids, self._labels = micro.ids, label_members(groups, ids)
        self._centers, self._variances, self._weights = micro.centers, micro.variances, micro.weights
        return self._labels

    def _name(self, descent: "Descent") -> Ints:
        ids = descent.inherited_ids()
        for group in np.argsort(-descent.group_weights, kind="stable"):
            if ids[group] == NOISE:
                ids[group] = self._next_id
                self._next_id += 1
        return ids

    def _changes(self, descent: "Descent", ids: Ints) -> list[tuple[Kind, int, tuple[int, ...], float]]:
        before = set(self._labels[self._labels != NOISE].tolist())
        weights = dict(zip(ids.tolist(), descent.group_weights.tolist(), strict=True))
        changes: list[tuple[Kind, int, tuple[int, ...], float]] = []
        related: dict[tuple[Kind, int], list[int]] = {}
        for group, cluster in enumerate(ids.tolist()):
            if cluster in before:
                continue
            if (parent := descent.main_parent(group)) == NOISE:
                changes.append(("birth", cluster, (), weights[cluster]))
            else:
                related.setdefault(("split", parent), []).append(cluster)
        for cluster in sorted(before - weights.keys()):
            if (heir := descent.main_heir(cluster)) == NOISE:
                changes.append(("death", cluster, (), float(self._weights[self._labels == cluster].sum())))
            else:
                related.setdefault(("merge", int(ids[heir])), []).append(cluster)
        return changes + [
            (kind, cluster, tuple(others), weights.get(cluster, 0.0))
            for (kind, cluster), others in related.items()
        ]

    def state(self) -> State:
        arrays = [self._micro_ids, self._labels, self._centers, self._variances, self._weights]
        return {"next_id": self._next_id, "tracked": arrays, "events": list(self.events)}

    def restore(self, state: State) -> None:
        self._next_id = state["next_id"]
        self._micro_ids, self._labels, self._centers, self._variances, self._weights = state["tracked"]
        events = (
            Event(kind, cluster, tuple(others), *rest) for kind, cluster, others, *rest in state["events"]
        )
        self.events = deque(events, maxlen=KEPT_EVENTS)


class Descent:
    """How much of each new group's weight comes from each earlier cluster."""

    def __init__(self, ancestors: Ints, groups: Ints, weights: Floats) -> None:
        members = groups != NOISE
        self.group_weights = np.bincount(groups[members], weights[members])
        related = members & (ancestors != NOISE)
        self._parents, parent_of = np.unique(ancestors[related], return_inverse=True)
        self._shared = np.zeros((len(self._parents), len(self.group_weights)))
        np.add.at(self._shared, (parent_of, groups[related]), weights[related])

    def inherited_ids(self) -> Ints:
        """Each earlier id passes to at most one group, largest shared weight first. The rest get NOISE."""
        ids = np.full(len(self.group_weights), NOISE)
        parents, groups = np.nonzero(self._shared)
        passed_on = set()
        for pair in np.argsort(-self._shared[parents, groups], kind="stable"):
            if ids[groups[pair]] == NOISE and parents[pair] not in passed_on:
                ids[groups[pair]] = self._parents[parents[pair]]
                passed_on.add(parents[pair])
        return ids

    def main_parent(self, group: int) -> int:
        """The earlier cluster that gave the group most of its weight, or NOISE."""
        shared = self._shared[:, group]
        return int(self._parents[shared.argmax()]) if 2 * shared.sum() > self.group_weights[group] else NOISE

    def main_heir(self, parent: int) -> int:
        """The group that took most of what remains of an earlier cluster, or NOISE."""
        rows = np.flatnonzero(self._parents == parent)
        return int(self._shared[rows[0]].argmax()) if len(rows) else NOISE


def label_members(groups: Ints, ids: Ints) -> Ints:
    """Replace group numbers by their ids. NOISE, being -1, picks the NOISE appended last."""
    return np.append(ids, NOISE)[groups]
