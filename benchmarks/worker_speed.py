"""Workers on real Kafka, beside a loop that only consumes and decodes, and beside the usual River stack."""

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
from densewatch.demo.network import DAY, company, simulate
from densewatch.demo.traffic import normal_traffic
from densewatch.kafka.worker.consumer import BATCH_MESSAGES, BATCH_SECONDS, CONSUMER_SETTINGS
from tests.support.attacks import MONDAY
from tests.support.feed_writers import MESSAGES
from tests.support.kafka_broker import broker_address
from tests.support.programs import free_port
from tests.support.public_flows import real

PARTITIONS, STREAM_RATE, GENERATED_FLOWS, COMPANY_DAYS = 2, 2000, 480_000, 3
# For generated traffic the warm-up is shortened, since ten minutes at its rate would be most of the run.
LEARNT_SECONDS, SHORT_WARM_UP = 30, ("--warm-up-seconds", "20")
RIVER_RECORDS, HEAD_START = 10_000, 20_000
LIVE_RATE, LIVE_SCANS, SCAN_INTERVAL = 20_000, 10, 0.5
goflow2 = MESSAGES["goflow2 v2 JSON"]


def time_workers(site, head, backlog, flags, workers):
    """Flows a second through both stages, and CPU seconds a flow.

    `head` has the workers load their kernels. The backlog builds up while they are paused.
    """
    site.send([head])
    flags = *flags, "--kafka-setting", "session.timeout.ms=60000"
    processes = [site.start_worker(*flags) for _ in range(workers)]
    for process in processes:
        site.until(lambda log=process.log: "at offset" in log.read_text())
    site.finish()
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    site.send([backlog])
    times, used = [], []

    def note_cpu():
        times.append(time.time())
        used.append(sum(map(cpu_seconds, processes)))

    note_cpu()
    for process in processes:
        process.send_signal(signal.SIGCONT)
    read_at = site.finish(meanwhile=note_cpu)
    accepted = sum(status.tally.accepted for status in site.state.statuses())
    assert accepted > 0.98 * site.sent, "the feed was not understood"
    for process in processes:
        site.kill(process)
    # The last flows wait idle for time markers, so after the last record is read only work is counted.
    seconds = read_at - times[0] + used[-1] - np.interp(read_at, times, used)
    return len(backlog) / seconds, (used[-1] - used[0]) / len(backlog)


def time_loop(site, handle, count):
    """The same for a bare consumer with the worker's settings, from its first messages on."""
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


def bare_loop(site):
    decode = msgspec.json.Decoder(Goflow2).decode_lines
    return max(time_loop(site, lambda values: decode(b"\n".join(values)), site.sent) for _ in range(2))


def compare(brokers, name, messages, partitions, *flags, workers=1, head=HEAD_START, loop=None):
    """A row for the workers beside `loop`, which by default is timed on the same topic."""
    with Site(brokers, partitions) as site:
        rate, cpu = time_workers(site, messages[:head], messages[head:], flags, workers)
        loop = loop or bare_loop(site)
    return name, partitions, len(messages) - head, rate, loop[0], rate / loop[0], cpu * 1e6, loop[1] * 1e6


def real_traffic(brokers):
    isp = goflow2(real("ugr16-isp-day"))
    yield compare(brokers, "An ISP's day", isp, 8)
    yield compare(brokers, "An ISP's day", isp, 64)
    yield compare(brokers, "An ISP's day, two workers", isp, 8, workers=2)
    del isp
    yield compare(brokers, "LUFlow, five days out of twelve", goflow2(real_flows()), 8)
    days = simulate(company(), MONDAY, COMPANY_DAYS * DAY)
    yield compare(brokers, f"The simulated company, {COMPANY_DAYS} days", goflow2(days), 8)


def generated_traffic(brokers):
    flows = normal_traffic(START, LEARNT_SECONDS + GENERATED_FLOWS / STREAM_RATE, STREAM_RATE)
    messages, head = goflow2(flows), LEARNT_SECONDS * STREAM_RATE
    with Site(brokers, PARTITIONS) as site:
        site.send([messages])
        loop, (rate, cpu) = bare_loop(site), time_loop(site, river_stack(), RIVER_RECORDS)
    yield (
        "The River stack",
        PARTITIONS,
        RIVER_RECORDS,
        rate,
        loop[0],
        rate / loop[0],
        cpu * 1e6,
        loop[1] * 1e6,
    )

    def row(name, messages):
        return compare(brokers, name, messages, PARTITIONS, *SHORT_WARM_UP, head=head, loop=loop)

    yield row("goflow2 JSON", messages)
    messages[::100] = [message[:500] for message in messages[::100]]
    yield row("1% bad records", messages)
    flood = forged_flood(np.random.default_rng(0), START + LEARNT_SECONDS, size=200_000, seconds=10)
    yield row("A flood from forged sources", goflow2(merged(flood, flows[: head + 10 * STREAM_RATE])))
    yield row("goflow2 protobuf", MESSAGES["goflow2 v2 protobuf"](flows[: len(flows) // 2]))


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
        time.sleep(1)
        used = cpu_seconds(worker)
        time.sleep(5)
        yield "Idle worker, 8 partitions", (cpu_seconds(worker) - used) * 20, "% of a core"
        site.kill(worker)
        started = time.time()
        site.start_worker()
        site.send(one_each)
        yield "SIGKILL to the next record", site.finish() - started, "s"


def main():
    tune_interpreter()  # the loops get the same advantage as the worker
    rates = "Flows/s", "The bare loop's", "Against the loop"
    header = "Traffic", "Partitions", "Flows", *rates, "CPU µs a flow", "The loop's"
    with broker_address(full_jit=True) as brokers:
        print_table("Real and simulated networks", header, real_traffic(brokers))
        print_table("Generated traffic", header, generated_traffic(brokers))
        print_table("Delays and idling", ("Measure", "Value", "Unit"), timings(brokers))


if __name__ == "__main__":
    main()
