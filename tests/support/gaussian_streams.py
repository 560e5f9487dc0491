"""The synthetic streams of the hybrid clustering paper, with their true mixtures."""

from typing import NamedTuple

import numpy as np

MEANS = {1: (2, 0), 2: (-0.5, 2), 3: (-1.5, -1.5), 4: (3, 3), 5: (1, -3), 6: (3, 1)}
COVARIANCES = {
    1: ((0.3, 0), (0, 0.3)),
    2: ((0.5, 0.1), (0.1, 0.5)),
    3: ((0.1, 0), (0, 0.1)),
    4: ((0.3, 0.1), (0.1, 0.3)),
    5: ((0.5, 0.3), (0.3, 1)),
    6: ((0.2, 0.05), (0.05, 0.2)),
}
# The paper's Table 1: for each window, each cluster's mean, covariance and size.
SCRIPT = [
    [(1, 1, 800), (2, 2, 600), (3, 3, 800)],
    [(1, 1, 400), (2, 2, 1000), (3, 3, 400)],
    [(1, 1, 600), (2, 2, 600), (3, 3, 600), (4, 4, 600)],
    [(2, 2, 600), (3, 3, 800), (6, 5, 1000)],
    [(2, 2, 600), (3, 3, 400), (5, 1, 600), (6, 5, 800)],
    [(1, 1, 600), (2, 2, 400), (3, 3, 600), (4, 4, 400), (5, 1, 600)],
    [(1, 1, 400), (3, 3, 600), (4, 4, 400), (5, 1, 600)],
    [(1, 1, 800), (3, 6, 800), (4, 4, 600), (5, 1, 800)],
]
SCRIPTED_EVENTS = [(1, "birth")] * 3 + [(3, "birth"), (4, "merge"), (5, "birth"), (6, "split"), (7, "death")]


class Window(NamedTuple):
    X: np.ndarray
    labels: np.ndarray  # -1 for noise
    sizes: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


def draw(rng, sizes, means, covariances, noise, box):
    """Shuffled Gaussian clusters, and uniform noise that makes up the share `noise` of all rows."""
    sizes, means, covariances = np.array(sizes), np.array(means, float), np.array(covariances, float)
    strays = round(sizes.sum() * noise / (1 - noise))
    parts = [rng.multivariate_normal(*cluster) for cluster in zip(means, covariances, sizes, strict=True)]
    X = np.vstack([*parts, rng.uniform(*box, (strays, means.shape[1]))])
    labels = np.repeat([*range(len(sizes)), -1], [*sizes, strays])
    order = rng.permutation(len(X))
    return Window(X[order], labels[order], sizes, means, covariances)


def scripted(seed, noise=0.15):
    rng = np.random.default_rng(seed)
    for clusters in SCRIPT:
        means, covariances, sizes = zip(*clusters, strict=True)
        yield draw(
            rng, sizes, [MEANS[m] for m in means], [COVARIANCES[c] for c in covariances], noise, (-6, 6)
        )


def wandering(seed, width, noise, windows=20):
    """Unit Gaussians, of which each window loses one, keeps all, or gains one or two."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(-18, 20, (rng.integers(2, 6), width))
    for _ in range(windows):
        sizes = rng.choice([400, 500, 600, 700], len(means))
        yield draw(rng, sizes, means, [np.eye(width)] * len(means), noise, (-20, 22))
        change = rng.choice([-1, 0, 1, 2], p=[0.2, 0.4, 0.2, 0.2])
        if change < 0 and len(means) > 1:
            means = np.delete(means, rng.integers(len(means)), axis=0)
        means = np.vstack([means, rng.uniform(-18, 20, (max(change, 0), width))])


def events_by_window(model, windows):
    ends = np.cumsum([len(window.X) for window in windows])
    return [(int(np.searchsorted(ends, event.records)) + 1, event.kind) for event in model.events()]
