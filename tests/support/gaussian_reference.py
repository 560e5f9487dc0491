"""The mixture's formulas written literally, with NumPy and SciPy alone."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import chi2, multivariate_normal


def log_densities(X, means, covariances):
    return np.array(
        [multivariate_normal(*gaussian).logpdf(X) for gaussian in zip(means, covariances, strict=True)]
    )


def p_values(X, shares, means, covariances):
    log_mixture = logsumexp(log_densities(X, means, covariances) + np.log(shares)[:, None], axis=0)
    peaks = -np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    drops = (np.log(shares) + peaks)[:, None] - log_mixture
    return shares @ chi2.sf(np.maximum(0, 2 * drops), X.shape[1])


def q_values(p, ordinary_above=0.15):
    null_share = min(1, (1 + np.sum(p > ordinary_above)) / ((1 - ordinary_above) * len(p)))
    order = np.argsort(p)
    rates = null_share * len(p) * p[order] / np.searchsorted(p[order], p[order], side="right")
    rates[p[order] > ordinary_above] = 1
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return q


def oracle_labels(window, fdr):
    """The same noise test and assignment as the model's, given the true mixture."""
    shares = window.sizes / window.sizes.sum()
    joint = log_densities(window.X, window.means, window.covariances) + np.log(shares)[:, None]
    noise = q_values(p_values(window.X, shares, window.means, window.covariances)) <= fdr
    return np.where(noise, -1, joint.argmax(axis=0))


def em_step(X, weights, rival, counts, means, covariances):
    """One step with a rival density that takes the share which the Gaussians leave."""
    shares = np.append(counts, weights.sum() - counts.sum()) / weights.sum()
    joint = np.vstack([log_densities(X, means, covariances), rival]) + np.log(shares)[:, None]
    masses = (np.exp(joint - logsumexp(joint, axis=0)) * weights)[:-1]
    return (
        masses.sum(axis=1),
        np.array([np.average(X, axis=0, weights=mass) for mass in masses]),
        np.array([np.cov(X.T, aweights=mass, bias=True) for mass in masses]),
    )


def bhattacharyya(first_mean, first_covariance, second_mean, second_covariance):
    gap, average = first_mean - second_mean, (first_covariance + second_covariance) / 2
    first, second, both = np.linalg.slogdet([first_covariance, second_covariance, average])[1]
    return gap @ np.linalg.solve(average, gap) / 8 + (both - (first + second) / 2) / 2
