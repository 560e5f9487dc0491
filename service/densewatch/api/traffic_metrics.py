"""Series that name what is on the network: open alerts, and the largest clusters and roles.

Every sidecar exports its view of the whole topic, so a query takes one sidecar's and never adds them up.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from densewatch.alerts.ecs import alert_link
from densewatch.alerts.listing import AlertFilter
from densewatch.api.metrics import metric_family
from densewatch.api.sidecar import BackgroundTask, Sidecar
from densewatch.errors import StateError
from densewatch.findings import SEVERITIES
from densewatch.views.shapes import Timeline

TEXT_SECONDS = 300.0  # each new text is a new series, and a growing alert would have one at every scrape
_LONGEST_TEXT = 500
MEASURING_SECONDS, _IDLE_SECONDS = 30.0, 300.0
_PERIOD_SECONDS, _PERIOD_RECORDS = 120, 2000  # over which clusters are measured
_GAUGES = {
    "cluster_share_ratio": "Share of the latest records in each of the largest clusters.",
    "cluster_records_per_second": "The latest rate of records in each of the largest clusters.",
    "cluster_bytes_per_second": "The latest rate of bytes in each of the clusters with the most.",
    "role_hosts": "Hosts in each of the largest roles.",
}
_ALERT_LABELS = ("topic", "alert_id", "severity", "rule", "host", "name", "zone", "review", "summary", "url")


class TrafficMetrics(Collector):
    def __init__(self, sidecar: Sidecar, clock: Callable[[], float] = time.monotonic) -> None:
        self._sidecar, self._clock, self._most = sidecar, clock, sidecar.options.named_series
        self._texts: dict[tuple[str, ...], tuple[float, str]] = {}  # with when each was taken
        self._scraped_at = self._measured_at = -math.inf
        self._measured: dict[str, dict[str, dict[str, float]]] = {}  # by topic, gauge and name
        # Reading a topic's checkpoints may take seconds, for which a scrape must not wait.
        sidecar.tasks.append(BackgroundTask("measuring clusters", self.measure, 0.5, essential=False))

    def measure(self) -> None:
        """Only while someone scrapes. A topic that gets no records has no present traffic to show."""
        now = self._clock()
        is_wanted = self._most and now - self._scraped_at <= _IDLE_SECONDS
        if not is_wanted or now - self._measured_at < MEASURING_SECONDS:
            return
        measured, since = {}, time.time() - _IDLE_SECONDS
        busy = (status for status in self._sidecar.state.statuses() if (status.last_record_at or 0) > since)
        periods = {s.topic: _PERIOD_SECONDS if s.stream_time else _PERIOD_RECORDS for s in busy}
        for topic, period in periods.items():
            if view := self._sidecar.catalog.view(topic):
                measured[topic] = _of_clusters(view.timeline(period=period))
            if hosts := self._sidecar.hosts.view(topic):
                sizes: dict[str, float] = {role.title: role.size for role in hosts.roles.items}
                measured.setdefault(topic, {})["role_hosts"] = sizes
        self._measured, self._measured_at = measured, now

    def collect(self) -> Iterator[Metric]:
        self._scraped_at = self._clock()
        measured = self._measured if self._scraped_at - self._measured_at < _IDLE_SECONDS else {}
        for gauge, about in _GAUGES.items():
            values = {
                (topic, name): value
                for topic, gauges in measured.items()
                for name, value in Counter(gauges.get(gauge)).most_common(self._most)
            }
            yield metric_family(gauge, about, ("topic", "name"), values)
        with suppress(StateError):  # the scrape must go on, to report that very failure
            yield self._open_alerts()
        if output := self._sidecar.alerts_topic:
            rounds = {(outcome,): count for outcome, count in output.outcomes.items()}
            yield metric_family("alerts_topic_deliveries_total", "Rounds of messages.", ("outcome",), rounds)

    def _open_alerts(self) -> Metric:
        now, texts, flows = self._clock(), {}, {}
        for alert in self._gravest():
            key = (alert["id"], alert["severity"], *alert["rules"])
            held = self._texts.get(key)
            texts[key] = held if held and now - held[0] < TEXT_SECONDS else (now, alert["summary"])
            labels = alert | {
                "alert_id": alert["id"],
                "review": (alert["review"] or {}).get("verdict", "unreviewed"),
                "summary": texts[key][1][:_LONGEST_TEXT],
                "url": alert_link(self._sidecar.options.public_url, alert["id"]),
            }
            flows[tuple(labels[name] or "" for name in _ALERT_LABELS)] = alert["flows"]
        self._texts = texts
        return metric_family("alert_flows", "Flows in each of the gravest open alerts.", _ALERT_LABELS, flows)

    def _gravest(self) -> list[dict[str, Any]]:
        alerts: dict[str, dict[str, Any]] = {}  # by id, since one may change severity between the pages
        for severity in reversed(SEVERITIES):
            if room := self._most - len(alerts):
                page = self._sidecar.alerts.page(AlertFilter(states=["open"], severities=[severity]), room)
                alerts |= {alert["id"]: alert for alert in map(msgspec.json.decode, page.documents)}
        return list(alerts.values())


def _of_clusters(timeline: Timeline) -> dict[str, dict[str, float]]:
    """What was counted in the intervals that are over."""
    if not timeline.interval or not (records := sum(timeline.flows[:-1])):
        return {}
    flows = {series.title: sum(series.flows[:-1]) for series in timeline.series}
    volumes = {series.title: sum(series.bytes[:-1]) for series in timeline.series if series.bytes}
    seconds = timeline.interval * (len(timeline.times) - 1)
    ratios = {"cluster_share_ratio": (flows, records)}
    if isinstance(timeline.times[0], datetime):
        ratios |= {
            "cluster_records_per_second": (flows, seconds),
            "cluster_bytes_per_second": (volumes, seconds),
        }
    return {gauge: {name: n / whole for name, n in parts.items()} for gauge, (parts, whole) in ratios.items()}
