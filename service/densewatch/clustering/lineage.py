"""Cluster identity: ids that last, and the births, deaths, merges and splits between clusterings."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State
from densewatch.clustering.online.index import Finder
from densewatch.clustering.summary import NOISE, MicroClusters

KEPT_EVENTS = 1000
# Micro-clusters of successive clusterings are kin within this many of their summed radii.
KINSHIP_RADII = 2.0
# Ids from here up name groups that only an untracked request has seen. Tracked ids never get this far.
PROVISIONAL = 10**9

EventKind = Literal["birth", "death", "merge", "split"]


class Event(NamedTuple):
    kind: EventKind
    cluster: int  # the one born, dead, merged into or split
    others: tuple[int, ...]  # those that merged into it or split from it
    weight: float
    time: float | None  # stream time, where the records carry one
    records: int  # how many the stream had seen


class Places(NamedTuple):
    """A copy of the part of a set of micro-clusters that kinship depends on."""

    ids: Ints
    centers: Floats
    variances: Floats
    weights: Floats

    @classmethod
    def of(cls, micro: MicroClusters) -> "Places":
        return cls(micro.ids.copy(), micro.centers.copy(), micro.variances.copy(), micro.weights.copy())

    def among(self, rows: Ints) -> "Places":
        return Places(self.ids[rows], self.centers[rows], self.variances[rows], self.weights[rows])


class Lineage:
    """Remembers the last tracked clustering, and hands its ids to the clusters that descend from it."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self._next_id = 0
        self._tracked = Places(np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)), np.empty(0))
        self._labels = np.empty(0, np.int64)

    @property
    def tracked(self) -> tuple[Places, Ints]:
        """The micro-clusters as they were last tracked, and the cluster of each."""
        return self._tracked, self._labels

    def ancestors(self, micro: MicroClusters) -> Ints:
        """The tracked cluster of each micro-cluster, or else of a close neighbour's, or NOISE."""
        return label_members(_kin(Places.of(micro), self._tracked, micro), self._labels)

    def name(self, micro: MicroClusters, groups: Ints) -> Ints:
        """Each micro-cluster's cluster id. It changes nothing, so asking again gives the same ids.

        A group that inherits no id is named after its oldest micro-cluster.
        """
        ids = Descent(self.ancestors(micro), groups, micro.weights).inherited_ids()
        for group in np.intersect1d(np.flatnonzero(ids == NOISE), groups):
            ids[group] = PROVISIONAL + micro.ids[groups == group].min()
        return label_members(groups, ids)

    def track(
        self, micro: MicroClusters, groups: Ints, time: float, records: int, *, draft: bool = False
    ) -> Ints:
        """Each micro-cluster's lasting cluster id. It records what changed, and remembers this clustering.

        A `draft`'s micro-clusters will be made afresh, so their ids say nothing about later ones.
        """
        present = np.unique(groups[groups != NOISE])
        groups = np.where(groups == NOISE, NOISE, np.searchsorted(present, groups))
        descent = Descent(self.ancestors(micro), groups, micro.weights)
        ids = descent.inherited_ids()
        heaviest_first = np.argsort(-descent.group_weights, kind="stable")
        newcomers = heaviest_first[ids[heaviest_first] == NOISE]
        ids[newcomers] = self._next_id + np.arange(len(newcomers))
        self._next_id += len(newcomers)
        labels = label_members(groups, ids)

        weights = dict(zip(ids.tolist(), descent.group_weights.tolist(), strict=True))
        origins = dict(
            zip(ids[newcomers].tolist(), descent.main_parents(len(ids))[newcomers].tolist(), strict=True)
        )
        moment = None if math.isnan(time) else float(time)
        for kind, cluster, others in _changes(origins, self._fates(micro, labels)):
            weight = weights.get(cluster, float(self._tracked.weights[self._labels == cluster].sum()))
            self.events.append(Event(kind, cluster, others, weight, moment, records))
        self._tracked, self._labels = Places.of(micro), labels.copy()
        if draft:
            self._tracked = self._tracked._replace(ids=-1 - np.arange(len(micro)))
        return labels

    def retell_as_births(self) -> None:
        """Replace the events so far by one birth for each living cluster, at the moment it appeared."""
        living, births = set(self._labels.tolist()), []
        for event in self.events:
            appeared = {"birth": (event.cluster,), "split": event.others}.get(event.kind, ())
            for cluster in sorted(living.intersection(appeared)):
                weight = float(self._tracked.weights[self._labels == cluster].sum())
                births.append(event._replace(kind="birth", cluster=cluster, others=(), weight=weight))
        self.events = deque(births, maxlen=KEPT_EVENTS)

    def _fates(self, micro: MicroClusters, labels: Ints) -> dict[int, int]:
        """For each cluster whose id ends, the cluster that most of its weight went to, or NOISE."""
        ended = np.setdiff1d(self._labels[self._labels != NOISE], labels)
        if not len(ended):
            return {}
        successors = label_members(_kin(self._tracked, Places.of(micro), micro), labels)
        # Descent, with time reversed.
        ascent = Descent(
            successors,
            np.where(np.isin(self._labels, ended), np.searchsorted(ended, self._labels), NOISE),
            self._tracked.weights,
        )
        return dict(zip(ended.tolist(), ascent.main_parents(len(ended)).tolist(), strict=True))

    def state(self) -> State:
        tracked = self._tracked._asdict() | {"labels": self._labels}
        return {"next_id": self._next_id, "tracked": tracked, "events": list(self.events)}

    def restore(self, state: State) -> None:
        self._next_id, self._labels = state["next_id"], state["tracked"]["labels"]
        self._tracked = Places(*(state["tracked"][name] for name in Places._fields))
        self.events = deque(stored_events(state["events"]), maxlen=KEPT_EVENTS)


