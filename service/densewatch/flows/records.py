"""Decoded records: what feeds produce and the pipeline consumes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints, joined_rows
from densewatch.flows.schema import FLOW

MOST_PARTITIONS = 1000  # in a topic: the last three digits of a cluster id are its partition


class Rejection(NamedTuple):
    offset: int
    reason: str  # from a small fixed set, so that it can label a metric
    detail: str  # the field and value at fault, shortened
    raw: bytes
    records: int = 1  # the last of a message's many rejections stands for the rest too


@dataclass(slots=True)
class Batch:
    """Consecutive records of one stream. A message may hold several records, which share its offset."""

    records: Array  # FLOW rows, or a C-ordered float64 matrix of finite vectors
    offsets: Ints
    columns: tuple[str, ...] = ()  # the names of a vector's features
    vector_times: Floats | None = None  # epoch seconds, where vectors have a time column
    skipped: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    unused_time_column: str | None = (
        None  # a field of vectors that looks like their time, but is not taken for it
    )

    def __len__(self) -> int:
        return len(self.records)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(len(rejection.raw) for rejection in self.rejections)

    @property
    def rejected(self) -> int:
        return sum(rejection.records for rejection in self.rejections)

    @property
    def holds_flows(self) -> bool:
        return self.records.dtype == FLOW

    def end_times(self) -> Floats | None:
        """When each record ended, NaN where it does not say; None for untimed vectors."""
        if not self.holds_flows:
            return self.vector_times
        ends: Floats = self.records["time"] + np.fmax(self.records["duration"], 0.0)
        return ends


def clock_times(flows: Array) -> Floats:
    """What a clock goes by: when the collector received each flow, or else when it ended."""
    return np.where(flows["received"] > 0, flows["received"], flows["time"] + np.fmax(flows["duration"], 0.0))


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    filled = [batch for batch in batches if len(batch)] or [batches[-1] if batches else no_records()]
    times = [batch.vector_times for batch in filled if batch.vector_times is not None]
    return Batch(
        joined_rows(*(batch.records for batch in filled)),
        np.concatenate([batch.offsets for batch in filled]),
        filled[0].columns,
        np.concatenate(times) if times else None,
        sum(batch.skipped for batch in batches),
        [rejection for batch in batches for rejection in batch.rejections],
        filled[0].unused_time_column,
    )


def no_records(skipped: int = 0, rejections: Sequence[Rejection] = ()) -> Batch:
    return Batch(np.empty(0, FLOW), np.empty(0, np.int64), skipped=skipped, rejections=list(rejections))
