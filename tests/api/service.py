"""A state directory as a worker leaves it, and the API serving it on loopback."""

import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np

from densewatch.api.options import ApiOptions
from densewatch.api.server import serve
from densewatch.demo.incidents import merged, port_scan
from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.encode import json_lines
from densewatch.flows.records import Batch
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.status import Status
from tests.alerts.examples import START, eventually
from tests.support.programs import free_port
from tests.support.streams import write_checkpoint

SCANNER = "10.66.0.5"


def messages_of(flows):
    return json_lines(Batch(flows, np.arange(len(flows)))).splitlines()


def office_with_a_scan():
    scan = port_scan(np.random.default_rng(0), START + 1500, source=SCANNER)
    return messages_of(merged(normal_traffic(START, 1800, 10), scan))


def work_through(state, topic, messages, partitions=1, **settings):
    """Deal the messages to the partitions in turn, and store what their pipelines make of them."""
    stages = TopicPipeline(StreamOptions(**settings), topic, partitions)
    for number, pipeline in enumerate(stages.partitions):
        store, share = state.partition(topic, number), messages[number::partitions]
        outcome = stages.consume(number, share, np.arange(len(share)))
        state.journal.add_findings(outcome.findings)
        for frame in outcome.frames:
            store.history.add(frame)
        write_checkpoint(store, {"pipeline": pipeline.state()})
        status = Status.of(pipeline)
        status.end_offset, status.partition_count = len(share) + 7, partitions
        status.last_record_at = status.checkpointed_at = time.time()
        store.write_status(status)
    state.journal.add_findings(stages.finish())


@contextmanager
def serving(state, kafka=None, **settings):
    options, stop = ApiOptions(port=free_port(), **settings), threading.Event()
    thread = threading.Thread(target=serve, args=(state, options, stop, kafka))
    thread.start()
    try:
        with client_of(options.port, thread.is_alive) as client:
            yield client
    finally:
        stop.set()
        thread.join()


@contextmanager
def client_of(port, alive):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client:

        def answers():
            assert alive()
            try:
                return client.get("/healthz")
            except httpx.TransportError:
                return None

        eventually(answers, 60)
        yield client
