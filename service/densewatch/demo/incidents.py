"""Flow records of typical incidents, for the demo, tests and benchmarks. No packet is sent.

Each generator takes a seeded random generator and a start time, and returns two-way FLOW rows in the order
in which they end. Addresses are private or reserved for documentation and benchmarking.
"""

from collections.abc import Callable
from ipaddress import IPv4Address
from typing import Any

import numpy as np
from numpy.random import Generator

from densewatch.arrays import Array, Floats
from densewatch.flows.features import ACK, FIN, PSH, RST, SYN, TCP, UDP
from densewatch.flows.schema import ABSENT, FLOW

_COMPLETE = SYN | ACK | PSH | FIN
_CROWD, _CROWD_SIZE = "198.18.0.0", 2**17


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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        duration=refused * rng.uniform(0.0002, 0.002, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=1 + rng.permutation(min(max(size, 1_024), 65_535))[np.arange(size) % 65_535],
        bytes=44,
        rev_bytes=40 * refused,
        rev_packets=refused,
        tcp_flags=np.where(refused, SYN | RST | ACK, SYN),
    )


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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        duration=attempts - 1.0,
        src_lo=ipv4(source),
        dst_lo=ipv4("10.20.0.1") + np.arange(size),
        dst_port=port,
        bytes=60 * attempts,
        packets=attempts,
        tcp_flags=SYN,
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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        src_lo=ipv4(_CROWD) + rng.integers(_CROWD_SIZE, size=size),
        dst_lo=ipv4(target),
        src_port=rng.integers(1_024, 65_536, size),
        dst_port=port,
        bytes=rng.choice([40, 44, 60], size),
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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        duration=rng.uniform(0.01, 2.0, size),
        src_lo=ipv4(_CROWD) + rng.choice(rng.integers(_CROWD_SIZE, size=800), size),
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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        duration=rng.uniform(1.5, 4.0, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=port,
        bytes=rng.integers(1_900, 2_300, size),
        packets=rng.integers(13, 18, size),
        rev_bytes=rng.integers(2_900, 3_400, size),
        rev_packets=rng.integers(14, 20, size),
        tcp_flags=_COMPLETE,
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
    return _flows(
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
        tcp_flags=_COMPLETE,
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
    return _flows(
        rng,
        _times(rng, start, size, seconds),
        duration=rng.uniform(0.02, 0.2, size),
        src_lo=ipv4(source),
        dst_lo=ipv4(target),
        dst_port=53,
        proto=UDP,
        bytes=rng.integers(200, 290, size),
        rev_bytes=rng.integers(300, 900, size),
        rev_packets=1,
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
    return _flows(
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
        tcp_flags=_COMPLETE,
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


def merged(*parts: Array) -> Array:
    """The flows of all parts in the order in which they end, as an exporter writes them."""
    flows = np.concatenate(parts)
    return flows[np.argsort(flows["time"] + np.fmax(flows["duration"], 0), kind="stable")]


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


def _times(rng: Generator, start: float, size: int, seconds: float) -> Floats:
    return start + np.sort(rng.uniform(0, seconds, size))


def _flows(rng: Generator, times: Floats, **fields: Any) -> Array:
    flows = np.zeros(len(times), FLOW)
    defaults = {"proto": TCP, "packets": 1, "tcp_flags": ABSENT, "time": times}
    for name, values in (defaults | {"src_port": rng.integers(32_768, 61_000, len(times))} | fields).items():
        flows[name] = values
    return merged(flows)
