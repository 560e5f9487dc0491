"""Incidents in several sizes, and written in other ways than the generators write them."""

from densewatch.demo import incidents
from densewatch.demo.incidents import ipv4
from densewatch.flows.schema import ABSENT
from tests.support import incident_flows
from tests.support.incident_flows import INCIDENTS

# Small, middling and large: (size, seconds).
VARIANTS = {
    "port scan": [(100, 300), (700, 90), (20_000, 20)],
    "slow host sweep": [(120, 7_200), (250, 3_600), (2_000, 1_800)],
    "forged-source flood": [(1_000, 120), (10_000, 60), (50_000, 10)],
    "reflection": [(500, 120), (5_000, 60), (30_000, 20)],
    "password guessing": [(100, 600), (300, 300), (3_000, 120)],
    "huge upload": [(300_000_000, 60), (2_000_000_000, 120), (50_000_000_000, 1_800)],
    "DNS tunnel": [(300, 600), (1_500, 300), (10_000, 200)],
}
AIMED_AT_VICTIM = ("forged-source flood", "reflection")


def variants(rng, start, host):
    for incident, sizes in VARIANTS.items():
        role = "target" if incident in AIMED_AT_VICTIM else "source"
        for size, seconds in sizes:
            yield (
                incident,
                incident,
                INCIDENTS[incident](rng, start, size=size, seconds=seconds, **{role: host}),
            )


def changed(flows, **fields):
    for name, values in fields.items():
        flows[name] = values
    return flows


def disguises(rng, start, host):
    """Name, the incident that it is a form of, and its flows. `host` is the culprit or the victim."""

    def ports(count):
        return rng.integers(1_024, 65_536, count)

    def scan(size=3_000):
        return incidents.port_scan(rng, start, size=size, source=host)

    def flood():
        return incidents.forged_flood(rng, start, size=5_000, target=host)

    def sweep(port):
        return incident_flows.host_sweep(rng, start, source=host, port=port)

    flagless = {"tcp_flags": ABSENT}
    bots = ipv4("198.18.0.0") + rng.integers(60, size=5_000)
    yield (
        "scan of random ports, no flags",
        "port scan",
        changed(scan(), src_port=ports(3_000), dst_port=ports(3_000), **flagless),
    )
    yield "scan from one low port, no flags", "port scan", changed(scan(20_000), src_port=7_789, **flagless)
    yield "scan from port 53", "port scan", changed(scan(), src_port=53)
    yield "UDP scan", "port scan", changed(scan(), proto=17, rev_bytes=0, rev_packets=0, **flagless)
    yield (
        "scan of a block of hosts",
        "port scan",
        changed(scan(), dst_lo=ipv4("10.9.0.0") + rng.integers(256, size=3_000)),
    )
    yield "sweep of port 443", "slow host sweep", sweep(443)
    yield "sweep of port 53", "slow host sweep", sweep(53)
    yield "ping sweep", "slow host sweep", changed(sweep(0), proto=1, src_port=ABSENT, **flagless)
    yield (
        "answered flood",
        "forged-source flood",
        changed(flood(), dst_port=8_080, rev_bytes=44, rev_packets=1, **flagless),
    )
    yield (
        "UDP flood on random ports",
        "forged-source flood",
        changed(flood(), proto=17, dst_port=ports(5_000), bytes=1_200, **flagless),
    )
    yield "flood from 60 hosts", "forged-source flood", changed(flood(), src_lo=bots)
    yield (
        "flood of whole requests",
        "forged-source flood",
        changed(flood(), bytes=2_000, packets=12, rev_bytes=6_000, rev_packets=12, duration=0.3, **flagless),
    )
    yield (
        "DNS reflection",
        "reflection",
        changed(incident_flows.reflection(rng, start, target=host, port=53), bytes=3_000, packets=3),
    )
    yield (
        "reflection to port 80",
        "reflection",
        changed(incident_flows.reflection(rng, start, target=host), dst_port=80),
    )
    yield (
        "memcached reflection",
        "reflection",
        incident_flows.reflection(rng, start, target=host, port=11_211),
    )
    yield (
        "guessing on port 3389",
        "password guessing",
        incident_flows.password_guessing(rng, start, source=host, port=3_389),
    )
    yield (
        "guessing on port 443",
        "password guessing",
        incident_flows.password_guessing(rng, start, source=host, port=443, size=1_000),
    )
    yield (
        "upload to a high port",
        "huge upload",
        changed(incident_flows.huge_upload(rng, start, source=host), dst_port=50_000),
    )
