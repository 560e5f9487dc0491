"""Measures of a clustering against known classes. Noise, in either, has the label -1."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score


class Score(NamedTuple):
    ari: float  # noise is a class of its own
    purity: float  # the DenStream paper's: the plain mean over clusters, leaving out true noise
    clusters: float
    noise: float

    @classmethod
    def of(cls, truth, labels):
        clusters = np.unique(labels[labels >= 0])
        members = [truth[(labels == cluster) & (truth >= 0)] for cluster in clusters]
        # A cluster made of nothing but noise is wholly impure.
        shares = [np.bincount(classes).max() / len(classes) if len(classes) else 0 for classes in members]
        purity = np.mean(shares) if shares else 0.0
        return cls(adjusted_rand_score(truth, labels), purity, len(clusters), np.mean(labels < 0))

    @classmethod
    def mean(cls, scores):
        return cls(*np.mean(list(scores), axis=0))


def agreement(truth, labels):
    """The adjusted Rand index. If there is one true class, the largest cluster's share instead."""
    if np.ptp(truth) == 0:
        return np.bincount(labels + 1)[1:].max(initial=0) / len(labels)
    # From the counts of pairs, which is many times quicker than scikit-learn's function.
    truth, width = truth.astype(np.int64), labels.max() + 2
    counts = np.bincount((truth + 1) * width + labels + 1, minlength=(truth.max() + 2) * width).reshape(
        -1, width
    )
    both, classes, clusters = (
        np.sum(n * (n - 1.0)) for n in (counts, counts.sum(axis=1), counts.sum(axis=0))
    )
    chance = classes * clusters / (len(labels) * (len(labels) - 1))
    return (both - chance) / ((classes + clusters) / 2 - chance)
