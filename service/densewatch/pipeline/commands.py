"""What operators tell the service. Commands are stored, shared between hosts, and never changed."""

import math
import time
import uuid
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, TypeAlias, TypeVar

import msgspec

from densewatch.findings import Pattern

KEPT_UNDOINGS = 10_000

Verdict: TypeAlias = Literal["acknowledged", "accepted", "confirmed"]


class _Command(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag=str.lower):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    created: float = msgspec.field(default_factory=time.time)


class Review(_Command, frozen=True, kw_only=True):
    """An operator's verdict on an alert."""

    verdict: ClassVar[Verdict]
    topic: str
    alert_id: str
    summary: str = ""  # the alert's, which it outlives
    comment: str = ""
    # An alert that comes to have more rules or hosts than these needs a new verdict.
    rule_count: int | None = None
    host_count: int | None = None


class Acknowledge(Review, frozen=True, kw_only=True):
    """An alert has been seen. The workers learn nothing from it."""

    verdict = "acknowledged"
    severity: str  # an alert that rises above it needs a new verdict
    expires: float


class Accept(Review, frozen=True, kw_only=True):
    """The behaviour in an alert is normal."""

    verdict = "accepted"
    patterns: tuple[Pattern, ...]
    until: float | None = None  # an alert that still grows after this stream time opens again


class Confirm(Review, frozen=True, kw_only=True):
    """The behaviour in an alert is hostile, and must never be learnt as normal."""

    verdict = "confirmed"
    patterns: tuple[Pattern, ...]


class Relearn(_Command, frozen=True, kw_only=True):
    """Learn a topic's baseline afresh. Only a topic's latest counts."""

    topic: str


class Rename(_Command, frozen=True, kw_only=True):
    """Give a cluster or a role an operator's name. Only the latest counts, and an empty name is none."""

    topic: str
    subject: Literal["cluster", "role"]
    number: int
    name: str


# A release that ignored a matcher would hide more than was asked, so it passes over the whole silence.
class Silence(_Command, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Hide the alerts that match every field given, until `expires` (epoch seconds)."""

    expires: float
    topic: str | None = None
    cidr: str | None = None  # either side
    src_cidr: str | None = None
    dst_cidr: str | None = None
    port: int | None = None
    kind: str | None = None
    rule: str | None = None
    host: str | None = None
    zone: str | None = None
    comment: str = ""


class Undo(_Command, frozen=True, kw_only=True):
    """Ends a review or a silence. It outlives them, for a host that was away may still hold them."""

    target: str
    topic: str | None = None  # whose workers it concerns
    expires: float | None = None

    @classmethod
    def of(cls, command: Review | Silence) -> Self:
        if isinstance(command, Silence | Acknowledge):
            return cls(target=command.id, expires=command.expires)
        return cls(target=command.id, topic=command.topic)


Command = Accept | Acknowledge | Confirm | Relearn | Rename | Silence | Undo
_Kind = TypeVar("_Kind", bound=_Command)


def standing(commands: Sequence[Command], kind: type[_Kind], now: float = -math.inf) -> list[_Kind]:
    """Those of a kind that have been neither undone nor have expired by `now`."""
    undone = {command.target for command in commands if isinstance(command, Undo)}
    return [c for c in commands if isinstance(c, kind) and c.id not in undone and _expiry(c) > now]


def for_workers(commands: Sequence[Command], topic: str) -> list[Command]:
    """Those that a topic's partitions and shards act on."""
    return [c for c in commands if isinstance(c, Accept | Confirm | Relearn | Undo) and c.topic == topic]


def last_relearning(commands: Sequence[Command], known: float) -> float:
    return max([known, *(c.created for c in commands if isinstance(c, Relearn))])


def revision_after(commands: Sequence[Command], least: int) -> int:
    """Unlike a count, a time orders checkpoints also after the commands in them have been pruned."""
    return max([least, *(int(1000 * c.created) for c in commands)])


def patterns_in_force(commands: Sequence[Command], topic: str) -> tuple[list[Pattern], list[Pattern]]:
    """A topic's accepted patterns, and those confirmed as hostile."""
    return (
        [pattern for c in standing(commands, Accept) if c.topic == topic for pattern in c.patterns],
        [pattern for c in standing(commands, Confirm) if c.topic == topic for pattern in c.patterns],
    )


def given_names(commands: Sequence[Command], topic: str, subject: str) -> dict[int, str]:
    """What operators call a topic's clusters or roles, by id. `commands` is oldest first."""
    names = {c.number: c.name for c in standing(commands, Rename) if (c.topic, c.subject) == (topic, subject)}
    return {number: name for number, name in names.items() if name}


def spent(commands: Sequence[Command], now: float) -> set[str]:
    """The ids of those that can be forgotten. `commands` is oldest first."""
    renames = {(c.topic, c.subject, c.number): c for c in standing(commands, Rename)}.values()
    undoings = standing(commands, Undo, now)
    needed: list[_Command] = [
        *standing(commands, Review, now),
        *standing(commands, Silence, now),
        # Counted apart, so that those of acknowledgements never push out those that workers need.
        *[undo for undo in undoings if undo.topic is None][-KEPT_UNDOINGS:],
        *[undo for undo in undoings if undo.topic is not None][-KEPT_UNDOINGS:],
        *{command.topic: command for command in standing(commands, Relearn)}.values(),
        *[rename for rename in renames if rename.name],
        *sorted((rename for rename in renames if not rename.name), key=lambda c: c.created)[-KEPT_UNDOINGS:],
    ]
    return {command.id for command in commands} - {command.id for command in needed}


def _expiry(command: _Command) -> float:
    return getattr(command, "expires", None) or math.inf
