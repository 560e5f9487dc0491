"""Incidents on disk: the connected sets of findings that share a key within the linking gap."""

from dataclasses import replace
from sqlite3 import Connection

import msgspec

from densewatch.alerts.alert import alert_id, alert_json
from densewatch.alerts.grouping import linking_gap, summarise
from densewatch.alerts.index import index_alert
from densewatch.findings import Finding

# An incident may never end, so only this many of its earliest findings, and of its latest, are kept whole.
KEPT_AT_EACH_END = 5_000
ABSORBED = 2  # in `incidents.changed`: it took in another alert, which is unlisted until the refresh

_decode_finding = msgspec.msgpack.Decoder(Finding).decode


def link(database: Connection, finding: Finding, emitted_at: float) -> None:
    """Add a finding to the incident that it touches, merging them if it touches several.

    A key's linked findings cover a span of time with no pause longer than the linking gap, so whatever lies
    within that gap of the span lies within it of one of them.
    """
    alias = alert_id(finding)
    if incident_of(database, alias) is not None:
        return
    touched, spans = set(), []
    for key in set(finding.keys):
        scope, gap = f"{finding.topic}\n{finding.timed:d}\n{key}", linking_gap(finding, key)
        first, last, absorbed = finding.first_seen, finding.last_seen, []
        for span_first, span_last, incident in database.execute(
            "SELECT first_seen, last_seen, incident FROM spans WHERE key = ? AND last_seen >= ? "
            "ORDER BY last_seen",
            (scope, finding.first_seen - 2 * gap),
        ):
            if span_first - finding.last_seen > gap:
                break
            if finding.first_seen - span_last <= gap:
                first, last = min(first, span_first), max(last, span_last)
                touched.add(incident)
                absorbed.append((scope, span_last))
        database.executemany("DELETE FROM spans WHERE key = ? AND last_seen = ?", absorbed)
        spans.append((scope, last, first))
    number = _merge(database, touched, emitted_at)
    database.executemany("INSERT INTO spans VALUES (?, ?, ?, ?)", [(*span, number) for span in spans])
    database.execute(
        "INSERT INTO findings VALUES (?, ?, ?, ?, ?)",
        (alias, number, finding.first_seen, finding.flows, msgspec.msgpack.encode(finding)),
    )


def incident_of(database: Connection, alias: str) -> int | None:
    """Any id that an alert has had, here or on another sidecar, is the alias of one of its findings."""
    row = database.execute("SELECT incident FROM findings WHERE alias = ?", (alias,)).fetchone()
    return row[0] if row else None


def findings_of(database: Connection, number: int) -> list[Finding]:
    query = (
        "SELECT finding FROM findings WHERE incident = ? AND finding IS NOT NULL ORDER BY first_seen, alias"
    )
    return [_decode_finding(body) for (body,) in database.execute(query, (number,))]


def refresh(database: Connection, number: int) -> None:
    """Bring an incident's alert up to date, leaving its state to be worked out."""
    incident = database.execute("SELECT size, grew_at FROM incidents WHERE number = ?", (number,)).fetchone()
    if incident is None:
        return  # merged away by another sidecar on this directory
    size, grew_at = incident
    if size > 2 * KEPT_AT_EACH_END:
        database.execute(
            "UPDATE findings SET finding = NULL WHERE finding IS NOT NULL AND rowid IN "
            "(SELECT rowid FROM findings WHERE incident = ? ORDER BY first_seen, alias LIMIT ? OFFSET ?)",
            (number, size - 2 * KEPT_AT_EACH_END, KEPT_AT_EACH_END),
        )
    findings, document = findings_of(database, number), None
    if alert := summarise(findings):
        index_alert(database, number, alert, findings, grew_at)
        if not alert.gauge:  # an episode states its own total, but other findings may have been let go
            total = database.execute("SELECT sum(flows) FROM findings WHERE incident = ?", (number,))
            alert = replace(alert, flows=total.fetchone()[0])
        document = alert_json(alert)
    else:
        database.execute("DELETE FROM alerts WHERE incident = ?", (number,))
    database.execute("UPDATE incidents SET changed = 0, document = ? WHERE number = ?", (document, number))


def _merge(database: Connection, numbers: set[int], emitted_at: float) -> int:
    """The incident that takes the place of these, with room made for one more finding."""
    if not numbers:
        cursor = database.execute("INSERT INTO incidents VALUES (NULL, 1, ?, 1, NULL)", (emitted_at,))
        return cursor.lastrowid or 0
    query = "SELECT document IS NOT NULL, size, grew_at, number FROM incidents WHERE number = ?"
    # An alert outlives a thin incident, so that it stays listed until the next refresh.
    rows = sorted(database.execute(query, (number,)).fetchone() for number in numbers)
    alerting, sizes, growths, (*others, heir) = zip(*rows, strict=True)
    for other in others:
        for table in ("findings", "spans", "listed_ids"):
            database.execute(f"UPDATE {table} SET incident = ? WHERE incident = ?", (heir, other))
        database.execute("DELETE FROM incidents WHERE number = ?", (other,))
    database.execute(
        "UPDATE incidents SET size = ?, grew_at = ?, changed = max(changed, ?) WHERE number = ?",
        (sum(sizes) + 1, max(emitted_at, *growths), ABSORBED if sum(alerting) > 1 else 1, heir),
    )
    return int(heir)
