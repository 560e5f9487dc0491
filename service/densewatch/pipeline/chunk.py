"""Records with what the pipeline made of them, gathered so that batches share the cost of counting."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints, State
from densewatch.flows.addresses import NO_ADDRESS
from densewatch.flows.features import flow_features
from densewatch.flows.hashing import VACANT, mix, slot_of
from densewatch.flows.schema import FLOW, as_flows
from densewatch.jit import lean
from densewatch.pipeline.intervals import DAY

KEPT_HIGHEST = 100
KEPT_OF_ADDRESS = 5  # to one address and from one, so that a flood or a scan leaves room for the rest
NO_OFFSET = -1  # of an outlier of which an earlier release kept the features alone
HALF_SCORE_SECONDS = 3600.0  # after this long, a record gives way to a new one of half its score
WHOLE_FLOW, _NO_FLOW = np.dtype(f"V{FLOW.itemsize}"), np.dtype("V1")


class StreamPosition(NamedTuple):
    """Where a stream has come to. Without times, `elapsed` is the record count too."""

    time: float | None
    records: int
    elapsed: float

    @property
    def moment(self) -> float:
        return self.records if self.time is None else self.time


class Chunk(NamedTuple):
    """Each column has a row for each record."""

    features: Floats
    rows: Array  # flows as plain bytes, which are copied whole instead of field by field
    offsets: Ints
    times: Floats  # when the record itself says that it ended, or NaN
    stream_times: Floats  # NaN until a record has carried a time
    elapsed: Floats  # the record count, until then
    scores: Floats
    outliers: Bools
    micro_ids: Ints

    @classmethod
    def blank(cls, size: int, width: int, *, flows: bool) -> Self:
        rows = np.zeros(size, WHOLE_FLOW if flows else _NO_FLOW)
        types = (np.int64, np.float64, np.float64, np.float64, np.float64, np.bool_, np.int64)
        others: list[Array] = [np.zeros(size, dtype) for dtype in types]
        return cls(np.zeros((size, width)), rows, *others)

    @staticmethod
    def joined(chunks: Iterable["Chunk"]) -> "Chunk":
        return Chunk._make(map(np.concatenate, zip(*chunks, strict=True)))

    @property
    def size(self) -> int:
        return len(self.offsets)

    @property
    def holds_flows(self) -> bool:
        return self.rows.dtype == WHOLE_FLOW

    @property
    def flows(self) -> Array:
        return self.rows.view(FLOW)

    def part(self, rows: slice | Ints) -> "Chunk":
        return Chunk._make(column[rows] for column in self)

    def moments(self, now: StreamPosition) -> Floats:
        """When each record is counted: at its own time, unless that is absent or more than a day out."""
        if now.time is None:
            return self.elapsed - 1
        stream_times = np.where(np.isnan(self.stream_times), now.time, self.stream_times)
        return np.where(np.abs(self.times - stream_times) < DAY, self.times, stream_times)

    def with_highest_of(self, newer: "Chunk") -> "Chunk":
        """The highest-scoring recent records of both, highest first."""
        floor = self._priorities()[-1] if self.size == KEPT_HIGHEST else -math.inf
        priorities = newer._priorities()
        if not len(rising := np.flatnonzero(priorities > floor)):
            return self
        rising = newer.varied(rising[np.argsort(-priorities[rising], kind="stable")], KEPT_HIGHEST)
        both = Chunk.joined([self, newer.part(rising)])
        return both.part(both.varied(np.argsort(-both._priorities(), kind="stable"), KEPT_HIGHEST))

    def varied(self, rows: Ints, most: int) -> Ints:
        """The first of these rows, with only a few flows to each address and from each."""
        if not self.holds_flows:
            return rows[:most]
        kept, counts = np.empty(most, np.int64), np.zeros((2, 2 * len(rows) + 1), np.int64)
        return kept[: _varied(self.flows, rows, np.full(counts.shape, VACANT), counts, kept)]

    def state(self, *, features: bool = True) -> State:
        """Those of flows need not be stored, since they follow from the flows."""
        state = self._asdict() | {"rows": self.flows if self.holds_flows else None}
        return state if features or not self.holds_flows else state | {"features": None}

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns = {name: state[name] for name in cls._fields}
        if columns["rows"] is None:
            columns["rows"] = np.zeros(len(columns["offsets"]), _NO_FLOW)
        else:
            flows = as_flows(columns["rows"])
            columns["rows"] = flows.view(WHOLE_FLOW)
            if columns["features"] is None:
                columns["features"] = flow_features(flows)
        return cls(**columns)

    def _priorities(self) -> Floats:
        # Age is counted from the start of the stream, so the order never has to be revised.
        with np.errstate(divide="ignore"):
            priorities: Floats = np.log2(self.scores) + self.elapsed / HALF_SCORE_SECONDS
        return priorities


@lean
def _varied(flows: Array, rows: Ints, addresses: Ints, counts: Ints, kept: Ints) -> int:
    found = 0
    for row in rows:
        flow, surplus = flows[row], False
        for side in range(2):
            high, low = (flow["src_hi"], flow["src_lo"]) if side else (flow["dst_hi"], flow["dst_lo"])
            if not surplus and (high != np.uint64(NO_ADDRESS) or low != np.uint64(NO_ADDRESS)):
                address = mix(mix(high, 0), low)
                slot = slot_of(addresses[side], address)
                addresses[side, slot] = address
                counts[side, slot] += 1
                surplus = counts[side, slot] > KEPT_OF_ADDRESS
        if not surplus:
            kept[found] = row
            found += 1
            if found == len(kept):
                break
    return found
