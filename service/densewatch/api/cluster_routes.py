"""A topic's clusters, their past, and scoring."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel, Field

from densewatch.api import scoring
from densewatch.api.paging import CurrentPaging, NextCursor, Page, encode_cursor
from densewatch.api.parameters import TIME_FORMATS, NewName, parse_moment
from densewatch.api.partitions import describe_topics
from densewatch.api.sidecar import CurrentSidecar, Sidecar
from densewatch.pipeline.commands import Rename
from densewatch.views import topic as views
from densewatch.views.catalog import Reading
from densewatch.views.pooling import is_provisional
from densewatch.views.shapes import ClusterEvent, Clusters, MicroClusterMap, Outlier, Timeline

MOST_NAMES = 1000
UNKNOWN_TOPIC = "no worker has reported this topic; /v1/topics lists those known"

router = APIRouter(prefix="/topics/{topic}", tags=["clusters"])
TopicPath = Annotated[str, Path(max_length=249)]


class TopicClusters(Clusters):
    stale: list[int] = Field(description="Partitions that no worker has reported lately.")
    missing: list[int] = Field(description="Partitions that this sidecar has nothing on for that moment.")


class MicroClusterPage(MicroClusterMap):
    next_cursor: NextCursor


@dataclass(frozen=True)
class Subject:
    """The topic, or one partition of it, that a request asks about."""

    sidecar: Sidecar
    request: Request
    topic: str
    partition: int | None

    async def answer(self, work: Callable[[Reading], BaseModel]) -> Response:
        return await self.answer_body(lambda reading, _: work(reading).model_dump_json().encode())

    async def answer_body(self, work: Callable[[Reading, bytes], bytes]) -> Response:
        content = await self.sidecar.slots.run(self.request, lambda body: work(self._read(), body))
        return Response(content, media_type="application/json")

    def _read(self) -> Reading:
        reading = _reading(self.sidecar, self.topic)
        if self.partition not in (None, *reading.versions):
            raise HTTPException(
                404, "no worker has reported this partition; /v1/partitions lists those known"
            )
        return reading


def _reading(sidecar: Sidecar, topic: str) -> Reading:
    if reading := sidecar.catalog.read(topic):
        return reading
    raise HTTPException(404, UNKNOWN_TOPIC)


async def _subject(
    sidecar: CurrentSidecar,
    request: Request,
    topic: TopicPath,
    partition: Annotated[int | None, Query(ge=0, description="By default all, pooled.")] = None,
) -> Subject:
    return Subject(sidecar, request, topic, partition)


CurrentSubject = Annotated[Subject, Depends(_subject)]


async def _query(
    subject: CurrentSubject,
    method: Annotated[str | None, Query(max_length=50, description="`hierarchical` or `paper`.")] = None,
    granularity: Annotated[float, Query(ge=0.01, le=100, description="Higher gives more clusters.")] = 1.0,
    at: Annotated[
        str | None,
        Query(
            max_length=50, description=f"A past stream time: {TIME_FORMATS} Without times, a record count."
        ),
    ] = None,
) -> views.Query:
    return views.Query(subject.partition, method, granularity, parse_moment("at", at))


CurrentQuery = Annotated[views.Query, Depends(_query)]


@router.get("/clusters", response_model=TopicClusters)
async def clusters(
    subject: CurrentSubject,
    query: CurrentQuery,
    ended: Annotated[bool, Query(description="Also list the clusters that have ended.")] = False,
) -> Response:
    """The clusters in the latest checkpoints. Largest first."""

    def work(reading: Reading) -> TopicClusters:
        answer = reading.view.clusters(query, ended=ended)
        health = describe_topics(reading.statuses, time.time())
        stale, missing = (health[0].stale, health[0].missing) if health else ([], [])
        # These have records, but no checkpoint here yet, or no history that reaches back to `at`.
        left_out = {
            status.partition
            for status in reading.statuses
            if status.micro_clusters and query.partition in (None, status.partition)
        }.difference(answer.partitions)
        return TopicClusters(**dict(answer), stale=stale, missing=sorted({*missing, *left_out}))

    return await subject.answer(work)


@router.get("/micro-clusters", response_model=MicroClusterPage)
async def micro_clusters(subject: CurrentSubject, query: CurrentQuery, paging: CurrentPaging) -> Response:
    """The potential micro-clusters, in feature units, each with its cluster."""
    after = paging.after[0] if paging.after else -math.inf
    most = min(paging.limit or views.MOST_MICRO_CLUSTERS, views.MOST_MICRO_CLUSTERS)

    def work(reading: Reading) -> MicroClusterPage:
        found = reading.view.micro_clusters(query, after, most + 1)
        cursor = encode_cursor((found.items[most - 1].id, "") if len(found.items) > most else None)
        return MicroClusterPage(**dict(found, items=found.items[:most], next_cursor=cursor))

    return await subject.answer(work)


@router.get("/events", response_model=Page[ClusterEvent])
async def events(subject: CurrentSubject, paging: CurrentPaging) -> Response:
    """Births, deaths, merges and splits of clusters, newest first."""

    def order(event: ClusterEvent) -> tuple[float, str]:
        moment = event.at.timestamp() if isinstance(event.at, datetime) else event.at
        return -moment, f"{event.partition} {event.cluster} {event.kind}"

    def work(reading: Reading) -> Page[ClusterEvent]:
        return Page[ClusterEvent](**paging.of(reading.view.events(subject.partition), order))

    return await subject.answer(work)


@router.get("/timeline", response_model=Timeline)
async def timeline(
    subject: CurrentSubject,
    period: Annotated[
        float | None, Query(gt=0, allow_inf_nan=False, description="The last so many seconds, or records.")
    ] = None,
) -> Response:
    """The flows and bytes that were counted in each cluster, in equal intervals."""
    return await subject.answer(lambda reading: reading.view.timeline(subject.partition, period))


@router.get("/outliers", response_model=Page[Outlier])
async def outliers(subject: CurrentSubject, paging: CurrentPaging) -> Response:
    """The highest-scoring recent records, highest first."""

    def work(reading: Reading) -> Page[Outlier]:
        records = reading.view.outliers(subject.partition)
        return Page[Outlier](**paging.of(records, lambda record: (-record.score, "")))

    return await subject.answer(work)


@router.put("/clusters/{cluster_id}/name", status_code=204)
def name_cluster(sidecar: CurrentSidecar, topic: TopicPath, cluster_id: int, body: NewName) -> None:
    """The name stands as the cluster's title from now on, on every host."""
    _rename(sidecar, topic, cluster_id, body.name)


