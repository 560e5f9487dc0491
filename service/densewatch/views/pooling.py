"""Brings the frames of several partitions together, under ids that are unique in the topic."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, joined_rows
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import PROVISIONAL, Descent, find_rows, label_members
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.flows.features import DURATION, SENT
from densewatch.flows.records import MOST_PARTITIONS
from densewatch.pipeline import flow_table
from densewatch.pipeline.flow_table import FLOW_CLUSTER, REACH
from densewatch.pipeline.frames import Frame

Serial = TypeVar("Serial", int, Ints)
# A group of a flow cluster's micro-clusters stays with the heaviest, unless it has these shares of that
# cluster and, divided by the granularity, of all traffic.
LEAST_OF_CLUSTER, LEAST_OF_ALL = 0.02, 0.01
LEAST_GAP = 0.5  # between parts' sizes, in feature units and divided by the granularity
_LATE_SHARE = 0.05
_MERGED_AT_ONCE = 100


def topic_id(serial: Serial, partition: int) -> Serial:
    return serial * MOST_PARTITIONS + partition


def is_provisional(cluster: int) -> bool:
    return cluster >= topic_id(PROVISIONAL, 0)


def renamed(clusters: Ints, aliases: Mapping[int, int]) -> Ints:
    distinct, places = np.unique(clusters, return_inverse=True)
    return np.array([aliases.get(cluster, cluster) for cluster in distinct.tolist()], np.int64)[places]


class Pool:
    """`frames` is keyed by partition, and is not empty."""

    labels: Ints  # each pooled micro-cluster's cluster

    def __init__(self, frames: Mapping[int, Frame]) -> None:
        self.frames, self.newest = frames, max(frames.values(), key=lambda frame: frame.moment)
        # For each partition's own tracked cluster, the pooled cluster that it lies in.
        self.aliases: dict[int, int] = {}
        # Where each partition's micro-clusters begin among the pooled ones, and where the last end.
        self._edges = np.cumsum([0, *(len(frame.micro) for frame in frames.values())])

    @cached_property
    def micro(self) -> MicroClusters:
        parts = [replace(frame.micro, ids=topic_id(frame.micro.ids, n)) for n, frame in self.frames.items()]
        return MicroClusters.concatenate([part for part in parts if len(part)] or parts)

    @cached_property
    def clustering(self) -> Clustering:
        return Clustering(self.micro, self.labels)

    def examples(self, rows: Ints) -> list[np.void | None]:
        """The latest flow kept for each of these micro-clusters."""
        frames, found = list(self.frames.values()), []
        latest: dict[int, dict[int, int]] = {}
        for row, part in zip(
            rows.tolist(), (np.searchsorted(self._edges, rows, "right") - 1).tolist(), strict=True
        ):
            if part not in latest:
                latest[part] = {own: place for place, own in enumerate(frames[part].exemplar_rows.tolist())}
            place = latest[part].get(row - self._edges[part])
            found.append(None if place is None else frames[part].exemplars[place])
        return found

    def _with_provisional(self, groups: Ints, ids: Ints) -> Ints:
        """Labels. An untracked group is named after its oldest micro-cluster, so its id holds a while."""
        members = groups != NOISE
        oldest = np.full(len(ids), self.micro.ids.max(initial=0))
        np.minimum.at(oldest, groups[members], self.micro.ids[members])
        return label_members(groups, np.where(ids == NOISE, topic_id(PROVISIONAL, 0) + oldest, ids))


class VectorPool(Pool):
    """The model clusters the pooled micro-clusters, and each cluster takes the id of its oldest member."""

    def __init__(self, frames: Mapping[int, Frame], model: Engine, method: str, granularity: float) -> None:
        super().__init__(frames)
        first, *others = frames.values()
        if (method, granularity) != (model.methods[0], 1):
            groups = model.group(self.micro, method, granularity)
        elif first.tracked and not others:
            groups = find_rows(np.array(list(first.births), np.int64), first.ancestors)
        else:
            groups = model.regroup(self.micro, [frame.ancestors for frame in frames.values()])
        oldest: dict[int, tuple[float, int]] = {}
        heirs: dict[int, int] = {}
        for (number, frame), own in zip(frames.items(), np.split(groups, self._edges[1:-1]), strict=True):
            descent = Descent(frame.ancestors, own, frame.micro.weights)
            for group, serial in enumerate(descent.inherited_ids().tolist()):
                if serial != NOISE:
                    claim = (frame.births.get(serial, frame.moment), topic_id(serial, number))
                    oldest[group] = min(claim, oldest.get(group, claim))
            heirs |= {topic_id(serial, number): descent.main_heir(serial) for serial in frame.births}
        ids = np.full(groups.max() + 1, NOISE)
        ids[list(oldest)] = [cluster for _, cluster in oldest.values()]
        self.labels = self._with_provisional(groups, ids)
        named = dict(zip(groups.tolist(), self.labels.tolist(), strict=True))
        self.aliases = {own: named[group] for own, group in heirs.items() if group != NOISE}


class FlowPool(Pool):
    """Clusters of one kind and of like sizes are one across partitions, under the id of the oldest."""

    def __init__(self, numbered_frames: Iterable[tuple[int, Frame]]) -> None:
        frames, gathering = {}, _Gathering()
        for number, frame in numbered_frames:
            if frame.flow_clusters is not None:
                gathering.add(frame.flow_clusters, number)
            frames[number] = replace(frame, flow_clusters=None)
        super().__init__(frames)
        self.table, self.aliases = gathering.result()
        self.partial = set(self.table["id"][gathering.partial(self.table, len(frames))].tolist())
        self.total_size = sum(frame.total_size for frame in frames.values())
        own = [np.where(f.ancestors == NOISE, NOISE, topic_id(f.ancestors, n)) for n, f in frames.items()]
        # Each micro-cluster's row in the table. `labels` departs from it at other granularities.
        self.rows = find_rows(self.table["id"], renamed(np.concatenate(own), self.aliases))
        self.labels = label_members(self.rows, self.table["id"])
        self.weights: Floats = np.concatenate([frame.micro.weights for frame in frames.values()])

    def locate(self, flows: Array, features: Floats) -> Ints:
        return label_members(flow_table.assign(self.table, flows, features)[0], self.table["id"])

    def regroup(self, model: Engine, method: str, granularity: float) -> None:
        """The model's groups divide the clusters, unite them or, by another method, replace them."""
        groups = model.group(self.micro, method, granularity)
        if method == model.methods[0]:
            groups = self._divided(groups, granularity) if granularity > 1 else self._united(groups)
        ids = Descent(self.labels, groups, self.weights).inherited_ids()
        self.labels = self._with_provisional(groups, ids)

    def _divided(self, groups: Ints, granularity: float) -> Ints:
        _, parts = np.unique((self.rows + 1) * (groups.max() + 2) + groups + 1, return_inverse=True)
        parts = self._without_lookalikes(parts, LEAST_GAP / granularity)
        heaviest = self._main_group(parts)
        wholes = np.bincount(self.rows + 1, self.weights)[self.rows + 1]
        least = np.maximum(LEAST_OF_CLUSTER * wholes, LEAST_OF_ALL / granularity * self.weights.sum())
        slight = (groups == NOISE) | (np.bincount(parts, self.weights)[parts] < least)
        return np.where(slight, label_members(self.rows, heaviest), parts)

    def _without_lookalikes(self, parts: Ints, least_gap: float) -> Ints:
        """A part joins a heavier one of its cluster and of like sizes. Else a scan would split by port."""
        weights, rows = np.bincount(parts, self.weights), np.empty(parts.max() + 1, np.int64)
        rows[parts] = self.rows
        sums = [np.bincount(parts, self.weights * axis) for axis in self.micro.centers.T[SENT : DURATION + 1]]
        sizes, homes = (sums / weights).T, np.full(len(weights), NOISE)
        for part in np.argsort(-weights, kind="stable"):
            if homes[part] == NOISE:
                alike = (rows == rows[part]) & (np.abs(sizes - sizes[part]).max(axis=1) < least_gap)
                homes[alike & (homes == NOISE) & (rows != NOISE)] = homes[part] = part
        return homes[parts]

    def _united(self, groups: Ints) -> Ints:
        homes = self._main_group(groups)
        alone = groups.max() + 1 + np.arange(len(homes))
        return label_members(self.rows, np.where(homes == NOISE, alone, homes))

    def _main_group(self, groups: Ints) -> Ints:
        descent = Descent(self.rows, groups, self.weights)
        return np.array([descent.main_heir(row) for row in range(len(self.table))], np.int64)


