"""The detector's contract: repeatable, bounded, calibrated, and harmless to query."""

import itertools
import json

import msgspec
import numpy as np
import pytest

from benchmarks.detection import alerting, false_discoveries
from benchmarks.detection.harness import Partition, alerts_of, column_names
from densewatch import archive
from densewatch.demo.incidents import (
    INCIDENTS,
    forged_flood,
    host_sweep,
    huge_upload,
    ipv4,
    merged,
    port_scan,
)
from densewatch.findings import Finding
from densewatch.flows.addresses import NO_ADDRESS
from densewatch.flows.schema import ABSENT
from tests.scoring.streams import (
    HOUR,
    START,
    blobs,
    in_units,
    office,
    shuffled,
    warm_topic,
    warm_vector_topic,
)


def eventful(kind):
    """Records, their times and their columns."""
    rng = np.random.default_rng(1)
    if kind.endswith("vectors"):
        late = shuffled(rng, blobs(rng, 5_000), in_units(rng.normal(-9, 1, (400, 4))))
        records = np.concatenate([blobs(rng, 6_000), late])
        return (
            records,
            START + np.arange(len(records)) / 3 if kind == "timed vectors" else None,
            column_names(4),
        )
    flows = merged(
        office(0, HOUR),
        port_scan(rng, START + 900),
        forged_flood(rng, START + 2_000, size=3_000),
        huge_upload(rng, START + 2_500),
    )
    if kind == "flows that get times late":
        flows["time"][:700] = np.nan
    if kind == "half of the flows":
        flows = alerting.swapped_midway(flows)[::2].copy()
    return flows, None, None


def stored(partition):
    return archive.pack(partition.detector.state())


@pytest.mark.parametrize(
    "kind", ["flows", "flows that get times late", "half of the flows", "vectors", "timed vectors"]
)
def test_batches_restarts_and_queries_change_nothing(kind):
    records, times, columns = eventful(kind)
    whole, pieces = Partition(columns=columns), Partition(columns=columns)
    expected = whole.observe(records, times)
    cuts = np.sort(np.r_[0, 1, 2, np.random.default_rng(2).integers(len(records), size=150), len(records)])
    parts = []
    for turn, (start, stop) in enumerate(itertools.pairwise(cuts)):
        parts.append(pieces.observe(records[start:stop], None if times is None else times[start:stop]))
        pieces.detector.score(*pieces.batch(records[-50:]))
        if turn % 5 == 0:
            state, pieces.detector = archive.unpack(stored(pieces)), Partition(columns=columns).detector
            pieces.detector.restore(state)
    for field in range(3):
        np.testing.assert_array_equal(np.concatenate([part[field] for part in parts]), expected[field])
    assert alerts_of(expected.findings)
    assert [finding for part in parts for finding in part.findings] == expected.findings
    assert stored(pieces) == stored(whole)


def test_acceptances_survive_a_restart():
    rng, partition = np.random.default_rng(0), warm_topic().partitions[0]
    findings = partition.observe(port_scan(rng, START + 2 * HOUR)).findings
    partition.detector.accept(pattern for finding in findings for pattern in finding.patterns)
    state, partition.detector = archive.unpack(stored(partition)), Partition().detector
    partition.detector.restore(state)
    assert not partition.observe(port_scan(rng, START + 3 * HOUR)).outliers.any()


def test_a_posted_record_gets_the_score_that_it_would_get_in_the_stream():
    partition = warm_topic().partitions[0]
    upload = huge_upload(np.random.default_rng(0), START + HOUR)
    scores, _, outliers = partition.detector.score(*partition.batch(np.repeat(upload, 3)))
    assert scores.tolist() == partition.observe(upload).scores.tolist() * 3
    assert outliers.all()


def test_findings_are_small_plain_json_with_distinct_ids_even_within_one_message():
    rng, partition = np.random.default_rng(0), warm_topic().partitions[0]
    batch, features = partition.batch(merged(*(make(rng, START + 2 * HOUR) for make in INCIDENTS.values())))
    batch.offsets[:] = 7
    findings = partition.detector.observe(
        batch, features, partition.clock.advance(batch.end_times())
    ).findings
    assert len({finding.id for finding in findings}) == len(findings) > 7
    for finding in findings:
        text = json.dumps(msgspec.to_builtins(finding), allow_nan=False)
        assert len(text) < 6_000
        assert msgspec.json.decode(text, type=Finding) == finding


def test_a_lone_extreme_vector_is_an_outlier_and_an_alert():
    rng = np.random.default_rng(0)
    verdicts = warm_vector_topic(rng).partitions[0].observe(in_units(np.array([[0.0, 0, 0, 400]])))
    [alert] = alerts_of(verdicts.findings)
    assert verdicts.outliers.all()
    assert (alert.explanation[0].feature, alert.explanation[0].actual) == ("x3", pytest.approx(4e9, rel=1e-3))
    assert alert.samples[0].offset == 12_000


