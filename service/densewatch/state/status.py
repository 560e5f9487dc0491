"""The counters of partitions and shards, which reach the API far more often than their checkpoints."""

import math
import time
from typing import TYPE_CHECKING

import msgspec

from densewatch.hosts.status import HostStatus
from densewatch.pipeline.tally import Tally

if TYPE_CHECKING:
    from densewatch.pipeline.partition import Pipeline
    from densewatch.pipeline.shard import Shard


class WorkerReport(msgspec.Struct, kw_only=True):
    """What a worker says of a partition and of a shard alike."""

    topic: str
    updated_at: float  # this and the other `_at` fields are wall-clock epoch seconds
    checkpointed_at: float | None = None
    checkpoint_failures: int = 0
    stalled: bool = False  # work has waited too long, and `problem` says for what
    problem: str | None = None  # why it is not being read, and what to do
    mirrored: bool = False  # copied from another host, whose sidecar exports its metrics


class Status(WorkerReport, kw_only=True):
    partition: int
    offset: int  # the next to read
    tally: Tally
    feed: str | None
    model: str
    stream_time: float | None
    warm_up_progress: float  # 1 when it is over
    warm_up_waiting_for: str | None
    stage_seconds: dict[str, float]

    micro_clusters: int = 0  # this and the next are as of the last time that clusters were tracked
    clusters: int = 0

    holds_flows: bool = False
    ignored_fields: list[str] = []  # numbers that came after the features were chosen

    # Known to the worker, not to the pipeline.
    end_offset: int | None = None
    topic_id: str | None = None
    partition_count: int | None = None  # of the topic
    last_record_at: float | None = None
    rebalances: int = 0  # each is counted for only one of the partitions that it moved
    era: int = 0
    furthest: "Status | None" = None  # while records are read again after a crash, the last from before it
    lost_offsets: int = 0  # removed by retention before they were read
    recent_rejected_share: float = 0.0

    @classmethod
    def of(cls, pipeline: "Pipeline") -> "Status":
        warm_up = pipeline.stages.detector.warm_up() if pipeline.stages else None
        learner = pipeline.stages.learner if pipeline.stages else None
        return cls(
            topic=pipeline.topic,
            partition=pipeline.partition,
            offset=pipeline.offset,
            tally=pipeline.tally,
            holds_flows=bool(pipeline.stages and pipeline.stages.columns is None),
            feed=pipeline.decoder.feed,
            ignored_fields=pipeline.decoder.ignored_fields,
            model=pipeline.options.model,
            stream_time=None if math.isnan(pipeline.clock.calendar) else pipeline.clock.calendar,
            warm_up_progress=warm_up.progress if warm_up else 0.0,
            warm_up_waiting_for=warm_up.waiting_for if warm_up else "a first record",
            stage_seconds=pipeline.stage_seconds,
            updated_at=time.time(),
            micro_clusters=learner.micro_clusters if learner else 0,
            clusters=len(learner.tracker.births) if learner else 0,
        )


class ShardStatus(WorkerReport, kw_only=True):
    shard: int
    shards: int
    hosts: HostStatus | None  # None before the first flow
    offsets: list[int]  # how far each source partition has been merged
    merged_until: float | None  # by the wall clock, as the `_at` fields are

    # Known to the worker, not to the shard.
    most_evictions: dict[str, int] = {}  # unlike those in `hosts`, they do not fall after a crash
    lost_blocks: int = 0  # removed from the internal topic before they were read

    @classmethod
    def of(cls, shard: "Shard") -> "ShardStatus":
        return cls(
            topic=shard.topic,
            shard=shard.number,
            shards=shard.options.host_shards,
            hosts=shard.stage.status() if shard.stage else None,
            offsets=shard.merge.offsets(),
            merged_until=shard.merge.written,
            updated_at=time.time(),
        )
