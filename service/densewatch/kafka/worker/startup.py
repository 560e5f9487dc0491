"""Connects a worker to Kafka, and runs its helper threads beside it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.checkpoints import CheckpointFinder
from densewatch.kafka.clients import (
    Clients,
)
from densewatch.kafka.mirror import Mirror
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.outbox import Outbox
from densewatch.kafka.topics import KafkaCluster, StateTopics
from densewatch.kafka.worker.consumer import Worker
from densewatch.kafka.worker.recovery import Recovery
from densewatch.kafka.worker.watch import TopicWatch
from densewatch.pipeline.options import StreamOptions
from densewatch.state.directory import StateDirectory


def run_worker(
    kafka: KafkaOptions,
    stream_options: Callable[[str], StreamOptions],
    state: StateDirectory,
    stop: threading.Event,
) -> None:
    """Consume until `stop`, then checkpoint and leave the group."""
    clients, topics = Clients(kafka), StateTopics.of(kafka.group)
    if looped := {kafka.dead_letter_topic, *topics}.intersection(kafka.topic):
        raise SettingsError(f"the worker writes to topic {looped.pop()}, so it cannot also read it")
    state.claim(kafka.group)
    try:
        cluster = KafkaCluster(clients, stop)
    except BrokerError:
        if stop.is_set():
            return
        raise
    watch, mirror = TopicWatch(cluster, kafka.topic), Mirror(clients, cluster, state, models=False)
    if kafka.dead_letter_topic:
        cluster.ensure(kafka.dead_letter_topic)
    watch.refresh()

    # When a helper fails, the worker stops cleanly and the failure is raised here.
    with ThreadPoolExecutor(2, "helper") as threads:
        finished = threading.Event()
        helpers = [threads.submit(mirror.run, finished), threads.submit(watch.run, finished)]

        def stopping() -> bool:
            return stop.is_set() or any(helper.done() for helper in helpers)

        try:
            while not (stopping() or watch.facts):
                state.note_heartbeat()
                if not stop.wait(0.3):
                    with suppress(BrokerError):
                        watch.refresh(1.0)
            with (
                closing(Outbox(clients, topics)) as outbox,
                closing(CheckpointFinder(clients, topics.checkpoints)) as finder,
            ):
                recovery = Recovery(state, stream_options, finder, mirror.has_commands)
                Worker(clients, state, watch, outbox, recovery, stopping).run()
        finally:
            finished.set()
    for helper in helpers:
        helper.result()
