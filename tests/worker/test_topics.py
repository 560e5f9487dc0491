"""Clusters that allow less than ours, topics that others made, and messages that are too large."""

import os

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from densewatch.errors import SettingsError
from densewatch.findings import Finding, Pattern, Sample
from densewatch.kafka import topics as topics_module
from densewatch.kafka.clients import Clients
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.pipeline.commands import Accept, Undo
from tests.worker.rig import findings_in

pytestmark = pytest.mark.kafka


def create(rig, name, **settings):
    topic = NewTopic(name, 1, config={key.replace("_", "."): str(value) for key, value in settings.items()})
    rig.admin.create_topics([topic])[name].result()


def test_a_setting_that_the_cluster_refuses_is_left_out_and_the_others_stay(rig, monkeypatch):
    monkeypatch.setitem(topics_module._CLEANUP["checkpoints"].preferred, "segment.bytes", 1)
    topics = StateTopics.of(rig.topic)
    KafkaCluster(Clients(rig.options)).ensure_state_topics(topics)
    (answer,) = rig.admin.describe_configs([ConfigResource("topic", topics.checkpoints)]).values()
    settings = {name: entry.value for name, entry in answer.result().items()}
    assert (settings["cleanup.policy"], settings["segment.ms"]) == ("compact", "600000")
    assert settings["segment.bytes"] == str(1 << 30)


@pytest.mark.parametrize(("purpose", "policy"), [("checkpoints", "delete"), ("control", "compact,delete")])
def test_a_topic_that_would_lose_state_is_refused(rig, purpose, policy):
    name = getattr(StateTopics.of(rig.topic), purpose)
    create(rig, name, cleanup_policy=policy)
    with pytest.raises(
        SettingsError, match=f"{name} has cleanup.policy={policy}.*set cleanup.policy=compact"
    ):
        rig.work_off()


def test_a_findings_topic_that_would_grow_for_ever_is_named(rig, caplog):
    topics = StateTopics.of(rig.topic)
    create(rig, topics.findings, cleanup_policy="compact")
    KafkaCluster(Clients(rig.options)).ensure_state_topics(topics)
    assert f"{topics.findings} grows needlessly" in caplog.text


@pytest.mark.parametrize("limit", [None, 100_000])
def test_findings_and_commands_of_any_size_reach_other_hosts_whole(rig, limit, monkeypatch):
    monkeypatch.setattr("densewatch.kafka.mirror._PRUNE_SECONDS", 0)
    clients, topics = Clients(rig.options), StateTopics.of(rig.topic)
    if limit:
        create(rig, topics.control, cleanup_policy="compact", max_message_bytes=limit)
        create(rig, topics.findings, max_message_bytes=limit)
    KafkaCluster(clients).ensure_state_topics(topics)
    noise = os.urandom(1_500_000).hex()
    finding = Finding(
        "big", rig.topic, 0, 0, "outliers", 0, 0, False, (), samples=(Sample(0, 0, {noise: 1}),)
    )
    acceptance = Accept(topic=rig.topic, alert_id="a", patterns=(Pattern(host=noise),))
    outbox = Outbox(clients, topics)
    outbox.send_findings([finding])
    assert outbox.confirm(30)
    here, there = rig.state("here"), rig.state("there")
    here.journal.add_command(acceptance)
    with rig.mirroring("here"), rig.mirroring("there") as job:
        job.until(lambda: findings_in(there) == [finding], "the finding")
        job.until(lambda: there.journal.commands() == [acceptance], "the command")
        here.journal.add_command(Undo.of(acceptance))
        job.until(
            lambda: sum(map(bool, {m.key(): m.value() for m in rig.read(topics.control)}.values())) == 1,
            "tombstones",
        )


def test_a_dead_letter_that_its_topic_refuses_stops_nothing(rig, caplog):
    create(rig, f"{rig.topic}-dead", max_message_bytes=1000)
    rig.send_these([os.urandom(5000).hex().encode()])
    rig.work_off(dead_letter_topic=f"{rig.topic}-dead")
    assert rig.committed_offsets()[0] == 1
    assert "a dead letter is left out" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"delivery.timeout.ms": 120_000, "group.protocol": "CONSUMER"}, {"message.max.bytes": 20_000}],
    ids=str,
)
def test_client_settings_that_can_work_do(rig, settings):
    rig.send(4000)
    rig.work_off(kafka_setting=settings)
    assert rig.committed_offsets() == [2000, 2000]


@pytest.mark.parametrize(
    ("name", "value"),
    [("partition.assignment.strategy", "range"), ("acks", 1), ("enable.idempotence", False)],
)
def test_client_settings_that_cannot_work_are_refused_before_any_record_is_read(rig, name, value):
    rig.send(10)
    with pytest.raises(SettingsError, match=name):
        rig.work_off(kafka_setting={name: value})
    assert not rig.state("a").statuses()