class _Gathering:
    """Pools tables one at a time, so that memory follows the clusters and not the partitions."""

    def __init__(self) -> None:
        self._kinds, self._bounds = np.empty(0, np.int64), np.empty((0, 2, 2))  # as first met
        self._rows: list[list[Array]] = []
        self._starts: list[list[float]] = []  # when each partition began to count
        self._claims: list[list[tuple[bool, float, int]]] = []  # the least gives the pooled id

    def add(self, table: Array, partition: int) -> None:
        """Each row joins the likest pooled cluster of its kind that no other row here has joined."""
        rows, clusters = np.nonzero(table["kind"][:, None] == self._kinds)
        own, theirs = table["bounds"][rows], self._bounds[clusters]
        near = np.flatnonzero(flow_table.gaps(own, theirs) < REACH)
        # Bounds on an axis that is unknown are infinite, and count as far from known ones.
        unlike = np.abs(np.clip(own, -1, 99) - np.clip(theirs, -1, 99)).sum(axis=(1, 2))
        homes: dict[int, int] = {}
        for pair in near[np.argsort(unlike[near], kind="stable")].tolist():
            if rows[pair] not in homes and clusters[pair] not in homes.values():
                homes[int(rows[pair])] = int(clusters[pair])
        if new := [row for row in range(len(table)) if row not in homes]:
            homes |= {row: len(self._rows) + place for place, row in enumerate(new)}
            self._kinds = np.append(self._kinds, table["kind"][new])
            self._bounds = np.concatenate([self._bounds, table["bounds"][new]])
            self._rows += [[] for _ in new]
            self._claims += [[] for _ in new]
            self._starts += [[] for _ in new]
        for row, (serial, born) in enumerate(zip(table["id"].tolist(), table["born"].tolist(), strict=True)):
            self._claims[homes[row]].append((serial >= PROVISIONAL, born, topic_id(serial, partition)))
            self._starts[homes[row]].append(float(table["since"][row]))
            waiting = self._rows[homes[row]]
            waiting.append(joined_rows(table[row : row + 1]))
            if len(waiting) > _MERGED_AT_ONCE:
                waiting[:] = [flow_table.merged(joined_rows(*waiting))]

    def partial(self, pooled: Array, partitions: int) -> Bools:
        """Which clusters some partition has not counted for nearly all of their time."""
        latest = np.array([max(starts) if len(starts) == partitions else np.inf for starts in self._starts])
        with np.errstate(invalid="ignore"):  # one that has counted nothing has no times
            return np.asarray(
                latest > pooled["since"] + _LATE_SHARE * (pooled["last_seen"] - pooled["since"])
            )

    def result(self) -> tuple[Array, dict[int, int]]:
        """The pooled table, and the pooled id for each partition's own."""
        rows = (flow_table.merged(joined_rows(*waiting)) for waiting in self._rows)
        table = joined_rows(np.empty(0, FLOW_CLUSTER), *rows)
        table["id"] = ids = [min(claims)[-1] for claims in self._claims]
        return table, {
            own: pooled for pooled, claims in zip(ids, self._claims, strict=True) for *_, own in claims
        }
