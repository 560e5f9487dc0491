"""Series that name what is on the network: open alerts, and the largest clusters and roles.

Every sidecar exports its view of the whole topic, so a query takes one sidecar's and never adds them up.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, get_args

import msgspec
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from densewatch.alerts.ecs import alert_link
from densewatch.alerts.listing import AlertFilter
from densewatch.api.sidecar import Sidecar
from densewatch.errors import StateError
from densewatch.findings import Severity

TEXT_SECONDS = 300.0  # each new text is a new series, and a growing alert would have one at every scrape
_LONGEST_TEXT = 500
_ALERT_LABELS = ("topic", "alert_id", "severity", "rule", "host", "name", "zone", "review", "summary", "url")


class TrafficMetrics(Collector):
    def __init__(self, sidecar: Sidecar, clock: Callable[[], float] = time.monotonic) -> None:
        self._sidecar, self._clock, self._most = sidecar, clock, sidecar.options.named_series
        self._texts: dict[tuple[str, ...], tuple[float, str]] = {}  # with when each was taken

    def collect(self) -> Iterator[Metric]:
        with suppress(StateError):  # the scrape must go on, to report that very failure
            yield self._open_alerts()
        if output := self._sidecar.alerts_topic:
            rounds = CounterMetricFamily(
                "densewatch_alerts_topic_deliveries_total", "Rounds of messages.", labels=["outcome"]
            )
            for outcome, count in output.outcomes.items():
                rounds.add_metric([outcome], count)
            yield rounds

    def _open_alerts(self) -> Metric:
        family = GaugeMetricFamily(
            "densewatch_alert_flows", "Flows in each of the gravest open alerts.", labels=_ALERT_LABELS
        )
        now, texts = self._clock(), {}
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
            family.add_metric([labels[name] or "" for name in _ALERT_LABELS], alert["flows"])
        self._texts = texts
        return family

    def _gravest(self) -> list[dict[str, Any]]:
        alerts: dict[str, dict[str, Any]] = {}  # by id, since one may change severity between the pages
        for severity in reversed(get_args(Severity)):
            if room := self._most - len(alerts):
                page = self._sidecar.alerts.page(AlertFilter(states=["open"], severities=[severity]), room)
                alerts |= {alert["id"]: alert for alert in map(msgspec.json.decode, page.documents)}
        return list(alerts.values())
