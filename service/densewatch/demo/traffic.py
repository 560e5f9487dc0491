"""Generated office traffic, as two-way flow records between private and documentation addresses."""

from dataclasses import dataclass

import numpy as np

from densewatch.arrays import Array
from densewatch.demo.incidents import ipv4
from densewatch.flows.features import ACK, FIN, PSH, SYN, TCP, UDP
from densewatch.flows.schema import FLOW

ICMP = 1


@dataclass(frozen=True)
class TrafficSource:
    """One kind of conversation. Sizes and durations are medians of log-normal distributions."""

    share: float
    clients: tuple[str, int]  # the first address, and how many follow
    servers: tuple[str, int]
    proto: int
    port: int
    sent: tuple[int, int]  # bytes, and bytes per packet
    received: tuple[int, int]
    duration: float
    spread: float  # standard deviation of the logarithm of the size


_DESKS, _APPS, _ADMINS = ("10.0.1.10", 120), ("10.0.2.10", 8), ("10.0.1.200", 4)
OFFICE = {
    "dns": TrafficSource(33, _DESKS, ("10.0.0.53", 2), UDP, 53, (72, 512), (150, 512), 0.012, 0.15),
    "browsing": TrafficSource(30, _DESKS, ("203.0.113.1", 200), TCP, 443, (3200, 130), (48000, 1250), 4, 0.6),
    "database": TrafficSource(14, _APPS, ("10.0.3.5", 2), TCP, 5432, (950, 105), (3400, 420), 0.06, 0.3),
    "files": TrafficSource(7, _DESKS, ("10.0.3.20", 1), TCP, 445, (42000, 90), (1_300_000, 1420), 12, 0.45),
    "ntp": TrafficSource(5, _DESKS, ("10.0.0.123", 1), UDP, 123, (76, 76), (76, 76), 0.002, 0),
    "ping": TrafficSource(5, ("10.0.0.9", 1), _APPS, ICMP, 0, (336, 84), (336, 84), 3, 0),
    "ssh": TrafficSource(3, _ADMINS, _APPS, TCP, 22, (14000, 88), (30000, 210), 95, 0.4),
    "backups": TrafficSource(3, _APPS, ("10.0.3.40", 1), TCP, 873, (9_000_000, 1480), (90000, 54), 25, 0.35),
}


def normal_traffic(start: float, seconds: float, rate: float, seed: int = 0) -> Array:
    """`rate` flows a second of the office mix, ending within the period, in the order of their ends."""
    random = np.random.default_rng(seed)
    shares = np.array([service.share for service in OFFICE.values()])
    kinds = random.choice(len(OFFICE), round(seconds * rate), p=shares / shares.sum())
    flows = np.zeros(len(kinds), FLOW)
    for kind, service in enumerate(OFFICE.values()):
        rows = np.flatnonzero(kinds == kind)
        flows[rows] = conversations(service, len(rows), random)
    return _end_within(flows, start, seconds, random)


def _end_within(flows: Array, start: float, seconds: float, random: np.random.Generator) -> Array:
    ends = start + np.sort(random.uniform(0, seconds, len(flows)))
    flows["time"] = np.round(ends - flows["duration"], 3)
    return flows


def conversations(service: TrafficSource, total: int, random: np.random.Generator) -> Array:
    flows = np.zeros(total, FLOW)
    flows["src_lo"] = _hosts(service.clients, total, random)
    flows["dst_lo"] = _hosts(service.servers, total, random)
    flows["proto"], flows["dst_port"] = service.proto, service.port
    if service.proto != ICMP:
        flows["src_port"] = random.integers(49152, 65536, total)
    if service.proto == TCP:
        flows["tcp_flags"] = SYN | ACK | PSH | FIN

    # A larger conversation is larger in both directions, and lasts longer.
    size = random.normal(0, service.spread, total)
    for prefix, (median, per_packet) in (("", service.sent), ("rev_", service.received)):
        octets = np.round(median * np.exp(size + random.normal(0, service.spread / 3, total)))
        flows[f"{prefix}bytes"], flows[f"{prefix}packets"] = octets, np.ceil(octets / per_packet)
    delay = random.normal(0, 0.02 + service.spread / 2, total)
    flows["duration"] = np.round(service.duration * np.exp(size / 2 + delay), 3)
    return flows


def _hosts(block: tuple[str, int], total: int, random: np.random.Generator) -> Array:
    """Addresses from the block, the first ones being the busiest."""
    first, size = block
    return ipv4(first) + (size * random.random(total) ** 1.5).astype(np.int64)
