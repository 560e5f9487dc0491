"""The findings and operator commands that workers and sidecars share, in SQLite."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from densewatch.detection.findings import Finding
from densewatch.errors import NewerStateError, StateError
from densewatch.pipeline.commands import Command

_log = logging.getLogger(__name__)
SCHEMA_VERSION = 1
KEPT_FINDINGS, KEPT_SECONDS = 200_000, 30 * 86_400
_BUSY_SECONDS, _OPENING_SECONDS = 5.0, 60.0
# AUTOINCREMENT never reuses a sequence number, so a reader's place stays valid after pruning. The numbers
# start at the time in microseconds, so it also stays valid when a lost journal is begun again.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS findings (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE, emitted REAL NOT NULL, body BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS findings_by_age ON findings (emitted);
CREATE TABLE IF NOT EXISTS commands (id TEXT PRIMARY KEY, created REAL NOT NULL, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS positions (source TEXT PRIMARY KEY, next INTEGER NOT NULL);
INSERT INTO sqlite_sequence VALUES ('findings', {{microseconds}});
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


class Journal:
    """Adding an entry twice adds it once. Safe across threads and processes. Failures are StateErrors.

    A file that is damaged or deleted is begun again, for a mirror to fill from Kafka.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._file: os.stat_result | None = None  # the one that is open, unless it has proved damaged
        self.reopenings = 0
        with self._explaining():
            self._open()

    def add_findings(self, findings: Iterable[Finding]) -> None:
        now = time.time()
        self.add_dated_findings((now, finding) for finding in findings)

    def add_dated_findings(self, findings: Iterable[tuple[float, Finding]]) -> None:
        """Each with the wall-clock time at which a worker emitted it."""
        rows = [(finding.id, emitted, msgspec.json.encode(finding)) for emitted, finding in findings]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO findings (id, emitted, body) VALUES (?, ?, ?)", rows)

    def findings_after(self, sequence: int, limit: int = 1000) -> list[tuple[int, float, Finding]]:
        """In order of arrival: the sequence number to continue from, the time of emission, the finding."""
        query = "SELECT sequence, emitted, body FROM findings WHERE sequence > ? ORDER BY sequence LIMIT ?"
        with self._transaction() as database:
            rows = database.execute(query, (sequence, limit)).fetchall()
        return [(number, emitted, msgspec.json.decode(body, type=Finding)) for number, emitted, body in rows]

    def prune_findings(self, most: int = KEPT_FINDINGS, seconds: float = KEPT_SECONDS) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM findings WHERE emitted < ?", (time.time() - seconds,))
            database.execute(
                "DELETE FROM findings WHERE sequence <= "
                "(SELECT sequence FROM findings ORDER BY sequence DESC LIMIT 1 OFFSET ?)",
                (most,),
            )

    def add_command(self, command: Command) -> None:
        row = (command.id, command.created, msgspec.json.encode(command))
        with self._transaction() as database:
            database.execute("INSERT OR IGNORE INTO commands VALUES (?, ?, ?)", row)

    def commands(self) -> list[Command]:
        """Every command, oldest first."""
        with self._transaction() as database:
            rows = database.execute("SELECT body FROM commands ORDER BY created, id").fetchall()
        return [msgspec.json.decode(body, type=Command) for (body,) in rows]

    def command_count(self) -> int:
        """Changes whenever `commands` does, and costs far less."""
        with self._transaction() as database:
            return int(database.execute("SELECT count(*) FROM commands").fetchone()[0])

    def position(self, source: str) -> int:
        """How far the findings of a Kafka topic have been copied in."""
        with self._transaction() as database:
            row = database.execute("SELECT next FROM positions WHERE source = ?", (source,)).fetchone()
        return int(row[0]) if row else 0

    def set_position(self, source: str, offset: int) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO positions VALUES (?, ?)", (source, offset))

    def close(self) -> None:
        self._database.close()

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock"), _OPENING_SECONDS):
            if not self._is_whole():
                self._begin_again()
            self._database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
            # A power cut may then cost the last entries, which Kafka gives back.
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._file = self._path.stat()

    def _is_whole(self) -> bool:
        if not self._path.exists() or not self._path.stat().st_size:
            return False
        try:
            with closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > SCHEMA_VERSION:
                    raise NewerStateError(f"{self._path} was written by a newer release: upgrade densewatch")
                return bool(version) and list(database.execute("PRAGMA quick_check(1)")) == [("ok",)]
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            return False

    def _begin_again(self) -> None:
        kept = f"{self._path}.damaged"
        if self._path.exists():
            _log.error("%s is damaged; it is kept as %s, and Kafka fills a new one", self._path, kept)
        for part in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{part}").replace(kept + part)
        with closing(sqlite3.connect(self._path)) as database:
            database.executescript(_SCHEMA.format(microseconds=time.time_ns() // 1000))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining():
            if not (self._file and self._path.exists() and os.path.samestat(self._file, self._path.stat())):
                self._file = None
                self._database.close()
                self._open()
                self.reopenings += 1
            with self._database:
                yield self._database

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StateError(f"cannot use {self._path} ({error}): check its disk and permissions") from error
        except sqlite3.DatabaseError as error:
            self._file = None
            raise StateError(f"{self._path} is damaged ({error}), and will be begun again") from error
