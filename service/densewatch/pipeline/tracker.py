"""Clusters a partition at intervals, so that ids, events and shares over time are part of its state."""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, State
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import Lineage
from densewatch.clustering.summary import Clustering
from densewatch.pipeline.frames import least_missed

# A young stream changes fast. The step between trackings grows with the square of its length, from the
# fewest records to the most, and equals that length at DOUBLING_RECORDS.
FEWEST_RECORDS, DOUBLING_RECORDS, MOST_RECORDS = 500, 50_000, 100_000
# Any stream is also tracked once one of these (records, seconds) pairs has passed. The record counts keep
# the cost per record low when history is replayed.
INTERVALS = ((50_000, 10.0), (10_000, 60.0), (2000, 300.0), (1, 1800.0))
# Until then, a split or a merge is the model seeing better, and no change in the stream.
LEARNING_RECORDS = 2500
TIMELINE_POINTS, TIMELINE_CLUSTERS = 120, 24


class Shares(NamedTuple):
    """The share of all weight that the largest clusters held at one moment."""

    moment: float
    weight: float
    clusters: list[int]
    shares: list[float]


class Tracker:
    def __init__(self) -> None:
        self.lineage = Lineage()
        self.births: dict[int, float] = {}
        self.timeline: list[Shares] = []
        self._last_records, self._last_elapsed = 0, 0.0

    def records_until_due(self, seen: int, elapsed: Floats | None) -> int:
        """How many more records to learn before tracking, given the coming records' stream times."""
        step = min(max(self._last_records**2 // DOUBLING_RECORDS, FEWEST_RECORDS), MOST_RECORDS)
        due = self._last_records + step - seen
        if elapsed is not None:
            for records, seconds in INTERVALS:
                on_time = 1 + int(np.searchsorted(elapsed, self._last_elapsed + seconds))
                due = min(due, max(on_time, self._last_records + records - seen))
        return due

    def track(self, model: Engine, calendar: float, elapsed: float) -> Clustering:
        self._last_records, self._last_elapsed = model.n_seen_, elapsed
        micro = model.micro_clusters()
        groups = (
            model.regroup(micro, [self.lineage.ancestors(micro)]) if len(micro) else np.empty(0, np.int64)
        )
        labels = self.lineage.track(micro, groups, calendar, model.n_seen_, draft=model.warming_up)
        if model.n_seen_ <= LEARNING_RECORDS:
            self.lineage.retell_as_births()
        clustering = Clustering(micro, labels)
        moment = model.n_seen_ if math.isnan(calendar) else calendar
        self.births = {cluster: self.births.get(cluster, moment) for cluster in clustering.ids.tolist()}
        if len(micro):
            self._extend_timeline(clustering, moment)
        return clustering

    def _extend_timeline(self, clustering: Clustering, moment: float) -> None:
        weights, total = clustering.weights, float(clustering.micro_clusters.weights.sum())
        largest = np.argsort(-weights, kind="stable")[:TIMELINE_CLUSTERS]
        self.timeline = [point for point in self.timeline if point.moment < moment]
        self.timeline.append(
            Shares(moment, total, clustering.ids[largest].tolist(), (weights[largest] / total).tolist())
        )
        if len(self.timeline) > TIMELINE_POINTS:
            del self.timeline[least_missed([point.moment for point in self.timeline])]

    def state(self) -> State:
        return {
            "lineage": self.lineage.state(),
            "births": self.births,
            "timeline": self.timeline,
            "last_records": self._last_records,
            "last_elapsed": self._last_elapsed,
        }

    def restore(self, state: State) -> None:
        self.lineage.restore(state["lineage"])
        self.births, self.timeline = dict(state["births"]), [Shares(*point) for point in state["timeline"]]
        self._last_records, self._last_elapsed = state["last_records"], state["last_elapsed"]
