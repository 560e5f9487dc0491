"""Probes, and what the workers report."""

import time
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from densewatch import __version__
from densewatch.api.access import Right
from densewatch.api.paging import Cursor, Page, PageSize, paged
from densewatch.api.parameters import TopicName
from densewatch.api.partitions import (
    HostShard,
    Partition,
    Topic,
    describe_partition,
    describe_shard,
    describe_topics,
    shards_of_flows,
)
from densewatch.api.sidecar import CurrentSidecar, Sidecar
from densewatch.state.status import Status

VERSION = __version__
_LISTED_PROBLEMS = 20

probes = APIRouter(tags=["health"])
router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok", "degraded", "unhealthy"]
    problems: list[str] = Field(description="Empty for a client without the token.")


class Overview(Health):
    version: str
    ready: bool
    stale: bool = Field(
        description="This sidecar cannot store what is new, so its answers may be out of date."
    )
    sidecar_problems: list[str] = Field(description="Those of `problems` that concern no partition.")
    host_stages: list[HostShard] = Field(description="One for each shard of each topic of flows.")
    can_write: bool = Field(description="Whether this client may accept alerts and change silences.")
    read_only: bool = Field(description="No client may, because only a read token is set.")


class Rejected(BaseModel):
    topic: str
    partition: int
    offset: int
    reason: str
    detail: str
    excerpt: str = Field(description="The start of the record.")


@probes.get("/healthz")
async def liveness() -> Health:
    """Answers as long as the process does."""
    return Health(status="ok", problems=[])


@probes.get("/readyz", responses={503: {"model": Health, "description": "Unhealthy."}})
def readiness(sidecar: CurrentSidecar, request: Request, response: Response) -> Health:
    """503 while a stream is mostly rejected or the disk fails. A stopped worker only degrades it."""
    statuses = sidecar.state.statuses()
    health = _assess(sidecar, statuses, _shards(sidecar, statuses))
    if health.status == "unhealthy":
        response.status_code = 503
    return health if request.scope["right"] >= Right.READ else Health(status=health.status, problems=[])


@router.get("/status")
def status(sidecar: CurrentSidecar, request: Request) -> Overview:
    """Everything that needs attention."""
    statuses = sidecar.state.statuses()
    shards = _shards(sidecar, statuses)
    health, can_write = _assess(sidecar, statuses, shards), request.scope["right"] >= Right.WRITE
    grave, mild = _own_problems(sidecar)
    return Overview(
        **dict(health),
        version=VERSION,
        ready=health.status != "unhealthy",
        stale=sidecar.is_stale(),
        sidecar_problems=grave + mild,
        host_stages=shards,
        can_write=can_write,
        read_only=request.app.state.read_only,
    )


@router.get("/topics", response_model=Page[Topic])
def topics(sidecar: CurrentSidecar, limit: PageSize = None, cursor: Cursor = None) -> Any:
    """The topics that this sidecar knows, and which of their partitions are stale or missing."""
    described = describe_topics(sidecar.state.statuses(), time.time())
    return paged(described, lambda item: (0, item.topic), limit, cursor)


@router.get("/partitions", response_model=Page[Partition])
def partitions(
    sidecar: CurrentSidecar, topic: TopicName | None = None, limit: PageSize = None, cursor: Cursor = None
) -> Any:
    """Offsets, counts, lag and warm-up."""
    statuses, shards, now = sidecar.state.statuses(), sidecar.state.shard_statuses(), time.time()
    items = (describe_partition(status, now, shards) for status in statuses if topic in (None, status.topic))
    return paged(items, lambda item: (0, f"{item.topic} {item.partition:06}"), limit, cursor)


@router.get("/rejected", response_model=Page[Rejected])
def rejected(
    sidecar: CurrentSidecar,
    topic: TopicName | None = None,
    partition: Annotated[int | None, Query(ge=0)] = None,
    limit: PageSize = None,
    cursor: Cursor = None,
) -> Any:
    """Each partition's latest rejected records, highest offset first."""
    found = [
        (Rejected(topic=status.topic, partition=status.partition, **msgspec.structs.asdict(record)), place)
        for status in sidecar.state.statuses()
        if topic in (None, status.topic) and partition in (None, status.partition)
        for place, record in enumerate(status.tally.latest_rejected)
    ]
    # Records of one message share an offset, so their place breaks the tie.
    page = paged(
        found, lambda one: (-one[0].offset, f"{one[0].topic} {one[0].partition} {one[1]}"), limit, cursor
    )
    return page | {"items": [item for item, _ in page["items"]]}


def _shards(sidecar: Sidecar, partitions: list[Status]) -> list[HostShard]:
    shards = shards_of_flows(sidecar.state.shard_statuses(), partitions)
    return [describe_shard(shard, time.time(), partitions) for shard in shards]


def _own_problems(sidecar: Sidecar) -> tuple[list[str], list[str]]:
    """The grave ones, and the mild."""
    mild = [alertmanager.problem for alertmanager in sidecar.alertmanagers if alertmanager.problem]
    mild += list(sidecar.warnings.values())
    if sidecar.alerts.rebuilding and not sidecar.is_stale():
        mild.append("alerts are being read from the journal, and some may be lacking until then")
    return list(sidecar.failures.values()), mild


def _assess(sidecar: Sidecar, statuses: list[Status], shards: list[HostShard]) -> Health:
    now = time.time()
    grave, mild = _own_problems(sidecar)
    for topic in describe_topics(statuses, now):
        if topic.stale and not sidecar.is_stale():  # or else the workers may be well
            mild.append(f"{topic.topic}: no worker has reported partitions {topic.stale} lately")
        if topic.missing:
            mild.append(
                f"{topic.topic}: nothing is known of partitions {topic.missing}; "
                "if other hosts read them, start the API with --brokers"
            )
    for partition in (describe_partition(status, now) for status in statuses):
        if partition.problem:
            problems = grave if partition.mostly_rejected else mild
            problems.append(f"{partition.topic}/{partition.partition}: {partition.problem}")
    mild += [
        f"{one.topic}: shard {one.shard} of the host stage: {one.problem}" for one in shards if one.problem
    ]
    if not statuses:
        mild.append("no worker has reported yet; check that one runs with the same --state-dir")
    return Health(
        status="unhealthy" if grave else "degraded" if mild else "ok",
        problems=(grave + mild)[:_LISTED_PROBLEMS],
    )
