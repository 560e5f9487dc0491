"""What the worker does when its state no longer fits, and what it says."""

import shutil
from functools import partial

import pytest

from densewatch import archive
from densewatch.errors import NewerStateError, StateError
from densewatch.kafka.topics import StateTopics
from densewatch.pipeline.commands import Relearn
from densewatch.pipeline.options import StreamOptions
from tests.support.streams import write_checkpoint
from tests.worker.rig import FIRST_ALERTS, Rig, findings_in, until

pytestmark = pytest.mark.kafka


def checkpoints_in(state):
    return {path: path.read_bytes() for path in state.root.rglob("*.checkpoint")}


def is_repaired(state):
    inspections = [store.inspect_checkpoints() for store in state.partitions(*state.topics())]
    return all(checkpoint and not damaged for checkpoint, damaged in inspections)


def test_a_recreated_topic_is_refused_until_the_operator_relearns(rig):
    rig.send(FIRST_ALERTS)
    state = rig.work_off()
    stored, findings, first_log = checkpoints_in(state), findings_in(state), rig.logs[0]
    rig.delete_topic()
    rig.create_topic(1)
    rig.send_these([*first_log, *first_log[-10:]])  # longer than before, so only its id gives it away
    with pytest.raises(StateError, match=r"was recreated.*state relearn"):
        rig.work_off()
    assert checkpoints_in(state) == stored
    assert "was recreated" in state.statuses()[0].problem

    state.journal.add_command(Relearn(topic=rig.topic))
    (status,) = rig.work_off().statuses()
    assert status.tally.accepted + status.tally.rejected == len(rig.logs[0])
    assert status.problem is None
    # The same offsets gave findings again, and none was taken for a duplicate.
    ids = {finding.id for finding in findings_in(state)}
    assert {one for one in ids if not one.endswith("~1")} == {finding.id for finding in findings} != ids


@pytest.mark.parametrize("sidecar_came_first", [False, True])
def test_a_new_directory_learns_a_recreated_topic_afresh_and_kafka_keeps_the_old_model(
    rig, caplog, sidecar_came_first
):
    rig.send(2000)
    rig.work_off()
    checkpoints = StateTopics.of(rig.options.group).checkpoints
    before = rig.read(checkpoints)
    sidecar = "new" if sidecar_came_first else "elsewhere"
    with rig.mirroring(sidecar) as mirror:
        rig.await_checkpoints(sidecar, mirror)
        rig.await_end(sidecar, mirror)
        rig.delete_topic()
        rig.create_topic(1)
        rig.send(500)
        rig.work_off("new")
        rig.await_checkpoints(sidecar, mirror)  # which also says that the second partition is unlisted
        rig.await_end(sidecar, mirror)
    rig.assert_unbroken("new")
    assert "is a new log" in caplog.text
    assert not {m.key() for m in before} & {m.key() for m in rig.read(checkpoints)[len(before) :]}


def test_a_log_cut_short_is_refused_until_the_operator_relearns(rig):
    rig.send(200)
    store = rig.work_off().partition(rig.topic, 0)
    checkpoint = store.read_checkpoint()
    checkpoint["pipeline"]["offset"] = 150  # as if an unclean election had cost the last 50 records read
    write_checkpoint(store, checkpoint)
    refusal = r"lost records that were read, up to offset 150.*state relearn"
    with pytest.raises(StateError, match=refusal), rig.working() as job:
        until(job.future.done, "the worker to stop")
    rig.state("a").journal.add_command(Relearn(topic=rig.topic))
    assert rig.work_off().statuses()[0].tally.accepted == 100


def test_what_the_group_holds_on_another_topic_stays_out_of_a_directory(rig, kafka_broker):
    rig.send(FIRST_ALERTS)
    assert findings_in(rig.work_off())
    other = Rig(kafka_broker, rig.folder, seed=1, group=rig.options.group)
    other.send(FIRST_ALERTS)
    other.work_off("b")
    with other.mirroring("c", topic=(other.topic,)) as job:
        other.await_checkpoints("c", job)
        assert other.assert_unbroken("c", job)
    other.assert_unbroken("b")
    assert other.state("c").topics() == [other.topic]


