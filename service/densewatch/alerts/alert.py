"""An alert, and its public shape."""

import hashlib
from typing import Any

import msgspec

from densewatch.alerts.times import iso
from densewatch.findings import LINKING_SECONDS, Finding, Gauge, Sample, Severity, Standout

SHOWN = 5  # entries in each top list


class HostCount(msgspec.Struct, frozen=True):
    addr: str
    flows: int


class PortCount(msgspec.Struct, frozen=True):
    proto: str
    port: int | None
    flows: int


class Alert(msgspec.Struct, frozen=True):
    id: str
    topic: str
    kind: str
    severity: Severity
    first_seen: float  # epoch seconds, or record counts if not `timed`
    last_seen: float
    timed: bool
    src_addr: str | None  # None where there are many
    dst_addr: str | None
    flows: int
    summary: str
    explanation: tuple[Standout, ...]
    top_sources: tuple[HostCount, ...]
    top_destinations: tuple[HostCount, ...]
    top_ports: tuple[PortCount, ...]
    samples: tuple[Sample, ...]
    rule: str = "outliers"  # the gravest of `rules`
    rules: tuple[str, ...] = ("outliers",)
    host: str | None = None  # the home host that it is about; the first, if several share a cause
    hosts: tuple[str, ...] = ()
    raised: float | None = None
    gauge: Gauge | None = None
    history: bool = False  # replayed as history, so nobody is notified
    pause: float = LINKING_SECONDS  # it stays open for this long after its last flow


def alert_id(finding: Finding) -> str:
    """The id of an alert whose earliest finding this is."""
    return hashlib.sha256(finding.id.encode()).hexdigest()[:16]


def alert_json(alert: Alert, state: str) -> dict[str, Any]:
    """The public shape. A stream without times has record counts in place of dates."""
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(alert))
    del fields["timed"]
    for end, moment in (("first", alert.first_seen), ("last", alert.last_seen)):
        fields[f"{end}_seen"] = iso(moment) if alert.timed else None
        fields[f"{end}_record"] = None if alert.timed else int(moment)
    fields["raised"] = iso(alert.raised) if alert.timed and alert.raised is not None else None
    return fields | {"state": state}


def port_count(service: str, flows: int) -> PortCount:
    proto, _, port = service.partition("/")
    return PortCount(proto, int(port) if port else None, flows)
