"""Each incident becomes one alert that names the right host; benign traffic stays quiet."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import kdd99
from benchmarks.detection import alerting
from benchmarks.detection.disguises import disguises
from benchmarks.detection.harness import Partition, Topic, column_names, desktop, luflow
from densewatch.demo.incidents import (
    INCIDENTS,
    dns_tunnel,
    forged_flood,
    host_sweep,
    huge_upload,
    ipv4,
    merged,
    password_guessing,
    port_scan,
    reflection,
    split_by_direction,
)
from tests.scoring.streams import HOUR, START, more_of, office, warm_topic


def usual_sizes(rng, start, host):
    for name, make in INCIDENTS.items():
        yield (
            name,
            name,
            make(rng, start, **{"target" if name in alerting.AIMED_AT_VICTIM else "source": host}),
        )


@pytest.mark.parametrize("one_way", [False, True])
@pytest.mark.parametrize("partitions", [1, 8])
def test_each_incident_is_one_timely_alert(partitions, one_way):
    for name, outcome in alerting.trials(office(0, 6 * HOUR), partitions, one_way, usual_sizes):
        assert (len(outcome.alerts), outcome.others) == (1, []), name
        assert outcome.delay <= (600 if name == "slow host sweep" else 60), name


@pytest.mark.parametrize("one_way", [False, True])
def test_incidents_are_found_however_they_are_written(one_way):
    for name, outcome in alerting.trials(office(0, 3 * HOUR), 1, one_way, disguises):
        assert (len(outcome.alerts), outcome.others) == (1, []), name


def test_a_client_s_burst_is_found_beside_a_far_busier_client():
    relay, burst = more_of(53, 0, HOUR, rate=60), more_of(53, 3_000, 300, rate=30)
    relay["src_lo"], burst["src_lo"] = ipv4("10.0.0.25"), ipv4("10.0.1.10")
    assert [alert.src_addr for alert in Topic().alerts(merged(office(0, HOUR), relay, burst))] == [
        "10.0.1.10"
    ]


@pytest.mark.parametrize("partitions", [2, 8])
def test_partitions_that_swap_requests_for_replies_stay_quiet(partitions):
    assert Topic(partitions).alerts(alerting.swapped_midway(office(0, 5 * HOUR))) == []


def test_a_partition_that_has_seen_only_requests_still_finds_a_reflection():
    topic = Topic()
    topic.findings(alerting.swapped_midway(office(0, 4 * HOUR))[:20_000:2])
    attack = reflection(np.random.default_rng(0), START + 2 * HOUR, size=500, port=53, target="10.0.1.10")
    assert [alert.dst_addr for alert in topic.alerts(split_by_direction(attack))] == ["10.0.1.10"]


def test_guessing_is_found_beside_a_client_that_browses_as_fast():
    rng = np.random.default_rng(0)
    browsing = [
        password_guessing(rng, START + at, size=600, seconds=120, port=443) for at in (60, 400, 3_000)
    ]
    for burst in browsing:
        burst["dst_lo"] = ipv4("198.51.100.0") + rng.integers(50, size=len(burst))
    guessing = password_guessing(rng, START + 5_000, size=600, seconds=120, port=443)
    [alert] = Topic().alerts(merged(office(0, 2 * HOUR), *browsing, guessing))
    assert (alert.dst_addr, alert.explanation[0].feature) == ("10.0.0.22", "repeated_flows")


def test_a_modest_tunnel_of_usual_queries_is_found_on_eight_partitions():
    tunnel = dns_tunnel(np.random.default_rng(0), START + 2 * HOUR, size=600)
    tunnel["bytes"], tunnel["rev_bytes"] = 90, 200
    assert [alert.src_addr for alert in warm_topic(8).alerts(merged(office(2 * HOUR, 600), tunnel))] == [
        "10.0.0.8"
    ]


@pytest.mark.parametrize("partitions", [1, 8])
def test_a_tunnel_through_one_socket_is_found_in_its_few_records(partitions):
    tunnel = dns_tunnel(np.random.default_rng(0), START + 2 * HOUR, size=10, seconds=300)
    tunnel["src_port"], tunnel["duration"] = 45_000, 30
    tunnel["bytes"], tunnel["rev_bytes"], tunnel["packets"], tunnel["rev_packets"] = 70_000, 90_000, 300, 300
    alerts = warm_topic(partitions).alerts(merged(office(2 * HOUR, 900), tunnel))
    assert [alert.src_addr for alert in alerts] == ["10.0.0.8"]


def test_a_refused_scan_without_flags_or_telling_ports_is_blamed_on_the_scanner():
    for seed in range(4):
        rng, topic = np.random.default_rng(seed), Topic()
        scan = port_scan(rng, START + HOUR, size=500)
        scan["src_port"], scan["dst_port"] = rng.integers(1_024, 65_536, (2, 500))
        scan["rev_bytes"], scan["rev_packets"], scan["tcp_flags"] = 40, 1, -1
        alerts = topic.alerts(split_by_direction(merged(office(0, HOUR), scan)))
        assert [alert.src_addr for alert in alerts] == ["10.0.0.5"]


@pytest.mark.parametrize(("hours", "alerts"), [(2, 0), (26, 1)])
def test_a_few_larger_flows_of_a_known_service_are_news_only_after_a_whole_day(hours, alerts):
    larger = more_of(53, hours * HOUR, HOUR, rate=0.1)[:60]
    larger["src_lo"], larger["dst_lo"] = ipv4("10.0.1.10"), ipv4("10.0.9.0") + np.arange(60) % 3
    larger["bytes"], larger["packets"], larger["duration"] = 50_000, 40, 20
    assert len(Topic().alerts(merged(office(0, (hours + 1) * HOUR, rate=0.5), larger))) == alerts


def test_a_new_service_is_not_explained_by_the_sizes_of_another():
    guessing = password_guessing(np.random.default_rng(0), START + 2 * HOUR, port=5_900)
    [alert] = warm_topic().alerts(guessing)
    features = {standout.feature for standout in alert.explanation}
    assert "new_service" in features
    assert not features & {"bytes_sent", "bytes_returned", "packets", "duration", "service_port"}


def test_simultaneous_incidents_stay_apart():
    rng = np.random.default_rng(0)
    attacks = [make(rng, START + 2 * HOUR) for make in INCIDENTS.values()]
    alerts = warm_topic(4).alerts(merged(office(2 * HOUR, HOUR), *attacks))
    sources = {"10.0.0.5", "10.0.0.6", "10.0.0.7", "10.0.0.8", "203.0.113.7"}
    assert sorted(alert.src_addr or alert.dst_addr for alert in alerts) == sorted(
        sources | {"10.0.0.80", "10.0.0.81"}
    )


@pytest.mark.parametrize("partitions", [1, 8])
def test_a_flood_spread_over_a_network_is_one_alert_and_hides_no_sweep(partitions):
    rng = np.random.default_rng(0)
    flood = forged_flood(rng, START + 2 * HOUR, size=60_000, seconds=600, target="10.9.1.0", port=80)
    flood["dst_lo"] += rng.integers(256, size=len(flood), dtype=np.uint64)
    sweep = host_sweep(rng, START + 2 * HOUR + 60, size=80, seconds=540)
    alerts = warm_topic(partitions).alerts(merged(office(2 * HOUR, 900), flood, sweep))
    assert [alert.src_addr for alert in alerts] == [None, "10.0.0.6"]


def test_floods_of_different_services_on_neighbouring_hosts_stay_apart():
    rng = np.random.default_rng(0)
    large = forged_flood(rng, START + 2 * HOUR, target="10.9.1.1", port=80)
    small = forged_flood(rng, START + 2 * HOUR + 10, size=1_000, seconds=30, target="10.9.1.2", port=22)
    assert [alert.dst_addr for alert in warm_topic().alerts(merged(large, small))] == ["10.9.1.1", "10.9.1.2"]


def test_a_flood_does_not_hide_a_later_scan_of_its_victim():
    rng = np.random.default_rng(0)
    flood = forged_flood(rng, START + 2 * HOUR, size=80_000, seconds=800, target="10.0.0.9", port=8_080)
    scan = port_scan(rng, START + 2 * HOUR + 200, size=120, seconds=600)
    alerts = warm_topic().alerts(merged(office(2 * HOUR, 900), flood, scan))
    assert [(alert.src_addr, alert.dst_addr) for alert in alerts] == [
        (None, "10.0.0.9"),
        ("10.0.0.5", "10.0.0.9"),
    ]


def test_a_flood_is_not_laid_on_a_host_that_its_victim_scans():
    rng, topic = np.random.default_rng(0), Topic()
    flood = forged_flood(rng, START + HOUR, target="10.0.0.5", port=25_565)
    scan = port_scan(rng, START + HOUR - 60, size=5_000, seconds=30)
    flood["proto"], flood["tcp_flags"] = 17, -1
    scan["src_port"], scan["dst_port"] = rng.integers(1_024, 65_536, (2, 5_000))
    scan["rev_bytes"], scan["rev_packets"], scan["tcp_flags"] = 40, 1, -1
    alerts = topic.alerts(split_by_direction(merged(office(0, HOUR + 300), flood, scan)))
    assert max(alerts, key=lambda alert: alert.flows).dst_addr == "10.0.0.5"


def test_a_few_reflectors_on_a_high_port_are_not_each_a_scanner():
    rng = np.random.default_rng(0)
    flows = reflection(rng, START + HOUR, size=8_000, seconds=160, port=11_211)
    flows["src_lo"] = ipv4("198.51.100.0") + rng.integers(30, size=len(flows))
    flows["bytes"], flows["packets"] = 1_400, 1
    alerts = Topic().alerts(split_by_direction(merged(office(0, HOUR + 300), flows)))
    assert [alert.dst_addr for alert in alerts] == ["10.0.0.81"]


def test_a_reflection_from_several_services_names_its_victim():
    flows = reflection(np.random.default_rng(0), START + 2 * HOUR)
    flows["src_port"] = np.resize([53, 123, 389, 1_900], len(flows))
    flows["dst_port"] = 4_444
    assert [alert.dst_addr for alert in warm_topic().alerts(flows)] == ["10.0.0.81"]


def test_a_scan_is_explained_in_plain_units_with_samples_at_their_offsets():
    topic = warm_topic()
    flows = merged(office(2 * HOUR, 600), port_scan(np.random.default_rng(0), START + 2 * HOUR))
    first_offset = topic.sent
    [alert] = topic.alerts(flows)
    assert alert.summary.startswith("10.0.0.5 reached 700 ports on 10.0.0.9 in 90 s; usual is under ")
    assert (alert.kind, alert.flows) == ("outliers", 700)
    assert alert.explanation[0].feature == "ports_probed"
    assert alert.samples
    for sample in alert.samples:
        assert sample.record["dst_port"] == flows["dst_port"][sample.offset - first_offset]


@pytest.mark.parametrize("view", [merged, split_by_direction])
def test_a_huge_download_is_no_alert(view):
    topic = Topic()
    download = huge_upload(np.random.default_rng(0), START + HOUR, size=50_000_000_000)
    for counter in ("bytes", "packets"):
        download[counter], download[f"rev_{counter}"] = (
            download[f"rev_{counter}"].copy(),
            download[counter].copy(),
        )
    assert topic.alerts(view(merged(office(0, 2 * HOUR), download))) == []


@pytest.mark.usefixtures("public_data")
class TestOnPublicData:
    def test_a_benign_day_raises_at_most_five_alerts(self):
        for flows in (desktop("008"), desktop("011"), luflow(18)[0], luflow(26)[0]):
            assert len(Topic().alerts(flows)) <= 5
            assert len(Topic().alerts(split_by_direction(flows))) <= 5

    def test_luflow_attacks_rank_above_benign_flows(self):
        flows, attacks = (np.concatenate(parts) for parts in zip(luflow(26), luflow(28), strict=True))
        assert average_precision_score(attacks, Partition().observe(flows).scores) > 0.9

    def test_kdd_attacks_rank_above_normal_connections(self):
        X, classes = kdd99()
        assert (
            roc_auc_score(classes != "normal", Partition(columns=column_names(34)).observe(X).scores) > 0.97
        )
