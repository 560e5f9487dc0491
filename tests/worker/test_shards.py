"""The host stage in the worker."""

import itertools

import pytest
from confluent_kafka import TopicPartition

from densewatch.errors import SettingsError, StateError
from densewatch.kafka.topics import StateTopics
from densewatch.kafka.worker import consumer
from densewatch.kafka.worker.block_reader import BlockReader
from densewatch.kafka.worker.task import PartitionTask
from densewatch.pipeline.commands import Accept, Relearn, Undo
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.shard import Shard
from tests.api.service import serving
from tests.api.test_monitoring import totals
from tests.worker.rig import FIRST_ALERTS, Rig, findings_in, incidents_of, traffic

pytestmark = pytest.mark.kafka


def merged_offsets(rig, name):
    return [status.offsets for status in rig.state(name).shard_statuses()]


def test_two_workers_merge_a_topic_with_unused_partitions_and_a_sidecar_elsewhere_reports_it(
    kafka_broker, tmp_path
):
    rig, stream = Rig(kafka_broker, tmp_path, partitions=4), StreamOptions(host_shards=2)
    with rig.working("a", stream) as job, rig.working("b", stream), rig.mirroring("c") as mirror:
        job.until(lambda: all(rig.state(name).statuses() for name in "ab"), "both workers")
        rig.send_these(itertools.islice(traffic(0), FIRST_ALERTS), partitions=(1, 2))
        ends = [len(log) for log in rig.logs]
        mirror.until(lambda: merged_offsets(rig, "c") == [ends, ends], "both shards")
        rig.await_checkpoints("c", mirror)
        assert rig.assert_unbroken("c", mirror, stream)
        with serving(rig.state("c")) as api:
            stages = api.get("/v1/status").json()["host_stages"]
            assert [(one["shard"], one["lag"], one["mirrored"]) for one in stages] == [
                (0, 0, True),
                (1, 0, True),
            ]
            assert all(one["hosts"] and one["home_networks"] for one in stages)
            assert "densewatch_hosts" not in totals(api.get("/metrics").text)  # its own host's sidecar has it


def test_a_backlog_waits_in_kafka_and_gives_the_findings_of_a_run_with_no_broker(
    kafka_broker, tmp_path, monkeypatch
):
    monkeypatch.setattr("densewatch.pipeline.merge._HELD_ROWS", 0)
    monkeypatch.setattr("densewatch.kafka.worker.block_reader._MESSAGES", 1)
    paused, read = set(), BlockReader.read
    monkeypatch.setattr(BlockReader, "read", lambda reader: paused.update(reader._paused) or read(reader))
    rig = Rig(kafka_broker, tmp_path, partitions=3)
    rig.send(2 * FIRST_ALERTS)
    found = [finding for finding in findings_in(rig.work_off()) if finding.episode]
    assert paused
    assert {f.id: f for f in found}.items() >= {f.id: f for f in rig.unbroken()[1] if f.episode}.items()
    assert incidents_of(found)


