"""Flow records of the demo's incidents. No packet is sent.

Each generator takes a seeded random generator and a start time, and returns two-way FLOW rows in the order
in which they end. Addresses are private or reserved for documentation and benchmarking.
"""

from ipaddress import IPv4Address
from typing import Any

import numpy as np
from numpy.random import Generator

from densewatch.arrays import Array, Floats
from densewatch.flows.features import ACK, FIN, PSH, RST, SYN, TCP
from densewatch.flows.schema import ABSENT, FLOW

COMPLETE = SYN | ACK | PSH | FIN
CROWD, CROWD_SIZE = "198.18.0.0", 2**17


def ipv4(address: str) -> int:
    """The low half of an IPv4 address as FLOW stores it."""
    return 0xFFFF << 32 | int(IPv4Address(address))


def port_scan(
    rng: Generator,
    start: float,
    *,
    size: int = 700,
    seconds: float = 90.0,
    source: str = "10.0.0.5",
    target: str = "10.0.0.9",
) -> Array:
    """One host tries `size` ports of another, which refuses some and ignores the rest."""
    refused = rng.random(size) < 0.4
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        duration=refused * rng.uniform(0.0002, 0.002, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=1 + rng.permutation(min(max(size, 1_024), 65_535))[np.arange(size) % 65_535],
        bytes=44,
        rev_bytes=40 * refused,
        rev_packets=refused,
        tcp_flags=np.where(refused, SYN | RST | ACK, SYN),
    )


def forged_flood(
    rng: Generator,
    start: float,
    *,
    size: int = 20_000,
    seconds: float = 60.0,
    target: str = "10.0.0.80",
    port: int = 443,
) -> Array:
    """`size` connection attempts on one service, each from a made-up address."""
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        src_lo=ipv4(CROWD) + rng.integers(CROWD_SIZE, size=size),
        dst_lo=ipv4(target),
        src_port=rng.integers(1_024, 65_536, size),
        dst_port=port,
        bytes=rng.choice([40, 44, 60], size),
        tcp_flags=SYN,
    )


def beacon(
    rng: Generator,
    start: float,
    *,
    period: float = 60.0,
    jitter: float = 0.2,
    seconds: float = 7_200.0,
    source: str = "10.0.0.4",
    target: str = "198.51.100.66",
    port: int = 4444,
) -> Array:
    """Short calls of nearly one size, about every `period` seconds."""
    times = np.cumsum(period * (1 + rng.uniform(-jitter, jitter, int(2 * seconds / period) + 1))) - period / 2
    times = start + times[times < seconds]
    return flows_at(
        rng,
        times,
        duration=0.3,
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=port,
        bytes=rng.integers(1_100, 1_250, len(times)),
        packets=7,
        rev_bytes=rng.integers(2_500, 2_700, len(times)),
        rev_packets=6,
        tcp_flags=COMPLETE,
    )


def merged(*parts: Array) -> Array:
    """The flows of all parts in the order in which they end, as an exporter writes them."""
    flows = np.concatenate(parts)
    return flows[np.argsort(flows["time"] + np.fmax(flows["duration"], 0), kind="stable")]


def spread_times(rng: Generator, start: float, size: int, seconds: float) -> Floats:
    return start + np.sort(rng.uniform(0, seconds, size))


def flows_at(rng: Generator, times: Floats, **fields: Any) -> Array:
    flows = np.zeros(len(times), FLOW)
    defaults = {"proto": TCP, "packets": 1, "tcp_flags": ABSENT, "time": times}
    for name, values in (defaults | {"src_port": rng.integers(32_768, 61_000, len(times))} | fields).items():
        flows[name] = values
    return merged(flows)
