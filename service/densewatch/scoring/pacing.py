"""A detector's sense of time: warm-up, the ends of windows, and how long things take to settle or fade."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, State
from densewatch.clock import Ticks
from densewatch.findings import LINKING_RECORDS, LINKING_SECONDS
from densewatch.scoring.options import DetectionOptions

WINDOW_RECORDS = 1_024
_LEAST_WINDOW_RECORDS, _WINDOW_SECONDS = 64, 600.0  # a slow stream's windows end by time
_FIRST_WINDOW_RECORDS = 16
# A record without a time ages the stream by this much, which turns every delay into a record count.
_SECONDS_PER_RECORD = LINKING_SECONDS / LINKING_RECORDS
_LONGEST_SETTLING, _UNTIMED_SETTLING = 1_800.0, 2_000 * _SECONDS_PER_RECORD
_LEAD_SECONDS, _LEAD_RECORDS = 3 * 3_600.0, 100  # how far ahead of the calendar a time is plausible


class WarmUp(NamedTuple):
    done: bool
    progress: float
    waiting_for: str | None


class Moments(NamedTuple):
    now: Floats  # each record's seconds since the first
    prompt: Floats  # the same without the clock's delay, so it may step back
    dates: Floats  # epoch seconds, or the record's number where there is no date
    undated: int  # such records come first, for the clock keeps a date once it has one


@dataclass
class Pace:
    options: DetectionOptions
    records: int = 0
    undated_records: int = 0
    now: float = 0.0
    origin: float | None = None  # the clock's reading at the first record
    timed: bool = False
    warm: bool = False
    window_records: int = 0
    window_opened: float = 0.0

    def read(self, count: int, ends: Floats | None, ticks: Ticks | None) -> Moments:
        undated = count if ticks is None else int(np.count_nonzero(np.isnan(ticks.calendar)))
        numbers = self.undated_records + np.minimum(np.arange(1.0, count + 1), undated)
        self.undated_records += undated
        if ticks is None or ends is None:
            now = numbers * _SECONDS_PER_RECORD
            return Moments(now, now, numbers, undated)
        if self.origin is None:
            self.origin = float(ticks.elapsed[0])

        now = numbers * _SECONDS_PER_RECORD + (ticks.elapsed - self.origin)
        spacing = now / (self.records + np.arange(1, count + 1))
        # The clock trails by some records, which in a sparse stream is long. So a plausible lead is believed.
        lead = np.fmax(ends - ticks.calendar, 0.0)
        dates = np.where((lead > 0) & (lead < _LEAD_SECONDS + _LEAD_RECORDS * spacing), ends, ticks.calendar)
        dates[:undated] = numbers[:undated]
        return Moments(now, now + np.where(lead < _LEAD_RECORDS * spacing, lead, 0.0), dates, undated)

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
        self.warm = self.warmth >= 1

    @property
    def warmth(self) -> float:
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

    def warm_up(self) -> WarmUp:
        if self.warm:
            return WarmUp(True, 1.0, None)
        records, seconds = self._warm_up_needs()
        waits = [f"{records - self.records:,} more records"] if self.records < records else []
        if self.now < seconds:
            waits.append(f"{math.ceil(seconds - self.now):,} more seconds of stream time")
        return WarmUp(False, self.warmth, " and ".join(waits) or "the next record")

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
