"""Generated office traffic, as two-way flow records between private and documentation addresses."""

from dataclasses import dataclass
from ipaddress import IPv4Address

import numpy as np

from densewatch.arrays import Array
from densewatch.records import FLOW

ICMP, TCP, UDP = 1, 6, 17
_FINISHED_CONNECTION = 0x1B  # SYN, ACK, PSH and FIN
_IPV4_MAPPED = 0xFFFF << 32


@dataclass(frozen=True)
class Service:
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
    "dns": Service(33, _DESKS, ("10.0.0.53", 2), UDP, 53, (72, 512), (150, 512), 0.012, 0.15),
    "browsing": Service(30, _DESKS, ("203.0.113.1", 200), TCP, 443, (3200, 130), (48000, 1250), 4, 0.6),
    "database": Service(14, _APPS, ("10.0.3.5", 2), TCP, 5432, (950, 105), (3400, 420), 0.06, 0.3),
    "files": Service(7, _DESKS, ("10.0.3.20", 1), TCP, 445, (42000, 90), (1_300_000, 1420), 12, 0.45),
    "ntp": Service(5, _DESKS, ("10.0.0.123", 1), UDP, 123, (76, 76), (76, 76), 0.002, 0),
    "ping": Service(5, ("10.0.0.9", 1), _APPS, ICMP, 0, (336, 84), (336, 84), 3, 0),
    "ssh": Service(3, _ADMINS, _APPS, TCP, 22, (14000, 88), (30000, 210), 95, 0.4),
    "backups": Service(3, _APPS, ("10.0.3.40", 1), TCP, 873, (9_000_000, 1480), (90000, 54), 25, 0.35),
}


def normal_traffic(start: float, seconds: float, rate: float, seed: int = 0) -> Array:
    """`rate` flows a second of the office mix, ending within the period, in the order of their ends."""
    random = np.random.default_rng(seed)
    shares = np.array([service.share for service in OFFICE.values()])
    kinds = random.choice(len(OFFICE), round(seconds * rate), p=shares / shares.sum())
    flows = np.empty(len(kinds), FLOW)
    for kind, service in enumerate(OFFICE.values()):
        rows = np.flatnonzero(kinds == kind)
        flows[rows] = _conversations(service, len(rows), random)
    return _end_within(flows, start, seconds, random)


def service_traffic(service: Service, start: float, seconds: float, rate: float, seed: int = 0) -> Array:
    """Like `normal_traffic`, for one service."""
    random = np.random.default_rng(seed)
    return _end_within(_conversations(service, round(seconds * rate), random), start, seconds, random)


def _end_within(flows: Array, start: float, seconds: float, random: np.random.Generator) -> Array:
    ends = start + np.sort(random.uniform(0, seconds, len(flows)))
    flows["time"] = np.round(ends - flows["duration"], 3)
    return flows


def _conversations(service: Service, count: int, random: np.random.Generator) -> Array:
    flows = np.zeros(count, FLOW)
    flows["src_lo"] = _hosts(service.clients, count, random)
    flows["dst_lo"] = _hosts(service.servers, count, random)
    flows["proto"], flows["dst_port"] = service.proto, service.port
    if service.proto != ICMP:
        flows["src_port"] = random.integers(49152, 65536, count)
    if service.proto == TCP:
        flows["tcp_flags"] = _FINISHED_CONNECTION

    # A larger conversation is larger in both directions, and lasts longer.
    size = random.normal(0, service.spread, count)
    for prefix, (total, per_packet) in (("", service.sent), ("rev_", service.received)):
        octets = np.round(total * np.exp(size + random.normal(0, service.spread / 3, count)))
        flows[f"{prefix}bytes"], flows[f"{prefix}packets"] = octets, np.ceil(octets / per_packet)
    delay = random.normal(0, 0.02 + service.spread / 2, count)
    flows["duration"] = np.round(service.duration * np.exp(size / 2 + delay), 3)
    return flows


def _hosts(block: tuple[str, int], count: int, random: np.random.Generator) -> Array:
    """Addresses from the block, the first ones being the busiest."""
    first, size = block
    return _IPV4_MAPPED + int(IPv4Address(first)) + (size * random.random(count) ** 1.5).astype(np.int64)
