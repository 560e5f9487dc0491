"""Each compiled path beside the literal formula."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp, xlogy
from scipy.stats import chi2
from sklearn.cluster import DBSCAN
from sklearn.mixture import GaussianMixture

from densewatch.clustering.gmm import density, em, kernels
from densewatch.clustering.gmm.gaussians import Gaussians
from tests.support import gaussian_reference as reference

WIDTHS = [2, 3, 7, 10]


def example(width, size=701, spacing=3):
    """Four Gaussians that are wider than the floor and off the origin, and rows drawn from them."""
    rng = np.random.default_rng(width)
    factors = rng.normal(0, 2, (4, width, width))
    gaussians = Gaussians(
        size * np.array([0.4, 0.3, 0.15, 0.05]),
        rng.normal(1000, spacing, (4, width)),
        factors @ factors.transpose(0, 2, 1) + 9 * np.eye(width),
    )
    sources = rng.choice(4, size, p=gaussians.counts / gaussians.counts.sum())
    noise = np.einsum(
        "nij,nj->ni", np.linalg.cholesky(gaussians.covariances)[sources], rng.normal(size=(size, width))
    )
    return gaussians, gaussians.means[sources] + noise


def moments_of(X):
    return Gaussians.of(X.T.copy(), np.ones(len(X)), np.ones((1, len(X))))


def compiled_p_values(gaussians, X):
    shares = gaussians.counts / gaussians.counts.sum()
    log_mixture = kernels.posteriors(gaussians.log_densities(X.T.copy()), shares, np.full(len(X), -np.inf))
    return kernels.p_values(log_mixture, shares, *gaussians.shapes())


@pytest.mark.parametrize("width", WIDTHS)
def test_densities_and_posteriors_match_scipy(width):
    gaussians, X = example(width)
    expected = reference.log_densities(X, gaussians.means, gaussians.covariances)
    densities, shares = gaussians.log_densities(X.T.copy()), gaussians.counts / len(X)
    np.testing.assert_allclose(densities, expected, rtol=1e-10)

    rest = np.full(len(X), -4.0 * width)
    joint = np.vstack([expected + np.log(shares)[:, None], rest])
    np.testing.assert_allclose(kernels.posteriors(densities, shares, rest), logsumexp(joint, axis=0))
    np.testing.assert_allclose(densities, np.exp(joint - logsumexp(joint, axis=0))[:-1], atol=1e-9)


@pytest.mark.parametrize("width", WIDTHS)
def test_an_em_step_matches_the_literal_one(width):
    gaussians, X = example(width)
    weights, rival = np.arange(len(X)) % 3 + 1.0, np.full(len(X), -4.0 * width)
    stepped = em.fit(em.WeightedPoints(X.T.copy(), weights, rival), gaussians, 1, 0.0, 0).gaussians
    expected = reference.em_step(X, weights, rival, gaussians.counts, gaussians.means, gaussians.covariances)
    for ours, theirs in zip((stepped.counts, stepped.means, stepped.covariances), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("width", WIDTHS)
def test_p_values_match_the_corrected_equation(width):
    gaussians, X = example(width)
    X[:20] += np.arange(20)[:, None] * 3
    shares = gaussians.counts / gaussians.counts.sum()
    expected = reference.p_values(X, shares, gaussians.means, gaussians.covariances)
    np.testing.assert_allclose(compiled_p_values(gaussians, X), expected, rtol=1e-7)


def test_p_values_of_separate_clusters_are_uniform():
    p = compiled_p_values(*example(10, size=40_000, spacing=100))
    assert [np.mean(p < level) for level in (0.01, 0.15, 0.5)] == pytest.approx([0.01, 0.15, 0.5], rel=0.15)


def test_a_constant_axis_adds_no_degree_of_freedom():
    flat = Gaussians(np.ones(1), np.zeros((1, 3)), np.diag([4.0, 0.0, 4.0])[None])
    assert compiled_p_values(flat, np.array([[6.0, 0.0, 0.0]])) == pytest.approx(chi2.sf(9, 2))


def test_pooled_moments_are_those_of_all_the_rows_even_far_from_the_origin():
    X = np.random.default_rng(0).normal(size=(500, 3)) + np.arange(500)[:, None] / 100
    pooled = moments_of(X[:100] + 1e8).pooled(moments_of(X[100:] + 1e8))
    np.testing.assert_allclose(pooled.means[0] - 1e8, X.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(pooled.covariances[0], np.cov(X.T, bias=True), atol=1e-6)


def test_fit_less_price_is_the_bic_of_the_better_covariance_model():
    rng = np.random.default_rng(0)
    for mixing in (np.eye(5), np.eye(5) + 0.5):
        X = 10 * rng.normal(size=(400, 5)) @ mixing
        best = min(GaussianMixture(covariance_type=kind).fit(X).bic(X) for kind in ("full", "diag"))
        gaussian = moments_of(X)
        # The price includes a mixing weight, which a lone Gaussian does not have.
        ours = 2 * (gaussian.prices(400) - 400 * gaussian.mean_log_densities()) - np.log(400)
        assert ours == pytest.approx(best)


def test_disputes_are_the_entropy_of_each_pair():
    rng = np.random.default_rng(0)
    responsibilities, weights = rng.uniform(0.01, 0.25, (4, 50)), rng.uniform(1, 3, 50)
    entropies = kernels.disputes(responsibilities, weights)
    for first, second in combinations(range(4), 2):
        pair = responsibilities[[first, second]]
        assert entropies[first, second] == pytest.approx(
            -xlogy(pair, pair / pair.sum(axis=0)).sum(axis=0) @ weights
        )


@pytest.mark.parametrize("limit", [0.5, np.inf])
@pytest.mark.parametrize("width", WIDTHS)
def test_separations_are_capped_bhattacharyya_distances(width, limit):
    gaussians, _ = example(width, spacing=6)
    pairs = combinations(zip(gaussians.means, gaussians.covariances, strict=True), 2)
    expected = np.minimum([reference.bhattacharyya(*first, *second) for first, second in pairs], limit)
    np.testing.assert_allclose(kernels.separations(gaussians.means, gaussians.covariances, limit), expected)


@pytest.mark.parametrize("epsilon", [0.03, 0.05, 0.08])
def test_dbscan_matches_scikit_learn(epsilon):
    X = np.random.default_rng(0).random((400, 2))
    distances = squareform(pdist(X))
    labels = density.dbscan(distances, np.sort(distances)[:, 4].copy(), epsilon)
    assert np.array_equal(labels, DBSCAN(epsilon, min_samples=5).fit_predict(X))
