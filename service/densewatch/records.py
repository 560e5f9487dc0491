"""Decoded records: what feeds produce and the pipeline consumes."""

from dataclasses import dataclass, field
from ipaddress import IPv6Address
from socket import inet_ntoa
from typing import Any, NamedTuple

import numpy as np

from densewatch.arrays import Array, Floats, Ints

ABSENT = -1  # an integer field that the feed lacks; a missing time or duration is NaN

# An address is the high and low half of an IPv6 address. IPv4 is mapped into ::ffff:0:0/96.
FLOW = np.dtype(
    [
        ("time", "<f8"),
        ("duration", "<f8"),
        ("src_hi", "<u8"),
        ("src_lo", "<u8"),
        ("dst_hi", "<u8"),
        ("dst_lo", "<u8"),
        ("bytes", "<i8"),
        ("packets", "<i8"),
        ("rev_bytes", "<i8"),
        ("rev_packets", "<i8"),
        ("src_port", "<i4"),
        ("dst_port", "<i4"),
        ("proto", "<i4"),
        ("tcp_flags", "<i4"),
    ]
)
NO_ADDRESS = 2**64 - 1  # in both halves; all zeros is the real address ::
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


def address_text(high: int, low: int) -> str | None:
    if high == low == NO_ADDRESS:
        return None
    if high == 0 and int(low) >> 32 == 0xFFFF:
        return inet_ntoa(int(low).to_bytes(8)[4:])
    return str(IPv6Address(int(high) << 64 | int(low)))


def native_flow(flow: np.void) -> dict[str, Any]:
    """One FLOW row in the native JSON layout, with None for what the feed lacks."""
    row = dict(zip(FLOW.names or (), flow.item(), strict=True))
    times = {name: None if row[name] != row[name] else row[name] for name in ("time", "duration")}
    addresses = {
        f"{side}_addr": address_text(row[f"{side}_hi"], row[f"{side}_lo"]) for side in ("src", "dst")
    }
    names = ("src_port", "dst_port", "proto", "bytes", "packets", "rev_bytes", "rev_packets", "tcp_flags")
    return times | addresses | {name: None if row[name] == ABSENT else row[name] for name in names}
