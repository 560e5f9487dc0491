from typing import get_args

import numpy as np
import pytest

from densewatch import archive
from densewatch.errors import SettingsError
from densewatch.findings import Pattern
from densewatch.pipeline.commands import Accept, Relearn, Undo
from densewatch.pipeline.frames import least_missed
from densewatch.pipeline.models import build_model
from densewatch.pipeline.options import ModelName, StreamOptions
from densewatch.pipeline.partition import Pipeline
from tests.support.streams import SCANNER, START, blobs, feed, learnt, office, packed, scan

ATTACKED = office() + scan(START + 1800) + office(START + 1840, 200, seed=1)
SCANNING = (Pattern(rule="scan", part="client", host=SCANNER),)
STREAMS = {"flows": ATTACKED, "vectors": blobs([[0, 0], [20, 5]], 5500)[0] + blobs([[90, 90]], 500)[0]}


def findings_of(outcomes):
    return [finding for outcome in outcomes for finding in outcome.findings]


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("model", get_args(ModelName))
def test_batch_sizes_restarts_and_queries_change_nothing(model, stream):
    messages, options = STREAMS[stream], StreamOptions(model=model)
    unbroken = Pipeline(options, "flows", 0)
    (expected,) = feed(unbroken, messages, len(messages))

    broken, outcomes, random = Pipeline(options, "flows", 0), [], np.random.default_rng(1)
    while broken.offset < len(messages):
        outcomes += feed(broken, messages[broken.offset :][: random.choice([1, 7, 333, 1500])], 400)
        broken.frame()
        if random.random() < 0.5:
            broken = Pipeline.from_state(archive.unpack(packed(broken)), options)

    assert packed(broken) == packed(unbroken)
    assert findings_of(outcomes) == expected.findings
    assert bool(expected.findings) == (stream == "vectors")
    np.testing.assert_array_equal(np.concatenate([outcome.scores for outcome in outcomes]), expected.scores)


@pytest.mark.parametrize("stream", STREAMS)
def test_the_tally_says_which_records_came_after_warm_up(stream):
    pipeline = Pipeline(StreamOptions(), "flows", 0)
    (outcome,) = feed(pipeline, STREAMS[stream], len(STREAMS[stream]))
    first, times = np.flatnonzero(outcome.scores)[0], outcome.batch.end_times()
    assert 0 < pipeline.tally.judged == pytest.approx(len(outcome.scores) - first, abs=5)
    assert pipeline.tally.judged_since == (None if times is None else pytest.approx(times[first], abs=60))


def test_bad_records_are_counted_and_never_touch_the_model():
    good = office(seconds=500)
    bad = [b"{", b"\xff\xfe", good[0].replace(b'"bytes":', b'"bytes":-'), b"[1, 2]"]
    clean, dirty = learnt(good), learnt(good[:700] + bad + [None] + good[700:])
    tally = dirty.tally
    assert (tally.accepted, tally.skipped, tally.rejected) == (len(good), 1, 4)
    assert [rejected.offset for rejected in tally.latest_rejected] == [700, 701, 702, 703]
    for part in ("model", "tracker"):
        assert len({archive.pack(each.stages.learner.state()[part]) for each in (dirty, clean)}) == 1


def test_an_acceptance_is_applied_once_and_ends_the_outliers():
    pipeline, patterns = learnt(ATTACKED), SCANNING
    untaught = Pipeline.from_state(archive.unpack(packed(pipeline)))
    commands = [Accept(topic="flows", alert_id="a", patterns=patterns), Relearn(topic="another")]
    assert [pipeline.apply(commands), pipeline.apply(commands)] == [True, False]

    again = office(START + 2040, 1800, seed=2) + scan(START + 3840)
    flagged = [feed(each, again, len(again))[0].outliers[-700:].mean() for each in (untaught, pipeline)]
    assert flagged[0] > 0.9
    assert flagged[1] < 0.05


@pytest.mark.parametrize("relearning", [False, True])
def test_an_undone_acceptance_is_forgotten_although_its_traffic_went_on(relearning):
    pipeline, patterns = learnt(ATTACKED), SCANNING
    mistake, other = (Accept(topic="flows", alert_id="a", patterns=some) for some in (patterns, ()))
    pipeline.apply([mistake, other])
    assert not feed(pipeline, scan(START + 2040))[0].outliers.any()

    pipeline, accepting = Pipeline.from_state(archive.unpack(packed(pipeline))), pipeline.revision
    commands = [mistake, other, Undo.of(mistake), *[Relearn(topic="flows")] * relearning]
    assert [pipeline.apply(known) for known in (commands, commands, commands[1:], [])] == [1, 0, 0, 0]
    assert (pipeline.acceptances, pipeline.revision > accepting) == ([other.id], True)
    again = office(START + 2100, 1800, seed=2) + scan(START + 3900)
    assert feed(pipeline, again, len(again))[0].outliers[-700:].mean() > 0.9


def test_only_a_relearning_later_than_the_last_is_applied():
    pipeline, older, newer = (
        learnt(office(seconds=100)),
        *(Relearn(topic="flows", created=at) for at in (1, 2)),
    )
    assert [pipeline.apply([command]) for command in (newer, older, newer)] == [True, False, False]


def test_relearning_restarts_warm_up_and_keeps_the_clusters():
    pipeline = learnt(ATTACKED)
    clusters = archive.pack(pipeline.stages.learner.state())
    assert pipeline.stages.detector.warm_up().done
    assert pipeline.apply([Relearn(topic="flows")])
    assert pipeline.stages.detector.warm_up().progress == 0
    assert archive.pack(pipeline.stages.learner.state()) == clusters


def test_the_false_discovery_rate_may_change_but_the_model_may_not():
    state = archive.unpack(packed(learnt(office(seconds=100))))
    assert Pipeline.from_state(state, StreamOptions(fdr=0.01)).options.fdr == 0.01
    with pytest.raises(SettingsError, match="model='denstream'"):
        Pipeline.from_state(state, StreamOptions(model="hsdstream"))


@pytest.mark.parametrize(
    ("params", "message"),
    [({"epsilom": 1}, "no epsilom"), ({"epsilon": -1}, "epsilon"), ({"mu": "x"}, "mu|type")],
)
def test_a_wrong_model_parameter_is_named_before_any_record(params, message):
    with pytest.raises(SettingsError, match=message):
        build_model(StreamOptions(model_params=params), flows=True)


def test_history_thins_with_age_and_keeps_its_ends():
    moments = []
    for moment in range(5000):
        moments.append(moment)
        if len(moments) > 50:
            del moments[least_missed(moments)]
    gaps = np.diff(moments)
    assert (moments[0], moments[-1]) == (0, 4999)
    assert gaps[:5].mean() > 5 * gaps[-5:].mean()
