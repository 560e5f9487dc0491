"""Which findings belong to one incident, and its alert: a pure function of the set of its findings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from densewatch.alerts.alert import SHOWN, Alert, alert_id, top_hosts, top_ports
from densewatch.alerts.episodes import summarise_episodes
from densewatch.alerts.wording import Parties, describe
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS, Finding, Severity, Standout

_ANY_PAUSE, _INFO_PAUSE = 1e12, 12 * 3600.0
_WARNING_EVIDENCE, _CRITICAL_EVIDENCE = 2.0, 50.0
_SERVICE_FEATURES = ("udp", "other_protocol", "service_port")  # the summary names the service anyway


def linking_gap(finding: Finding, key: str = "") -> float:
    """The longest pause within one incident, in the units of the finding's times."""
    if key.startswith("episode "):  # its rule has decided what belongs to it
        return _ANY_PAUSE
    if key.startswith("info ") and finding.timed:  # what wakes nobody is summed up
        return _INFO_PAUSE
    return LINKING_SECONDS if finding.timed else LINKING_RECORDS


def summarise(findings: Iterable[Finding]) -> Alert | None:
    """The alert for one group, or None while its evidence is too thin."""
    ordered = sorted(findings, key=_order)
    if any(finding.episode for finding in ordered):
        return summarise_episodes(ordered)
    evidence = sum(finding.evidence for finding in ordered)
    if evidence < 1:
        return None
    earliest, last_seen = ordered[0], max(finding.last_seen for finding in ordered)
    kinds: Counter[str] = Counter()
    for finding in ordered:
        kinds[finding.kind] += finding.flows
    kind = kinds.most_common(1)[0][0]
    strongest = sorted(ordered, key=lambda finding: (finding.kind != kind, -_weight(finding)))[:SHOWN]
    explanation = _explain(strongest)
    parties = Parties.of(ordered)
    span = last_seen - earliest.first_seen if earliest.timed else None
    rules = {"new_cluster": "new_traffic", "surge": "flood" if parties.port_count else "outliers"}
    rule, totals = rules.get(kind, "outliers"), accumulate(finding.evidence for finding in ordered)
    raised = next(
        (one.last_seen for one, total in zip(ordered, totals, strict=True) if total >= 1), last_seen
    )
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
        top_sources=top_hosts(parties.sources.most_common(SHOWN)),
        top_destinations=top_hosts(parties.destinations.most_common(SHOWN)),
        top_ports=top_ports(parties.services.most_common(SHOWN)),
        samples=tuple(sample for finding in strongest for sample in finding.samples)[: 2 * SHOWN],
        rule=rule,
        rules=(rule,),
        raised=raised,
        host=None,
        hosts=(),
        gauge=None,
        history=False,
        pause=LINKING_SECONDS,
    )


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
    return tuple(telling or standouts.values())[:SHOWN]
