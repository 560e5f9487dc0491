"""Explicit parameters give the papers' behaviour."""

import numpy as np
import pytest

from densewatch import DenStream, HDDStream, HSDStream
from densewatch.clustering.offline.reachability import Preference, dbscan, predecon
from densewatch.clustering.online.index import Finder
from tests.clustering.transcription import PaperDenStream, PaperHDDStream, PaperHSDStream

COMMON = {"mu": 10, "beta": 0.21}


def drifting_stream(seed, width, size=900):
    random = np.random.default_rng(seed)
    centers = random.uniform(0, 4, (6, width))[random.integers(6, size=size)]
    X = centers + random.normal(size=(size, width)) * np.linspace(0.03, 0.3, width)
    noise = random.random(size) < 0.1
    X[noise] = random.uniform(0, 4, (noise.sum(), width))
    return X + np.linspace(0, 1, size)[:, None]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("model", "paper", "own"),
    [
        (DenStream, PaperDenStream, {"epsilon": 0.12, "decay": 0.25}),
        (HDDStream, PaperHDDStream, {"epsilon": 0.2, "decay": 0.25, "delta": 0.08, "kappa": 4, "pi": 2}),
        (HSDStream, PaperHSDStream, {"epsilon": 0.09, "window": 200, "xi": 0.005, "rho": 10, "pi": 2}),
    ],
)
def test_the_kernel_matches_the_transcription(model, paper, own, seed):
    X = drifting_stream(seed, 3)
    speed = {} if model is HSDStream else {"stream_speed": 64}
    ours, literal = model(n_init=0, **COMMON, **own, **speed), paper(**COMMON, **own)
    times = np.arange(len(X)) / speed.get("stream_speed", 1)

    assert ours.assign(X).micro_cluster.tolist() == [
        literal.learn(*pair) for pair in zip(X, times, strict=True)
    ]
    expected = sorted((c for c in literal.potential if c.w >= literal.least), key=lambda c: c.id)
    micro = ours.micro_clusters()
    assert len(expected) > 3
    assert micro.ids.tolist() == [c.id for c in expected]
    np.testing.assert_allclose(micro.weights, [c.w for c in expected])
    np.testing.assert_allclose(micro.centers, [c.center for c in expected])
    np.testing.assert_allclose(micro.variances, [c.variances for c in expected], atol=1e-10)


@pytest.mark.parametrize("width", [1, 4, 20])
def test_the_index_finds_what_a_full_scan_finds_and_breaks_ties_by_position(width):
    random = np.random.default_rng(width)
    centers, X = random.integers(0, 6, (2, 500, width)).astype(float)
    weights = random.choice([0.25, 1.0], centers.shape)
    squares = ((X[:, None] - centers) ** 2 * weights).sum(axis=2)
    slots, least = Finder(centers, weights, np.ones(width))(X, np.inf)
    assert slots.tolist() == squares.argmin(axis=1).tolist()
    assert least.tolist() == squares.min(axis=1).tolist()


def test_initialisation_takes_dense_balls_in_one_pass():
    X = np.array([[0.0], [0.9], [-0.9], [1.8], [50], [0.1]])
    model = DenStream(1, mu=6, beta=0.5, decay=1, n_init=6).fit(X, timestamps=0)
    # The ball around 0 takes four records. The one at 1.8 then merges online, and 50 is an outlier.
    assert model.micro_clusters().weights.tolist() == [5]
    assert model.n_outlier_micro_clusters_ == 1


def test_predecon_keeps_parallel_lines_apart_that_plain_distance_joins():
    X = np.column_stack([np.repeat(np.linspace(0, 9, 100), 2), np.tile([0.0, 0.3], 100)])
    weights, tight_across = np.ones(len(X)), Preference(0.05, 20, 1, np.inf, np.inf)
    assert predecon(X, 0 * X, weights, 0.5, 3, tight_across).tolist() == [0, 1] * 100
    assert set(dbscan(X, weights, 0.5, 1)) == {0}
    assert set(predecon(X, 0 * X, weights, 0.5, 3, tight_across._replace(most_preferred=0))) == {-1}


def test_a_burst_of_identical_records_is_a_cluster_despite_pi():
    ordinary = np.random.default_rng(0).normal(size=(400, 3)) * 0.2
    X = np.concatenate([ordinary, np.full((400, 3), 9.0)])
    settings = {"epsilon": 0.3, "window": 200, "xi": 0.001, "pi": 2, "n_init": 0}
    assert HSDStream(**settings).fit(X).predict(X[-1:]) != -1
    assert HSDStream(**settings, burst_share=1).fit(X).predict(X[-1:]) == -1
    assert HSDStream(**settings).fit(X[:500]).predict(X[-1:]) == -1


def test_a_pruned_micro_cluster_hands_its_overlap_to_its_neighbour():
    weights = []
    for reassign in (False, True):
        model = DenStream(1, mu=4, beta=0.5, decay=1, n_init=0, reassign=reassign)
        model.fit([[0.0]], timestamps=0)
        state = model.state()
        rows = state["learnt"]["model"]["store"]["micro_clusters"]
        rows |= {name: np.repeat(column, 2, axis=0) for name, column in rows.items()}
        rows |= {"ids": np.arange(2), "weights": np.array([40.0, 3]), "potential": np.ones(2, bool)}
        rows |= {"centers": np.array([[0.0], [1.2]]), "variances": np.array([[0.1], [0.25]])}
        weights.append(DenStream.from_state(state).partial_fit([[99]], timestamps=1).micro_clusters().weights)
    # Of the weight 1.5 that is pruned, the part of N(1.2, 0.5^2) between 0.6 and 1 is 22.95%.
    assert weights == [pytest.approx([20]), pytest.approx([20 + 1.5 * 0.2295], abs=1e-3)]
