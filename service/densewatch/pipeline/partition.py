"""The whole path for one partition: decode, features, score, learn."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State
from densewatch.clock import Clock
from densewatch.detection.detector import Detector
from densewatch.detection.features import FLOW_FEATURES, flow_features
from densewatch.detection.findings import Finding
from densewatch.errors import SettingsError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.pipeline.commands import Accept, Command, Relearn
from densewatch.pipeline.frames import Frame
from densewatch.pipeline.learner import Learner
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.tally import Tally
from densewatch.records import Batch

# What was learnt under one value of these settings means nothing under another.
BINDING_SETTINGS = ("model", "model_params", *FeedOptions.model_fields)


@dataclass(slots=True)
class Outcome:
    """What a batch led to. The arrays have a row for each accepted record."""

    batch: Batch
    features: Floats = field(default_factory=lambda: np.empty((0, 0)))
    scores: Floats = field(default_factory=lambda: np.empty(0))
    outliers: Bools = field(default_factory=lambda: np.empty(0, np.bool_))
    findings: list[Finding] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)


class Stages(NamedTuple):
    """The parts that can be built only once the first record shows what the stream holds."""

    columns: tuple[str, ...] | None  # None for flows
    detector: Detector
    learner: Learner

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.columns or FLOW_FEATURES


def features_of(batch: Batch) -> Floats:
    return flow_features(batch.records) if batch.holds_flows else batch.records


class Pipeline:
    """Its state is a function of its options, its records in order, and the commands applied."""

    def __init__(self, options: StreamOptions, topic: str, partition: int) -> None:
        self.options, self.topic, self.partition = options, topic, partition
        self.offset = 0  # the next to read
        self.tally = Tally()
        self.decoder = Decoder(options)
        self.clock = Clock(window=31, tolerance=2.0, longest_gap=3600.0)
        self.stages: Stages | None = None
        self.applied_commands: list[str] = []
        self.stage_seconds = dict.fromkeys(("decode", "detect", "learn"), 0.0)  # for metrics; not state

    def consume(self, messages: Sequence[bytes | None], offsets: Ints) -> Outcome:
        """Take the next messages of the log."""
        started = time.perf_counter()
        batch = self.decoder.decode(messages, offsets)
        self.stage_seconds["decode"] += time.perf_counter() - started
        outcome = self.process(batch)
        if len(offsets):
            self.offset = int(offsets[-1]) + 1
        return outcome

    def process(self, batch: Batch) -> Outcome:
        """Take records that are already decoded."""
        self.tally.count(batch)
        if not len(batch):
            return Outcome(batch)
        if self.stages is None:
            self.stages = self._build_stages(None if batch.holds_flows else batch.columns)
        started = time.perf_counter()
        times = batch.end_times()
        ticks = None if times is None else self.clock.advance(times)
        features = features_of(batch)
        verdicts = self.stages.detector.observe(batch, features, ticks)
        self.tally.outliers += int(np.count_nonzero(verdicts.outliers))
        judged = time.perf_counter()
        flows = batch.records if batch.holds_flows else None
        frames = self.stages.learner.learn(features, ticks, flows, verdicts.outliers)
        self.stage_seconds["detect"] += judged - started
        self.stage_seconds["learn"] += time.perf_counter() - judged
        return Outcome(batch, features, verdicts.scores, verdicts.outliers, verdicts.findings, frames)

    def apply(self, commands: Sequence[Command]) -> bool:
        """Apply those of all commands ever given, oldest first, that are new here. True if any were."""
        ours = [c for c in commands if isinstance(c, Accept | Relearn) and c.topic == self.topic]
        applied = set(self.applied_commands)
        new = [command for command in ours if command.id not in applied]
        if self.stages is None:
            # There is no baseline to forget yet, and an acceptance waits for one.
            new = [command for command in new if isinstance(command, Relearn)]
        else:
            relearning = any(isinstance(command, Relearn) for command in new)
            if relearning:
                self.stages = self.stages._replace(detector=self._build_detector(self.stages.columns))
            for command in ours if relearning else new:
                if isinstance(command, Accept):
                    self.stages.detector.accept(command.patterns)
        self.applied_commands += [command.id for command in new]
        return bool(new)

    def frame(self) -> Frame | None:
        """The micro-clusters now, or None before the first record."""
        return self.stages.learner.frame(self.clock.calendar) if self.stages else None

    def state(self) -> State:
        """Everything needed to continue. It shares memory with the pipeline, so pack it at once."""
        state = {
            "topic": self.topic,
            "partition": self.partition,
            "offset": self.offset,
            "options": self.options.model_dump(mode="json"),
            "tally": msgspec.to_builtins(self.tally),
            "commands": self.applied_commands,
            "decoder": self.decoder.state(),
            "clock": self.clock.state(),
        }
        if self.stages:
            columns, detector, learner = self.stages
            state["stages"] = {"columns": columns, "detector": detector.state(), "learner": learner.state()}
        return state

    @classmethod
    def from_state(cls, state: State, options: StreamOptions | None = None) -> "Pipeline":
        """Continue under `options`, or under the stored ones. Changing a binding setting is refused."""
        stored = StreamOptions.model_validate(state["options"])
        pipeline = cls(options or stored, state["topic"], state["partition"])
        changed = [
            name for name in BINDING_SETTINGS if getattr(stored, name) != getattr(pipeline.options, name)
        ]
        if changed and "stages" in state:
            before = ", ".join(f"{name}={getattr(stored, name)!r}" for name in changed)
            raise SettingsError(
                f"partition {pipeline.partition} of {pipeline.topic} was learnt with {before}"
            )
        pipeline.offset, pipeline.applied_commands = state["offset"], list(state["commands"])
        pipeline.tally = msgspec.convert(state["tally"], Tally)
        pipeline.clock.restore(state["clock"])
        if not changed:
            pipeline.decoder.restore(state["decoder"])
        if stages := state.get("stages"):
            pipeline.stages = pipeline._build_stages(stages["columns"] and tuple(stages["columns"]))
            pipeline.stages.detector.restore(stages["detector"])
            pipeline.stages.learner.restore(stages["learner"])
        return pipeline

    def _build_stages(self, columns: tuple[str, ...] | None) -> Stages:
        learner = Learner(self.options, len(columns or FLOW_FEATURES), flows=columns is None)
        return Stages(columns, self._build_detector(columns), learner)

    def _build_detector(self, columns: tuple[str, ...] | None) -> Detector:
        return Detector(self.options, self.topic, self.partition, columns)
