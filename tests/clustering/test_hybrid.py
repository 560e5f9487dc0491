from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from densewatch import HybridGMM, archive
from densewatch.clustering.gmm.engine import MixtureEngine
from densewatch.clustering.parameters import HybridGMMParameters
from densewatch.clustering.summary import Clustering, MicroClusters
from densewatch.demo.traffic import normal_traffic
from densewatch.errors import SettingsError
from densewatch.flows.features import flow_features
from tests.support.gaussian_reference import oracle_labels, q_values
from tests.support.gaussian_streams import SCRIPTED_EVENTS, draw, events_by_window, scripted, wandering

pytestmark = pytest.mark.filterwarnings("error")
CORNERS = np.array([[0.0, 0.0], [12.0, 0.0], [0.0, 12.0]])


def blobs(seed, size=900, centers=CORNERS):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(centers), size=size)
    return np.asarray(centers)[labels] + rng.normal(size=(size, len(centers[0]))), labels


def kinds(model):
    return [event.kind for event in model.events()]


@pytest.mark.parametrize("noise", [0.05, 0.15])
@pytest.mark.parametrize("seed", range(3))
def test_the_scripted_events_are_reported_without_a_query_between_windows(seed, noise):
    model, windows = HybridGMM(), list(scripted(seed, noise))
    for window in windows:
        model.partial_fit(window.X)
    assert events_by_window(model, windows) == SCRIPTED_EVENTS


@pytest.mark.parametrize("fdr", [0.01, 0.1])
def test_the_scripted_stream_is_labelled_as_with_the_true_parameters(fdr):
    shortfalls, false_shares = [], []
    for seed in range(12):
        model = HybridGMM(fdr)
        for window in scripted(seed):
            ours = model.partial_fit(window.X).predict(window.X)
            scores = [
                adjusted_rand_score(window.labels, labels) for labels in (oracle_labels(window, fdr), ours)
            ]
            shortfalls.append(scores[0] - scores[1])
            false_shares.append(np.mean(window.labels[ours < 0] >= 0))
    assert np.mean(shortfalls) < 0.015
    assert 0 < np.mean(false_shares) <= fdr


@pytest.mark.parametrize("width", [5, 10])
def test_clusters_that_come_and_go_are_found_in_their_first_window(width):
    model = HybridGMM(fdr=0.01)
    for window in wandering(1, width, 0.15, windows=10):
        assert adjusted_rand_score(window.labels, model.partial_fit(window.X).labels_) > 0.98
        assert model.n_clusters_ == len(window.sizes)
    assert set(kinds(model)) <= {"birth", "death"}


def test_predict_applies_the_last_windows_threshold():
    X = next(scripted(0)).X
    model = HybridGMM().fit(X)
    assert np.array_equal(model.predict(X) == -1, q_values(model.p_values(X)) <= 0.1)
    probes = np.random.default_rng(0).uniform(-6, 6, (500, 2))
    assert np.array_equal(model.predict(probes) == -1, model.p_values(probes) <= model.threshold_)


def test_a_window_without_noise_keeps_its_points_however_many_clusters_it_has():
    X, labels = blobs(0, 5000, [(8 * row, 8 * column) for row in range(5) for column in range(5)])
    model = HybridGMM().fit(X)
    assert model.n_clusters_ == 25
    assert np.sum(model.labels_ == -1) <= 5
    assert adjusted_rand_score(labels, model.labels_) > 0.99


def test_noise_alone_makes_no_cluster_and_ends_the_old_ones():
    model = HybridGMM().fit(blobs(0)[0]).partial_fit(np.random.default_rng(0).uniform(-20, 30, (2000, 2)))
    assert kinds(model) == ["birth"] * 3 + ["death"] * 3
    assert (model.labels_ == -1).all()
    assert set(model.partial_fit(blobs(1)[0]).cluster().ids) == {3, 4, 5}


def test_moments_fade_as_in_the_paper():
    windows = [blobs(seed, 1000, [(5.0, -3.0)])[0] for seed in range(3)]
    model = HybridGMM(fade=0.5)
    for X in windows:
        model.partial_fit(X)
    X, weights, micro = np.vstack(windows), np.repeat([0.25, 0.5, 1.0], 1000), model.micro_clusters()
    assert micro.weights == pytest.approx([1750], rel=0.01)
    np.testing.assert_allclose(micro.centers[0], np.average(X, axis=0, weights=weights), atol=0.005)
    np.testing.assert_allclose(micro.covariances[0], np.cov(X.T, aweights=weights, bias=True), atol=0.03)


