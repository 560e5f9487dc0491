"""Faults reported in other stream clusterers. Those that concern every model are in test_contract.py."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from densewatch import DenStream, HDDStream, HSDStream
from densewatch.clustering.summary import Clustering, MicroClusters
from densewatch.errors import SettingsError
from tests.support.cluster_scores import Score


def paper(epsilon=1, model=DenStream, **settings):
    return model(epsilon, **{"mu": 4, "beta": 0.5, "decay": 1, "n_init": 0} | settings)


def at(*places, each=10):
    return np.tile(np.array(places, float), each)[:, None]


def feed(model, places, times):
    for time in times:
        model.partial_fit(at(*places), timestamps=time)
    return model


def micro_at(places, weights, radius):
    centers = at(*places, each=1)
    return MicroClusters(np.arange(len(places)), centers, weights, 0 * centers + radius**2, np.ones(1))


@pytest.mark.parametrize("offset", [0, 1e6, 1e9])
def test_the_radius_does_not_depend_on_the_origin(offset):
    model = paper(6, mu=3).fit(np.array([[-3, -4], [3, 4]]) + offset, timestamps=0)
    assert model.micro_clusters().radii.tolist() == [5]


def test_old_records_fade_before_a_new_one_is_added():
    micro = paper().fit(at(0, each=8), timestamps=0).partial_fit([[1]], timestamps=3).micro_clusters()
    assert (micro.weights.tolist(), micro.centers.tolist()) == ([2], [[0.5]])


def test_a_stray_time_does_not_move_the_clock_and_a_late_one_inflates_nothing():
    model = paper().fit(at(0, each=64), timestamps=0).partial_fit(at(0, 0, each=1), timestamps=[1e9, 5])
    assert model.micro_clusters().weights == pytest.approx([65 / 32 + 1])


def test_a_real_gap_of_any_length_leaves_a_working_model():
    model = feed(paper(), [0], [0])
    feed(model, [50], [1e9, 1e9 + 1]).partial_fit([[50]], timestamps=5)
    assert model.micro_clusters().centers.tolist() == [[50]]
    assert 10 < model.micro_clusters().weights[0] < 21


def test_a_new_micro_cluster_overwrites_no_live_one_and_reuses_no_id():
    model = feed(paper(), [0, 50, 100], [0])
    first = model.micro_clusters().ids
    micro = feed(feed(model, [0, 100], range(1, 6)), [0, 100, 150], [6]).micro_clusters()
    assert micro.centers.ravel().tolist() == [0, 100, 150]
    assert micro.ids[:2].tolist() == first[[0, 2]].tolist()
    assert micro.ids[2] not in first


def test_a_micro_cluster_in_a_freed_slot_inherits_nothing():
    model, line = paper(model=HDDStream, delta=0.1), np.tile([[0, -0.5], [0, 0.5]], (5, 1))
    old = model.fit(line, timestamps=0).micro_clusters()
    for time in range(1, 9):
        model.partial_fit(line[:, ::-1] + 100, timestamps=time)
    new = model.micro_clusters()
    assert (old.preferred.tolist(), new.preferred.tolist()) == ([[True, False]], [[False, True]])
    assert new.ids[0] != old.ids[0]
    assert model.n_outlier_micro_clusters_ == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_cores_is_one_cluster_in_any_order(seed):
    places = np.random.default_rng(seed).permutation(6) * 0.6
    for chain, expected in ((places, {0}), (places[places != 1.2], {0, 1})):
        assert set(paper(0.4).group(micro_at(chain, np.full(len(chain), 9.0), 0.35), "paper")) == expected


def test_a_light_micro_cluster_joins_a_cluster_but_does_not_extend_it():
    micro = micro_at([0, 0.6, 1.2, 9], np.array([9.0, 3, 3, 3]), 0.35)
    assert paper(0.4).group(micro, "paper").tolist() == [0, 0, -1, -1]


def test_a_rejected_record_leaves_the_micro_cluster_alone():
    model = paper().fit(np.vstack([at(5), [[500]]]), timestamps=0)
    micro = model.micro_clusters()
    assert (micro.centers.tolist(), micro.radii.tolist(), model.n_outlier_micro_clusters_) == ([[5]], [0], 1)


@pytest.mark.parametrize("model", [paper(), DenStream(), HDDStream(), HSDStream()], ids=repr)
def test_two_spots_are_two_clusters_and_five_lone_records_are_none(model):
    model.fit(np.repeat([[0, 0], [9, 9]], 20, axis=0))
    assert model.n_clusters_ == 2
    assert sorted(model.predict([[0, 0], [9, 9], [1e6, 1e6]])) == [-1, 0, 1]
    model.fit(at(0, 100, 200, 300, 400, each=1))
    assert model.n_clusters_ == 0


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"beta": 0.5, "mu": 2}, r"beta \* mu"),
        ({"beta": 0.2, "mu": 1}, r"beta \* mu"),
        ({"epsilon": -1}, "epsilon"),
        ({"epsilon": "wide"}, "epsilon"),
        ({"decay": 0}, "decay"),
        ({"n_init": 2.5}, "n_init"),
        ({"epsilon": 1, "decay": 0.25, "stream_speed": 0}, "stream_speed"),
    ],
)
def test_a_bad_setting_is_named(settings, named):
    with pytest.raises(SettingsError, match=named):
        DenStream(**settings).check_params()


@pytest.mark.parametrize("units", [1e-6, 1000, [1e-3, 1e6]])
def test_the_groups_do_not_depend_on_the_units(units):
    truth = np.arange(3000) % 3
    X = np.random.default_rng(0).normal(size=(3000, 2)) + np.array([[0, 0], [12, 0], [0, 12]])[truth]
    labels = DenStream().fit_predict(X * units)
    assert adjusted_rand_score(labels, DenStream().fit_predict(X)) > 0.99
    assert adjusted_rand_score(labels, truth) > 0.95


@pytest.mark.parametrize(("epsilon", "symptom"), [(1e3, "one micro-cluster"), (1e-6, "every record")])
def test_an_epsilon_unsuited_to_the_scale_is_pointed_out(epsilon, symptom, caplog):
    DenStream(epsilon).fit(np.random.default_rng(0).normal(size=(1000, 2)))
    assert symptom in caplog.text


def test_an_idle_cluster_is_retired_on_time_and_the_other_keeps_its_id():
    model = feed(paper(), [0, 50], [0])
    idle, busy = model.predict([[0], [50]])
    assert {idle, busy} == {0, 1}
    assert feed(model, [50], range(1, 4)).predict([[0], [50]]).tolist() == [-1, busy]
    assert model.cluster().centers.tolist() == [[50]]
    assert idle not in feed(model, [50, 99], [4]).cluster().ids


def test_a_cluster_reports_its_weight_and_centre():
    clustering = Clustering(micro_at([0, 1], np.array([10.0, 30]), 0), np.array([7, 7]))
    assert (clustering.weights.tolist(), clustering.centers.tolist()) == ([40], [[0.75]])


def test_the_nearest_micro_cluster_wins_not_the_first():
    model = feed(paper(0.5), [0, 10], [0])
    assert model.assign([[10.1]], timestamps=0).micro_cluster[0] == model.micro_clusters().ids[1]


def test_a_far_record_that_a_heavy_micro_cluster_swallows_still_shows_its_distance():
    model = paper().fit(at(0, each=400), timestamps=0)
    taken_by, distance = model.assign([[15]], timestamps=0)
    assert (taken_by.tolist(), distance.tolist()) == ([0], [15])
    assert model.predict([[15]]) == -1


@pytest.mark.parametrize("size", [1, 7])
def test_each_record_gets_the_same_result_in_any_batch(size):
    X, model = np.random.default_rng(0).normal(size=(1000, 2)), DenStream(n_init=100)
    parts = [model.assign(X[start : start + size]) for start in range(0, len(X), size)]
    np.testing.assert_array_equal(np.hstack(parts), DenStream(n_init=100).assign(X))


def test_noise_cannot_win_the_vote_for_purity():
    assert Score.of(np.array([0] * 3 + [-1] * 7), np.zeros(10, int)).purity == 1
