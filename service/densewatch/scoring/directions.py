"""Which directions of each service a partition has learnt, where a record holds only one.

If each request is followed by its reply, a round-robin producer gives a partition only requests, or only
replies, until one unanswered flow swaps them. The half that it has not seen is then no news.
"""

import numpy as np

from densewatch.arrays import Floats, Floats32, Ints, State
from densewatch.flows.features import MISSING, RETURNED, SENT, UNANSWERED

DIRECTED_AXES = [SENT, RETURNED, UNANSWERED]  # on the others, a request and its reply lie close together
_REQUEST, _REPLY, _BOTH = range(3)
_ENOUGH = 0.5  # of the other direction's count
_CATCH_UP_RECORDS = 500  # at most this many of a service are taken on trust, however old the baseline


class Directions:
    def __init__(self, services: int) -> None:
        self._counts = np.zeros((2, services))  # faded, of ordinary requests and replies
        self._credit = np.zeros((3, services))
        self.lopsided = False

    def credit(self, points: Floats32, services: Ints) -> Floats:
        """The weight with which each record may catch up with the other direction; 0 if it has."""
        return self._credit[_direction(points), services]

    def learn(self, points: Floats32, services: Ints, weights: Floats, fade: float) -> None:
        slots = _direction(points) * self._counts.shape[1] + services
        counts = np.bincount(slots, weights, minlength=self._credit.size).reshape(self._credit.shape)
        self._counts = self._counts * fade + counts[:_BOTH]
        self._publish()

    def state(self) -> State:
        return {"counts": self._counts}

    def restore(self, state: State) -> None:
        self._counts = state["counts"].copy()
        self._publish()

    def _publish(self) -> None:
        needed = _ENOUGH * self._counts[::-1]
        behind = self._counts < needed
        self._credit[:_BOTH] = np.maximum(needed / _CATCH_UP_RECORDS, 1.0) * behind
        self.lopsided = bool(behind.any())


def _direction(points: Floats32) -> Ints:
    no_request, no_reply = points[:, SENT] == MISSING, points[:, RETURNED] == MISSING
    return np.where(no_request == no_reply, _BOTH, np.where(no_request, _REPLY, _REQUEST))
