"""A detector's sense of time: warm-up, the ends of windows, and how long things take to settle or fade."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State
from densewatch.clock import Ticks
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS
from densewatch.flows.records import Batch
from densewatch.jit import lean
from densewatch.scoring.options import DetectionOptions

WINDOW_RECORDS = 1_024
_LEAST_WINDOW_RECORDS, _WINDOW_SECONDS = 64, 600.0  # a slow stream's windows end by time
_FIRST_WINDOW_RECORDS = 16
# A record without a time ages the stream by this much, which turns every delay into a record count.
_SECONDS_PER_RECORD = LINKING_SECONDS / LINKING_RECORDS
_LONGEST_SETTLING, _UNTIMED_SETTLING = 1_800.0, 2_000 * _SECONDS_PER_RECORD
_LEAD_SECONDS, _LEAD_RECORDS = 3 * 3_600.0, 100  # how far ahead of the calendar a time is plausible


class WarmUpProgress(NamedTuple):
    done: bool
    progress: float
    waiting_for: str | None


class TimedRecords(NamedTuple):
    """Consecutive records, with their moments."""

    records: Array
    features: Floats
    offsets: Ints
    now: Floats  # seconds since the stream's first record
    prompt: Floats  # the same without the clock's delay, so it may step back
    dates: Floats  # epoch seconds, or the record's number where there is no date

    def part(self, rows: slice) -> "TimedRecords":
        return TimedRecords._make([column[rows] for column in self])


@dataclass
class WindowSchedule:
    options: DetectionOptions
    records: int = 0
    undated_records: int = 0
    now: float = 0.0
    origin: float | None = None  # the clock's reading at the first record
    timed: bool = False
    warm: bool = False
    window_records: int = 0
    window_opened: float = 0.0

    def read(self, batch: Batch, features: Floats, ticks: Ticks | None) -> tuple[TimedRecords, int]:
        """Also returns how many records have no date. They come first, for the clock never loses one."""
        ends = batch.end_times()
        if ticks is None or ends is None:
            undated, dates = len(batch), self.undated_records + np.arange(1.0, len(batch) + 1)
            now = prompt = dates * _SECONDS_PER_RECORD
        else:
            if self.origin is None:
                self.origin = float(ticks.elapsed[0])
            now, prompt, dates = np.empty(len(ends)), np.empty(len(ends)), np.empty(len(ends))
            counts = self.records, self.undated_records
            undated = _read(ends, ticks.elapsed, ticks.calendar, self.origin, *counts, now, prompt, dates)
        self.undated_records += undated
        return TimedRecords(
            np.ascontiguousarray(batch.records), features, batch.offsets, now, prompt, dates
        ), undated

    def until_warm(self, now: Floats) -> int:
        """How many of the coming records, at `now`, end warm-up. More than there are, if they do not."""
        records, seconds = self._warm_up_needs()
        return _until(now, records - self.records, seconds)

    def until_window_ends(self, now: Floats) -> int:
        filled = self.window_records
        by_time = _until(now, _LEAST_WINDOW_RECORDS - filled, self.window_opened + _WINDOW_SECONDS)
        if self.warm:
            return min(WINDOW_RECORDS - filled, by_time)
        # Windows start short, for nothing is learnt within one.
        size = min(WINDOW_RECORDS, max(_FIRST_WINDOW_RECORDS, (self.records - filled) // 8))
        return min(size - filled, by_time, self.until_warm(now))

    def advance(self, now: Floats) -> None:
        self.records, self.window_records = self.records + len(now), self.window_records + len(now)
        self.now = float(now[-1])

    def open_window(self) -> None:
        self.window_records, self.window_opened = 0, self.now
        self.warm = self.progress >= 1

    @property
    def progress(self) -> float:
        records, seconds = self._warm_up_needs()
        return 1.0 if self.warm else min(1.0, self.records / records, self.now / seconds if seconds else 1.0)

    @property
    def settling(self) -> float:
        """The wait before ordinary records extend the baseline. A young baseline has more to learn."""
        return min(self.now / 8, _LONGEST_SETTLING if self.timed else _UNTIMED_SETTLING) if self.warm else 0.0

    @property
    def probation(self) -> float:
        return self._seconds(self.options.probation_seconds, self.options.probation_records)

    def fade_since(self, moment: float) -> float:
        options = self.options
        half_life = self._seconds(options.baseline_half_life_seconds, options.baseline_half_life_records)
        return float(0.5 ** min((self.now - moment) / half_life, 4.0))

    def warm_up(self) -> WarmUpProgress:
        if self.warm:
            return WarmUpProgress(True, 1.0, None)
        records, seconds = self._warm_up_needs()
        waits = [f"{records - self.records:,} more records"] if self.records < records else []
        if self.now < seconds:
            waits.append(f"{math.ceil(seconds - self.now):,} more seconds of stream time")
        return WarmUpProgress(False, self.progress, " and ".join(waits) or "the next record")

    def state(self) -> State:
        return {name: value for name, value in asdict(self).items() if name != "options"}

    def _warm_up_needs(self) -> tuple[int, float]:
        options = self.options
        if self.timed:
            return options.warm_up_flows, options.warm_up_seconds
        return options.warm_up_records, 0.0

    def _seconds(self, seconds: float, records: int) -> float:
        return seconds if self.timed else records * _SECONDS_PER_RECORD


def _until(now: Floats, records: int, moment: float) -> int:
    """How many of the records at `now` it takes to have that many more and to reach that moment."""
    return max(records, int(now.searchsorted(moment)) + 1)


@lean
def _read(
    ends: Floats,
    elapsed: Floats,
    calendar: Floats,
    origin: float,
    records: int,
    undated_before: int,
    now: Floats,
    prompt: Floats,
    dates: Floats,
) -> int:
    undated = 0
    for row in range(len(ends)):
        dated = not math.isnan(calendar[row])
        undated += not dated
        now[row] = prompt[row] = (undated_before + undated) * _SECONDS_PER_RECORD + (elapsed[row] - origin)
        dates[row] = calendar[row] if dated else undated_before + undated
        # The clock trails by some records, which in a sparse stream is long. So a plausible lead is believed.
        lead, delay = ends[row] - calendar[row], _LEAD_RECORDS * (now[row] / (records + row + 1))
        if 0 < lead < _LEAD_SECONDS + delay:
            dates[row] = ends[row]
        if 0 < lead < delay:
            prompt[row] += lead
    return undated
