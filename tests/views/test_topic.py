import json

import numpy as np
import pytest

from densewatch.errors import InputError
from densewatch.feeds.decoder import Decoder
from densewatch.feeds.options import FeedOptions
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.state.history import History
from densewatch.views.topic import Query, TopicView
from tests.support.streams import START, blobs, feed, learnt, office, packed, scan

CENTERS = [[0, 0], [30, 0], [0, 30]]


@pytest.fixture
def view_of(tmp_path):
    def view(*pipelines):
        return TopicView("flows", {p.partition: p for p in pipelines}, lambda n: History(tmp_path / str(n)))

    return view


def decoded(messages):
    return Decoder(FeedOptions()).decode(messages, np.arange(len(messages)))


def places(answer):
    """Each cluster's id, by its centre to the nearest ten."""
    return {tuple(round(x, -1) for x in cluster.center.values()): cluster.id for cluster in answer.clusters}


@pytest.mark.parametrize("model", ["denstream", "hybrid-gmm"])
def test_partitions_merge_and_a_shared_cluster_takes_its_oldest_members_id(view_of, model):
    early = learnt(blobs(CENTERS[:2], 7000)[0], partition=3, model=model)
    late = learnt(blobs(CENTERS[2:], 5000, 1)[0] + blobs(CENTERS[1:], 8000, 2)[0], partition=1, model=model)
    view = view_of(early, late)
    whole, own = places(view.clusters()), {n: places(view.clusters(Query(n))) for n in (1, 3)}
    assert whole == {(0, 0): own[3][0, 0], (30, 0): own[3][30, 0], (0, 30): own[1][0, 30]}
    assert len({*own[1].values(), *own[3].values()}) == 4
    assert sum(cluster.share for cluster in view.clusters().clusters) > 0.95


def test_ids_hold_as_the_stream_goes_on_and_the_past_can_be_asked_for(view_of, tmp_path):
    pipeline = Pipeline(StreamOptions(), "flows", 0)
    outcomes = feed(pipeline, blobs(CENTERS[:2], 4000)[0])
    before = places(view_of(pipeline).clusters())
    outcomes += feed(pipeline, blobs(CENTERS, 6000, 1)[0])
    for frame in (frame for outcome in outcomes for frame in outcome.frames):
        History(tmp_path / "0").add(frame)

    view = view_of(pipeline)
    now = places(view.clusters())
    assert now == before | {(0, 30): now[0, 30]}
    assert places(view.clusters(Query(at=4000))) == before
    assert view.clusters(Query(at=1)).clusters == []
    assert [event.at > 4000 for event in view.events() if event.cluster == now[0, 30]] == [True]
    shares = next(series.shares for series in view.timeline().series if series.cluster == now[0, 30])
    assert shares[0] == 0
    assert shares[-1] > 0.15


def test_a_flood_does_not_decide_how_the_other_clusters_are_labelled(view_of):
    flood, others = [90, 90, 0, 0], [[0, 0, x, x] for x in (-60, -20, 20, 60)]
    clusters = view_of(learnt(blobs([flood] * 6 + others, 9000)[0])).clusters().clusters
    named = [[name for name in cluster.center if name in cluster.label] for cluster in clusters]
    assert named == [["x0", "x1"]] + [["x2", "x3"]] * 4


def test_flow_clusters_are_described_in_plain_units(view_of):
    clusters = view_of(learnt(office())).clusters().clusters
    dns = next(cluster for cluster in clusters if cluster.label.startswith("udp/53,"))
    assert 40 < dns.typical.bytes < 200
    assert dns.typical.protocols[0].value == "udp"
    assert any(cluster.label.startswith("tcp/443,") for cluster in clusters)


def test_scoring_tells_the_usual_from_the_unusual_and_no_query_changes_the_model(view_of):
    pipeline = learnt(office())
    before, view = packed(pipeline), view_of(pipeline)
    usual = office(START + 1800, 25, seed=5)
    huge = scan(START + 1825, 1)[0].replace(b'"bytes": 44', b'"bytes": 90000000000')
    *ordinary, odd = view.score(decoded([*usual, huge]))
    view.micro_clusters(), view.clusters(Query(method="paper", granularity=2)), view.events()
    assert (odd.cluster, odd.outlier) == (-1, True)
    assert odd.score > max(verdict.score for verdict in ordinary)
    assert np.mean([verdict.cluster != -1 and not verdict.outlier for verdict in ordinary]) > 0.9
    assert packed(pipeline) == before


def test_a_topic_with_no_records_yet_is_warming_up(view_of):
    view = view_of(Pipeline(StreamOptions(), "flows", 0))
    assert (view.clusters().warming_up, view.clusters().clusters, view.timeline().times) == (True, [], [])
    assert [verdict.score for verdict in view.score(decoded(scan(START, 2)))] == [0, 0]


def test_bad_requests_say_what_is_wanted(view_of):
    view = view_of(learnt(office(seconds=400)))
    with pytest.raises(InputError, match="hierarchical"):
        view.clusters(Query(method="kmeans"))
    with pytest.raises(InputError, match="holds flows"):
        view.score(decoded(blobs(CENTERS, 50)[0]))


def objects(points, columns):
    return [
        json.dumps({name: point[axis] for name, axis in columns.items()}).encode()
        for point in points.tolist()
    ]


@pytest.mark.parametrize("origin", [51.5, -0.12, 3e6])
def test_close_clusters_far_from_zero_get_labels_that_tell_them_apart(view_of, origin):
    latitudes = origin + np.array([0.001, 0.003, 0.0045])
    points = (
        np.random.default_rng(0).normal(0, 1e-4, (4500, 2)) + np.c_[np.tile(latitudes, 1500), np.zeros(4500)]
    )
    clusters = view_of(learnt(objects(points, {"lat": 0, "lon": 1}))).clusters().clusters
    shown = sorted(float(cluster.title.split(",")[0].removeprefix("lat ≈ ")) for cluster in clusters)
    assert shown == pytest.approx(latitudes, abs=2e-4)


def test_the_map_opens_on_the_columns_that_separate_the_clusters(view_of):
    view = view_of(learnt(blobs([[0, 0, 0], [30, 0, 0], [0, 0, 30]], 4000)[0]))
    assert view.micro_clusters().default_axes == ["x0", "x2"]


@pytest.mark.parametrize("model", ["denstream", "hddstream", "hybrid-gmm"])
def test_partitions_pool_whatever_the_order_of_their_keys(view_of, model):
    points = np.random.default_rng(0).normal(size=(11_000, 3)) + np.tile(
        [[0, 50, 90], [30, 50, 0]], (5500, 1)
    )
    columns = {"a": 0, "b": 1, "c": 2}
    view = view_of(
        learnt(objects(points[:6000], columns), model=model),
        learnt(objects(points[6000:], {"b": 1, "c": 2, "a": 0}), partition=1, model=model),
    )
    assert (view.clusters().partitions, places(view.clusters()).keys()) == (
        [0, 1],
        {(0, 50, 90), (30, 50, 0)},
    )
    verdict = view.score(decoded(objects(points[:50], columns)), partition=1)[0]
    assert (verdict.cluster, verdict.outlier) == (places(view.clusters(Query(1)))[0, 50, 90], False)
