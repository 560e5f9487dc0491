"""Listing alerts, accepting them, and taking that back."""

import inspect
from datetime import datetime
from typing import Annotated, Any, get_args

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel, Field

from densewatch.alerts.grouping import Severity
from densewatch.alerts.listing import AlertFilter
from densewatch.alerts.states import AlertState
from densewatch.api.paging import Cursor, Page, decode_cursor, encode_cursor
from densewatch.api.parameters import TIME_FORMATS, Cidr, TopicName, parse_moment
from densewatch.api.sidecar import CurrentSidecar
from densewatch.errors import InputError
from densewatch.findings import Kind

MOST_ACCEPTANCES = 1000

router = APIRouter(prefix="/alerts", tags=["alerts"])

AlertId = Annotated[str, Path(max_length=100, description="The alert's id, or one that it has superseded.")]
Time = Annotated[str | None, Query(max_length=50, description=f"Stream time: {TIME_FORMATS}")]


class Reason(BaseModel):
    feature: str
    actual: float
    usual: float


class Host(BaseModel):
    addr: str
    flows: int


class Port(BaseModel):
    proto: str
    port: int | None
    flows: int


class Sample(BaseModel):
    partition: int
    offset: int
    record: dict[str, Any]


class Alert(BaseModel):
    """Documents the stored JSON, which is served as it is."""

    id: str
    topic: str
    kind: Kind
    severity: Severity
    state: AlertState
    first_seen: datetime | None = Field(description="Stream time; null if the records carry none.")
    last_seen: datetime | None
    first_record: int | None = Field(description="A count of records, where they carry no time.")
    last_record: int | None
    src_addr: str | None = Field(description="Null where there are many.")
    dst_addr: str | None
    flows: int
    summary: str
    explanation: list[Reason]
    top_sources: list[Host]
    top_destinations: list[Host]
    top_ports: list[Port]
    samples: list[Sample]


async def _refuse_unknown_filters(request: Request) -> None:
    """A misspelt filter would list every alert, perhaps to a script that accepts them."""
    known = [name for name in inspect.signature(list_alerts).parameters if name != "sidecar"]
    if unknown := request.query_params.keys() - known:
        raise InputError(f"alerts have no filter {min(unknown)[:50]!r}: use {', '.join(known)}")


@router.get("", response_model=Page[Alert], dependencies=[Depends(_refuse_unknown_filters)])
def list_alerts(
    sidecar: CurrentSidecar,
    topic: TopicName | None = None,
    state: Annotated[list[AlertState] | None, Query(description="By default all but `silenced`.")] = None,
    severity: Annotated[list[Severity] | None, Query()] = None,
    kind: Annotated[list[Kind] | None, Query()] = None,
    cidr: Annotated[Cidr | None, Query(description="Holds one of its top sources or destinations.")] = None,
    since: Time = None,
    until: Time = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first, by `first_seen`. Repeat `state`, `severity` or `kind` to allow several."""
    wanted = AlertFilter(
        topic=topic,
        states=list(set(state or ("open", "resolved", "accepted"))),
        severities=list(set(severity or get_args(Severity))),
        kinds=list(set(kind or get_args(Kind))),
        cidr=cidr,
        since=parse_moment("since", since),
        until=parse_moment("until", until),
    )
    documents, last = sidecar.alerts.page(wanted, limit, decode_cursor(cursor))
    page = {"items": list(map(msgspec.Raw, documents)), "next_cursor": encode_cursor(last)}
    return _found(msgspec.json.encode(page))


@router.get("/{alert_id}", response_model=Alert)
def get_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """One alert, with its explanation and sample records."""
    return _found(sidecar.alerts.document(alert_id))


@router.post("/{alert_id}/accept", response_model=Alert)
def accept_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """Declares the alert's behaviour normal. Every worker of the topic learns it."""
    if len(sidecar.alerts.acceptances()) >= MOST_ACCEPTANCES:
        raise HTTPException(
            409, f"there are already {MOST_ACCEPTANCES} acceptances: delete some at /v1/acceptances"
        )
    return _found(sidecar.alerts.accept(alert_id))


@router.delete("/{alert_id}/accept", response_model=Alert)
def unaccept_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """Undoes every acceptance of the alert. Its behaviour counts as unusual again."""
    return _found(sidecar.alerts.unaccept(alert_id))


def _found(document: bytes | None) -> Response:
    if document is None:
        raise HTTPException(404, "there is no such alert, or it is past retention")
    return Response(document, media_type="application/json")
