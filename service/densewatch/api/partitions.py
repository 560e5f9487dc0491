"""The health of partitions, shards and topics, from what their workers last reported."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import asdict
from pydantic import BaseModel, Field

from densewatch.api.parameters import Date
from densewatch.hosts.status import HostStatus
from densewatch.state.status import ShardStatus, Status, WorkerReport

STALE_SECONDS = 15.0
MERGE_SECONDS = 5.0  # the host stage usually follows its partitions by less
MOSTLY = 0.5


class WarmUp(BaseModel):
    done: bool
    progress: float = Field(description="From 0 to 1.")
    waiting_for: str | None


class Reported(BaseModel):
    """A partition or a shard. Fields are filled by name from its status, and the rest of that is left out."""

    topic: str
    stream_time: Date | None
    age: float = Field(description="Seconds since a worker last reported it.")
    stale: bool
    stalled: bool = Field(description="Reading or saving makes no progress. `problem` says which.")
    checkpoint_age: float | None
    mirrored: bool = Field(description="Its worker is on another host.")
    problem: str | None


class Partition(Reported):
    partition: int
    offset: int = Field(description="The next to read.")
    accepted: int
    skipped: int = Field(description="Records that are not flows.")
    rejected: int
    rejected_by_reason: dict[str, int]
    outliers: int
    judged: int = Field(description="Records accepted after warm-up.")
    judged_since: Date | None = Field(description="The stream time of the first of them.")
    lag: int | None = Field(description="Messages not yet read, and those that the host stage is late with.")
    lost_offsets: int = Field(description="Removed by Kafka's retention before they were read.")
    warm_up: WarmUp
    feed: str | None
    unused_time_column: str | None = Field(description="A field that `time_column` could name.")
    ignored_fields: list[str] = Field(description="Numeric fields that came too late to be features.")
    model: str
    recent_rejected_share: float
    mostly_rejected: bool


class HostShard(Reported):
    shard: int
    hosts: int = Field(description="Home hosts that it knows.")
    home_networks: list[str]
    inactive_rules: dict[str, float] = Field(description="Seconds of traffic until each can raise an alert.")
    learning_rules: dict[str, float] = Field(description="And until each has all the history that it uses.")
    evictions: dict[str, int] = Field(description="Rows that each table has dropped for lack of room.")
    clock_errors: dict[str, float] = Field(description="Seconds by which each exporter's clock is slow.")
    lag: int = Field(description="Messages that the partitions have read and it has not taken yet.")
    lost_blocks: int = Field(description="Removed from the internal topic before they were read.")


class Topic(BaseModel):
    topic: str
    partitions: list[int]
    stale: list[int] = Field(description="No worker has reported these lately.")
    missing: list[int] = Field(description="These exist in Kafka, but this sidecar has nothing on them.")
    accepted: int


def describe_partition(status: Status, now: float, shards: Sequence[ShardStatus] = ()) -> Partition:
    fields, mostly_rejected = _fields(status, now), status.recent_rejected_share > MOSTLY
    if mostly_rejected and status.tally.latest_rejected and not status.problem:
        latest = status.tally.latest_rejected[-1]
        cause = f"{latest.reason}: {latest.detail}"
        fields["problem"] = f"most recent records are rejected ({cause}); see /v1/rejected"
    progress = status.warm_up_progress
    return Partition(
        **fields | asdict(status.tally),
        lag=lag_of(status, shards, now),
        warm_up=WarmUp(done=progress >= 1, progress=progress, waiting_for=status.warm_up_waiting_for),
        mostly_rejected=mostly_rejected,
    )


def describe_shard(status: ShardStatus, now: float, partitions: Sequence[Status] = ()) -> HostShard:
    lag = sum(_unmerged(partition, status) for partition in partitions)
    return HostShard(**_fields(status, now) | asdict(status.hosts or HostStatus()), lag=lag)


def shards_of_flows(shards: Sequence[ShardStatus], partitions: Sequence[Status]) -> list[ShardStatus]:
    """Those of a topic of vectors have nothing to do."""
    topics = {partition.topic for partition in partitions if partition.holds_flows}
    return [shard for shard in shards if shard.hosts or shard.topic in topics]


def describe_topics(statuses: Sequence[Status], now: float) -> list[Topic]:
    """`statuses` is in order of topic and partition."""
    topics = []
    for topic, group in groupby(statuses, key=lambda status: status.topic):
        members = {status.partition: status for status in group}
        count = max(status.partition_count or 0 for status in members.values())
        topics.append(
            Topic(
                topic=topic,
                partitions=list(members),
                stale=[number for number, status in members.items() if _is_stale(status, now)],
                missing=[number for number in range(count) if number not in members],
                accepted=sum(status.tally.accepted for status in members.values()),
            )
        )
    return topics


def lag_of(status: Status, shards: Sequence[ShardStatus], now: float) -> int | None:
    """So that whoever sees no lag finds the alerts within seconds."""
    if status.end_offset is None:
        return None
    # One that has yet to take its first flow may have kernels to compile.
    late = (shard for shard in shards if not shard.hosts or (shard.merged_until or 0) < now - MERGE_SECONDS)
    return max(0, status.end_offset - status.offset) + max((_unmerged(status, s) for s in late), default=0)


def _is_stale(status: WorkerReport, now: float) -> bool:
    return now - status.updated_at > STALE_SECONDS


def _fields(status: WorkerReport, now: float) -> dict[str, Any]:
    return asdict(status) | {
        "age": round(max(0.0, now - status.updated_at), 3),
        "stale": _is_stale(status, now),
        "checkpoint_age": None if status.checkpointed_at is None else round(now - status.checkpointed_at, 3),
    }


def _unmerged(partition: Status, shard: ShardStatus) -> int:
    if partition.topic != shard.topic or not partition.holds_flows:
        return 0
    merged = shard.offsets[partition.partition] if partition.partition < len(shard.offsets) else 0
    return max(0, partition.offset - merged)
