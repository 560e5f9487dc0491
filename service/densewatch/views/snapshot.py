"""What a sidecar keeps of a partition: enough to describe its clusters, and none of what learns."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from densewatch import archive
from densewatch.arrays import Array, State
from densewatch.clustering.lineage import Event, stored_events
from densewatch.pipeline.flow_tracker import FormerCluster
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.options import ModelName
from densewatch.pipeline.partition import Pipeline
from densewatch.pipeline.upgrades import FadedShares
from densewatch.pipeline.vector_tracker import ClusterExtent, VectorTracker


class PartitionPast(NamedTuple):
    events: list[Event]
    counts: Array  # COUNT rows
    unplaced: Array  # COUNT rows by micro-cluster, for vectors that tracking has yet to place
    faded_shares: list[FadedShares]


@dataclass(frozen=True, slots=True)
class PartitionSnapshot:
    model: ModelName
    accepted: int
    columns: tuple[str, ...] | None = None  # None for flows
    moment: float | None = None  # None before the first record
    warming_up: bool = True
    former: dict[int, FormerCluster] | dict[int, ClusterExtent] | None = None
    _frame: Frame | None = None
    # These compress well, and are read once for each view at most.
    _packed_clusters: bytes = b""
    _packed_past: bytes = b""

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        stages = pipeline.stages
        return cls._of(pipeline, stages.columns, stages.learner) if stages else cls._of(pipeline, None, None)

    @classmethod
    def from_state(cls, pipeline_state: State) -> Self:
        return cls._of(*Pipeline.without_detector(pipeline_state))

    @classmethod
    def _of(cls, pipeline: Pipeline, columns: tuple[str, ...] | None, learner: Learner | None) -> Self:
        head = pipeline.options.model, pipeline.tally.accepted
        if learner is None:
            return cls(*head)
        ahead = learner.preview()
        tracker, counts = ahead.tracker, ahead.tracker.intervals.rows
        unplaced = tracker.unplaced.rows if isinstance(tracker, VectorTracker) else counts[:0]
        past = PartitionPast(list(tracker.events), counts, unplaced, learner.faded_shares)
        frame = ahead.frame()
        packed = archive.pack({"flow_clusters": frame.flow_clusters}), archive.pack(past._asdict())
        bare = replace(frame, flow_clusters=None)
        return cls(*head, columns, frame.moment, learner.model.warming_up, tracker.former, bare, *packed)

    def frame(self) -> Frame | None:
        return self._frame and replace(self._frame, **archive.unpack(self._packed_clusters))

    def past(self) -> PartitionPast:
        past = PartitionPast(**archive.unpack(self._packed_past))
        faded_shares = [FadedShares(*point) for point in past.faded_shares]
        return past._replace(events=stored_events(past.events), faded_shares=faded_shares)
