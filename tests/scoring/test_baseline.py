"""What the detector learns by itself, what it refuses to learn, and what an operator can teach it."""

import numpy as np
import pytest

from benchmarks.detection.harness import Partition, Topic, alerts_of, column_names
from densewatch.demo.incidents import INCIDENTS, ipv4, merged, password_guessing, port_scan
from tests.scoring.streams import (
    DAY,
    HOUR,
    START,
    blobs,
    in_units,
    more_of,
    office,
    shuffled,
    warm_topic,
    warm_vector_topic,
)


def accept(topic, findings):
    for partition in topic.partitions:
        partition.detector.accept([pattern for finding in findings for pattern in finding.patterns])


def test_warm_up_needs_both_records_and_time_and_says_which():
    fast, slow = Partition(), Partition()
    verdicts = fast.observe(office(0, 300, rate=20))
    slow.observe(office(0, HOUR, rate=0.1))
    assert not verdicts.scores.any()
    assert fast.detector.warm_up().progress == pytest.approx(0.5, abs=0.01)
    assert fast.detector.warm_up().waiting_for.endswith("more seconds of stream time")
    assert slow.detector.warm_up() == (False, 0.36, "640 more records")
    assert fast.observe(office(300, 400, rate=20)).scores[-1] > 0
    assert fast.detector.warm_up() == (True, 1.0, None)


def test_untimed_vectors_are_judged_from_record_5001():
    scores = Partition(columns=column_names(4)).observe(blobs(np.random.default_rng(0), 5_100)).scores
    assert np.flatnonzero(scores).tolist() == list(range(5_000, 5_100))


def test_flows_without_times_warm_up_by_count_and_alert():
    flows = merged(office(0, 4_000), port_scan(np.random.default_rng(0), START + 3_500))
    flows["time"] = np.nan
    [alert] = Topic().alerts(flows)
    assert (alert.src_addr, alert.timed) == ("10.0.0.5", False)


def test_a_day_of_attack_does_not_become_normal():
    attack = password_guessing(np.random.default_rng(0), START + 2 * HOUR, size=DAY, seconds=DAY, port=3389)
    flows = merged(office(2 * HOUR, DAY, rate=0.5), attack)
    verdicts = warm_topic(rate=0.5).partitions[0].observe(flows)
    assert verdicts.outliers[flows["dst_port"] == 3389][-1_000:].all()
    assert len(alerts_of(verdicts.findings)) == 1


def test_a_sweep_that_speeds_up_gently_does_not_become_normal():
    moments = [0.0]
    while moments[-1] < 2 * DAY:
        moments.append(moments[-1] + HOUR * 1_000 ** -(moments[-1] / (2 * DAY)))
    sweep = more_of(53, 0, DAY, rate=2)[: len(moments)]
    sweep["time"], sweep["src_lo"] = START + DAY + np.array(moments), ipv4("10.0.0.6")
    sweep["dst_lo"] = ipv4("10.20.0.1") + np.arange(len(sweep))
    alerts = Topic().alerts(merged(office(0, 3 * DAY, rate=0.5), sweep))
    assert sum(alert.flows for alert in alerts if alert.src_addr == "10.0.0.6") > 0.9 * len(sweep)


@pytest.mark.parametrize("hours_a_day", [24, 1])
@pytest.mark.parametrize(("port", "rate"), [(8883, 0.5), (53, 8)], ids=["new", "surging"])
def test_recurring_traffic_becomes_normal_after_probation(port, rate, hours_a_day):
    topic, alerted = warm_topic(rate=0.2), []
    for day in range(6):
        start = 2 * HOUR + day * DAY
        extra = more_of(53, start, hours_a_day * HOUR, rate)
        extra["dst_port"] = port
        if port != 53:
            extra["src_lo"] = ipv4("10.0.5.1")
        alerted.append(bool(topic.alerts(merged(office(start, DAY, rate=0.2), extra))))
    assert alerted[:3] == [True] * 3
    assert alerted[4:] == [False] * 2


def test_an_attack_repeated_after_the_probation_period_still_alerts():
    rng, topic = np.random.default_rng(0), warm_topic(rate=0.2)
    scans = [port_scan(rng, START + 3 * HOUR + day * DAY) for day in (0, 4)]
    alerts = topic.alerts(merged(office(2 * HOUR, 5 * DAY, rate=0.2), *scans))
    assert [alert.flows > 650 for alert in alerts] == [True, True]


