"""The alerts that follow from a state directory's findings and commands."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any, NamedTuple, get_args

import msgspec

from densewatch.alerts import incidents, states
from densewatch.alerts.database import Database
from densewatch.alerts.flows import flows_of
from densewatch.alerts.index import assign_zones
from densewatch.alerts.listing import AlertFilter, AlertPage, Position, document_of, list_alerts
from densewatch.alerts.reviews import review_of
from densewatch.alerts.states import AlertState
from densewatch.findings import Finding, Kind, Rule
from densewatch.hosts.inventory import Inventory, InventoryFile
from densewatch.pipeline.commands import Accept, Command, Review, Silence, Undo, Verdict, standing
from densewatch.state.directory import StateDirectory

log = logging.getLogger(__name__)

THIN_SECONDS = 86_400.0  # how long findings wait for the evidence that would make them an alert
_STEP = 500  # findings or incidents in one transaction
_DEFER_FACTOR = 10  # a growing alert takes at most about a tenth of a core
_KINDS, _RULES = get_args(Kind), get_args(Rule)


class Headline(NamedTuple):
    incident: int  # unlike the id, this holds when earlier findings arrive
    id: str
    topic: str
    kind: str
    severity: str
    rules: str  # separated by commas
    state: AlertState
    last_seen: float


class AlertStore:
    """Safe across threads and processes. It changes only in `advance`, `prune` and on a command."""

    def __init__(
        self,
        state: StateDirectory,
        clock: Callable[[], float] = time.time,
        inventory: InventoryFile | None = None,
    ) -> None:
        self._state, self._clock, self._inventory = state, clock, inventory or InventoryFile(None)
        self.deciding = threading.RLock()  # held from a look at the commands until one is added
        self._zoned_by: Inventory | None = None
        self._retried = False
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
            if not self._retried:
                self._retry_passed_over(database)
            self._link(database, entries)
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
                    assign_zones(database, self._inventory.current, number)
                    states.restate(database, "incident = ?", number)
                    delay = _DEFER_FACTOR * (time.thread_time() - started)
                    self._deferred_until[number] = time.monotonic() + delay
            if database.execute("SELECT 1 FROM alerts WHERE NOT ended LIMIT 1").fetchall():
                states.resolve(database, self._state.statuses(), self._state.shard_statuses(), now)
        self._retried = True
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
            return list_alerts(database, self._inventory.current, wanted, limit, after)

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
            return None if number is None else document_of(database, self._inventory.current, number)

    def flows(self, alert_id: str) -> dict[str, Any] | None:
        """Some of an alert's records, and how many it has in all."""
        with self._database.reading() as database:
            number = incidents.incident_of(database, alert_id)
            document = number and document_of(database, self._inventory.current, number)
            if not number or not document:
                return None
            items = flows_of(incidents.findings_of(database, number))
        return {"items": items, "total": msgspec.json.decode(document)["flows"]}

    def incident_of(self, alert_id: str) -> int | None:
        with self._database.reading() as database:
            return incidents.incident_of(database, alert_id)

    def headlines(self, grown_since: float, limit: int) -> list[Headline]:
        """Those to notify of: alerts that have not ended, then those that grew since a wall-clock time."""
        columns = ", ".join(Headline._fields)
        with self._database.reading() as database:
            rows = database.execute(
                f"SELECT {columns} FROM alerts INDEXED BY unended_alerts WHERE NOT ended AND NOT history "
                "ORDER BY state != 'open', grew_at DESC LIMIT ?",
                (limit,),
            ).fetchall()
            rows += database.execute(
                f"SELECT {columns} FROM alerts WHERE ended AND NOT history AND grew_at >= ? "
                "ORDER BY grew_at DESC LIMIT ?",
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

    def counts(self, topic: str | None) -> list[dict[str, Any]]:
        """How many there are of each state, severity and review."""
        query = (
            "SELECT state, severity, verdict, sum(count) FROM "
            "(SELECT topic, state, severity, verdict, count(*) AS count FROM alerts GROUP BY 1, 2, 3, 4) "
            "WHERE :topic IS NULL OR topic = :topic GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        )
        with self._database.reading() as database:
            rows = database.execute(query, {"topic": topic})
            return [dict(zip(("state", "severity", "review", "count"), row, strict=True)) for row in rows]

    def silences(self) -> list[Silence]:
        """Those in force, oldest first."""
        return standing(self._state.journal.commands(), Silence, self._clock())

    def reviews(self) -> list[Review]:
        """Those in force, oldest first."""
        return standing(self._state.journal.commands(), Review)

    def review(
        self, alert_ids: Sequence[str], verdict: Verdict, comment: str = "", keep_seconds: float = 30 * 86_400
    ) -> None:
        """Give alerts a verdict in place of their earlier ones. An acknowledgement lasts `keep_seconds`."""
        commands: list[Command] = []
        with self.deciding, self._database.reading() as database:
            for number, earlier in self._reviews_of(database, alert_ids).items():
                if not (document := document_of(database, self._inventory.current, number)):
                    continue
                alert = msgspec.json.decode(document)
                held = alert["review"] or {}
                if held.get("verdict") == verdict and comment in ("", held["comment"]):
                    continue
                # An acceptance that the alert has outgrown still covers the behaviour that it was for.
                outgrown = verdict != "confirmed" and held.get("verdict") != "accepted"
                commands += [Undo.of(one) for one in earlier if not (outgrown and isinstance(one, Accept))]
                findings = [] if verdict == "acknowledged" else incidents.findings_of(database, number)
                commands.append(review_of(alert, findings, verdict, comment, self._clock() + keep_seconds))
            self._state.journal.add_command(*commands)
        self.submit()

    def unreview(self, alert_id: str, kind: type[Review] = Review) -> None:
        """Undo an alert's verdicts of a kind, under any of its ids."""
        with self._database.reading() as database:
            earlier = self._reviews_of(database, [alert_id]).values()
        self.submit(*(Undo.of(one) for reviews in earlier for one in reviews if isinstance(one, kind)))

    def submit(self, *commands: Command) -> None:
        """Record commands for every worker and sidecar, and apply them here at once."""
        self._state.journal.add_command(*commands)
        with self._writing():
            pass

    def output_position(self, name: str) -> Position | None:
        """The last change that an output has been given."""
        with self._database.reading() as database:
            rows = database.execute("SELECT updated, id FROM outputs WHERE name = ?", (name,)).fetchall()
        return rows[0] if rows else None

    def set_output_position(self, name: str, position: Position) -> None:
        with self._database.writing() as database:
            database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", (name, *position))

    def close(self) -> None:
        self._database.close()

    def _reviews_of(self, database: Connection, alert_ids: Sequence[str]) -> dict[int, list[Review]]:
        """The verdicts in force, by the incident of each alert that exists."""
        reviews = {review.id: review for review in self.reviews()}
        query = "SELECT id FROM findings JOIN reviews USING (alias) WHERE incident = ?"
        return {
            number: [reviews[one] for (one,) in database.execute(query, (number,)) if one in reviews]
            for alert_id in alert_ids
            if (number := incidents.incident_of(database, alert_id)) is not None
        }

    def _link(self, database: Connection, entries: Sequence[tuple[int, float, Finding | None]]) -> None:
        """Findings of a kind or rule that only a newer release knows are noted, for it to take in."""
        unknown = []
        for sequence, emitted_at, finding in entries:
            if finding and finding.kind in _KINDS and (not finding.episode or finding.episode.rule in _RULES):
                incidents.link(database, finding, emitted_at)
            else:
                unknown.append((sequence,))
        if unknown:
            log.warning("passing over %d findings that only a newer release can read", len(unknown))
            database.executemany("INSERT OR IGNORE INTO passed_over VALUES (?)", unknown)

    def _retry_passed_over(self, database: Connection) -> None:
        sequences = [sequence for (sequence,) in database.execute("SELECT sequence FROM passed_over")]
        database.execute("DELETE FROM passed_over")
        # In place of one that has been pruned comes the next, which does no harm.
        journal = self._state.journal
        self._link(database, [entry for one in sequences for entry in journal.findings_after(one - 1, 1)])

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        """A transaction that begins by applying the commands, so that no alert shows without them."""
        try:
            with self._database.writing() as database:
                commands, now = self._state.journal.commands(), self._clock()
                if self._applied != (commands, self._database.openings) or now >= self._next_expiry:
                    silences = standing(commands, Silence, now)
                    states.apply_silences(database, silences)
                    # An acknowledgement that has expired goes with the next pruning.
                    states.apply_reviews(database, standing(commands, Review))
                    self._applied = commands, self._database.openings
                    self._next_expiry = min((silence.expires for silence in silences), default=math.inf)
                if self._zoned_by is not (inventory := self._inventory.current):
                    for number in assign_zones(database, inventory):
                        states.restate(database, "incident = ?", number)
                    self._zoned_by = inventory
                yield database
                _date_changes(database, self._clock())
        except BaseException:
            self._applied = self._zoned_by = None  # it was rolled back
            raise


def _date_changes(database: Connection, now: float) -> None:
    """Later than every earlier change even if the clock is set back, so that a poller misses none."""
    if database.execute("SELECT 1 FROM alerts WHERE updated IS NULL LIMIT 1").fetchall():
        database.execute("UPDATE progress SET updated = max(updated + 1, ?)", (math.ceil(1000 * now),))
        database.execute("UPDATE alerts SET updated = (SELECT updated FROM progress) WHERE updated IS NULL")
