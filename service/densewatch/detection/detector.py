"""One partition's detector: records in; scores, outliers and findings out.

Records are judged at once, by a baseline and a threshold that stand still for a window. Learning happens when
the window ends, at a record count or a stream time, so batch boundaries change nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, State
from densewatch.clock import Ticks
from densewatch.clustering import discoveries
from densewatch.detection.acceptance import Acceptances
from densewatch.detection.baseline import NOTHING, ORDINARY, OUTLIER, STRANGER, Delays, Measures
from densewatch.detection.calibration import TAIL, Calibration
from densewatch.detection.evidence import Case, Clues
from densewatch.detection.findings import LINKING_RECORDS, LINKING_SECONDS, Finding, Pattern, Sample
from densewatch.detection.flow_space import FlowSpace
from densewatch.detection.options import DetectionOptions
from densewatch.detection.spaces import SURGE_EVIDENCE, Placed, Space
from densewatch.detection.vector_space import VectorSpace
from densewatch.records import Batch

# A record without a time ages the stream by this much, which turns every delay into a record count.
_SECONDS_PER_RECORD = LINKING_SECONDS / LINKING_RECORDS
_WINDOW_RECORDS, _LEAST_WINDOW_RECORDS, _WINDOW_SECONDS = 1_024, 64, 600.0
_LONGEST_SETTLING, _UNTIMED_SETTLING = 1_800.0, 2_000 * _SECONDS_PER_RECORD
_LONGEST_LEAD = 6 * 3_600.0
_MOST_HELD_VECTORS = 5_000
# The false discovery rate is split between the last window's threshold and a floor for lone outliers.
_WINDOW_SHARE, _FLOOR_RECORDS = 0.8, 10_000


class Verdicts(NamedTuple):
    scores: Floats
    p_values: Floats
    outliers: Bools
    findings: list[Finding]


class WarmUp(NamedTuple):
    done: bool
    progress: float
    waiting_for: str | None


class _Judgement(NamedTuple):
    measures: Measures
    p_values: Floats
    outliers: Bools
    accepted: Bools


@dataclass
class _Progress:
    records: int = 0
    untimed_records: int = 0
    now: float = 0.0  # seconds since the first record
    origin: float | None = None  # the clock's reading at the first record
    timed: bool = False
    warm: bool = False
    window_records: int = 0
    window_opened: float = 0.0
    reviewed: float = 0.0
    threshold: float = 0.0
    offset: int = -1
    findings_at_offset: int = 0


class Detector:
    def __init__(
        self, options: DetectionOptions, topic: str, partition: int, columns: tuple[str, ...] | None
    ) -> None:
        """`columns` names a vector's features, and is None for flows."""
        self._options, self._topic, self._partition = options, topic, partition
        self._space: Space = FlowSpace() if columns is None else VectorSpace(columns)
        self._calibration, self._acceptances = Calibration(), Acceptances(self._space.bounds)
        self._progress = _Progress()
        width = self._space.baseline.centres.shape[1]
        self._window: dict[str, Array] = {
            "points": np.zeros((_WINDOW_RECORDS, width), np.float32),
            "scores": np.zeros(_WINDOW_RECORDS),
            "p_values": np.zeros(_WINDOW_RECORDS),
            "cells": np.zeros(_WINDOW_RECORDS, np.int64),
            "groups": np.zeros(_WINDOW_RECORDS, np.int64),
            "lessons": np.zeros(_WINDOW_RECORDS, np.int8),
        }
        self._held = np.empty((0, 1 + width))  # the time and values of vectors that await their scales

    def observe(self, batch: Batch, features: Floats, ticks: Ticks | None) -> Verdicts:
        verdicts = Verdicts(*_unjudged(len(batch)), [])
        if not len(batch):
            return verdicts
        records = np.ascontiguousarray(batch.records)
        now, dates, untimed = self._read_times(batch, ticks)
        start = 0
        while start < len(batch):
            # Records without a time come first, if at all: the clock keeps its date once it has one.
            self._progress.timed = start >= untimed
            part = slice(start, len(batch) if start >= untimed else untimed)
            if self._space.fitted:
                part = slice(start, start + self._room(now[part]))
                self._take(
                    records[part], features[part], now[part], dates[part], batch.offsets[part], verdicts, part
                )
                start = part.stop
            else:
                start += self._hold(records[part], now[part])
        return verdicts

    def score(self, batch: Batch, features: Floats) -> tuple[Floats, Floats, Bools]:
        """Judge each record as if it came next, and change nothing."""
        if not self._progress.warm or not len(batch):
            return _unjudged(len(batch))
        now = np.full(len(batch), self._progress.now)
        judgement = self._judge(
            self._space.place(np.ascontiguousarray(batch.records), features, now, learn=False)
        )
        return judgement.measures.scores, judgement.p_values, judgement.outliers

    def flush(self) -> list[Finding]:
        """Report what is still unreported, at the end of a file."""
        return [self._finding(case, self._progress.offset) for case in self._space.evidence.flush()]

    def accept(self, patterns: Iterable[Pattern]) -> None:
        width = self._window["points"].shape[1]
        self._acceptances.add(pattern for pattern in patterns if len(pattern.low) == width)
        if self._progress.warm:
            self._accept_surges()

    def warm_up(self) -> WarmUp:
        progress, (records, seconds) = self._progress, self._warm_up_needs()
        if progress.warm:
            return WarmUp(True, 1.0, None)
        waits = [f"{records - progress.records:,} more records"] if progress.records < records else []
        if progress.now < seconds:
            waits.append(f"{math.ceil(seconds - progress.now):,} more seconds of stream time")
        return WarmUp(False, self._warmth(), " and ".join(waits) or "the next record")

    def state(self) -> State:
        filled = self._progress.window_records
        return {
            "progress": asdict(self._progress),
            "window": {name: array[:filled] for name, array in self._window.items()},
            "held": self._held,
            "space": self._space.state(),
            "calibration": self._calibration.state(),
            "acceptances": self._acceptances.state(),
        }

    def restore(self, state: State) -> None:
        self._progress, self._held = _Progress(**state["progress"]), state["held"]
        for name, array in self._window.items():
            array[: self._progress.window_records] = state["window"][name]
        self._space.restore(state["space"])
        self._calibration.restore(state["calibration"])
        self._acceptances.restore(state["acceptances"])

    def _read_times(self, batch: Batch, ticks: Ticks | None) -> tuple[Floats, Floats, int]:
        """Each record's age and date, and how many have no date."""
        progress, count, ends = self._progress, len(batch), batch.end_times()
        untimed = count if ticks is None else int(np.count_nonzero(np.isnan(ticks.calendar)))
        positions = progress.untimed_records + np.minimum(np.arange(1.0, count + 1), untimed)
        progress.untimed_records += untimed
        if ticks is None or ends is None:
            return positions * _SECONDS_PER_RECORD, positions, untimed
        if progress.origin is None:
            progress.origin = float(ticks.elapsed[0])
        # The calendar trails a sparse stream by some records, so a record's own time dates it if plausible.
        plausible = (ticks.calendar < ends) & (ends < ticks.calendar + _LONGEST_LEAD)
        dates = np.where(plausible, ends, ticks.calendar)
        dates[:untimed] = positions[:untimed]
        return positions * _SECONDS_PER_RECORD + (ticks.elapsed - progress.origin), dates, untimed

    def _warm_up_needs(self) -> tuple[int, float]:
        options = self._options
        return (
            (options.warm_up_flows, options.warm_up_seconds)
            if self._progress.timed
            else (options.warm_up_records, 0.0)
        )

    def _warmth(self) -> float:
        records, seconds = self._warm_up_needs()
        return min(1.0, self._progress.records / records, self._progress.now / seconds if seconds else 1.0)

    def _until(self, now: Floats, records: int, moment: float) -> int:
        """How many of the records at `now` it takes to have that many more and to reach that moment."""
        return max(records, int(now.searchsorted(moment)) + 1)

    def _window_end(self, now: Floats) -> int:
        progress = self._progress
        size = _WINDOW_RECORDS
        if not progress.warm:  # short windows at first, for nothing is learnt within one
            size = min(
                size, max(_LEAST_WINDOW_RECORDS // 4, (progress.records - progress.window_records) // 8)
            )
        by_time = self._until(
            now, _LEAST_WINDOW_RECORDS - progress.window_records, progress.window_opened + _WINDOW_SECONDS
        )
        end = min(size - progress.window_records, by_time)
        if progress.warm:
            return end
        records, seconds = self._warm_up_needs()
        return min(end, self._until(now, records - progress.records, seconds))

    def _room(self, now: Floats) -> int:
        return min(len(now), self._window_end(now))

    def _hold(self, vectors: Floats, now: Floats) -> int:
        """Keep vectors until their scales can be fitted, then learn them. Returns how many were taken."""
        progress, (records, seconds) = self._progress, self._warm_up_needs()
        needed = min(
            self._until(now, records - progress.records, seconds), _MOST_HELD_VECTORS - len(self._held)
        )
        taken = min(needed, len(now))
        self._held = np.concatenate([self._held, np.column_stack([now[:taken], vectors[:taken]])])
        progress.records, progress.now = len(self._held), float(now[taken - 1])
        if taken == needed and isinstance(self._space, VectorSpace):
            now, vectors = self._held[:, 0].copy(), self._held[:, 1:].copy()
            self._space.fit(vectors)
            self._held, progress.records = self._held[:0].copy(), 0
            while progress.records < len(now):
                part = slice(progress.records, progress.records + self._room(now[progress.records :]))
                self._take(vectors[part], vectors[part], now[part], now[part], None, None, part)
        return taken

    def _judge(self, placed: Placed) -> _Judgement:
        measures = self._space.baseline.measure(placed.points)
        p_values = self._calibration.p_values(measures.scores)
        accepted = np.zeros(len(p_values), np.bool_)
        if self._acceptances.patterns and self._progress.warm:
            rows = np.flatnonzero(
                (p_values <= discoveries.ORDINARY_ABOVE) | (measures.gaps > self._space.baseline.radius)
            )
            doubtful = Placed(placed.points[rows], placed.roles[rows])
            accepted[rows] = self._acceptances.cover(doubtful.points, self._space.owners(doubtful))
            measures.scores[accepted], p_values[accepted] = self._calibration.median_score, 0.5
        return _Judgement(measures, p_values, p_values <= self._progress.threshold, accepted)

    def _take(
        self,
        records: Array,
        features: Floats,
        now: Floats,
        dates: Floats,
        offsets: Ints | None,
        verdicts: Verdicts | None,
        part: slice,
    ) -> None:
        """Judge records that all belong to the open window."""
        progress, space, baseline = self._progress, self._space, self._space.baseline
        closes = self._window_end(now) == len(now)
        placed = space.place(records, features, now, learn=True)
        if not len(baseline):
            baseline.learn(
                placed.points[:1], np.array([-1]), np.zeros(1, np.int8), 0.0, Delays(0.0, math.inf)
            )
            baseline.age(1.0)
        measures, p_values, outliers, accepted = self._judge(placed)
        strangers = (measures.gaps > baseline.far) & ~accepted & progress.warm
        unusual = outliers | strangers
        groups = space.groups(placed, measures.nearest)
        counted = space.looks_known(placed, measures, unusual) & ~accepted
        surging = space.surges.observe(groups, counted, now, progress.warm, self._probation())
        lessons = np.where(strangers, STRANGER, np.where(outliers, OUTLIER, ORDINARY))
        lessons[accepted | surging & ~unusual] = NOTHING

        if progress.warm and verdicts is not None and offsets is not None:
            verdicts.scores[part], verdicts.p_values[part], verdicts.outliers[part] = (
                measures.scores,
                p_values,
                outliers,
            )
            rows = np.flatnonzero(unusual | surging)
            if len(rows) or space.evidence.is_due(now[-1]):
                clues = self._clues(
                    rows, records, offsets, placed, measures, np.where(surging, -1 - groups, 0)
                )
                for case in space.evidence.gather(clues, now, dates, progress.records):
                    verdicts.findings.append(self._finding(case, int(offsets[case.row])))
            self._reach(int(offsets[-1]))

        cells = np.where(measures.gaps < baseline.radius, measures.nearest, -1)
        place = slice(progress.window_records, progress.window_records + len(now))
        for array, values in zip(
            self._window.values(),
            (placed.points, measures.scores, p_values, cells, groups, lessons),
            strict=True,
        ):
            array[place] = values
        progress.window_records, progress.now = place.stop, float(now[-1])
        progress.records += len(now)
        if closes:
            self._close_window()

    def _clues(
        self, rows: Ints, records: Array, offsets: Ints, placed: Placed, measures: Measures, surges: Ints
    ) -> Clues:
        records, points, surges = records[rows], placed.points[rows], surges[rows]
        usual = self._space.baseline.centres[measures.nearest[rows]]
        subjects, weights, marks, tallies = self._space.blame(
            records, Placed(points, placed.roles[rows]), usual, measures.gaps[rows]
        )
        subjects, weights = np.where(surges, surges, subjects), np.where(surges, SURGE_EVIDENCE, weights)
        words = records.view(np.int64).reshape(len(rows), records.nbytes // 8 // max(len(rows), 1))
        samples = np.column_stack([offsets[rows], words])
        clues = Clues(rows, subjects, weights, measures.scores[rows], points, usual, marks, tallies, samples)
        return Clues(*(np.ascontiguousarray(field[weights > 0]) for field in clues))

    def _reach(self, offset: int) -> None:
        if offset != self._progress.offset:
            self._progress.offset, self._progress.findings_at_offset = offset, 0

    def _finding(self, case: Case, offset: int) -> Finding:
        self._reach(offset)
        self._progress.findings_at_offset += 1
        account = self._space.account(case)
        offsets = case.samples[:, 0].tolist()
        return Finding(
            id=f"{self._topic}:{self._partition}:{offset}:{self._progress.findings_at_offset}",
            topic=self._topic,
            partition=self._partition,
            offset=offset,
            kind=account.kind,
            first_seen=case.first_seen,
            last_seen=case.last_seen,
            timed=self._progress.timed,
            keys=account.keys,
            patterns=(account.pattern,),
            flows=case.flows,
            evidence=case.evidence,
            score=case.score,
            standouts=account.standouts,
            samples=tuple(
                Sample(self._partition, *pair) for pair in zip(offsets, account.records, strict=False)
            ),
            traffic=account.traffic,
        )

    def _probation(self) -> float:
        options = self._options
        return (
            options.probation_seconds
            if self._progress.timed
            else options.probation_records * _SECONDS_PER_RECORD
        )

    def _fade(self, seconds: float) -> float:
        options = self._options
        half_life = (
            options.baseline_half_life_seconds
            if self._progress.timed
            else options.baseline_half_life_records * _SECONDS_PER_RECORD
        )
        return float(0.5 ** min(seconds / half_life, 4.0))

    def _close_window(self) -> None:
        progress, space, fdr = self._progress, self._space, self._options.fdr
        points, scores, p_values, cells, groups, lessons = (
            array[: progress.window_records] for array in self._window.values()
        )
        settling, withheld = 0.0, np.zeros(len(points), np.bool_)
        if progress.warm:
            settling = min(progress.now / 8, _LONGEST_SETTLING if progress.timed else _UNTIMED_SETTLING)
            found = discoveries.threshold(p_values, _WINDOW_SHARE * fdr, ordinary_share=1.0)
            discovered = p_values <= found
            lessons[discovered & (lessons == ORDINARY)] = OUTLIER
            withheld = (lessons != ORDINARY) & (p_values <= TAIL)
            expected = min(max(found, progress.threshold), TAIL) * np.count_nonzero(lessons == ORDINARY)
            self._calibration.learn(
                scores[~withheld & (lessons < STRANGER)], min(expected, np.count_nonzero(withheld))
            )
            progress.threshold = max(min(found, TAIL) if discovered.any() else 0.0, fdr / _FLOOR_RECORDS)
        elif self._warmth() > 0.4:  # earlier scores tell more about the young baseline than about the records
            self._calibration.learn(scores, 0.0)

        pardoned = space.baseline.learn(
            points, cells, lessons, progress.now, Delays(settling, self._probation())
        )
        space.surges.trust(groups[pardoned], progress.now)
        fade = self._fade(progress.now - progress.window_opened)
        space.baseline.age(fade)
        space.learn(
            groups[(lessons == ORDINARY) | pardoned],
            fade,
            trusting=not progress.warm and self._warmth() < 0.5,
        )
        if progress.now - progress.reviewed >= max(settling, 60.0):
            space.surges.review(progress.reviewed, self._fade(progress.now - progress.reviewed))
            progress.reviewed = progress.now
        progress.window_records, progress.window_opened = 0, progress.now
        if not progress.warm and self._warmth() >= 1:
            progress.warm, progress.threshold = True, fdr / _FLOOR_RECORDS
            self._accept_surges()

    def _accept_surges(self) -> None:
        for pattern in self._acceptances.patterns:
            if pattern.surge_level:
                self._space.surges.accept(self._space.surge_groups(pattern), pattern.surge_level)


def _unjudged(count: int) -> tuple[Floats, Floats, Bools]:
    return np.zeros(count), np.ones(count), np.zeros(count, np.bool_)
