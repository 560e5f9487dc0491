"""Workers on real Kafka, beside a loop that only consumes and decodes, and beside the usual River stack."""

import argparse
import contextlib
import json
import math
import signal
import threading
import time

import httpx
import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition
from river import anomaly, cluster

from benchmarks.common import print_table, real_flows
from benchmarks.feed_speed import Goflow2
from benchmarks.workers import START, Site, cpu_seconds, native
from densewatch.cli.runtime import tune_interpreter
from densewatch.demo.incidents import forged_flood, merged, port_scan
from densewatch.demo.traffic import normal_traffic
from densewatch.kafka.worker.consumer import BATCH_MESSAGES, BATCH_SECONDS, CONSUMER_SETTINGS
from tests.support.feed_writers import MESSAGES
from tests.support.kafka_broker import broker_address
from tests.support.programs import free_port

PARTITIONS, STREAM_RATE = 2, 2000
# Warm-up is shortened, since ten minutes at these rates would be most of the run.
LEARNT_SECONDS, SHORT_WARM_UP = 30, ("--warm-up-seconds", "20")
RIVER_RECORDS, REAL_WARM_UP = 10_000, 45_000
OTHER_FEEDS = ("goflow2 v2 protobuf", "native JSON", "Zeek JSON", "pmacct", "Suricata flow", "AWS VPC", "ECS")
LIVE_RATE, LIVE_SCANS, SCAN_INTERVAL = 20_000, 30, 0.5


def time_workers(site, warm_up, messages, workers=1):
    """Flows a second, CPU seconds a flow, micro-clusters a partition and the share of outliers.

    The flows are a backlog, which builds up while the workers are paused.
    """
    # The run is short, so it checkpoints ten times as often as by default, lest it leave that work out.
    flags = "--checkpoint-interval", "1", "--kafka-setting", "session.timeout.ms=60000"
    processes = [site.start_worker(*flags, *SHORT_WARM_UP) for _ in range(workers)]
    for process in processes:
        site.until(lambda log=process.log: "at offset" in log.read_text())
    site.send([warm_up])
    site.finish()
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    site.send([messages])
    used, started = sum(map(cpu_seconds, processes)), time.time()
    for process in processes:
        process.send_signal(signal.SIGCONT)
    seconds = site.finish() - started
    used = sum(map(cpu_seconds, processes)) - used
    statuses = site.state.statuses()
    accepted = sum(status.tally.accepted for status in statuses)
    assert accepted > 0.98 * site.sent, "the feed was not understood"
    for process in processes:
        site.kill(process)
    micro_clusters = sum(status.micro_clusters for status in statuses) // len(statuses)
    outliers = sum(status.tally.outliers for status in statuses) / accepted
    return len(messages) / seconds, used / len(messages), micro_clusters, f"{outliers:.2%}"


def time_loop(site, handle, count):
    """The first two for a bare consumer with the worker's settings, from its first messages on."""
    settings = {"bootstrap.servers": site.brokers, "group.id": "loop"}
    with contextlib.closing(
        Consumer(CONSUMER_SETTINGS | settings | {"enable.auto.commit": False})
    ) as consumer:
        consumer.assign([TopicPartition(site.topic, n, OFFSET_BEGINNING) for n in range(site.partitions)])
        consumer.poll(30)
        started, used, seen = time.perf_counter(), time.process_time(), 1
        while seen < count:
            messages = consumer.consume(min(BATCH_MESSAGES, count - seen), BATCH_SECONDS)
            handle(list(map(Message.value, messages)))
            seen += len(messages)
        return count / (time.perf_counter() - started), (time.process_time() - used) / count


def river_stack():
    clusters = cluster.DenStream(decaying_factor=0.25, beta=0.2, mu=10, epsilon=0.1, stream_speed=1000)
    trees = anomaly.HalfSpaceTrees(seed=0)

    def handle(values):
        for flow in map(json.loads, values):
            point = {
                name: math.log1p(flow[name]) / 25 for name in ("bytes", "packets", "src_port", "dst_port")
            }
            point["duration"] = math.log1p((flow["time_flow_end_ns"] - flow["time_flow_start_ns"]) / 1e9) / 10
            point["tcp"] = float(flow["proto"] == "TCP")
            trees.score_one(point)
            trees.learn_one(point)
            clusters.learn_one(point)

    return handle


