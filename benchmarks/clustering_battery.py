"""DenStream with no arguments on many kinds of table, beside HDBSCAN and River.

    python -m benchmarks.clustering_battery [--without-peers]

HDBSCAN sees all the records at once. River's models make one pass over columns scaled to [0, 1]. On each set,
each of them gets the best of a small grid, chosen with the true labels.
"""

import sys

import numpy as np
from sklearn.cluster import HDBSCAN

from benchmarks.clustering_quality import RIVER_LABELS, River, follow, river_grids
from benchmarks.common import print_table, unit_scaled
from densewatch import DenStream
from tests.support import hard_tables, tables
from tests.support.cluster_scores import agreement
from tests.support.public_vectors import battery

SEEDS = range(5000, 5005)  # none was used to choose the constants
OURS = ["Data", "Records", "Columns", "Classes", "Clusters", "As a stream", "As a table"]


def ours(X, truth):
    model = DenStream().partial_fit(X)
    scores = agreement(truth, model.predict(X)), agreement(truth, DenStream().fit_predict(X))
    return *X.shape, len(set(truth) - {-1}), model.n_clusters_, *scores


def peers(X, truth):
    scaled = unit_scaled(X)
    grids = river_grids(scaled, (0.02, 0.05) if X.shape[1] <= 3 else (0.1, 0.3))

    def best(grid):
        return max(
            next(follow(River(model), scaled, truth, [(0, len(X))], RIVER_LABELS)).ari for model in grid
        )

    return (
        max(agreement(truth, HDBSCAN(size, copy=True).fit_predict(X)) for size in (5, 15, 50)),
        best(grids["DenStream"]),
        best(grids["DBSTREAM"]),
    )


def with_summary(rows):
    scores = []
    for row in rows:
        scores.append(row[5:])
        yield row
    yield "mean", *[""] * 4, *np.mean(scores, axis=0)
    yield "sets under 0.1", *[""] * 4, *np.sum(np.array(scores) < 0.1, axis=0)


def main():
    others = [] if "--without-peers" in sys.argv else ["HDBSCAN", "River's DenStream", "River's DBSTREAM"]
    rows = ((name, *ours(*data), *(peers(*data) if others else ())) for name, data in battery().items())
    print_table("ARI on Gagolewski's suite", OURS + others, with_summary(rows))
    for title, kinds in {
        "other kinds of table": tables.KINDS,
        "harder kinds": hard_tables.KINDS,
        "kinds that were kept aside": hard_tables.KEPT_ASIDE,
    }.items():
        rows = (
            (kind.__name__, *np.mean([ours(*tables.table(kind, seed)) for seed in SEEDS], axis=0))
            for kind in kinds
        )
        print_table(f"ARI on {title}, the mean of {len(SEEDS)}", OURS, with_summary(rows))


if __name__ == "__main__":
    main()
