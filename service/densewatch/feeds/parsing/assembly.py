"""What the roles of a record mean together: the rules that make every producer's flows alike."""

import math

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints
from densewatch.feeds.parsing.columns import Columns
from densewatch.feeds.parsing.protocols import ICMP, ICMPV6, TCP, WITH_PORTS
from densewatch.feeds.parsing.scalars import IPV4_PREFIX
from densewatch.feeds.schema import ROLES
from densewatch.flows.schema import ABSENT, FLOW, LARGEST_COUNT, LAST_TIME
from densewatch.jit import lean, lean_step

_, _, _TIME, _DURATION, _BYTES, _PACKETS, _REV_BYTES, _REV_PACKETS = range(8)
_SRC_PORT, _DST_PORT, _PROTO, _TCP_FLAGS, _END, _LOGGED, _RATE = range(8, len(ROLES))
_LIMITS = np.array(
    [1, 1, LAST_TIME, LAST_TIME, *[LARGEST_COUNT] * 4, 65535, 65535, 255, 65535, LAST_TIME, LAST_TIME, 2**32]
)


def assemble(columns: Columns, sampling: str) -> tuple[Array, Bools]:
    """FLOW rows, and for each role and row whether its value is impossible."""
    flows = np.zeros(columns.values.shape[1], FLOW)
    impossible = np.zeros(columns.values.shape, bool)
    usual_rate = float(sampling) if sampling.isdigit() else 1.0
    _assemble(columns.values, columns.addresses, usual_rate, flows, impossible)
    return flows, impossible


@lean_step
def _whole(value: float) -> int:
    return int(value) if 0 <= value <= LARGEST_COUNT else ABSENT


@lean
def _assemble(values: Floats, addresses: Ints, usual_rate: float, flows: Array, impossible: Bools) -> None:
    for row in range(len(flows)):
        flow, proto = flows[row], _whole(values[_PROTO, row])
        if proto == ICMP and not (addresses[0, row] == 0 and addresses[1, row] >> 32 == IPV4_PREFIX >> 32):
            proto = ICMP if addresses[0, row] == -1 else ICMPV6  # Zeek calls both "icmp"
        if proto != ABSENT and proto not in WITH_PORTS:
            # Producers fill these with zeros, or each in its own way with the ICMP type and code.
            for role in (_SRC_PORT, _DST_PORT):
                values[role, row] = math.nan if 0 <= values[role, row] <= 65535 else values[role, row]
        for role in range(_TIME, len(_LIMITS)):
            value = values[role, row]
            fraction = _BYTES <= role <= _TCP_FLAGS and value > np.floor(value)
            impossible[role, row] = (value < 0) | (value > _LIMITS[role]) | fraction

        start, end, duration = values[_TIME, row], values[_END, row], values[_DURATION, row]
        if math.isnan(duration) and end >= start:
            duration = np.rint((end - start) * 1e6) / 1e6
        elif math.isnan(start) or (math.isnan(duration) and end < start):
            # An end before the start comes from a router's wrapped uptime, and the end is the sound one.
            start = values[_LOGGED, row] if math.isnan(end) else end - (duration if duration > 0 else 0.0)
        flow["time"], flow["duration"] = start, duration

        flow["src_hi"], flow["src_lo"] = addresses[0, row], addresses[1, row]
        flow["dst_hi"], flow["dst_lo"] = addresses[2, row], addresses[3, row]
        flow["src_port"], flow["dst_port"] = _whole(values[_SRC_PORT, row]), _whole(values[_DST_PORT, row])
        flow["proto"] = proto
        flow["tcp_flags"] = _whole(values[_TCP_FLAGS, row]) if proto in (TCP, ABSENT) else ABSENT

        rate = values[_RATE, row] if values[_RATE, row] >= 1 else usual_rate
        for role in range(_BYTES, _REV_PACKETS + 1):
            values[role, row] *= rate
            impossible[role, row] |= values[role, row] > LARGEST_COUNT
        flow["bytes"], flow["packets"] = _whole(values[_BYTES, row]), _whole(values[_PACKETS, row])
        flow["rev_bytes"] = _whole(values[_REV_BYTES, row])
        flow["rev_packets"] = _whole(values[_REV_PACKETS, row])
