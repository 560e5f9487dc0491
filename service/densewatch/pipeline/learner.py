"""The clustering side of a partition: its model, its clusters' ids and counts, and its frames."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State, joined_rows, taken_rows
from densewatch.clock import Clock, Ticks
from densewatch.clustering.engine import Engine
from densewatch.clustering.lineage import label_members
from densewatch.clustering.summary import MicroClusters
from densewatch.flows.features import flow_features
from densewatch.flows.records import Batch
from densewatch.flows.schema import FLOW
from densewatch.pipeline import flow_table, upgrades
from densewatch.pipeline.chunk import WHOLE_FLOW, Chunk, StreamPosition
from densewatch.pipeline.exemplars import Exemplars, commonest
from densewatch.pipeline.flow_tracker import FlowTracker
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.models import build_model, model_class
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.vector_tracker import VectorTracker
from densewatch.versions import Format

CHUNK_RECORDS = 2048  # counted together; a checkpoint holds the unfinished chunk
FEWEST_RECORDS, DOUBLING_RECORDS, MOST_RECORDS = 500, 50_000, 100_000

_FORMAT = Format("learner", upgrades.name_the_fields_of_flows, upgrades.begin_counting)


class FrameSchedule(NamedTuple):
    """When a partition is tracked, which leaves a frame."""

    # A young stream changes fast. The step grows with this power of its length, from the fewest records to
    # the most, and equals that length at DOUBLING_RECORDS.
    growth: int
    # It is also due once one of these (records, seconds) pairs has passed. The record counts keep the cost
    # per record low when history is replayed.
    intervals: tuple[tuple[int, float], ...]


VECTOR_SCHEDULE = FrameSchedule(2, ((50_000, 10.0), (10_000, 60.0), (2000, 300.0), (1, 1800.0)))
# Flow clusters are kept up chunk by chunk, and each change among them leaves a frame anyway.
FLOW_SCHEDULE = FrameSchedule(1, ((50_000, 10.0), (10_000, 60.0), (5000, 900.0), (1, 10_800.0)))


class Learner:
    def __init__(self, options: StreamOptions, width: int, *, flows: bool) -> None:
        self.model: Engine = build_model(options, flows=flows)
        self.model.start(width)
        self.tracker = FlowTracker() if flows else VectorTracker(width)
        self.micro_clusters = 0  # in the last frame
        self.faded_shares: list[upgrades.FadedShares] = []
        # The cluster of each flow that the latest call counted, in order and a chunk at a time.
        self.counted: list[Ints] = []
        self._model_name, self._schedule = options.model, FLOW_SCHEDULE if flows else VECTOR_SCHEDULE
        # A mixture has few components, so each needs more flows to tell its kind.
        self._exemplars = Exemplars(places=64 if options.model == "hybrid-gmm" else 4)
        self._chunk = Chunk.blank(CHUNK_RECORDS, width, flows=flows)
        self._filled, self._highest = 0, Chunk.blank(0, width, flows=flows)
        self._calendar, self._elapsed = math.nan, 0.0
        self._frame_records, self._frame_elapsed = 0, 0.0  # at the last frame

    @property
    def position(self) -> StreamPosition:
        records = self.model.n_seen_
        if math.isnan(self._calendar):
            return StreamPosition(None, records, records)
        return StreamPosition(self._calendar, records, self._elapsed)

    def learn(
        self, batch: Batch, features: Floats, ticks: Ticks | None, scores: Floats, outliers: Bools
    ) -> list[Frame]:
        """Learn the records, pausing to count a full chunk or to track. Returns the frames that fell due."""
        frames, start, chunk, times = [], 0, self._chunk, batch.end_times()
        self.counted = []
        while start < len(features):
            due = start + self._records_until_frame(ticks.elapsed[start:] if ticks else None)
            stop = min(due, start + chunk.size - self._filled, len(features))
            rows, places = slice(start, stop), slice(self._filled, self._filled + stop - start)
            chunk.micro_ids[places] = self.model.learn(features[rows], ticks.elapsed[rows] if ticks else None)
            chunk.features[places], chunk.offsets[places] = features[rows], batch.offsets[rows]
            chunk.scores[places], chunk.outliers[places] = scores[rows], outliers[rows]
            if chunk.holds_flows:
                chunk.rows[places] = batch.records[rows].view(WHOLE_FLOW)
            if ticks and times is not None:
                chunk.times[places], chunk.stream_times[places] = times[rows], ticks.calendar[rows]
                chunk.elapsed[places] = ticks.elapsed[rows]
                self._elapsed, self._calendar = (
                    float(ticks.elapsed[stop - 1]),
                    float(ticks.calendar[stop - 1]),
                )
            else:
                chunk.times[places] = chunk.stream_times[places] = chunk.elapsed[places] = math.nan
            self._filled, start = places.stop, stop
            if stop == due:
                frames.append(self._track())
            elif self._filled == chunk.size:
                before = self.tracker.births
                self._count()
                if self.tracker.births != before:
                    frames.append(self._track())
        return [frame for frame in frames if len(frame.micro)]

    def track(self) -> Frame:
        """Bring the clusters up to the latest record."""
        self.counted = []
        return self._track()

    def _track(self) -> Frame:
        self._frame_records, self._frame_elapsed = self.model.n_seen_, self._elapsed
        micro = self.model.micro_clusters()
        self.micro_clusters = len(micro)
        if isinstance(self.tracker, VectorTracker):
            self.tracker.track(self.model, micro, self._take_chunk(), self.position)
        else:
            self._count()
            self._exemplars.retain(micro.ids)
        return self.frame(micro)

    def preview(self) -> Self:
        """A learner to be read, which has counted the unfinished chunk too. This one does not change."""
        ahead = copy.copy(self)
        ahead.tracker, ahead._exemplars, ahead.counted = (
            copy.copy(self.tracker),
            copy.copy(self._exemplars),
            [],
        )
        ahead.tracker.restore(self.tracker.state())
        ahead._count(draft=True)
        return ahead

    def frame(self, micro: MicroClusters | None = None) -> Frame:
        """The micro-clusters now, and the clusters as last counted."""
        micro, now = self.model.micro_clusters() if micro is None else micro, self.position
        head = now.time, now.records, micro
        if isinstance(self.tracker, VectorTracker):
            ancestors, no_examples = self.tracker.lineage.ancestors(micro), (micro.ids[:0], np.empty(0, FLOW))
            return Frame(
                *head,
                ancestors,
                self.tracker.births,
                *no_examples,
                self._highest,
                tracked=now.records == self._frame_records,
            )
        table, (rows, flows) = joined_rows(self.tracker.table), self._exemplars.of(micro, self.model)
        clusters = label_members(flow_table.assign(table, flows, flow_features(flows))[0], table["id"])
        ancestors, shown = commonest(rows, clusters, len(micro))
        examples = taken_rows(flows, shown)
        tail = self._highest, table, self.tracker.total_size
        return Frame(*head, ancestors, self.tracker.births, rows[shown], examples, *tail)

    def _records_until_frame(self, elapsed: Floats | None) -> int:
        """Given the coming records' stream times."""
        growth, intervals = self._schedule
        step = self._frame_records**growth // DOUBLING_RECORDS ** (growth - 1)
        step = min(max(step, FEWEST_RECORDS), MOST_RECORDS)
        since = self.model.n_seen_ - self._frame_records
        due = step - since
        if elapsed is not None:
            for records, seconds in intervals:
                if (
                    records - since < min(due, len(elapsed) + 1)
                    and elapsed[-1] >= self._frame_elapsed + seconds
                ):
                    on_time = 1 + int(np.searchsorted(elapsed, self._frame_elapsed + seconds))
                    due = min(due, max(on_time, records - since))
        return due

    def _take_chunk(self) -> Chunk:
        chunk, seen = self._chunk.part(slice(self._filled)), self.model.n_seen_
        if chunk.size and math.isnan(chunk.stream_times[0]):
            counts = np.arange(seen - chunk.size, seen) + 1.0
            chunk = chunk._replace(elapsed=np.where(np.isnan(chunk.stream_times), counts, chunk.elapsed))
        self._filled, self._highest = 0, self._highest.with_highest_of(chunk)
        return chunk

    def _count(self, *, draft: bool = False) -> None:
        if not (chunk := self._take_chunk()).size:
            return
        if isinstance(self.tracker, VectorTracker):
            self.tracker.count(chunk, self.position, self.model)
        else:
            self._exemplars.add(chunk.micro_ids, chunk.flows, self.model.n_seen_ - chunk.size)
            self.counted.append(self.tracker.count(chunk, self.position, self.model, draft=draft))

    def state(self) -> State:
        state = {
            "model": self.model.state(),
            "tracker": self.tracker.state(),
            "exemplars": self._exemplars.state(),
            "chunk": self._chunk.part(slice(self._filled)).state(features=False),
            "highest": self._highest.state(),
            "faded_shares": self.faded_shares,
            "micro_clusters": self.micro_clusters,
            "frame_records": self._frame_records,
            "frame_elapsed": self._frame_elapsed,
        }
        return _FORMAT.stamp(state)

    def restore(self, state: State, clock: Clock) -> None:
        state = _FORMAT.upgrade(state)
        self.model = model_class(self._model_name).from_state(state["model"])
        self._calendar, self._elapsed = clock.calendar, clock.elapsed
        self._exemplars.restore(state["exemplars"])
        if "representatives" in state:  # what only a restored model can finish of an upgrade
            flows = isinstance(self.tracker, FlowTracker)
            state = upgrades.adopt(state, self.model, self._exemplars, self.position, flows=flows)
        self.tracker.restore(state["tracker"])
        chunk, self._highest = Chunk.from_state(state["chunk"]), Chunk.from_state(state["highest"])
        for column, stored in zip(self._chunk, chunk, strict=True):
            column[: chunk.size] = stored
        self.faded_shares = [upgrades.FadedShares(*point) for point in state["faded_shares"]]
        self._filled, self.micro_clusters = chunk.size, state["micro_clusters"]
        self._frame_records, self._frame_elapsed = state["frame_records"], state["frame_elapsed"]
