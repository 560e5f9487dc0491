"""The detector's contract: repeatable, calibrated, and harmless to query."""

import itertools

import numpy as np
import pytest

from densewatch.demo.incidents import forged_flood, merged, port_scan
from densewatch.pipeline.partition import features_of
from tests.scoring.streams import HOUR, START, blobs, in_units, office, restarted, shuffled
from tests.support.incident_flows import huge_upload, split_by_direction
from tests.support.scoring import batch_of, gaussian, mixture, new_pipeline, process, realised
from tests.support.streams import packed


def eventful(kind):
    """Records and their times."""
    rng = np.random.default_rng(1)
    if kind.endswith("vectors"):
        late = shuffled(rng, blobs(rng, 5_000), in_units(rng.normal(-9, 1, (400, 4))))
        records = np.concatenate([blobs(rng, 6_000), late])
        return records, START + np.arange(len(records)) / 3 if kind == "timed vectors" else None
    flows = merged(
        office(0, HOUR),
        port_scan(rng, START + 900),
        forged_flood(rng, START + 2_000, size=3_000),
        huge_upload(rng, START + 2_500),
    )
    if kind == "flows that get times late":
        flows["time"][:700] = np.nan
    if kind == "half of the flows":
        halves = split_by_direction(flows[flows["rev_packets"] > 0])
        flows = np.delete(halves, len(halves) // 2)[::2]
    return flows, None


@pytest.mark.parametrize(
    "kind", ["flows", "flows that get times late", "half of the flows", "vectors", "timed vectors"]
)
def test_batches_restarts_and_queries_change_nothing(kind):
    records, times = eventful(kind)
    whole, pieces, parts, query = new_pipeline(), new_pipeline(), [], batch_of(records[-50:])
    expected = process(whole, records, times)
    cuts = np.unique(np.r_[0, 1, 2, np.random.default_rng(2).integers(len(records), size=150), len(records)])
    for turn, (start, stop) in enumerate(itertools.pairwise(cuts)):
        parts.append(process(pieces, records[start:stop], None if times is None else times[start:stop]))
        pieces.stages.detector.score(query, features_of(query))
        if turn % 5 == 0:
            pieces = restarted(pieces)
    for field in ("scores", "p_values", "outliers"):
        found = np.concatenate([getattr(part, field) for part in parts])
        np.testing.assert_array_equal(found, getattr(expected, field))
    assert expected.outliers.any()
    assert bool(expected.findings) == kind.endswith("vectors")
    assert [finding for part in parts for finding in part.findings] == expected.findings
    assert packed(pieces) == packed(whole)


@pytest.mark.parametrize("width", [2, 10])
def test_p_values_of_ordinary_records_are_close_to_uniform(width):
    records = np.random.default_rng(3).normal(size=(80_000, width))
    p_values = process(new_pipeline(), records).p_values[5_000:]
    for level in (0.5, 0.1, 0.01):
        assert np.mean(p_values <= level) == pytest.approx(level, rel=0.35)


@pytest.mark.parametrize("fdr", [0.01, 0.1])
@pytest.mark.parametrize(("draw", "width"), [(gaussian, 2), (mixture, 5)])
def test_the_false_discovery_rate_holds_with_useful_power(draw, width, fdr):
    rate, recall = realised(draw, width, 0.02, fdr, seeds=(10, 11))
    assert rate <= fdr
    assert recall > 0.5


def test_a_burst_is_flagged_within_its_own_window_though_one_such_record_would_not_be():
    rng, pipeline = np.random.default_rng(0), new_pipeline()
    process(pipeline, rng.normal(size=(5_000 + 10 * 1_024, 5)))
    ray = np.linspace(0, 20, 2_000)[:, None] * np.ones(5)
    _, p_values, outliers = pipeline.stages.detector.score(batch_of(ray), ray)
    nearly = np.flatnonzero(p_values < 1e-4)[:1]
    assert not outliers[nearly].any()
    flags = process(pipeline, ray[nearly].repeat(500, axis=0)).outliers
    assert (flags[:8].any(), flags[32:].all()) == (False, True)


def test_a_rare_cluster_that_was_always_there_does_not_turn_into_outliers():
    rng, count = np.random.default_rng(0), 100_000
    rare, planted = rng.random(count) < 0.01, (rng.random(count) < 0.005) & (np.arange(count) > 6_000)
    X = rng.normal(size=(count, 8)) + 8 * rare[:, None]
    X[planted] = -rng.uniform(4, 12, (planted.sum(), 8))
    outliers = process(new_pipeline(), X).outliers
    assert outliers[planted].mean() > 0.9
    assert planted[outliers].mean() >= 0.95


def test_the_far_tail_of_skewed_data_is_not_too_thin():
    records = np.random.default_rng(4).lognormal(sigma=0.75, size=(400_000, 3))
    p_values = process(new_pipeline(), records).p_values
    assert np.mean(p_values <= 1e-4) <= 1e-4
