"""Prometheus metrics, read from the state directory at each scrape.

A sidecar exports only the partitions of its own host, and their alerts, so sums over sidecars are right.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densewatch import __version__
from densewatch.api.partitions import HostShard, describe_shard, describe_topics, lag_of, shards_of_flows
from densewatch.api.sidecar import Sidecar
from densewatch.errors import StateError
from densewatch.findings import SEVERITIES
from densewatch.state.status import ShardStatus, Status

_OUTCOMES = ("accepted", "skipped", "rejected")
_VALUES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "outliers_total": ("Records judged outliers.", lambda s: s.tally.outliers),
    "messages_total": ("Messages read: the offset reached.", lambda s: s.offset),
    "lost_offsets_total": ("Offsets that retention removed before they were read.", lambda s: s.lost_offsets),
    "last_record_timestamp_seconds": (
        "Stream time, or for records without times, when the last was read.",
        lambda s: s.stream_time or s.last_record_at,
    ),
    "status_timestamp_seconds": ("When a worker last reported the partition.", lambda s: s.updated_at),
    "micro_clusters": ("Potential micro-clusters.", lambda s: s.micro_clusters),
    "clusters": ("Tracked clusters.", lambda s: s.clusters),
    "warm_up_ratio": ("Progress of warm-up; 1 when it is over.", lambda s: s.warm_up_progress),
    "checkpoint_timestamp_seconds": ("When the model was last saved.", lambda s: s.checkpointed_at),
    "rebalances_total": (
        "Times a worker was given partitions, counted for the first of them.",
        lambda s: s.rebalances,
    ),
}
_BREAKDOWNS: dict[str, tuple[str, str, Callable[[Status], Mapping[str, float]]]] = {
    "records_total": (
        "Records read.",
        "outcome",
        lambda s: {one: getattr(s.tally, one) for one in _OUTCOMES},
    ),
    "rejected_records_total": ("Records rejected.", "reason", lambda s: s.tally.rejected_by_reason),
    "stage_seconds_total": ("Time spent in each stage of the pipeline.", "stage", lambda s: s.stage_seconds),
}
_SHARD_VALUES: dict[str, tuple[str, Callable[[HostShard], float]]] = {
    "hosts": ("Home hosts that the host stage knows.", lambda s: s.hosts),
    "home_networks": ("Networks taken to be home.", lambda s: len(s.home_networks)),
    "wrong_clocks": ("Exporters whose clocks are being corrected.", lambda s: len(s.clock_errors)),
    "host_lag_messages": ("Messages read, and not yet taken by the host stage.", lambda s: s.lag),
    "lost_blocks_total": (
        "Blocks of flows that were removed before they were read.",
        lambda s: s.lost_blocks,
    ),
}
_CLUSTERING_PATH = "/v1/topics/"


class Metrics(Collector):
    def __init__(self, sidecar: Sidecar) -> None:
        self._sidecar = sidecar
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(namespace="densewatch", registry=self.registry)
        self._statuses = Counter(dict.fromkeys(("2xx", "4xx", "5xx"), 0))
        latency = Histogram(
            "densewatch_http_request_seconds",
            "Time to answer a request.",
            ["work"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5),
            registry=self.registry,
        )
        self._latency = {work: latency.labels(work) for work in ("clustering", "other")}

    def measuring(self, app: ASGIApp) -> ASGIApp:
        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            async def observe(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self._statuses[f"{message['status'] // 100}xx"] += 1
                    work = "clustering" if scope["path"].startswith(_CLUSTERING_PATH) else "other"
                    self._latency[work].observe(time.perf_counter() - started)
                await send(message)

            started = time.perf_counter()
            await app(scope, receive, observe)

        return measured

    def collect(self) -> Iterator[Metric]:
        statuses = self._sidecar.state.statuses()
        local = [status for status in statuses if not status.mirrored]
        counted = {(status.topic, str(status.partition)): _furthest(status) for status in local}
        for name, (about, read) in _VALUES.items():
            values = {key: value for key, s in counted.items() if (value := read(s)) is not None}
            yield metric_family(name, about, ("topic", "partition"), values)
        for name, (about, label, read_all) in _BREAKDOWNS.items():
            parts = {(*key, part): n for key, s in counted.items() for part, n in read_all(s).items()}
            yield metric_family(name, about, ("topic", "partition", label), parts)
        yield from _with_shards(local, statuses, self._sidecar.state.shard_statuses())
        with suppress(StateError):  # the scrape must go on, to report that very failure
            yield self._open_alerts(local)

        seen = {}
        for topic in describe_topics(statuses, time.time()):
            seen[topic.topic, "fresh"] = len(topic.partitions) - len(topic.stale)
            seen[topic.topic, "stale"], seen[topic.topic, "missing"] = len(topic.stale), len(topic.missing)
        yield metric_family(
            "partitions",
            "Partitions of the whole topic, as this sidecar sees them.",
            ("topic", "state"),
            seen,
        )
        deliveries = {
            (outcome,): sum(one.outcomes[outcome] for one in self._sidecar.alertmanagers)
            for outcome in ("delivered", "failed")
        }
        yield metric_family("alertmanager_deliveries_total", "Rounds of posts.", ("outcome",), deliveries)
        requests = {(status,): count for status, count in list(self._statuses.items())}
        yield metric_family("http_requests_total", "Requests answered.", ("status",), requests)
        yield metric_family(
            "sidecar_stale", "1 while it cannot store what is new.", (), {(): self._sidecar.is_stale()}
        )
        yield metric_family("build_info", "The release that runs.", ("version",), {(__version__,): 1})

    def _open_alerts(self, local: Sequence[Status]) -> Metric:
        by_partition, counts = self._sidecar.alerts.open_counts(), Counter[tuple[str, str]]()
        for status in local:
            for severity in SEVERITIES:
                counts[status.topic, severity] += by_partition[status.topic, status.partition, severity]
        return metric_family("open_alerts", "Open alerts.", ("topic", "severity"), counts)


def _with_shards(local: list[Status], statuses: list[Status], shards: list[ShardStatus]) -> Iterator[Metric]:
    """What concerns the host stage. A shard's stalls and failures count as those of its partition."""
    ours = {(s.topic, str(s.shard)): s for s in shards_of_flows(shards, statuses) if not s.mirrored}
    lags, stalls, failures = {}, {}, {}
    for status in local:
        key = status.topic, str(status.partition)
        both: list[Status | ShardStatus] = [status, *([ours[key]] if key in ours else [])]
        stalls[key] = any(one.stalled for one in both)
        failures[key] = sum(one.checkpoint_failures for one in both)
        if (lag := lag_of(status, shards, time.time())) is not None:
            lags[key] = lag
    labels = "topic", "partition"
    yield metric_family("lag_messages", "Messages not yet read, or late in the host stage.", labels, lags)
    yield metric_family("stalled", "1 while reading or saving makes no progress.", labels, stalls)
    yield metric_family(
        "checkpoint_failures_total", "Checkpoints that could not be written.", labels, failures
    )

    labels = "topic", "shard"
    described = {key: describe_shard(shard, time.time(), statuses) for key, shard in ours.items()}
    for name, (about, read) in _SHARD_VALUES.items():
        yield metric_family(name, about, labels, {key: read(shard) for key, shard in described.items()})
    waits = {(*key, rule): s for key, shard in described.items() for rule, s in shard.inactive_rules.items()}
    yield metric_family(
        "inactive_rule_seconds", "Traffic that a rule still waits for.", (*labels, "rule"), waits
    )
    evictions = {(*key, table): n for key, shard in ours.items() for table, n in shard.most_evictions.items()}
    yield metric_family("evictions_total", "Rows dropped for lack of room.", (*labels, "table"), evictions)


def _furthest(status: Status) -> Status:
    """Records that are read again after a crash are not counted again, so no counter falls."""
    most = status.furthest or status
    return replace(status, tally=most.tally, offset=most.offset, lost_offsets=most.lost_offsets)


def metric_family(name: str, about: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"densewatch_{name}", about, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
