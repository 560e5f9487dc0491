"""Finding and reading alerts."""

import re
from typing import Annotated, Any, get_args

import msgspec
from fastapi import APIRouter, HTTPException, Path, Query, Response

from densewatch.alerts.flows import flows_csv
from densewatch.alerts.listing import AlertFilter
from densewatch.alerts.states import AlertState, ReviewState
from densewatch.alerts.times import iso
from densewatch.api.alert_shapes import AlertBody, AlertCounts, AlertFlows, AlertList
from densewatch.api.paging import Cursor, decode_cursor, encode_cursor
from densewatch.api.parameters import TIME_FORMATS, Cidr, TopicName, Zone, parse_moment
from densewatch.api.sidecar import CurrentSidecar
from densewatch.findings import Kind, Rule, Severity

router = APIRouter(prefix="/alerts", tags=["alerts"])

AlertId = Annotated[str, Path(max_length=100, description="The alert's id, or one that it has superseded.")]
Time = Annotated[str | None, Query(max_length=50, description=f"Stream time: {TIME_FORMATS}")]


@router.get("", response_model=AlertList)
def list_alerts(
    sidecar: CurrentSidecar,
    topic: TopicName | None = None,
    state: Annotated[list[AlertState] | None, Query(description="By default all but `silenced`.")] = None,
    severity: Annotated[list[Severity] | None, Query()] = None,
    kind: Annotated[list[Kind] | None, Query()] = None,
    rule: Annotated[list[Rule] | None, Query(description="Is among its `rules`.")] = None,
    review: Annotated[list[ReviewState] | None, Query()] = None,
    host: Annotated[Cidr | None, Query(description="Holds one of its `hosts`.")] = None,
    zone: Annotated[Zone | None, Query(description="Holds one of its `hosts`.")] = None,
    cidr: Annotated[Cidr | None, Query(description="Holds one of its top sources or destinations.")] = None,
    since: Time = None,
    until: Time = None,
    updated_since: Annotated[
        str | None,
        Query(max_length=50, description="Wall-clock time. Lists in order of change, silenced alerts too."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first, by `first_seen`. Repeat a filter that takes a list to allow several values."""
    polling = updated_since is not None
    wanted = AlertFilter(
        topic=topic,
        states=list(set(state or (one for one in get_args(AlertState) if polling or one != "silenced"))),
        severities=list(set(severity or get_args(Severity))),
        kinds=list(set(kind or get_args(Kind))),
        rules=list(set(rule or ())),
        reviews=list(set(review or ())),
        cidr=cidr,
        host=host,
        zone=zone,
        since=parse_moment("since", since),
        until=parse_moment("until", until),
        updated_since=parse_moment("updated_since", updated_since),
    )
    documents, end, more, next_update = sidecar.alerts.page(wanted, limit, decode_cursor(cursor))
    page = {"items": list(map(msgspec.Raw, documents)), "next_cursor": encode_cursor(end if more else None)}
    return found(msgspec.json.encode(page | ({"next_updated_since": iso(next_update)} if polling else {})))


@router.get("/counts", response_model=AlertCounts)
def count_alerts(sidecar: CurrentSidecar, topic: TopicName | None = None) -> Any:
    """How many there are of each state, severity and review, silenced ones included."""
    return {"items": sidecar.alerts.counts(topic)}


@router.get("/{alert_id}", response_model=AlertBody)
def get_alert(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """One alert, with its explanation and sample records."""
    return found(sidecar.alerts.document(alert_id))


@router.get("/{alert_id}/flows", response_model=AlertFlows)
def list_flows(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """Up to 100 of the alert's records, oldest first, with their places in the topic."""
    flows = sidecar.alerts.flows(alert_id)
    return found(None if flows is None else msgspec.json.encode(flows))


@router.get("/{alert_id}/flows.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def download_flows(sidecar: CurrentSidecar, alert_id: AlertId) -> Response:
    """The same records, for a spreadsheet."""
    flows = sidecar.alerts.flows(alert_id)
    response = found(None if flows is None else flows_csv(flows["items"]), "text/csv")
    name = re.sub(r"[^0-9a-f]", "", alert_id)
    response.headers["Content-Disposition"] = f'attachment; filename="alert-{name}.csv"'
    return response


def found(content: bytes | None, media_type: str = "application/json") -> Response:
    if content is None:
        raise HTTPException(404, "there is no such alert, or it is past retention")
    return Response(content, media_type=media_type)
