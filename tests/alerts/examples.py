"""Findings, statuses and a clock for tests of the alert store and the API."""

import itertools
import json
import time

from densewatch.alerts.listing import AlertFilter
from densewatch.findings import Episode, Finding, Gauge, Pattern, Traffic
from densewatch.pipeline.tally import Tally
from densewatch.state.status import Status

START = 1_600_000_000.0  # long ago, as in a replay
_offsets = itertools.count()


class Clock:
    """The wall clock, which a test can push forward."""

    def __init__(self):
        self.ahead = 0.0

    def __call__(self):
        return time.time() + self.ahead


def finding(at=0.0, *, src="10.0.0.5", dst="10.0.9.9", service="tcp/22", length=10.0, flows=30, **fields):
    """`src`, `dst` and `service` are one name, or several that share the flows."""

    def top(names):
        names = [names] if isinstance(names, str) else names
        return tuple((name, flows // len(names)) for name in names)

    offset = next(_offsets)
    defaults = {
        "id": f"finding-{offset}",
        "topic": "flows",
        "partition": 0,
        "offset": offset,
        "kind": "outliers",
        "first_seen": START + at,
        "last_seen": START + at + length,
        "timed": True,
        "keys": (str(src),),
        "flows": flows,
        "patterns": (Pattern(low=(0.0,), high=(float(offset),)),),
        "traffic": Traffic(
            bytes=60 * flows,
            replies=0,
            probes=flows,
            top_clients=top(src),
            top_servers=top(dst),
            top_services=top(service),
            sketch="",
        ),
    }
    return Finding(**defaults | fields)


def episode(
    at=0.0, *, host="10.0.0.5", rule="scan", dst="10.0.9.9", service="tcp/22", flows=30, keys=None, **fields
):
    """A finding of the host stage. One host's findings of one rule are one episode."""
    defaults = {
        "id": f"{host} {rule}",
        "measure": "test",
        "severity": "warning",
        "raised": START + at,
        "pause": 900.0,
        "summary": f"{host} did a {rule}",
        "src_addr": host,
        "dst_addr": dst,
        "bytes": 60 * flows,
        "top_sources": ((host, flows),) if host else (),
        "top_destinations": ((dst, flows),),
        "top_services": ((service, flows),),
        "source_count": 1,
        "destination_count": 1,
        "gauge": Gauge("hosts", "in an hour", 20.0, None, None, ((START + at, 30.0),)),
    }
    return finding(
        at,
        flows=flows,
        keys=keys or (host,),
        traffic=None,
        patterns=(Pattern(rule=rule, host=host),),
        episode=Episode(rule=rule, host=host, flows=flows, **defaults | fields),
    )


def report(state, partition=0, *, at=0.0, topic="flows", **fields):
    """Write what a worker that has read up to `at` would."""
    defaults = {
        "offset": 100,
        "tally": Tally(accepted=100),
        "feed": "native",
        "model": "denstream",
        "stream_time": START + at,
        "warm_up_progress": 1.0,
        "warm_up_waiting_for": None,
        "stage_seconds": {},
        "updated_at": time.time(),
        "last_record_at": time.time(),
    }
    status = Status(topic=topic, partition=partition, **defaults | fields)
    state.partition(topic, partition).write_status(status)


def listed(store, **wanted):
    return [json.loads(document) for document in store.page(AlertFilter(**wanted), 1000).documents]


def eventually(probe, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
    return found
