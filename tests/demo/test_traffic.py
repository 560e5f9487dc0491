from ipaddress import ip_address
from itertools import islice

import numpy as np

from densewatch.alerts.grouping import group, summarise
from densewatch.demo.traffic import EPISODE_SECONDS, normal_traffic, story
from densewatch.feeds.encode import json_lines
from densewatch.flows.addresses import address_text
from densewatch.flows.records import Batch
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline

NOW = 1_700_000_000.0
PARTITIONS, RETAINED_BYTES = 4, 5 * 2**20  # of the embedded broker


def ends_of(flows):
    return flows["time"] + flows["duration"]


def as_batch(flows):
    return Batch(np.ascontiguousarray(flows), np.arange(len(flows)))


def alerts_after(seconds):
    flows = np.concatenate([part for _, part in islice(story(NOW), 1 + seconds)])
    findings = []
    for number in range(PARTITIONS):
        pipeline = Pipeline(StreamOptions(), "demo", number)
        findings += pipeline.process(as_batch(flows[number::PARTITIONS])).findings
    return [alert for members in group(findings) if (alert := summarise(members))]


def test_normal_traffic_fills_the_period_in_order_and_repeats_with_its_seed():
    flows = normal_traffic(NOW, 100, 50, seed=1)
    assert len(flows) == 5000
    assert np.diff(ends_of(flows)).min() > -0.002
    assert NOW - 0.002 < ends_of(flows).min() < NOW + 1
    assert NOW + 99 < ends_of(flows).max() < NOW + 100.002
    assert np.array_equal(flows, normal_traffic(NOW, 100, 50, seed=1))
    assert not np.array_equal(flows, normal_traffic(NOW, 100, 50, seed=2))


def test_the_story_names_no_public_address():
    flows = np.concatenate([part for _, part in islice(story(NOW), 90)])
    addresses = np.unique(np.concatenate([flows["src_lo"], flows["dst_lo"]]))
    assert not any(ip_address(address_text(0, low)).is_global for low in addresses)


def test_the_story_sends_each_flow_just_after_it_ends_across_episodes():
    (_, backlog), *live = islice(story(NOW), EPISODE_SECONDS + 60)
    assert ends_of(backlog).max() < NOW + 0.002
    assert len(json_lines(as_batch(backlog))) < PARTITIONS * RETAINED_BYTES / 3
    assert [delay for delay, _ in live] == list(range(1, EPISODE_SECONDS + 60))
    waits = np.concatenate([NOW + delay - ends_of(flows) for delay, flows in live])
    assert -0.002 < waits.min() <= waits.max() < 1.002


def test_the_story_alerts_early_and_once_for_each_incident():
    assert alerts_after(0) == []
    assert alerts_after(12)
    parties = [(alert.src_addr, alert.dst_addr) for alert in alerts_after(90)]
    assert parties == [(None, "10.0.3.60"), ("10.0.1.66", "10.0.3.20"), (None, "10.0.2.10")]
