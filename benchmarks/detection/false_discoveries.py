"""The realised false discovery rate on stationary streams with known outliers."""

import numpy as np

from benchmarks.common import print_table
from benchmarks.detection.harness import Partition, column_names

CLEAN_START = 6_000
SEEDS = {0.001: 20, 0.01: 3, 0.1: 3}  # by the share of outliers: few flags make a noisy rate


def gaussian(rng, count, width):
    return rng.normal(size=(count, width))


def mixture(rng, count, width):
    centres = rng.uniform(-10, 10, (4, width))
    return centres[rng.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])] + gaussian(rng, count, width)


def heavy_tailed(rng, count, width):
    return rng.standard_t(5, (count, width))


def log_normal(rng, count, width):
    return rng.lognormal(sigma=0.75, size=(count, width))


def stream(draw, width, share, seed, count=60_000):
    """Outliers are ordinary records thrown 6 to 14 units in a random direction. A cluster is 1 wide."""
    rng = np.random.default_rng(seed)
    X, planted = draw(rng, count, width), rng.random(count) < share
    planted[:CLEAN_START] = False
    directions = gaussian(rng, planted.sum(), width)
    lengths = rng.uniform(6, 14, (planted.sum(), 1))
    X[planted] += directions * lengths / np.linalg.norm(directions, axis=1, keepdims=True)
    return X * 10.0 ** rng.integers(-3, 6, width), planted


def realised(draw, width, share, fdr, seeds=range(3)):
    """The false share of the flags and the flagged share of the outliers, pooled over the seeds."""
    false = true = outliers = 0
    for seed in seeds:
        X, planted = stream(draw, width, share, seed)
        flags = Partition(columns=column_names(width), fdr=fdr).observe(X).outliers
        false, true, outliers = (
            false + np.sum(flags & ~planted),
            true + np.sum(flags & planted),
            outliers + planted.sum(),
        )
    return false / max(false + true, 1), true / outliers


def main():
    settings = (0.01, 0.05, 0.2)
    header = [
        "Stream",
        "Columns",
        "Outliers",
        *(f"{name} at {q}" for q in settings for name in ("FDR", "Recall")),
    ]
    rows = (
        [draw.__name__.replace("_", "-"), width, f"{share:.1%}"]
        + [figure for fdr in settings for figure in realised(draw, width, share, fdr, range(SEEDS[share]))]
        for draw, width in ((gaussian, 2), (gaussian, 20), (mixture, 5), (heavy_tailed, 3), (log_normal, 3))
        for share in SEEDS
    )
    print_table("False discoveries", header, rows)
