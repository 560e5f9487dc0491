"""One partition's detector: records in; scores, outliers and findings out.

Records are judged at once, by a baseline and a threshold that stand still for a window. Learning happens when
the window ends, at a record count or a stream time, so batch boundaries change nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.clock import Ticks
from densewatch.clustering import discoveries
from densewatch.findings import Finding, Pattern
from densewatch.flows.records import Batch
from densewatch.flows.schema import FLOW, as_flows
from densewatch.scoring.acceptance import Acceptances
from densewatch.scoring.baseline import EXCUSED, NOTHING, ORDINARY, OUTLIER, STRANGER, Measures
from densewatch.scoring.calibration import TAIL, Calibration
from densewatch.scoring.flow_space import FlowSpace
from densewatch.scoring.options import DetectionOptions
from densewatch.scoring.pacing import WINDOW_RECORDS, Pace, WarmUp
from densewatch.scoring.reporting import Reporter, Stretch
from densewatch.scoring.spaces import Placed, Space
from densewatch.scoring.vector_space import VectorSpace
from densewatch.versions import Format, known_fields

__all__ = ["Detector", "Verdicts", "WarmUp"]

_MOST_HELD_VECTORS = 5_000
# Half of the false discovery rate goes to the last window's threshold. The rest covers error in the fitted
# tail, and a floor (the rate over this many records) that catches a lone outlier after a quiet window.
_WINDOW_SHARE, _FLOOR_RECORDS = 0.5, 10_000
_GUARDING_FDR = 0.08  # a stricter setting flags fewer records, but must not let more into the baseline
_YOUNG = 0.4  # of warm-up; until then a score says more about the baseline than about the record


def _widen_samples(state: State) -> State:
    evidence = state["space"]["evidence"]
    if "context" in state["space"]:
        layout = [
            (name, FLOW[name]) for name in FLOW.names if not name.startswith(("exp", "rec", "sam", "tra"))
        ]
        old = evidence["samples"]
        flows = as_flows(np.frombuffer(old[..., 1:].tobytes(), layout))
        evidence["samples"] = np.dstack([old[..., :1], flows.view(np.int64).reshape(*old.shape[:2], -1)])
    return state


_FORMAT = Format("detector", _widen_samples)


class Verdicts(NamedTuple):
    scores: Floats
    p_values: Floats
    outliers: Bools
    findings: list[Finding]
    judged: int = 0  # this many of the last records came after warm-up


class _Window(NamedTuple):
    """What is kept of each record until its window ends."""

    points: Floats32
    scores: Floats
    p_values: Floats
    cells: Ints  # -1 outside every cell
    groups: Ints
    lessons: Array

    def first(self, count: int) -> "_Window":
        return _Window._make(column[:count] for column in self)


class Detector:
    def __init__(
        self, options: DetectionOptions, topic: str, partition: int, columns: tuple[str, ...] | None
    ) -> None:
        """`columns` names a vector's features, and is None for flows."""
        self._space: Space = FlowSpace() if columns is None else VectorSpace(columns)
        self._fdr, self._pace = options.fdr, Pace(options)
        self._calibration, self._acceptances = Calibration(), Acceptances(self._space.bounds)
        self._reporter = Reporter(topic, partition, self._space)
        self._threshold = 0.0
        self._width = self._space.baseline.centres.shape[1]
        self._window = _Window(
            points=np.zeros((WINDOW_RECORDS, self._width), np.float32),
            scores=np.zeros(WINDOW_RECORDS),
            p_values=np.zeros(WINDOW_RECORDS),
            cells=np.zeros(WINDOW_RECORDS, np.int64),
            groups=np.zeros(WINDOW_RECORDS, np.int64),
            lessons=np.zeros(WINDOW_RECORDS, np.int8),
        )
        self._held = np.empty((0, 1 + self._width))  # the time and values of vectors that await their scales

    def observe(self, batch: Batch, features: Floats, ticks: Ticks | None) -> Verdicts:
        """Judge each record, then learn it. In warm-up scores are 0 and nothing is an outlier."""
        verdicts, pace = Verdicts(*_unjudged(len(batch)), []), self._pace
        if not len(batch):
            return verdicts
        now, prompt, dates, undated = pace.read(len(batch), batch.end_times(), ticks)
        whole = Stretch(np.ascontiguousarray(batch.records), features, batch.offsets, now, prompt, dates)
        start = judged = 0
        while start < len(batch):
            pace.timed = start >= undated
            coming = now[start : len(batch) if pace.timed else undated]
            if isinstance(self._space, VectorSpace) and not self._space.fitted:
                start += self._hold(self._space, whole.records[start:], coming)
                continue
            rows, warm = slice(start, start + min(len(coming), pace.until_window_ends(coming))), pace.warm
            scores, p_values, outliers, findings, _ = self._take(whole.part(rows))
            if warm:
                verdicts.scores[rows], verdicts.p_values[rows], verdicts.outliers[rows] = (
                    scores,
                    p_values,
                    outliers,
                )
                verdicts.findings.extend(findings)
                judged += rows.stop - start
            start = rows.stop
        return verdicts._replace(judged=judged)

    def score(self, batch: Batch, features: Floats) -> tuple[Floats, Floats, Bools]:
        """Judge each record as if it came next, and change nothing."""
        if not self._pace.warm or not len(batch):
            return _unjudged(len(batch))
        now = np.full(len(batch), self._pace.now)
        measures, p_values, _, _ = self._judge(self._space.place(batch.records, features, now, learn=False))
        return measures.scores, p_values, p_values <= self._threshold

    def flush(self) -> list[Finding]:
        """Report what is still unreported, at the end of a file."""
        return self._reporter.flush(self._pace.timed)

    def accept(self, patterns: Iterable[Pattern]) -> None:
        """Patterns from a stream of another shape are ignored."""
        self._acceptances.add(pattern for pattern in patterns if len(pattern.low) == self._width)
        self._accept_surges()

    def forget_acceptances(self) -> None:
        self._acceptances = Acceptances(self._space.bounds)
        self._space.surges.forget_acceptances()

    def warm_up(self) -> WarmUp:
        return self._pace.warm_up()

    def state(self) -> State:
        state = {
            "pace": self._pace.state(),
            "threshold": self._threshold,
            "window": self._window.first(self._pace.window_records)._asdict(),
            "held": self._held,
            "space": self._space.state(),
            "calibration": self._calibration.state(),
            "acceptances": self._acceptances.state(),
            "reporter": self._reporter.state(),
        }
        return _FORMAT.stamp(state)

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self._pace = Pace(self._pace.options, **known_fields(Pace, state["pace"]))
        self._threshold, self._held = state["threshold"], state["held"]
        for name, column in self._window.first(self._pace.window_records)._asdict().items():
            column[:] = state["window"][name]
        self._space.restore(state["space"])
        self._calibration.restore(state["calibration"])
        self._acceptances.restore(state["acceptances"])
        self._reporter.restore(state["reporter"])

    def _hold(self, space: VectorSpace, vectors: Floats, now: Floats) -> int:
        """Keep vectors until their scales can be fitted, then learn them. Returns how many were taken."""
        pace = self._pace
        needed = min(pace.until_warm(now), _MOST_HELD_VECTORS - len(self._held))
        taken = min(needed, len(now))
        self._held = np.concatenate([self._held, np.column_stack([now[:taken], vectors[:taken]])])
        pace.records, pace.now = len(self._held), float(now[taken - 1])
        if taken == needed:
            now, vectors = self._held[:, 0].copy(), self._held[:, 1:].copy()
            held = Stretch(vectors, vectors, np.zeros(len(now), np.int64), now, now, now)
            space.fit(vectors)
            self._held, pace.records = self._held[:0].copy(), 0
            while (done := pace.records) < len(now):
                self._take(held.part(slice(done, done + pace.until_window_ends(now[done:]))))
        return taken

    def _judge(self, placed: Placed) -> tuple[Measures, Floats, Bools, Ints]:
        """Also returns the p-values, which records an operator has accepted, and the rows excused."""
        baseline = self._space.baseline
        excused = self._space.excuse(placed) if self._pace.warm else np.empty(0, np.int64)
        measures = baseline.measure(placed.points)
        p_values = self._calibration.p_values(measures.scores)
        if len(rare := np.flatnonzero(p_values <= TAIL)):
            # A rare habit scores high. Once flagged it would teach nothing, fade, and score higher still.
            p_values[rare] = np.maximum(p_values[rare], baseline.shares(measures, rare))
        if len(excused):
            measures.scores[excused], p_values[excused] = self._calibration.median_score, 0.5
            measures.gaps[excused] = 0.0
        accepted = np.zeros(len(p_values), np.bool_)
        if self._acceptances.patterns and self._pace.warm:
            rows = np.flatnonzero((p_values <= TAIL) | (measures.gaps > baseline.radius))
            doubtful = placed.part(rows)
            accepted[rows] = self._acceptances.cover(doubtful.points, self._space.owners(doubtful))
            measures.scores[accepted], p_values[accepted] = self._calibration.median_score, 0.5
        return measures, p_values, accepted, excused

    def _take(self, stretch: Stretch) -> Verdicts:
        pace, space, baseline = self._pace, self._space, self._space.baseline
        placed = space.place(stretch.records, stretch.features, stretch.prompt, learn=True)
        if not pace.records:
            baseline.found(placed.points[0])
        measures, p_values, accepted, excused = self._judge(placed)
        outliers = p_values <= self._threshold
        strangers = (measures.gaps > baseline.far) & ~accepted & pace.warm
        unusual = outliers | strangers

        groups = space.groups(placed, measures.nearest)
        counted = space.looks_known(placed, measures, unusual) & ~accepted
        surging = space.surges.observe(groups, counted, stretch.now, pace.warm, pace.probation)
        rows = np.flatnonzero(unusual | surging)
        surges = (-1 - groups[rows]) * surging[rows]
        findings = self._reporter.report(stretch, rows, surges, placed, measures, pace) if pace.warm else []

        lessons = np.where(strangers, STRANGER, np.where(outliers, OUTLIER, ORDINARY))
        lessons[excused] = EXCUSED
        lessons[accepted | surging & ~unusual] = NOTHING
        cells = np.where(measures.gaps < baseline.radius, measures.nearest, -1)
        columns: Iterable[Array] = self._window
        kept: Iterable[Array] = _Window(placed.points, measures.scores, p_values, cells, groups, lessons)
        for column, values in zip(columns, kept, strict=True):
            column[pace.window_records : pace.window_records + len(values)] = values
        ends_window = pace.until_window_ends(stretch.now) == len(stretch.now)
        pace.advance(stretch.now)
        if ends_window:
            self._end_window(self._window.first(pace.window_records))
        return Verdicts(measures.scores, p_values, outliers, findings)

    def _end_window(self, window: _Window) -> None:
        pace, space, was_warm = self._pace, self._space, self._pace.warm
        if was_warm:
            self._discover(window)
        elif pace.warmth > _YOUNG:
            self._calibration.learn(window.scores, 0.0, space.baseline.dimensions)
        points, lessons, groups = window.points, window.lessons, window.groups
        pardoned = space.baseline.learn(
            points, window.cells, lessons, pace.now, pace.settling, pace.probation
        )
        fade = pace.fade_since(pace.window_opened)
        ordinary = (lessons == ORDINARY) | pardoned
        space.learn(points, groups, ordinary, lessons == EXCUSED, fade, trusting=pace.warmth <= _YOUNG)
        space.baseline.age(fade)
        space.surges.trust(groups[pardoned], pace.now)
        space.surges.review(pace)
        pace.open_window()
        if pace.warm and not was_warm:
            self._threshold = self._fdr / _FLOOR_RECORDS
            self._accept_surges()

    def _discover(self, window: _Window) -> None:
        """Test the window as a whole. Its discoveries teach nothing, and set the next window's threshold."""
        p_values, lessons = window.p_values, window.lessons
        cut, doubt = (
            min(discoveries.threshold(p_values, _WINDOW_SHARE * fdr, ordinary_share=1.0), TAIL)
            for fdr in (self._fdr, max(self._fdr, _GUARDING_FDR))
        )
        lessons[(p_values <= doubt) & (lessons == ORDINARY)] = OUTLIER
        # Leaving out the false discoveries would thin the tail further in every window, so they are put back.
        ordinary = lessons == ORDINARY
        expected = max(doubt, self._threshold) * np.count_nonzero(ordinary)
        withheld = min(float(expected), float(np.count_nonzero(lessons == OUTLIER)))
        self._calibration.learn(window.scores[ordinary], withheld, self._space.baseline.dimensions)
        self._threshold = max(cut if p_values.min() <= cut else 0.0, self._fdr / _FLOOR_RECORDS)

    def _accept_surges(self) -> None:
        for pattern in self._acceptances.patterns:
            if pattern.surge_level and self._pace.warm:
                self._space.surges.accept(self._space.surge_groups(pattern), pattern.surge_level)


def _unjudged(count: int) -> tuple[Floats, Floats, Bools]:
    return np.zeros(count), np.ones(count), np.zeros(count, np.bool_)
