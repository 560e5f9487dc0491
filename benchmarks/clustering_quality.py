"""Clustering quality with default settings, beside River's models and a single cluster.

    python -m benchmarks.clustering_quality [--without-river]

Every model learns up to a checkpoint and then labels the records just before it. River's models get columns
scaled to [0, 1] and the best of a small grid. They take most of the time, so they run on all cores, and on
one shuffle or stream of each kind.
"""

import copy
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from river import cluster
from sklearn.base import clone

from benchmarks.common import data_path, kdd99, print_table, result_path, unit_scaled
from densewatch import DenStream, HDDStream, HSDStream, HybridGMM, archive
from tests.support.cluster_scores import Score
from tests.support.public_vectors import chameleon
from tests.support.shapes import evolving_shapes, hard_shapes, shapes, subspace_clusters

HEADER = ["Data", "Model", "ARI", "Purity", "Clusters", "Noise share"]
SEEDS = range(5000, 5020)  # none was used to choose the defaults
RIVER_LABELS = 300  # records labelled at each checkpoint: River is slow to predict


class OneCluster:
    def partial_fit(self, X):
        pass

    def predict(self, X):
        return np.zeros(len(X), int)


class River:
    def __init__(self, model):
        self.model = model

    def partial_fit(self, X):
        for row in X.tolist():
            self.model.learn_one(dict(enumerate(row)))

    def predict(self, X):
        # River's DenStream reclusters at each prediction and damages itself in doing so. So a copy
        # reclusters once, and the rest follows its own rule: the nearest cluster centre.
        model = copy.deepcopy(self.model)
        if not isinstance(model, cluster.DenStream):
            return np.array([model.predict_one(dict(enumerate(row))) for row in X.tolist()])
        model.predict_one(dict(enumerate(X[0])))
        centers = [list(each.calc_center(model.timestamp).values()) for each in model.clusters.values()]
        return ((X[:, None] - np.array(centers or X[:1])) ** 2).sum(axis=2).argmin(axis=1)


def river_grids(X, radii):
    # CluStream draws its first k-means centres from a normal distribution, which has to lie on the data.
    start = {"mu": X.mean(), "sigma": X.std(), "seed": 0}
    return {
        "CluStream": [cluster.CluStream(k, 20, time_gap=1000, **start) for k in (4, 8)],
        "DenStream": [cluster.DenStream(0.25, 0.2, 10, radius, 1000, 1000) for radius in radii],
        "DBSTREAM": [cluster.DBSTREAM(2 * radius, 0.00025, 1000, 0.1) for radius in radii],
    }


