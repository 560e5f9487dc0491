"""Which of many p-values to flag, so that a chosen share of the flags is false: Storey's procedure."""

import numpy as np

from densewatch.arrays import Floats
from densewatch.jit import lean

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
    return min(step * _discoveries(np.sort(p_values), step), ORDINARY_ABOVE)


@lean
def _discoveries(ordered: Floats, step: float) -> int:
    """The highest rank whose p-value is within that many steps, or else 1."""
    found = rank = 1
    while rank <= len(ordered) and ordered[rank - 1] <= ORDINARY_ABOVE:
        found = rank if ordered[rank - 1] <= step * rank else found
        rank += 1
    return found
