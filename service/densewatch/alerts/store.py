"""The alerts that follow from a state directory's findings and commands."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from densewatch.alerts import incidents, states
from densewatch.alerts.database import Database
from densewatch.alerts.grouping import linking_gap
from densewatch.alerts.listing import AlertFilter, AlertPage, Position, documents_of, list_alerts
from densewatch.alerts.states import AlertState
from densewatch.detection.findings import Finding, Pattern
from densewatch.pipeline.commands import Accept, Command, Silence
from densewatch.state.directory import StateDirectory

THIN_SECONDS = 86_400.0  # how long findings wait for the evidence that would make them an alert
_STEP = 500  # findings or incidents in one transaction
_REST_FACTOR = 10  # a growing alert takes at most about a tenth of a core
_MOST_PATTERN_BYTES = 500_000  # a command travels in one Kafka message


class Headline(NamedTuple):
    incident: int  # unlike the id, this holds when earlier findings arrive
    id: str
    topic: str
    kind: str
    severity: str
    state: AlertState
    last_seen: float


class AlertStore:
    """Safe across threads and processes. It changes only in `catch_up`, `prune` and on a command."""

    def __init__(self, state: StateDirectory, clock: Callable[[], float] = time.time) -> None:
        self._state, self._clock = state, clock
        self._database = Database(state.root / "alerts.sqlite")
        self._resting_until: dict[int, float] = {}
        self._applied: tuple[int, float] = (-1, 0.0)  # how many commands, and when a silence next expires

    def catch_up(self) -> None:
        """Take in all that the journal holds."""
        while self.advance():
            pass
        self._resting_until.clear()
        self.advance()

    def advance(self) -> bool:
        """One step of `catch_up`, which puts off large alerts that were just updated. True if more waits."""
        now = self._clock()
        self._apply_commands()
        with self._database.writing() as database:
            (sequence,) = database.execute("SELECT sequence FROM progress").fetchone()
            entries = self._state.journal.findings_after(sequence, _STEP)
            for _, emitted_at, finding in entries:
                incidents.link(database, finding, emitted_at)
            if entries:
                database.execute("UPDATE progress SET sequence = ?", (entries[-1][0],))
            self._resting_until = {n: end for n, end in self._resting_until.items() if end > time.monotonic()}
            changes = database.execute("SELECT number, changed FROM incidents WHERE changed").fetchall()
            for number, change in changes:
                if change == incidents.ABSORBED or number not in self._resting_until:
                    started = time.thread_time()
                    incidents.refresh(database, number)
                    states.restate(database, "incident = ?", number)
                    rest = _REST_FACTOR * (time.thread_time() - started)
                    self._resting_until[number] = time.monotonic() + rest
            if database.execute("SELECT 1 FROM alerts WHERE NOT ended LIMIT 1").fetchall():
                states.resolve(database, self._state.statuses(), now)
        return len(entries) == _STEP

    def prune(self, retention_seconds: float, most_alerts: int) -> bool:
        """Forget some of what is too old or too many, by the wall clock, so a replay's alerts stay.

        True if more waits.
        """
        now, doomed = self._clock(), set()
        with self._database.writing() as database:
            for rows, seconds in (
                ("incident, grew_at FROM alerts", retention_seconds),
                (
                    "number, grew_at FROM incidents WHERE document IS NULL",
                    min(retention_seconds, THIN_SECONDS),
                ),
            ):
                (count,) = database.execute(f"SELECT count(*) FROM (SELECT {rows})").fetchone()
                oldest = database.execute(f"SELECT {rows} ORDER BY grew_at LIMIT {_STEP}").fetchall()
                doomed |= {
                    (number,)
                    for place, (number, grew_at) in enumerate(oldest)
                    if grew_at < now - seconds or place < count - most_alerts
                }
            database.executemany("DELETE FROM incidents WHERE number = ?", doomed)
        return len(doomed) >= _STEP

    def page(self, wanted: AlertFilter, limit: int, after: Position | None = None) -> AlertPage:
        with self._database.reading() as database:
            return list_alerts(database, wanted, limit, after)

    def documents(self) -> Iterator[dict[str, Any]]:
        """Every alert in its public shape, earliest first."""
        with self._database.reading() as database:
            ids = database.execute("SELECT id FROM alerts ORDER BY first_seen, id").fetchall()
        for (alert_id,) in ids:
            if document := self.document(alert_id):
                yield msgspec.json.decode(document)

    def document(self, alert_id: str) -> bytes | None:
        """The JSON of the alert that has this id, or has taken over from one that had it."""
        with self._database.reading() as database:
            number = incidents.incident_of(database, alert_id)
            return None if number is None else next(documents_of(database, [number]), None)

    def incident_of(self, alert_id: str) -> int | None:
        with self._database.reading() as database:
            return incidents.incident_of(database, alert_id)

    def headlines(self, grown_since: float, limit: int) -> list[Headline]:
        """The alerts that have not ended, then those that grew since a wall-clock time; latest first."""
        columns = ", ".join(Headline._fields)
        with self._database.reading() as database:
            rows = database.execute(
                f"SELECT {columns} FROM alerts INDEXED BY unended_alerts WHERE NOT ended "
                "ORDER BY state != 'open', grew_at DESC LIMIT ?",
                (limit,),
            ).fetchall()
            rows += database.execute(
                f"SELECT {columns} FROM alerts WHERE ended AND grew_at >= ? ORDER BY grew_at DESC LIMIT ?",
                (grown_since, limit - len(rows)),
            )
        return [Headline(*row) for row in rows]

    def open_counts(self) -> Counter[tuple[str, int, str]]:
        """By topic, the lowest partition that took part, and severity."""
        query = (
            "SELECT topic, partition, severity FROM alerts INDEXED BY unended_alerts "
            "WHERE NOT ended AND state = 'open'"
        )
        with self._database.reading() as database:
            return Counter(database.execute(query))

    def silences(self) -> list[Silence]:
        """Those in force, oldest first."""
        return states.active_silences(self._state.journal.commands(), self._clock())

    def accept(self, alert_id: str) -> bytes | None:
        """Declare an alert's behaviour normal, and return the alert; None if there is no such alert."""
        document = self.document(alert_id)
        if document is None or (alert := msgspec.json.decode(document))["state"] == "accepted":
            return document
        with self._database.reading() as database:
            findings = incidents.findings_of(database, incidents.incident_of(database, alert_id) or 0)
        if findings:
            # Findings already on their way still count as accepted. Later ones are of other behaviour.
            until = max(finding.last_seen for finding in findings) + linking_gap(findings[0])
            self.obey(
                Accept(topic=alert["topic"], alert_id=alert["id"], patterns=_patterns(findings), until=until)
            )
        return self.document(alert_id)

    def obey(self, command: Command) -> None:
        """Record a command for every worker and sidecar, and apply it here at once."""
        self._state.journal.add_command(command)
        self._apply_commands()

    def close(self) -> None:
        self._database.close()

    def _apply_commands(self) -> None:
        count, next_expiry = self._applied
        if count == self._state.journal.command_count() and self._clock() < next_expiry:
            return
        with self._database.writing() as database:
            commands = self._state.journal.commands()
            silences = states.active_silences(commands, self._clock())
            states.apply_silences(database, silences)
            states.apply_acceptances(database, (c for c in commands if isinstance(c, Accept)))
        self._applied = len(commands), min((silence.expires for silence in silences), default=math.inf)


def _patterns(findings: list[Finding]) -> tuple[Pattern, ...]:
    """Each distinct pattern, or if they are too many, those of the most records."""
    largest_first = sorted(findings, key=lambda finding: -finding.flows)
    kept, size = [], 0
    for pattern in dict.fromkeys(pattern for finding in largest_first for pattern in finding.patterns):
        size += len(msgspec.json.encode(pattern))
        if size > _MOST_PATTERN_BYTES:
            break
        kept.append(pattern)
    return tuple(kept)
