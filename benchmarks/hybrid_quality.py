"""HybridGMM on the streams of its paper, beside the same noise test given the true mixture."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.common import print_table, result_path
from densewatch import HybridGMM
from tests.support.gaussian_reference import oracle_labels
from tests.support.gaussian_streams import SCRIPTED_EVENTS, events_by_window, scripted, wandering

LEVELS = (0.01, 0.05, 0.1, 0.15)
SCRIPTED_SEEDS, WANDERING_SEEDS = range(100, 130), range(100, 103)
COLUMNS = [
    "fdr",
    "ARI",
    "True-parameter ARI",
    "Realised FDR",
    "True-parameter FDR",
    "Purity",
    "Clusters",
    "True clusters",
    "Noise share",
]


def false_share(window, labels):
    return np.sum((labels < 0) & (window.labels >= 0)) / max(np.sum(labels < 0), 1)


def run(windows, fdr):
    """The model after the stream, and each window's scores. Noise is a class of its own."""
    model, scores = HybridGMM(fdr=fdr, fade=0.9), []
    for window in windows:
        ours, oracle = model.partial_fit(window.X).labels_, oracle_labels(window, fdr)
        scores.append(
            [
                *(adjusted_rand_score(window.labels, labels) for labels in (ours, oracle)),
                *(false_share(window, labels) for labels in (ours, oracle)),
                contingency_matrix(window.labels, ours).max(axis=0).sum() / len(ours),
                model.n_clusters_,
                len(window.sizes),
                np.mean(ours < 0),
            ]
        )
    return model, scores


def scripted_rows():
    streams = [list(scripted(seed)) for seed in SCRIPTED_SEEDS]
    for fdr in LEVELS:
        models, scores = zip(*(run(windows, fdr) for windows in streams), strict=True)
        exact = sum(events_by_window(*pair) == SCRIPTED_EVENTS for pair in zip(models, streams, strict=True))
        yield fdr, *np.mean(scores, axis=(0, 1)), f"{exact} of {len(streams)}"


def wandering_rows():
    for width in (5, 10):
        for noise in (0.05, 0.1, 0.15):
            streams = [list(wandering(seed, width, noise)) for seed in WANDERING_SEEDS]
            for fdr in LEVELS:
                scores = [run(windows, fdr)[1] for windows in streams]
                yield width, f"{noise:.0%}", fdr, *np.mean(scores, axis=(0, 1))


def plot():
    figure, axes = plt.subplots(2, 4, figsize=(14, 7.6), sharex=True, sharey=True, layout="constrained")
    model, colours = HybridGMM(), np.array([*plt.colormaps["tab10"].colors[:7], (0.75, 0.75, 0.75)])
    for number, (window, panel) in enumerate(zip(scripted(SCRIPTED_SEEDS[0]), axes.flat, strict=True), 1):
        known = len(model.events())
        labels = model.partial_fit(window.X).labels_
        panel.scatter(*window.X.T, c=colours[np.where(labels < 0, -1, labels % 7)], s=4, linewidths=0)
        for cluster, center in zip(model.cluster().ids, model.cluster().centers, strict=True):
            panel.annotate(cluster, center, ha="center", va="center", fontsize=14, weight="bold")
        changes = ", ".join(f"{event.kind} {event.cluster}" for event in model.events()[known:])
        panel.set_title(f"Window {number}, ARI {adjusted_rand_score(window.labels, labels):.2f}\n{changes}")
    figure.suptitle("HybridGMM with 15% noise. Colours and numbers are cluster ids; grey is noise.")
    figure.savefig(path := result_path("hybrid-windows.png"), dpi=110)
    return path


def main():
    print_table(
        f"HybridGMM: the paper's scripted 2-D stream, 15% noise, {len(SCRIPTED_SEEDS)} seeds",
        [*COLUMNS, "Runs with exactly the scripted events"],
        scripted_rows(),
    )
    print_table(
        f"HybridGMM: the paper's 5- and 10-D streams, 20 windows, {len(WANDERING_SEEDS)} seeds",
        ["Dimensions", "Noise", *COLUMNS],
        wandering_rows(),
    )
    print(f"\nPlot: {plot()}")


if __name__ == "__main__":
    main()
