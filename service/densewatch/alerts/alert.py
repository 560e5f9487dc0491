"""An alert, and its public shape."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import msgspec
from pydantic import Field

from densewatch.alerts.times import iso
from densewatch.findings import Finding, Gauge, Sample, Severity, Standout

SHOWN = 5  # entries in each top list


@dataclass(frozen=True)
class TopHost:
    addr: str
    flows: int


@dataclass(frozen=True)
class TopPort:
    proto: str
    port: int | None
    flows: int


@dataclass(frozen=True)
class AlertDescription:
    """What the API shows of an alert just as it is worked out."""

    id: str
    topic: str
    kind: str
    rule: str
    rules: tuple[str, ...]
    severity: Severity
    host: Annotated[str | None, Field(description="The home host that it is about; the first of `hosts`.")]
    hosts: tuple[str, ...]
    pause: Annotated[float, Field(description="Seconds for which it stays open after its last flow.")]
    history: Annotated[bool, Field(description="It was found in replayed history, so nobody is notified.")]
    src_addr: Annotated[str | None, Field(description="Null where there are many.")]
    dst_addr: str | None
    flows: int
    summary: str
    gauge: Gauge | None
    explanation: tuple[Standout, ...]
    top_sources: tuple[TopHost, ...]
    top_destinations: tuple[TopHost, ...]
    top_ports: tuple[TopPort, ...]
    samples: tuple[Sample, ...]


@dataclass(frozen=True)
class Alert(AlertDescription):
    first_seen: float  # these three are epoch seconds, or record counts if not `timed`
    last_seen: float
    raised: float
    timed: bool


def alert_id(finding: Finding) -> str:
    """The id of an alert whose earliest finding this is."""
    return hashlib.sha256(finding.id.encode()).hexdigest()[:16]


def alert_json(alert: Alert) -> bytes:
    """As it is stored and served. A stream without times has record counts in place of dates."""
    fields = vars(alert) | {"raised": iso(alert.raised) if alert.timed else None}
    del fields["timed"]
    for end, moment in (("first", alert.first_seen), ("last", alert.last_seen)):
        fields[f"{end}_seen"] = iso(moment) if alert.timed else None
        fields[f"{end}_record"] = None if alert.timed else int(moment)
    return msgspec.json.encode(fields)


def top_hosts(counts: Iterable[tuple[str, int]]) -> tuple[TopHost, ...]:
    return tuple(TopHost(*entry) for entry in counts)


def top_ports(counts: Iterable[tuple[str, int]]) -> tuple[TopPort, ...]:
    """Of services such as "tcp/443" and "icmp"."""
    entries = ((*service.partition("/"), flows) for service, flows in counts)
    return tuple(TopPort(proto, int(port) if port else None, flows) for proto, _, port, flows in entries)
