"""A partition while this worker owns it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from densewatch import archive
from densewatch.arrays import Ints
from densewatch.kafka.checkpoints import Snapshot
from densewatch.kafka.topics import Place
from densewatch.pipeline.partition import Outcome, Pipeline
from densewatch.state.directory import PartitionStore, Progress
from densewatch.state.status import Status

_RECENT_RECORDS = 2000  # the half-life of the recent rejected share


@dataclass(eq=False)
class Task:
    pipeline: Pipeline
    store: PartitionStore
    topic_id: str | None
    era: int = 0
    lost_offsets: int = 0

    saved: Progress | None = None  # on disk
    published: Progress | None = None  # in Kafka
    packed_at: float = 0.0  # this and the next two are on the monotonic clock
    published_at: float = field(default_factory=time.monotonic)
    reported_at: float = 0.0
    reported: tuple[object, ...] | None = None

    end_offset: int | None = None
    last_record_at: float | None = None
    checkpointed_at: float | None = None
    checkpoint_failures: int = 0
    rebalances: int = 0
    furthest: Status | None = None  # an earlier owner's, until this one has come as far
    failing_since: float | None = None  # since when its checkpoints do not reach Kafka
    unread_seconds: float = 0.0  # for which the worker had time for it and records waited, but none came
    stall: str | None = None
    problems: dict[str, str] = field(default_factory=dict)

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

    def continue_counters(self, last: Status | None) -> None:
        """Prometheus takes a counter that falls for one that began again, and would count it all anew."""
        if last and (last.topic_id, last.era) == (self.topic_id, self.era):
            self.checkpoint_failures, self.rebalances = last.checkpoint_failures, last.rebalances
            self.pipeline.stage_seconds |= last.stage_seconds
            self.furthest = last.furthest or last

    def consume(self, values: Sequence[bytes | None], offsets: Ints) -> Outcome:
        outcome = self.pipeline.consume(values, offsets)
        if self.era:  # a recreated topic repeats the log positions that ids derive from
            outcome.findings = [msgspec.structs.replace(f, id=f"{f.id}~{self.era}") for f in outcome.findings]
        rejected = outcome.batch.rejected
        judged = len(outcome.batch) + rejected
        kept = 0.5 ** (judged / _RECENT_RECORDS)
        self._recent_rejected = kept * self._recent_rejected + rejected
        self._recent_total = kept * self._recent_total + judged
        self.last_record_at, self.unread_seconds = time.time(), 0.0
        return outcome

    def snapshot(self) -> Snapshot:
        ours = {"topic_id": self.topic_id, "era": self.era, "lost_offsets": self.lost_offsets}
        self.packed_at = time.monotonic()
        return Snapshot(self.place, self.progress, archive.pack({"pipeline": self.pipeline.state()} | ours))

    def status(self, partition_count: int) -> Status:
        if self.furthest and self.furthest.offset <= self.pipeline.offset:
            self.furthest = None
        return msgspec.structs.replace(
            Status.of(self.pipeline),
            end_offset=self.end_offset,
            topic_id=self.topic_id,
            partition_count=partition_count,
            last_record_at=self.last_record_at,
            checkpointed_at=self.checkpointed_at,
            checkpoint_failures=self.checkpoint_failures,
            rebalances=self.rebalances,
            era=self.era,
            furthest=self.furthest,
            stalled=bool(self.stall),
            lost_offsets=self.lost_offsets,
            recent_rejected_share=self.rejected_share,
            problem="; ".join(filter(None, [self.stall, *self.problems.values()])) or None,
        )