def test_a_worker_and_a_sidecar_refill_directories_in_which_every_file_is_cut_short(rig):
    rig.send(FIRST_ALERTS)
    rig.work_off()
    for name, start in (("a", rig.working), ("b", rig.mirroring)):
        source = rig.folder / f"{name}-damaged"
        shutil.copytree(rig.folder / "a", source)
        for path in filter(lambda path: path.is_file(), source.rglob("*")):
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with start(source.name) as job:
            rig.await_end(source.name, job)
            job.until(partial(is_repaired, rig.state(source.name)), "whole checkpoints")
            assert rig.assert_unbroken(source.name, job)


def test_a_directory_deleted_under_a_worker_fills_again(rig):
    rig.send(FIRST_ALERTS)
    with rig.working() as job:
        rig.await_checkpoints("a", job)
        (rig.folder / "a").rename(rig.folder / "gone")
        rig.await_checkpoints("a", job)
        assert rig.assert_unbroken("a", job)


def test_a_topic_recreated_under_a_running_worker_stops_it(rig):
    rig.send(1000)

    def recreate_it():
        with rig.working() as job:
            rig.await_end("a", job)
            rig.delete_topic()
            rig.create_topic(2)
            rig.send(3000)
            until(job.future.done, "the worker to stop")

    with pytest.raises(StateError, match="was recreated"):
        recreate_it()


def test_records_lost_to_retention_are_counted_and_the_model_goes_on(rig, caplog):
    rig.send(2000)
    before = rig.work_off().statuses()[0].tally
    rig.send(2000)
    rig.delete_records(0, 1600)
    first, second = rig.work_off().statuses()
    assert (first.lost_offsets, second.lost_offsets) == (600, 0)
    assert first.tally.accepted + first.tally.rejected == before.accepted + before.rejected + 400
    assert f"retention removed offsets 1000 to 1599 of {rig.topic}/0" in caplog.text


def test_a_new_group_starts_at_the_oldest_record_left(rig):
    rig.send(200)
    rig.delete_records(0, 40)
    status = rig.work_off().statuses()[0]
    assert (status.tally.accepted, status.lost_offsets) == (60, 0)


def test_changed_model_settings_are_refused_until_the_operator_relearns(rig):
    rig.send(2000)
    state, changed = rig.work_off(), StreamOptions(model_params={"epsilon": 0.7})
    stored = checkpoints_in(state)
    with pytest.raises(StateError, match=r"was learnt with model_params=\{\}.*state relearn"):
        rig.work_off(stream=changed)
    assert checkpoints_in(state) == stored

    state.journal.add_command(Relearn(topic=rig.topic))
    rig.send(200)
    rig.work_off(stream=changed)
    pipeline = rig.work_off("empty", stream=changed).partition(rig.topic, 0).read_checkpoint()["pipeline"]
    assert (pipeline["offset"], pipeline["options"]["model_params"]) == (1100, {"epsilon": 0.7})


def test_a_checkpoint_of_a_newer_release_is_refused_and_kept(rig, monkeypatch):
    rig.send(200)
    with monkeypatch.context() as future:
        future.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        state = rig.work_off()
    stored = checkpoints_in(state)
    for name, place in (("a", r"\.checkpoint"), ("empty", "in Kafka")):
        with pytest.raises(NewerStateError, match=f"{place}.*upgrade densewatch"):
            rig.work_off(name)
    assert checkpoints_in(state) == stored


def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(rig, caplog):
    for _ in range(2):
        rig.send(1000)
        store = rig.work_off().partition(rig.topic, 0)
    newest = store.checkpoints()[0]
    newest.write_bytes(newest.read_bytes()[:-1])
    # Another group has no copy in Kafka, and no records from before the older checkpoint are left.
    (rig.folder / "a" / "owner.json").unlink()
    rig.delete_records(0, 500)
    rig.work_off(group=f"{rig.topic}-other")
    rig.assert_same_models("a")
    assert newest.with_suffix(".damaged").exists()
    assert "truncated or corrupt" in caplog.text


def test_workers_of_one_group_share_a_directory_and_another_group_is_refused(rig):
    rig.send(FIRST_ALERTS // 2)
    with rig.working() as job, rig.working():
        rig.await_end("a", job)
        rig.send(FIRST_ALERTS // 2)
        with pytest.raises(StateError, match=f"holds the state of consumer group '{rig.topic}'"):
            rig.work_off(group="another")
        rig.await_end("a", job)
    assert rig.assert_unbroken("a")
