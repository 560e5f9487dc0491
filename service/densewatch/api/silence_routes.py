"""Silences, which hide alerts and teach the workers nothing."""

import json
import time
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, ConfigDict, Field, model_validator

from densewatch.api.paging import Cursor, Limit, Page, paged
from densewatch.api.parameters import Cidr, TopicName, date_of, epoch_seconds
from densewatch.api.sidecar import CurrentSidecar
from densewatch.errors import InputError
from densewatch.findings import Kind
from densewatch.pipeline import commands

MOST_SILENCES = 1000
DEFAULT_SECONDS, LONGEST_SECONDS = 86_400.0, 10 * 365 * 86_400.0

router = APIRouter(prefix="/silences", tags=["alerts"])


class Matchers(BaseModel):
    # A misspelt field must not widen a silence.
    model_config = ConfigDict(extra="forbid")

    topic: TopicName | None = None
    cidr: Cidr | None = Field(default=None, description="The source or the destination.")
    src_cidr: Cidr | None = None
    dst_cidr: Cidr | None = None
    port: int | None = Field(
        default=None, ge=0, le=65535, description="The service port of most of its flows."
    )
    kind: Kind | None = None


class NewSilence(Matchers):
    comment: str = Field(default="", max_length=1000)
    duration: float | None = Field(
        default=None, gt=0, le=LONGEST_SECONDS, description="Seconds from now; a day by default."
    )
    expires_at: datetime | None = Field(default=None, description="In place of `duration`.")

    @model_validator(mode="before")
    @classmethod
    def _parse_unlabelled(cls, body: Any) -> Any:
        """`curl -d` calls its JSON a form. The gate, not the content type, keeps other sites' forms out."""
        try:
            return json.loads(body) if isinstance(body, bytes) else body
        except (ValueError, RecursionError):
            raise ValueError('send JSON, such as {"cidr": "10.0.0.5"}') from None


class Silence(Matchers):
    id: str
    comment: str
    created_at: datetime
    expires_at: datetime


@router.get("", response_model=Page[Silence])
def list_silences(sidecar: CurrentSidecar, limit: Limit = None, cursor: Cursor = None) -> Any:
    """Those in force, newest first."""
    silences = map(_describe, sidecar.alerts.silences())
    return paged(silences, lambda silence: (-silence.created_at.timestamp(), silence.id), limit, cursor)


@router.post("", status_code=201)
def create_silence(sidecar: CurrentSidecar, new: NewSilence) -> Silence:
    """Hides every alert, past or future, that matches all the fields given, until it expires."""
    matchers, now = new.model_dump(include=set(Matchers.model_fields), exclude_none=True), time.time()
    if not matchers:
        raise InputError(f"a silence needs at least one of {', '.join(Matchers.model_fields)}")
    if new.expires_at is not None and new.duration is not None:
        raise InputError("give duration or expires_at, not both")
    expires = epoch_seconds(new.expires_at) if new.expires_at else now + (new.duration or DEFAULT_SECONDS)
    if not now < expires <= now + LONGEST_SECONDS:
        raise InputError("expires_at must lie within the next ten years")
    if len(sidecar.alerts.silences()) >= MOST_SILENCES:
        raise HTTPException(
            409, f"there are already {MOST_SILENCES} silences: delete some, or use wider networks"
        )
    silence = commands.Silence(expires=expires, comment=new.comment, **matchers)
    sidecar.alerts.submit(silence)
    return _describe(silence)


@router.delete("/{silence_id}", status_code=204)
def delete_silence(sidecar: CurrentSidecar, silence_id: Annotated[str, Path(max_length=100)]) -> None:
    """The alerts that it hid come back."""
    silence = next((one for one in sidecar.alerts.silences() if one.id == silence_id), None)
    if silence is None:
        raise HTTPException(404, "there is no such silence, or it has expired")
    sidecar.alerts.submit(commands.Undo.of(silence))


def _describe(silence: commands.Silence) -> Silence:
    shared = {name: getattr(silence, name) for name in (*Matchers.model_fields, "id", "comment")}
    return Silence(**shared, created_at=date_of(silence.created), expires_at=date_of(silence.expires))
