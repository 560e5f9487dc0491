"""The commands that give an alert a verdict."""

from collections.abc import Sequence
from typing import Any

import msgspec

from densewatch.alerts.grouping import linking_gap
from densewatch.findings import Finding, Pattern
from densewatch.pipeline.commands import Accept, Acknowledge, Confirm, Verdict

_MOST_PATTERN_BYTES = 500_000  # a command travels in one Kafka message


def review_of(
    alert: dict[str, Any], findings: Sequence[Finding], verdict: Verdict, comment: str, expires: float
) -> Accept | Acknowledge | Confirm:
    """`alert` is in its public shape. Only an acknowledgement expires: the others outlive their alert."""
    about = {
        "topic": alert["topic"],
        "alert_id": alert["id"],
        "summary": alert["summary"],
        "comment": comment,
    }
    if verdict == "confirmed":
        return Confirm(**about, patterns=_patterns(findings))
    about |= {"rule_count": len(alert["rules"]), "host_count": len(alert["hosts"])}
    if verdict == "acknowledged":
        return Acknowledge(**about, severity=alert["severity"], expires=expires)
    # Findings already on their way still count as accepted. Later ones are of other behaviour.
    until = max(finding.last_seen + linking_gap(finding) for finding in findings)
    return Accept(**about, patterns=_patterns(findings), until=until)


def _patterns(findings: Sequence[Finding]) -> tuple[Pattern, ...]:
    """Each distinct pattern, or if they are too many, those of the most records."""
    largest_first = sorted(findings, key=lambda finding: -finding.flows)
    kept, size = [], 0
    for pattern in dict.fromkeys(pattern for finding in largest_first for pattern in finding.patterns):
        size += len(msgspec.json.encode(pattern))
        if size > _MOST_PATTERN_BYTES:
            break
        kept.append(pattern)
    return tuple(kept)