def test_a_moving_cluster_keeps_its_id_and_neither_lags_nor_swells():
    model = HybridGMM()
    for step in range(15):
        model.partial_fit(blobs(step, 600, [(step, 0), (0, 30)])[0])
    micro = model.micro_clusters()
    assert kinds(model) == ["birth"] * 2
    assert micro.centers[:, 0].max() == pytest.approx(14, abs=0.3)
    assert micro.variances.max() < 1.3


def test_a_small_cluster_is_found_in_heavy_noise():
    window = draw(np.random.default_rng(0), [500, 40], [[0, 0], [9, 9]], [np.eye(2)] * 2, 0.7, (-20, 20))
    centers = HybridGMM().fit(window.X).micro_clusters().centers
    np.testing.assert_allclose(np.sort(centers, axis=0), window.means, atol=0.5)


def with_wild_values(X):
    X[0], X[1] = 1e100, -1e30
    return X


DISGUISES = {
    "constant columns": lambda X: np.column_stack([X, np.zeros(len(X)), np.full(len(X), 7.1)]),
    "dependent columns": lambda X: np.column_stack([X, X.sum(axis=1), 2 * X[:, 0]]),
    "idle columns": lambda X: np.column_stack([X, np.random.default_rng(0).normal(size=(len(X), 40))]),
    "rounded": np.round,
    "mixed units": lambda X: X * [1e-90, 1e90],
    "far from the origin": lambda X: X + 1e12,
    "one cluster far away": lambda X: X + 1e6 * (X[:, :1] > 6),
    "wild values": with_wild_values,
    "wild values in tiny units": lambda X: with_wild_values(X * 1e-99),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_awkward_columns_give_the_same_clusters(disguise):
    model = HybridGMM()
    for seed in range(3):
        X, labels = blobs(seed)
        assert adjusted_rand_score(labels, model.partial_fit(DISGUISES[disguise](X)).labels_) > 0.98
    assert kinds(model) == ["birth"] * 3


@pytest.mark.parametrize("disguise", ["constant columns", "dependent columns"])
def test_flat_columns_do_not_hide_noise(disguise):
    window = next(scripted(0))
    model = HybridGMM().fit(DISGUISES[disguise](window.X))
    assert model.n_clusters_ == 3
    assert np.mean(model.labels_ == -1) == pytest.approx(np.mean(oracle_labels(window, 0.1) == -1), abs=0.02)


def test_a_change_of_units_in_midstream_is_followed():
    X, labels = blobs(0)
    model = HybridGMM(fade=0).fit(X * 1e90).partial_fit(X * 1e-90)
    assert adjusted_rand_score(labels, model.labels_) > 0.98


@pytest.mark.parametrize("distinct", [1, 2, 4])
def test_each_much_repeated_row_is_a_cluster(distinct):
    X = np.eye(4)[np.arange(400) % distinct]
    model = HybridGMM().fit(X).partial_fit(X)
    assert len(set(model.labels_) - {-1}) == distinct == len(model.events())
    assert model.predict([[5.0, 5, 5, 5]]) == [-1]


def test_a_flood_that_varies_evenly_on_one_axis_is_not_noise():
    flood = np.column_stack([np.linspace(20, 30, 1000), np.full(1000, 5.0)])
    assert np.mean(HybridGMM().fit(blobs(0)[0]).partial_fit(flood).labels_ == -1) < 0.01


def test_delivering_every_row_ten_times_changes_no_cluster():
    X, labels = blobs(0, 300)
    assert adjusted_rand_score(labels, HybridGMM().fit(np.repeat(X, 10, axis=0)).predict(X)) > 0.98


@pytest.mark.parametrize(("size", "fade"), [(1, 0.9), (7, 0.9), (7, 0.0), (40, 1.0)])
def test_tiny_windows_add_up_to_the_clusters(size, fade):
    model, (X, _) = HybridGMM(fade=fade), blobs(0, 280)
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size]).partial_fit(X[:0])
    X, labels = blobs(1)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(labels, model.predict(X)) > 0.97


def test_the_component_budget_holds_without_churn():
    model = HybridGMM(max_components=4)
    for seed in range(4):
        model.partial_fit(blobs(seed, 2000, 30 * np.eye(6))[0])
        assert len(model.micro_clusters()) == 4
    assert kinds(model) == ["birth"] * 4


@pytest.fixture(scope="module")
def stream():
    return np.vstack([window.X for window in scripted(0)])[:9000:2].copy()


