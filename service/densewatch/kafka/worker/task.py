"""A partition or a shard while this worker owns it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from densewatch import archive
from densewatch.arrays import Ints, State
from densewatch.findings import Finding
from densewatch.flows.records import Batch, joined
from densewatch.kafka.checkpoints import Note, Snapshot
from densewatch.kafka.topics import Place
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.commands import Command
from densewatch.pipeline.partition import Outcome, Pipeline
from densewatch.state.directory import CheckpointStore, PartitionStore, Progress
from densewatch.state.status import ShardStatus, Status

_RECENT_RECORDS = 2000  # the half-life of the recent rejected share


@dataclass(eq=False, kw_only=True)
class Task(ABC):
    """What checkpoints and reports need."""

    usual_silence: ClassVar[float] = 0.0  # seconds for which it may wait when all is well
    store: CheckpointStore[Any]
    topic_id: str | None
    era: int = 0

    saved: Progress | None = None  # on disk
    note: Note | None = None  # in Kafka
    packed_bytes: int = 0
    packed_at: float = 0.0  # this and the next three are on the monotonic clock
    published_at: float = field(default_factory=time.monotonic)
    failing_since: float | None = None  # since when its checkpoints do not reach Kafka
    reported_at: float = 0.0
    reported: object = None

    checkpointed_at: float | None = None
    checkpoint_failures: int = 0
    failing_seconds: float = 0.0  # up to the latest attempt, since waiting for a turn is no failure
    unread_seconds: float = 0.0  # for which the worker had time for it, but nothing that it awaits came
    stall: str | None = None
    problems: dict[str, str] = field(default_factory=dict)

    @property
    @abstractmethod
    def place(self) -> Place: ...

    @property
    @abstractmethod
    def progress(self) -> Progress: ...

    @abstractmethod
    def apply(self, commands: Sequence[Command]) -> None: ...

    @abstractmethod
    def continue_counters(self) -> None:
        """Prometheus takes a counter that falls for one that began again, and would count it all anew."""

    @abstractmethod
    def awaited(self) -> str | None:
        """What should come and has not, in words."""

    @abstractmethod
    def news(self) -> object:
        """It changes when the status is worth sending."""

    @abstractmethod
    def status(self) -> Status | ShardStatus: ...

    @abstractmethod
    def _state(self) -> State: ...

    @property
    def published(self) -> Progress | None:
        return self.note.progress if self.note else None

    @property
    def log(self) -> str:
        """The input topic, told apart from an earlier one of its name."""
        return f"{self.store.topic}/{self.topic_id or ''}"

    @property
    def problem(self) -> str | None:
        return "; ".join(filter(None, [self.stall, *self.problems.values()])) or None

    def snapshot(self) -> Snapshot:
        packed = archive.pack(self._state() | {"topic_id": self.topic_id, "era": self.era})
        self.packed_at, self.packed_bytes = time.monotonic(), len(packed)
        return Snapshot(self.place, self.progress, packed)

    def _of_this_era(self, findings: list[Finding]) -> list[Finding]:
        """A recreated topic repeats the log positions that ids derive from."""
        return (
            [msgspec.structs.replace(f, id=f"{f.id}~{self.era}") for f in findings] if self.era else findings
        )


@dataclass(eq=False, kw_only=True)
class PartitionTask(Task):
    store: PartitionStore
    pipeline: Pipeline
    partition_count: int
    lost_offsets: int = 0

    position: int = 0  # the consumer's, which passes over transaction markers without delivering them
    end_offset: int | None = None
    last_record_at: float | None = None
    sent_offset: int = 0  # the end of the last block of flows that this owner sent
    marked_at: float = 0.0  # the wall-clock time that its last marker names
    rebalances: int = 0
    furthest: Status | None = None  # an earlier owner's, until this one has come as far
    decoded: list[Batch] = field(default_factory=list)  # and not yet processed
    decoded_offset: int = 0  # the end of those

    def __post_init__(self) -> None:
        # Until this worker has seen records of its own, the whole past stands for the recent.
        tally = self.pipeline.tally
        judged = tally.accepted + tally.rejected
        self._recent_total = float(min(judged, _RECENT_RECORDS))
        self._recent_rejected = self._recent_total * tally.rejected / max(judged, 1)

    @property
    def place(self) -> Place:
        return self.store.topic, self.store.partition

    @property
    def progress(self) -> Progress:
        return Progress(self.era, self.pipeline.revision, self.pipeline.offset)

    @property
    def rejected_share(self) -> float:
        return self._recent_rejected / max(self._recent_total, 1.0)

    def continue_counters(self) -> None:
        if (last := self.store.read_status()) and (last.topic_id, last.era) == (self.topic_id, self.era):
            self.checkpoint_failures, self.rebalances = last.checkpoint_failures, last.rebalances
            self.pipeline.stage_seconds |= last.stage_seconds
            self.furthest = last.furthest or last

    @property
    def holds_vectors(self) -> bool:
        return bool(self.pipeline.stages and self.pipeline.stages.columns)

    def has_read(self, end: int) -> bool:
        return max(self.position, self.pipeline.offset) >= end

    def apply(self, commands: Sequence[Command]) -> None:
        self.pipeline.apply(commands)

    def awaited(self) -> str | None:
        return None if self.has_read(self.end_offset or 0) else "messages wait in Kafka, but none arrives"

    def news(self) -> object:
        return self.progress, self.end_offset, self.partition_count

    def block_of(self, outcome: Outcome) -> Block | None:
        block = self.pipeline.block_of(
            outcome, written=time.time(), partitions=self.partition_count, era=self.era
        )
        self.sent_offset = block.end if block else self.sent_offset
        return block

    def marker(self, caught_up_at: float) -> Block:
        self.marked_at = caught_up_at
        return Block(written=caught_up_at, partitions=self.partition_count, end=self.pipeline.offset)

    def decode(self, values: Sequence[bytes | None], offsets: Ints) -> None:
        self.decoded.append(self.pipeline.decode(values, offsets))
        self.decoded_offset = int(offsets[-1]) + 1

    @property
    def next_offset(self) -> int:
        return self.decoded_offset if self.decoded else self.pipeline.offset

    def process(self) -> Outcome:
        batch, self.decoded, self.pipeline.offset = joined(self.decoded), [], self.decoded_offset
        outcome = self.pipeline.process(batch)
        outcome.findings = self._of_this_era(outcome.findings)
        rejected = outcome.batch.rejected
        judged = len(outcome.batch) + rejected
        kept = 0.5 ** (judged / _RECENT_RECORDS)
        self._recent_rejected = kept * self._recent_rejected + rejected
        self._recent_total = kept * self._recent_total + judged
        self.last_record_at, self.unread_seconds = time.time(), 0.0
        return outcome

    def _state(self) -> State:
        return {"pipeline": self.pipeline.state(), "lost_offsets": self.lost_offsets}

    def status(self) -> Status:
        if self.furthest and self.furthest.offset <= self.pipeline.offset:
            self.furthest = None
        return msgspec.structs.replace(
            Status.of(self.pipeline),
            end_offset=self.end_offset,
            topic_id=self.topic_id,
            partition_count=self.partition_count,
            last_record_at=self.last_record_at,
            checkpointed_at=self.checkpointed_at,
            checkpoint_failures=self.checkpoint_failures,
            rebalances=self.rebalances,
            era=self.era,
            furthest=self.furthest,
            stalled=bool(self.stall),
            lost_offsets=self.lost_offsets,
            recent_rejected_share=self.rejected_share,
            problem=self.problem,
        )
