"""Silences, which hide alerts and teach the workers nothing."""

import logging
import time
from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query
from msgspec.structs import asdict, replace
from pydantic import Field, IPvAnyAddress

from densewatch.api.paging import CurrentPaging, Page
from densewatch.api.parameters import Cidr, Comment, JsonBody, TopicName, Zone, epoch_seconds
from densewatch.api.sidecar import CurrentSidecar, Sidecar
from densewatch.errors import InputError
from densewatch.findings import Kind, Rule
from densewatch.pipeline.commands import Silence, Undo

log = logging.getLogger(__name__)

MOST_SILENCES = 1000
DEFAULT_SECONDS, LONGEST_SECONDS = 86_400.0, 10 * 365 * 86_400.0
REPEAT_SECONDS = 60.0  # a repeat that would add less than this is a second click or a retry

router = APIRouter(prefix="/silences", tags=["alerts"])


class Matchers(JsonBody):
    topic: TopicName | None = None
    cidr: Cidr | None = Field(default=None, description="The source or the destination.")
    src_cidr: Cidr | None = None
    dst_cidr: Cidr | None = None
    port: int | None = Field(
        default=None, ge=0, le=65535, description="The service port of most of its flows."
    )
    kind: Kind | None = None
    rule: Rule | None = Field(default=None, description="Its only rule.")
    host: Cidr | None = Field(default=None, description="Holds all of its `hosts`.")
    zone: Zone | None = Field(default=None, description="Holds all of its `hosts`.")


class NewSilence(Matchers):
    comment: Comment = ""
    duration: float | None = Field(
        default=None, gt=0, le=LONGEST_SECONDS, description="Seconds from now; a day by default."
    )
    expires_at: datetime | None = Field(default=None, description="In place of `duration`.")


class SilenceBody(Matchers):
    id: str
    comment: str
    created_at: datetime
    expires_at: datetime
    warning: str | None = Field(description="Says what it hides, if that is nearly every alert.")


@router.get("", response_model=Page[SilenceBody])
def list_silences(
    sidecar: CurrentSidecar,
    paging: CurrentPaging,
    host: Annotated[
        IPvAnyAddress | None, Query(description="Only those that name its network or zone.")
    ] = None,
) -> Any:
    """Those in force, newest first."""
    return paging.of(described_silences(sidecar, host), lambda one: (-one.created_at.timestamp(), one.id))


def described_silences(sidecar: Sidecar, host: IPvAnyAddress | None) -> list[SilenceBody]:
    """Newest first. With `host`, those that name its network or zone."""
    zone = host and sidecar.inventory.current.lookup(str(host)).zone
    return [
        _describe(one)
        for one in reversed(sidecar.alerts.silences())
        if host is None or (zone and one.zone == zone) or any(host in network for network in _networks(one))
    ]


@router.post("", status_code=201)
def create_silence(sidecar: CurrentSidecar, new: NewSilence) -> SilenceBody:
    """Hides every alert, past or future, that matches all the fields given, until it expires.

    Posting it again gives the same silence or, once time has passed, a later one in its place.
    """
    matchers, now = new.model_dump(include=set(Matchers.model_fields), exclude_none=True), time.time()
    if not matchers:
        raise InputError(f"a silence needs at least one of {', '.join(Matchers.model_fields)}")
    if new.expires_at is not None and new.duration is not None:
        raise InputError("give duration or expires_at, not both")
    expires = epoch_seconds(new.expires_at) if new.expires_at else now + (new.duration or DEFAULT_SECONDS)
    if not now < expires <= now + LONGEST_SECONDS:
        raise InputError("expires_at must lie within the next ten years")
    silence = Silence(created=now, expires=expires, comment=new.comment, **matchers)
    with sidecar.alerts.deciding:
        in_force = sidecar.alerts.silences()
        same = [one for one in in_force if _is_repeated(one, silence)]
        for earlier in same:
            if expires - earlier.expires < min(REPEAT_SECONDS, (expires - now) / 2):
                return _describe(earlier)
        if len(in_force) - len(same) >= MOST_SILENCES:
            raise HTTPException(
                409, f"there are already {MOST_SILENCES} silences: delete some, or use wider networks"
            )
        sidecar.alerts.submit(silence, *map(Undo.of, same))
    if warning := _warning(silence):
        log.warning("silence %s: %r", silence.id, warning)
    return _describe(silence)


@router.delete("/{silence_id}", status_code=204)
def delete_silence(sidecar: CurrentSidecar, silence_id: Annotated[str, Path(max_length=100)]) -> None:
    """The alerts that it hid come back."""
    silence = next((one for one in sidecar.alerts.silences() if one.id == silence_id), None)
    if silence is None:
        raise HTTPException(404, "there is no such silence, or it has expired")
    sidecar.alerts.submit(Undo.of(silence))


def _is_repeated(earlier: Silence, later: Silence) -> bool:
    """The same words, with the same end or the same length."""
    if replace(later, id=earlier.id, created=earlier.created, expires=earlier.expires) != earlier:
        return False
    extension = later.expires - earlier.expires
    return extension == 0 or abs(extension - (later.created - earlier.created)) < 0.001


def _networks(silence: Silence) -> list[IPv4Network | IPv6Network]:
    return [ip_network(n) for n in (silence.cidr, silence.src_cidr, silence.dst_cidr, silence.host) if n]


def _warning(silence: Silence) -> str | None:
    networks = _networks(silence)
    narrowing = (silence.port, silence.kind, silence.rule, silence.zone)
    if any(one is not None for one in narrowing) or any(network.prefixlen for network in networks):
        return None
    # Even the widest network does not match an alert on vectors, and as `host` none about a whole network.
    version = "IPv4 " * any(network.version == 4 for network in networks)
    topic = f" of {silence.topic}" if silence.topic else ""
    if silence.host:
        return f"This silence hides every {version}alert{topic} that is about a host."
    return f"This silence hides every {version}alert{topic}{' that has addresses' * bool(networks)}."


def _describe(silence: Silence) -> SilenceBody:
    created, expires = (datetime.fromtimestamp(at, UTC) for at in (silence.created, silence.expires))
    # Unchecked, since a newer release may have named a rule that is unknown here.
    return SilenceBody.model_construct(
        **asdict(silence), created_at=created, expires_at=expires, warning=_warning(silence)
    )