def test_partitions_take_turns_in_a_backlog_and_lose_nothing_by_it(kafka_broker, tmp_path, monkeypatch):
    for name, value in (("_TICK_SECONDS", 0), ("_ROUND_RECORDS", 1), ("BATCH_MESSAGES", 500)):
        monkeypatch.setattr(consumer, name, value)
    monkeypatch.setattr("densewatch.kafka.worker.turns._TURN_SECONDS", 0)
    small = {"queued.min.messages": 1, "fetch.max.bytes": 1000, "message.max.bytes": 1000}
    monkeypatch.setattr(consumer, "CONSUMER_SETTINGS", consumer.CONSUMER_SETTINGS | small)
    order, decode = [], PartitionTask.decode
    monkeypatch.setattr(
        PartitionTask, "decode", lambda task, *run: order.append(task.place[1]) or decode(task, *run)
    )
    rig = Rig(kafka_broker, tmp_path, partitions=3)
    for partition in range(3):
        rig.send_these(itertools.islice(traffic(partition), 10_000), partitions=[partition])
    rig.work_off()
    assert set(order[: len(order) // 3]) == {0, 1, 2}
    rig.assert_same_models("a")


def test_a_few_large_messages_are_not_taken_for_the_end_of_a_backlog(rig, monkeypatch):
    rounds, read = [], consumer.Worker._read
    monkeypatch.setattr(consumer.Worker, "_read", lambda *call: rounds.append(read(*call)) or rounds[-1])
    monkeypatch.setattr(consumer, "_ENOUGH_RECORDS", 200)
    flows = traffic(0)
    rig.send_these([b"\n".join(itertools.islice(flows, 250)) for _ in range(8)])
    rig.work_off()
    assert {caught_up for count, caught_up in rounds if count} == {False}


def test_a_topic_of_vectors_has_no_host_stage_to_report_or_wait_for(rig, monkeypatch):
    monkeypatch.setattr("densewatch.kafka.worker.shard_task.ShardTask.usual_silence", -60)
    rig.send_these([b"[1.0, 2.0]"] * 100)
    state = rig.work_off()
    assert [(status.hosts, status.stalled) for status in state.shard_statuses()] == [(None, False)]
    with serving(state) as api:
        assert api.get("/v1/status").json()["host_stages"] == []
        assert [one["lag"] for one in api.get("/v1/partitions").json()["items"]] == [0, 0]


def test_commands_reach_the_shard_and_outlast_a_restart(rig):
    rig.send(FIRST_ALERTS)
    findings = [finding for finding in rig.unbroken()[1] if finding.episode]
    acceptance = Accept(
        topic=rig.topic, alert_id="a", patterns=tuple({p for f in findings for p in f.patterns})
    )
    rig.state("a").journal.add_command(acceptance)
    store = rig.work_off().shard(rig.topic, 0)
    assert incidents_of(findings)
    assert not incidents_of(findings) & incidents_of(findings_in(rig.state("a")))

    before = store.progress()
    for command in (Undo.of(acceptance), Relearn(topic=rig.topic)):
        rig.state("a").journal.add_command(command)
    rig.work_off()
    store = rig.work_off("empty").shard(rig.topic, 0)
    assert store.progress().revision > before.revision
    assert Shard.from_state(store.read_checkpoint()["pipeline"]).stage.status().hosts == 0


def test_another_number_of_shards_is_refused_until_the_operator_relearns(rig):
    rig.send(1000)
    state = rig.work_off()
    with pytest.raises(SettingsError, match=r"host_shards is 3.*has 2"):
        rig.work_off(stream=StreamOptions(host_shards=3))
    with pytest.raises(StateError, match=r"learnt with host_shards=1.*state relearn"):
        rig.work_off(stream=StreamOptions(host_shards=2))
    state.journal.add_command(Relearn(topic=rig.topic))
    rig.work_off(stream=StreamOptions(host_shards=2))
    assert [status.shards for status in state.shard_statuses()] == [2, 2]


def test_a_merge_that_waits_shows_as_lag_and_as_a_stall_and_lost_blocks_are_counted(rig, monkeypatch):
    monkeypatch.setattr("densewatch.kafka.worker.shard_task.ShardTask.usual_silence", 0)
    monkeypatch.setattr("densewatch.api.partitions.MERGE_SECONDS", 1)
    rig.send(1000)
    state, flows = rig.work_off(), StateTopics.of(rig.topic).flows
    with monkeypatch.context() as patch, serving(state) as api:
        patch.setattr(BlockReader, "read", lambda _: (0, 0))
        rig.send(1000)
        with rig.working(broker_timeout=1.0) as job:
            job.until(lambda: any(status.stalled for status in state.shard_statuses()), "the stall")
            assert "no flows or markers come" in api.get("/v1/status").json()["problems"][0]
            assert [one["lag"] for one in api.get("/v1/partitions").json()["items"]] == [500, 500]
            sums = totals(api.get("/metrics").text)
            assert (sums["densewatch_stalled"], sums["densewatch_host_lag_messages"]) == (1, 1000)

    (answer,) = rig.admin.delete_records([TopicPartition(flows, 1, -1)]).values()
    answer.result()
    with rig.working() as job:
        job.until(lambda: merged_offsets(rig, "a") == [[1000, 1000]], "the merge to go on")
    assert state.shard_statuses()[0].lost_blocks > 0
