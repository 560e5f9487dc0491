"""A topic of its own on a real broker, ways to work on it, and the unbroken run to compare with."""

import contextlib
import itertools
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from densewatch import archive
from densewatch.alerts import grouping
from densewatch.feeds.encode import json_lines
from densewatch.flows.records import Batch
from densewatch.kafka.clients import Clients
from densewatch.kafka.mirror import run_mirror
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.kafka.worker.startup import run_worker
from densewatch.pipeline.blocks import Block
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.shard import Shard
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.directory import StateDirectory
from tests.support import incidents
from tests.support.office_story import story

PATIENCE = 120  # seconds; long enough for cold kernels on a busy machine
FIRST_ALERTS = 22_000  # messages of `traffic` that take in its first scan


def until(condition, what, check=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        check()
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def traffic(seed):
    """Endless flows with incidents, and a bad record now and then."""
    pieces = (json_lines(Batch(flows, np.arange(len(flows)))).splitlines() for _, flows in story(1.7e9, seed))
    for position, line in enumerate(itertools.chain.from_iterable(pieces), 1):
        yield line[:40] if position % 997 == 0 else line


def findings_in(state):
    return sorted((entry[-1] for entry in state.journal.findings_after(0, 10**6)), key=lambda f: f.id)


def differences(one, other, path=""):
    """The paths at which two states are not the same, bit for bit."""
    if isinstance(one, dict) and isinstance(other, dict) and list(one) == list(other):
        return [found for key in one for found in differences(one[key], other[key], f"{path}/{key}")]
    return [] if archive.pack({"": one}) == archive.pack({"": other}) else [path or "/"]


def alerts_of(findings):
    alerts = filter(None, map(grouping.summarise, incidents.group(findings)))
    return sorted(alerts, key=lambda alert: alert.id)


def as_stored(findings):
    return sorted(
        (msgspec.json.decode(msgspec.json.encode(f), type=type(f)) for f in findings), key=lambda f: f.id
    )


def incidents_of(findings):
    return {(f.episode.rule, f.episode.host) for f in findings if f.episode and f.episode.severity != "info"}


class Rig:
    def __init__(self, address, folder, partitions=2, seed=0, **options):
        self.folder, self.topic = folder, f"flows-{uuid.uuid4().hex[:12]}"
        self.options = KafkaOptions(brokers=address, topic=(self.topic,), group=self.topic).model_copy(
            update=options
        )
        self.connection = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 300}
        self.admin = AdminClient(self.connection)
        self.producer = Producer(self.connection | {"enable.idempotence": True})
        self.logs, self._traffic = [], traffic(seed)
        if partitions:
            self.create_topic(partitions)

    def create_topic(self, partitions):
        count = KafkaCluster(Clients(KafkaOptions(brokers=self.connection["bootstrap.servers"]))).ensure(
            self.topic, partitions
        )
        self.logs = [[] for _ in range(count.partitions)]

    def delete_topic(self):
        self.admin.delete_topics([self.topic])[self.topic].result()
        until(lambda: self.topic not in self.admin.list_topics(timeout=10).topics, "the topic to go")
        self.producer = Producer(self.connection | {"enable.idempotence": True})

    def add_partition(self):
        count = len(self.logs) + 1
        self.admin.create_partitions([NewPartitions(self.topic, count)])[self.topic].result()

        def known():
            return len(self.producer.list_topics(self.topic, 10).topics[self.topic].partitions) == count

        until(known, "the new partition")
        self.logs.append([])

    def delete_records(self, partition, before):
        (answer,) = self.admin.delete_records([TopicPartition(self.topic, partition, before)]).values()
        answer.result()

    def send(self, count):
        self.send_these(itertools.islice(self._traffic, count))

    def send_these(self, values, partitions=()):
        for value, partition in zip(
            values, itertools.cycle(partitions or range(len(self.logs))), strict=False
        ):
            self.producer.produce(self.topic, value, partition=partition)
            self.logs[partition].append(value)
        assert self.producer.flush(PATIENCE) == 0

    def read(self, topic, partition=0):
        """Every committed message of a partition."""
        settings = {"group.id": "reader", "enable.partition.eof": True, "enable.auto.commit": False}
        with contextlib.closing(Consumer(self.connection | settings | {"fetch.wait.max.ms": 10})) as consumer:
            consumer.assign([TopicPartition(topic, partition, 0)])
            return list(itertools.takewhile(lambda m: not m.error(), iter(lambda: consumer.poll(30), None)))

    def committed_offsets(self):
        """-1 where there is none, or where Kafka does not say."""
        # The admin client's call aborts the process if a broker goes down under it (librdkafka issue 3663).
        settings = {"group.id": self.options.group, "isolation.level": "read_uncommitted"}
        places = [TopicPartition(self.topic, number) for number in range(len(self.logs))]
        with (
            contextlib.closing(Consumer(self.connection | settings)) as reader,
            contextlib.suppress(KafkaException),
        ):
            found = {one.partition: max(one.offset, -1) for one in reader.committed(places, timeout=5)}
            return [found[number] for number in range(len(self.logs))]
        return [-1] * len(self.logs)

    def state(self, name):
        return StateDirectory(self.folder / name)

    @contextlib.contextmanager
    def working(self, name="a", stream=None, **options):
        """A worker on a thread, for the length of the block."""
        kafka, state = self.options.model_copy(update=options), self.state(name)
        with _running(
            lambda stop: run_worker(kafka, lambda _: stream or StreamOptions(), state, stop)
        ) as job:
            yield job

    def mirroring(self, name, topic=()):
        kafka = self.options.model_copy(update={"topic": topic})
        return _running(lambda stop: run_mirror(kafka, self.state(name), stop))

    def work_off(self, name="a", stream=None, **options):
        """Run a worker until it has read all there is."""
        with self.working(name, stream, **options) as job:
            self.await_end(name, job, since=time.time())
        return self.state(name)

    def await_end(self, name, job, since=0.0):
        def at_end():
            statuses = [s for s in self.state(name).statuses() if s.updated_at > since]
            return [status.offset for status in statuses] == [len(log) for log in self.logs]

        job.until(at_end, "the end of the log")

    def await_checkpoints(self, name, job):
        def at_end():
            reached = [store.progress() for store in self.state(name).partitions(self.topic)]
            return [progress and progress.offset for progress in reached] == [len(log) for log in self.logs]

        job.until(at_end, "checkpoints at the end of the log")

    def unbroken(self, stream=None):
        """The pipeline and findings of a run that took each log in one piece, with no broker."""
        pipeline, findings = TopicPipeline(stream or StreamOptions(), self.topic, len(self.logs)), []
        for partition, log in enumerate(self.logs):
            findings += pipeline.consume(partition, log, np.arange(len(log))).findings
        return pipeline, as_stored(findings)

    def feed(self, shards, log):
        """Give shards the rest of the internal log. Returns the findings of each."""
        for partition in range(len(self.logs)):
            for message in self.read(StateTopics.of(self.options.group).flows, partition):
                for shard in shards:
                    if message.key() == log and message.offset() >= shard.merge.position(partition):
                        shard.merge.add(partition, Block.unpack(message.value()), message.offset())
        return [as_stored(shard.drain()) for shard in shards]

    def assert_same_models(self, name, stream=None):
        """The directory holds the partitions of an unbroken run. Returns that run and its findings."""
        state, (unbroken, findings) = self.state(name), self.unbroken(stream)
        for store, pipeline in zip(state.partitions(self.topic), unbroken.partitions, strict=True):
            stored, log = store.read_checkpoint()["pipeline"], self.logs[store.partition]
            assert stored["tally"]["accepted"] + stored["tally"]["rejected"] == len(log)
            assert not differences(stored, pipeline.state()), f"partition {store.partition}"
        return unbroken, findings

    def assert_unbroken(self, name, job=None, stream=None):
        """It also holds the shards and findings that follow from the internal log. Returns the alerts."""
        state, (unbroken, findings) = self.state(name), self.assert_same_models(name, stream)
        of_hosts, to_come = self._assert_shards_follow_the_internal_log(state, job, stream or StreamOptions())
        expected = {f.id: f for f in of_hosts + [finding for finding in findings if not finding.episode]}

        def found():
            return {f.id: f for f in to_come + findings_in(state) if f.topic == self.topic}

        if job:  # which may also have come further since
            job.until(lambda: found().keys() >= expected.keys(), "the findings")
        assert {
            key: f for key, f in found().items() if key in expected or not (job and f.episode)
        } == expected
        # The order of a live merge depends on when records came, so only the outcome can be the same.
        assert incidents_of(findings) <= incidents_of(of_hosts) <= incidents_of(findings + unbroken.finish())
        return alerts_of(as_stored(expected.values()))

    def _assert_shards_follow_the_internal_log(self, state, job, stream):
        """Returns the findings of fresh shards, and those of them that the stored ones had yet to make."""
        stores = [state.shard(self.topic, number) for number in range(stream.host_shards)]
        accepted = sum(
            one.read_checkpoint()["pipeline"]["tally"]["accepted"] for one in state.partitions(self.topic)
        )
        if job:
            job.until(lambda: all((p := s.progress()) and p.offset >= accepted for s in stores), "the shards")
        checkpoints = [store.read_checkpoint() for store in stores]
        log = f"{self.topic}/{checkpoints[0]['topic_id'] or ''}".encode()
        stored = [Shard.from_state(checkpoint["pipeline"]) for checkpoint in checkpoints]
        fresh = [Shard(stream, self.topic, number) for number in range(len(stores))]
        findings = self.feed(stored + fresh, log)
        for one, other in zip(stored, fresh, strict=True):
            assert not (paths := differences(one.state(), other.state())), f"shard {one.number}: {paths}"
        era = checkpoints[0]["era"]
        findings = [
            [msgspec.structs.replace(f, id=f"{f.id}~{era}") if era else f for f in some] for some in findings
        ]
        return [[*itertools.chain(*some)] for some in (findings[len(stored) :], findings[: len(stored)])]


class Job:
    def __init__(self, future):
        self.future = future

    def until(self, condition, what):
        """Like `until`, but raises the job's own failure as soon as there is one."""
        return until(condition, what, lambda: self.future.done() and self.future.result())


@contextlib.contextmanager
def _running(function):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(function, stop)
        try:
            yield Job(future)
        finally:
            stop.set()
    future.result()
