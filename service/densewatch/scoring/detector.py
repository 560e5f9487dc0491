"""One partition's detector: records in; scores, p-values, outliers and findings on vectors out.

Records are judged at once, by a baseline that stands still for a window. Learning happens when the
window ends, at a record count or a stream time, so batch boundaries change nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, Ints, State
from densewatch.clock import Ticks
from densewatch.clustering import discoveries
from densewatch.findings import Finding, Pattern
from densewatch.flows.records import Batch
from densewatch.jit import lean
from densewatch.scoring.calibration import TAIL, Calibration
from densewatch.scoring.flow_space import FlowSpace
from densewatch.scoring.labels import IGNORED, NOVEL, ORDINARY, OUTLIER, UNSEEN_DIRECTION
from densewatch.scoring.options import DetectionOptions
from densewatch.scoring.patterns import PatternSet
from densewatch.scoring.schedule import WINDOW_RECORDS, TimedRecords, WarmUpProgress, WindowSchedule
from densewatch.scoring.spaces import Placed, Space
from densewatch.scoring.upgrade import FORMAT
from densewatch.scoring.vector_findings import VectorFindings
from densewatch.scoring.vector_space import VectorSpace
from densewatch.versions import known_fields

_MOST_HELD_VECTORS = 5_000
# Half of the false discovery rate goes to the last window's threshold. The rest covers error in the fitted
# tail, and a floor (the rate over this many records) that catches a lone outlier after a quiet window.
_WINDOW_SHARE, _FLOOR_RECORDS = 0.5, 10_000
_LEVELS = 11  # doublings of the floor, up to a window's records
_GUARDING_FDR = 0.08  # a stricter setting flags fewer records, but must not let more into the baseline
_YOUNG = 0.4  # of warm-up; until then a score says more about the baseline than about the record


class Verdicts(NamedTuple):
    scores: Floats
    p_values: Floats
    outliers: Bools
    findings: list[Finding]
    judged: int = 0  # this many of the last records came after warm-up


class _OpenWindow(NamedTuple):
    """What is kept of each record until its window ends."""

    points: Floats32
    scores: Floats
    p_values: Floats
    cells: Ints  # -1 outside every cell
    groups: Ints
    labels: Array

    def first(self, count: int) -> "_OpenWindow":
        return _OpenWindow._make([column[:count] for column in self])


class Detector:
    def __init__(
        self, options: DetectionOptions, topic: str, partition: int, columns: tuple[str, ...] | None
    ) -> None:
        """`columns` names a vector's features, and is None for flows."""
        space = FlowSpace() if columns is None else VectorSpace(columns)
        self._space: Space = space
        self._findings = VectorFindings(topic, partition, space) if isinstance(space, VectorSpace) else None
        self._baseline, self._calibration = space.baseline, Calibration()
        self._fdr, self._schedule, self._threshold = options.fdr, WindowSchedule(options), 0.0
        self._accepted, self._confirmed = PatternSet(space.matcher), PatternSet(space.matcher)
        width = space.baseline.centres.shape[1]
        self._window = _OpenWindow(
            points=np.zeros((WINDOW_RECORDS, width), np.float32),
            scores=np.zeros(WINDOW_RECORDS),
            p_values=np.zeros(WINDOW_RECORDS),
            cells=np.zeros(WINDOW_RECORDS, np.int64),
            groups=np.zeros(WINDOW_RECORDS, np.int64),
            labels=np.zeros(WINDOW_RECORDS, np.int8),
        )
        self._extremes = np.zeros(_LEVELS, np.int64)  # the window's records at or below each level
        self._held = np.empty((0, 1 + width))  # the time and values of vectors that await their scales

    def observe(self, batch: Batch, features: Floats, ticks: Ticks | None) -> Verdicts:
        """Judge each record, then learn it. In warm-up scores are 0 and nothing is an outlier."""
        count, schedule = len(batch), self._schedule
        verdicts = Verdicts(*_unjudged(count), [])
        if not count:
            return verdicts
        whole, undated = schedule.read(batch, features, ticks)
        start = judged = 0
        while start < count:
            schedule.timed = start >= undated
            coming = whole.now[start : count if schedule.timed else undated]
            if isinstance(self._space, VectorSpace) and not self._space.fitted:
                start += self._hold(self._space, whole.records[start:], coming)
                continue
            room, warm = schedule.until_window_ends(coming), schedule.warm
            rows = slice(start, start + min(len(coming), room))
            taken = self._take(whole.part(rows), ends_window=room <= len(coming))
            if warm:
                if rows == slice(0, count):
                    return taken
                verdicts.scores[rows], verdicts.p_values[rows], verdicts.outliers[rows] = taken[:3]
                verdicts.findings.extend(taken.findings)
                judged += taken.judged
            start = rows.stop
        return verdicts._replace(judged=judged)

    def score(self, batch: Batch, features: Floats) -> tuple[Floats, Floats, Bools]:
        """Judge each record as if it came next, and change nothing."""
        if not self._schedule.warm or not len(batch):
            return _unjudged(len(batch))
        records, now = np.ascontiguousarray(batch.records), np.full(len(batch), self._schedule.now)
        placed = self._space.place(records, features, now, learn=False, warm=True)
        p_values, _ = self._judge(records, placed)
        return placed.distances.scores, p_values, p_values <= self._threshold

    def flush(self) -> list[Finding]:
        """Report what is still unreported, at the end of a file."""
        return self._findings.flush(self._schedule.timed) if self._findings else []

    def accept(self, patterns: Iterable[Pattern]) -> None:
        """Records that match are no outliers. Patterns from a stream of another shape are ignored."""
        self._accepted.add(filter(self._space.can_match, patterns))
        self._accept_surges()

    def confirm(self, patterns: Iterable[Pattern]) -> None:
        """Unusual records that match are hostile. They never become normal, even if accepted."""
        self._confirmed.add(filter(self._space.can_match, patterns))
        self._accept_surges()

    def forget_patterns(self) -> None:
        self._accepted, self._confirmed = PatternSet(self._space.matcher), PatternSet(self._space.matcher)
        self._accept_surges()

    def warm_up(self) -> WarmUpProgress:
        return self._schedule.warm_up()

    def state(self) -> State:
        state = {name: part.state() for name, part in self._parts().items()}
        window = self._window.first(self._schedule.window_records)._asdict()
        own = {"schedule": self._schedule.state(), "threshold": self._threshold, "held": self._held}
        return FORMAT.stamp(state | own | {"window": window, "extremes": self._extremes})

    def restore(self, state: State) -> None:
        state = FORMAT.upgrade(state)
        self._schedule = WindowSchedule(
            self._schedule.options, **known_fields(WindowSchedule, state["schedule"])
        )
        self._threshold, self._held = state["threshold"], state["held"]
        self._extremes[:] = state.get("extremes", 0)
        for name, column in self._window.first(self._schedule.window_records)._asdict().items():
            column[:] = state["window"][name]
        for name, part in self._parts().items():
            if name in state:
                part.restore(state[name])

    def _parts(self) -> State:
        names = ("baseline", "space", "calibration", "accepted", "confirmed", "findings")
        return {name: part for name in names if (part := getattr(self, f"_{name}"))}

    def _hold(self, space: VectorSpace, vectors: Floats, now: Floats) -> int:
        """Keep vectors until their scales can be fitted, then learn them. Returns how many were taken."""
        schedule = self._schedule
        needed = min(schedule.until_warm(now), _MOST_HELD_VECTORS - len(self._held))
        taken = min(needed, len(now))
        self._held = np.concatenate([self._held, np.column_stack([now[:taken], vectors[:taken]])])
        schedule.records, schedule.now = len(self._held), float(now[taken - 1])
        if taken == needed:
            now, vectors = self._held[:, 0].copy(), self._held[:, 1:].copy()
            held = TimedRecords(vectors, vectors, np.zeros(len(now), np.int64), now, now, now)
            space.fit(vectors)
            self._held, schedule.records = self._held[:0].copy(), 0
            while (done := schedule.records) < len(now):
                stop = done + schedule.until_window_ends(now[done:])
                self._take(held.part(slice(done, stop)), ends_window=stop <= len(now))
        return taken

    def _judge(self, records: Array, placed: Placed) -> tuple[Floats, Bools]:
        """The p-values, and which records are accepted. Those that are set aside get the median score."""
        (scores, gaps, _, shares), median = placed.distances, self._calibration.median_score
        p_values, accepted = self._calibration.p_values(scores, shares), np.zeros(len(scores), np.bool_)
        if len(rows := placed.unseen_direction):
            scores[rows], p_values[rows], gaps[rows] = median, 0.5, 0.0
        if self._accepted.patterns and self._schedule.warm:
            doubtful = (p_values <= TAIL) | (gaps > self._baseline.radius)
            accepted = self._accepted.cover(records, placed.points, doubtful)
            if self._confirmed.patterns:
                accepted &= ~self._confirmed.cover(records, placed.points, accepted)
            scores[accepted], p_values[accepted] = median, 0.5
        return p_values, accepted

    def _take(self, chunk: TimedRecords, *, ends_window: bool) -> Verdicts:
        schedule, baseline, window = self._schedule, self._baseline, self._window
        placed = self._space.place(
            chunk.records, chunk.features, chunk.prompt, learn=True, warm=schedule.warm
        )
        p_values, accepted = self._judge(chunk.records, placed)
        scores, gaps, nearest, _ = placed.distances
        outliers, findings = np.zeros(len(scores), np.bool_), []
        if schedule.warm:
            floor = self._fdr / _FLOOR_RECORDS
            self._threshold = _flag(p_values, self._threshold, floor, self._extremes, outliers)
        rows = slice(schedule.window_records, schedule.window_records + len(scores))
        window.points[rows], window.scores[rows] = placed.points, scores
        window.p_values[rows], window.groups[rows] = p_values, placed.groups
        labels, far = window.labels[rows], baseline.far if schedule.warm else np.inf
        _label(gaps, nearest, outliers, accepted, baseline.radius, far, window.cells[rows], labels)
        if len(placed.unseen_direction):
            labels[placed.unseen_direction] = UNSEEN_DIRECTION
        if self._findings:
            ordinary = labels == ORDINARY
            surging = self._findings.surges.observe(placed.groups, ordinary, chunk.now, schedule)
            if schedule.warm:
                findings = self._findings.report(chunk, placed, ~ordinary & ~accepted, surging, schedule)
                labels[surging] = IGNORED
        if self._confirmed.patterns and schedule.warm:
            doubtful = outliers | (gaps >= baseline.radius)
            labels[self._confirmed.cover(chunk.records, placed.points, doubtful)] = IGNORED
        schedule.advance(chunk.now)
        if ends_window:
            self._end_window(window.first(schedule.window_records))
        return Verdicts(scores, p_values, outliers, findings, len(scores))

    def _end_window(self, window: _OpenWindow) -> None:
        schedule, baseline, was_warm = self._schedule, self._baseline, self._schedule.warm
        young, fade = schedule.progress <= _YOUNG, schedule.fade_since(schedule.window_opened)
        if was_warm:
            self._discover(window)
        elif not young:
            self._calibration.learn(window.scores, 0.0, baseline.dimensions)
        promoted = baseline.learn(
            window.points, window.cells, window.labels, schedule.now, schedule.settling, schedule.probation
        )
        window.labels[promoted] = ORDINARY
        self._space.learn(window.points, window.groups, window.labels, fade, young)
        baseline.age(fade)
        if self._findings:
            self._findings.surges.trust(window.groups[promoted], schedule.now)
            for families, _ in self._findings.surges_of(self._confirmed.patterns if was_warm else ()):
                self._findings.surges.distrust(families)
            self._findings.surges.review(schedule)
        schedule.open_window()
        self._extremes[:] = 0
        if schedule.warm and not was_warm:
            self._threshold = self._fdr / _FLOOR_RECORDS
            self._accept_surges()

    def _discover(self, window: _OpenWindow) -> None:
        """Test the window as a whole. Its discoveries teach nothing, and set the next window's threshold."""
        p_values, labels = window.p_values, window.labels
        cut, doubt = (
            min(discoveries.threshold(p_values, _WINDOW_SHARE * fdr, ordinary_share=1.0), TAIL)
            for fdr in (self._fdr, max(self._fdr, _GUARDING_FDR))
        )
        labels[(p_values <= doubt) & (labels == ORDINARY)] = OUTLIER
        # Leaving out the false discoveries would thin the tail further in every window, so they are put back.
        ordinary = window.scores[labels == ORDINARY]
        expected = max(doubt, self._threshold) * len(ordinary)
        withheld = min(float(expected), float(np.count_nonzero(labels == OUTLIER)))
        self._calibration.learn(ordinary, withheld, self._baseline.dimensions)
        self._threshold = max(cut if p_values.min() <= cut else 0.0, self._fdr / _FLOOR_RECORDS)

    def _accept_surges(self) -> None:
        if self._findings and self._schedule.warm:
            accepted, confirmed = (
                self._findings.surges_of(s.patterns) for s in (self._accepted, self._confirmed)
            )
            self._findings.surges.set_acceptances(accepted, confirmed)


