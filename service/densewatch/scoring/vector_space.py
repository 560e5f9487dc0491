"""Vectors for the detector: columns in any units, scaled by what warm-up saw of them."""

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.findings import Kind, Pattern, Standout
from densewatch.scoring.acceptance import ANY
from densewatch.scoring.baseline import FAMILIES, Baseline, Measures
from densewatch.scoring.evidence import Case, Evidence
from densewatch.scoring.spaces import Account, Blame, Placed, Space
from densewatch.scoring.surges import Surges

_LINEAR_RANGE = 2.0  # scales from the median; beyond it an axis turns logarithmic
_LARGEST = 1e150
_OUTLIERS_TO_ALERT, _CLUSTER_RECORDS = 20, 20
_EXTREME_GAP = 3.0  # a record alerts alone at this many times a cell's radius plus one scale
_TOP = 5


class VectorSpace(Space):
    def __init__(self, columns: tuple[str, ...]) -> None:
        width = len(columns)
        self.baseline = Baseline(width, one_sided_from=width, least_radius=0.05)
        self.surges = Surges(FAMILIES, ratio=2.0)
        self.evidence = Evidence(cases=32, samples=3, width=width, words=width)
        self.fitted = False
        self._columns = columns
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

    def place(self, records: Array, features: Floats, now: Floats, *, learn: bool) -> Placed:
        return Placed(self._scaled(records).astype(np.float32), np.empty(len(records), np.bool_))

    def groups(self, placed: Placed, nearest: Ints) -> Ints:
        return self.baseline.families[nearest]

    def owners(self, placed: Placed) -> Ints:
        return np.zeros((len(placed.points), 3), np.int64)

    def looks_known(self, placed: Placed, measures: Measures, unusual: Bools) -> Bools:
        return ~unusual

    def blame(self, records: Array, placed: Placed, usual: Floats32, gaps: Floats, age: float) -> Blame:
        steps = placed.points - usual
        axes = np.abs(steps).argmax(axis=1)
        subjects = 1 + 2 * axes + (steps[np.arange(len(steps)), axes] > 0)
        weights = np.where(gaps > _EXTREME_GAP * (self.baseline.radius + 1), 1.0, 1 / _OUTLIERS_TO_ALERT)
        return Blame(subjects, weights, np.empty((len(steps), 0), np.int64), np.empty((len(steps), 0)))

    def account(self, case: Case) -> Account:
        kind: Kind = "outliers"
        point, usual = case.peak, case.usual
        if case.total >= _CLUSTER_RECORDS:
            nearest = self.baseline.measure(case.mean[None].astype(np.float32))
            spread = np.sqrt(max(case.spread.sum(), 0.0))
            if spread <= max(1.5 * self.baseline.radius, nearest.gaps[0] / 3):
                # A cluster is described by its middle, not by its most extreme member.
                point, usual, kind = (
                    case.mean,
                    self.baseline.centres[nearest.nearest[0]].astype(float),
                    "new_cluster",
                )
        steps = point - usual
        axes = np.argsort(-np.abs(steps), kind="stable")[:_TOP]
        axes = axes[np.abs(steps[axes]) >= np.abs(steps[axes[0]]) / 2]
        values = zip(axes, self._raw(point)[axes], self._raw(usual)[axes], strict=True)
        standouts = tuple(
            Standout(self._columns[axis], _tidy(own), _tidy(other)) for axis, own, other in values
        )
        margin = max(self.baseline.radius / np.sqrt(len(steps)), 0.25)
        low, high = (tuple(self._raw(side).tolist()) for side in (case.low - margin, case.high + margin))
        vectors = np.ascontiguousarray(case.samples[:, 1:]).view(np.float64)
        records = [dict(zip(self._columns, vector, strict=True)) for vector in vectors.tolist()]
        if case.subject < 0:
            # Families differ between partitions, so all surges share one key.
            standout = self.surge_standout(case, "recent_records")
            pattern = Pattern(low, high, surge_level=float(standout.actual))
            return Account("surge", ("surge",), pattern, (standout,), records, None)
        own_axis, rising = divmod(case.subject - 1, 2)
        directions = {(own_axis, bool(rising))} | {(int(axis), bool(steps[axis] > 0)) for axis in axes}
        keys = tuple(f"{self._columns[axis]}{'+' if up else '-'}" for axis, up in sorted(directions))
        return Account(kind, keys, Pattern(low, high), standouts, records, None)

    def bounds(self, pattern: Pattern) -> tuple[Floats, Floats, tuple[int, int]]:
        return self._scaled(np.array(pattern.low)), self._scaled(np.array(pattern.high)), (ANY, ANY)

    def surge_groups(self, pattern: Pattern) -> Ints:
        low, high, _ = self.bounds(pattern)
        centres = self.baseline.centres
        return self.baseline.families[((low <= centres) & (centres <= high)).all(axis=1)]

    def state(self) -> State:
        return super().state() | {"fitted": self.fitted, "medians": self._medians, "scales": self._scales}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.fitted, self._medians, self._scales = state["fitted"], state["medians"], state["scales"]

    def _scaled(self, vectors: Floats) -> Floats:
        steps = (vectors.clip(-_LARGEST, _LARGEST) - self._medians) / (_LINEAR_RANGE * self._scales)
        scaled: Floats = _LINEAR_RANGE * np.arcsinh(steps)
        return scaled

    def _raw(self, point: Floats) -> Floats:
        with np.errstate(over="ignore"):
            raw = self._medians + _LINEAR_RANGE * self._scales * np.sinh(point / _LINEAR_RANGE)
        return raw.clip(-_LARGEST, _LARGEST)


def _tidy(value: float) -> float:
    return float(f"{value:.5g}")
