"""Which flows are outliers: what the baseline learns, what it refuses to learn, and what it is told."""

import numpy as np
import pytest

from densewatch.demo.incidents import forged_flood, ipv4, port_scan
from densewatch.findings import Pattern
from densewatch.flows.addresses import NO_ADDRESS
from densewatch.flows.features import TCP, UDP
from densewatch.flows.schema import ABSENT
from densewatch.pipeline.commands import Accept, Confirm, Undo
from densewatch.scoring.activity import NEW_SERVICE, WIDTH
from densewatch.scoring.services import Services
from tests.scoring.streams import DAY, HOUR, START, after, flagged, more_of, office, restarted
from tests.support.incident_flows import (
    INCIDENTS,
    host_sweep,
    huge_upload,
    password_guessing,
    split_by_direction,
)
from tests.support.scoring import batch_of, mix_in, new_pipeline, process
from tests.support.streams import packed

NOW = START + 2 * HOUR  # a Wednesday, at 0:13 UTC


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def warm():
    return after(office(0, 2 * HOUR, rate=1))


def command(kind, *patterns):
    return kind(topic="topic", alert_id="alert", patterns=patterns)


def test_warm_up_needs_both_records_and_time_and_says_which():
    fast, slow = new_pipeline(), after(office(0, HOUR, rate=0.1))
    assert not process(fast, office(0, 300, rate=20)).scores.any()
    assert fast.stages.detector.warm_up().progress == pytest.approx(0.5, abs=0.01)
    assert fast.stages.detector.warm_up().waiting_for.endswith("more seconds of stream time")
    assert slow.stages.detector.warm_up() == (False, 0.36, "640 more records")
    assert process(fast, office(300, 400, rate=20)).scores[-1] > 0
    assert fast.stages.detector.warm_up() == (True, 1.0, None)


def test_flows_without_times_warm_up_by_count(rng):
    flows, is_scan = mix_in(office(0, 4_000), port_scan(rng, START + 3_500))
    flows["time"] = np.nan
    outcome = process(new_pipeline(), flows)
    assert np.flatnonzero(outcome.scores)[0] == 5_000
    assert outcome.outliers[is_scan].mean() > 0.9


@pytest.mark.parametrize("written", [np.asarray, split_by_direction], ids=["two-way", "one-way"])
@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incident_s_flows_are_outliers_and_the_others_are_not(name, written, rng):
    flows, is_attack = mix_in(written(office(0, 3 * HOUR)), written(INCIDENTS[name](rng, NOW)))
    outcome = process(new_pipeline(), flows)
    assert outcome.outliers[is_attack].mean() > 0.8
    assert outcome.outliers[~is_attack].mean() < 0.005
    assert outcome.findings == []


@pytest.mark.parametrize("make", [forged_flood, host_sweep])
def test_scans_and_floods_stand_out_where_single_probes_like_theirs_are_usual(make, rng):
    stray = np.concatenate([make(rng, START + 10 * step, size=1, seconds=1) for step in range(1_080)])
    stray["src_lo"], stray["dst_lo"] = ipv4("198.18.0.0") + rng.integers(2**17, size=(2, len(stray)))
    background, _ = mix_in(office(0, 3 * HOUR), stray)
    assert flagged(new_pipeline(), background, make(rng, NOW)).mean() > 0.8


def test_no_new_service_hides_behind_a_known_one(rng):
    every = (np.array([TCP, UDP])[:, None] << 16 | np.arange(32_769)).ravel()
    known, services = rng.random(len(every)) < 0.3, Services()
    points = np.zeros((len(every), WIDTH), np.float32)
    for rows in np.array_split(rng.permutation(len(every)), 20):
        services.learn(points[rows], every[rows], known[rows].astype(float), fade=1.0, young=False)
    services.assess(points, every)
    np.testing.assert_array_equal(points[:, NEW_SERVICE] == 0, known)


