import sqlite3
import time

import pytest

from densewatch.errors import NewerStateError, StateError
from densewatch.findings import Finding
from densewatch.pipeline import commands
from densewatch.pipeline.commands import Accept, Relearn, Silence, Undo
from densewatch.state.directory import StateDirectory
from tests.support.streams import write_checkpoint


def checkpoint(offset, revision=0, era=0):
    return {"era": era, "pipeline": {"offset": offset, "revision": revision}}


def finding(number):
    return Finding(f"flows-0-{number}", "flows", 0, number, "outliers", 0.0, 1.0, True, ("key",))


@pytest.fixture
def state(tmp_path):
    return StateDirectory(tmp_path / "state")


def test_a_late_writer_cannot_replace_a_checkpoint_that_has_come_further(state):
    store = state.partition("flows", 0)
    for newest in (checkpoint(100), checkpoint(90, revision=1), checkpoint(0, era=1)):
        for written in (newest, checkpoint(99), checkpoint(5)):
            write_checkpoint(store, written)
        assert store.read_checkpoint() == newest
    assert len(store.checkpoints()) == 2


def test_a_reader_passes_over_a_truncated_checkpoint(state):
    store = state.partition("flows", 0)
    for offset in (9, 10):
        write_checkpoint(store, checkpoint(offset))
    store.checkpoints()[0].write_bytes(b"")
    assert store.read_checkpoint() == checkpoint(9)


@pytest.mark.parametrize("topic", ["..", "../outside", ".hidden", "a/b", "%2E"])
def test_a_topic_name_stays_inside_the_directory(state, topic):
    store = state.partition(topic, 0)
    write_checkpoint(store, checkpoint(1))
    assert store.folder.resolve().parent.parent == (state.root / "topics").resolve()
    assert state.topics() == [topic]


def test_a_directory_belongs_to_the_first_group_that_claims_it(state):
    state.claim("one")
    state.claim("one")
    with pytest.raises(StateError, match="pass --group one"):
        state.claim("two")


def test_a_directory_or_journal_of_a_newer_release_is_refused(state):
    (state.root / "owner.json").write_text('{"version": 99}')
    database = sqlite3.connect(state.root / "journal.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(NewerStateError, match="upgrade"):
        state.claim("one")
    with pytest.raises(NewerStateError, match="upgrade"):
        state.journal.commands()


@pytest.mark.parametrize("spoil", [lambda data: b"", lambda data: data[:9000], lambda data: data[::-1], None])
def test_a_lost_journal_begins_again_and_its_readers_miss_nothing(state, spoil):
    path = state.root / "journal.sqlite"
    state.journal.add_findings(map(finding, range(100)))
    place = state.journal.findings_after(0)[-1][0]
    state.journal.close()
    reader = StateDirectory(state.root).journal
    if spoil:
        path.write_bytes(spoil(path.read_bytes()))
    else:
        path.unlink()
    StateDirectory(state.root).journal.add_findings([finding(100)])
    assert [found.offset for *_, found in reader.findings_after(place)] == [100]
    assert (state.root / "journal.sqlite.damaged").exists() == bool(spoil)


def test_the_journal_keeps_a_finding_once_and_only_the_latest(state):
    journal = state.journal
    journal.add_findings(map(finding, [1, 2, 2, 3, 1]))
    journal.add_dated_findings([(time.time() - 100, finding(4))])
    entries = journal.findings_after(0)
    assert [found.offset for *_, found in entries] == [1, 2, 3, 4]

    journal.prune_findings(most=2, seconds=50)
    journal.add_findings([finding(5)])
    assert [found.offset for *_, found in journal.findings_after(0)] == [2, 3, 5]
    assert [found.offset for *_, found in journal.findings_after(entries[-1][0])] == [5]


def test_the_journal_forgets_spent_commands_but_not_what_keeps_them_ended(state, monkeypatch):
    journal, now = state.journal, time.time()
    expired, deleted, silence = (Silence(expires=now + ahead, port=22) for ahead in (-1, 60, 600))
    undone, acceptance = (Accept(topic="flows", alert_id=name, patterns=()) for name in "ab")
    superseded, relearn, other = (Relearn(topic=topic) for topic in ("flows", "flows", "other"))
    unsilence, unaccept = Undo.of(deleted), Undo.of(undone)
    lasting = {silence, acceptance, relearn, other, unaccept}
    for command in (expired, deleted, undone, superseded, unsilence, *lasting):
        journal.add_command(command)
    for moment, kept in ((now, {*lasting, unsilence}), (now + 61, lasting)):
        journal.prune_commands(moment)
        assert set(journal.commands()) == kept

    monkeypatch.setattr(commands, "KEPT_UNDOINGS", 1)
    journal.add_command(latest := Undo.of(acceptance))
    journal.prune_commands(now + 601)
    assert set(journal.commands()) == {relearn, other, latest}


def test_damage_within_a_value_also_has_the_journal_begun_again(state):
    state.journal.add_findings([finding(1)])
    with sqlite3.connect(state.root / "journal.sqlite") as database:
        database.execute("UPDATE findings SET finding = x'00'")
    with pytest.raises(StateError, match="damaged"):
        state.journal.findings_after(0)
    assert state.journal.findings_after(0) == []
