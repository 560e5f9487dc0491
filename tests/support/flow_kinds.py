"""Flows of a chosen kind, and pipelines and views that have taken them."""

from pathlib import Path

import numpy as np

from densewatch.flows.addresses import IPV4_MAPPED
from densewatch.flows.features import ACK, FIN, PSH, SYN, TCP
from densewatch.flows.records import Batch
from densewatch.flows.schema import ABSENT, blank_flows
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.history import History
from densewatch.views.topic import TopicView

MONDAY, HOUR, DAY = 1_750_032_000, 3600, 86_400
NETWORK = IPV4_MAPPED | 10 << 24


def service(port, start, seconds, count, sent=2000, returned=9000, spread=0.6, **fields):
    """Whole two-way TCP conversations, unless `fields` say otherwise. `start` is in seconds from MONDAY."""
    random, flows = np.random.default_rng([int(start), count]), blank_flows(count)
    flows["time"], flows["duration"] = MONDAY + start + np.sort(random.uniform(0, seconds, count)), 0
    flows["src_hi"] = flows["dst_hi"] = 0
    flows["src_lo"], flows["dst_lo"] = NETWORK + random.integers(256, 456, count), NETWORK + 1
    flows["src_port"], flows["dst_port"] = random.integers(40_000, 60_000, count), port
    flows["proto"], flows["tcp_flags"] = TCP, SYN | ACK | PSH | FIN
    for prefix, size in (("", sent), ("rev_", returned)):
        flows[f"{prefix}bytes"] = size * random.lognormal(0, spread, count)
        flows[f"{prefix}packets"] = 5 + flows[f"{prefix}bytes"] // 1400
    for name, values in fields.items():
        flows[name] = values
    return flows


def probes(port, start, seconds, count, **fields):
    silence = {"bytes": 44, "packets": 1, "rev_bytes": 0, "rev_packets": 0, "tcp_flags": SYN}
    return service(port, start, seconds, count, **silence | fields)


def one_way(flows):
    """Each conversation as a request and a reply."""
    requests, replies = flows.copy(), flows.copy()
    for one, other in (
        ("src_lo", "dst_lo"),
        ("src_port", "dst_port"),
        ("bytes", "rev_bytes"),
        ("packets", "rev_packets"),
    ):
        replies[one], replies[other] = flows[other], flows[one]
    both = in_order(requests, replies)
    both["rev_bytes"] = both["rev_packets"] = ABSENT
    return both


def in_order(*parts):
    flows = np.concatenate(parts)
    return flows[np.argsort(flows["time"], kind="stable")]


def taken(flows, pipeline=None, partition=0, **options):
    pipeline = pipeline or Pipeline(StreamOptions(**options), "flows", partition)
    pipeline.process(Batch(flows.copy(), pipeline.tally.accepted + np.arange(len(flows))))
    return pipeline


def dealt(flows, partitions, **options):
    return [taken(flows[number::partitions], partition=number, **options) for number in range(partitions)]


def view_of(*pipelines, names=None):
    by_number = {pipeline.partition: pipeline for pipeline in pipelines}
    return TopicView("flows", by_number, lambda _: History(Path("absent")), names=names)


def by_title(view, **arguments):
    return {cluster.title: cluster for cluster in view.clusters(**arguments).clusters}