def test_a_flood_of_forged_addresses_neither_grows_memory_nor_hides_a_slow_sweep():
    rng, partition = np.random.default_rng(0), warm_topic().partitions[0]
    flood = forged_flood(rng, START + 2 * HOUR, size=1_000_000, seconds=HOUR)
    flood["src_hi"], flood["src_lo"] = 0x2001_0DB8 << 32, rng.integers(2**63, size=len(flood))
    # On a usual port, so that only its fan-out gives it away.
    sweep = host_sweep(rng, START + 2 * HOUR + 60, size=100, seconds=HOUR, port=443)
    findings = partition.observe(merged(office(2 * HOUR, HOUR), flood, sweep)).findings
    victim, sweeper = alerts_of(findings)
    assert (victim.src_addr, victim.dst_addr, sweeper.src_addr) == (None, "10.0.0.80", "10.0.0.6")
    assert {standout.feature: standout.actual for standout in sweeper.explanation}["hosts_probed"] > 50
    assert len(findings) < 300
    assert len(stored(partition)) < 600_000


def test_findings_are_rationed_without_starving_a_real_incident():
    rng, partition = np.random.default_rng(0), warm_topic().partitions[0]
    noise = forged_flood(rng, START + 2 * HOUR, size=100_000, seconds=100, port=23)
    noise["dst_lo"] = ipv4("10.128.0.0") + rng.integers(2**20, size=len(noise))
    findings = partition.observe(merged(noise, port_scan(rng, START + 2 * HOUR + 50, seconds=20))).findings
    assert len(findings) < 500
    assert [alert.src_addr for alert in alerts_of(findings)] == ["10.0.0.5"]


def test_a_sparse_stream_s_alert_bears_its_record_s_own_time_unless_that_is_absurd():
    for offset, latest in ((0, 120), (10**9, 0)):
        partition, end = Partition(), START + 1_200 * HOUR
        partition.observe(office(0, 1_200 * HOUR, rate=1 / HOUR))
        [alert] = alerts_of(partition.observe(huge_upload(np.random.default_rng(0), end + offset)).findings)
        assert alert.first_seen == end + latest if latest else alert.first_seen < end


def test_flush_reports_each_remaining_record_once():
    partition = warm_topic().partitions[0]
    findings = partition.observe(huge_upload(np.random.default_rng(0), START + 2 * HOUR).repeat(100)).findings
    assert sum(finding.flows for finding in findings) < 100
    assert sum(finding.flows for finding in findings + partition.detector.flush()) == 100
    assert partition.detector.flush() == []


def test_absent_and_absurd_flow_fields_give_finite_scores():
    partition, flows = warm_topic().partitions[0], office(2 * HOUR, 600)
    flows["bytes"][::2], flows["duration"][::3], flows["duration"][1::7] = 2**63 - 1, np.nan, 1e300
    for name in ("packets", "rev_bytes", "rev_packets", "src_port", "dst_port", "proto"):
        flows[name][::5] = ABSENT
    for name in ("src_hi", "src_lo", "dst_hi", "dst_lo"):
        flows[name][::4] = NO_ADDRESS
    verdicts = partition.observe(flows)
    assert np.isfinite(verdicts.scores).all()
    assert all("None" not in alert.summary for alert in alerts_of(verdicts.findings))
    json.dumps(msgspec.to_builtins(verdicts.findings), allow_nan=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("usual", [0.0, 1e-300, 7.0, 1e300])
def test_a_constant_stream_is_quiet_until_an_absurd_value(usual):
    records = np.full((9_000, 2), usual)
    records[-1, 0] = -1.7e308
    verdicts = Partition(columns=("a", "b")).observe(records)
    assert np.flatnonzero(verdicts.outliers).tolist() == [8_999]
    assert np.isfinite(verdicts.scores).all()
    json.dumps(msgspec.to_builtins(verdicts.findings), allow_nan=False)


@pytest.mark.parametrize("width", [2, 10])
def test_p_values_of_ordinary_records_are_close_to_uniform(width):
    records = np.random.default_rng(3).normal(size=(80_000, width))
    p_values = Partition(columns=column_names(width)).observe(records).p_values[5_000:]
    for level in (0.5, 0.1, 0.01):
        assert np.mean(p_values <= level) == pytest.approx(level, rel=0.35)


@pytest.mark.parametrize("fdr", [0.01, 0.1])
@pytest.mark.parametrize(("draw", "width"), [(false_discoveries.gaussian, 2), (false_discoveries.mixture, 5)])
def test_the_false_discovery_rate_holds_with_useful_power(draw, width, fdr):
    rate, recall = false_discoveries.realised(draw, width, 0.02, fdr, seeds=(10, 11))
    assert rate <= fdr
    assert recall > 0.5


def test_a_rare_cluster_that_was_always_there_does_not_turn_into_outliers():
    rng, count = np.random.default_rng(0), 100_000
    rare, planted = rng.random(count) < 0.01, (rng.random(count) < 0.005) & (np.arange(count) > 6_000)
    X = rng.normal(size=(count, 8)) + 8 * rare[:, None]
    X[planted] = -rng.uniform(4, 12, (planted.sum(), 8))
    outliers = Partition(columns=column_names(8)).observe(X).outliers
    assert outliers[planted].mean() > 0.9
    assert planted[outliers].mean() >= 0.95


def test_the_far_tail_of_skewed_data_is_not_too_thin():
    records = np.random.default_rng(4).lognormal(sigma=0.75, size=(400_000, 3))
    p_values = Partition(columns=column_names(3)).observe(records).p_values
    assert np.mean(p_values <= 1e-4) <= 1e-4
