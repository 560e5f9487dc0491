"""What the roles of a record mean together: the rules that make every producer's flows alike."""

import math

import numpy as np

from densewatch.arrays import Array, Bools, Floats, Ints
from densewatch.feeds.parsing.columns import ADDRESSES, Columns
from densewatch.feeds.parsing.protocols import ICMP, ICMPV6, TCP, WITH_PORTS
from densewatch.feeds.schema import CLOCK_NEVER_SET, ROLES
from densewatch.flows.addresses import IPV4_MAPPED
from densewatch.flows.schema import ABSENT, FLOW, LARGEST_COUNT
from densewatch.jit import lean, lean_step

_at = list(ROLES).index
_TIME, _DURATION, _END, _LOGGED, _RECEIVED = map(_at, ("time", "duration", "end", "logged", "received"))
_BYTES, _PACKETS, _REV_BYTES, _REV_PACKETS = map(_at, ("bytes", "packets", "rev_bytes", "rev_packets"))
_SRC_PORT, _DST_PORT, _PROTO, _TCP_FLAGS = map(_at, ("src_port", "dst_port", "proto", "tcp_flags"))
_RATE, _TRAITS = map(_at, ("sampling_rate", "traits"))
_LIMITS = np.array([field.limit for field in ROLES.values()])
_WHOLE = np.array([field.kind in ("count", "code") for field in ROLES.values()])
_OPTIONAL = np.array([field.optional for field in ROLES.values()])

_UPTIME_WRAP = 2**32 / 1000  # routers count milliseconds in 32 bits, which last 49.7 days
_HOUR, _FAR, _YEAR = 3600.0, 2 * 86400.0, 365 * 86400.0


def assemble(columns: Columns, usual_rate: int, previous: float) -> tuple[Array, Bools, float]:
    """FLOW rows, for each role and row whether its value is impossible, and the next `previous`.

    That is the start of the latest flow whose times agreed.
    """
    flows = np.empty(columns.values.shape[1], FLOW)
    impossible = np.zeros(columns.values.shape, bool)
    previous = _assemble(columns.values, columns.addresses, usual_rate, previous, flows, impossible)
    return flows, impossible, previous


@lean_step
def _whole(value: float) -> int:
    return int(value) if 0 <= value <= LARGEST_COUNT else ABSENT


@lean_step
def _wrapped(seconds: float) -> bool:
    return abs(abs(seconds) - _UPTIME_WRAP) < _HOUR


@lean_step
def _own_times(
    start: float, duration: float, end: float, logged: float, received: float, previous: float
) -> tuple[float, float]:
    """The start and duration. Where start and end disagree, the one near the third time is believed."""
    third = received if not math.isnan(received) else logged if not math.isnan(logged) else previous
    if math.isnan(start):
        if duration > CLOCK_NEVER_SET:  # counted from an unset start
            return duration, math.nan
        end = received if math.isnan(end) and math.isnan(logged) else end
        return logged if math.isnan(end) else end - (duration if duration > 0 else 0.0), duration
    if math.isnan(duration):
        duration = np.rint((end - start) * 1e6) / 1e6
    end = start + duration
    if not (
        duration < 0
        or _wrapped(duration)
        or (start < CLOCK_NEVER_SET <= end)
        or (end - received > _FAR and abs(start - received) <= _FAR)
    ):
        return start, duration
    sound_start = end < CLOCK_NEVER_SET <= start or abs(start - third) <= _FAR < abs(end - third)
    return start if sound_start else end, math.nan


@lean_step
def _beside_received(start: float, duration: float, received: float) -> tuple[float, float]:
    """The start and the time received. A clock that is only off is left for the host stage to measure."""
    lag = received - start - (duration if duration > 0 else 0.0)
    if _wrapped(lag):
        return start + math.copysign(_UPTIME_WRAP, lag), received
    if lag < -_YEAR or (start < CLOCK_NEVER_SET and lag > _FAR):
        return start + lag, received
    # Days later, it is an old capture that was played to a collector.
    return start, received if lag <= _FAR else 0.0


@lean
def _assemble(
    values: Floats, addresses: Ints, usual_rate: int, previous: float, flows: Array, impossible: Bools
) -> float:
    for row in range(len(flows)):
        proto = _whole(values[_PROTO, row])
        if proto != ABSENT and proto not in WITH_PORTS:
            # Producers fill these with zeros, or each in its own way with the ICMP type and code.
            for role in (_SRC_PORT, _DST_PORT):
                values[role, row] = math.nan if 0 <= values[role, row] <= 65535 else values[role, row]
    for role in range(ADDRESSES, len(_LIMITS)):
        for row in range(len(flows)):
            value = values[role, row]
            wrong = (value < 0) | (value > _LIMITS[role]) | (_WHOLE[role] & (value > np.floor(value)))
            impossible[role, row] = wrong
            values[role, row] = math.nan if wrong & _OPTIONAL[role] else value

    for row in range(len(flows)):
        flow, proto = flows[row], _whole(values[_PROTO, row])
        received = values[_RECEIVED, row] if values[_RECEIVED, row] >= CLOCK_NEVER_SET else math.nan
        start, duration = _own_times(
            values[_TIME, row],
            values[_DURATION, row],
            values[_END, row],
            values[_LOGGED, row],
            received,
            previous,
        )
        previous = start if start + duration > 0 else previous
        flow["time"], flow["received"] = _beside_received(start, duration, received)
        flow["duration"] = duration

        flow["src_hi"], flow["src_lo"] = addresses[0, row], addresses[1, row]
        flow["dst_hi"], flow["dst_lo"] = addresses[2, row], addresses[3, row]
        exported = addresses[4, row] != -1
        flow["exporter_hi"], flow["exporter_lo"] = addresses[4, row] * exported, addresses[5, row] * exported
        if proto == ICMP and not (addresses[0, row] == 0 and addresses[1, row] >> 32 == IPV4_MAPPED >> 32):
            proto = ICMP if addresses[0, row] == -1 else ICMPV6  # Zeek calls both "icmp"
        flow["src_port"], flow["dst_port"] = _whole(values[_SRC_PORT, row]), _whole(values[_DST_PORT, row])
        flow["proto"] = proto
        flow["tcp_flags"] = _whole(values[_TCP_FLAGS, row]) if proto in (TCP, ABSENT) else ABSENT

        flow["bytes"], flow["packets"] = _whole(values[_BYTES, row]), _whole(values[_PACKETS, row])
        flow["rev_bytes"] = _whole(values[_REV_BYTES, row])
        flow["rev_packets"] = _whole(values[_REV_PACKETS, row])
        flow["sampling_rate"] = _whole(values[_RATE, row]) if values[_RATE, row] >= 1 else usual_rate
        flow["traits"] = max(_whole(values[_TRAITS, row]), 0)
    return previous
