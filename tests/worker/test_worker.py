import contextlib
import itertools
import os
import time

import pytest
from confluent_kafka import Producer

from densewatch.demo.broker import embedded_broker
from densewatch.errors import BrokerError
from densewatch.kafka.checkpoints import CheckpointFinder, Publisher, Snapshot
from densewatch.kafka.clients import Clients
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.pipeline.commands import Accept, Relearn, Silence, Undo
from densewatch.state.directory import Progress
from tests.worker.rig import FIRST_ALERTS, Rig, traffic, until

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize("offsets_expired", [False, True])
def test_an_empty_disk_takes_over_from_kafka_without_the_old_records(rig, offsets_expired):
    rig.send(FIRST_ALERTS)
    rig.work_off("a")
    assert rig.committed_offsets() == [len(log) for log in rig.logs]
    for partition, log in enumerate(rig.logs):
        rig.delete_records(partition, len(log))
    if offsets_expired:
        rig.admin.delete_consumer_groups([rig.options.group])[rig.options.group].result()
    rig.send(3000)
    with rig.working("b") as job:
        rig.await_checkpoints("b", job)
        assert rig.assert_unbroken("b", job)


def test_a_worker_waits_for_its_topics_and_keeps_them_apart(kafka_broker, tmp_path):
    first = Rig(kafka_broker, tmp_path, partitions=0, seed=1)
    second = Rig(kafka_broker, tmp_path, partitions=0, seed=2, group=first.options.group)
    with first.working(topic=(first.topic, second.topic)) as job:
        job.until((tmp_path / "a" / "heartbeat").exists, "a sign of life")
        assert first.topic not in first.admin.list_topics(timeout=10).topics
        for rig in (first, second):
            rig.create_topic(2)
            rig.send(2000)
        for rig in (first, second):
            rig.await_checkpoints("a", job)
            rig.assert_unbroken("a", job)


def test_the_embedded_broker_serves_a_worker_and_a_mirror(tmp_path):
    with embedded_broker() as address:
        rig = Rig(address, tmp_path)
        rig.send(FIRST_ALERTS)
        rig.work_off("a")
        assert rig.assert_unbroken("a")
        with rig.mirroring("b") as job:
            rig.await_checkpoints("b", job)
            rig.assert_unbroken("b", job)


def test_a_worker_and_a_mirror_outlive_their_broker_and_still_stop_cleanly(tmp_path):
    with contextlib.ExitStack() as jobs:
        with embedded_broker() as address:
            rig = Rig(address, tmp_path, broker_timeout=1.0)
            rig.send(1000)
            worker, mirror = jobs.enter_context(rig.working("a")), jobs.enter_context(rig.mirroring("b"))
            rig.await_end("a", worker)
            rig.send(1000)
            rig.await_end("a", worker)
        heartbeat, outage = tmp_path / "a" / "heartbeat", time.time()
        worker.until(lambda: heartbeat.stat().st_mtime > outage + 1, "a sign of life")
        assert not mirror.future.done()
    rig.assert_same_models("a")


def test_a_sidecar_elsewhere_sees_the_partitions_and_commands_the_worker(rig):
    rig.send(FIRST_ALERTS)
    with rig.working("a") as worker, rig.mirroring("b") as mirror:
        rig.await_checkpoints("b", mirror)
        rig.await_end("b", mirror)
        assert rig.assert_unbroken("b", mirror)
        assert [status.mirrored for name in "ab" for status in rig.state(name).statuses()] == [0, 0, 1, 1]

        commands = [Silence(expires=time.time() + 60, port=22), Relearn(topic=rig.topic)]
        for command in commands:
            rig.state("b").journal.add_command(command)
        stores = rig.state("b").partitions(rig.topic)
        worker.until(lambda: all(store.progress().revision for store in stores), "the relearning")
        assert rig.state("a").journal.commands() == commands
    assert [status.warm_up_progress for status in rig.state("a").statuses()] == [0, 0]