def _unjudged(count: int) -> tuple[Floats, Floats, Bools]:
    return np.zeros(count), np.ones(count), np.zeros(count, np.bool_)


@lean
def _flag(p_values: Floats, threshold: float, floor: float, extremes: Ints, outliers: Bools) -> float:
    """Returns the threshold, which rises to n times the floor once the window has n records below that.

    So a burst need not wait for its window's end, where the same test, with a larger step, will find it too.
    """
    for row in range(len(p_values)):
        if p_values[row] <= TAIL:
            for level in range(_LEVELS):
                limit = min(floor * (1 << level), TAIL)
                extremes[level] += p_values[row] <= limit
                if extremes[level] >= 1 << level:
                    threshold = max(threshold, limit)
        outliers[row] = p_values[row] <= threshold
    return threshold


@lean
def _label(
    gaps: Floats,
    nearest: Ints,
    outliers: Bools,
    accepted: Bools,
    radius: float,
    far: float,
    cells: Ints,
    labels: Array,
) -> None:
    for row in range(len(gaps)):
        cells[row] = nearest[row] if gaps[row] < radius else -1
        if accepted[row]:
            labels[row] = IGNORED
        else:
            labels[row] = NOVEL if gaps[row] > far else OUTLIER if outliers[row] else ORDINARY
