"""The fields of a flow. The record, its limits and its native JSON all follow from one table."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from densewatch.arrays import Array
from densewatch.flows.addresses import NO_ADDRESS, address_text

ABSENT = -1  # an integer field that the feed lacks; a missing time or duration is NaN
LAST_TIME = 1e11  # in the year 5138, so that a start plus a duration is still a date
LARGEST_COUNT = 2.0**53  # beyond it a double no longer holds every whole number

# Bits of `traits`.
HISTORY = 1  # replayed to be learnt from: its alerts are listed, and nobody is notified
NO_LONE_ACK = 2  # the producer shows ACK only beside SYN, so a SYN alone may be a whole connection
CONTINUED = 4  # a further report of a connection that was reported before
DENIED = 8  # a firewall refused it, so nothing answered


class Field(NamedTuple):
    name: str
    kind: Literal["seconds", "address", "count", "code"]
    limit: float = 0
    optional: bool = False  # zero means absent too, and native JSON leaves an absent value out

    @property
    def columns(self) -> list[tuple[str, str, float]]:
        """The name, type and absent value of each column that holds it."""
        if self.kind == "address":
            side = self.name.removesuffix("_addr")
            return [(f"{side}_{half}", "<u8", 0 if self.optional else NO_ADDRESS) for half in ("hi", "lo")]
        dtype, absent = {"seconds": ("<f8", math.nan), "count": ("<i8", ABSENT), "code": ("<i4", ABSENT)}[
            self.kind
        ]
        return [(self.name, dtype, 0 if self.optional else absent)]


FIELDS = (
    Field("time", "seconds", LAST_TIME),
    Field("duration", "seconds", LAST_TIME),
    Field("src_addr", "address"),
    Field("dst_addr", "address"),
    Field("src_port", "code", 65_535),
    Field("dst_port", "code", 65_535),
    Field("proto", "code", 255),
    Field("bytes", "count", LARGEST_COUNT),
    Field("packets", "count", LARGEST_COUNT),
    Field("rev_bytes", "count", LARGEST_COUNT),
    Field("rev_packets", "count", LARGEST_COUNT),
    Field("tcp_flags", "code", 65_535),
    Field("sampling_rate", "code", 2**31 - 1, optional=True),  # the counters are of one packet in so many
    Field("exporter", "address", optional=True),
    Field("received", "seconds", LAST_TIME, optional=True),  # by the collector's clock
    Field("traits", "code", 2**31 - 1, optional=True),
)
# Widest first, so that every column is aligned with no padding.
_COLUMNS = sorted((column for field in FIELDS for column in field.columns), key=lambda c: c[1] == "<i4")
FLOW = np.dtype([(name, dtype) for name, dtype, _ in _COLUMNS])


def blank_flows(count: int) -> Array:
    """Flows in which every field is absent."""
    return np.full(count, np.array(tuple(absent for _, _, absent in _COLUMNS), FLOW))


def as_flows(stored: Array) -> Array:
    """Rows that another release stored, matched by field name. What they lack is absent."""
    if stored.dtype == FLOW:
        return stored
    flows = blank_flows(len(stored))
    for name in set(FLOW.names or ()) & set(stored.dtype.names or ()):
        flows[name] = stored[name]
    return flows


def native_flow(flow: np.void) -> dict[str, Any]:
    """One FLOW row in the native JSON layout, with None for what the feed lacks."""
    row, native = dict(zip(FLOW.names or (), flow.item(), strict=True)), {}
    for field in FIELDS:
        values = [row[name] for name, _, _ in field.columns]
        if field.optional and not any(values):
            continue
        value = address_text(*values) if field.kind == "address" else values[0]
        native[field.name] = None if value == ABSENT or value != value else value
    return native
