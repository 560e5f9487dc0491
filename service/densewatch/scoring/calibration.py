"""P-values: the share of ordinary records that score at least as high.

A faded histogram gives the share where it has records. Ranks alone cannot fall below one in the number of
records, so in the top few percent a power-law tail takes over wherever it is more cautious.
"""

import math

import numpy as np

from densewatch.arrays import Floats, State
from densewatch.jit import lean, lean_step

TAIL = 0.01  # the highest p-value of an outlier, which keeps the anchor of the tail among ordinary records
_BINS, _LOWEST, _PER_UNIT = 1_024, -4.0, 100.0  # over the logarithm of the score
_SHOULDER, _ANCHOR = 0.1, 0.02  # the tail passes through these two shares
_HALF_LIFE = 10_000  # records
_EDGE_SLOPE, _STEEPEST_EDGE = 0.23, 0.15
_CAUTION = 1.06  # widens the fitted tail, which rests on a few hundred records
_SMALLEST = 1e-300


class Calibration:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS + 1)  # the last stands for ordinary records that were withheld
        self._shares, self._fit, self._dimensions = np.ones(_BINS + 1), np.ones(3), 1

    @property
    def median_score(self) -> float:
        return float(self._fit[2])

    def p_values(self, scores: Floats, cell_shares: Floats) -> Floats:
        _p_values(scores, cell_shares, self._shares, self._fit, p_values := np.empty(len(scores)))
        return p_values

    def learn(self, scores: Floats, withheld: float, dimensions: int) -> None:
        """`withheld` more ordinary records are believed to have scored higher than any of these."""
        self._counts *= 0.5 ** (len(scores) / _HALF_LIFE)
        self._counts[_BINS] += withheld
        self._dimensions = dimensions
        _learn(scores, self._counts, self._shares, self._fit, math.sqrt(2 / max(dimensions, 2)))

    def state(self) -> State:
        return {"counts": self._counts, "dimensions": self._dimensions}

    def restore(self, state: State) -> None:
        self._counts[:] = state["counts"]
        self.learn(np.empty(0), 0.0, state["dimensions"])


@lean_step
def _place(score: float) -> float:
    return max((math.log(score) - _LOWEST) * _PER_UNIT, 0.0)


@lean_step
def _score(place: float) -> float:
    return math.exp(place / _PER_UNIT + _LOWEST)


@lean
def _learn(scores: Floats, counts: Floats, shares: Floats, fit: Floats, flatness: float) -> None:
    for score in scores:
        counts[min(int(_place(score)), _BINS - 1)] += 1
    total = 0.0
    for count in counts:
        total += count
    if total == 0:
        return
    above, shoulder, anchor, median = 0.0, 0.0, 0.0, 0.0
    shares[_BINS] = 0.0
    for index in range(_BINS - 1, -1, -1):
        if counts[index] > 0:
            higher = above + counts[_BINS]
            if higher < _ANCHOR * total:
                anchor = index + max(1 - (_ANCHOR * total - higher) / counts[index], 0.0)
            if higher < _SHOULDER * total:
                shoulder = index + max(1 - (_SHOULDER * total - higher) / counts[index], 0.0)
            if higher < total / 2:
                median = index
        above += counts[index]
        shares[index] = above / (total - counts[_BINS])
    top, middle = _score(anchor), _score(median)
    scale = max(anchor - shoulder, 2.0) / math.log(_SHOULDER / _ANCHOR)
    # In few dimensions scores are flat inside a cluster and climb past its edge, which the fit cannot see.
    least = flatness * min(_EDGE_SLOPE * middle, _STEEPEST_EDGE) * _PER_UNIT / top
    fit[0], fit[1], fit[2] = anchor, max(_CAUTION * scale, least), middle


@lean
def _p_values(scores: Floats, cell_shares: Floats, shares: Floats, fit: Floats, p_values: Floats) -> None:
    anchor, scale = fit[0], fit[1]
    for row in range(len(scores)):
        place = _place(scores[row])
        # The record's whole bin counts as at least as high, which is right for ties.
        share = min(shares[min(int(place), _BINS)], 1.0)
        tail = _ANCHOR * math.exp(min(anchor - place, 0.0) / scale)
        p_values[row] = max(share, tail, _SMALLEST)
        if p_values[row] <= TAIL:
            # A rare habit scores high. Once flagged it would teach nothing, fade, and score higher still.
            p_values[row] = max(p_values[row], cell_shares[row])
