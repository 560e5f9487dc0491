"""Small generated streams, as the messages that a producer would send."""

import json

import numpy as np

from densewatch import archive
from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.encode import json_lines
from densewatch.flows.records import Batch
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import Progress

START = 1_750_000_000.0
SCANNER, SCANNED = "10.9.9.9", "10.0.0.9"


def office(start=START, seconds=1800, rate=4, seed=0):
    flows = normal_traffic(start, seconds, rate, seed)
    return json_lines(Batch(flows, np.arange(len(flows)))).splitlines()


def scan(start, ports=700):
    probe = {"duration": 0, "src_addr": SCANNER, "dst_addr": SCANNED, "src_port": 45000, "proto": "tcp"}
    probe |= {"bytes": 44, "packets": 1, "rev_bytes": 0, "rev_packets": 0, "tcp_flags": 2}
    return [json.dumps(probe | {"time": start + n / 20, "dst_port": n + 1}).encode() for n in range(ports)]


def blobs(centers, count, seed=0):
    """Vector messages around the centres, and the index of each one's centre."""
    random = np.random.default_rng(seed)
    which = random.integers(len(centers), size=count)
    points = np.asarray(centers, float)[which] + random.normal(size=(count, len(centers[0])))
    return [json.dumps(point).encode() for point in points.tolist()], which


def feed(pipeline, messages, batch_size=1000):
    outcomes = []
    for start in range(0, len(messages), batch_size):
        batch = messages[start : start + batch_size]
        outcomes.append(pipeline.consume(batch, pipeline.offset + np.arange(len(batch))))
    return outcomes


def learnt(messages, partition=0, **options):
    pipeline = Pipeline(StreamOptions(**options), "flows", partition)
    feed(pipeline, messages)
    return pipeline


def packed(pipeline):
    return archive.pack(pipeline.state())


def write_checkpoint(store, checkpoint):
    store.write_packed(Progress.of(checkpoint), archive.pack(checkpoint))
