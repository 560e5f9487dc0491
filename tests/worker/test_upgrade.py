"""What release 0.1.0 left in Kafka opens whole on an empty disk.

The recording holds the last message of each key in that release's four topics, and the group's offsets. Its
worker had read 22,000 generated flows, after which one alert was accepted and a silence was made.
"""

import lzma
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from confluent_kafka import TopicPartition

from densewatch.alerts.store import AlertStore
from densewatch.kafka.clients import Clients
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.pipeline.partition import Pipeline
from tests.worker.rig import Rig, findings_in

pytestmark = pytest.mark.kafka
RECORDING = Path(__file__).parents[1] / "fixtures" / "kafka-format-1.msgpack.xz"


def played_back(broker, folder, recording, monkeypatch):
    rig, topic = Rig(broker, folder, partitions=0), recording["topic"]
    rig.topic, rig.options = topic, rig.options.model_copy(update={"topic": (topic,)})
    rig.create_topic(len(recording["offsets"]))
    rig.send_these([b"read before the upgrade"] * sum(offset for offset, _ in recording["offsets"]))
    describe = KafkaCluster.describe

    def with_the_recorded_id(*arguments):  # a topic's id cannot be chosen
        found = describe(*arguments)
        return found | ({topic: found[topic]._replace(id=recording["topic_id"])} if topic in found else {})

    monkeypatch.setattr(KafkaCluster, "describe", with_the_recorded_id)
    clients, topics = Clients(rig.options), StateTopics.of(rig.options.group)
    KafkaCluster(clients).ensure_state_topics(topics)
    for purpose, messages in recording["messages"].items():
        for message in messages:
            headers = [tuple(header) for header in message["headers"]]
            rig.producer.produce(
                getattr(topics, purpose), message["value"], message["key"], 0, headers=headers
            )
    assert rig.producer.flush(30) == 0
    with closing(clients.reader({})) as consumer:
        offsets = [  # with each note pointing to the start of the shortened topic
            TopicPartition(topic, partition, offset, f"0 {note.split()[1]}")
            for partition, (offset, note) in enumerate(recording["offsets"])
        ]
        consumer.commit(offsets=offsets, asynchronous=False)
    return rig


def contents(state, topic):
    pipelines = [
        Pipeline.from_state(store.read_checkpoint()["pipeline"]) for store in state.partitions(topic)
    ]
    with closing(AlertStore(state)) as store:
        store.catch_up()
        alerts = [[a["id"], a["state"] == "accepted", a["flows"], a["src_addr"]] for a in store.documents()]
    partitions = [
        {
            "accepted": pipeline.tally.accepted,
            "acceptances": pipeline.acceptances,
            "micro_clusters": pipeline.frame().micro.ids.tolist(),
            "clusters": sorted(pipeline.stages.learner.tracker.births),
        }
        for pipeline in pipelines
    ]
    return {
        "partitions": partitions,
        "findings": [finding.id for finding in findings_in(state)],
        "alerts": sorted(alerts),
        "commands": [command.id for command in state.journal.commands()],
    }


def test_a_sidecar_and_a_worker_take_over_everything_and_the_stream_goes_on(
    managed_broker, tmp_path, monkeypatch
):
    recording = msgspec.msgpack.decode(lzma.decompress(RECORDING.read_bytes()))
    rig, expected = (
        played_back(managed_broker.address, tmp_path, recording, monkeypatch),
        recording["expected"],
    )

    def await_all(name, job):
        rig.await_checkpoints(name, job)
        journal = rig.state(name).journal
        job.until(
            lambda: (
                len(findings_in(rig.state(name))) == len(expected["findings"])
                and len(journal.commands()) == 2
            ),
            "the journal",
        )
        assert contents(rig.state(name), rig.topic) == expected

    with rig.mirroring("sidecar") as job:
        await_all("sidecar", job)
    with rig.working("worker") as job:
        await_all("worker", job)
        rig.send(900)
        rig.await_end("worker", job)
    state = rig.work_off("another")
    before = sum(partition["accepted"] for partition in expected["partitions"])
    assert sum(status.tally.accepted for status in state.statuses()) == before + 900
    assert state.shard_statuses()[0].hosts.hosts > 0