def test_spent_commands_leave_kafka_and_a_host_that_was_away_cannot_bring_them_back(rig, monkeypatch):
    monkeypatch.setattr("densewatch.kafka.mirror._PRUNE_SECONDS", 0)
    here, away = rig.state("here").journal, rig.state("away").journal
    acceptance = Accept(topic=rig.topic, alert_id="a", patterns=())
    deleted, brief = Silence(expires=time.time() + 600, port=1), Silence(expires=time.time() + 2, port=2)
    undoings = [Undo.of(acceptance), Undo.of(deleted)]

    def compacted():
        latest = {m.key().decode(): m.value() for m in rig.read(StateTopics.of(rig.topic).control)}
        return {key for key, value in latest.items() if value}

    for command in (acceptance, deleted, brief):
        here.add_command(command)
        away.add_command(command)
    with rig.mirroring("here") as mirror:
        KafkaCluster(Clients(rig.options)).ensure_state_topics(StateTopics.of(rig.topic))
        mirror.until(lambda: compacted() >= {acceptance.id, deleted.id}, "the commands")
        for undoing in undoings:
            here.add_command(undoing)
        mirror.until(lambda: compacted() == {undoing.id for undoing in undoings}, "the tombstones")
    with rig.mirroring("away") as mirror:
        mirror.until(lambda: set(away.commands()) == set(undoings), "the pruning")
    assert (set(here.commands()), len(compacted())) == (set(undoings), 2)


def test_rejected_records_go_to_the_dead_letter_topic(rig):
    good = list(itertools.islice(traffic(0), 10))
    rig.send_these([*good, b"{not json", *good])
    rig.work_off(dead_letter_topic=f"{rig.topic}-dead")
    (letter,) = rig.read(f"{rig.topic}-dead")
    headers = dict(letter.headers())
    assert letter.value() == b"{not json"
    assert (headers["topic"], headers["partition"], headers["offset"]) == (rig.topic.encode(), b"0", b"5")
    assert rig.state("a").statuses()[0].tally.rejected_by_reason == {headers["reason"].decode(): 1}


def test_a_feed_that_turns_bad_is_reported(rig, caplog):
    rig.send(FIRST_ALERTS)
    with rig.working() as job:
        rig.await_end("a", job)
        assert all(status.recent_rejected_share < 0.01 for status in rig.state("a").statuses())
        rig.send_these([b"{not json"] * 12_000)
        rig.await_end("a", job)
    assert all(status.recent_rejected_share > 0.5 for status in rig.state("a").statuses())
    assert f"most records of {rig.topic} are rejected" in caplog.text


def test_a_disk_problem_is_reported_only_while_it_lasts(rig):
    store = rig.state("a").partition(rig.topic, 0)
    store.folder.mkdir(parents=True)
    (store.folder / "history").touch()  # in the way of a folder
    rig.send(4000)
    with rig.working() as job:
        job.until(lambda: (s := store.read_status()) and "history" in (s.problem or ""), "the problem")
        (store.folder / "history").unlink()
        job.until(lambda: store.read_status().problem is None, "its end")


def test_transaction_markers_are_neither_lag_nor_loss_and_aborted_records_do_not_count(rig):
    producer = Producer(rig.connection | {"transactional.id": rig.topic})
    producer.init_transactions(30)
    for end in (producer.commit_transaction, producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        for value in itertools.islice(traffic(0), 10):
            producer.produce(rig.topic, value, partition=0)
        producer.flush(30)
        end(30)
    with rig.working() as job:
        store = rig.state("a").partition(rig.topic, 0)
        status = job.until(
            lambda: (s := store.read_status()) and s.offset == s.end_offset == 32 and s, "no lag"
        )
    assert (status.tally.accepted, status.lost_offsets) == (20, 0)


def test_a_large_checkpoint_travels_whole_and_a_former_member_cannot_replace_it(rig):
    clients, topics, place = Clients(rig.options), StateTopics.of(rig.options.group), (rig.topic, 0)
    KafkaCluster(clients).ensure_state_topics(topics)

    def joined():
        consumer = clients.consumer({})
        consumer.subscribe([rig.topic])
        until(lambda: consumer.poll(0.1) or consumer.assignment(), "an assignment")
        return consumer

    former = joined()
    stale_membership = former.consumer_group_metadata()
    former.close()
    owner, large = joined(), Snapshot(place, Progress(0, 0, 7), os.urandom(20 << 20))
    publisher = Publisher(clients, topics.checkpoints)
    publisher.start([large], owner.consumer_group_metadata(), {})
    publisher.finish()
    publisher.start([Snapshot(place, Progress(0, 0, 9), b"x")], stale_membership, {})
    with pytest.raises(BrokerError, match=r"(?i)member|generation"):
        publisher.finish()
    owner.close()

    finder = CheckpointFinder(clients, topics.checkpoints)
    found, notes = finder.newer_than({place: None})
    finder.close()
    assert notes[place].progress == large.progress
    assert [snapshot == large for snapshot in found] == [True]
    assert len(rig.read(topics.checkpoints)) == 40
