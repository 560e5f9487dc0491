"""The life of vector clusters: the model's offline step runs at intervals, and ids pass down by descent."""

import math
from collections import deque
from typing import NamedTuple, Self

import numpy as np

from densewatch.arrays import Array, Floats, State
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import Event, Lineage, Places, find_rows, label_members
from densewatch.clustering.summary import NOISE, Clustering, MicroClusters
from densewatch.pipeline.chunk import Chunk, StreamPosition
from densewatch.pipeline.intervals import IntervalCounts, counts_of

# Until then, a split or a merge is the model seeing better, and no change in the stream.
LEARNING_RECORDS = 2500
KEPT_FORMER, KEPT_FORMER_VALUES = 200, 20_000


class ClusterExtent(NamedTuple):
    center: Floats
    spread: Floats

    @classmethod
    def of(cls, micro: MicroClusters | Places, members: Array) -> Self:
        centers, weights = micro.centers[members], micro.weights[members]
        center = np.average(centers, 0, weights)
        return cls(
            center, np.sqrt(np.average(micro.variances[members] + (centers - center) ** 2, 0, weights))
        )


class VectorTracker:
    def __init__(self, width: int) -> None:
        self.lineage = Lineage()
        self.births: dict[int, float] = {}
        self.former: dict[int, ClusterExtent] = {}  # as each cluster was last seen
        self.most_former: float = min(KEPT_FORMER, KEPT_FORMER_VALUES // width)
        self.intervals = IntervalCounts()
        # By micro-cluster, for those that tracking has yet to place.
        self.unplaced = IntervalCounts()
        self._micro: MicroClusters | None = None  # as last tracked

    @property
    def events(self) -> deque[Event]:
        return self.lineage.events

    def count(self, chunk: Chunk, now: StreamPosition, model: Engine) -> None:
        """Count each record in the cluster that was last tracked where it lies."""
        tracked, labels = self.lineage.tracked
        rows = find_rows(tracked.ids, chunk.micro_ids)
        # Many records go to micro-clusters that are new, or too slight to be published.
        if self._micro and len(strays := np.flatnonzero(rows == NOISE)):
            rows[strays] = model.locate(
                Clustering(self._micro, np.arange(len(labels))), chunk.features[strays]
            )
        waiting, moments = (rows == NOISE) & (chunk.micro_ids != NOISE), chunk.moments(now)
        clusters, timed = label_members(rows[~waiting], labels), now.time is not None
        self.intervals.add(counts_of(moments[~waiting], clusters, 0), now.moment, timed=timed)
        self.unplaced.add(counts_of(moments[waiting], chunk.micro_ids[waiting], 0), now.moment, timed=timed)

    def track(self, model: Engine, micro: MicroClusters, chunk: Chunk, now: StreamPosition) -> None:
        """Cluster afresh, and count the chunk, whose records are the latest."""
        before, labels_before = self.lineage.tracked
        groups = model.regroup(micro, [self.lineage.ancestors(micro)]) if len(micro) else micro.ids
        time = math.nan if now.time is None else now.time
        labels = self.lineage.track(micro, groups, time, now.records, draft=model.warming_up)
        if now.records <= LEARNING_RECORDS:
            self.lineage.retell_as_births()
        clustering = Clustering(micro, labels)
        for cluster in sorted(self.births.keys() - clustering.ids.tolist()):
            self.former[cluster] = ClusterExtent.of(before, labels_before == cluster)
            if len(self.former) > self.most_former:
                del self.former[next(iter(self.former))]
        self.births = {cluster: self.births.get(cluster, now.moment) for cluster in clustering.ids.tolist()}

        self._micro = micro
        self.count(chunk, now, model)
        placed, self.unplaced = self.unplaced.rows.copy(), IntervalCounts()
        placed["cluster"] = label_members(find_rows(micro.ids, placed["cluster"]), labels)
        self.intervals.add(placed, now.moment, timed=now.time is not None)

    def state(self) -> State:
        return {
            "lineage": self.lineage.state(),
            "births": self.births,
            "former": self.former,
            "intervals": self.intervals.state(),
            "unplaced": self.unplaced.state(),
            "micro": self._micro.state() if self._micro else None,
        }

    def restore(self, state: State) -> None:
        """It then shares no changing memory with the state."""
        self.lineage = Lineage()
        self.lineage.restore(state["lineage"])
        self.births = dict(state["births"])
        self._micro = MicroClusters.from_state(state["micro"]) if state.get("micro") else None
        self.former = {cluster: ClusterExtent(*extent) for cluster, extent in state["former"].items()}
        self.intervals, self.unplaced = (IntervalCounts(*state[name]) for name in ("intervals", "unplaced"))
