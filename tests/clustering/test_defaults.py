"""With no arguments the models suit the data, whatever its size, rate, units or drift."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from densewatch import DenStream, HDDStream, HSDStream
from densewatch.clustering.summary import MicroClusters
from tests.support import hard_tables, tables
from tests.support.cluster_scores import agreement
from tests.support.public_vectors import battery, chameleon, kdd99
from tests.support.shapes import hard_shapes, shapes, subspace_clusters


def blobs(size, seed=0, centers=((0, 0), (12, 0), (0, 12))):
    truth = np.arange(size) % len(centers)
    return np.random.default_rng(seed).normal(np.array(centers)[truth]), truth


def score(model, X, truth):
    return adjusted_rand_score(truth, model.predict(X))


@pytest.mark.parametrize("size", [200, 1500, 20_000])
@pytest.mark.parametrize("width", [2, 10])
def test_one_blob_is_one_cluster(size, width):
    labels = DenStream().fit_predict(np.random.default_rng(1).normal(size=(size, width)))
    assert labels.max() == 0
    assert np.mean(labels == 0) > 0.9


def test_a_short_data_set_is_clustered_during_warm_up():
    X, truth = make_moons(400, noise=0.05, random_state=0)
    model = DenStream().fit(X)
    assert model.warming_up
    assert score(model, X, truth) > 0.9


def test_shapes_in_noise_are_found():
    X, truth = shapes(0)
    assert score(DenStream().fit(X), X, truth) > 0.9


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize("name", ["t4-8k", "t7-10k"])
def test_the_chameleon_sets_are_found(name):
    shuffles = (chameleon(name, seed) for seed in range(10))
    scores = [score(DenStream().fit(X), X, truth) for X, truth in shuffles]
    assert np.mean(scores) > 0.94
    assert min(scores) > 0.88


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("factor", [1000, 0.02])
def test_it_follows_a_change_of_scale(factor, standardize):
    X, truth = blobs(90_000)
    model = DenStream(standardize=standardize).fit(X[:5000]).partial_fit(X * factor)
    assert score(model, X * factor, truth) > 0.9


@pytest.mark.parametrize("rate", [5000 / 86_400, 100_000])
def test_it_serves_a_trickle_and_a_torrent(rate):
    X, truth = blobs(100_000)
    model = DenStream().fit(X, timestamps=np.arange(len(X)) / rate)
    assert model.n_clusters_ == 3
    assert score(model, X, truth) > 0.9


def test_an_outage_erases_nothing():
    X, _ = blobs(6000)
    model = DenStream().fit(X, timestamps=np.arange(6000))
    assert model.partial_fit(X[:60:3], timestamps=1e8).n_clusters_ == 3


def test_a_flood_hides_no_other_cluster():
    X, truth = blobs(3000)
    flooded = np.full((300_000, 2), 30.0)
    flooded[::100] = X
    model = DenStream().fit(X, timestamps=np.arange(3000) / 3000)
    model.partial_fit(flooded, timestamps=1 + np.arange(300_000) / 100_000)
    assert model.n_clusters_ == 4
    assert score(model, X, truth) > 0.9


@pytest.mark.parametrize("model", [DenStream(), DenStream(0.01), HDDStream(), HSDStream()], ids=repr)
def test_the_budget_is_hard(model):
    model.set_params(max_micro_clusters=100)
    for part in np.split(np.random.default_rng(0).standard_cauchy((6000, 8)), 6):
        model.partial_fit(part)
        assert 0 < len(model.micro_clusters()) + model.n_outlier_micro_clusters_ <= 100


def test_granularity_gives_coarser_and_finer_clusters():
    X, _ = blobs(8000, centers=[(0, 0), (4.5, 0), (30, 30), (34.5, 30)])
    model = DenStream(standardize=False).fit(X)
    assert len(model.cluster(granularity=0.25)) == 2
    assert len(model.cluster(granularity=2)) >= 4


def test_pooled_partitions_cluster_like_one():
    parts = [DenStream().fit(blobs(9000, seed)[0]).micro_clusters() for seed in range(6)]
    pool = MicroClusters.concatenate([replace(part, ids=part.ids * 6 + n) for n, part in enumerate(parts)])
    assert len(pool) > 2048
    assert DenStream().group(pool, "hierarchical").max() == 2


@pytest.mark.parametrize("kind", [HDDStream, HSDStream])
@pytest.mark.parametrize(("width", "tight"), [(30, 12), (100, 20)])
def test_subspace_clusters_are_found_even_one_that_comes_late(kind, width, tight):
    X, truth, preferred = subspace_clusters(7, width, tight, size=6000)
    model = kind().fit(X[truth != 4]).partial_fit(X)
    assert score(model, X, truth) > 0.95
    assert sorted(model.cluster().preferred.tolist()) == sorted(preferred.tolist())


def test_uneven_shapes_crossed_by_streaks_are_found():
    X, truth = hard_shapes(100)
    assert score(DenStream().fit(X), X, truth) > 0.9


def test_a_wide_picture_is_hardly_stretched():
    X = np.random.default_rng(0).random((2000, 2)) * [6, 1]
    scales = DenStream().fit(X).micro_clusters().scales
    assert scales[0] / scales[1] < 3


def test_a_few_dozen_records_are_clustered():
    X, truth = blobs(24)
    assert score(DenStream().fit(X), X, truth) > 0.9


def test_the_coarsest_answer_is_one_cluster_and_no_noise():
    clustering = DenStream().fit(blobs(3000)[0]).cluster(granularity=0.01)
    assert len(set(clustering.labels)) == len(clustering) == 1


@pytest.mark.parametrize("model", [DenStream(), HDDStream(), HSDStream()], ids=repr)
def test_the_papers_offline_step_suits_a_chosen_epsilon(model):
    X, truth = blobs(3000)
    clustering = model.fit(X).cluster(method="paper")
    assert adjusted_rand_score(truth, model.locate(clustering, X)) > 0.9


def test_differences_below_the_resolution_divide_nothing():
    X = np.tile([[0, 0], [0.3, 0], [3, 0]], (500, 1))
    assert DenStream(standardize=False).fit(X).n_clusters_ == 3
    assert DenStream(standardize=False, resolution=0.25).fit(X).n_clusters_ == 2


def test_a_thin_shape_is_seldom_cut_by_chance():
    sets = (make_moons(500, noise=0.05, random_state=seed) for seed in range(20, 35))
    assert np.mean([score(DenStream().fit(X), X, truth) for X, truth in sets]) > 0.9


def test_hsdstream_finds_subspace_clusters_in_few_columns():
    random = np.random.default_rng(0)
    X, truth = random.random((4000, 6)), np.arange(4000) % 2
    X[::2, :3], X[1::2, 3:] = random.normal(0.2, 0.01, (2000, 3)), random.normal(0.8, 0.01, (2000, 3))
    model = HSDStream().fit(X)
    assert score(model, X, truth) > 0.95
    assert model.cluster().preferred.sum(axis=1).tolist() == [3, 3]


def test_long_thin_arms_in_noise_are_seldom_cut():
    scores = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        arm, turn = np.arange(3000) % 2, 10 * np.sqrt(random.uniform(0.02, 1, 3000))
        places = (21 * turn + random.uniform(-13, 13, 3000)) * np.exp(1j * (turn + np.pi * arm))
        X = np.column_stack([places.real, places.imag])
        stream = random.permutation(np.vstack([X, random.uniform(-280, 280, (400, 2))]))
        scores.append(score(DenStream().fit(stream), X, arm))
    assert np.mean(scores) > 0.9


@pytest.mark.parametrize(("size", "width", "count"), [(800, 20, 15), (2000, 30, 15), (5000, 50, 30)])
def test_clusters_of_one_micro_cluster_each_stay_apart(size, width, count):
    X, truth = make_blobs(size, width, centers=count, random_state=10)
    assert score(DenStream().fit(X), X, truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("columns", [[1], [1, 2, -3, 4]])
def test_data_on_a_line_is_not_shattered(seed, columns):
    random, truth = np.random.default_rng(seed), np.arange(3000) % 3
    groups = DenStream().fit_predict((random.normal(size=(3000, 1)) + 12 * truth[:, None]) * columns)
    assert agreement(truth, groups) > 0.75
    assert DenStream().fit_predict(random.random((3000, 1)) * columns).max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_many_identical_rows_do_not_turn_the_cluster_around_them_into_noise(seed):
    truth = np.arange(3000) % 3
    X = np.random.default_rng(seed).normal(size=(3000, 2)) + np.array([[0, 0], [12, 0], [0, 12]])[truth]
    groups = DenStream().fit_predict(np.vstack([X, np.zeros_like(X)]))
    assert np.mean(groups[:3000][truth == 0] == -1) < 0.05


def test_a_lattice_of_repeated_values_is_one_cluster():
    X = np.random.default_rng(0).integers(12, size=(20_000, 2))
    assert DenStream().fit(X).n_clusters_ == 1


@pytest.mark.parametrize(("size", "width", "count"), [(1500, 20, 3), (1500, 50, 8), (10_000, 10, 3)])
def test_hsdstream_makes_no_cluster_of_the_strays_of_round_ones(size, width, count):
    X, truth = make_blobs(size, width, centers=count, random_state=2)
    assert score(HSDStream().fit(X), X, truth) > 0.95


def test_hsdstream_takes_no_slice_of_a_cluster_for_another():
    X, _, _ = subspace_clusters(5000, 30, 12, size=6000)
    assert HSDStream().fit(X).n_clusters_ == 5


def test_hsdstream_finds_loose_subspace_clusters():
    sets = (subspace_clusters(seed, 30, 12, size=2000, deviation=0.08) for seed in range(6))
    assert np.mean([score(HSDStream().fit(X), X, truth) for X, truth, _ in sets]) > 0.9


@pytest.mark.usefixtures("public_data")
def test_wide_records_are_not_shattered():
    X, truth = kdd99()
    model, scores = DenStream().fit(X[:4000]), []
    for end in range(5000, len(X), 1000):
        model.partial_fit(X[end - 1000 : end])
        window = slice(end - 5000, end)
        if (truth[window] != truth[end - 1]).any():
            scores.append(score(model, X[window], truth[window]))
    assert np.mean(scores) > 0.53  # River's best, on the same windows


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("kind", "least"),
    [
        (tables.many_small_bells, 0.85),
        (tables.crowded_bells, 0.8),
        (tables.bells_along_a_curve, 0.9),
        (tables.touching_diamonds, 0.9),
        (tables.spirals, 0.9),
        (tables.core_and_shell, 0.9),
        (tables.bells_in_noise, 0.9),
        (tables.hosts, 0.9),
        (tables.wine, 0.5),
        (tables.digits, 0.6),
        (tables.breast_cancer, 0.4),
        (hard_tables.rays, 0.4),
        (hard_tables.uneven_shapes_in_noise, 0.8),
    ],
)
def test_tables_of_many_kinds_are_clustered(kind, least, method):
    X, truth = tables.table(kind, 100)
    assert score(getattr(DenStream(), method)(X), X, truth) > least


@pytest.mark.usefixtures("public_data")
def test_the_public_battery_is_clustered_in_one_pass():
    assert np.mean([score(DenStream().partial_fit(X), X, truth) for X, truth in battery().values()]) > 0.79


@pytest.mark.parametrize("kind", [DenStream, HDDStream, HSDStream])
def test_a_table_sorted_by_class_is_not_taken_for_a_stream(kind):
    X, truth = blobs(90_000)
    order = np.argsort(truth, kind="stable")
    assert adjusted_rand_score(truth[order], kind().fit_predict(X[order])) > 0.98


def test_a_table_with_timestamps_is_a_stream():
    X, truth = blobs(180_000, centers=[(0, 0), (12, 0)])
    model = DenStream().fit(X[np.argsort(truth, kind="stable")], timestamps=np.arange(len(X)))
    assert model.n_clusters_ == 1


def test_sparse_clusters_beside_dense_ones_are_no_noise():
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(5), [3000, 3000, 100, 100, 100])
    centers = np.array([[0, 0], [15, 0], [100, 0], [100, 50], [150, 25]])
    X = random.normal(centers[truth], np.where(truth < 2, 1, 4)[:, None])
    assert len(set(DenStream().fit(X).predict(centers)) - {-1}) == 5


def test_noise_in_many_columns_is_no_cluster_and_joins_none():
    X, truth, _ = subspace_clusters(0, 30, 12, size=4000, noise=0.1)
    model = HSDStream().fit(X)
    assert model.n_clusters_ == 5
    assert score(model, X, truth) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("resolution", [None, 0.25])
@pytest.mark.parametrize("granularity", [1e-300, 0.5, 1, 1e300])
@pytest.mark.parametrize("places", [[0], [0, 1], [0, 1e-90], [0, 1e-30, 1e99], [1e99, -1e99]])
def test_duplicates_and_extremes_raise_no_warning(places, granularity, resolution):
    X = np.repeat(np.array(places, float), 1500)[:, None] * [1, -1]
    model = DenStream(standardize=False, resolution=resolution).partial_fit(X)
    assert model.locate(model.cluster(granularity=granularity), X[-1:]) != -1


def test_wide_micro_clusters_pooled_with_narrow_ones_are_no_peaks():
    for seed in range(8):
        fine = DenStream().partial_fit(blobs(7000, seed, [(0, 0), (30, 0)])[0])
        coarse = DenStream().partial_fit(blobs(5000, seed, [(0, 30)])[0])
        coarse.partial_fit(blobs(8000, seed + 1, [(30, 0), (0, 30)])[0])
        pool = MicroClusters.concatenate([fine.micro_clusters(), coarse.micro_clusters()])
        assert fine.group(pool, "hierarchical").max() == 2


def test_rows_of_length_one_are_not_stretched():
    scales = DenStream().fit(tables.table(tables.hosts, 0)[0]).micro_clusters().scales
    assert scales.max() < 1.1 * scales.min()


@pytest.mark.parametrize(
    ("kind", "least"),
    [
        (hard_tables.lumpy_trails, 0.55),
        (hard_tables.crossing_ellipses, 0.35),
        (hard_tables.sparse_spirals, 0.6),
    ],
)
def test_harder_kinds_are_clustered_on_average(kind, least):
    sets = (tables.table(kind, seed) for seed in range(100, 108))
    assert np.mean([score(DenStream().fit(X), X, truth) for X, truth in sets]) > least


def _ring(random, size, thickness):
    return tables.arc(random, size, 0, 1, (0, 2), thickness)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, size: random.random((size, 2)),
        lambda random, size: _ring(random, size, 0.08),
        lambda random, size: _ring(random, size, 0.2),
        lambda random, size: random.lognormal(0, 0.6, (size, 4)),
        lambda random, size: random.standard_t(3, (size, 3)),
    ],
    ids=["box", "ring", "thick ring", "skewed", "heavy tails"],
)
def test_one_shape_is_seldom_taken_for_a_mixture(draw):
    random, model = np.random.default_rng(1), DenStream()
    counts = [model.partial_fit(draw(random, 4000)).n_clusters_ for _ in range(12)]
    assert counts.count(1) >= 11


def test_a_lower_granularity_unites_crossing_lines():
    model = DenStream().fit(tables.table(hard_tables.rays, 100)[0])
    assert model.n_clusters_ > len(model.cluster(granularity=0.1)) == 1


def test_a_lull_leaves_a_projected_model_its_detail():
    random = np.random.default_rng(0)

    def busy(size):
        return random.standard_t(2, (size, 12)) * (random.random((size, 12)) < 0.5)

    model = HSDStream().partial_fit(busy(5000)).partial_fit(random.normal(0, 1e-3, (150_000, 12)))
    X, _, _ = subspace_clusters(0, 12, 5, size=20_000)
    assert model.partial_fit(100 * X).epsilon_ < 2 * np.sqrt(12)


def test_subspace_clusters_are_found_though_outliers_fill_the_budget_first():
    X, truth, _ = subspace_clusters(1, 20, 5, size=6000, deviation=0.05)
    model = HSDStream().partial_fit(X)
    assert score(model, X, truth) > 0.95
    assert len(model.micro_clusters()) < 50


@pytest.mark.usefixtures("public_data")
def test_the_projected_models_keep_their_detail_through_floods():
    X, model = kdd99()[0], HDDStream()
    assert max(model.partial_fit(part).epsilon_ for part in np.array_split(X, 50)) < 2 * np.sqrt(X.shape[1])
    assert len(model.micro_clusters()) > 50
