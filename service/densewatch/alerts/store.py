"""The alerts that follow from a state directory's findings and commands."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from densewatch.alerts import incidents, states
from densewatch.alerts.database import Database
from densewatch.alerts.grouping import linking_gap
from densewatch.alerts.listing import AlertFilter, AlertPage, Position, documents_of, list_alerts
from densewatch.alerts.states import AlertState
from densewatch.findings import Finding, Pattern
from densewatch.pipeline.commands import Accept, Command, Silence, Undo, standing
from densewatch.state.directory import StateDirectory

THIN_SECONDS = 86_400.0  # how long findings wait for the evidence that would make them an alert
_STEP = 500  # findings or incidents in one transaction
_DEFER_FACTOR = 10  # a growing alert takes at most about a tenth of a core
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
        self._deferred_until: dict[int, float] = {}
        self._applied: object = None  # the commands, and the opening of the file that they were applied to
        self._next_expiry = math.inf
        self._caught_up_with: int | None = None  # an opening of the file

    @property
    def rebuilding(self) -> bool:
        """Whether alerts may be lacking, because the journal has not been read through since the opening."""
        return self._caught_up_with != self._database.openings

    def catch_up(self) -> None:
        """Take in all that the journal holds."""
        while self.advance():
            pass
        self._deferred_until.clear()
        self.advance()

    def advance(self) -> bool:
        """One step of `catch_up`, which puts off large alerts that were just updated. True if more waits."""
        now = self._clock()
        with self._writing() as database:
            opening = self._database.openings
            (sequence,) = database.execute("SELECT sequence FROM progress").fetchone()
            entries = self._state.journal.findings_after(sequence, _STEP)
            for _, emitted_at, finding in entries:
                incidents.link(database, finding, emitted_at)
            if entries:
                database.execute("UPDATE progress SET sequence = ?", (entries[-1][0],))
            self._deferred_until = {
                n: end for n, end in self._deferred_until.items() if end > time.monotonic()
            }
            changes = database.execute("SELECT number, changed FROM incidents WHERE changed").fetchall()
            if self.rebuilding and len(entries) < _STEP:
                self._deferred_until.clear()
            for number, change in changes:
                if change == incidents.ABSORBED or number not in self._deferred_until:
                    started = time.thread_time()
                    incidents.refresh(database, number)
                    states.restate(database, "incident = ?", number)
                    delay = _DEFER_FACTOR * (time.thread_time() - started)
                    self._deferred_until[number] = time.monotonic() + delay
            if database.execute("SELECT 1 FROM alerts WHERE NOT ended LIMIT 1").fetchall():
                states.resolve(database, self._state.statuses(), now)
        if len(entries) < _STEP:
            self._caught_up_with = opening
        return len(entries) == _STEP

    def prune(self, retention_seconds: float, most_alerts: int) -> bool:
        """Forget some of what is too old or too many, by the wall clock, so a replay's alerts stay.

        True if more waits.
        """
        now, expired = self._clock(), set()
        self._state.journal.prune_commands(now)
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
                expired |= {
                    (number,)
                    for place, (number, grew_at) in enumerate(oldest)
                    if grew_at < now - seconds or place < count - most_alerts
                }
            database.executemany("DELETE FROM incidents WHERE number = ?", expired)
        return len(expired) >= _STEP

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
        return standing(self._state.journal.commands(), Silence, self._clock())

    def acceptances(self) -> list[Accept]:
        """Those in force, oldest first."""
        return standing(self._state.journal.commands(), Accept)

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
            about = {"topic": alert["topic"], "alert_id": alert["id"], "summary": alert["summary"]}
            self.submit(Accept(**about, patterns=_patterns(findings), until=until))
        return self.document(alert_id)

    def unaccept(self, alert_id: str) -> bytes | None:
        """Undo every acceptance of an alert, under any of its ids, and return the alert."""
        if (number := self.incident_of(alert_id)) is not None:
            for acceptance in self.acceptances():
                if self.incident_of(acceptance.alert_id) == number:
                    self.submit(Undo.of(acceptance))
        return self.document(alert_id)

    def submit(self, command: Command) -> None:
        """Record a command for every worker and sidecar, and apply it here at once."""
        self._state.journal.add_command(command)
        with self._writing():
            pass

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        """A transaction that begins by applying the commands, so that no alert shows without them."""
        try:
            with self._database.writing() as database:
                commands, now = self._state.journal.commands(), self._clock()
                if self._applied != (commands, self._database.openings) or now >= self._next_expiry:
                    silences = standing(commands, Silence, now)
                    states.apply_silences(database, silences)
                    states.apply_acceptances(database, standing(commands, Accept))
                    self._applied = commands, self._database.openings
                    self._next_expiry = min((silence.expires for silence in silences), default=math.inf)
                yield database
        except BaseException:
            self._applied = None  # it was rolled back
            raise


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
