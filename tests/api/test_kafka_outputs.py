"""Verdicts, silences and the alerts topic on a real broker, across a restart and an outage."""

import json
import threading
from contextlib import ExitStack, closing, nullcontext

import pytest
from confluent_kafka import TopicPartition

from densewatch.alerts.store import AlertStore
from densewatch.demo.broker import embedded_broker
from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.alerts_topic import AlertsTopic
from densewatch.kafka.clients import Clients
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.pipeline.commands import patterns_in_force
from tests.alerts.examples import eventually, finding
from tests.api.service import serving
from tests.worker.rig import Rig

EVERY = "/v1/alerts?state=open&state=accepted&state=silenced"


def emit(rig, *findings):
    """As a worker does."""
    clients, topics = Clients(rig.options), StateTopics.of(rig.options.group)
    KafkaCluster(clients).ensure_state_topics(topics)
    with closing(Outbox(clients, topics)) as outbox:
        outbox.send_findings(findings)
        assert outbox.confirm(30)


def verdicts(alerts):
    return {a["src_addr"][-1]: (a["state"], a["review"] and a["review"]["verdict"]) for a in alerts}


@pytest.mark.kafka
def test_decisions_survive_a_restart_an_outage_and_a_lost_disk_and_reach_the_alerts_topic(
    managed_broker, tmp_path
):
    rig = Rig(managed_broker.address, tmp_path, partitions=0, broker_timeout=3)
    topic = f"{rig.topic}-alerts"
    emit(rig, *(finding(-host, src=f"10.0.0.{host}") for host in range(4)))

    def sidecar(name, stack):
        stack.enter_context(rig.mirroring(name))
        return stack.enter_context(serving(rig.state(name), rig.options, alerts_topic=topic))

    def published():
        """The last message of each key."""
        partitions = rig.admin.list_topics(timeout=30).topics.get(topic)
        messages = [
            m for number in (partitions.partitions if partitions else ()) for m in rig.read(topic, number)
        ]
        return {message.key().decode(): json.loads(message.value()) for message in messages}

    def current():
        return [e["densewatch"] for e in published().values() if e["event"]["action"] != "superseded"]

    def await_everywhere(expected, *apis):
        eventually(lambda: all(verdicts(api.get(EVERY).json()["items"]) == expected for api in apis), 60)
        eventually(lambda: verdicts(current()) == expected, 60)

    def review(api, host, verdict):
        body = {"verdict": verdict, "comment": "seen"}
        api.post(f"/v1/alerts/{ids[host]}/review", json=body).raise_for_status()

    expected = dict.fromkeys("0123", ("open", None))
    with ExitStack() as lasting:
        far = sidecar("far", lasting)
        with ExitStack() as stack:
            near = sidecar("near", stack)
            await_everywhere(expected, near, far)
            ids = [alert["id"] for alert in near.get(EVERY).json()["items"]]
            review(near, 0, "accepted")
            review(far, 1, "acknowledged")
            silence = near.post("/v1/silences", json={"src_cidr": "10.0.0.2"}).json()
            expected |= {
                "0": ("accepted", "accepted"),
                "1": ("open", "acknowledged"),
                "2": ("silenced", None),
            }
            await_everywhere(expected, near, far)

            managed_broker.stop()
            try:
                review(near, 0, "confirmed")
                near.post("/v1/silences", json={"src_cidr": "10.0.0.3"}).raise_for_status()
                far.delete(f"/v1/silences/{silence['id']}").raise_for_status()
                eventually(
                    lambda: f"delivery to topic {topic} fails" in far.get("/readyz").raise_for_status().text
                )
                stack.close()  # with its commands and its changes unsent
            finally:
                managed_broker.start()
        expected |= {"0": ("open", "confirmed"), "2": ("open", None), "3": ("silenced", None)}
        near = sidecar("near", lasting)
        await_everywhere(expected, near, far)

        emit(rig, finding(-60, src="10.0.0.0"))  # which gives the alert another id
        fresh = sidecar("empty", lasting)
        eventually(lambda: published()[ids[0]]["event"]["action"] == "superseded", 60)
        await_everywhere(expected, near, far, fresh)
        assert list(map(len, patterns_in_force(rig.state("empty").journal.commands(), "flows"))) == [0, 1]
        events = published()
        event = events[events[ids[0]]["densewatch"]["superseded_by"]]
        assert (event["source"], event["destination"]) == ({"ip": "10.0.0.0"}, {"ip": "10.0.9.9", "port": 22})
        assert event["message"] == fresh.get(f"/v1/alerts/{ids[0]}").json()["summary"]
        eventually(lambda: "delivery to topic" not in far.get("/readyz").text)


@pytest.mark.parametrize(
    ("kafka", "message"),
    [({}, "needs --brokers"), ({"brokers": "127.0.0.1:1", "topic": ("out",)}, "of its own")],
)
def test_an_alerts_topic_that_cannot_work_is_refused_at_start(state, kafka, message):
    with closing(AlertStore(state)) as store, pytest.raises(SettingsError, match=message):
        AlertsTopic("out", KafkaOptions(**kafka), store, None)


@pytest.mark.parametrize(
    ("setting", "size", "fits"), [("messages", 1, True), ("kbytes", 8, True), ("kbytes", 1, False)]
)
def test_more_alerts_than_the_producers_queue_holds_are_all_sent_or_the_setting_is_named(
    state, setting, size, fits
):
    state.journal.add_findings(finding(src=f"10.0.0.{host}") for host in range(30))
    with embedded_broker() as brokers, closing(AlertStore(state)) as store:
        store.catch_up()
        kafka = KafkaOptions(brokers=brokers, kafka_setting={f"queue.buffering.max.{setting}": size})
        with closing(AlertsTopic("out", kafka, store, None)) as output:
            with nullcontext() if fits else pytest.raises(BrokerError, match=setting):
                output.deliver(threading.Event())
            assert output.outcomes == {"delivered": fits, "failed": not fits}
        with closing(Clients(kafka).reader({})) as reader:
            ends = [reader.get_watermark_offsets(TopicPartition("out", number))[1] for number in range(4)]
        assert sum(ends) == 30 * fits
