"""What a stage reports of unusual records. A finding is immutable, and `flows` counts new records only."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias
from zoneinfo import ZoneInfo

from msgspec import Struct

Kind: TypeAlias = Literal["outliers", "new_cluster", "surge"]
# The gravest first: an incident is named after the first of its rules.
Rule: TypeAlias = Literal[
    "flood",
    "exfiltration",
    "tunnel",
    "scan",
    "guessing",
    "lateral",
    "beacon",
    "long_connection",
    "new_behaviour",
    "silence",
    "new_traffic",
    "outliers",
]
Severity: TypeAlias = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")

# Findings that share a key belong together if no more than this lies between them.
LINKING_SECONDS = 900.0
LINKING_RECORDS = 9_000.0


class Pattern(Struct, frozen=True, omit_defaults=True):
    """Behaviour that an operator can accept, in terms that hold in every partition.

    For vectors it is a box around the records. For flows it is whatever matches every field given.
    """

    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    host: str | None = None  # an address, or a network
    service: int | None = None  # the protocol times 65,536, plus the port
    surge_level: float | None = None  # the recent record count that a surge reached
    rule: str | None = None
    measure: str | None = None  # of the rule, where it is not about one host
    part: str | None = None  # that the host plays: client or server
    peer: str | None = None  # an address, or a network
    hours: tuple[int, ...] = ()  # of the week in `timezone`, from Monday at 0:00; all if empty
    timezone: str = "UTC"

    def holds_at(self, moment: float) -> bool:
        if not self.hours:
            return True
        local = datetime.fromtimestamp(moment, ZoneInfo(self.timezone))
        return 24 * local.weekday() + local.hour in self.hours


# An alert shows these three as they are. As dataclasses they serve msgspec, and the API's schema too.
@dataclass(frozen=True)
class Standout:
    """A feature that sets records apart, in the user's units."""

    feature: str
    actual: float
    usual: float


@dataclass(frozen=True)
class Sample:
    partition: int
    offset: int
    record: dict[str, Any]


class Traffic(Struct, frozen=True):
    """Who took part in a finding's flows. Top lists hold flow counts, estimated from a sample."""

    bytes: int
    replies: int  # records whose source is the server
    probes: int  # flows of only a few packets
    top_clients: tuple[tuple[str, int], ...]
    top_servers: tuple[tuple[str, int], ...]
    top_services: tuple[tuple[str, int], ...]  # such as "tcp/443" or "icmp"
    sketch: str  # of the distinct clients, servers and ports: see `scoring.distinct`
    upload_bytes: int = 0
    usual_upload_bytes: int = 0


@dataclass(frozen=True)
class Gauge:
    """What a rule measured, against its limit. Each of `points` is epoch seconds and the value.

    `usual` is the host's own peak, if it has a history, and `role_usual` that of most hosts in its role.
    """

    name: str  # in an operator's words, such as "hosts that did not answer"
    unit: str  # such as "in an hour" or "bit/s"
    limit: float
    usual: float | None
    role_usual: float | None
    points: tuple[tuple[float, float], ...]


class Episode(Struct, frozen=True, kw_only=True):
    """A host's time over one limit, as a whole so far. A later finding's replaces an earlier one's."""

    id: str
    rule: str
    measure: str
    host: str | None  # None where it concerns a network or an exporter
    severity: Severity
    start: float = 0.0
    raised: float
    pause: float  # seconds without a flow after which it is over
    summary: str
    src_addr: str | None = None
    dst_addr: str | None = None
    flows: int = 0
    bytes: int = 0
    top_sources: tuple[tuple[str, int], ...] = ()
    top_destinations: tuple[tuple[str, int], ...] = ()
    top_services: tuple[tuple[str, int], ...] = ()
    source_count: int = 0
    destination_count: int = 0
    gauge: Gauge
    occurrence: int = 1  # among the days on which it came at about this hour
    history: bool = False  # all of it was replayed as history


class Finding(Struct, frozen=True):
    id: str
    topic: str
    partition: int
    offset: int  # of the record at which it was emitted
    kind: str  # a `Kind`, unless a newer release wrote it
    first_seen: float  # epoch seconds, or record counts if not `timed`
    last_seen: float
    timed: bool
    keys: tuple[str, ...]
    patterns: tuple[Pattern, ...] = ()
    flows: int = 1
    evidence: float = 1.0  # linked findings alert once theirs adds up to 1
    score: float = 0.0  # the highest among its records
    standouts: tuple[Standout, ...] = ()
    samples: tuple[Sample, ...] = ()
    traffic: Traffic | None = None  # None for vectors
    episode: Episode | None = None  # from the host stage, whose shard is then the `partition`
