"""Probes, and what the workers report."""

import time
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from densewatch import __version__
from densewatch.api.access import Right
from densewatch.api.paging import CurrentPaging, Page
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
    overview = status(sidecar, request)
    if not overview.ready:
        response.status_code = 503
    problems = overview.problems if request.scope["right"] >= Right.READ else []
    return Health(status=overview.status, problems=problems)


@router.get("/status")
def status(sidecar: CurrentSidecar, request: Request) -> Overview:
    """Everything that needs attention."""
    statuses, now = sidecar.state.statuses(), time.time()
    of_flows = shards_of_flows(sidecar.state.shard_statuses(), statuses)
    shards = [describe_shard(shard, now, statuses) for shard in of_flows]
    own, workers = _own_problems(sidecar), _workers_problems(sidecar, statuses, shards, now)
    grave, mild = own.grave + workers.grave, own.mild + workers.mild
    return Overview(
        status="unhealthy" if grave else "degraded" if mild else "ok",
        problems=(grave + mild)[:_LISTED_PROBLEMS],
        version=__version__,
        ready=not grave,
        stale=sidecar.is_stale(),
        sidecar_problems=own.grave + own.mild,
        host_stages=shards,
        can_write=request.scope["right"] >= Right.WRITE,
        read_only=request.app.state.read_only,
    )


@router.get("/topics", response_model=Page[Topic])
def topics(sidecar: CurrentSidecar, paging: CurrentPaging) -> Any:
    """The topics that this sidecar knows, and which of their partitions are stale or missing."""
    return paging.of(describe_topics(sidecar.state.statuses(), time.time()), lambda item: (0, item.topic))


@router.get("/partitions", response_model=Page[Partition])
def partitions(sidecar: CurrentSidecar, paging: CurrentPaging, topic: TopicName | None = None) -> Any:
    """Offsets, counts, lag and warm-up."""
    statuses, shards, now = sidecar.state.statuses(), sidecar.state.shard_statuses(), time.time()
    items = (describe_partition(status, now, shards) for status in statuses if topic in (None, status.topic))
    return paging.of(items, lambda item: (0, f"{item.topic} {item.partition:06}"))


@router.get("/rejected", response_model=Page[Rejected])
def rejected(
    sidecar: CurrentSidecar,
    paging: CurrentPaging,
    topic: TopicName | None = None,
    partition: Annotated[int | None, Query(ge=0)] = None,
) -> Any:
    """Each partition's latest rejected records, highest offset first."""
    found = (
        Rejected(topic=status.topic, partition=status.partition, **msgspec.structs.asdict(record))
        for status in sidecar.state.statuses()
        if topic in (None, status.topic) and partition in (None, status.partition)
        for record in status.tally.latest_rejected
    )
    return paging.of(found, lambda one: (-one.offset, f"{one.topic} {one.partition}"))


class _Problems(NamedTuple):
    grave: list[str]
    mild: list[str]


def _own_problems(sidecar: Sidecar) -> _Problems:
    mild = [alertmanager.problem for alertmanager in sidecar.alertmanagers if alertmanager.problem]
    mild += list(sidecar.warnings.values())
    if sidecar.alerts.rebuilding and not sidecar.is_stale():
        mild.append("alerts are being read from the journal, and some may be lacking until then")
    return _Problems(list(sidecar.failures.values()), mild)


def _workers_problems(
    sidecar: Sidecar, statuses: list[Status], shards: list[HostShard], now: float
) -> _Problems:
    grave, mild = problems = _Problems([], [])
    for topic in describe_topics(statuses, now):
        if topic.stale and not sidecar.is_stale():  # or else the workers may be well
            mild.append(f"{topic.topic}: no worker has reported partitions {topic.stale} lately")
        if topic.missing:
            mild.append(
                f"{topic.topic}: nothing is known of partitions {topic.missing}; "
                "if other hosts read them, start the API with --brokers"
            )
    for one in (describe_partition(status, now) for status in statuses):
        if one.problem:
            (grave if one.mostly_rejected else mild).append(f"{one.topic}/{one.partition}: {one.problem}")
    mild += [f"{s.topic}: shard {s.shard} of the host stage: {s.problem}" for s in shards if s.problem]
    if not statuses:
        mild.append("no worker has reported yet; check that one runs with the same --state-dir")
    return problems
