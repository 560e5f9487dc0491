"""Whether an alert is open, resolved, accepted or silenced. It is stored, so that lists can use an index."""

import math
from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, Literal, TypeAlias

from densewatch.alerts.database import bounds
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS
from densewatch.pipeline.commands import Accept, Silence
from densewatch.state.status import Status

AlertState: TypeAlias = Literal["open", "resolved", "accepted", "silenced"]

_BUSY_SECONDS = 10.0

_SILENCE_MATCHES = """
    (s.topic IS NULL OR s.topic = alerts.topic)
    AND (s.kind IS NULL OR s.kind = alerts.kind)
    AND (s.port IS NULL OR s.port = alerts.port)
    AND (s.src_low IS NULL OR s.src_low <= alerts.src_low AND alerts.src_high <= s.src_high)
    AND (s.dst_low IS NULL OR s.dst_low <= alerts.dst_low AND alerts.dst_high <= s.dst_high)
    AND (s.either_low IS NULL
        OR s.either_low <= alerts.src_low AND alerts.src_high <= s.either_high
        OR s.either_low <= alerts.dst_low AND alerts.dst_high <= s.either_high)
"""
_STATE = f"""CASE
    WHEN EXISTS (
        SELECT 1 FROM findings f JOIN acceptances a USING (alias)
        WHERE f.incident = alerts.incident AND alerts.last_seen <= a.until
    ) THEN 'accepted'
    WHEN EXISTS (SELECT 1 FROM silences s WHERE {_SILENCE_MATCHES}) THEN 'silenced'
    WHEN ended THEN 'resolved'
    ELSE 'open'
END"""


def restate(database: Connection, condition: str, *parameters: Any) -> None:
    database.execute(f"UPDATE alerts SET state = {_STATE} WHERE {condition}", parameters)


def apply_silences(database: Connection, silences: Sequence[Silence]) -> None:
    stored = {silence_id for (silence_id,) in database.execute("SELECT id FROM silences")}
    if lifted := stored - {silence.id for silence in silences}:
        database.executemany("DELETE FROM silences WHERE id = ?", [(silence_id,) for silence_id in lifted])
        restate(
            database, f"state = 'silenced' AND NOT EXISTS (SELECT 1 FROM silences s WHERE {_SILENCE_MATCHES})"
        )
    if new := [silence for silence in silences if silence.id not in stored]:
        database.executemany(
            "INSERT INTO silences VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (s.id, s.topic, s.kind, s.port, *bounds(s.cidr), *bounds(s.src_cidr), *bounds(s.dst_cidr))
                for s in new
            ],
        )
        for silence in new:
            database.execute(
                "UPDATE alerts SET state = 'silenced' FROM silences s "
                f"WHERE s.id = ? AND state IN ('open', 'resolved') AND {_SILENCE_MATCHES}",
                (silence.id,),
            )


def apply_acceptances(database: Connection, acceptances: Sequence[Accept]) -> None:
    stored = set(database.execute("SELECT id, alias, until FROM acceptances"))
    wanted = {(one.id, one.alert_id, math.inf if one.until is None else one.until) for one in acceptances}
    database.executemany("DELETE FROM acceptances WHERE id = ?", [row[:1] for row in stored - wanted])
    database.executemany("INSERT INTO acceptances VALUES (?, ?, ?)", wanted - stored)
    for _, alias, _ in stored ^ wanted:
        restate(database, "incident = (SELECT incident FROM findings WHERE alias = ?)", alias)


def resolve(database: Connection, statuses: Sequence[Status], now: float) -> None:
    """End the alerts that have not grown for a linking gap, of stream time or of the wall clock."""
    unended = "SELECT incident FROM alerts INDEXED BY unended_alerts WHERE NOT ended"
    over = database.execute(f"{unended} AND grew_at < ?", (now - LINKING_SECONDS,)).fetchall()
    topics = defaultdict(list)
    for status in statuses:
        if status.tally.accepted:
            topics[status.topic, status.stream_time is not None].append(status)
    for (topic, timed), partitions in topics.items():
        horizon = _position(partitions, now) - (LINKING_SECONDS if timed else LINKING_RECORDS)
        query = f"{unended} AND topic = ? AND timed = ? AND last_seen < ?"
        over += database.execute(query, (topic, timed, horizon))
    database.executemany(
        "UPDATE alerts SET ended = 1, state = iif(state = 'open', 'resolved', state) WHERE incident = ?", over
    )


def _position(partitions: Sequence[Status], now: float) -> float:
    """How far a topic has been read: its slowest busy partition may still add to an alert."""
    busy, idle = list[float](), list[float]()
    for status in partitions:
        waited = max(0.0, now - (status.last_record_at or status.updated_at))
        position = status.tally.accepted if status.stream_time is None else status.stream_time + waited
        (busy if waited < _BUSY_SECONDS else idle).append(position)
    return min(busy) if busy else max(idle)