def test_usual_flows_are_outliers_on_any_other_port(warm):
    flows = more_of(443, 2 * HOUR, HOUR, rate=1)[:1].repeat(32_000)
    flows["dst_port"] = np.arange(len(flows))
    scores, _, _ = warm.stages.detector.score(batch_of(flows), process(new_pipeline(), flows).features)
    unused = ~np.isin(flows["dst_port"], office(0, 2 * HOUR, rate=1)["dst_port"])
    assert scores[unused].min() > scores[443] + 1


def test_a_partition_that_has_seen_only_requests_takes_the_replies_for_no_news():
    flows = office(0, 4 * HOUR)
    halves = split_by_direction(flows[flows["rev_packets"] > 0])
    share = np.delete(halves, len(halves) // 2)[::2]  # one is lost, which swaps what each partition gets
    assert process(new_pipeline(), share).outliers.mean() < 0.01


def test_a_day_of_attack_does_not_become_normal(warm, rng):
    attack = password_guessing(rng, NOW, size=DAY // 2, seconds=DAY, port=3389)
    assert flagged(warm, office(2 * HOUR, DAY, rate=0.3), attack)[-1_000:].all()


def test_a_sweep_that_speeds_up_gently_does_not_become_normal():
    moments = [0.0]
    while moments[-1] < 2 * DAY:
        moments.append(moments[-1] + HOUR * 1_000 ** -(moments[-1] / (2 * DAY)))
    sweep = more_of(53, 0, DAY, rate=2)[: len(moments)]
    sweep["time"], sweep["src_lo"] = START + DAY + np.array(moments), ipv4("10.0.0.6")
    sweep["dst_lo"] = ipv4("10.20.0.1") + np.arange(len(sweep))
    assert flagged(new_pipeline(), office(0, 3 * DAY, rate=0.5), sweep).mean() > 0.9


@pytest.mark.parametrize(("busy", "hostile"), [(1.0, False), (0.1, False), (0.1, True)])
def test_recurring_traffic_becomes_normal_after_probation_unless_it_is_confirmed(busy, hostile):
    period, unusual = 4 * HOUR, []
    pipeline = after(office(0, 2 * HOUR, rate=0.2), probation_seconds=3 * period)
    pipeline.apply([command(Confirm, Pattern(rule="beacon", host="10.0.5.1"))] if hostile else [])
    for start in range(2 * HOUR, 6 * period, period):
        extra = more_of(53, start, busy * period, rate=0.6)
        extra["dst_port"], extra["src_lo"] = 8883, ipv4("10.0.5.1")
        pipeline = restarted(pipeline)
        unusual.append(flagged(pipeline, office(start, period, rate=0.2), extra).mean() > 0.5)
    assert (unusual[:3], unusual[4:]) == ([True] * 3, [hostile] * 2)


def test_an_attack_repeated_after_the_probation_period_still_stands_out(rng):
    scans = np.concatenate([port_scan(rng, NOW + hour * HOUR) for hour in (0, 8)])
    assert (
        flagged(new_pipeline(probation_seconds=6 * HOUR), office(0, 11 * HOUR, rate=0.3), scans).mean() > 0.95
    )


def test_the_daily_cycle_and_slow_drift_are_followed():
    pipeline = new_pipeline()
    for step in range(144):  # from the quietest hour, with twenty times the traffic at noon
        flows = office(1_200 * step, 1_200, rate=0.15 + 2.85 * np.sin(np.pi * step / 72) ** 2)
        for counter in ("bytes", "rev_bytes", "packets", "rev_packets"):
            flows[counter] = flows[counter] * 8 ** (step / 144)
        assert process(pipeline, flows).outliers.sum() <= 5


SSH = TCP << 16 | 22


@pytest.mark.parametrize(
    ("pattern", "covered"),
    [
        (Pattern(host="10.0.0.22"), True),
        (Pattern(host="203.0.113.7", peer="10.0.0.22", service=SSH), True),
        (Pattern(host="10.0.0.0/24", peer="203.0.113.0/29", service=SSH), True),
        (Pattern(host="10.0.0.22", hours=(48,)), True),
        (Pattern(host="10.0.0.22", hours=(48,), timezone="Asia/Tokyo"), False),
        (Pattern(host="10.0.0.23"), False),
        (Pattern(host="::a00:16"), False),
        (Pattern(host="10.0.0.22", peer="203.0.113.8/29"), False),
        (Pattern(host="10.0.0.22", service=SSH + 1), False),
        (Pattern(host="203.0.113.7", rule="scan"), False),
        (Pattern(host="10.0.0.22", rule="silence"), False),
        (Pattern(rule="guessing"), False),
        (Pattern(low=(-99.0,) * WIDTH, high=(99.0,) * WIDTH), False),
    ],
)
def test_an_acceptance_covers_its_host_peer_service_and_hours_alone(warm, rng, pattern, covered):
    warm.apply([command(Accept, pattern)])
    share = process(restarted(warm), password_guessing(rng, NOW)).outliers.mean()
    assert share == 0 if covered else share > 0.8


def test_an_accepted_scan_teaches_nothing_and_gives_way_to_an_undoing_or_a_confirmation(warm, rng):
    pattern, hours = Pattern(host="10.0.0.5", rule="scan", part="client"), iter(range(2, 9))
    accept, confirm = command(Accept, pattern), command(Confirm, pattern)

    def stands_out(*commands, **hosts):
        warm.apply(commands)
        start = next(hours) * HOUR
        return flagged(warm, office(start, HOUR, rate=1), port_scan(rng, START + start, **hosts)).mean()

    assert stands_out(accept) == 0
    assert stands_out(accept, source="10.0.0.6", target="10.0.0.5") > 0.9
    assert stands_out(accept, confirm) > 0.9
    assert stands_out(accept, confirm, Undo(topic="topic", target=confirm.id)) == 0
    assert stands_out(accept, Undo(topic="topic", target=accept.id)) > 0.9


def test_a_posted_record_gets_the_score_that_it_would_get_in_the_stream(warm, rng):
    upload, detector = huge_upload(rng, START + HOUR), restarted(warm).stages.detector
    outcome = process(warm, upload)
    scores, _, outliers = detector.score(batch_of(upload.repeat(3)), outcome.features.repeat(3, axis=0))
    assert scores.tolist() == outcome.scores.tolist() * 3
    assert outliers.all()


def test_a_flood_of_forged_addresses_neither_grows_memory_nor_hides_a_slow_sweep(warm, rng):
    flood = forged_flood(rng, NOW, size=500_000, seconds=HOUR)
    flood["src_hi"], flood["src_lo"] = 0x2001_0DB8 << 32, rng.integers(2**63, size=len(flood))
    # Usual flows on a usual port, so that only their fan-out gives them away.
    sweep = more_of(53, 2 * HOUR, HOUR, rate=1)[::2]
    sweep["src_lo"], sweep["dst_lo"] = ipv4("10.0.0.6"), ipv4("10.20.0.1") + np.arange(len(sweep))
    assert flagged(warm, mix_in(office(2 * HOUR, HOUR), flood)[0], sweep).mean() > 0.8
    assert len(packed(warm)) < 800_000


def test_absent_and_absurd_flow_fields_give_finite_scores(warm):
    flows = office(2 * HOUR, 600)
    flows["bytes"][::2], flows["duration"][::3], flows["duration"][1::7] = 2**63 - 1, np.nan, 1e300
    for name in ("packets", "rev_bytes", "rev_packets", "src_port", "dst_port", "proto"):
        flows[name][::5] = ABSENT
    for name in ("src_hi", "src_lo", "dst_hi", "dst_lo"):
        flows[name][::4] = NO_ADDRESS
    assert np.isfinite(process(warm, flows).scores).all()
