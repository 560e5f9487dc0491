"""No wait on Kafka is without end, and progress that stops is seen."""

import threading
import time

import pytest
from confluent_kafka import TopicPartition

from densewatch.kafka.clients import Clients
from densewatch.kafka.worker import consumer
from tests.api.service import serving
from tests.api.test_monitoring import totals

pytestmark = pytest.mark.kafka


@pytest.fixture
def hang(monkeypatch):
    """Makes the named calls of every producer and consumer hang, for as long as they stay in the set."""
    names, over = set(), threading.Event()

    class Hanging:
        def __init__(self, client):
            self._client = client

        def __getattr__(self, name):
            return (lambda *_: over.wait()) if name in names else getattr(self._client, name)

    for kind in ("producer", "consumer"):
        make = getattr(Clients, kind)
        monkeypatch.setattr(Clients, kind, lambda *arguments, make=make: Hanging(make(*arguments)))
    yield names
    over.set()


def await_stall(rig, job, cause):
    state = rig.state("a")
    job.until(lambda: any(s.stalled and cause in s.problem for s in state.statuses()), "the stall")
    beat = (state.root / "heartbeat").stat().st_mtime
    with serving(state) as api:
        status = api.get("/v1/status").json()
        assert status["status"] == "degraded"
        assert any(cause in problem for problem in status["problems"])
        assert totals(api.get("/metrics").text)["densewatch_stalled"] >= 1
    job.until(lambda: any(s.updated_at > beat + 1.5 for s in state.statuses()), "a later report")
    assert (state.root / "heartbeat").stat().st_mtime == beat


def test_a_transaction_that_hangs_shows_is_given_up_and_holds_up_no_exit(rig, hang):
    rig.send(600)
    with rig.working(broker_timeout=1.0) as job:
        job.until(lambda: rig.committed_offsets() == [300, 300], "a commit")
        hang.add("send_offsets_to_transaction")
        rig.send(600)
        await_stall(rig, job, "does not take")
        hang.clear()
        job.until(lambda: rig.committed_offsets() == [600, 600], "the next commit")
        since, heartbeat = time.time(), rig.folder / "a" / "heartbeat"
        job.until(lambda: heartbeat.stat().st_mtime > since, "a sign of life")

        hang.update(("commit_transaction", "close"))
        rig.send(600)
        rig.await_end("a", job)
    rig.assert_unbroken("a")


def test_a_partition_that_is_no_longer_fetched_shows(rig, monkeypatch):
    consumers, on_assign = [], consumer.Worker._on_assign
    monkeypatch.setattr(consumer.Worker, "_on_assign", lambda *a: consumers.append(a[1]) or on_assign(*a))
    rig.send(600)
    with rig.working(broker_timeout=1.0) as job:
        rig.await_end("a", job)
        consumers[0].pause([TopicPartition(rig.topic, 1)])
        rig.send(600)
        await_stall(rig, job, "none arrives")
        consumers[0].resume([TopicPartition(rig.topic, 1)])
        job.until(lambda: not any(s.stalled for s in rig.state("a").statuses()), "its end")


def test_no_counter_falls_after_a_crash_and_a_rebalance_counts_once(rig):
    rig.send(2000)
    state = rig.work_off()
    last = {status.partition: status for status in state.statuses()}
    for store in state.partitions(rig.topic):  # as if it had read on, and died before a checkpoint
        status = last[store.partition]
        status.offset, status.tally.accepted = status.offset + 500, status.tally.accepted + 500
        store.write_status(status)

    with serving(state) as api:

        def counters():
            found = totals(api.get("/metrics").text)
            return {name: n for name, n in found.items() if name.endswith("_total") and "process" not in name}

        before = counters()
        rig.work_off()
        after = counters()
        assert [name for name in before if after[name] < before[name]] == []
        assert (before["densewatch_rebalances_total"], after["densewatch_rebalances_total"]) == (1, 2)
        rig.send(2000)
        rig.work_off()
        assert counters()["densewatch_records_total"] == counters()["densewatch_messages_total"] == 4000
