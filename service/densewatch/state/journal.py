"""The findings and operator commands that workers and sidecars share, in SQLite."""

import logging
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from densewatch.findings import Finding
from densewatch.pipeline.commands import Command, spent
from densewatch.state.sqlite import Connection, DatabaseLayout

log = logging.getLogger(__name__)

SCHEMA_VERSION = 2
KEPT_FINDINGS, KEPT_SECONDS = 200_000, 30 * 86_400
# AUTOINCREMENT never reuses a sequence number, so a reader's place stays valid after pruning. The numbers
# start at the time in microseconds, so it also stays valid when a lost journal is begun again.
_SCHEMA = """
CREATE TABLE findings (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE, emitted REAL NOT NULL, finding BLOB NOT NULL
);
CREATE INDEX findings_by_age ON findings (emitted);
CREATE TABLE commands (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE, created REAL NOT NULL, command BLOB NOT NULL
);
CREATE TABLE positions (source TEXT PRIMARY KEY, next INTEGER NOT NULL);
INSERT INTO sqlite_sequence VALUES ('findings', {microseconds}), ('commands', {microseconds})
"""


def _to_format_2(database: sqlite3.Connection) -> None:
    """Only names change.

    A format-1 process that has the file open takes an entry that it cannot decode for damage, and would begin
    the file again. Now its queries fail first.
    """
    database.execute("ALTER TABLE findings RENAME COLUMN body TO finding")
    database.execute("ALTER TABLE commands RENAME COLUMN body TO command")


_LAYOUT = DatabaseLayout(
    SCHEMA_VERSION,
    lambda: _SCHEMA.format(microseconds=time.time_ns() // 1000),
    source="Kafka",
    busy_seconds=5.0,
    check="PRAGMA quick_check(1)",
    migrations=(_to_format_2,),
)


class Journal:
    """Adding an entry twice adds it once. Safe across threads and processes. Failures are StateErrors.

    A file that is damaged or deleted is begun again, for a mirror to fill from Kafka. Entries that only a
    newer release can read are no damage: they are passed over, and kept.
    """

    def __init__(self, path: Path) -> None:
        self._connection = Connection(path, _LAYOUT)
        self._transaction = self._connection.transaction
        self._commands: list[Command] = []
        self._commands_version = (0, None)

    @property
    def openings(self) -> int:
        return self._connection.openings

    def add_findings(self, findings: Iterable[Finding]) -> None:
        now = time.time()
        self.add_dated_findings((now, finding) for finding in findings)

    def add_dated_findings(self, findings: Iterable[tuple[float, Finding]]) -> None:
        """Each with the wall-clock time at which a worker emitted it."""
        rows = [(finding.id, emitted, msgspec.json.encode(finding)) for emitted, finding in findings]
        with self._transaction() as database:
            database.executemany(
                "INSERT OR IGNORE INTO findings (id, emitted, finding) VALUES (?, ?, ?)", rows
            )

    def findings_after(self, sequence: int, limit: int = 1000) -> list[tuple[int, float, Finding | None]]:
        """In order of arrival: the sequence number to continue from, the time of emission, the finding.

        None stands for a finding that this release cannot read.
        """
        query = "SELECT sequence, emitted, finding FROM findings WHERE sequence > ? ORDER BY sequence LIMIT ?"
        with self._transaction() as database:
            rows = database.execute(query, (sequence, limit)).fetchall()
            return [(number, at, _decoded(body, Finding)) for number, at, body in rows]

    def prune_findings(self, most: int = KEPT_FINDINGS, seconds: float = KEPT_SECONDS) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM findings WHERE emitted < ?", (time.time() - seconds,))
            database.execute(
                "DELETE FROM findings WHERE sequence <= "
                "(SELECT sequence FROM findings ORDER BY sequence DESC LIMIT 1 OFFSET ?)",
                (most,),
            )

    def add_command(self, *commands: Command) -> None:
        """All of them or none."""
        rows = [(command.id, command.created, msgspec.json.encode(command)) for command in commands]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO commands VALUES (NULL, ?, ?, ?)", rows)

    def commands(self) -> list[Command]:
        """Oldest first. It costs little while they stay the same."""
        with self._transaction("BEGIN") as database:
            version = database.execute(
                "SELECT (SELECT count(*) FROM commands), (SELECT max(sequence) FROM commands)"
            ).fetchone()
            if version != self._commands_version:
                rows = database.execute("SELECT command FROM commands ORDER BY created, id").fetchall()
                self._commands = [command for (body,) in rows if (command := _decoded(body, Command))]
                if unknown := len(rows) - len(self._commands):
                    log.warning("passing over %d commands that only a newer release can read", unknown)
                self._commands_version = version
            return list(self._commands)

    def prune_commands(self, now: float) -> None:
        if expired := spent(self.commands(), now):
            with self._transaction() as database:
                database.executemany("DELETE FROM commands WHERE id = ?", [(one,) for one in expired])

    def position(self, source: str) -> int:
        """How far the findings of a Kafka topic have been copied in."""
        with self._transaction() as database:
            row = database.execute("SELECT next FROM positions WHERE source = ?", (source,)).fetchone()
        return int(row[0]) if row else 0

    def set_position(self, source: str, offset: int) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (source, offset))

    def close(self) -> None:
        self._connection.close()


def _decoded(body: bytes, shape: Any) -> Any:
    """None for JSON of another shape. What is not JSON raises, as damage."""
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError:
        msgspec.json.decode(body, type=msgspec.Raw)
        return None