def follow(model, X, truth, windows, most_labels=sys.maxsize):
    """The score of each (start, end) window when the model has learnt up to its end."""
    seen = 0
    for start, end in windows:
        if end > seen:
            model.partial_fit(X[seen:end])
        seen, rows = end, slice(start, end, max((end - start) // most_labels, 1))
        yield Score.of(truth[rows], model.predict(X[rows]))


def whole(model, X, truth):
    return next(follow(model, X, truth, [(0, len(X))]))


def mean_scores(model, X, truth, trials, most_labels=sys.maxsize):
    """For each named list of windows in `trials`, the mean score. One pass serves them all."""
    windows = sorted({window for trial in trials.values() for window in trial}, key=lambda pair: pair[::-1])
    scores = dict(zip(windows, follow(model, X, truth, windows, most_labels), strict=True))
    return {name: Score.mean(scores[window] for window in trial) for name, trial in trials.items()}


def beside_peers(X, truth, trials, radii, ours=(DenStream,)):
    results = {kind.__name__: [mean_scores(kind(), X, truth, trials)] for kind in ours}
    results["one cluster"] = [mean_scores(OneCluster(), X, truth, trials)]
    if "--without-river" not in sys.argv:
        scaled = unit_scaled(X)
        run = partial(mean_scores, X=scaled, truth=truth, trials=trials, most_labels=RIVER_LABELS)
        with ProcessPoolExecutor(min(os.cpu_count(), 6)) as pool:
            grids = river_grids(scaled, radii).items()
            results |= {f"River {peer}": pool.map(run, map(River, grid)) for peer, grid in grids}
    results = {model: list(grid) for model, grid in results.items()}
    for name in trials:
        for model, grid in results.items():
            yield name, model, *max(scores[name] for scores in grid)


def repeated(name, model, scores):
    scores = list(scores)
    return name, f"{model}, mean of {len(scores)} (lowest ARI {min(scores).ari:.2f})", *Score.mean(scores)


def static_shapes():
    figure, panels = plt.subplots(2, 2, figsize=(13, 8), layout="constrained")
    sets = [
        chameleon("t4-8k", SEEDS[0]),
        chameleon("t7-10k", SEEDS[0]),
        shapes(SEEDS[0]),
        hard_shapes(SEEDS[1]),
    ]
    for panel, (X, truth) in zip(panels.flat, sets, strict=True):
        labels = DenStream().fit_predict(X)
        panel.scatter(*X.T, s=3, c=np.where(labels[:, None] < 0, [0, 0, 0, 1], plt.cm.tab10(labels % 10)))
        panel.set_title(f"ARI {Score.of(truth, labels).ari:.2f}; noise in black")
    figure.savefig(result_path("shapes.png"), dpi=90)
    for name, (X, truth) in zip(("t4-8k", "t7-10k"), sets, strict=False):
        yield repeated(name, "DenStream", (whole(DenStream(), *chameleon(name, seed)) for seed in SEEDS))
        yield from beside_peers(X, truth, {f"{name}, one shuffle": [(0, len(X))]}, (0.02, 0.04))
    unseen = [shapes(seed) for seed in SEEDS[:10]]
    for model in (DenStream(), DenStream(reassign=True)):
        yield repeated("generated shapes", model, (whole(clone(model), *data) for data in unseen))
    harder = (whole(DenStream(), *hard_shapes(seed)) for seed in SEEDS)
    yield repeated("generated, uneven and streaked", "DenStream", harder)


def evolving():
    figure, panel = plt.subplots(figsize=(10, 4), layout="constrained")
    settled = [(end - 2000, end) for end in range(10_000, 100_001, 10_000)]
    every = [(end - 1000, end) for end in range(1000, 100_001, 1000)]
    for noise in (0.01, 0.05):
        streams = [
            list(map(np.concatenate, zip(*evolving_shapes(seed, noise), strict=True))) for seed in SEEDS[:2]
        ]
        name = f"{noise:.0%} noise"
        for model in (DenStream(), DenStream(reassign=True)):
            yield repeated(name, model, (s for data in streams for s in follow(clone(model), *data, settled)))
        panel.plot(
            range(1, 101), [score.ari for score in follow(DenStream(), *streams[0], every)], label=name
        )
    panel.set(xlabel="thousands of records; the shapes change every 10", ylabel="ARI", ylim=(0, 1))
    panel.legend()
    figure.savefig(result_path("evolving.png"), dpi=90)
    yield from beside_peers(*streams[0], {"5% noise, one stream": settled}, (0.02, 0.04))


def mixed_windows(truth, horizon):
    windows = ((end - 1000 * horizon, end) for end in range(5000, len(truth) + 1, 1000))
    return [(start, end) for start, end in windows if np.ptp(truth[start:end])]


def intrusions(X, truth):
    trials = {f"horizon {horizon}": mixed_windows(truth, horizon) for horizon in (1, 5)}
    return beside_peers(X, truth, trials, (0.1, 0.3), ours=(DenStream, HDDStream, HSDStream))


def projected_costs(X, truth):
    scaled, trials = unit_scaled(X), {"": mixed_windows(truth, 1)}
    for epsilon, records in ((None, X), (0.1, scaled)):
        for model in (HDDStream(epsilon), HSDStream(epsilon)):
            score = mean_scores(model, records, truth, trials)[""]
            started = time.process_time()
            model.fit(records)
            seconds = time.process_time() - started
            model, sizes = clone(model), []
            for part in np.array_split(records, 50):
                sizes.append(len(archive.pack(model.partial_fit(part).state())) // 1000)
            yield model, *score, max(sizes), seconds


def sensitivity(X, truth):
    X, windows = unit_scaled(X), mixed_windows(truth, 1)
    changes = [{"decay": decay} for decay in (0.0625, 0.25, 1, 4)] + [
        {"beta": beta} for beta in (0.4, 0.6, 1)
    ]
    for change in [*changes, {"reassign": True}]:
        yield (
            "KDD'99",
            f"epsilon 0.1, {change}",
            *Score.mean(follow(DenStream(0.1, **change), X, truth, windows)),
        )
    figure, panel = plt.subplots(figsize=(10, 4), layout="constrained")
    for model in (DenStream(), DenStream(0.1)):
        counts = [len(model.partial_fit(part).micro_clusters()) for part in np.array_split(X, len(X) // 1000)]
        panel.plot(counts, label=f"{model}: at most {max(counts)}")
    panel.set(xlabel="thousands of KDD'99 records", ylabel="micro-clusters")
    panel.legend()
    figure.savefig(result_path("micro-cluster-count.png"), dpi=90)


def subspaces():
    for width, tight in ((30, 12), (100, 20)):
        sets = [subspace_clusters(seed, width, tight, 6000) for seed in SEEDS[:5]]
        for kind in (HSDStream, HDDStream):
            models = [kind() for _ in sets]
            scores = [whole(model, X, truth) for model, (X, truth, _) in zip(models, sets, strict=True)]
            right = sum(
                sorted(model.cluster().preferred.tolist()) == sorted(preferred.tolist())
                for model, (*_, preferred) in zip(models, sets, strict=True)
            )
            yield repeated(f"{tight} of {width}", f"{kind.__name__}, right axes in {right}", scores)


def covertype():
    data = np.load(data_path("vectors/covertype-subset.npz"))
    X, truth = data["X"][:60_000].astype(float), data["y"][:60_000].astype(int)
    windows = mixed_windows(truth, 5)[::2]
    for model in (DenStream(), HDDStream(), HSDStream(), HybridGMM(window=5000), OneCluster()):
        yield "first 60,000", type(model).__name__, *Score.mean(follow(model, X, truth, windows))


def main():
    X, classes = kdd99()
    truth = np.unique(classes, return_inverse=True)[1]
    print_table("Shapes in noise, one pass (target: ARI 0.90)", HEADER, static_shapes())
    print_table("Evolving shapes, last 2,000 of each segment (targets: 0.85, 0.96)", HEADER, evolving())
    print_table("KDD'99, windows with several classes (target: purity 0.95)", HEADER, intrusions(X, truth))
    print_table(
        "Projected models on KDD'99, horizon 1",
        [*HEADER[1:], "Largest state, kB", "CPU seconds to learn"],
        projected_costs(X, truth),
    )
    print_table("Clusters in subspaces (target: ARI 0.90)", HEADER, subspaces())
    print_table("Sensitivity to the paper's values, horizon 1", HEADER, sensitivity(X, truth))
    print_table("Covertype, horizon 5", HEADER, covertype())


if __name__ == "__main__":
    main()
