"""Flows as points in fixed units, seen from the client's side whichever way the record was written.

One unit is a difference that an operator would notice, such as four times the bytes. Nothing is fitted, so
the points of all partitions share one space.
"""

import math

import numpy as np

from densewatch.arrays import Array, Floats
from densewatch.flows.schema import ABSENT, CONTINUED, DENIED, NO_LONE_ACK
from densewatch.jit import lean, lean_step, portable

FLOW_FEATURES = (
    "udp",
    "other_protocol",
    "service_port",
    "bytes_sent",
    "bytes_returned",
    "packets",
    "duration",
    "unanswered",
    "service_scatter",
)
IS_UDP, IS_OTHER, PORT, SENT, RETURNED, PACKETS, DURATION, UNANSWERED, SCATTER = range(len(FLOW_FEATURES))

TCP, UDP = 6, 17
_PROTOCOL_NAMES = {ABSENT: "ip", 1: "icmp", TCP: "tcp", UDP: "udp", 47: "gre", 50: "esp", 58: "icmpv6"}
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
_CONTROL_BITS = 63  # the flags without those of ECN
_LARGEST_SYN = 80  # bytes, with options, over IPv6
FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT = 1_024, 32_768
BRIEF_PACKETS = 4  # a probe, its retries and a reset
MISSING = -1.0  # where a quantity that the record lacks lies on its axis: apart from zero
PROTOCOL_STEP, UNANSWERED_STEP = 3.0, 1.5

# A quantity q lies at units * log2(1 + q / floor), so differences well below the floor do not count.
SIZE_SCALE, PACKET_SCALE, DURATION_SCALE, PORT_SCALE = (0.5, 16.0), (0.5, 1.0), (0.3, 0.1), (0.5, 1.0)


def flow_features(flows: Array) -> Floats:
    features = np.empty((len(flows), len(FLOW_FEATURES)))
    _fill_features(np.ascontiguousarray(flows), features)
    return features


def service_name(protocol: int, port: int) -> str:
    """Such as "tcp/443", or "icmp" where there is no port."""
    name = _PROTOCOL_NAMES.get(protocol, f"protocol {protocol}")
    return f"{name}/{port}" if port else name


def quantity(position: float, scale: tuple[float, float]) -> float:
    """The inverse of `position`."""
    units, floor = scale
    return float(floor * (2 ** (position / units) - 1))


@lean_step
def position(amount: float, scale: tuple[float, float]) -> float:
    if not amount >= 0:
        return MISSING
    return scale[0] * math.log2(1.0 + min(amount, 1e18) / scale[1])


@portable
def is_reply(flow: np.void) -> bool:
    """Whether the record's source is the server."""
    source, destination, flags = flow["src_port"], flow["dst_port"], flow["tcp_flags"]
    if source <= 0 or destination <= 0 or (flow["proto"] != TCP and flow["proto"] != UDP):
        return False
    one_way = flow["rev_packets"] == ABSENT and flow["rev_bytes"] == ABSENT
    if flow["proto"] == TCP and flags > 0 and flags & SYN:
        if not flags & ACK or flow["rev_packets"] > 0 or flow["rev_bytes"] > 0:
            return False
        if one_way and (
            flow["packets"] == 1 or flow["traits"] & NO_LONE_ACK
        ):  # both flags were in one packet
            return True
    if source < FIRST_REGISTERED_PORT:
        return bool(destination >= FIRST_REGISTERED_PORT)
    if one_way and flow["proto"] == TCP and flow["packets"] <= 2 and flow["sampling_rate"] <= 1:
        # A probe or a refusal.
        return bool(
            destination >= FIRST_EPHEMERAL_PORT and (source < FIRST_EPHEMERAL_PORT or flags == RST | ACK)
        )
    if one_way:
        return bool(source < min(destination, FIRST_EPHEMERAL_PORT))
    # A two-way producer saw who spoke first, unless it joined a long conversation midway.
    return bool(source < FIRST_EPHEMERAL_PORT <= destination and flow["rev_packets"] > BRIEF_PACKETS)


@portable
def service_port(flow: np.void, reply: bool) -> int:
    """The server's port, or 0 where the protocol has none (ICMP producers put types and codes there)."""
    if flow["proto"] != TCP and flow["proto"] != UDP and flow["proto"] != ABSENT:
        return 0
    return max(int(flow["src_port"] if reply else flow["dst_port"]), 0)


@lean_step
def _unanswered(flow: np.void, reply: bool) -> float:
    """1 if the other side stayed silent, 0 if it spoke, and a half if the record cannot tell."""
    flags, sampled = flow["tcp_flags"] if flow["proto"] == TCP else ABSENT, flow["sampling_rate"] > 1
    if flow["traits"] & DENIED:
        return 1.0
    if flow["rev_packets"] > 0 or flow["rev_bytes"] > 0 or flow["traits"] & CONTINUED:
        return 0.0
    if (flow["rev_packets"] == 0 or flow["rev_bytes"] == 0) and not sampled:
        return 1.0
    if reply or (flow["proto"] == TCP and flow["packets"] > BRIEF_PACKETS):
        return 0.0
    if flow["traits"] & NO_LONE_ACK and (flags == 0 or flow["bytes"] > _LARGEST_SYN * flow["packets"] > 0):
        return 0.0
    if flags <= 0:
        return 0.5
    if flags & _CONTROL_BITS != SYN:
        return 0.0
    # What followed the SYN may not have been sampled, or may have been a bare ACK.
    return 0.5 if sampled or (flow["traits"] & NO_LONE_ACK and flow["packets"] != 1) else 1.0


@lean
def _fill_features(flows: Array, features: Floats) -> None:
    for row in range(len(flows)):
        flow = flows[row]
        reply = is_reply(flow)
        port = min(service_port(flow, reply), FIRST_EPHEMERAL_PORT)
        forward = position(float(flow["bytes"]), SIZE_SCALE)
        backward = position(float(flow["rev_bytes"]), SIZE_SCALE)
        packets = flow["rev_packets"] if reply and flow["rev_packets"] > 0 else flow["packets"]
        features[row, IS_UDP] = PROTOCOL_STEP * (flow["proto"] == UDP)
        features[row, IS_OTHER] = PROTOCOL_STEP * (flow["proto"] != UDP and flow["proto"] != TCP)
        features[row, PORT] = position(float(port), PORT_SCALE)
        features[row, SENT] = backward if reply else forward
        features[row, RETURNED] = forward if reply else backward
        features[row, PACKETS] = position(float(packets), PACKET_SCALE)
        features[row, DURATION] = position(flow["duration"], DURATION_SCALE)
        features[row, UNANSWERED] = UNANSWERED_STEP * _unanswered(flow, reply)
        # Neighbouring ports are unrelated services. Multiples of the golden ratio set them far apart.
        features[row, SCATTER] = 4.0 * (port * 0.6180339887498949 % 1.0)
