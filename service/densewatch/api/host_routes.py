"""A topic's home hosts, and their roles."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field, IPvAnyAddress

from densewatch.alerts.listing import AlertFilter
from densewatch.api.alert_shapes import AlertBody
from densewatch.api.cluster_routes import MOST_NAMES, UNKNOWN_TOPIC, TopicPath
from densewatch.api.paging import Cursor, Page, decode_cursor, encode_cursor
from densewatch.api.parameters import Cidr, NewName
from densewatch.api.sidecar import CurrentSidecar, Sidecar
from densewatch.api.silence_routes import SilenceBody, described_silences
from densewatch.hosts.inventory import LONGEST_TEXT
from densewatch.pipeline.commands import Rename, given_names
from densewatch.views.host_shapes import Host, HostProfile, RoleList
from densewatch.views.hosts import HostFilter, HostView

_ALERTS = 50

router = APIRouter(prefix="/topics/{topic}", tags=["hosts"])


class HostList(Page[Host]):
    total: int = Field(description="Hosts that match, on all pages.")


class HostBody(HostProfile):
    alerts: list[AlertBody] = Field(description="The newest that are about it, silenced ones included.")
    silences: list[SilenceBody] = Field(description="Those in force that name its network or zone.")


@router.get("/hosts")
def list_hosts(
    sidecar: CurrentSidecar,
    topic: TopicPath,
    q: Annotated[
        str | None,
        Query(max_length=LONGEST_TEXT, description="An address or its start, a network, or part of a name."),
    ] = None,
    cidr: Cidr | None = None,
    role: Annotated[int | None, Query(ge=-1, lt=2**31, description="-1 for hosts with none.")] = None,
    name: Annotated[
        str | None, Query(max_length=LONGEST_TEXT, description="Part of it, in any case.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: Cursor = None,
) -> HostList:
    """Most flows first."""
    view = _view(sidecar, topic)
    found = view.find(HostFilter(q, cidr, role, name))
    items, end = view.page(found, limit, decode_cursor(cursor))
    return HostList(items=items, total=len(found), next_cursor=encode_cursor(end))


@router.get("/hosts/{address}", response_model=HostBody)
def get_host(sidecar: CurrentSidecar, topic: TopicPath, address: IPvAnyAddress) -> Response:
    """What a home host does, with whom, and how that compares with its past and its role."""
    view, clusters = _view(sidecar, topic), sidecar.catalog.view(topic)
    profile = view.profile(str(address), clusters.clusters_of if clusters else lambda _services: [])
    if profile is None:
        raise HTTPException(404, "this address has no profile: it is outside, or has not been seen lately")
    alerts = sidecar.alerts.page(AlertFilter(topic=topic, host=profile.address), _ALERTS).documents
    silences = described_silences(sidecar, address)
    body = profile.model_dump(mode="json") | {
        "alerts": list(map(msgspec.Raw, alerts)),
        "silences": [one.model_dump(mode="json") for one in silences if one.topic in (None, topic)],
    }
    return Response(msgspec.json.encode(body), media_type="application/json")


@router.get("/roles")
def list_roles(sidecar: CurrentSidecar, topic: TopicPath) -> RoleList:
    """Groups of hosts that use and offer the same services, and which talk to which."""
    return _view(sidecar, topic).roles


@router.put("/roles/{role_id}/name", status_code=204)
def name_role(sidecar: CurrentSidecar, topic: TopicPath, role_id: int, body: NewName) -> None:
    """The name stands as the role's title from now on."""
    _rename(sidecar, topic, role_id, body.name)


@router.delete("/roles/{role_id}/name", status_code=204)
def unname_role(sidecar: CurrentSidecar, topic: TopicPath, role_id: int) -> None:
    """The role goes by its label again."""
    _rename(sidecar, topic, role_id, "")


def _view(sidecar: Sidecar, topic: str) -> HostView:
    if view := sidecar.hosts.view(topic):
        return view
    raise HTTPException(404, UNKNOWN_TOPIC)


def _rename(sidecar: Sidecar, topic: str, role: int, name: str) -> None:
    living = {one.id for one in _view(sidecar, topic).roles.items}
    named = given_names(sidecar.state.journal.commands(), topic, "role").keys()
    # A name that has outlived its role can still be removed.
    if role not in living and (name or role not in named):
        raise HTTPException(404, "there is no such role; roles lists those known")
    if name and len(named - {role}) >= MOST_NAMES:
        raise HTTPException(409, f"{MOST_NAMES} roles of this topic have names already: remove some")
    sidecar.alerts.submit(Rename(topic=topic, subject="role", number=role, name=name))
