"""HybridGMM beside a scikit-learn GaussianMixture search by BIC on every window, on one core."""

import time
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.common import data_path, print_table
from densewatch import HybridGMM
from tests.support.gaussian_streams import draw, wandering

SIZE, WIDTH, WINDOWS = 5000, 10, 10
SEARCHED = 10  # scikit-learn tries 1 to this many components, once each, however many HybridGMM finds


def steady(clusters, spacing, noise):
    rng = np.random.default_rng(clusters)
    means = rng.normal(0, spacing, (clusters, WIDTH))
    factors = rng.normal(0, WIDTH**-0.5, (clusters, WIDTH, WIDTH))
    covariances = factors @ factors.transpose(0, 2, 1) + 0.2 * np.eye(WIDTH)
    sizes = [SIZE // clusters + 1] * clusters
    box = (-4 * spacing - 4, 4 * spacing + 4)
    return [draw(rng, sizes, means, covariances, noise, box)[:2] for _ in range(WINDOWS)]


def evolving():
    """The paper's stream, from the first window that is large enough."""
    return [window[:2] for window in wandering(10, WIDTH, 0.1, 40) if len(window.X) >= SIZE][:WINDOWS]


def covertype():
    with np.load(data_path("vectors/covertype-subset.npz")) as data:
        X, y = data["X"].astype(float), data["y"]
    return [(X[start:], y[start:]) for start in range(0, SIZE * WINDOWS, SIZE)]


def hybrid(windows, **params):
    model = HybridGMM(fdr=0.01, **params)
    for X in windows:
        yield model.partial_fit(X).predict(X), len(model.micro_clusters())


def search(windows):
    for X in windows:
        fits = (GaussianMixture(count, random_state=0).fit(X) for count in range(1, SEARCHED + 1))
        best = min(fits, key=lambda fit, X=X: fit.bic(X))
        yield best.predict(X), best.n_components


def measure(method, windows):
    """Milliseconds a window, mean ARI and mean number of components."""
    start = time.process_time()
    answers = list(method([X[:SIZE] for X, _ in windows]))
    spent = time.process_time() - start
    scores = [
        adjusted_rand_score(y[:SIZE], labels) for (_, y), (labels, _) in zip(windows, answers, strict=True)
    ]
    return 1e3 * spent / len(windows), np.mean(scores), np.mean([count for _, count in answers])


def rows():
    streams = {
        "Paper's evolving stream, 10% noise": evolving,
        "3 separate clusters, no noise": lambda: steady(3, 5, 0),
        "5 separate clusters, 10% noise": lambda: steady(5, 5, 0.1),
        "8 overlapping clusters, 5% noise": lambda: steady(8, 1, 0.05),
        "Covertype": covertype,
    }
    measure(hybrid, steady(8, 1, 0.05)[:2])  # compiles the kernels
    for name, windows in streams.items():
        ours, theirs = measure(hybrid, windows()), measure(search, windows())
        yield name, theirs[0] / ours[0], *ours, *theirs
        if ours[2] > 2 * SEARCHED:
            ours = measure(partial(hybrid, max_components=SEARCHED), windows())
            yield f"{name}, max_components={SEARCHED}", theirs[0] / ours[0], *ours, *theirs


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    header = ["Stream", "Speed-up", "ms", "ARI", "Components", "scikit-learn ms", "Its ARI", "Its components"]
    with threadpool_limits(1):
        print_table(f"HybridGMM: learning and labelling a window of {SIZE:,} x {WIDTH}", header, rows())


if __name__ == "__main__":
    main()
