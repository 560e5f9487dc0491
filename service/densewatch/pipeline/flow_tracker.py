"""The life of flow clusters. Each is a dense group of one kind of traffic, and keeps its id while it is away.

The model's offline step runs only when enough flows have gone without a cluster of their own kind. The groups
that it finds among them widen a cluster, bring back one that had ended, or found a new one.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State, joined_rows
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import (
    KEPT_EVENTS,
    PROVISIONAL,
    Event,
    EventKind,
    label_members,
    stored_events,
)
from densewatch.clustering.summary import NOISE, Clustering
from densewatch.flows.features import SENT
from densewatch.flows.services import MANY_PORTS, TrafficKind, on_any_port, port_of
from densewatch.pipeline import flow_table
from densewatch.pipeline.chunk import Chunk, StreamPosition
from densewatch.pipeline.flow_table import ENTRY, FLOW_CLUSTER, REACH, WAYS, gaps, hull
from densewatch.pipeline.intervals import DAY, IntervalCounts, counts_of

MOST_CLUSTERS, KEPT_FORMER = 64, 200
# Sizes halve in so many flows, but within these bounds in seconds. The evidence for a birth lasts longer, and
# has no upper bound, so that it can gather on a quiet network too.
HALF_LIFE_FLOWS, LEAST_HALF_LIFE, MOST_HALF_LIFE, EVIDENCE_HALF_LIVES = 4000, 300.0, 1800.0, 5
# To be born, a kind needs ENOUGH_FLOWS recent flows (in a young stream, YOUNG_SHARE of all and at least
# LEAST_FLOWS), and LEAST_SHARE of all. Both double with every CROWDING clusters above FEW_CLUSTERS, so that
# a varied network still gives a list that can be read.
LEAST_FLOWS, ENOUGH_FLOWS, YOUNG_SHARE, LEAST_SHARE = 10, 50, 0.02, 0.01
FEW_CLUSTERS, CROWDING = 14, 3
LEAST_PORTS = 8  # to be "many"
STANDING_OUT = 8  # times the next port's unanswered flows, to be told apart from a scan
BUSY_SHARE = 0.001  # of a chunk; fewer flows do not keep a cluster alive
# A cluster ends once it has been idle for PATIENCE times as long as it lived: a burst goes within the hour,
# an hour's traffic outlasts the night, and a morning's the weekend.
PATIENCE, LEAST_IDLE_SECONDS, MOST_IDLE_SECONDS = 24, 3600.0, 8 * DAY
STRAY_SPACING = 10  # early flows that lie so many times farther apart than the rest do not date a birth
_CANDIDATE_SETS = 16


class FormerCluster(NamedTuple):
    """What is remembered of a cluster that has left the table."""

    kind: int
    successor: int  # the cluster that it merged into, or NOISE


class FlowTracker:
    def __init__(self) -> None:
        self.table: Array = np.empty(0, FLOW_CLUSTER)
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.former: dict[int, FormerCluster] = {}
        self.most_former: float = KEPT_FORMER
        self.intervals = IntervalCounts()
        self.total_size = 0.0  # of all flows but those of clusters that have ended
        self._candidates = np.zeros(_CANDIDATE_SETS * WAYS, ENTRY)
        self._evidence, self._evidence_age = 0, 0.0  # what all flows would give; half-lives since it halved
        self._next_id, self._elapsed = 0, 0.0

    @property
    def births(self) -> dict[int, float]:
        living = self.table["ended"] == 0
        return dict(zip(self.table["id"][living].tolist(), self.table["born"][living].tolist(), strict=True))

    def count(self, chunk: Chunk, now: StreamPosition, model: Engine, *, draft: bool = False) -> Ints:
        """Count the flows, and return each one's cluster. In a `draft`, new clusters get provisional ids."""
        moments, weights = chunk.moments(now), self._fade(chunk.elapsed)
        rows, kinds = flow_table.assign(self.table, chunk.flows, chunk.features)
        summary = self._candidates.view(np.uint64).reshape(-1, 4)
        flow_table.note_candidates(summary, self.table["kind"].copy(), rows, kinds)
        before = self.births
        changed = self._discover(chunk, moments, rows, kinds, model)
        changed |= self._merge_neighbours(now)
        if changed:
            self._give_ids(draft=draft)
            rows, kinds = flow_table.assign(self.table, chunk.flows, chunk.features)

        table, volumes = self.table, np.empty(chunk.size)
        flow_table.count(table, rows, kinds, chunk.flows, chunk.features, moments, volumes)
        taken = np.bincount(rows + 1, minlength=len(table) + 1)[1:]
        table["size"] += np.bincount(rows + 1, weights, len(table) + 1)[1:]
        self.total_size += float(weights.sum())
        latest = np.zeros(len(table) + 1)
        latest[rows] = chunk.elapsed  # the last of repeated rows stands
        table["last_busy"] = np.where(taken > BUSY_SHARE * chunk.size, latest[:-1], table["last_busy"])
        # A missing size is -1 among the features.
        sums, missing = table["sums"][:, :, SENT : SENT + 2], table["flows"][:, None] - table["sized"]
        usual = flow_table.bounds_of(table["sized"], sums[:, 0] + missing, sums[:, 1] - missing)
        table["bounds"] = hull(table["bounds"], usual)

        clusters = label_members(rows, table["id"])
        self.intervals.add(counts_of(moments, clusters, volumes), now.moment, timed=now.time is not None)
        if changed and not draft:
            self._tell_births(before, clusters, moments, now)
        if not draft:
            self._end_idle(now)
        return clusters

    def _fade(self, elapsed: Floats) -> Floats:
        """Age what was counted before. Returns the weight that is left to each new flow."""
        seconds = np.maximum(elapsed[-1] - np.append(self._elapsed, elapsed), 0)
        half_lives = np.minimum(np.arange(len(elapsed), -1, -1) / HALF_LIFE_FLOWS, seconds / LEAST_HALF_LIFE)
        weights: Floats = np.exp2(-np.maximum(half_lives, seconds / MOST_HALF_LIFE))
        self.table["size"] *= weights[0]
        self.total_size, self._elapsed = self.total_size * float(weights[0]), float(elapsed[-1])
        self._evidence_age += float(half_lives[0])
        if self._evidence_age >= EVIDENCE_HALF_LIVES:
            self._candidates["count"] //= 2
            self._candidates["error"] //= 2
            self._evidence, self._evidence_age = self._evidence // 2, 0.0
        self._evidence += len(elapsed)
        return weights[1:]

    def _discover(self, chunk: Chunk, moments: Floats, rows: Ints, kinds: Ints, model: Engine) -> bool:
        """Give clusters to the kinds that have earned them. True if the table changed."""
        evidence = self._candidates["count"] - self._candidates["error"]
        least = max(
            LEAST_FLOWS, min(ENOUGH_FLOWS, YOUNG_SHARE * self._evidence), LEAST_SHARE * self._evidence
        )
        if not len(entries := np.flatnonzero(evidence >= least)):
            return False
        groups_of, changed, wider = _grouping(model), False, on_any_port(kinds)
        homeless = label_members(rows, self.table["kind"]) != kinds
        stray = (rows == NOISE) & ~np.isin(kinds, self.table["kind"][self.table["ended"] == 0])
        codes = self._candidates["low"].astype(np.int64)
        # Single ports go first, so that "many ports" is judged by what they leave.
        for entry in sorted(
            entries, key=lambda entry: (port_of(codes[entry]) == MANY_PORTS, -evidence[entry])
        ):
            kind = int(codes[entry])
            if port_of(kind) == MANY_PORTS:
                chosen = stray & (wider == kind)
                earned = len(np.unique(kinds[chosen])) >= LEAST_PORTS
            else:
                chosen, rivals = homeless & (kinds == kind), kinds[homeless & (wider == on_any_port(kind))]
                in_scan = TrafficKind.of(kind).unanswered and _is_part_of_scan(kind, rivals, rows[chosen])
                earned = not in_scan and not self._is_crowded_out(kind, evidence[entry], least)
            if not (earned and chosen.any()):
                continue
            groups = groups_of(chunk.features[chosen])
            if self._settle(kind, groups, chunk.part(np.flatnonzero(chosen)), moments[chosen]):
                changed, homeless, stray = True, homeless & ~chosen, stray & ~chosen
            # The kind has to gather its evidence again before the model is next asked.
            self._candidates[entry] = 0
        return changed

    def _is_crowded_out(self, kind: int, evidence: float, least: float) -> bool:
        """One that returns never is, nor one that would make up most of "many ports"."""
        codes = self._candidates["low"].astype(np.int64)
        family = self._candidates["count"][
            (on_any_port(codes) == on_any_port(kind)) & (port_of(codes) != MANY_PORTS)
        ]
        needed = least * 2 ** (max(0, len(self.births) - FEW_CLUSTERS) / CROWDING)
        return bool(evidence < min(needed, family.sum() / 2) and kind not in self.table["kind"])

    def _settle(self, kind: int, groups: Ints, flows: Chunk, moments: Floats) -> bool:
        """Find a cluster for each of the model's groups among flows of one kind. True if any has one now."""
        # A model may be slow to take up new traffic. Until it has, all of that is one group.
        placed = groups[groups != NOISE]
        numbers, sizes = np.unique(placed if len(placed) else groups, return_counts=True)
        settled = False
        for place in np.argsort(-sizes, kind="stable"):
            members = groups == numbers[place]
            bounds = flow_table.bounds_around(flows.features[members], np.ones(sizes[place]))
            distances = np.where(self.table["kind"] == kind, gaps(self.table["bounds"], bounds), math.inf)
            if distances.min(initial=math.inf) < REACH:
                row = self.table[distances.argmin()]
                row["bounds"], row["ended"] = hull(row["bounds"], bounds), False
                row["last_busy"] = max(row["last_busy"], flows.elapsed[members][-1])
            elif (sizes[place] >= LEAST_FLOWS or not settled) and self._make_room():
                born = flow_table.new_cluster(
                    kind, bounds, _onset(moments[members]), flows.elapsed[members][0]
                )
                self.table = joined_rows(self.table, born)
            else:
                continue
            settled = True
        return settled

    def _make_room(self) -> bool:
        if len(self.table) >= MOST_CLUSTERS and len(ended := np.flatnonzero(self.table["ended"])):
            self._remove(ended[self.table["last_busy"][ended].argmin()])
        return len(self.table) < MOST_CLUSTERS

    def _remove(self, row: int, successor: int = NOISE) -> None:
        if (cluster := int(self.table["id"][row])) != NOISE:
            self.former[cluster] = FormerCluster(int(self.table["kind"][row]), successor)
            if len(self.former) > self.most_former:
                del self.former[next(iter(self.former))]
        self.table = joined_rows(self.table[:row], self.table[row + 1 :])

    def _merge_neighbours(self, now: StreamPosition) -> bool:
        """Clusters of one kind that have grown together become one, under the elder's id. True if any did."""
        absorbed: dict[int, list[int]] = {}
        while len(pairs := self._neighbours()):
            elder, younger = pairs[0]
            ids = self.table["id"][pairs[0]].tolist()
            self.table[elder] = flow_table.merged(self.table[pairs[0]])[0]
            self._remove(younger, ids[0])
            absorbed.setdefault(ids[0], []).extend([ids[1], *absorbed.pop(ids[1], ())] * (ids[1] != NOISE))
        for cluster, others in absorbed.items():
            if others:
                size = self.table["size"][self.table["id"] == cluster].sum()
                self._tell("merge", cluster, size, now, tuple(others))
        return bool(absorbed)

    def _neighbours(self) -> Ints:
        """Pairs of rows, the earlier first. The table is in order of birth."""
        kinds, bounds = self.table["kind"], self.table["bounds"]
        pairs = np.argwhere(kinds[:, None] == kinds)
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        if len(pairs):
            living = ~self.table["ended"][pairs].any(axis=1)
            pairs = pairs[living & (gaps(bounds[pairs[:, 0]], bounds[pairs[:, 1]]) < REACH / 2)]
        return pairs

    def _give_ids(self, *, draft: bool) -> None:
        for number, row in enumerate(self.table):
            if row["id"] == NOISE and draft:
                namesakes = np.count_nonzero(self.table["kind"][:number] == row["kind"])
                row["id"] = PROVISIONAL + MOST_CLUSTERS * row["kind"] + namesakes
            elif row["id"] == NOISE:
                row["id"], self._next_id = self._next_id, self._next_id + 1

    def _tell_births(
        self, before: dict[int, float], clusters: Ints, moments: Floats, now: StreamPosition
    ) -> None:
        for cluster in sorted(self.births.keys() - before.keys()):
            own = moments[clusters == cluster]
            began = now if now.time is None or not len(own) else now._replace(time=min(_onset(own), now.time))
            self._tell("birth", cluster, len(own), began)

    def _end_idle(self, now: StreamPosition) -> None:
        table = self.table
        patience = np.clip(
            PATIENCE * (table["last_busy"] - table["first_busy"]), LEAST_IDLE_SECONDS, MOST_IDLE_SECONDS
        )
        for number in np.flatnonzero((table["ended"] == 0) & (now.elapsed - table["last_busy"] > patience)):
            row = table[number]
            self._tell("death", int(row["id"]), row["size"], now)
            self.total_size = max(0.0, self.total_size - row["size"])
            row["ended"], row["size"] = True, 0

    def _tell(
        self, kind: EventKind, cluster: int, size: float, now: StreamPosition, others: tuple[int, ...] = ()
    ) -> None:
        self.events.append(Event(kind, cluster, others, float(size), now.time, now.records))

    def state(self) -> State:
        return {
            "table": self.table,
            "events": list(self.events),
            "former": self.former,
            "intervals": self.intervals.state(),
            "total_size": self.total_size,
            "candidates": self._candidates,
            "evidence": self._evidence,
            "evidence_age": self._evidence_age,
            "next_id": self._next_id,
            "elapsed": self._elapsed,
        }

    def restore(self, state: State) -> None:
        """It then shares no changing memory with the state."""
        self.table, self._candidates = (
            joined_rows(state["table"].view(FLOW_CLUSTER)),
            state["candidates"].copy(),
        )
        self.events = deque(stored_events(state["events"]), maxlen=KEPT_EVENTS)
        self.former = {cluster: FormerCluster(*former) for cluster, former in state["former"].items()}
        self.intervals, self.total_size = IntervalCounts(*state["intervals"]), state["total_size"]
        self._evidence, self._evidence_age = state["evidence"], state["evidence_age"]
        self._next_id, self._elapsed = state["next_id"], state["elapsed"]