def test_batching_queries_and_restarts_change_nothing(stream, tmp_path):
    times = np.arange(len(stream)) * 0.37 + 1.7e9
    whole, model = HybridGMM(window=700).fit(stream, timestamps=times), HybridGMM(window=700)
    cuts = [1, 2, 699, 700, 701, 1400, 1400, 3333, 3500]
    for X, t in zip(np.split(stream, cuts), np.split(times, cuts), strict=True):
        model.partial_fit(X, timestamps=t).predict(stream[:5])
        model.cluster(granularity=0.1), model.cluster("paper", 5)
        model.save(tmp_path / "model")
        model = HybridGMM.load(tmp_path / "model")
    assert archive.pack(model.state()) == archive.pack(whole.state())
    assert whole.events()[0].records == 700
    assert whole.events()[0].time == pytest.approx(times[699], abs=1)


def test_learn_names_the_same_components_for_any_batching(stream):
    answers = []
    for size in (len(stream), 700, 33):
        model = MixtureEngine(HybridGMMParameters(window=700))
        model.start(2)
        assert model.warming_up
        answers.append(
            np.concatenate([model.learn(stream[at : at + size]) for at in range(0, len(stream), size)])
        )
        assert not model.warming_up
    assert all(np.array_equal(answer, answers[0]) for answer in answers)
    assert (answers[0][:700] == -1).all()
    assert set(answers[0][4200:]) == {-1, *model.micro_clusters().ids}


def test_the_caller_may_reuse_its_buffer(stream):
    model, buffer = HybridGMM(window=700), np.empty((500, 2))
    for part in np.split(stream, 9):
        buffer[:] = part
        model.partial_fit(buffer)
    assert archive.pack(model.state()) == archive.pack(HybridGMM(window=700).fit(stream).state())


def test_partitions_pool_into_the_same_clusters_and_an_empty_model_can_locate_in_them():
    parts = [HybridGMM().fit(blobs(seed)[0]).micro_clusters() for seed in range(8)]
    pooled = replace(MicroClusters.concatenate(parts), ids=np.arange(24))
    engine = MixtureEngine(HybridGMMParameters())
    engine.start(2)
    X, labels = blobs(9)
    for method in engine.methods:
        clustering = Clustering(pooled, engine.group(pooled, method))
        assert len(clustering) == 3
        assert adjusted_rand_score(labels, engine.locate(clustering, X)) > 0.99
        assert engine.locate(clustering, np.array([[40.0, 40.0]])) == [-1]


def test_a_past_clustering_still_locates_its_points():
    X, labels = blobs(0)
    model = HybridGMM().fit(X)
    past = model.cluster()
    assert (model.partial_fit(X + 100).predict(X) == -1).all()
    assert adjusted_rand_score(labels, model.locate(past, X)) > 0.99


def test_granularity_goes_from_one_cluster_to_every_component():
    model = HybridGMM().fit(blobs(0, 2000, [(0, 0), (6, 0), (40, 0), (46, 0)])[0])
    assert [len(model.cluster(granularity=level)) for level in (1e-300, 0.2, 1, 1e300)] == [1, 2, 4, 4]


def test_the_components_of_a_heavy_tailed_cluster_are_one_cluster():
    model = HybridGMM().fit(np.random.default_rng(0).standard_t(4, (4000, 3)))
    assert model.n_clusters_ == 1 < len(model.cluster(granularity=10))


@pytest.mark.parametrize(
    "params",
    [
        {"fdr": 0},
        {"fdr": "0.1"},
        {"fade": 1.1},
        {"fade": np.nan},
        {"window": 0},
        {"window": 2.5},
        {"resolution": -1},
        {"min_cluster_size": 1},
        {"max_components": None},
    ],
)
def test_a_bad_setting_is_named(params):
    with pytest.raises(SettingsError, match=next(iter(params))):
        HybridGMM(**params).fit(np.zeros((3, 2)))


def test_steady_flows_give_steady_clusters():
    X = flow_features(normal_traffic(1e9, 200, 100, 0))
    model = HybridGMM(window=2000, standardize=False, resolution=0.25).fit(X)
    assert 4 <= model.n_clusters_ <= 12
    assert len(model.events()) <= model.n_clusters_ + 2
    assert np.mean(model.labels_ == -1) < 0.01


def test_raw_kdd_columns_give_pure_clusters(public_data):
    table = pd.read_csv(public_data / "vectors/kddcup.data_10_percent.gz", header=None, nrows=12_000)
    model = HybridGMM()
    for start in range(0, len(table), 4000):
        window = table[start : start + 4000]
        model.partial_fit(window.select_dtypes("number").to_numpy(float))
    counts = pd.crosstab(model.labels_, window[41].to_numpy())
    assert counts.sum().max() < 0.95 * len(window)
    assert counts.max(axis=1).sum() > 0.98 * len(window)
    assert np.mean(model.labels_ == -1) < 0.1


def test_many_clusters_in_many_columns_are_found():
    X, truth = make_blobs(2500, 50, centers=15, random_state=10)
    assert adjusted_rand_score(truth, HybridGMM().fit_predict(X)) > 0.95
