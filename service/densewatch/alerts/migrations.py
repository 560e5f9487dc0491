"""Steps that bring an earlier release's alerts.sqlite up to date, in place.

They use only what the file holds, since its alerts may be older than any finding in the journal.
"""

from sqlite3 import Connection

import msgspec

# A format-1 process that has the file open takes a finding that it cannot decode for damage, and would begin
# the file again. With the column renamed, its queries fail first.
_TO_FORMAT_2 = (
    "ALTER TABLE findings RENAME COLUMN body TO finding",
    "ALTER TABLE progress ADD COLUMN updated INTEGER NOT NULL DEFAULT 0",
    *(
        f"ALTER TABLE alerts ADD COLUMN {column}"
        for column in (
            "pause REAL",
            "history INTEGER",
            "rules TEXT",
            "rule_count INTEGER",
            "host_count INTEGER",
            "host_low BLOB",
            "host_high BLOB",
            "zone TEXT",
            "review TEXT",
            "verdict TEXT NOT NULL DEFAULT 'unreviewed'",
            "updated INTEGER",
        )
    ),
    "DROP INDEX alerts_in_order",
    "UPDATE alerts SET pause = CASE WHEN timed THEN 900 ELSE 9000 END, history = 0, "
    "rules = rule_of(kind, src_low IS NOT NULL), "
    "rule_count = 1, host_count = 0, updated = CAST(1000 * grew_at AS INTEGER)",
    "UPDATE progress SET updated = coalesce((SELECT max(updated) FROM alerts), 0)",
    "UPDATE incidents SET document = with_new_fields(document) WHERE document IS NOT NULL",
    "CREATE INDEX alerts_in_order "
    "ON alerts (topic, state, severity, kind, first_seen, id, last_seen, timed, verdict, rules)",
    "CREATE INDEX alerts_to_count ON alerts (topic, state, severity, verdict)",
    "CREATE INDEX alerts_by_update ON alerts (updated, id)",
    "CREATE TRIGGER alert_changed AFTER UPDATE OF state, review, zone ON alerts "
    "WHEN (new.state, new.review, new.zone) IS NOT (old.state, old.review, old.zone) "
    "BEGIN UPDATE alerts SET updated = NULL WHERE incident = new.incident; END",
    "CREATE TABLE subjects ("
    "incident INTEGER REFERENCES alerts ON DELETE CASCADE, address BLOB, zone TEXT, first_seen REAL, "
    "id TEXT, PRIMARY KEY (incident, address)) WITHOUT ROWID",
    "CREATE INDEX subjects_by_address ON subjects (address, zone, first_seen, id)",
    "CREATE INDEX subjects_by_zone ON subjects (zone, first_seen, id)",
    "CREATE TABLE listed_ids (id TEXT PRIMARY KEY, incident INTEGER REFERENCES incidents ON DELETE CASCADE)",
    "CREATE INDEX listed_ids_by_incident ON listed_ids (incident)",
    "INSERT OR IGNORE INTO listed_ids SELECT id, incident FROM alerts",
    "CREATE TABLE passed_over (sequence INTEGER PRIMARY KEY)",
    "CREATE TABLE outputs (name TEXT PRIMARY KEY, updated INTEGER, id TEXT)",
    "CREATE TABLE reviews (id TEXT PRIMARY KEY, alias TEXT, verdict TEXT, until REAL, severity TEXT, "
    "rule_count INTEGER, host_count INTEGER, created REAL, document BLOB)",
    "CREATE INDEX reviews_by_alias ON reviews (alias)",
    # The journal's commands fill `reviews`. Until then these rows say which alerts to look at again.
    "INSERT INTO reviews (id, alias) SELECT 'format 1 ' || id, alias FROM acceptances",
    "DROP TABLE acceptances",
    *(
        f"ALTER TABLE silences ADD COLUMN {column}"
        for column in ("rule TEXT", "zone TEXT", "host_low BLOB", "host_high BLOB")
    ),
)


def _rule_of(kind: str, has_sources: object) -> str:
    return {"new_cluster": "new_traffic", "surge": "flood" if has_sources else "outliers"}.get(
        kind, "outliers"
    )


def _to_format_2(database: Connection) -> None:
    def with_new_fields(document: bytes) -> bytes:
        try:
            fields = msgspec.json.decode(document)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return document  # the damage is dealt with when it is read
        rule = _rule_of(fields["kind"], fields["top_sources"])
        added = {"rule": rule, "rules": [rule], "host": None, "hosts": [], "raised": None}
        return msgspec.json.encode(fields | added | {"gauge": None, "history": False, "pause": 900.0})

    database.create_function("rule_of", 2, _rule_of)
    database.create_function("with_new_fields", 1, with_new_fields)
    for statement in _TO_FORMAT_2:
        database.execute(statement)


MIGRATIONS = (_to_format_2,)
