"""The findings and operator commands that workers and sidecars share, in SQLite."""

import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path

import msgspec

from densewatch.detection.findings import Finding
from densewatch.pipeline.commands import Command

_SCHEMA = """
CREATE TABLE IF NOT EXISTS findings (sequence INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS commands (id TEXT PRIMARY KEY, created REAL NOT NULL, body BLOB NOT NULL);
"""


class Journal:
    """Adding an entry twice adds it once. Safe across threads and processes."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.executescript(_SCHEMA)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        rows = [(finding.id, msgspec.json.encode(finding)) for finding in findings]
        with self._lock, self._database:
            self._database.executemany("INSERT OR IGNORE INTO findings (id, body) VALUES (?, ?)", rows)

    def findings_after(self, sequence: int, limit: int = 1000) -> list[tuple[int, Finding]]:
        """Findings in order of arrival, each with the sequence number to continue from."""
        query = "SELECT sequence, body FROM findings WHERE sequence > ? ORDER BY sequence LIMIT ?"
        with self._lock:
            rows = self._database.execute(query, (sequence, limit)).fetchall()
        return [(number, msgspec.json.decode(body, type=Finding)) for number, body in rows]

    def add_command(self, command: Command) -> None:
        row = (command.id, command.created, msgspec.json.encode(command))
        with self._lock, self._database:
            self._database.execute("INSERT OR IGNORE INTO commands VALUES (?, ?, ?)", row)

    def commands(self) -> list[Command]:
        """Every command, oldest first."""
        with self._lock:
            rows = self._database.execute("SELECT body FROM commands ORDER BY created, id").fetchall()
        return [msgspec.json.decode(body, type=Command) for (body,) in rows]

    def close(self) -> None:
        self._database.close()