def throughput(brokers, count):
    """Rows of a name, flows a second and CPU seconds a flow. The bare loop comes first."""
    busy_from = START + LEARNT_SECONDS
    earlier = normal_traffic(START, LEARNT_SECONDS, STREAM_RATE)
    flows = normal_traffic(busy_from, count / STREAM_RATE, STREAM_RATE, seed=1)
    goflow2, decode = MESSAGES["goflow2 v2 JSON"], msgspec.json.Decoder(Goflow2).decode_lines
    warm_up, messages = goflow2(earlier), goflow2(flows)

    def measured(*arguments, partitions=PARTITIONS):
        with Site(brokers, partitions) as site:
            return time_workers(site, *arguments)

    with Site(brokers, PARTITIONS) as site:
        site.send([messages])
        loops = [time_loop(site, lambda values: decode(b"\n".join(values)), count) for _ in range(3)]
        yield "Consume and decode with msgspec, nothing else (best of 3)", *max(loops)
        yield (
            "confluent-kafka, json, River DenStream and Half-Space Trees",
            *time_loop(site, river_stack(), RIVER_RECORDS),
        )
    yield "One worker, goflow2 v2 JSON (best of 3)", *max(measured(warm_up, messages) for _ in range(3))
    yield "Two workers (best of 3)", *max(measured(warm_up, messages, 2) for _ in range(3))
    yield "One worker, 8 partitions", *measured(warm_up, messages, partitions=8)
    messages[::100] = [message[:500] for message in messages[::100]]
    yield "One worker, 1% bad records", *measured(warm_up, messages)

    fewer = flows[: count // 3]
    flood = forged_flood(np.random.default_rng(0), busy_from, size=len(fewer), seconds=10)
    flooded = merged(flood, fewer[: 10 * STREAM_RATE])
    yield "One worker, a flood from forged sources", *measured(warm_up, goflow2(flooded))
    # Part of the work goes by stream time, so a sparse stream's backlog costs more for each flow.
    for name, speed in (("12 days", 1), ("2 minutes", 10_000)):
        real = real_flows()
        ends = real["time"] + real["duration"]
        real["time"] = ends[0] + (ends - ends[0]) / speed - real["duration"]
        real = goflow2(real)
        yield f"One worker, LUFlow spread over {name}", *measured(real[:REAL_WARM_UP], real[REAL_WARM_UP:])
    for name in OTHER_FEEDS:
        yield f"One worker, {name}", *measured(MESSAGES[name](earlier), MESSAGES[name](fewer))


def alert_delays(brokers):
    """Seconds from sending the first record of each short scan, amid live traffic, to its alert."""
    random, learnt, port = np.random.default_rng(0), LEARNT_SECONDS, free_port()
    begins = {f"10.66.{n}.5": 1 + n * SCAN_INTERVAL for n in range(LIVE_SCANS)}
    scans = [
        port_scan(random, START + learnt + begin, seconds=0.1, source=source, target=f"10.77.{n}.9")
        for n, (source, begin) in enumerate(begins.items())
    ]
    live = merged(normal_traffic(START + learnt, LIVE_SCANS * SCAN_INTERVAL + 5, LIVE_RATE, seed=1), *scans)
    messages, seen_at, sent_at = native(live), {}, {}
    first_rows = {
        np.flatnonzero(live["src_lo"] == scan["src_lo"][0])[0]: s
        for s, scan in zip(begins, scans, strict=True)
    }

    def pieces():
        started, ends = time.time(), live["time"] + live["duration"] - (START + learnt)
        for first in range(0, len(messages), 500):
            time.sleep(max(0.0, started + ends[first] - time.time()))
            sent_at.update(
                {source: time.time() for row, source in first_rows.items() if 0 <= row - first < 500}
            )
            yield messages[first : first + 500]

    with Site(brokers, PARTITIONS) as site, httpx.Client(base_url=f"http://127.0.0.1:{port}") as api:
        site.start_worker(*SHORT_WARM_UP)
        site.start("api", "--port", str(port))
        site.send([native(normal_traffic(START, learnt, LIVE_RATE))])
        site.finish()
        sender = threading.Thread(target=site.send, args=(pieces(),))
        sender.start()
        while sender.is_alive():
            time.sleep(0.05)
            with contextlib.suppress(httpx.ConnectError):
                for alert in api.get("/v1/alerts", params={"limit": 1000}).json()["items"]:
                    seen_at.setdefault(alert["src_addr"], time.time())
    return [seen_at.get(source, math.inf) - sent_at[source] for source in begins]


def timings(brokers):
    delays = alert_delays(brokers)
    yield f"Record to alert at {LIVE_RATE:,} flows/s, median of {len(delays)} scans", np.median(delays), "s"
    yield "Record to alert, the slowest", max(delays), "s"
    one_each = [native(normal_traffic(START, 8, 1))]
    with Site(brokers, 8) as site:
        site.send(one_each)
        started, worker = time.time(), site.start_worker()
        yield "Start to first record, new group", site.finish() - started, "s"
        time.sleep(3)
        used = cpu_seconds(worker)
        time.sleep(10)
        yield "Idle worker, 8 partitions", (cpu_seconds(worker) - used) * 10, "% of a core"
        site.kill(worker)
        started = time.time()
        site.start_worker()
        site.send(one_each)
        yield "SIGKILL to the next record", site.finish() - started, "s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=480_000)
    count = parser.parse_args().flows
    tune_interpreter()  # the loops get the same advantage as the worker

    def beside_the_loop(rows):
        loop = None
        for name, rate, cpu, *learnt in rows:
            loop = loop or rate
            yield name, rate, rate / loop, cpu * 1e6, *(learnt or ("", ""))

    with broker_address(full_jit=True) as brokers:
        header = "Path", "Flows/s", "Against the first row", "CPU µs a flow", "Micro-clusters", "Outliers"
        print_table("Throughput on Kafka", header, beside_the_loop(throughput(brokers, count)))
        print_table("Delays and idling", ("Measure", "Value", "Unit"), timings(brokers))


if __name__ == "__main__":
    main()
