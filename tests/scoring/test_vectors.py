"""Findings and alerts on vectors."""

import json

import msgspec
import numpy as np
import pytest

from densewatch.findings import Finding
from densewatch.pipeline.commands import Accept, Confirm, Undo
from tests.scoring.streams import HOUR, START, after, alerts_of, blobs, in_units, restarted, shuffled
from tests.support.scoring import batch_of, new_pipeline, process

EXTREME = in_units(np.array([[0.0, 0, 0, 400]]))
INCIDENTS = [([-12, -12, 0, 0], 1_000, "new_cluster"), ([0, 12, 0, 8], 24_000, "surge")]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def command(kind, findings):
    patterns = tuple(pattern for finding in findings for pattern in finding.patterns)
    return kind(topic="topic", alert_id="alert", patterns=patterns)


def incident(rng, centre, count, calm=30_000):
    mixed = shuffled(rng, blobs(rng, 6_000), in_units(centre + rng.normal(size=(count, 4))))
    return np.concatenate([mixed, blobs(rng, calm)])


def test_untimed_vectors_are_judged_from_record_5001(rng):
    scores = process(new_pipeline(), blobs(rng, 5_100)).scores
    assert np.flatnonzero(scores).tolist() == list(range(5_000, 5_100))


def test_drifting_vectors_raise_no_alert(rng):
    drift = np.linspace(0, 10, 200_000)[:, None] * [1, 0.5, 0, 0]
    outcome = process(new_pipeline(), in_units(rng.normal(size=drift.shape) + drift))
    assert alerts_of(outcome.findings) == []
    assert outcome.outliers.mean() < 1e-3


def test_a_lone_extreme_vector_is_an_outlier_and_an_alert(rng):
    outcome = process(after(blobs(rng, 12_000)), EXTREME)
    [alert] = alerts_of(outcome.findings)
    assert outcome.outliers.all()
    assert (alert.explanation[0].feature, alert.explanation[0].actual) == ("x3", pytest.approx(4e9, rel=1e-3))
    assert alert.samples[0].offset == 12_000


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize(("centre", "count", "kind"), INCIDENTS)
def test_what_recurs_becomes_normal_after_probation_unless_it_is_confirmed(rng, centre, count, kind, hostile):
    records = incident(rng, centre, count, calm=0)
    pipeline = after(blobs(rng, 12_000), probation_records=3 * len(records))
    rounds = [process(pipeline, records).findings]
    pipeline.apply([command(Confirm, rounds[0])] if hostile else [])
    pipeline = restarted(pipeline)
    rounds += [process(pipeline, incident(rng, centre, count, calm=0)).findings for _ in range(5)]
    alerted = [kind in {alert.kind for alert in alerts_of(findings)} for findings in rounds]
    assert (alerted[:3], alerted[-1]) == ([True] * 3, hostile)


@pytest.mark.parametrize(("centre", "count", "kind"), INCIDENTS)
def test_an_acceptance_holds_in_partitions_with_other_scales_until_it_is_undone(rng, centre, count, kind):
    pipelines = [after(blobs(rng, 12_000), number) for number in range(3)]

    def findings(*commands):
        records, found = incident(rng, centre, count), []
        for pipeline in pipelines:
            pipeline.apply(commands)
            found += process(pipeline, records[pipeline.partition :: 3]).findings
        return found

    first = findings()
    [alert] = alerts_of(first)
    assert (alert.kind, alert.src_addr, alert.dst_addr) == (kind, None, None)
    accept = command(Accept, [finding for finding in first if finding.partition == 0])
    assert alerts_of(findings(accept)) == []
    assert [alert.kind for alert in alerts_of(findings(accept, Undo(topic="topic", target=accept.id)))] == [
        kind
    ]


def test_findings_are_small_plain_json_with_distinct_ids_even_within_one_message(rng):
    batch = batch_of(in_units(rng.normal(0, 300, (200, 4))))
    batch.offsets[:] = 7
    findings = after(blobs(rng, 12_000)).process(batch).findings
    assert len({finding.id for finding in findings}) == len(findings) > 7
    for finding in findings:
        text = json.dumps(msgspec.to_builtins(finding), allow_nan=False)
        assert len(text) < 3_000
        assert msgspec.json.decode(text, type=Finding) == finding


def test_findings_are_rationed(rng):
    times, pipeline = START + np.arange(3_000.0), new_pipeline()
    process(pipeline, rng.normal(size=(3_000, 30)), times)
    noise = rng.normal(0, 1_000, (20_000, 30))
    assert 100 < len(process(pipeline, noise, times[-1] + np.linspace(0, 100, len(noise))).findings) < 420


@pytest.mark.parametrize(("lead", "believed"), [(HOUR, True), (10**9, False)])
def test_a_sparse_stream_s_alert_bears_its_record_s_own_time_unless_that_is_absurd(rng, lead, believed):
    times, pipeline = START + HOUR * np.arange(150.0), new_pipeline(warm_up_flows=140)
    process(pipeline, blobs(rng, len(times)), times)
    [alert] = alerts_of(process(pipeline, EXTREME, times[-1:] + lead).findings)
    assert alert.first_seen == times[-1] + lead if believed else alert.first_seen < times[-1]


def test_flush_reports_each_remaining_record_once(rng):
    pipeline = after(blobs(rng, 12_000))
    pipeline.stages.detector.flush()
    findings = process(pipeline, EXTREME.repeat(100, axis=0)).findings
    assert sum(finding.flows for finding in findings) < 100
    assert sum(finding.flows for finding in findings + pipeline.stages.detector.flush()) == 100
    assert pipeline.stages.detector.flush() == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("usual", [0.0, 1e-300, 7.0, 1e100])
def test_a_constant_stream_is_quiet_until_an_absurd_value(usual):
    records = np.full((9_000, 2), usual)
    records[-1, 0] = -1e100
    outcome = process(new_pipeline(), records)
    assert np.flatnonzero(outcome.outliers).tolist() == [8_999]
    assert np.isfinite(outcome.scores).all()
    json.dumps(msgspec.to_builtins(outcome.findings), allow_nan=False)
