"""Decoded records: what feeds produce and the pipeline consumes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints
from densewatch.flows.schema import FLOW

MOST_PARTITIONS = 1000  # in a topic: the last three digits of a cluster id are its partition


class Rejection(NamedTuple):
    offset: int
    reason: str  # from a small fixed set, so that it can label a metric
    detail: str  # the field and value at fault, shortened
    raw: bytes


@dataclass(slots=True)
class Batch:
    """Consecutive records of one stream. A message may hold several records, which share its offset."""

    records: Array  # FLOW rows, or a C-ordered float64 matrix of finite vectors
    offsets: Ints
    columns: tuple[str, ...] = ()  # the names of a vector's features
    vector_times: Floats | None = None  # epoch seconds, where vectors have a time column
    skipped: int = 0
    rejections: list[Rejection] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def holds_flows(self) -> bool:
        return self.records.dtype == FLOW

    def end_times(self) -> Floats | None:
        """When each record ended, NaN where it does not say; None for untimed vectors."""
        if not self.holds_flows:
            return self.vector_times
        ends: Floats = self.records["time"] + np.fmax(self.records["duration"], 0.0)
        return ends
