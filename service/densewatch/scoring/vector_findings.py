"""Turns unusual vectors into evidence, and evidence that is due into findings."""

from collections.abc import Iterable

import numpy as np

from densewatch.arrays import Bools, Ints, State
from densewatch.findings import Finding, Kind, Pattern, Sample, Standout
from densewatch.scoring.baseline import FAMILIES
from densewatch.scoring.evidence import Case, CaseTable, UnusualRows
from densewatch.scoring.schedule import TimedRecords, WindowSchedule
from densewatch.scoring.spaces import Placed
from densewatch.scoring.surges import Surges
from densewatch.scoring.vector_space import VectorSpace

_OUTLIERS_TO_ALERT, _SURGE_RECORDS_TO_ALERT, _CLUSTER_RECORDS = 20, 50, 20
_EXTREME_GAP = 3.0  # a record alerts alone at this many times a cell's radius plus one scale
_TOP = 5


class VectorFindings:
    def __init__(self, topic: str, partition: int, space: VectorSpace) -> None:
        self._topic, self._partition, self._space = topic, partition, space
        self.surges, self._evidence = Surges(FAMILIES), CaseTable(len(space.columns))
        self._offset, self._findings_at_offset = -1, 0

    def report(
        self, chunk: TimedRecords, placed: Placed, unusual: Bools, surging: Bools, schedule: WindowSchedule
    ) -> list[Finding]:
        findings, rows = [], (unusual | surging).nonzero()[0]
        if len(rows) or self._evidence.is_due(chunk.now[-1]):
            attributed = self._attribute(chunk, placed, rows, surging[rows])
            for case in self._evidence.gather(attributed, chunk.now, chunk.dates, schedule.records):
                self._reach(int(chunk.offsets[case.row]))
                findings.append(self._finding(case, schedule.timed))
        self._reach(int(chunk.offsets[-1]))
        return findings

    def flush(self, timed: bool) -> list[Finding]:
        return [self._finding(case, timed) for case in self._evidence.flush()]

    def surges_of(self, patterns: Iterable[Pattern]) -> list[tuple[Ints, float]]:
        """For each pattern of a surge, the families of cells in its box, and its level."""
        baseline, found = self._space.baseline, []
        for pattern in patterns:
            if pattern.surge_level:
                low, high = self._space.scaled(np.array([pattern.low, pattern.high]))
                inside = ((low <= baseline.centres) & (baseline.centres <= high)).all(axis=1)
                found.append((baseline.families[inside], pattern.surge_level))
        return found

    def state(self) -> State:
        return {
            "offset": self._offset,
            "findings_at_offset": self._findings_at_offset,
            "surges": self.surges.state(),
            "evidence": self._evidence.state(),
        }

    def restore(self, state: State) -> None:
        self._offset, self._findings_at_offset = state["offset"], state["findings_at_offset"]
        self.surges.restore(state["surges"])
        self._evidence.restore(state["evidence"])

    def _reach(self, offset: int) -> None:
        if offset != self._offset:
            self._offset, self._findings_at_offset = offset, 0

    def _attribute(self, chunk: TimedRecords, placed: Placed, rows: Ints, surging: Bools) -> UnusualRows:
        """A record's subject is the column and direction in which it stands out most, or else its surge."""
        baseline, points, distances = self._space.baseline, placed.points[rows], placed.distances
        usual = np.ascontiguousarray(baseline.centres[distances.nearest[rows]])
        steps = points - usual
        axes = np.abs(steps).argmax(axis=1)
        subjects = 1 + 2 * axes + (steps[np.arange(len(steps)), axes] > 0)
        extreme = distances.gaps[rows] > _EXTREME_GAP * (baseline.radius + 1)
        return UnusualRows(
            rows=rows,
            subjects=np.where(surging, -1 - placed.groups[rows], subjects),
            weights=1 / np.where(surging, _SURGE_RECORDS_TO_ALERT, np.where(extreme, 1, _OUTLIERS_TO_ALERT)),
            scores=distances.scores[rows],
            points=points,
            usual=usual,
            samples=np.column_stack([chunk.offsets[rows], chunk.records[rows].view(np.int64)]),
        )

    def _finding(self, case: Case, timed: bool) -> Finding:
        self._findings_at_offset += 1
        space, columns = self._space, self._space.columns
        kind, keys, standouts = self._describe(case)
        margin = max(space.baseline.radius / np.sqrt(len(columns)), 0.25)
        low, high = (tuple(space.raw(side).tolist()) for side in (case.low - margin, case.high + margin))
        vectors = np.ascontiguousarray(case.samples[:, 1:]).view(np.float64)
        return Finding(
            id=f"{self._topic}:{self._partition}:{self._offset}:{self._findings_at_offset}",
            topic=self._topic,
            partition=self._partition,
            offset=self._offset,
            kind=kind,
            first_seen=case.first_seen,
            last_seen=case.last_seen,
            timed=timed,
            keys=keys,
            patterns=(
                Pattern(low, high, surge_level=float(standouts[0].actual) if kind == "surge" else None),
            ),
            flows=case.flows,
            evidence=case.evidence,
            score=case.score,
            standouts=standouts,
            samples=tuple(
                Sample(self._partition, offset, dict(zip(columns, vector, strict=True)))
                for offset, vector in zip(case.samples[:, 0].tolist(), vectors.tolist(), strict=True)
            ),
        )

    def _describe(self, case: Case) -> tuple[Kind, tuple[str, ...], tuple[Standout, ...]]:
        """Its kind, the keys that link it to other findings, and what sets it apart."""
        if case.subject < 0:
            level, peak = self.surges.levels(-1 - case.subject)
            # Families differ between partitions, so all surges share one key.
            return "surge", ("surge",), (Standout("recent_records", round(level), round(peak)),)
        space, baseline = self._space, self._space.baseline
        kind: Kind = "outliers"
        point, usual = case.peak, case.usual
        if case.total >= _CLUSTER_RECORDS:
            middle = baseline.measure(case.mean[None].astype(np.float32))
            if np.sqrt(max(case.spread.sum(), 0.0)) <= max(1.5 * baseline.radius, middle.gaps[0] / 3):
                # A cluster is described by its middle, not by its most extreme member.
                kind, point, usual = (
                    "new_cluster",
                    case.mean,
                    baseline.centres[middle.nearest[0]].astype(float),
                )
        steps = point - usual
        axes = np.argsort(-np.abs(steps), kind="stable")[:_TOP]
        axes = axes[np.abs(steps[axes]) >= np.abs(steps[axes[0]]) / 2]
        values = zip(axes, space.raw(point)[axes], space.raw(usual)[axes], strict=True)
        standouts = (Standout(space.columns[axis], _tidy(own), _tidy(other)) for axis, own, other in values)
        own_axis, rising = divmod(case.subject - 1, 2)
        directions = {(own_axis, bool(rising))} | {(int(axis), bool(steps[axis] > 0)) for axis in axes}
        keys = (f"{space.columns[axis]}{'+' if up else '-'}" for axis, up in sorted(directions))
        return kind, tuple(keys), tuple(standouts)


def _tidy(value: float) -> float:
    return float(f"{value:.5g}")
