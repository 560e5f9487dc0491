"""State of other releases: older is migrated, unknown is passed over, and newer stops us unharmed."""

import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import NewerStateError, StateError
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.pipeline.shard import Shard
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.sqlite import Connection, DatabaseLayout
from densewatch.versions import Format
from tests.support.streams import START, feed, office


@pytest.fixture(scope="module")
def packed():
    pipeline = Pipeline(StreamOptions(), "flows", 0)
    feed(pipeline, office(seconds=700, rate=3))
    return archive.pack(pipeline.state())


def components(state):
    if isinstance(state, dict):
        if "version" in state:
            yield state
        for part in state.values():
            yield from components(part)


def test_steps_run_in_order_from_the_stored_version():
    stored = Format("letters", lambda s: {"text": s["text"] + "b"}, lambda s: {"text": s["text"] + "c"})
    for state in ({"text": "a"}, {"text": "ab", "version": 2}, stored.stamp({"text": "abc"})):
        assert stored.upgrade(state) == {"text": "abc"}


def assert_each_newer_component_is_refused(stage, state, least):
    parts = list(components(state))
    assert len(parts) >= least
    for part in parts:
        part["version"] += 1
        with pytest.raises(NewerStateError, match="upgrade densewatch"):
            stage.from_state(state)
        part["version"] -= 1


def test_each_newer_component_is_refused_as_newer(packed):
    assert_each_newer_component_is_refused(Pipeline, archive.unpack(packed), least=6)


def test_the_host_stage_refuses_newer_components_and_passes_over_unknown_ones():
    topic, messages = TopicPipeline(StreamOptions(), "flows"), office(seconds=700, rate=3)
    topic.consume(0, messages, np.arange(len(messages)))
    packed = archive.pack(topic.shards[0].state())
    state = archive.unpack(packed)
    assert_each_newer_component_is_refused(Shard, state, least=4)
    for part in (*components(state), state["options"]):
        part["from_a_later_release"] = 1
    assert archive.pack(Shard.from_state(state).state()) == packed


def test_unknown_settings_and_fields_are_passed_over(packed):
    state = archive.unpack(packed)
    for part in (*components(state), state["options"], state["stages"]["learner"]["model"]["params"]):
        part["from_a_later_release"] = 1
    assert archive.pack(Pipeline.from_state(state).state()) == packed


def test_an_unknown_value_of_a_setting_is_refused_by_name(packed):
    state = archive.unpack(packed)
    state["options"]["model"] = "birch"
    with pytest.raises(NewerStateError, match="model='birch'"):
        Pipeline.from_state(state)


@pytest.mark.parametrize("missing", ["tally", "clock", "decoder", "detector", "learner"])
def test_a_missing_component_starts_fresh(packed, missing):
    state = archive.unpack(packed)
    del (state if missing in state else state["stages"])[missing]
    pipeline = Pipeline.from_state(state)
    feed(pipeline, office(START + 700, 100, rate=3))
    assert (pipeline.stages.learner.model.n_seen_ > 2000) == (missing != "learner")
    assert pipeline.stages.detector.warm_up().done == (missing != "detector")


FIRST = DatabaseLayout(1, lambda: "CREATE TABLE t (a); INSERT INTO t VALUES (7)", "nothing", 1.0)


def second(*statements):
    return FIRST._replace(version=2, migrations=(lambda db: [db.execute(s) for s in statements],))


def test_a_database_is_migrated_once_and_wholly_or_not_at_all(tmp_path):
    path, add = tmp_path / "file.sqlite", "ALTER TABLE t ADD b DEFAULT 8"
    Connection(path, FIRST).close()
    with pytest.raises(StateError), Connection(path, second(add, "DROP TABLE absent")).transaction():
        pass
    for _ in range(2):
        with closing(Connection(path, second(add))) as connection, connection.transaction() as database:
            assert database.execute("SELECT * FROM t").fetchall() == [(7, 8)]


def test_a_database_upgraded_under_a_running_process_is_not_taken_for_damaged(tmp_path):
    path = tmp_path / "file.sqlite"
    with closing(Connection(path, FIRST)) as old:
        Connection(path, second("UPDATE t SET a = 'seven'")).close()
        for _ in range(2):
            with pytest.raises(NewerStateError), old.transaction() as database:
                msgspec.convert(database.execute("SELECT a FROM t").fetchone(), tuple[int])
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT a FROM t").fetchall() == [("seven",)]


def test_an_old_sqlite_is_refused_by_name_and_no_file_is_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.7.17")
    with pytest.raises(StateError, match=r"SQLite 3\.7\.17"):
        Connection(tmp_path / "file.sqlite", FIRST)
    assert not list(tmp_path.iterdir())
