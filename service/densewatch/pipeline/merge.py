"""Merges a topic's partitions into one stream of flows. The result is a function of the internal log alone.

Nothing is let through until every partition's next entry is known, and then the flow with the earliest time
goes first. A marker stands in for a partition that had nothing more to send. It lets through what the others
wrote before it, whatever their dates, and gives way to what they wrote after it. So a partition whose clock
is far ahead is held back only until the others have caught up with their input.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Bools, Floats, Ints, State, joined_rows, whole_rows
from densewatch.clock import LONGEST_GAP, stream_clock
from densewatch.flows.records import clock_times
from densewatch.flows.schema import FLOW
from densewatch.hosts.arrivals import Arrivals
from densewatch.jit import lean, lean_step
from densewatch.pipeline.blocks import Block, FlowPlace
from densewatch.versions import Format

QUIET_SECONDS = 60  # how far stream time follows the wall clock when the whole topic is quiet
# A partition's clock believes 16 stray dates in a row, and takes about 250 flows to come back from them.
_NEAR_ROWS, _FAR_ROWS, _JUMP_SECONDS = 16, 1024, 60.0
_ROUND_ROWS, _HELD_ROWS, _MARKER_ROWS = 1 << 15, 1 << 19, 64
_IDLE_STEP_SECONDS = 600
_SET_BACK_SECONDS = 60.0
_MARKER_TIME = np.array([math.inf])
_FORMAT = Format("merge")


class _Entry(NamedTuple):
    block: Block
    times: Floats  # each flow's own
    position: int  # in the internal log


class _Queue:
    """A partition's entries that wait, and how far it has been merged."""

    def __init__(
        self, position: int = 0, offset: int = 0, taken: FlowPlace = (0, -1, 0), furthest: float = 0.0
    ) -> None:
        self.position, self.offset = position, offset  # the next of the internal log, and of the source
        self.taken = self.added = taken
        self.furthest = furthest  # the latest believable stream time
        self.entries = deque[_Entry]()
        self.rows = 0

    def add(self, block: Block, position: int) -> None:
        if len(block):
            if (fresh := block.after(self.added)) is None:
                return
            block, self.added = fresh, fresh.place_of(len(fresh) - 1)
        if self.entries and block.written < self.entries[-1].block.written - _SET_BACK_SECONDS:
            for entry in self.entries:  # a writer's clock was wrong, and would hold up the merge until then
                entry.block.written = min(entry.block.written, block.written)
        self.entries.append(_Entry(block, clock_times(block.flows) if len(block) else _MARKER_TIME, position))
        self.rows += len(block) or _MARKER_ROWS

    def front(self, enough: int) -> list[_Entry]:
        entries, rows = [], 0
        for entry in self.entries:
            entries.append(entry)
            if (rows := rows + len(entry.times)) > enough:
                break
        return entries

    def take(self, rows: int) -> list[Block]:
        """A marker counts as one row."""
        taken = []
        while rows:
            block, times, position = self.entries.popleft()
            if rows < len(block):
                self.entries.appendleft(_Entry(block.rows(rows, len(block)), times[rows:], position))
                block, self.position = block.rows(0, rows), position
            else:
                self.position = position + 1
            rows, self.rows = rows - (len(block) or 1), self.rows - (len(block) or _MARKER_ROWS)
            self.offset = block.end
            if len(block):
                taken.append(block)
        if taken:
            self.taken = taken[-1].place_of(len(taken[-1]) - 1)
        return taken


class _Rows(NamedTuple):
    """The front of every queue, one after the other. A marker is a row whose time is infinite."""

    times: Floats
    stream_times: Floats
    written: Floats
    heads: Ints  # this and the rest are for each partition
    stops: Ints  # the first row that may not be taken in this round
    ends: Ints
    steady: Ints  # between the head and this row, no marker comes and the clock does not fall
    furthest: Floats


