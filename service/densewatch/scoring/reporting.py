"""Turns unusual records into evidence, and evidence that is due into findings."""

from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.findings import Finding, Sample
from densewatch.scoring.baseline import Measures
from densewatch.scoring.evidence import Case, Clues
from densewatch.scoring.pacing import Pace
from densewatch.scoring.spaces import Placed, Space

_SURGE_RECORDS = 50  # that alert


class Stretch(NamedTuple):
    """Consecutive records within one window."""

    records: Array
    features: Floats
    offsets: Ints
    now: Floats
    prompt: Floats
    dates: Floats

    def part(self, rows: slice) -> "Stretch":
        return Stretch._make(column[rows] for column in self)


class Reporter:
    def __init__(self, topic: str, partition: int, space: Space) -> None:
        self._topic, self._partition, self._space = topic, partition, space
        self._offset, self._findings_at_offset = -1, 0

    def report(
        self, stretch: Stretch, rows: Ints, surges: Ints, placed: Placed, measures: Measures, pace: Pace
    ) -> list[Finding]:
        """`rows` are the unusual records, and `surges` the subject of the surge that each is in, or 0."""
        findings, evidence = [], self._space.evidence
        if len(rows) or evidence.is_due(stretch.now[-1]):
            clues = self._clues(stretch, rows, surges, placed.part(rows), measures, pace.window_opened)
            for case in evidence.gather(clues, stretch.now, stretch.dates, pace.records):
                self._reach(int(stretch.offsets[case.row]))
                findings.append(self._finding(case, pace.timed))
        self._reach(int(stretch.offsets[-1]))
        return findings

    def flush(self, timed: bool) -> list[Finding]:
        return [self._finding(case, timed) for case in self._space.evidence.flush()]

    def state(self) -> State:
        return {"offset": self._offset, "findings_at_offset": self._findings_at_offset}

    def restore(self, state: State) -> None:
        self._offset, self._findings_at_offset = state["offset"], state["findings_at_offset"]

    def _reach(self, offset: int) -> None:
        if offset != self._offset:
            self._offset, self._findings_at_offset = offset, 0

    def _clues(
        self, stretch: Stretch, rows: Ints, surges: Ints, placed: Placed, measures: Measures, age: float
    ) -> Clues:
        records, usual = (
            stretch.records.take(rows, axis=0),
            self._space.baseline.centres[measures.nearest[rows]],
        )
        blame = self._space.blame(records, placed, usual, measures.gaps[rows], age)
        words = records.view(np.int64).reshape(len(rows), stretch.records[:1].nbytes // 8)
        return Clues(
            rows=rows,
            subjects=np.where(surges, surges, blame.subjects),
            weights=np.where(surges, 1 / _SURGE_RECORDS, blame.weights),
            scores=measures.scores[rows],
            points=placed.points,
            usual=np.ascontiguousarray(usual),
            marks=blame.marks,
            tallies=blame.tallies,
            samples=np.column_stack([stretch.offsets[rows], words]),
        )

    def _finding(self, case: Case, timed: bool) -> Finding:
        self._findings_at_offset += 1
        account = self._space.account(case)
        samples = zip(case.samples[:, 0].tolist(), account.records, strict=False)
        return Finding(
            id=f"{self._topic}:{self._partition}:{self._offset}:{self._findings_at_offset}",
            topic=self._topic,
            partition=self._partition,
            offset=self._offset,
            kind=account.kind,
            first_seen=case.first_seen,
            last_seen=case.last_seen,
            timed=timed,
            keys=account.keys,
            patterns=(account.pattern,),
            flows=case.flows,
            evidence=case.evidence,
            score=case.score,
            standouts=account.standouts,
            samples=tuple(Sample(self._partition, offset, record) for offset, record in samples),
            traffic=account.traffic,
        )
