"""The journal and the alert store across releases, in both directions."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from densewatch.alerts import store as store_module
from densewatch.alerts.store import AlertStore
from densewatch.api.alert_shapes import AlertBody
from densewatch.pipeline.commands import Accept, Silence
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import episode, finding, listed


@pytest.fixture
def old(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "format-1.zip") as released:
        released.extractall(tmp_path / "old", ["journal.sqlite", "alerts.sqlite"])
    return StateDirectory(tmp_path / "old")


def run(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


def layout(path):
    """Each table's and index's columns, and each trigger's text."""
    return {
        name: sql.split() if kind == "trigger" else run(path, f"PRAGMA {kind}_info({name})")
        for kind, name, sql in run(path, "SELECT type, name, sql FROM sqlite_master")
    }


def test_migrated_files_have_the_layout_of_new_ones(old, state, store):
    store.catch_up()
    with closing(AlertStore(old)) as migrated:
        migrated.catch_up()
    for name in ("journal.sqlite", "alerts.sqlite"):
        assert layout(old.root / name) == layout(state.root / name)


def test_alerts_older_than_the_journal_keep_all_they_had_and_gain_the_new_fields(old):
    run(old.root / "journal.sqlite", "DELETE FROM findings")
    rows = run(
        old.root / "alerts.sqlite",
        "SELECT state, grew_at, document FROM alerts JOIN incidents USING (grew_at) WHERE incident = number",
    )
    before = [json.loads(document) | {"state": state} for state, _, document in rows]
    with closing(AlertStore(old, clock=lambda: rows[0][1])) as store:
        store.catch_up()
        after = {alert["id"]: alert for alert in listed(store, rules=["outliers"], updated_since=0)}
        assert len(after) == len(before) > 3
        for alert in before:
            assert alert.items() <= after[alert["id"]].items()
            assert AlertBody.model_validate(after[alert["id"]], extra="forbid").rules == ("outliers",)
            assert store.flows(alert["id"])["items"]
        [accepted] = listed(store, reviews=["accepted"])
        store.unreview(accepted["id"])
        assert "accepted" not in {alert["state"] for alert in listed(store)}
    assert not list(old.root.glob("*.damaged"))


def test_an_acceptance_that_was_undone_before_the_upgrade_does_not_linger(old):
    run(old.root / "journal.sqlite", "DELETE FROM commands")
    with closing(AlertStore(old)) as store:
        store.catch_up()
        assert listed(store, states=["accepted", "silenced"]) == []


@pytest.mark.parametrize(
    ("name", "table"), [("journal", "findings"), ("journal", "commands"), ("alerts", "findings")]
)
def test_a_format_1_process_with_the_file_open_can_read_nothing_that_it_would_call_damage(old, name, table):
    with closing(sqlite3.connect(old.root / f"{name}.sqlite")) as earlier:
        assert earlier.execute(f"SELECT body FROM {table}").fetchall()
        with closing(AlertStore(old)) as store:
            store.catch_up()
        with pytest.raises(sqlite3.OperationalError):  # which it reports, and resets nothing for
            earlier.execute(f"SELECT body FROM {table}")


def test_what_a_newer_release_wrote_is_passed_over_and_kept(state, store, clock):
    journal = state.root / "journal.sqlite"
    state.journal.commands()
    graver = msgspec.to_builtins(episode(host="10.0.0.3"))
    graver["episode"]["severity"] = "fatal"
    findings = [
        msgspec.to_builtins(finding(src="10.0.0.1", kind="prophecy")),
        msgspec.to_builtins(episode(host="10.0.0.2", rule="mining")),
        graver,
        msgspec.to_builtins(finding(src="10.0.0.4")) | {"confidence": 0.5},
    ]
    commands = [
        {"type": "quarantine", "id": "a", "created": 1.0},
        # Without its matcher it would hide everything.
        msgspec.to_builtins(Silence(expires=clock() + 60)) | {"country": "AQ"},
        msgspec.to_builtins(known := Accept(topic="flows", alert_id="x", patterns=()))
        | {"by": "night shift"},
    ]
    for table, entries in (("findings", findings), ("commands", commands)):
        for entry in entries:
            run(
                journal,
                f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)",
                entry["id"],
                clock(),
                json.dumps(entry).encode(),
            )
    store.catch_up()
    store.prune(1e9, 100)
    assert [(alert["src_addr"], alert["state"]) for alert in listed(store)] == [("10.0.0.4", "open")]
    assert (state.journal.commands(), store.rebuilding) == ([known], False)
    assert [json.loads(row) for (row,) in run(journal, "SELECT finding FROM findings")] == json.loads(
        json.dumps(findings)
    )
    assert [json.loads(row)["id"] for (row,) in run(journal, "SELECT command FROM commands")] == [
        c["id"] for c in commands
    ]
    assert not list(state.root.glob("*.damaged"))


def test_a_release_that_knows_more_takes_in_what_was_passed_over(add, state, store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(store_module, "_KINDS", ("outliers",))
        add(finding(kind="surge"), finding(src="10.0.0.6"))
    assert [alert["kind"] for alert in listed(store)] == ["outliers"]
    with closing(AlertStore(state)) as later:
        later.catch_up()
        assert sorted(alert["kind"] for alert in listed(later)) == ["outliers", "surge"]
