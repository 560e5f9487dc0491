from ipaddress import ip_address
from itertools import islice

import numpy as np

from densewatch.demo.network import DAY, company, simulate
from densewatch.demo.story import EPISODE_SECONDS, story
from densewatch.feeds.encode import json_lines
from densewatch.flows.addresses import address_text
from densewatch.flows.records import Batch, clock_times
from tests.support.detection import Watch, alerts_of, waking

NOW = 1_700_000_000.0
PARTITIONS, RETAINED_BYTES = 4, 5 * 2**20  # of the embedded broker


def first(seconds):
    return np.concatenate([part for _, part in islice(story(NOW), 1 + seconds)])


def test_the_story_names_no_public_address():
    flows = first(90)
    addresses = np.unique(np.concatenate([flows["src_lo"], flows["dst_lo"]]))
    assert not any(ip_address(address_text(0, low)).is_global for low in addresses)


def test_the_story_sends_each_flow_just_after_it_ends_across_episodes():
    (_, backlog), *live = islice(story(NOW), EPISODE_SECONDS + 60)
    assert clock_times(backlog).max() < NOW + 0.002
    assert len(json_lines(Batch(backlog, np.arange(len(backlog))))) < PARTITIONS * RETAINED_BYTES / 2
    assert [delay for delay, _ in live] == list(range(1, EPISODE_SECONDS + 60))
    waits = np.concatenate([NOW + delay - clock_times(flows) for delay, flows in live])
    assert -0.002 < waits.min() <= waits.max() < 1.002


def test_within_15_seconds_the_story_shows_roles_a_beacon_a_scan_and_a_flood():
    watch = Watch().feed(first(15))
    found = [(alert.rule, alert.host) for alert in waking(alerts_of(watch.findings))]
    assert found == [("beacon", "10.0.1.23"), ("scan", "10.0.1.50"), ("flood", "10.0.9.10")]
    assert len(set(watch.stage.profiles.tables.hosts.rows["role"].tolist()) - {0}) >= 4


def test_a_simulated_habit_keeps_its_beat_from_one_stretch_to_the_next():
    def polls(flows):
        return clock_times(flows[flows["dst_port"] == 161]).round(1)

    whole = simulate(company(0.2), NOW, DAY / 12)
    parts = np.concatenate([simulate(company(0.2), NOW + n * DAY / 24, DAY / 24) for n in range(2)])
    assert len(polls(whole)) == 3 * 24
    assert np.allclose(polls(whole), polls(parts), atol=0.11, rtol=0)
