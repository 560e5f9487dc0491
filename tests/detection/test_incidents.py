"""Each incident becomes one alert that names the right host; benign traffic stays quiet."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import kdd99
from benchmarks.detection import alerting
from benchmarks.detection.disguises import disguises
from benchmarks.detection.harness import Partition, Topic, column_names, desktop, luflow
from densewatch.demo.incidents import INCIDENTS, huge_upload, ipv4, merged, port_scan, split_by_direction
from tests.detection.streams import HOUR, START, more_of, office, warm_topic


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
        assert outcome.delay <= {"slow host sweep": 600, "password guessing": 120, "DNS tunnel": 120}.get(
            name, 60
        ), name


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


def test_simultaneous_incidents_stay_apart():
    rng = np.random.default_rng(0)
    attacks = [make(rng, START + 2 * HOUR) for make in INCIDENTS.values()]
    alerts = warm_topic(4).alerts(merged(office(2 * HOUR, HOUR), *attacks))
    sources = {"10.0.0.5", "10.0.0.6", "10.0.0.7", "10.0.0.8", "203.0.113.7"}
    assert sorted(alert.src_addr or alert.dst_addr for alert in alerts) == sorted(
        sources | {"10.0.0.80", "10.0.0.81"}
    )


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
