"""Stream time: a clock driven by the records, which stray timestamps cannot move."""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Floats, State
from densewatch.jit import lean, lean_step
from densewatch.versions import Format

LONGEST_GAP = 3600.0  # for a stream of records
_SEEN, _CALENDAR, _ELAPSED, _BEHIND, _PREPAID, _OTHERS = range(6)
_OTHER_CLOCKS = 4
_NO_OTHERS = (0.0, *[math.nan] * _OTHER_CLOCKS)
_STRAY_SECONDS = 300.0


def _with_other_clocks(state: State) -> State:
    return state | {"readings": np.append(state["readings"], _NO_OTHERS)}


_FORMAT = Format("clock", _with_other_clocks)


class Ticks(NamedTuple):
    """The clock's readings at each record."""

    elapsed: Floats  # time aged since the stream began; never falls, and long gaps are shortened
    calendar: Floats  # the date that the records agree on; NaN until one carries a time


class Clock:
    """Follows the median of the last `window` record times.

    A time within `tolerance` of that median is believed at once. A gap ages the stream by at most
    `longest_gap`. If the records stay more than `longest_gap` behind the calendar, as when a producer's wrong
    clock is corrected, the calendar rejoins them and `elapsed` goes on from where it was. The clocks that
    it has left are remembered, so that records which alternate between them age the stream only once.
    """

    def __init__(self, window: int, tolerance: float, longest_gap: float = math.inf) -> None:
        self._tolerance, self._longest_gap = tolerance, longest_gap
        self._recent, self._ordered = np.zeros(window), np.zeros(window)
        self._readings = np.array([0.0, np.nan, 0.0, 0.0, *_NO_OTHERS])

    @property
    def calendar(self) -> float:
        return float(self._readings[_CALENDAR])

    @property
    def elapsed(self) -> float:
        return float(self._readings[_ELAPSED])

    def latest(self) -> float:
        """The latest recent time that is no stray. In a slow stream it is well ahead of the calendar."""
        times = self._ordered[: min(int(self._readings[_SEEN]), len(self._ordered))]
        middle = (len(times) - 1) // 2
        far = np.diff(times[middle:], append=math.inf) > max(
            _STRAY_SECONDS, times[middle] - times[middle // 2]
        )
        return max(self.calendar, float(times[middle + far.argmax()]))

    def advance(self, times: Floats) -> Ticks:
        ticks = Ticks(np.empty(len(times)), np.empty(len(times)))
        limits = self._tolerance, self._longest_gap
        _advance(times, self._recent, self._ordered, self._readings, *limits, *ticks)
        return ticks

    def state(self) -> State:
        return _FORMAT.stamp({"recent": self._recent, "ordered": self._ordered, "readings": self._readings})

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self._recent, self._ordered = state["recent"].copy(), state["ordered"].copy()
        self._readings = state["readings"].copy()


def stream_clock() -> Clock:
    return Clock(window=31, tolerance=2.0, longest_gap=LONGEST_GAP)


@lean_step
def _jump(calendar: float, target: float, elapsed: float, readings: Floats, longest_gap: float) -> float:
    """The seconds by which a jump ages the stream. Each clock is known by its date at age zero."""
    others, own = readings[_OTHERS:], calendar - elapsed + readings[_PREPAID]
    for slot in range(len(others)):
        due = target - others[slot] - elapsed
        if abs(due) < min(longest_gap, abs(target - calendar)):
            others[slot], readings[_PREPAID] = own, max(-due, 0.0)
            return max(due, 0.0)
    aged = min(max(target - calendar, 0.0), longest_gap)
    if abs(target - calendar) > longest_gap:
        for slot in range(len(others) - 1, 0, -1):
            others[slot] = others[slot - 1]
        others[0], readings[_PREPAID] = own - aged, 0.0
    return aged


@lean
def _advance(
    times: Floats,
    recent: Floats,
    ordered: Floats,
    readings: Floats,
    tolerance: float,
    longest_gap: float,
    elapsed_at: Floats,
    calendar_at: Floats,
) -> None:
    window = len(recent)
    seen, behind = int(readings[_SEEN]), readings[_BEHIND]
    calendar, elapsed = readings[_CALENDAR], readings[_ELAPSED]
    for row, time in enumerate(times):
        if math.isfinite(time):
            # Keep the window sorted: the new time takes the oldest one's place and slides to its own.
            place, filled = seen, min(seen + 1, window)
            if seen >= window:
                oldest, place = recent[seen % window], 0
                for index in range(window):
                    place += ordered[index] < oldest
            while place > 0 and ordered[place - 1] > time:
                ordered[place] = ordered[place - 1]
                place -= 1
            while place < filled - 1 and ordered[place + 1] < time:
                ordered[place] = ordered[place + 1]
                place += 1
            ordered[place] = recent[seen % window] = time
            seen += 1

            median = ordered[(filled - 1) // 2]
            target = time if median < time <= median + tolerance else median
            behind = behind + 1 if median < calendar - longest_gap else 0
            # It takes three times to outvote a stray, so a jump among the first three is not a gap.
            unsettled = seen <= 3 and abs(target - calendar) > tolerance
            if seen == 1 or unsettled:
                calendar, behind = target, 0
            elif behind > 8 * window or target > calendar + longest_gap / 2:
                elapsed += _jump(calendar, target, elapsed, readings, longest_gap)
                calendar, behind = target, 0
            elif target > calendar:
                prepaid = min(target - calendar, readings[_PREPAID])  # aged already, by another clock
                elapsed += target - calendar - prepaid
                calendar, readings[_PREPAID] = target, readings[_PREPAID] - prepaid
        elapsed_at[row], calendar_at[row] = elapsed, calendar
    readings[_SEEN], readings[_BEHIND] = seen, behind
    readings[_CALENDAR], readings[_ELAPSED] = calendar, elapsed
