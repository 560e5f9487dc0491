"""The SQLite file in which a sidecar keeps its alerts."""

import sqlite3
from contextlib import AbstractContextManager
from ipaddress import ip_address, ip_network
from pathlib import Path

from densewatch.alerts.migrations import MIGRATIONS
from densewatch.flows.addresses import address_text
from densewatch.state.sqlite import Connection, DatabaseLayout

FORMAT_VERSION = 1 + len(MIGRATIONS)

# An incident is a group of findings. It has a row in `alerts` once its evidence suffices.
# `grew_at` is wall-clock time; `first_seen` and `last_seen` are stream time. Addresses are 16 bytes.
# `updated` is wall-clock milliseconds that rise with each transaction; null until the one under way ends.
# `hosts` holds an alert's top addresses, and `subjects` the home hosts that it is about.
_SCHEMA = """
CREATE TABLE progress (
    only INTEGER PRIMARY KEY, sequence INTEGER NOT NULL, updated INTEGER NOT NULL DEFAULT 0
);
INSERT INTO progress VALUES (1, 0, 0);
CREATE TABLE passed_over (sequence INTEGER PRIMARY KEY);
CREATE TABLE outputs (name TEXT PRIMARY KEY, updated INTEGER, id TEXT);

CREATE TABLE incidents (
    number INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER, grew_at REAL, changed INTEGER, document BLOB
);
CREATE INDEX changed_incidents ON incidents (number) WHERE changed;
CREATE INDEX thin_incidents ON incidents (grew_at) WHERE document IS NULL;

CREATE TABLE findings (
    alias TEXT UNIQUE, incident INTEGER REFERENCES incidents ON DELETE CASCADE,
    first_seen REAL, flows INTEGER, finding BLOB
);
CREATE INDEX findings_in_order ON findings (incident, first_seen, alias, flows);

CREATE TABLE spans (
    key TEXT, last_seen REAL, first_seen REAL, incident INTEGER REFERENCES incidents ON DELETE CASCADE,
    PRIMARY KEY (key, last_seen)
) WITHOUT ROWID;
CREATE INDEX spans_by_incident ON spans (incident);

CREATE TABLE alerts (
    incident INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    id TEXT, topic TEXT, partition INTEGER, kind TEXT, severity TEXT, state TEXT, ended INTEGER,
    timed INTEGER, first_seen REAL, last_seen REAL, grew_at REAL,
    src_low BLOB, src_high BLOB, dst_low BLOB, dst_high BLOB, port INTEGER,
    pause REAL, history INTEGER, rules TEXT, rule_count INTEGER, host_count INTEGER,
    host_low BLOB, host_high BLOB, zone TEXT,
    review TEXT, verdict TEXT NOT NULL DEFAULT 'unreviewed', updated INTEGER
);
CREATE INDEX alerts_in_order
    ON alerts (topic, state, severity, kind, first_seen, id, last_seen, timed, verdict, rules);
CREATE INDEX alerts_to_count ON alerts (topic, state, severity, verdict);
CREATE INDEX alerts_by_update ON alerts (updated, id);
CREATE INDEX alerts_by_length ON alerts (last_seen - first_seen) WHERE timed;
CREATE INDEX alerts_by_growth ON alerts (grew_at);
CREATE INDEX unended_alerts ON alerts (topic, timed, last_seen) WHERE NOT ended;
CREATE TRIGGER alert_changed AFTER UPDATE OF state, review, zone ON alerts
    WHEN (new.state, new.review, new.zone) IS NOT (old.state, old.review, old.zone)
    BEGIN UPDATE alerts SET updated = NULL WHERE incident = new.incident; END;

CREATE TABLE listed_ids (id TEXT PRIMARY KEY, incident INTEGER REFERENCES incidents ON DELETE CASCADE);
CREATE INDEX listed_ids_by_incident ON listed_ids (incident);

CREATE TABLE hosts (
    incident INTEGER REFERENCES alerts ON DELETE CASCADE, address BLOB, first_seen REAL, id TEXT,
    PRIMARY KEY (incident, address)
) WITHOUT ROWID;
CREATE INDEX hosts_by_address ON hosts (address, first_seen, id);

CREATE TABLE subjects (
    incident INTEGER REFERENCES alerts ON DELETE CASCADE, address BLOB, zone TEXT, first_seen REAL, id TEXT,
    PRIMARY KEY (incident, address)
) WITHOUT ROWID;
CREATE INDEX subjects_by_address ON subjects (address, zone, first_seen, id);
CREATE INDEX subjects_by_zone ON subjects (zone, first_seen, id);

CREATE TABLE reviews (
    id TEXT PRIMARY KEY, alias TEXT, verdict TEXT, until REAL, severity TEXT,
    rule_count INTEGER, host_count INTEGER, created REAL, document BLOB
);
CREATE INDEX reviews_by_alias ON reviews (alias);
CREATE TABLE silences (
    id TEXT PRIMARY KEY, topic TEXT, kind TEXT, port INTEGER,
    either_low BLOB, either_high BLOB, src_low BLOB, src_high BLOB, dst_low BLOB, dst_high BLOB,
    rule TEXT, zone TEXT, host_low BLOB, host_high BLOB
)
"""
# The file may be too large to check at each start, so damage is found when it is read.
_LAYOUT = DatabaseLayout(
    FORMAT_VERSION, lambda: _SCHEMA, source="the journal", busy_seconds=30.0, migrations=MIGRATIONS
)


class Database:
    """Safe across threads and processes. Reading never waits for writing."""

    def __init__(self, path: Path) -> None:
        self._writer, self._reader = Connection(path, _LAYOUT), Connection(path, _LAYOUT)

    @property
    def openings(self) -> int:
        """Rises when the file may have been begun again."""
        return self._writer.openings + self._reader.openings

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._writer.transaction("BEGIN IMMEDIATE")

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._reader.transaction("BEGIN")

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def packed(address: str) -> bytes:
    """In an order where each network is a range. IPv4 is mapped into ::ffff:0:0/96."""
    return (bytes(10) + b"\xff\xff" + ip_address(address).packed)[-16:]


def unpacked(address: bytes) -> str | None:
    return address_text(int.from_bytes(address[:8]), int.from_bytes(address[8:]))


def bounds(cidr: str | None) -> tuple[bytes, bytes] | tuple[None, None]:
    if cidr is None:
        return None, None
    network = ip_network(cidr, strict=False)
    return packed(str(network.network_address)), packed(str(network.broadcast_address))
