"""Whether an alert is open, resolved, accepted or silenced. It is stored, so that lists can use an index."""

from collections import defaultdict
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, Literal, TypeAlias

import msgspec

from densewatch.alerts.database import bounds
from densewatch.alerts.times import iso
from densewatch.findings import LINKING_SECONDS
from densewatch.pipeline.commands import Review, Silence, Verdict
from densewatch.state.status import ShardStatus, Status

AlertState: TypeAlias = Literal["open", "resolved", "accepted", "silenced"]
ReviewState: TypeAlias = Literal["unreviewed", Verdict]

_BUSY_SECONDS = 10.0

_SILENCE_MATCHES = """
    (s.topic IS NULL OR s.topic = alerts.topic)
    AND (s.kind IS NULL OR s.kind = alerts.kind)
    AND (s.rule IS NULL OR s.rule = alerts.rules)
    AND (s.zone IS NULL OR s.zone = alerts.zone)
    AND (s.host_low IS NULL OR s.host_low <= alerts.host_low AND alerts.host_high <= s.host_high)
    AND (s.port IS NULL OR s.port = alerts.port)
    AND (s.src_low IS NULL OR s.src_low <= alerts.src_low AND alerts.src_high <= s.src_high)
    AND (s.dst_low IS NULL OR s.dst_low <= alerts.dst_low AND alerts.dst_high <= s.dst_high)
    AND (s.either_low IS NULL
        OR s.either_low <= alerts.src_low AND alerts.src_high <= s.either_high
        OR s.either_low <= alerts.dst_low AND alerts.dst_high <= s.either_high)
"""
# Where sidecars gave different verdicts at once, confirming beats accepting, which beats acknowledging.
_REVIEW = """
    SELECT r.id FROM findings f JOIN reviews r USING (alias)
    WHERE f.incident = alerts.incident
        AND (r.until IS NULL OR alerts.last_seen <= r.until)
        AND (r.rule_count IS NULL OR alerts.rule_count <= r.rule_count AND alerts.host_count <= r.host_count)
        AND (r.severity IS NULL OR r.severity IN (alerts.severity, 'critical') OR alerts.severity = 'info')
    ORDER BY r.verdict != 'confirmed', r.verdict != 'accepted', r.created DESC, r.id LIMIT 1
"""
_VERDICT = "coalesce((SELECT verdict FROM reviews WHERE id = alerts.review), 'unreviewed')"
_STATE = f"""CASE
    WHEN {_VERDICT} = 'accepted' THEN 'accepted'
    WHEN EXISTS (SELECT 1 FROM silences s WHERE {_SILENCE_MATCHES}) THEN 'silenced'
    WHEN ended THEN 'resolved'
    ELSE 'open'
END"""


def restate(database: Connection, condition: str, *parameters: Any) -> None:
    database.execute(f"UPDATE alerts SET review = ({_REVIEW}) WHERE {condition}", parameters)
    database.execute(
        f"UPDATE alerts SET verdict = {_VERDICT}, state = {_STATE} WHERE {condition}", parameters
    )


def apply_silences(database: Connection, silences: Sequence[Silence]) -> None:
    stored = {silence_id for (silence_id,) in database.execute("SELECT id FROM silences")}
    if lifted := stored - {silence.id for silence in silences}:
        database.executemany("DELETE FROM silences WHERE id = ?", [(silence_id,) for silence_id in lifted])
        restate(
            database, f"state = 'silenced' AND NOT EXISTS (SELECT 1 FROM silences s WHERE {_SILENCE_MATCHES})"
        )
    for new in (silence for silence in silences if silence.id not in stored):
        row = (
            *(new.id, new.topic, new.kind, new.port),
            *(*bounds(new.cidr), *bounds(new.src_cidr), *bounds(new.dst_cidr)),
            *(new.rule, new.zone, *bounds(new.host)),
        )
        database.execute("INSERT INTO silences VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        database.execute(
            "UPDATE alerts SET state = 'silenced' WHERE state IN ('open', 'resolved') "
            f"AND EXISTS (SELECT 1 FROM silences s WHERE s.id = ? AND {_SILENCE_MATCHES})",
            (new.id,),
        )


def apply_reviews(database: Connection, reviews: Sequence[Review]) -> None:
    stored = dict(database.execute("SELECT id, alias FROM reviews"))
    ended = stored.keys() - {review.id for review in reviews}
    new = [review for review in reviews if review.id not in stored]
    database.executemany("DELETE FROM reviews WHERE id = ?", [(review_id,) for review_id in ended])
    for review in new:
        shown = {"verdict": review.verdict, "comment": review.comment, "created_at": iso(review.created)}
        row = (
            *(review.id, review.alert_id, review.verdict),
            *(getattr(review, "until", None), getattr(review, "severity", None)),
            *(review.rule_count, review.host_count, review.created, msgspec.json.encode(shown)),
        )
        database.execute("INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    for alias in {stored[review_id] for review_id in ended} | {review.alert_id for review in new}:
        restate(database, "incident = (SELECT incident FROM findings WHERE alias = ?)", alias)


def resolve(
    database: Connection, statuses: Sequence[Status], shards: Sequence[ShardStatus], now: float
) -> None:
    """End the alerts that have not grown for their pause, of stream time or of the wall clock."""
    unended = "SELECT incident FROM alerts INDEXED BY unended_alerts WHERE NOT ended"
    quiet = "grew_at + CASE WHEN timed THEN pause ELSE ? END < ?"
    over = database.execute(f"{unended} AND {quiet}", (LINKING_SECONDS, now)).fetchall()
    topics = defaultdict(list)
    for status in statuses:
        if status.tally.accepted:
            topics[status.topic, status.stream_time is not None].append(status)
    for (topic, timed), partitions in topics.items():
        query = f"{unended} AND topic = ? AND timed = ? AND last_seen + pause < ?"
        # The host stage may be well behind the partitions, as in a replay.
        judged = (s.hosts.stream_time for s in shards if timed and s.topic == topic and s.hosts)
        over += database.execute(
            query, (topic, timed, min([_position(partitions, now), *filter(None, judged)]))
        )
    database.executemany(
        "UPDATE alerts SET ended = 1, state = CASE state WHEN 'open' THEN 'resolved' ELSE state END "
        "WHERE incident = ?",
        over,
    )


def _position(partitions: Sequence[Status], now: float) -> float:
    """How far a topic has been read: its slowest busy partition may still add to an alert."""
    busy, idle = list[float](), list[float]()
    for status in partitions:
        waited = max(0.0, now - (status.last_record_at or status.updated_at))
        position = status.tally.accepted if status.stream_time is None else status.stream_time + waited
        (busy if waited < _BUSY_SECONDS else idle).append(position)
    return min(busy) if busy else max(idle)
