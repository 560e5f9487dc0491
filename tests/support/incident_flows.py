"""More incidents in the manner of the demo's, and their one-way form."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from densewatch.arrays import Array
from densewatch.demo.incidents import (
    COMPLETE,
    CROWD,
    CROWD_SIZE,
    flows_at,
    forged_flood,
    ipv4,
    port_scan,
    spread_times,
)
from densewatch.flows.features import ACK, RST, SYN, UDP
from densewatch.flows.schema import ABSENT


def host_sweep(
    rng: Generator,
    start: float,
    *,
    size: int = 250,
    seconds: float = 3_600.0,
    source: str = "10.0.0.6",
    port: int = 445,
) -> Array:
    """One host slowly tries one port on `size` others."""
    attempts = rng.integers(1, 3, size)
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        duration=attempts - 1.0,
        src_lo=ipv4(source),
        dst_lo=ipv4("10.20.0.1") + np.arange(size),
        dst_port=port,
        bytes=60 * attempts,
        packets=attempts,
        tcp_flags=SYN,
    )


def reflection(
    rng: Generator,
    start: float,
    *,
    size: int = 5_000,
    seconds: float = 60.0,
    target: str = "10.0.0.81",
    port: int = 123,
) -> Array:
    """Hundreds of servers send large replies to a host that asked for none."""
    packets = rng.integers(5, 100, size)
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        duration=rng.uniform(0.01, 2.0, size),
        src_lo=ipv4(CROWD) + rng.choice(rng.integers(CROWD_SIZE, size=800), size),
        dst_lo=ipv4(target),
        src_port=port,
        dst_port=rng.integers(1_024, 65_536, size),
        proto=UDP,
        bytes=468 * packets,
        packets=packets,
    )


def password_guessing(
    rng: Generator,
    start: float,
    *,
    size: int = 300,
    seconds: float = 300.0,
    source: str = "203.0.113.7",
    target: str = "10.0.0.22",
    port: int = 22,
) -> Array:
    """`size` short, nearly identical logins."""
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        duration=rng.uniform(1.5, 4.0, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=port,
        bytes=rng.integers(1_900, 2_300, size),
        packets=rng.integers(13, 18, size),
        rev_bytes=rng.integers(2_900, 3_400, size),
        rev_packets=rng.integers(14, 20, size),
        tcp_flags=COMPLETE,
    )


def huge_upload(
    rng: Generator,
    start: float,
    *,
    size: int = 2_000_000_000,
    seconds: float = 120.0,
    source: str = "10.0.0.7",
    target: str = "198.51.100.44",
) -> Array:
    """A single flow that sends `size` bytes."""
    packets = size // 1_450 + 1
    return flows_at(
        rng,
        np.array([start]),
        duration=seconds,
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=443,
        bytes=size,
        packets=packets,
        rev_bytes=52 * (packets // 2),
        rev_packets=packets // 2,
        tcp_flags=COMPLETE,
    )


def dns_tunnel(
    rng: Generator,
    start: float,
    *,
    size: int = 1_500,
    seconds: float = 300.0,
    source: str = "10.0.0.8",
    target: str = "10.0.0.53",
) -> Array:
    """`size` long queries with long answers."""
    return flows_at(
        rng,
        spread_times(rng, start, size, seconds),
        duration=rng.uniform(0.02, 0.2, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=53,
        proto=UDP,
        bytes=rng.integers(200, 290, size),
        rev_bytes=rng.integers(300, 900, size),
        rev_packets=1,
    )


INCIDENTS: dict[str, Callable[..., Array]] = {
    "port scan": port_scan,
    "slow host sweep": host_sweep,
    "forged-source flood": forged_flood,
    "reflection": reflection,
    "password guessing": password_guessing,
    "huge upload": huge_upload,
    "DNS tunnel": dns_tunnel,
}


def split_by_direction(flows: Array) -> Array:
    """Two-way flows as NetFlow would report them: each request, and at once its reply if it had one."""
    halves = np.repeat(flows, 2)
    requests, replies = halves[0::2], halves[1::2]
    for field in ("hi", "lo", "port"):
        replies[f"src_{field}"], replies[f"dst_{field}"] = flows[f"dst_{field}"], flows[f"src_{field}"]
    replies["bytes"], replies["packets"] = flows["rev_bytes"], flows["rev_packets"]
    requests["tcp_flags"][requests["tcp_flags"] == SYN | RST | ACK] = SYN
    replies["tcp_flags"][replies["tcp_flags"] == SYN | RST | ACK] = RST | ACK
    halves["rev_bytes"] = halves["rev_packets"] = ABSENT
    return halves[np.column_stack([flows["packets"] != 0, flows["rev_packets"] > 0]).ravel()]
