"""Runs flows through the real pipeline to alerts, and tells found attacks from false alerts."""

import numpy as np

from densewatch.alerts.grouping import summarise
from densewatch.clock import stream_clock
from densewatch.flows.records import Batch, clock_times
from densewatch.hosts.arrivals import Arrivals
from densewatch.hosts.options import HostOptions
from densewatch.hosts.stage import HostStage
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.topic import TopicPipeline
from tests.support.incidents import group

BLOCK = 8_000


def alerts_of(findings):
    return sorted(filter(None, map(summarise, group(findings))), key=lambda alert: alert.raised)


def waking(alerts):
    return [alert for alert in alerts if alert.severity != "info"]


def topic_findings(flows, partitions=1, keys=None, **options):
    """Through both stages. Flows go round-robin, or by their `keys`."""
    topic, findings = TopicPipeline(StreamOptions(**options), "flows", partitions), []
    chosen = (np.arange(len(flows)) if keys is None else keys) % partitions
    for start in range(0, len(flows), BLOCK * partitions):
        for partition in range(partitions):
            rows = start + np.flatnonzero(chosen[start : start + BLOCK * partitions] == partition)
            findings += topic.process(partition, Batch(flows[rows], rows)).findings
    return findings + topic.finish()


class Watch:
    """The host stage alone, as one partition feeds it."""

    def __init__(self, **options):
        self.stage, self.clock = HostStage(HostOptions(**options), "flows"), stream_clock()
        self.findings, self.count = [], 0

    def feed(self, flows, block=BLOCK):
        for start in range(0, len(flows), block):
            part = flows[start : start + block]
            offsets = np.arange(self.count, self.count + len(part))
            times = self.clock.advance(clock_times(part)).calendar
            self.findings += self.stage.process(Arrivals(part, times, 0 * offsets, offsets))
            self.count += len(part)
        return self

    def alerts(self):
        """Ends the stream."""
        self.findings += self.stage.flush()
        return alerts_of(self.findings)


def alerts_on(flows, **options):
    return Watch(**options).feed(flows).alerts()


def naming(alerts, hosts, start, end):
    """Those that wake someone about one of the hosts, during that time."""
    return [
        alert
        for alert in waking(alerts)
        if set(alert.hosts) & set(hosts) and alert.last_seen >= start - 1 and alert.first_seen <= end + 3600
    ]
