"""Connections that are reported more than once, so that each byte is counted once.

A final report holds the totals, so the reports before it are passed over. That stays true when they are
spread over partitions. They are remembered all the same: counters that fall show a sensor that reports
increments, and the end of the input may find a connection still open.
"""

from collections import OrderedDict
from typing import NamedTuple

import msgspec
import numpy as np

from densewatch.arrays import Array, Bools, Floats, State
from densewatch.feeds.schema import FINAL, OPENING, RUNNING_TOTAL, UPDATE
from densewatch.flows.hashing import row_hashes
from densewatch.flows.schema import ABSENT, CONTINUED, FLOW, LARGEST_COUNT, as_flows

COUNTERS = ["bytes", "packets", "rev_bytes", "rev_packets"]
_IDENTITY = ("src_hi", "src_lo", "dst_hi", "dst_lo", "src_port", "dst_port", "proto")
_MOST_SENSORS = 1024


class Reports(NamedTuple):
    """What each record is as a report of a connection."""

    kinds: Floats  # NaN for a flow that stands alone
    connections: Floats
    sensors: Floats


class _Connection(msgspec.Struct, array_like=True):
    total: list[int]  # what is not yet counted, if the reports are what their kind says
    summed: list[int]  # the same, if each is an increment
    end: float
    kind: int = 0  # of the latest report
    counted: bool = False  # some of it has been given out as a flow

    @property
    def closed(self) -> bool:
        return self.kind == FINAL


class Connections:
    """Past `most` connections the longest silent is forgotten, and its final report still counts."""

    def __init__(self, most: int = 2048) -> None:
        self._most = most
        self._known: OrderedDict[int, tuple[_Connection, bytes]] = OrderedDict()  # with the latest report
        self._incremental: set[int] = set()  # sensors

    def __len__(self) -> int:
        return len(self._known)

    def count_once(self, flows: Array, reports: Reports) -> Bools:
        """Which of the flows to keep. Their counters and times become those of what they add."""
        kept: Bools = ~((reports.kinds == OPENING) & (flows["bytes"] <= 0))
        rows = np.flatnonzero(kept & (reports.kinds > 0))
        if not (self._known or self._incremental or (reports.kinds[rows] != FINAL).any()):
            return kept
        some = flows[rows]
        sensors = row_hashes(reports.sensors[rows], some["exporter_hi"], some["exporter_lo"])
        keys = row_hashes(sensors, reports.connections[rows], *(some[name] for name in _IDENTITY))
        columns = rows, reports.kinds[rows], keys, sensors, some[COUNTERS]
        for row, kind, key, sensor, counts in zip(*(column.tolist() for column in columns), strict=True):
            if kind != FINAL or key in self._known or sensor in self._incremental:
                kept[row] = self._report(flows[row], int(kind), key, sensor, list(counts))
        return kept

    def unfinished(self) -> Array:
        """At the end of the input: a flow for each connection that has had no final report."""
        still_open = [pair for pair in self._known.values() if not pair[0].closed and max(pair[0].total) > 0]
        flows = _flows([report for _, report in still_open])
        flows[COUNTERS] = [tuple(connection.total) for connection, _ in still_open] or flows[COUNTERS]
        self._known.clear()
        return flows

    def state(self) -> State:
        return {
            "keys": list(self._known),
            "connections": [msgspec.to_builtins(connection) for connection, _ in self._known.values()],
            "reports": _flows([report for _, report in self._known.values()]),
            "incremental": sorted(self._incremental),
        }

    def restore(self, state: State) -> None:
        connections = msgspec.convert(state["connections"], list[_Connection])
        reports = (report.tobytes() for report in as_flows(state["reports"]))
        self._known = OrderedDict(zip(state["keys"], zip(connections, reports, strict=True), strict=True))
        self._incremental = set(state["incremental"])

    def _report(self, flow: np.void, kind: int, key: int, sensor: int, counts: list[int]) -> bool:
        end = float(flow["time"] + np.fmax(flow["duration"], 0))
        known, _ = self._known.get(key, (None, None))
        before = known or _Connection([ABSENT] * len(COUNTERS), [ABSENT] * len(COUNTERS), end)
        fell = kind != UPDATE and not before.closed and end >= before.end and counts[0] < before.total[0]
        # Only a sensor of increments opens a connection with bytes, or lets a running total fall.
        if kind == OPENING or (fell and before.kind == RUNNING_TOTAL):
            self._incremental |= {sensor} if len(self._incremental) < _MOST_SENSORS else set()
        elif before.kind == RUNNING_TOTAL and kind == FINAL and end == before.end and counts[0] > 0:
            # No packet came after the last report, so these are totals: the sensor has been set anew.
            self._incremental.discard(sensor)
            if before.counted:
                del self._known[key]
                return False

        summed = list(map(_sum, before.summed, counts))
        after = _Connection(summed if kind == UPDATE else counts, summed, end, kind, before.counted)
        keep = kind == FINAL
        if fell or sensor in self._incremental:
            keep = max(summed) > 0
            for name, count in zip(COUNTERS, summed, strict=True):
                flow[name] = count
            if before.counted and before.end <= end:
                flow["time"], flow["duration"] = before.end, end - before.end
                flow["traits"] |= CONTINUED
            after.total = after.summed = [min(count, 0) for count in summed]
            after.counted |= keep
        elif kind != FINAL and (before.closed or (kind == RUNNING_TOTAL and end < before.end)):
            return False  # it was overtaken on its way
        self._known[key] = after, flow.tobytes()
        self._known.move_to_end(key)
        if len(self._known) > self._most:
            self._known.popitem(last=False)
        return keep


def _sum(one: int, other: int) -> int:
    return max(one, other) if ABSENT in (one, other) else min(one + other, int(LARGEST_COUNT))


def _flows(rows: list[bytes]) -> Array:
    return np.frombuffer(bytearray().join(rows), FLOW)