class Merge:
    def __init__(self) -> None:
        self._queues: dict[int, _Queue] = {0: _Queue()}
        self.partitions = 1  # the others join when an entry that knows of them comes up
        self.steps = 0  # rises whenever there is something new to save
        self.written: float | None = None  # the wall-clock time of the latest entry that was merged
        self._clock = stream_clock()
        self._flow_written, self._quiet = 0.0, 0

    def add(self, partition: int, block: Block, position: int = 0) -> None:
        """The partition's next entry. Flows that came before, in blocks of any size, are dropped."""
        self._queue(partition).add(block, position)

    def take(self) -> list[Arrivals | float]:
        """Some of what can be let through: flows, and times that pass without any. Empty if it must wait."""
        steps: list[Arrivals | float] = []
        while not steps and not self.awaited():
            queues = [self._queues[partition] for partition in range(self.partitions)]
            if (count := max(queue.entries[0].block.partitions for queue in queues)) > self.partitions:
                self.partitions = count
            elif not self._take_round(queues, steps):
                break
        return steps

    def awaited(self) -> list[int]:
        """The partitions of which nothing is at hand."""
        return [partition for partition in range(self.partitions) if not self._queue(partition).entries]

    def holds_flows(self) -> bool:
        return any(queue.added > queue.taken for queue in self._queues.values())

    def fullness(self, partition: int) -> float:
        """Above 1, a partition should be paused. It may be needed again once this is 0.5 or less."""
        return self._queue(partition).rows / max(4 * _FAR_ROWS, _HELD_ROWS / self.partitions)

    def position(self, partition: int) -> int:
        """Where a merge that is restored from `state` must go on reading the internal log."""
        return self._queue(partition).position

    def offsets(self) -> list[int]:
        """How far each source partition has been merged."""
        return [self._queue(partition).offset for partition in range(self.partitions)]

    def rewind(self) -> None:
        """For an internal log that has begun again."""
        for queue in self._queues.values():
            queue.position = 0

    def state(self) -> State:
        queues = [self._queue(partition) for partition in range(self.partitions)]
        names = "position", "offset", "taken", "furthest"
        return _FORMAT.stamp(
            {
                "queues": [{name: getattr(queue, name) for name in names} for queue in queues],
                "steps": self.steps,
                "written": self.written,
                "clock": self._clock.state(),
                "flow_written": self._flow_written,
                "quiet": self._quiet,
            }
        )

    def restore(self, state: State) -> None:
        state = _FORMAT.upgrade(state)
        self._queues = {
            partition: _Queue(queue["position"], queue["offset"], tuple(queue["taken"]), queue["furthest"])
            for partition, queue in enumerate(state["queues"])
        }
        self.partitions, self.steps, self.written = len(self._queues), state["steps"], state["written"]
        self._flow_written, self._quiet = state["flow_written"], state["quiet"]
        self._clock.restore(state["clock"])

    def _queue(self, partition: int) -> _Queue:
        return self._queues.get(partition) or self._queues.setdefault(partition, _Queue())

    def _take_round(self, queues: list[_Queue], steps: list[Arrivals | float]) -> bool:
        rows = self._rows(queues)
        starts, order = rows.heads.copy(), np.empty(len(rows.times), np.int64)
        order = order[: _merge(rows, np.empty(len(queues)), np.empty(len(queues)), order)]
        if not (counts := rows.heads - starts).any():
            return False
        blocks, sources, is_taken = [], [], np.zeros(len(rows.times), np.bool_)
        for partition in np.flatnonzero(counts).tolist():
            taken = queues[partition].take(int(counts[partition]))
            blocks += taken
            sources += [partition] * len(taken)
            queues[partition].furthest = float(rows.furthest[partition])
            is_taken[starts[partition] : rows.heads[partition]] = True
        is_flow: Bools = rows.times != math.inf
        ranks = np.cumsum(is_taken & is_flow) - 1  # of each row among the flows of `blocks`
        if blocks:
            flows = whole_rows(joined_rows(*(block.flows for block in blocks)))
            offsets = np.concatenate([block.offsets for block in blocks])
            partitions = np.repeat(sources, [len(block) for block in blocks])
        start = 0
        for stop in [*np.flatnonzero(~is_flow[order]).tolist(), len(order)]:
            if start < stop:
                run = order[start:stop]
                chosen, stream_times = ranks[run], self._clock.advance(rows.times[run]).calendar
                steps.append(
                    Arrivals(flows.take(chosen).view(FLOW), stream_times, partitions[chosen], offsets[chosen])
                )
                self.steps += len(run)
                self.written = self._flow_written = float(rows.written[run[-1]])
                self._quiet = 0
            if stop < len(order):
                steps += self._pass_time(float(rows.written[order[stop]]))
            start = stop + 1
        return True

    def _rows(self, queues: list[_Queue]) -> _Rows:
        entries, bounds, row = list[_Entry](), [], 0
        share = max(_ROUND_ROWS // len(queues), 2 * _FAR_ROWS)  # so that a round fits the processor's cache
        for queue in queues:
            head, stop = row, None
            for entry in queue.front(share):
                if stop is None and entry.block.partitions > self.partitions:
                    stop = row
                entries.append(entry)
                row += len(entry.times)
            bounds.append((head, row if stop is None else stop, row))
        heads, stops, ends = np.array(bounds, np.int64).T.copy()
        return _Rows(
            np.concatenate([entry.times for entry in entries]),
            np.concatenate([block.stream_times if len(block) else times for block, times, _ in entries]),
            np.repeat(
                [float(entry.block.written) for entry in entries], [len(entry.times) for entry in entries]
            ),
            heads,
            stops,
            ends,
            heads.copy(),
            np.array([queue.furthest for queue in queues]),
        )

    def _pass_time(self, written: float) -> list[float]:
        """Every partition was quiet until then."""
        before, quiet = self._quiet, int(written - self._flow_written)
        self.written, self._quiet = written, max(before, quiet)
        passes = min(quiet, QUIET_SECONDS) > before and not math.isnan(self._clock.calendar)
        # The place in the log is worth saving now and then, even if nothing else is.
        self.steps += passes or quiet // _IDLE_STEP_SECONDS > before // _IDLE_STEP_SECONDS
        return [self._clock.latest() + min(quiet, QUIET_SECONDS)] if passes else []


@lean_step
def _key(rows: _Rows, partition: int) -> tuple[float, float]:
    """When a partition's next row is due, or NaN if that is not known yet; and its `furthest` once taken."""
    times, stream_times, head, end = (
        rows.times,
        rows.stream_times,
        rows.heads[partition],
        rows.ends[partition],
    )
    furthest = rows.furthest[partition]
    if head == rows.stops[partition]:
        return math.nan, furthest
    if times[head] == math.inf:
        return math.inf, furthest
    # In a sparse partition the clock lags far behind the flows, and their own times are the better guide.
    key = math.inf
    for row in range(head, head + _NEAR_ROWS):
        if row == end:
            return math.nan, furthest
        if times[row] == math.inf:
            break
        key = times[row] if times[row] < key else key
    clock = stream_times[head] if stream_times[head] > 0 else 0.0
    key = key if clock < key < math.inf else clock
    if key > furthest + _JUMP_SECONDS:
        # In a sparse stream most rows are jumps, so the rows ahead are not searched again for each.
        rows.steady[partition] = max(rows.steady[partition], head + 1)
        for row in range(rows.steady[partition], head + _FAR_ROWS):
            if row == end:
                return math.nan, furthest
            if times[row] == math.inf:
                break
            falls = stream_times[row] < stream_times[row - 1]
            if falls and stream_times[row] < key - LONGEST_GAP and furthest:
                return furthest, furthest  # the clock comes back, so these dates are strays
            rows.steady[partition] += rows.steady[partition] == row and not falls
    return key, max(furthest, clock)


@lean
def _merge(rows: _Rows, keys: Floats, furthest: Floats, order: Ints) -> int:
    """Moves `heads` on, and fills `order` with the flows taken and the markers at which all were quiet."""
    heads, written, count = rows.heads, rows.written, 0
    stale = range(len(heads))
    while True:
        for partition in stale:
            keys[partition], furthest[partition] = _key(rows, partition)
            if math.isnan(keys[partition]):
                return count
        flow, marker, oldest = -1, -1, math.inf
        for partition in range(len(heads)):
            if keys[partition] < math.inf:
                oldest = min(oldest, written[heads[partition]])
                flow = partition if flow < 0 or keys[partition] < keys[flow] else flow
            elif marker < 0 or written[heads[partition]] < written[heads[marker]]:
                marker = partition
        chosen = marker if marker >= 0 and written[heads[marker]] < oldest else flow
        if chosen == flow or flow < 0:
            order[count] = heads[chosen]
            count += 1
        heads[chosen] += 1
        rows.furthest[chosen] = furthest[chosen]
        stale = range(chosen, chosen + 1)
