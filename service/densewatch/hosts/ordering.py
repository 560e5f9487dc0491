"""Puts flows in the order of their own times, so that the order does not depend on the partitioning.

A partition's clock is a median, so in a slow stream it lags behind the flows. A flow that is ahead of the
stream waits until the stream reaches it. One that is behind goes on at once, and keeps its own time.
"""

import math
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, State, joined_rows
from densewatch.flows.schema import FLOW, as_flows
from densewatch.hosts.arrivals import Arrivals
from densewatch.hosts.table import conformed
from densewatch.jit import lean, lean_step

SECONDS_PER_UNTIMED_FLOW = 0.1
UNTIMED = 1 << 30  # a trait: the stream has no times, so the flow is dated by its number
_LONGEST_WAIT, _MOST_WAITING = 3600.0, 1 << 18
_STRAY_AHEAD, _LONGEST_PAUSE, _STRAY_BEHIND = 300.0, 86_400.0, 30 * 86_400.0
_ORIGIN = np.dtype(
    [("due", "<f8"), ("arrived", "<f8"), ("serial", "<i8"), ("partition", "<i8"), ("offset", "<i8")]
)


class Ordered(NamedTuple):
    flows: Array  # a copy, in which every flow has a time and a duration
    origins: Array  # `serial` counts flows in order of arrival
    times: Floats  # the stream time at which each was let through


class Ordering:
    def __init__(self) -> None:
        self._flows, self._origins = np.zeros(0, FLOW), np.zeros(0, _ORIGIN)  # waiting, as a binary heap
        self._now = np.array([-math.inf])
        self.count = 0

    @property
    def latest(self) -> float:
        """The latest time that a flow has waited for."""
        return float(self._origins["due"].max(initial=self._now[0]))

    def add(self, arrivals: Arrivals) -> Ordered:
        origins = np.empty(len(arrivals.flows), _ORIGIN)
        origins["serial"] = np.arange(self.count, self.count + len(origins))
        origins["arrived"] = arrivals.stream_times
        origins["partition"], origins["offset"] = arrivals.partitions, arrivals.offsets
        self.count += len(origins)
        return self._release(
            joined_rows(self._flows, arrivals.flows), joined_rows(self._origins, origins), -math.inf
        )

    def advance(self, time: float) -> Ordered:
        """The stream is quiet until then, so there is nothing to wait for."""
        return self._release(self._flows, self._origins, time)

    def state(self) -> State:
        waiting = {"flows": self._flows, "origins": self._origins}
        return waiting | {"now": self._now, "count": self.count}

    def restore(self, state: State) -> None:
        self._flows, self._origins = as_flows(state["flows"]), conformed(state["origins"], _ORIGIN)
        self._now, self.count = state["now"].copy(), state["count"]

    def _release(self, flows: Array, origins: Array, until: float) -> Ordered:
        heap, order, times = np.arange(len(flows)), np.empty(len(flows), np.int64), np.empty(len(flows))
        released = _sort(flows, origins, len(self._flows), until, self._now, heap, order, times)
        waiting, order = heap[: len(flows) - released], order[:released]
        self._flows, self._origins = flows.take(waiting), origins.take(waiting)
        return Ordered(flows.take(order), origins.take(order), times[:released])


@lean_step
def _before(origins: Array, first: int, second: int) -> bool:
    one, other = origins[first], origins[second]
    return bool((one["due"], one["serial"]) < (other["due"], other["serial"]))


@lean_step
def _push(origins: Array, heap: Ints, size: int, row: int) -> None:
    while size and _before(origins, row, heap[(size - 1) // 2]):
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = row


@lean_step
def _pop(origins: Array, heap: Ints, size: int) -> int:
    """`size` is what remains."""
    first, last, place = heap[0], heap[size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _before(origins, heap[child + 1], heap[child]):
            child += 1
        if not _before(origins, heap[child], last):
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return int(first)


@lean_step
def reported(flow: np.void) -> float:
    return float(flow["received"] if flow["received"] > 0 else flow["time"] + flow["duration"])


@lean
def _sort(
    flows: Array, origins: Array, size: int, until: float, now: Floats, heap: Ints, order: Ints, times: Floats
) -> int:
    """The first `size` rows are waiting. Returns how many are let through."""
    released = 0
    for row in range(size, len(flows) + 1):
        stream, fell_back, quiet = max(until, now[0]), False, row == len(flows) and until > 0
        if row < len(flows):
            flow, origin = flows[row], origins[row]
            if math.isnan(origin["arrived"]):
                flow["traits"] |= UNTIMED * (now[0] <= origin["serial"] * SECONDS_PER_UNTIMED_FLOW)
                origin["arrived"] = max(now[0], origin["serial"] * SECONDS_PER_UNTIMED_FLOW)
            # A stream that falls far back has had its clock corrected, and what waits would wait for ever.
            fell_back = origin["arrived"] < now[0] - _LONGEST_WAIT
            now[0] = origin["arrived"] if fell_back else now[0]
            stream = max(origin["arrived"], now[0])
            flow["duration"] = flow["duration"] if flow["duration"] > 0 else 0.0
            if not flow["time"] > 0:
                flow["time"] = stream - flow["duration"]
            origin["due"] = min(max(reported(flow), stream), stream + _LONGEST_WAIT)
            _push(origins, heap, size, row)
            size += 1
        while size and (fell_back or quiet or size > _MOST_WAITING or origins[heap[0]]["due"] <= stream):
            size -= 1
            order[released] = _pop(origins, heap, size)
            flow, origin = flows[order[released]], origins[order[released]]
            now[0] = times[released] = max(now[0], min(max(reported(flow), origin["due"]), stream))
            if not -_STRAY_BEHIND < reported(flow) - now[0] < (_LONGEST_PAUSE if quiet else _STRAY_AHEAD):
                flow["time"], flow["received"] = min(origin["arrived"], stream) - flow["duration"], 0.0
            released += 1
    now[0] = max(now[0], until)
    return released
