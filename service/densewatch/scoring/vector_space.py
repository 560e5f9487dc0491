"""Vectors for the detector: columns in any units, scaled by what warm-up saw of them."""

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, State
from densewatch.findings import Pattern
from densewatch.jit import kernel
from densewatch.scoring.baseline import Baseline
from densewatch.scoring.patterns import in_box
from densewatch.scoring.spaces import Matcher, Placed, Space

_LINEAR_RANGE = 2.0  # scales from the median; beyond it an axis turns logarithmic
_LARGEST = 1e150


class VectorSpace(Space):
    def __init__(self, columns: tuple[str, ...]) -> None:
        width = len(columns)
        self.baseline = Baseline(width, one_sided_from=width, least_radius=0.05)
        self.fitted = False
        self.columns = columns
        self._medians, self._scales = np.zeros(width), np.ones(width)

    def fit(self, vectors: Floats) -> None:
        vectors = vectors.clip(-_LARGEST, _LARGEST)
        self._medians = np.median(vectors, axis=0)
        deviations = np.abs(vectors - self._medians)
        for axis, (median, column) in enumerate(zip(np.abs(self._medians), deviations.T, strict=True)):
            # Only departures from the median count, or a column that is mostly zero would have no scale.
            departures = column[column > 1e-12 * median + 1 / _LARGEST]
            if len(departures):
                self._scales[axis] = np.quantile(departures, 0.9) / 1.64  # a Gaussian's standard deviation
            elif median > 1 / _LARGEST:
                self._scales[axis] = median / 10
        self.fitted = True

    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool, warm: bool) -> Placed:
        points = self.scaled(records).astype(np.float32)
        distances = self.baseline.measure(points)
        return Placed(points, distances, self.baseline.families[distances.nearest], distances.nearest[:0])

    def can_match(self, pattern: Pattern) -> bool:
        return len(pattern.low) == len(self.columns)

    def matcher(self, patterns: list[Pattern]) -> Matcher:
        boxes = self.scaled(np.array([(pattern.low, pattern.high) for pattern in patterns], np.float64))
        return lambda _vectors, points: _in_boxes(points, boxes)

    def state(self) -> State:
        return {"fitted": self.fitted, "medians": self._medians, "scales": self._scales}

    def restore(self, state: State) -> None:
        self.fitted, self._medians, self._scales = state["fitted"], state["medians"], state["scales"]

    def scaled(self, vectors: Floats) -> Floats:
        steps = (vectors.clip(-_LARGEST, _LARGEST) - self._medians) / (_LINEAR_RANGE * self._scales)
        scaled: Floats = _LINEAR_RANGE * np.arcsinh(steps)
        return scaled

    def raw(self, point: Floats) -> Floats:
        with np.errstate(over="ignore"):
            raw = self._medians + _LINEAR_RANGE * self._scales * np.sinh(point / _LINEAR_RANGE)
        return raw.clip(-_LARGEST, _LARGEST)


@kernel
def _in_boxes(points: Floats32, boxes: Floats) -> Bools:
    covered = np.zeros(len(points), np.bool_)
    for row in range(len(points)):
        for box in range(len(boxes)):
            if in_box(points[row], boxes[box, 0], boxes[box, 1]):
                covered[row] = True
                break
    return covered
