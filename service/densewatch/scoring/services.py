"""The services that a partition has learnt, by exact protocol and port, and in which directions.

Directions matter where a record holds only one. If each request is followed by its reply, a round-robin
producer gives a partition only requests, or only replies, until one unanswered flow swaps them. The half that
it has not seen is then no news.
"""

import numpy as np

from densewatch.arrays import Floats, Floats32, Ints, State
from densewatch.flows.features import MISSING, RETURNED, SENT
from densewatch.jit import lean, lean_step
from densewatch.scoring.activity import NEW_SERVICE

NEW_SERVICE_STEP = 2.5
_REQUESTS, _REPLIES, _ALL = range(3)
_KNOWN_FLOWS, _KNOWN_SHARE = 0.25, 1e-5  # a service with less of either is new
_FORGOTTEN_FLOWS = _KNOWN_FLOWS / 10
_CATCH_UP_RECORDS = 500  # at most this many of a service are taken on trust, however old the baseline


class Services:
    """There are under 100,000, since the ephemeral ports count as one."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.int64)  # sorted
        self._counts = np.empty((0, 3))  # faded, of ordinary flows
        self._total, self._young = 0.0, True

    def assess(self, points: Floats32, services: Ints) -> Floats:
        """Mark the points of new services.

        Returns the weight with which each flow's direction may catch up with the other; 0 if it has.
        """
        least = 0.0 if self._young else least_known(self._total)
        _assess(points, services, self._keys, self._counts, least, credits := np.zeros(len(points)))
        return credits

    def learn(self, points: Floats32, services: Ints, weights: Floats, fade: float, young: bool) -> None:
        """Count the flows that have a weight. While the baseline is `young`, no service is new."""
        self._counts *= fade
        self._total, self._young = self._total * fade + int(np.count_nonzero(weights)), young
        rows = np.arange(len(points))
        if len(new := rows[: _count(points, services, weights, self._keys, self._counts, rows)]):
            added = np.unique(services[new])
            size = len(self._keys) + len(added)
            keys, counts = np.empty(size, np.int64), np.zeros((size, 3))
            size = _merge(self._keys, self._counts, added, keys, counts)
            self._keys, self._counts = keys[:size], counts[:size]
            _count(points, services, weights, self._keys, self._counts, new)

    def state(self) -> State:
        return {"keys": self._keys, "counts": self._counts, "total": self._total, "young": self._young}

    def restore(self, state: State) -> None:
        self._keys, self._counts = state["keys"].copy(), state["counts"].copy()
        self._total, self._young = state["total"], state["young"]


def least_known(total: float) -> float:
    """The count from which a service is known, among so many flows."""
    return max(_KNOWN_FLOWS, _KNOWN_SHARE * total)


@lean_step
def _index(keys: Ints, service: int) -> int:
    """-1 if it is not there."""
    first, length = 0, len(keys)
    while length > 1:
        half = length // 2
        first += half * (keys[first + half] <= service)
        length -= half
    return first if length and keys[first] == service else -1


@lean_step
def _direction(points: Floats32, row: int) -> int:
    no_request, no_reply = points[row, SENT] == MISSING, points[row, RETURNED] == MISSING
    return _ALL if no_request == no_reply else _REPLIES if no_request else _REQUESTS


@lean
def _assess(
    points: Floats32, services: Ints, keys: Ints, counts: Floats, least: float, credits: Floats
) -> None:
    for row in range(len(points)):
        index, direction = _index(keys, services[row]), _direction(points, row)
        points[row, NEW_SERVICE] = NEW_SERVICE_STEP * ((counts[index, _ALL] if index >= 0 else 0.0) < least)
        if index >= 0 and direction != _ALL:
            needed = counts[index, 1 - direction] / 2
            if counts[index, direction] < needed:
                credits[row] = max(needed / _CATCH_UP_RECORDS, 1.0)


@lean
def _merge(keys: Ints, counts: Floats, added: Ints, new_keys: Ints, new_counts: Floats) -> int:
    """Merges the `added` keys with those that are not yet forgotten. Returns how many there are."""
    size = old = 0
    for place in range(len(added) + 1):
        while old < len(keys) and (place == len(added) or keys[old] < added[place]):
            if counts[old, _ALL] >= _FORGOTTEN_FLOWS:
                new_keys[size] = keys[old]
                for direction in range(3):
                    new_counts[size, direction] = counts[old, direction]
                size += 1
            old += 1
        if place < len(added):
            new_keys[size] = added[place]
            size += 1
    return size


@lean
def _count(points: Floats32, services: Ints, weights: Floats, keys: Ints, counts: Floats, rows: Ints) -> int:
    """Counts these rows. Those whose services have no place yet move to the front; returns how many."""
    found = 0
    for row in rows:
        if weights[row] == 0:
            continue
        index, direction = _index(keys, services[row]), _direction(points, row)
        if index < 0:
            rows[found] = row
            found += 1
            continue
        counts[index, _ALL] += 1
        if direction != _ALL:
            counts[index, direction] += weights[row]
    return found
