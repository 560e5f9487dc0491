"""Findings from all partitions become one alert per incident: a pure function of the set of findings."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from densewatch.alerts.times import iso
from densewatch.alerts.wording import Parties, describe
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS, Finding, Gauge, Sample, Severity, Standout

_SHOWN = 5
_WARNING_EVIDENCE, _CRITICAL_EVIDENCE = 2.0, 50.0
_SERVICE_FEATURES = ("udp", "other_protocol", "service_port")  # the summary names the service anyway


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


def linking_gap(finding: Finding) -> float:
    """The longest pause within one incident, in the units of the finding's times."""
    return LINKING_SECONDS if finding.timed else LINKING_RECORDS


def alert_id(finding: Finding) -> str:
    """The id of an alert whose earliest finding this is."""
    return hashlib.sha256(finding.id.encode()).hexdigest()[:16]


def group(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The connected sets of findings that share a key within the linking gap, earliest first."""
    ordered = sorted({finding.id: finding for finding in findings}.values(), key=_order)
    parents = list(range(len(ordered)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = index = parents[parents[index]]
        return index

    latest: dict[tuple[str, bool, str], int] = {}
    for index, finding in enumerate(ordered):
        for key in finding.keys:
            scope = finding.topic, finding.timed, key
            other = latest.setdefault(scope, index)
            if finding.first_seen - ordered[other].last_seen <= linking_gap(finding):
                parents[root(index)] = root(other)
            if finding.last_seen > ordered[other].last_seen:
                latest[scope] = index
    groups = defaultdict(list)
    for index, finding in enumerate(ordered):
        groups[root(index)].append(finding)
    return list(groups.values())


def summarise(findings: Iterable[Finding]) -> Alert | None:
    """The alert for one group, or None while its evidence is too thin."""
    ordered = sorted(findings, key=_order)
    evidence = sum(finding.evidence for finding in ordered)
    if evidence < 1:
        return None
    earliest, last_seen = ordered[0], max(finding.last_seen for finding in ordered)
    kinds: Counter[str] = Counter()
    for finding in ordered:
        kinds[finding.kind] += finding.flows
    kind = kinds.most_common(1)[0][0]
    strongest = sorted(ordered, key=lambda finding: (finding.kind != kind, -_weight(finding)))[:_SHOWN]
    explanation = _explain(strongest)
    parties = Parties.of(ordered)
    span = last_seen - earliest.first_seen if earliest.timed else None
    return Alert(
        id=alert_id(earliest),
        topic=earliest.topic,
        kind=kind,
        severity=_severity(evidence, parties),
        first_seen=earliest.first_seen,
        last_seen=last_seen,
        timed=earliest.timed,
        src_addr=parties.source,
        dst_addr=parties.destination,
        flows=kinds.total(),
        summary=describe(kind, parties, explanation, span),
        explanation=explanation,
        top_sources=tuple(HostCount(*entry) for entry in parties.sources.most_common(_SHOWN)),
        top_destinations=tuple(HostCount(*entry) for entry in parties.destinations.most_common(_SHOWN)),
        top_ports=tuple(_port_count(*entry) for entry in parties.services.most_common(_SHOWN)),
        samples=tuple(sample for finding in strongest for sample in finding.samples)[: 2 * _SHOWN],
    )


def alert_json(alert: Alert, state: str) -> dict[str, Any]:
    """The public shape. A stream without times has record counts in place of dates."""
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(alert))
    del fields["timed"]
    for end, moment in (("first", alert.first_seen), ("last", alert.last_seen)):
        fields[f"{end}_seen"] = iso(moment) if alert.timed else None
        fields[f"{end}_record"] = None if alert.timed else int(moment)
    return fields | {"state": state}


def _order(finding: Finding) -> tuple[float, int, int, str]:
    return finding.first_seen, finding.partition, finding.offset, finding.id


def _weight(finding: Finding) -> float:
    """How well it explains its alert. A cluster of vectors is best explained by its bulk."""
    return finding.flows if finding.kind == "new_cluster" and not finding.traffic else finding.score


def _severity(evidence: float, parties: Parties) -> Severity:
    if evidence >= _CRITICAL_EVIDENCE and not parties.converse:
        return "critical"
    return "warning" if evidence >= _WARNING_EVIDENCE else "info"


def _explain(strongest: Sequence[Finding]) -> tuple[Standout, ...]:
    standouts: dict[str, Standout] = {}
    for finding in strongest:
        for standout in finding.standouts:
            standouts.setdefault(standout.feature, standout)
    telling = [standout for standout in standouts.values() if standout.feature not in _SERVICE_FEATURES]
    return tuple(telling or standouts.values())[:_SHOWN]


def _port_count(service: str, flows: int) -> PortCount:
    proto, _, port = service.partition("/")
    return PortCount(proto, int(port) if port else None, flows)