@router.delete("/clusters/{cluster_id}/name", status_code=204)
def unname_cluster(sidecar: CurrentSidecar, topic: TopicPath, cluster_id: int) -> None:
    """The cluster goes by its own title again."""
    _rename(sidecar, topic, cluster_id, "")


def _rename(sidecar: Sidecar, topic: str, cluster: int, name: str) -> None:
    view = _reading(sidecar, topic).view
    # A name that has outlived every trace of its cluster can still be removed.
    ids = view.ids_of(cluster) or [cluster] * (not name and cluster in view.names)
    if is_provisional(ids[0] if ids else cluster):
        raise HTTPException(409, "this id is provisional and may change: name a cluster with a lasting id")
    if not ids:
        raise HTTPException(404, "there is no such cluster; clusters?ended=true lists those known")
    if name and len(view.names.keys() - ids) >= MOST_NAMES:
        raise HTTPException(409, f"{MOST_NAMES} clusters of this topic have names already: remove some")
    names = dict.fromkeys(view.names.keys() & ids, "") | {ids[0]: name}
    sidecar.alerts.submit(
        *(Rename(topic=topic, subject="cluster", number=number, name=text) for number, text in names.items())
    )
    sidecar.catalog.read(topic, fresh=True)


_RECORDS: dict[str, Any] = {"type": "array", "items": {"type": ["object", "array"]}}
_SCORE_BODY = {
    "required": True,
    "description": 'Native, or in the topic\'s feed: an array, `{"records": [...]}`, JSON lines or one.',
    "content": {
        "application/json": {
            "schema": {"anyOf": [_RECORDS, {"type": "object", "properties": {"records": _RECORDS}}]},
            "example": [
                {"time": 1.8e9, "duration": 0.2, "src_addr": "10.0.0.5", "dst_addr": "10.0.0.9"}
                | {"src_port": 50000, "dst_port": 443, "proto": "tcp", "bytes": 1200, "packets": 9}
            ],
        }
    },
}


@router.post("/score", response_model=scoring.Scores, openapi_extra={"requestBody": _SCORE_BODY})
async def score(subject: CurrentSubject) -> Response:
    """Judges records against a partition's baseline, by default the busiest's. Learns nothing."""
    return await subject.answer_body(
        lambda reading, body: scoring.score(reading.view, body, subject.partition)
    )