def test_the_daily_cycle_and_slow_drift_raise_no_alert():
    topic = Topic()
    for step in range(2 * 144):  # from the quietest hour, with twenty times the traffic at noon
        flows = office(600 * step, 600, rate=0.3 + 5.7 * np.sin(np.pi * step / 144) ** 2)
        for counter in ("bytes", "rev_bytes", "packets", "rev_packets"):
            flows[counter] = flows[counter] * 8 ** (step / 288)
        assert topic.alerts(flows) == []


def test_drifting_vectors_raise_no_alert():
    rng = np.random.default_rng(0)
    drift = np.linspace(0, 10, 200_000)[:, None] * [1, 0.5, 0, 0]
    verdicts = Partition(columns=column_names(4)).observe(in_units(rng.normal(size=drift.shape) + drift))
    assert alerts_of(verdicts.findings) == []
    assert verdicts.outliers.mean() < 1e-3


def test_a_new_cluster_of_vectors_stays_unusual_until_its_probation_ends():
    rng = np.random.default_rng(0)
    partition = warm_vector_topic(rng, probation_records=60_000).partitions[0]
    flagged = []
    for _ in range(8):
        records = shuffled(rng, blobs(rng, 9_000), in_units(rng.normal(-12, 1, (1_000, 4))))
        verdicts = partition.observe(records)
        flagged.append(verdicts.outliers.sum())
    assert min(flagged[:6]) > 990
    assert flagged[-1] < 20
    assert alerts_of(verdicts.findings) == []


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("name", INCIDENTS)
def test_an_accepted_incident_stops_alerting_but_only_for_its_host(name, partitions):
    rng, topic = np.random.default_rng(0), warm_topic(partitions)

    def again(hour, **changes):
        attack = INCIDENTS[name](rng, START + hour * HOUR, **changes)
        return topic.findings(merged(office(hour * HOUR, 2 * HOUR), attack))

    findings = again(2)
    assert len(alerts_of(findings)) == 1
    accept(topic, findings)
    assert alerts_of(again(4)) == []
    role = "target" if name in ("forged-source flood", "reflection") else "source"
    elsewhere = {role: "10.9.9.9"} | (
        {"target": "10.9.9.8"} if name in ("DNS tunnel", "password guessing") else {}
    )
    assert len(alerts_of(again(6, **elsewhere))) == 1


def test_accepting_a_scan_does_not_excuse_the_same_host_s_other_incidents():
    rng, topic = np.random.default_rng(0), warm_topic()
    accept(topic, topic.findings(merged(office(2 * HOUR, HOUR), port_scan(rng, START + 2 * HOUR))))
    guessing = password_guessing(rng, START + 3 * HOUR, source="10.0.0.5")
    assert [alert.src_addr for alert in topic.alerts(merged(office(3 * HOUR, HOUR), guessing))] == [
        "10.0.0.5"
    ]


def test_a_surge_of_a_known_service_is_one_alert_and_can_be_accepted_and_unaccepted():
    topic = warm_topic(2, rate=5)

    def surge(hour):
        extra = more_of(53, hour * HOUR, 600, rate=180)
        return topic.findings(merged(office(hour * HOUR, HOUR, rate=5), extra))

    findings = surge(2)
    [alert] = alerts_of(findings)
    assert (alert.kind, alert.src_addr, alert.top_ports[0].port) == ("surge", None, 53)
    accept(topic, findings)
    assert alerts_of(surge(3)) == alerts_of(surge(4)) == []
    for partition in topic.partitions:
        partition.detector.forget_acceptances()
    assert [alert.kind for alert in alerts_of(surge(5))] == ["surge"]


@pytest.mark.parametrize(
    ("centre", "count", "kind"), [([-12, -12, 0, 0], 1_000, "new_cluster"), ([0, 12, 0, 8], 24_000, "surge")]
)
def test_vector_alerts_are_accepted_in_partitions_with_other_scales(centre, count, kind):
    rng = np.random.default_rng(0)
    topic = warm_vector_topic(rng, partitions=3)

    def incident():
        mixed = shuffled(rng, blobs(rng, 6_000), in_units(centre + rng.normal(size=(count, 4))))
        return topic.findings(np.concatenate([mixed, blobs(rng, 30_000)]))

    findings = incident()
    [alert] = alerts_of(findings)
    assert (alert.kind, alert.src_addr, alert.dst_addr) == (kind, None, None)
    accept(topic, [finding for finding in findings if finding.partition == 0])
    assert alerts_of(incident()) == []