def _onset(moments: Floats) -> float:
    """When flows began to come at their usual pace. A few like them may have come by chance long before."""
    moments = np.sort(moments)
    if len(moments) <= LEAST_FLOWS:
        return float(moments[0])
    spans = moments[LEAST_FLOWS:] - moments[:-LEAST_FLOWS]
    # Many exporters write whole seconds.
    return float(moments[np.argmax(spans <= STRAY_SPACING * max(np.median(spans), 1.0))])


def _is_part_of_scan(kind: int, unanswered: Ints, rows: Ints) -> bool:
    """A scan tries some ports more than others, and is still one kind of traffic.

    `unanswered` holds the kinds of the flows that "many ports" would take, and `rows` where this kind's are.
    """
    others = np.unique(unanswered[unanswered != kind], return_counts=True)[1]
    if len(others) < LEAST_PORTS and (rows == NOISE).all():
        return False
    return bool(len(rows) < max(LEAST_FLOWS, min(others.sum(), STANDING_OUT * others.max(initial=0))))


def _grouping(model: Engine) -> Callable[[Floats], Ints]:
    """The model's group for each row of features. The offline step runs once, and only if it is needed."""

    @cache
    def clustering() -> Clustering:
        micro = model.micro_clusters()
        return Clustering(micro, model.group(micro, model.methods[0]) if len(micro) else micro.ids)

    def groups_of(features: Floats) -> Ints:
        if not len(clustering().labels):
            return np.full(len(features), NOISE)
        return model.locate(clustering(), features)

    return groups_of
