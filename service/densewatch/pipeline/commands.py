"""What operators tell the service. Commands are stored, shared between hosts, and never changed."""

import time
import uuid

import msgspec

from densewatch.detection.findings import Pattern


class _Command(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    created: float = msgspec.field(default_factory=time.time)


class Accept(_Command, frozen=True, kw_only=True):
    """The behaviour in an alert is normal."""

    topic: str
    alert_id: str
    patterns: tuple[Pattern, ...]
    until: float | None = None  # an alert that still grows after this stream time opens again


class Relearn(_Command, frozen=True, kw_only=True):
    """Learn a topic's baseline afresh."""

    topic: str


class Silence(_Command, frozen=True, kw_only=True):
    """Hide the alerts that match every field given, until `expires` (epoch seconds)."""

    expires: float
    topic: str | None = None
    cidr: str | None = None  # either side
    src_cidr: str | None = None
    dst_cidr: str | None = None
    port: int | None = None
    kind: str | None = None
    comment: str = ""


class Unsilence(_Command, frozen=True, kw_only=True):
    silence_id: str


Command = Accept | Relearn | Silence | Unsilence
