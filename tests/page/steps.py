"""What the tests of the page set up, and do in the browser."""

import json
import time

import numpy as np

from densewatch.analysis.run import analyze_files
from densewatch.findings import Episode, Gauge, Sample
from densewatch.hosts.status import HostStatus
from densewatch.pipeline.options import StreamOptions
from densewatch.state.status import ShardStatus
from tests.alerts.examples import START, eventually, finding

MARKUP = "</script><!--<img src=x onerror=alert(1)>"
V6_CLIENT, V6_SERVER = "2001:db8:85a3:1234:5678:8a2e:370:7334", "2001:db8:ffff:abcd:1111:2222:3333:4444"


def restate(state, topic="office", **fields):
    for store in state.partitions(topic):
        status = store.read_status()
        for name, value in fields.items():
            setattr(status, name, value)
        store.write_status(status)


def keep_alive(state, topic="office"):
    """Its worker seems to have just read a record, for as long as a test lasts."""
    restate(state, topic, updated_at=time.time() + 3600, last_record_at=time.time() + 3600)


def report_hosts(state, age=-3600, **fields):
    """Write what the host stage of a worker would."""
    hosts = HostStatus(**{"stream_time": START + 1800, "hosts": 12, "home_networks": ["10.0.0.0/8"]} | fields)
    status = ShardStatus(
        topic="office",
        shard=0,
        shards=1,
        hosts=hosts,
        offsets=[100],
        merged_until=None,
        updated_at=time.time() - age,
    )
    state.shard("office", 0).write_status(status)


def scan(host="10.7.0.1", target="10.9.0.9", *, at=1700.0, flows=30, severity="critical", topic="office"):
    """A finding of the host stage. Another for the same host makes its alert grow."""
    flow = {"src_addr": host, "dst_addr": target, "src_port": 50_000, "proto": 6, "bytes": 60, "packets": 1}
    episode = Episode(
        id=f"scan {host}",
        rule="scan",
        measure="ports",
        host=host,
        severity=severity,
        raised=START + at,
        pause=900.0,
        summary=f"{host} tried {flows} ports on {target}",
        src_addr=host,
        dst_addr=target,
        flows=flows,
        bytes=60 * flows,
        top_sources=((host, flows),),
        top_destinations=((target, flows),),
        top_services=(("tcp/22", 1),),
        source_count=1,
        destination_count=1,
        gauge=Gauge(
            "ports tried", "in a minute", 20.0, 3.0, 5.0, ((START + at, 4.0), (START + at + 9, flows))
        ),
    )
    samples = tuple(Sample(0, port, flow | {"time": START + at, "dst_port": port}) for port in (21, 22, 23))
    return finding(
        at, src=host, dst=target, topic=topic, keys=(episode.id,), episode=episode, samples=samples
    )


def raise_alerts(state, api, *findings):
    """Returns the topic's alerts, once they hold these findings."""
    state.journal.add_findings(findings)

    def alerts():
        items = api.get("/v1/alerts?limit=1000").json()["items"]
        return {one.episode.summary for one in findings} <= {alert["summary"] for alert in items} and items

    return eventually(alerts, 60)


def blobs(columns, count=6000):
    random = np.random.default_rng(0)
    rows = 100 + 30 * random.integers(3, size=(count, 1)) + random.normal(size=(count, len(columns)))
    return vectors(columns, rows)


def vectors(columns, rows):
    return [json.dumps(dict(zip(columns, row, strict=True))).encode() for row in rows.tolist()]


def open_report(page, folder, lines, name="records.json", **settings):
    (folder / name).write_bytes(b"\n".join(lines))
    results = analyze_files([folder / name], StreamOptions(**settings), folder / "out")
    page.goto((folder / "out" / "report.html").as_uri())
    return results


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def refresh(page):
    """Spares the wait for the page's next look."""
    page.evaluate("dispatchEvent(new Event('online'))")
