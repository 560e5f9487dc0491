"""Behaviour that an operator has called normal."""

import logging
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from densewatch.arrays import Bools, Floats, Floats32, Ints, State
from densewatch.findings import Pattern
from densewatch.jit import kernel

logger = logging.getLogger(__name__)

ANY = -1  # a scope that every host or service matches
_MOST_PATTERNS = 2_000

# A pattern as bounds on the baseline's axes, and the host and service that it is limited to.
Bounds = Callable[[Pattern], tuple[Floats, Floats, tuple[int, int]]]


class Acceptances:
    def __init__(self, bounds: Bounds) -> None:
        self.patterns: list[Pattern] = []
        self._bounds = bounds
        self._compiled: tuple[Floats, Floats, Ints] | None = None

    def add(self, patterns: Iterable[Pattern]) -> None:
        for pattern in dict.fromkeys(patterns):
            for index, known in enumerate(self.patterns):
                if _belong_together(known, pattern):
                    self.patterns[index] = _union(known, pattern)
                    break
            else:
                self.patterns.append(pattern)
        if len(self.patterns) > _MOST_PATTERNS:
            logger.warning("Only the latest %d accepted patterns are kept", _MOST_PATTERNS)
            del self.patterns[:-_MOST_PATTERNS]
        self._compiled = None

    def cover(self, points: Floats32, owners: Ints) -> Bools:
        """Which points are accepted. `owners` holds the client, server and service of each."""
        if self._compiled is None:
            lows, highs, scopes = zip(*map(self._bounds, self.patterns), strict=True)
            self._compiled = np.array(lows), np.array(highs), np.array(scopes)
        return _cover(points, owners, *self._compiled)

    def state(self) -> State:
        return {"patterns": msgspec.to_builtins(self.patterns)}

    def restore(self, state: State) -> None:
        self.patterns, self._compiled = msgspec.convert(state["patterns"], list[Pattern]), None


def _belong_together(first: Pattern, second: Pattern) -> bool:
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


@kernel
def _cover(points: Floats32, owners: Ints, lows: Floats, highs: Floats, scopes: Ints) -> Bools:
    covered = np.zeros(len(points), np.bool_)
    for row in range(len(points)):
        for box in range(len(scopes)):
            host, service = scopes[box, 0], scopes[box, 1]
            inside = host == ANY or host == owners[row, 0] or host == owners[row, 1]
            inside = inside and (service == ANY or service == owners[row, 2])
            axis = 0
            while inside and axis < points.shape[1]:
                inside = lows[box, axis] <= points[row, axis] <= highs[box, axis]
                axis += 1
            if inside:
                covered[row] = True
                break
    return covered
