"""Which of many p-values to flag, so that a chosen share of the flags is false: Storey's procedure."""

import numpy as np

from densewatch.arrays import Floats

# P-values above this are taken to be ordinary. They are never flagged, and they tell how many are ordinary.
ORDINARY_ABOVE = 0.15


def null_share(p_values: Floats) -> float:
    """The estimated share of ordinary records. The added one keeps it above zero in a small window."""
    ordinary = 1 + int(np.count_nonzero(p_values > ORDINARY_ABOVE))
    return min(1.0, ordinary / ((1 - ORDINARY_ABOVE) * max(len(p_values), 1)))


def threshold(p_values: Floats, fdr: float, ordinary_share: float | None = None) -> float:
    """The p-value at or below which a record is flagged, for a false discovery rate of `fdr`.

    It flags the records whose q-value is at most `fdr`. Where there are none, it is what a lone outlier
    would have needed, so it can also judge later records. `ordinary_share=1` gives Benjamini-Hochberg.
    """
    share = null_share(p_values) if ordinary_share is None else ordinary_share
    step = fdr / (share * max(len(p_values), 1))
    candidates = np.sort(p_values[p_values <= ORDINARY_ABOVE])
    passing = np.flatnonzero(candidates <= step * np.arange(1, len(candidates) + 1))
    discoveries = int(passing[-1]) + 1 if len(passing) else 1
    return min(step * discoveries, ORDINARY_ABOVE)
