"""What operators tell the service. Commands are stored, shared between hosts, and never changed."""

import math
import time
import uuid
from collections.abc import Sequence
from typing import Self, TypeVar

import msgspec

from densewatch.findings import Pattern

KEPT_UNDOINGS = 10_000


class _Command(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    created: float = msgspec.field(default_factory=time.time)


class Accept(_Command, frozen=True, kw_only=True):
    """The behaviour in an alert is normal."""

    topic: str
    alert_id: str
    patterns: tuple[Pattern, ...]
    until: float | None = None  # an alert that still grows after this stream time opens again
    summary: str = ""  # the alert's, which it outlives


class Relearn(_Command, frozen=True, kw_only=True):
    """Learn a topic's baseline afresh. Only a topic's latest counts."""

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


class Undo(_Command, frozen=True, kw_only=True):
    """Ends an acceptance or a silence. It outlives them, for a host that was away may still hold them."""

    target: str
    topic: str | None = None  # whose workers it concerns
    expires: float | None = None

    @classmethod
    def of(cls, command: Accept | Silence) -> Self:
        if isinstance(command, Accept):
            return cls(target=command.id, topic=command.topic)
        return cls(target=command.id, expires=command.expires)


Command = Accept | Relearn | Silence | Undo
_Kind = TypeVar("_Kind", bound=Command)


def standing(commands: Sequence[Command], kind: type[_Kind], now: float = -math.inf) -> list[_Kind]:
    """Those of a kind that have been neither undone nor have expired by `now`."""
    undone = {command.target for command in commands if isinstance(command, Undo)}
    return [c for c in commands if isinstance(c, kind) and c.id not in undone and _expiry(c) > now]


def spent(commands: Sequence[Command], now: float) -> set[str]:
    """The ids of those that can be forgotten. `commands` is oldest first."""
    needed: list[Command] = [
        *standing(commands, Accept),
        *standing(commands, Silence, now),
        *standing(commands, Undo, now)[-KEPT_UNDOINGS:],
        *{command.topic: command for command in standing(commands, Relearn)}.values(),
    ]
    return {command.id for command in commands} - {command.id for command in needed}


def _expiry(command: Command) -> float:
    return command.expires or math.inf if isinstance(command, Silence | Undo) else math.inf
