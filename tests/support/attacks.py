"""An attack of every kind on the simulated company, each by a host of its own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densewatch.demo import incidents
from densewatch.demo.incidents import ipv4, merged
from densewatch.demo.network import DAY, HOUR, Habit, HostGroup, company, simulate
from densewatch.flows.features import UDP
from tests.support import incident_flows

MONDAY = 1_798_416_000.0


class Attack(NamedTuple):
    rule: str
    host: str
    flows: np.ndarray

    @property
    def start(self):
        return self.flows["time"].min()


def habit_of(hosts, habit, start, seconds, seed=0):
    return simulate(
        {"attacker": HostGroup(hosts if isinstance(hosts, tuple) else (hosts, 1), (habit,))},
        start,
        seconds,
        seed,
    )


def attacks(start, seed=0):
    """They begin an hour apart."""
    rng, times = np.random.default_rng(seed), iter(start + HOUR * np.arange(100))
    desks, web = iter(f"10.0.1.{number}" for number in range(11, 70, 2)), "10.0.9.10"

    def made(rule, generator, role="source", host=None, **options):
        host = host or next(desks)
        return Attack(rule, host, generator(rng, next(times), **{role: host}, **options))

    def habit(rule, seconds, *habit, host=None, by=None, **options):
        host = host or next(desks)
        return Attack(rule, host, habit_of(by or host, Habit(*habit, **options), next(times), seconds, seed))

    def spread(attack, first):
        attack.flows["dst_lo"] = ipv4(first) + np.arange(len(attack.flows))
        return attack

    def far(number):
        return f"198.51.100.{number}", 1

    browsing = replace(company()["desktops"].habits[1], timing="random")
    return {
        "port scan": made("scan", incidents.port_scan, target="10.0.3.20"),
        "sweep": made("scan", incident_flows.host_sweep),
        "sweep, six hosts an hour": made("scan", incident_flows.host_sweep, size=144, seconds=DAY, port=3389),
        "SYN flood": made("flood", incidents.forged_flood, "target", web),
        "reflection": made("flood", incident_flows.reflection, "target", "10.0.9.11"),
        "flood from inside": habit("flood", 60, far(70), 80, 10, 300_000_000, 0, 10, 0.1, UDP, "steady"),
        "guessing": made("guessing", incident_flows.password_guessing, target="10.0.3.5"),
        "slow spraying": habit("guessing", 4 * HOUR, ("10.0.0.10", 1), 88, 60, 500, 420, 0.01, 0.05),
        "spraying from outside": habit(
            "guessing",
            2 * HOUR,
            (web, 1),
            443,
            900,
            1300,
            5200,
            0.5,
            0.03,
            host=web,
            by=("198.19.250.1", 150),
        ),
        "beacon": made("beacon", incidents.beacon),
        "beacon on HTTPS, with jitter": made(
            "beacon", incidents.beacon, period=600, jitter=0.5, seconds=DAY, target=far(67)[0], port=443
        ),
        "dead server": habit("beacon", HOUR, far(68), 6667, 20, 180, 0, 3, 0, timing="steady"),
        "miner": habit(
            "long_connection",
            12 * HOUR,
            far(69),
            3333,
            2 * HOUR,
            90_000,
            200_000,
            2 * HOUR,
            0.1,
            timing="steady",
        ),
        "upload": made("exfiltration", incident_flows.huge_upload),
        "upload in pieces": habit("exfiltration", 10 * HOUR, far(45), 443, 300, 3_000_000, 60_000, 5, 0.4),
        "download of a server": habit(
            "exfiltration",
            HOUR,
            ("10.0.9.11", 1),
            443,
            60,
            2_000_000,
            90_000_000,
            30,
            host="10.0.9.11",
            by=far(46),
        ),
        "DNS tunnel": made("tunnel", incident_flows.dns_tunnel),
        "ICMP tunnel": habit("tunnel", HOUR, far(47), 0, 60, 90_000, 60_000, 55, 0.4, 1),
        "lateral movement": spread(habit("lateral", 1800, far(0), 445, 100, 300_000, 20_000, 8), "10.0.1.40"),
        "spam": spread(habit("new_behaviour", 2 * HOUR, far(0), 25, 30, 20_000, 4500, 2), "198.19.100.1"),
        "camera that browses": Attack(
            "new_behaviour", "10.0.6.12", habit_of("10.0.6.12", browsing, next(times), HOUR)
        ),
    }


def attacked_company(seed=0, days=7, size=1.0, start=MONDAY):
    """The flows, and the attacks, which begin on the fifth day."""
    planned = attacks(start + 4 * DAY + 7 * HOUR, seed)
    return merged(
        simulate(company(size), start, days * DAY, seed), *(one.flows for one in planned.values())
    ), planned
