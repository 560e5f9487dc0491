"""Behaviour that an operator has called normal, or hostile."""

import logging
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from densewatch.arrays import Array, Bools, Floats, Floats32, State
from densewatch.findings import Pattern
from densewatch.jit import lean_step
from densewatch.scoring.spaces import Matcher

_log = logging.getLogger(__name__)
_MOST_PATTERNS = 2_000


class PatternSet:
    def __init__(self, matcher_of: Callable[[list[Pattern]], Matcher]) -> None:
        self.patterns: list[Pattern] = []
        self._matcher_of = matcher_of
        self._matcher: Matcher | None = None

    def add(self, patterns: Iterable[Pattern]) -> None:
        for pattern in dict.fromkeys(patterns):
            for index, known in enumerate(self.patterns):
                if _belong_together(known, pattern):
                    self.patterns[index] = _union(known, pattern)
                    break
            else:
                self.patterns.append(pattern)
        if len(self.patterns) > _MOST_PATTERNS:
            _log.warning("Scores take account of only the latest %d patterns", _MOST_PATTERNS)
            del self.patterns[:-_MOST_PATTERNS]
        self._matcher = None

    def cover(self, records: Array, points: Floats32, asked: Bools) -> Bools:
        """Which of the records that are asked about match a pattern."""
        covered, rows = np.zeros(len(points), np.bool_), np.flatnonzero(asked)
        if len(rows):
            # Not before it is needed, for a box of vectors can be placed only once warm-up has given scales.
            self._matcher = self._matcher or self._matcher_of(self.patterns)
            covered[rows] = self._matcher(records.take(rows, axis=0), points[rows])
        return covered

    def state(self) -> State:
        return {"patterns": msgspec.to_builtins(self.patterns)}

    def restore(self, state: State) -> None:
        self.patterns, self._matcher = msgspec.convert(state["patterns"], list[Pattern]), None


@lean_step
def in_box(point: Floats32, low: Floats, high: Floats) -> bool:
    axis = 0
    while axis < len(point) and low[axis] <= point[axis] <= high[axis]:
        axis += 1
    return axis == len(point)


def _belong_together(first: Pattern, second: Pattern) -> bool:
    """Whether they are the same, or boxes of one host and service that overlap."""
    if not first.low or not second.low:
        return first == second
    if (first.host, first.service) != (second.host, second.service):
        return False
    spans = zip(first.low, first.high, second.low, second.high, strict=True)
    return all(low <= other_high and other_low <= high for low, high, other_low, other_high in spans)


def _union(first: Pattern, second: Pattern) -> Pattern:
    return msgspec.structs.replace(
        first,
        low=tuple(map(min, first.low, second.low)),
        high=tuple(map(max, first.high, second.high)),
        surge_level=max(first.surge_level or 0.0, second.surge_level or 0.0) or None,
    )
