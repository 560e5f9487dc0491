"""The SQLite file in which a sidecar keeps its alerts."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address, ip_network
from pathlib import Path

from densewatch.errors import NewerStateError, StateError

FORMAT_VERSION = 1

# An incident is a group of findings. It has a row in `alerts` once its evidence suffices.
# `grew_at` is wall-clock time; `first_seen` and `last_seen` are stream time. Addresses are 16 bytes.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS progress (only INTEGER PRIMARY KEY, sequence INTEGER NOT NULL);
INSERT OR IGNORE INTO progress VALUES (1, 0);

CREATE TABLE IF NOT EXISTS incidents (
    number INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER, grew_at REAL, changed INTEGER, document BLOB
);
CREATE INDEX IF NOT EXISTS changed_incidents ON incidents (number) WHERE changed;
CREATE INDEX IF NOT EXISTS thin_incidents ON incidents (grew_at) WHERE document IS NULL;

CREATE TABLE IF NOT EXISTS findings (
    alias TEXT UNIQUE, incident INTEGER REFERENCES incidents ON DELETE CASCADE,
    first_seen REAL, flows INTEGER, body BLOB
);
CREATE INDEX IF NOT EXISTS findings_in_order ON findings (incident, first_seen, alias, flows);

CREATE TABLE IF NOT EXISTS spans (
    key TEXT, last_seen REAL, first_seen REAL, incident INTEGER REFERENCES incidents ON DELETE CASCADE,
    PRIMARY KEY (key, last_seen)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS spans_by_incident ON spans (incident);

CREATE TABLE IF NOT EXISTS alerts (
    incident INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    id TEXT, topic TEXT, partition INTEGER, kind TEXT, severity TEXT, state TEXT, ended INTEGER,
    timed INTEGER, first_seen REAL, last_seen REAL, grew_at REAL,
    src_low BLOB, src_high BLOB, dst_low BLOB, dst_high BLOB, port INTEGER
);
CREATE INDEX IF NOT EXISTS alerts_in_order
    ON alerts (topic, state, severity, kind, first_seen, id, last_seen, timed);
CREATE INDEX IF NOT EXISTS alerts_by_length ON alerts (last_seen - first_seen) WHERE timed;
CREATE INDEX IF NOT EXISTS alerts_by_growth ON alerts (grew_at);
CREATE INDEX IF NOT EXISTS unended_alerts ON alerts (topic, timed, last_seen) WHERE NOT ended;

CREATE TABLE IF NOT EXISTS hosts (
    incident INTEGER REFERENCES alerts ON DELETE CASCADE, address BLOB, first_seen REAL, id TEXT,
    PRIMARY KEY (incident, address)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS hosts_by_address ON hosts (address, first_seen, id);

CREATE TABLE IF NOT EXISTS acceptances (id TEXT PRIMARY KEY, alias TEXT, until REAL);
CREATE INDEX IF NOT EXISTS acceptances_by_alias ON acceptances (alias);
CREATE TABLE IF NOT EXISTS silences (
    id TEXT PRIMARY KEY, topic TEXT, kind TEXT, port INTEGER,
    either_low BLOB, either_high BLOB, src_low BLOB, src_high BLOB, dst_low BLOB, dst_high BLOB
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """Safe across threads and processes. Reading never waits for writing."""

    def __init__(self, path: Path) -> None:
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        try:
            self._writer, self._reader = _connect(path), _connect(path)
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise NewerStateError(f"{path} was written by a newer release: upgrade densewatch")
            if version < FORMAT_VERSION:
                self._writer.execute("PRAGMA journal_mode = WAL")
                self._writer.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise StateError(
                f"cannot open {path}: {error}. Check its permissions and the free space; if it is damaged, "
                "move it away and the alerts are rebuilt from the journal"
            ) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._write_lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._read_lock, self._reader:
            self._reader.execute("BEGIN")
            yield self._reader

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()


def packed(address: str) -> bytes:
    """In an order where each network is a range. IPv4 is mapped into ::ffff:0:0/96."""
    return (bytes(10) + b"\xff\xff" + ip_address(address).packed)[-16:]


def bounds(cidr: str | None) -> tuple[bytes, bytes] | tuple[None, None]:
    if cidr is None:
        return None, None
    network = ip_network(cidr, strict=False)
    return packed(str(network.network_address)), packed(str(network.broadcast_address))


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    # What a power cut loses is read from the journal again.
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
    return connection
