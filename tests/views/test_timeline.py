"""The timeline shows what was counted in each interval, and the outliers are real records."""

import numpy as np
import pytest

from densewatch.pipeline.intervals import KEPT_INTERVALS, IntervalCounts, counts_of, widths
from densewatch.state.history import History
from densewatch.views.topic import TopicView
from tests.support.flow_kinds import (
    DAY,
    HOUR,
    MONDAY,
    by_title,
    dealt,
    in_order,
    probes,
    service,
    taken,
    view_of,
)
from tests.support.streams import blobs, feed, learnt


@pytest.fixture(scope="module")
def flooded():
    """Two days with HTTPS by day only, and a flood of half a minute."""
    web = [service(443, day * DAY + 9 * HOUR, 8 * HOUR, 2000) for day in (0, 1)]
    flows = in_order(service(25, 0, 2 * DAY, 5000, sampling_rate=10), probes(80, 20 * HOUR, 30, 6000), *web)
    return flows, view_of(*dealt(flows, 3))


@pytest.mark.parametrize("period", [None, 600, 2 * HOUR, DAY, 30 * DAY])
def test_each_interval_holds_the_flows_and_bytes_that_ended_in_it(flooded, period):
    flows, view = flooded
    timeline = view.timeline(period=period)
    edges = [*(moment.timestamp() for moment in timeline.times), np.inf]
    volumes = (flows["bytes"] + flows["rev_bytes"]) * np.maximum(flows["sampling_rate"], 1)
    assert 20 <= len(timeline.times) <= KEPT_INTERVALS + 1
    assert set(np.diff(edges[:-1])) == {timeline.interval}
    assert timeline.flows == np.histogram(flows["time"], edges)[0].tolist()
    assert timeline.bytes == np.histogram(flows["time"], edges, weights=volumes)[0].tolist()
    for series in timeline.series:
        truth = np.histogram(flows["time"][flows["dst_port"] == series.traffic.port], edges)[0]
        assert (series.flows <= truth).all()
        assert sum(series.flows) > 0.97 * truth.sum()


def test_a_short_flood_fills_one_interval(flooded):
    (flood,) = (series for series in flooded[1].timeline().series if series.traffic.port == 80)
    assert (np.count_nonzero(flood.shares), flood.ended) == (1, True)


def test_a_stray_time_neither_stretches_the_timeline_nor_goes_uncounted():
    flows = service(443, 0, HOUR, 3000)
    flows["time"][[1000, 2000, 2990]] = 0, MONDAY + 400 * DAY, MONDAY + 5 * HOUR
    timeline = view_of(taken(flows)).timeline()
    assert (sum(timeline.flows), timeline.earliest.timestamp() >= MONDAY) == (3000, True)
    assert timeline.times[-1].timestamp() < MONDAY + HOUR


def test_counts_stay_bounded_and_whole_as_they_age():
    counts = IntervalCounts()
    for day in range(200):
        moments = MONDAY + day * DAY + np.arange(0, DAY, 20.0)
        counts.add(counts_of(moments, np.arange(len(moments)) % 2, 3), moments[-1], timed=True)
    assert (counts.rows["records"].sum(), counts.rows["bytes"].sum()) == (200 * 4320, 600 * 4320)
    assert len(counts.rows) < 2 * 2 * KEPT_INTERVALS * len(widths(timed=True))


def test_vectors_are_counted_in_their_clusters_also_before_tracking_has_seen_them():
    pipeline = learnt(blobs([[0, 0], [30, 0]], 7000)[0])
    feed(pipeline, blobs([[0, 90]], 400, 1)[0])
    view = view_of(pipeline)
    timeline, places = view.timeline(), {c.id: round(c.center["x1"], -1) for c in view.clusters().clusters}
    assert (sum(timeline.flows), timeline.bytes) == (7400, None)
    totals = sorted((places[series.cluster], sum(series.flows)) for series in timeline.series)
    assert [total for _, total in totals[:2]] == pytest.approx([3500, 3500], rel=0.05)
    assert 100 < totals[2][1] <= 400


def test_each_past_moment_is_listed_once_for_the_topic(tmp_path):
    pipelines = {pipeline.partition: pipeline for pipeline in dealt(service(443, 0, 60, 30), 3)}
    for hour in range(1, 5):
        for number, pipeline in pipelines.items():
            taken(service(443, hour * HOUR + number, 600, 100), pipeline)
            History(tmp_path / str(number)).add(pipeline.frame())
    assert len(TopicView("flows", pipelines, lambda n: History(tmp_path / str(n))).timeline().history) == 4


def test_the_highest_scores_are_listed_with_their_flows_and_are_the_maps_crosses():
    odd = service(4444, 3 * HOUR - 60, 1, 1, sent=9e9, spread=0, duration=1)
    flows = in_order(service(443, 0, 3 * HOUR, 16_000), odd)
    view = view_of(*dealt(flows, 2))
    listed, picture = view.outliers(), view.micro_clusters()
    assert [record.score for record in listed] == sorted((record.score for record in listed), reverse=True)
    first = listed[0]
    assert (first.flow["bytes"], first.dst_addr, first.outlier, first.cluster) == (9e9, "10.0.0.1", True, -1)
    assert first.time.timestamp() == pytest.approx(odd["time"][0] + 1)
    assert flows[first.partition :: 2][first.offset]["dst_port"] == 4444
    assert picture.outlier_records == [record for record in listed if record.outlier]
    assert len(picture.outliers) == len(picture.outlier_records)
    assert by_title(view)["HTTPS"].id in {record.cluster for record in listed}
