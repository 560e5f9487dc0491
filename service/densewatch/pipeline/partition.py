"""The whole path for one partition: decode, features, score, learn."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State
from densewatch.clock import stream_clock
from densewatch.errors import SettingsError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.findings import Finding
from densewatch.flows.features import FLOW_FEATURES, flow_features
from densewatch.flows.records import Batch, clock_times
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.commands import (
    Accept,
    Command,
    Confirm,
    Undo,
    for_workers,
    last_relearning,
    revision_after,
    standing,
)
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.tally import Tally
from densewatch.scoring.detector import Detector
from densewatch.versions import Format

# What was learnt under one value of these settings means nothing under another.
# Not `sampling`: counters stay as written under each of its values.
BINDING_SETTINGS = (
    "model",
    "model_params",
    *(name for name in FeedOptions.model_fields if name != "sampling"),
)
_FORMAT = Format("partition")


@dataclass(slots=True)
class Outcome:
    """What a batch led to. The arrays have a row for each accepted record."""

    batch: Batch
    features: Floats = field(default_factory=lambda: np.empty((0, 0)))
    scores: Floats = field(default_factory=lambda: np.empty(0))
    outliers: Bools = field(default_factory=lambda: np.empty(0, np.bool_))
    findings: list[Finding] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    stream_times: Floats = field(default_factory=lambda: np.empty(0))  # empty for untimed vectors
    p_values: Floats = field(default_factory=lambda: np.empty(0))


class Stages(NamedTuple):
    """The parts that can be built only once the first record shows what the stream holds."""

    columns: tuple[str, ...] | None  # None for flows
    detector: Detector
    learner: Learner


def features_of(batch: Batch) -> Floats:
    return flow_features(batch.records) if batch.holds_flows else batch.records


class Pipeline:
    """Its state is a function of its options, its records in order, and the commands applied."""

    def __init__(self, options: StreamOptions, topic: str, partition: int) -> None:
        self.options, self.topic, self.partition = options, topic, partition
        self.offset = 0  # the next to read
        self.tally = Tally()
        self.decoder = Decoder(options)
        self.clock = stream_clock()
        self.stages: Stages | None = None
        self.acceptances: list[str] = []  # the ids of those and of the confirmations that the detector holds
        self.relearnt_at = 0.0  # when the last relearning was asked for
        self.revision = 0  # rises with each command
        self.stage_seconds = dict.fromkeys(("decode", "detect", "learn"), 0.0)  # for metrics; not state

    def consume(self, messages: Sequence[bytes | None], offsets: Ints) -> Outcome:
        """Take the next messages of the log."""
        batch = self.decode(messages, offsets)
        self.offset = int(offsets[-1]) + 1 if len(offsets) else self.offset
        return self.process(batch)

    def decode(self, messages: Sequence[bytes | None], offsets: Ints) -> Batch:
        """The state is not whole again until the batch has been processed, and `offset` moved on."""
        started = time.perf_counter()
        batch = self.decoder.decode(messages, offsets)
        self.stage_seconds["decode"] += time.perf_counter() - started
        return batch

    def process(self, batch: Batch) -> Outcome:
        """Take records that are already decoded."""
        self.tally.count(batch)
        if not len(batch):
            return Outcome(batch)
        if self.stages is None:
            self.stages = self._build_stages(None if batch.holds_flows else batch.columns)
        started = time.perf_counter()
        times = clock_times(batch.records) if batch.holds_flows else batch.vector_times
        ticks = None if times is None else self.clock.advance(times)
        features = features_of(batch)
        verdicts = self.stages.detector.observe(batch, features, ticks)
        self.tally.outliers += int(np.count_nonzero(verdicts.outliers))
        self.tally.count_judged(verdicts.judged, None if ticks is None else ticks.calendar)
        judged = time.perf_counter()
        frames = self.stages.learner.learn(batch, features, ticks, verdicts.scores, verdicts.outliers)
        self.stage_seconds["detect"] += judged - started
        self.stage_seconds["learn"] += time.perf_counter() - judged
        outcome = Outcome(batch, features, verdicts.scores, verdicts.outliers, verdicts.findings, frames)
        outcome.p_values = verdicts.p_values
        if ticks:
            outcome.stream_times = ticks.calendar
        return outcome

    def block_of(self, outcome: Outcome, *, written: float, partitions: int, era: int = 0) -> Block | None:
        """The flows of the latest outcome, if it has any, for the host stage."""
        if not len(batch := outcome.batch) or not batch.holds_flows:
            return None
        return Block(
            written=written,
            partitions=partitions,
            end=self.offset,
            era=era,
            flows=np.ascontiguousarray(batch.records),
            stream_times=outcome.stream_times,
            offsets=batch.offsets,
        )

    def apply(self, commands: Sequence[Command]) -> bool:
        """Apply those of the known commands, oldest first, that are new here. True if any were.

        A command that is merely absent changes nothing: it was pruned, or has not reached this host yet.
        """
        ours = for_workers(commands, self.topic)
        relearnt_at = last_relearning(ours, self.relearnt_at)
        relearning, held = relearnt_at > self.relearnt_at, set(self.acceptances)
        changed = relearning
        if self.stages:  # or else there is no baseline to forget yet, and an acceptance waits for one
            if relearning:
                self.stages = self.stages._replace(detector=self._build_detector(self.stages.columns))
            if relearning or any(isinstance(c, Undo) and c.target in held for c in ours):
                # Patterns merge as they are added, so one is removed by adding the others again.
                self.stages.detector.forget_patterns()
                self.acceptances, held, changed = [], set(), True
            detector = self.stages.detector
            verdicts: list[Accept | Confirm] = [*standing(ours, Accept), *standing(ours, Confirm)]
            for command in verdicts:
                if command.id not in held:
                    (detector.accept if isinstance(command, Accept) else detector.confirm)(command.patterns)
                    self.acceptances.append(command.id)
                    changed = True
        revision = revision_after(ours, self.revision + changed)
        is_new, self.revision, self.relearnt_at = revision > self.revision, revision, relearnt_at
        return is_new

    def frame(self) -> Frame | None:
        """The micro-clusters now, or None before the first record."""
        return self.stages.learner.preview().frame() if self.stages else None

    def state(self) -> State:
        """Everything needed to continue. It shares memory with the pipeline, so pack it at once."""
        state = {
            "topic": self.topic,
            "partition": self.partition,
            "offset": self.offset,
            "options": self.options.model_dump(mode="json"),
            "tally": msgspec.to_builtins(self.tally),
            "acceptances": self.acceptances,
            "relearnt_at": self.relearnt_at,
            "revision": self.revision,
            "decoder": self.decoder.state(),
            "clock": self.clock.state(),
        }
        if self.stages:
            columns, detector, learner = self.stages
            state["stages"] = {"columns": columns, "detector": detector.state(), "learner": learner.state()}
        return _FORMAT.stamp(state)

    @classmethod
    def from_state(cls, state: State, options: StreamOptions | None = None) -> "Pipeline":
        """Continue under `options`, or under the stored ones. Changing a binding setting is refused."""
        state = _FORMAT.upgrade(state)
        stored = StreamOptions.from_stored(state["options"])
        pipeline = cls(options or stored, state["topic"], state["partition"])
        changed = [
            name for name in BINDING_SETTINGS if getattr(stored, name) != getattr(pipeline.options, name)
        ]
        if changed and "stages" in state:
            before = ", ".join(f"{name}={getattr(stored, name)!r}" for name in changed)
            raise SettingsError(
                f"partition {pipeline.partition} of {pipeline.topic} was learnt with {before}"
            )
        pipeline.offset, pipeline.acceptances = state["offset"], list(state["acceptances"])
        pipeline.relearnt_at, pipeline.revision = state["relearnt_at"], state["revision"]
        # A component that was not stored starts fresh.
        pipeline.tally = msgspec.convert(state.get("tally", {}), Tally)
        if "clock" in state:
            pipeline.clock.restore(state["clock"])
        if "decoder" in state and not changed:
            pipeline.decoder.restore(state["decoder"])
        if stages := state.get("stages"):
            pipeline.stages = pipeline._build_stages(stages["columns"] and tuple(stages["columns"]))
            if "detector" in stages:
                pipeline.stages.detector.restore(stages["detector"])
            else:
                pipeline.acceptances = []  # so that they are applied to the new one
            if "learner" in stages:
                pipeline.stages.learner.restore(stages["learner"], pipeline.clock)
        return pipeline

    @classmethod
    def without_detector(cls, state: State) -> tuple["Pipeline", tuple[str, ...] | None, Learner | None]:
        """For a reader of clusters: a pipeline with no stages, its vectors' columns, and its learner."""
        state = _FORMAT.upgrade(state)
        stages = state.pop("stages", None)
        state.pop("decoder", None)
        pipeline = cls.from_state(_FORMAT.stamp(state))
        if not stages or "learner" not in stages:
            return pipeline, None, None
        columns = stages["columns"] and tuple(stages["columns"])
        learner = pipeline._build_learner(columns)
        learner.restore(stages["learner"], pipeline.clock)
        return pipeline, columns, learner

    def _build_stages(self, columns: tuple[str, ...] | None) -> Stages:
        return Stages(columns, self._build_detector(columns), self._build_learner(columns))

    def _build_learner(self, columns: tuple[str, ...] | None) -> Learner:
        return Learner(self.options, len(columns or FLOW_FEATURES), flows=columns is None)

    def _build_detector(self, columns: tuple[str, ...] | None) -> Detector:
        return Detector(self.options, self.topic, self.partition, columns)
