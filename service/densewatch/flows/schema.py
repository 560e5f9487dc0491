"""The fields of a flow."""

from typing import Any

import numpy as np

from densewatch.flows.addresses import address_text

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


def native_flow(flow: np.void) -> dict[str, Any]:
    """One FLOW row in the native JSON layout, with None for what the feed lacks."""
    row = dict(zip(FLOW.names or (), flow.item(), strict=True))
    times = {name: None if row[name] != row[name] else row[name] for name in ("time", "duration")}
    addresses = {
        f"{side}_addr": address_text(row[f"{side}_hi"], row[f"{side}_lo"]) for side in ("src", "dst")
    }
    names = ("src_port", "dst_port", "proto", "bytes", "packets", "rev_bytes", "rev_packets", "tcp_flags")
    return times | addresses | {name: None if row[name] == ABSENT else row[name] for name in names}
