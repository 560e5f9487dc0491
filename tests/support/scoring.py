"""Decoded records through the real pipeline, and streams with known outliers."""

import numpy as np

from densewatch.flows.records import Batch
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.partition import Pipeline

CLEAN_START = 6_000


def new_pipeline(partition=0, **options):
    return Pipeline(StreamOptions(**options), "topic", partition)


def batch_of(records, first_offset=0, times=None):
    columns = () if records.dtype.names else tuple(f"x{axis}" for axis in range(records.shape[1]))
    offsets = first_offset + np.arange(len(records))
    return Batch(np.ascontiguousarray(records), offsets, columns, vector_times=times)


def process(pipeline, records, times=None):
    """The outcome of flows, or of a matrix of vectors."""
    return pipeline.process(batch_of(records, pipeline.tally.accepted, times))


def mix_in(background, extra):
    """The flows in the order in which they end, and which of them are the extra ones."""
    flows = np.concatenate([background, extra])
    order = np.argsort(flows["time"] + np.fmax(flows["duration"], 0), kind="stable")
    return flows[order], order >= len(background)


def gaussian(rng, count, width):
    return rng.normal(size=(count, width))


def mixture(rng, count, width):
    centres = rng.uniform(-10, 10, (4, width))
    return centres[rng.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])] + gaussian(rng, count, width)


def heavy_tailed(rng, count, width):
    return rng.standard_t(5, (count, width))


def log_normal(rng, count, width):
    return rng.lognormal(sigma=0.75, size=(count, width))


def planted_outliers(draw, width, share, seed, count=60_000):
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
        X, planted = planted_outliers(draw, width, share, seed)
        flags = process(new_pipeline(fdr=fdr), X).outliers
        false, true, outliers = (
            false + np.sum(flags & ~planted),
            true + np.sum(flags & planted),
            outliers + planted.sum(),
        )
    return false / max(false + true, 1), true / outliers
