"""The health of partitions and topics, from what their workers last reported."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from pydantic import BaseModel, Field

from densewatch.api.parameters import date_of
from densewatch.state.status import Status

STALE_SECONDS = 15.0
MOSTLY = 0.5


class WarmUp(BaseModel):
    done: bool
    progress: float = Field(description="From 0 to 1.")
    waiting_for: str | None


class Partition(BaseModel):
    topic: str
    partition: int
    offset: int = Field(description="The next to read.")
    accepted: int
    skipped: int = Field(description="Records that are not flows.")
    rejected: int
    rejected_by_reason: dict[str, int]
    outliers: int
    judged: int = Field(description="Records accepted after warm-up.")
    judged_since: datetime | None = Field(description="The stream time of the first of them.")
    lag: int | None = Field(description="Messages not yet read.")
    lost_offsets: int = Field(description="Removed by Kafka's retention before they were read.")
    warm_up: WarmUp
    age: float = Field(description="Seconds since a worker last reported it.")
    stale: bool
    stalled: bool = Field(description="Reading or saving makes no progress. `problem` says which.")
    checkpoint_age: float | None
    stream_time: datetime | None
    feed: str | None
    unused_time_column: str | None = Field(description="A field that `time_column` could name.")
    model: str
    mirrored: bool = Field(description="Its worker is on another host.")
    recent_rejected_share: float
    mostly_rejected: bool
    problem: str | None


class Topic(BaseModel):
    topic: str
    partitions: list[int]
    stale: list[int] = Field(description="No worker has reported these lately.")
    missing: list[int] = Field(description="These exist in Kafka, but this sidecar has nothing on them.")
    accepted: int


def describe_partition(status: Status, now: float) -> Partition:
    tally, age = status.tally, max(0.0, now - status.updated_at)
    mostly_rejected, problem = status.recent_rejected_share > MOSTLY, status.problem
    if mostly_rejected and tally.latest_rejected and not problem:
        latest = tally.latest_rejected[-1]
        problem = f"most recent records are rejected ({latest.reason}: {latest.detail}); see /v1/rejected"
    return Partition(
        topic=status.topic,
        partition=status.partition,
        offset=status.offset,
        accepted=tally.accepted,
        skipped=tally.skipped,
        rejected=tally.rejected,
        rejected_by_reason=tally.rejected_by_reason,
        outliers=tally.outliers,
        judged=tally.judged,
        judged_since=None if tally.judged_since is None else date_of(tally.judged_since),
        lag=lag_of(status),
        lost_offsets=status.lost_offsets,
        warm_up=WarmUp(
            done=status.warm_up_progress >= 1,
            progress=status.warm_up_progress,
            waiting_for=status.warm_up_waiting_for,
        ),
        age=round(age, 3),
        stale=age > STALE_SECONDS,
        stalled=status.stalled,
        checkpoint_age=None if status.checkpointed_at is None else round(now - status.checkpointed_at, 3),
        stream_time=None if status.stream_time is None else date_of(status.stream_time),
        feed=status.feed,
        unused_time_column=tally.unused_time_column,
        model=status.model,
        mirrored=status.mirrored,
        recent_rejected_share=status.recent_rejected_share,
        mostly_rejected=mostly_rejected,
        problem=problem,
    )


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
                stale=[
                    number for number, status in members.items() if now - status.updated_at > STALE_SECONDS
                ],
                missing=[number for number in range(count) if number not in members],
                accepted=sum(status.tally.accepted for status in members.values()),
            )
        )
    return topics


def lag_of(status: Status) -> int | None:
    return None if status.end_offset is None else max(0, status.end_offset - status.offset)
