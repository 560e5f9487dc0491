"""Times the API over HTTP on loopback, as its own process: python -m benchmarks.api_speed [PART...]

The parts are clusters, score, alerts and latency. The last needs Kafka.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.common import print_table
from densewatch.alerts.store import AlertStore
from densewatch.demo.incidents import port_scan
from densewatch.demo.traffic import normal_traffic
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import START, eventually, finding, report
from tests.api.service import client_of, messages_of, work_through
from tests.support.kafka_broker import broker_address
from tests.support.programs import free_port

STORED_ALERTS, PATTERN_ALERTS = 1_000_000, 1_000
LOAD, LOAD_SECONDS, TICK = 20_000, 30, 0.1


@contextmanager
def process(state, *command):
    port = free_port()
    program = [Path(sys.executable).with_name("densewatch"), *command, "--state-dir", state.root]
    with subprocess.Popen([*program, "--port", str(port)]) as child:
        try:
            with client_of(port, lambda: child.poll() is None) as api:
                yield api
        finally:
            child.terminate()


def milliseconds(action, repeats=30):
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def getting(api, path):
    return lambda: api.get(path).raise_for_status()


def clusters(state):
    def rows(api):
        api.get("/v1/topics/of-1/clusters?granularity=2")  # loads the kernels
        for count in counts:
            path = f"/v1/topics/of-{count}/clusters"
            first, repeated = milliseconds(getting(api, path), 1), milliseconds(getting(api, path))
            afresh = milliseconds(getting(api, f"{path}?granularity=1.1"), 1)
            micro = sum(cluster["micro_clusters"] for cluster in api.get(path).json()["clusters"])
            yield count, micro, first, afresh, repeated, milliseconds(getting(api, "/healthz"))

    counts = (1, 8, 64)
    for count in counts:
        work_through(
            state, f"of-{count}", messages_of(normal_traffic(START, 1800, 10 * min(count, 24))), count
        )
    with process(state, "api") as api:
        header = ["Partitions", "Micro-clusters", "First", "Clustered afresh", "Repeated", "/healthz"]
        print_table("GET clusters, ms", header, rows(api))


def score(state):
    def rows(api):
        for count in (1, 1_000, 50_000):
            messages = messages_of(normal_traffic(START + 1800, count / 50, 50, seed=count))
            body, offsets = b"[%b]" % b",".join(messages), np.arange(count)
            posted = milliseconds(
                lambda b=body: api.post("/v1/topics/flows/score", content=b).raise_for_status(), 9
            )
            copies = iter([Pipeline.from_state(store.read_checkpoint()["pipeline"]) for _ in range(5)])
            learnt = milliseconds(lambda c=copies, m=messages, o=offsets: next(c).consume(m, o), 5)
            yield count, posted, learnt, posted / learnt

    work_through(state, "flows", messages_of(normal_traffic(START, 1800, 50)))
    store = state.partition("flows", 0)
    with process(state, "api") as api:
        header = ["Flows", "POST score", "Learning them, in process", "Ratio"]
        print_table("Scoring native JSON flows, ms", header, rows(api))


def store_a_million(state):
    """Group a thousand real alerts, and copy their rows to earlier times and other hosts."""
    rng = np.random.default_rng(0)
    state.journal.add_findings(
        finding(
            60 * number,
            src=f"10.0.{number // 250}.{number % 250}",
            evidence=float(rng.choice([1, 3, 60], p=[0.6, 0.39, 0.01])),
            kind=str(rng.choice(["outliers", "new_cluster", "surge"], p=[0.9, 0.09, 0.01])),
        )
        for number in range(PATTERN_ALERTS)
    )
    report(state, at=60 * PATTERN_ALERTS)
    with closing(AlertStore(state)) as store:
        store.catch_up()
    numbers = f"SELECT 1 UNION SELECT n + 1 FROM c LIMIT {STORED_ALERTS // PATTERN_ALERTS - 1}"
    copies = f"(WITH RECURSIVE c(n) AS ({numbers}) SELECT n FROM c) CROSS JOIN"
    step, back = f"n * {PATTERN_ALERTS}", f"n * {60 * PATTERN_ALERTS}"
    with closing(sqlite3.connect(state.root / "alerts.sqlite")) as database:
        database.create_function(
            "moved", 2, lambda address, n: address[:13] + bytes([n * 37 % 256]) + address[14:]
        )
        database.executescript(f"""
            PRAGMA synchronous = OFF; PRAGMA cache_size = -500000;
            INSERT INTO incidents SELECT number + {step}, size, grew_at, 0, document FROM {copies} incidents;
            INSERT INTO alerts SELECT incident + {step}, id, topic, partition, kind, severity, 'resolved', 1,
                timed, first_seen - {back}, last_seen - {back}, grew_at,
                src_low, src_high, dst_low, dst_high, port, pause, history, rules, rule_count, host_count,
                host_low, host_high, zone, review, verdict, updated FROM {copies} alerts;
            INSERT INTO hosts SELECT incident + {step}, moved(address, n), first_seen - {back}, id
                FROM {copies} hosts;
        """)
        assert database.execute("SELECT count(*) FROM alerts").fetchone() == (STORED_ALERTS,)


def alerts(state):
    def rows(api):
        middle = f"until={START - 30 * STORED_ALERTS:.0f}"
        cursor = api.get(f"/v1/alerts?{middle}").json()["next_cursor"]
        for name, query in {
            "newest": "",
            "newest 1,000": "limit=1000",
            "a page half way down": f"cursor={cursor}",
            "an hour, half way down": f"{middle}&since={START - 30 * STORED_ALERTS - 3600:.0f}",
            "open": "state=open",
            "warnings of surges": "severity=warning&kind=surge",
            "unreviewed": "review=unreviewed",
            "a rule that none has": "rule=beacon",
            "changes since an hour ago": f"updated_since={time.time() - 3600}",
            "one host": "cidr=10.7.1.1",
            "a /16": "cidr=10.200.0.0/16",
            "a /13, 3% of all": "cidr=10.200.0.0/13",
            "a /13, critical": "cidr=10.200.0.0/13&severity=critical",
            "a /11, 12% of all": "cidr=10.192.0.0/11",
            "a /8": "cidr=10.0.0.0/8",
            "no match": "cidr=192.0.2.0/24",
        }.items():
            path = f"/v1/alerts?{query}"
            yield name, len(api.get(path).json()["items"]), milliseconds(getting(api, path), 15)

    store_a_million(state)
    with process(state, "api") as api:
        print_table(f"GET alerts with {STORED_ALERTS:,} stored", ["Query", "Returned", "ms"], rows(api))


def latency(state):
    """A scan from a new host joins the load every tick. Its clock starts when its first flow is produced."""
    topic, rng, ticks = f"latency-{uuid.uuid4().hex}", np.random.default_rng(0), round(LOAD_SECONDS / TICK)
    history = messages_of(normal_traffic(START - 1800, 1800, 50))
    scanners = [f"10.66.{tick // 250}.{tick % 250 + 1}" for tick in range(ticks)]
    # Stream time goes on at the pace of the history, so that the load is no surge.
    span = LOAD * TICK / 50
    pieces = [
        messages_of(
            port_scan(rng, START + tick * span, size=200, seconds=1, source=host, target=f"10.77{host[5:]}")
        )
        + messages_of(normal_traffic(START + tick * span, span, 50, seed=tick))
        for tick, host in enumerate(scanners)
    ]
    sent, seen = {}, {}

    def produce(messages):
        for message in messages:
            producer.produce(topic, message)
        producer.flush()

    def load():
        started = time.perf_counter()
        for tick, (host, piece) in enumerate(zip(scanners, pieces, strict=True)):
            time.sleep(max(0, started + tick * TICK - time.perf_counter()))
            sent[host] = time.perf_counter()
            produce(piece)
        rate = sum(map(len, pieces)) / (time.perf_counter() - started)
        time.sleep(10)
        return rate

    with broker_address(full_jit=True) as brokers:
        admin, producer = (
            AdminClient({"bootstrap.servers": brokers}),
            Producer({"bootstrap.servers": brokers}),
        )
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        produce(history)
        command = ("run", "--brokers", brokers, "--topic", topic, "--group", topic)
        with process(state, *command) as api, ThreadPoolExecutor(1) as pool:
            eventually(
                lambda: [p["offset"] for p in api.get("/v1/partitions").json()["items"]] == [len(history)],
                120,
            )
            loading = pool.submit(load)
            while not loading.done():
                for alert in api.get("/v1/alerts?cidr=10.66.0.0/16").json()["items"]:
                    seen.setdefault(alert["src_addr"], time.perf_counter())
                time.sleep(0.05)
        admin.delete_topics([topic])[topic].result()
        admin = producer = None  # or they log the stop of the broker
    delays = [seen.get(host, np.inf) - sent[host] for host in scanners]
    row = (
        loading.result(),
        ticks,
        int(np.isfinite(delays).sum()),
        *np.quantile(delays, [0.5, 0.99, 1], method="higher"),
    )
    header = ["Flows/s", "Scans", "Alerted", "Median", "99th percentile", "Longest"]
    print_table("From producing a scan to its alert in the API, seconds", header, [row])


def main():
    for part in (clusters, score, alerts, latency):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(StateDirectory(Path(folder)))


if __name__ == "__main__":
    main()