def stored_events(rows: Iterable[Sequence[Any]]) -> list[Event]:
    return [Event(kind, cluster, tuple(others), *rest) for kind, cluster, others, *rest in rows]


def _changes(
    origins: dict[int, int], fates: dict[int, int]
) -> Iterator[tuple[EventKind, int, tuple[int, ...]]]:
    """The events that follow from where each new cluster came from and each ended one went."""
    cases: tuple[tuple[dict[int, int], EventKind, EventKind], ...] = (
        (origins, "birth", "split"),
        (fates, "death", "merge"),
    )
    for links, alone, together in cases:
        yield from ((alone, cluster, ()) for cluster, other in links.items() if other == NOISE)
        for other in sorted(set(links.values()) - {NOISE}):
            yield together, other, tuple(cluster for cluster in links if links[cluster] == other)


def _kin(these: Places, those: Places, micro: MicroClusters) -> Ints:
    """For each of these, the index of itself among those, or else of a close neighbour, or NOISE."""
    kin = np.full(len(these.ids), NOISE)
    if not len(these.ids) or not len(those.ids):
        return kin
    _, here, there = np.intersect1d(these.ids, those.ids, assume_unique=True, return_indices=True)
    kin[here] = there
    # Micro-clusters turn over while their cluster lives on, so newcomers are matched by place.
    if len(newcomers := np.flatnonzero(kin == NOISE)):
        match = _nearest_ball if micro.covariances is None else _nearest_gaussian
        nearest, close = match(these.among(newcomers), those, micro.scales)
        kin[newcomers[close]] = nearest[close]
    return kin


def _nearest_ball(these: Places, those: Places, scales: Floats) -> tuple[Ints, Bools]:
    nearest, squares = Finder(those.centers, np.ones_like(those.centers), scales)(these.centers, np.inf)
    own, other = (
        np.linalg.norm(np.sqrt(variances) / scales, axis=1)
        for variances in (these.variances, those.variances[nearest])
    )
    return nearest, np.sqrt(squares) <= KINSHIP_RADII * (own + other) + 1e-9


def _nearest_gaussian(these: Places, those: Places, scales: Floats) -> tuple[Ints, Bools]:
    """A Gaussian is a whole cluster and may be far from round, so it has a radius for each axis."""
    own, other = (np.maximum(np.sqrt(places.variances), scales) for places in (these, those))
    gaps = (these.centers[:, None] - those.centers) / (own[:, None] + other)
    distances = np.hypot.reduce(gaps, axis=2, initial=0.0)
    return distances.argmin(axis=1), distances.min(axis=1) <= KINSHIP_RADII


class Descent:
    """How much of each new group's weight comes from each earlier cluster."""

    def __init__(self, ancestors: Ints, groups: Ints, weights: Floats) -> None:
        members = groups != NOISE
        self.group_weights = np.bincount(groups[members], weights[members]).astype(np.float64)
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

    def main_parents(self, count: int) -> Ints:
        """For the first `count` groups, the earlier cluster that gave each most of its weight, or NOISE."""
        parents = np.full(count, NOISE)
        if len(descended := np.flatnonzero(2 * self._shared.sum(axis=0) > self.group_weights)):
            parents[descended] = self._parents[self._shared[:, descended].argmax(axis=0)]
        return parents

    def main_heir(self, parent: int) -> int:
        """The group that took most of what remains of an earlier cluster, or NOISE."""
        rows = np.flatnonzero(self._parents == parent)
        return int(self._shared[rows[0]].argmax()) if len(rows) else NOISE


def label_members(groups: Ints, ids: Ints) -> Ints:
    """Replace group numbers by their ids. NOISE, being -1, picks the NOISE appended last."""
    return np.append(ids, NOISE)[groups]


def find_rows(ids: Ints, wanted: Ints) -> Ints:
    """Where each wanted id is among these, or NOISE. NOISE itself is never found."""
    if not len(ids):
        return np.full(len(wanted), NOISE)
    order = np.argsort(ids)
    rows = order[np.minimum(ids[order].searchsorted(wanted), len(ids) - 1)]
    return np.where((ids[rows] == wanted) & (wanted != NOISE), rows, NOISE)
