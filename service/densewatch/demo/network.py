"""A simulated network: roles with habits, some of which look like attacks and are not.

Any stretch of time can be generated on its own, since whatever recurs is timed by the host and the date.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from densewatch.arrays import Array, Floats, Ints
from densewatch.demo.incidents import ipv4, merged
from densewatch.demo.traffic import ICMP, TrafficSource, conversations
from densewatch.flows.features import SYN, TCP, UDP
from densewatch.flows.schema import FLOW

HOUR, DAY = 3600.0, 86_400.0
_OFF_HOURS_SHARE = 0.03
AddressRange = tuple[str, int]  # the first address, and how many follow


@dataclass(frozen=True)
class Habit:
    """What each host of a role does, about once in `every` seconds."""

    servers: AddressRange
    port: int
    every: float
    sent: int  # this and the next two are medians
    received: int  # 0 if it is never answered
    duration: float
    spread: float = 0.7
    proto: int = TCP
    timing: Literal["random", "working hours", "steady"] = "random"
    choice: Literal["popular", "own", "each", "rotating"] = "popular"  # of a server
    share: float = 1.0  # of the role's hosts that have it


@dataclass(frozen=True)
class HostGroup:
    hosts: AddressRange
    habits: tuple[Habit, ...]
    lifetime: float | None = None  # after which each host is replaced by one at a new address
    outside: bool = False


def company(size: float = 1.0) -> dict[str, HostGroup]:
    """About 100 hosts at a size of 1. The web servers face the Internet through a gateway."""

    def block(first: str, count: int) -> AddressRange:
        return first, max(3, round(count * size))

    desks, printers, cameras = block("10.0.1.10", 60), block("10.0.5.10", 6), block("10.0.6.10", 12)
    apps, web, database, files = block("10.0.2.10", 8), ("10.0.9.10", 2), ("10.0.3.5", 1), ("10.0.3.20", 1)
    resolver, directory, sites = ("10.0.0.53", 1), ("10.0.0.10", 1), ("198.18.0.1", 3000)
    lookups = Habit(resolver, 53, 600, 72, 150, 0.01, 0.15, UDP)
    clock = Habit(directory, 123, 1024, 76, 76, 0.002, 0, UDP, "steady")
    backup = Habit(("10.0.3.40", 1), 873, DAY, 900_000_000, 900_000, 300, 0.4, timing="steady")
    office = (
        Habit(resolver, 53, 90, 72, 150, 0.01, 0.15, UDP, "working hours"),
        Habit(sites, 443, 80, 3200, 48_000, 4, 1.1, timing="working hours"),
        Habit(directory, 88, 1200, 1800, 2000, 0.02, 0.35, timing="working hours"),
        Habit(files, 445, 900, 42_000, 600_000, 12, 1.3, timing="working hours"),
        Habit(web, 443, 1500, 2500, 30_000, 3, 1.0, timing="working hours"),
        Habit(printers, 9100, 5 * HOUR, 400_000, 900, 6, 1.0, timing="working hours"),
        Habit(("203.0.113.5", 1), 443, 600, 1400, 4600, 0.4, 0.03, timing="steady"),  # a security agent
        Habit(
            ("198.19.40.1", 200),
            443,
            3 * HOUR,
            9000,
            14_000,
            3 * HOUR,
            0.2,
            timing="steady",
            choice="own",
            share=0.4,
        ),
        Habit(
            ("198.19.50.1", 4), 3478, 6 * HOUR, 90_000_000, 120_000_000, 1800, 0.6, UDP, "working hours"
        ),  # calls
        Habit(
            ("198.19.60.1", 3), 443, 2 * HOUR, 3_000_000, 40_000, 15, 1.6, timing="working hours"
        ),  # a cloud drive
        Habit(("198.19.70.9", 1), 443, 300, 180, 0, 3, 0, timing="steady", share=0.05),  # a retired server
        clock,
    )
    return {
        "desktops": HostGroup(desks, office),
        "administrators": HostGroup(
            ("10.0.4.10", 4),
            (
                *office[:3],
                Habit(apps, 22, 600, 14_000, 30_000, 95, 1.0, timing="working hours"),
                Habit(database, 5432, 900, 3000, 40_000, 30, 1.0, timing="working hours"),
            ),
        ),
        "printers": HostGroup(printers, (clock,)),
        "cameras": HostGroup(
            cameras,
            (Habit(("10.0.3.70", 1), 554, 300, 40_000_000, 600_000, 300, 0.1, timing="steady"), clock),
        ),
        "applications": HostGroup(
            apps,
            (
                Habit(database, 5432, 25, 950, 3400, 0.06, 0.4),
                Habit(
                    ("198.19.80.1", 250), 443, 300, 2_000_000, 9000, 2, 0.8, choice="rotating"
                ),  # an object store
                lookups,
            ),
            lifetime=2.5 * DAY,
        ),
        "web servers": HostGroup(
            web, (Habit(database, 5432, 60, 950, 3400, 0.06, 0.4), lookups, clock, backup)
        ),
        "database": HostGroup(database, (clock, backup)),
        "file server": HostGroup(files, (clock, backup)),
        "resolver": HostGroup(resolver, (Habit(("198.19.0.1", 900), 53, 12, 80, 260, 0.03, 0.2, UDP),)),
        "monitor": HostGroup(
            ("10.0.0.60", 1),
            (
                Habit(printers, 161, 300, 110, 330, 0.01, 0.02, UDP, "steady", "each"),
                Habit(cameras, 0, 300, 84, 84, 0.001, 0, ICMP, "steady", "each"),
            ),
        ),
        "visitors": HostGroup(
            ("198.19.128.1", 2000), (Habit(web, 443, 8 * HOUR, 1500, 40_000, 4, 1.1),), outside=True
        ),
        "scanners": HostGroup(
            ("198.19.192.1", 500),
            tuple(Habit(web, port, 2 * DAY, 60, 0, 0, 0) for port in (22, 23, 445, 3389)),
            outside=True,
        ),
    }


def simulate(roles: dict[str, HostGroup], start: float, seconds: float, seed: int = 0) -> Array:
    """The flows that end within the period, in that order."""
    random, parts = np.random.default_rng([seed, int(start)]), [np.zeros(0, FLOW)]
    for role in roles.values():
        for number, habit in enumerate(role.habits):
            members, ends = _occasions(
                role, habit, start, seconds, np.random.default_rng([seed, number]), random
            )
            if habit.choice == "each":
                places = np.tile(np.arange(habit.servers[1]), len(ends))
                members, ends = members.repeat(habit.servers[1]), ends.repeat(habit.servers[1])
            else:
                places = _choose(habit, members, ends, random)
            flows = _flows(habit, len(ends), random)
            flows["time"] = np.round(ends - flows["duration"], 3)
            flows["src_lo"] = address_of(role, members, ends)
            target = next(
                (one for one in roles.values() if one.hosts == habit.servers), HostGroup(habit.servers, ())
            )
            flows["dst_lo"] = address_of(target, places, ends)
            parts.append(flows)
    return merged(*parts)


def address_of(role: HostGroup, members: Ints, times: Floats | float) -> Ints:
    """The low half of each member's address at that time."""
    first, count = role.hosts
    generations = (times / role.lifetime + members / count).astype(np.int64) if role.lifetime else 0
    return np.asarray(ipv4(first) + members + generations % (240 // count + 1) * count)


def _occasions(
    role: HostGroup, habit: Habit, start: float, seconds: float, fixed: Generator, random: Generator
) -> tuple[Ints, Floats]:
    """Which member has the habit, and when."""
    members = fixed.permutation(role.hosts[1])[: round(habit.share * role.hosts[1])]
    if habit.timing == "steady":
        phases = fixed.uniform(0, min(habit.every, 3 * HOUR), len(members))  # daily jobs run at night
        beats = np.arange(start // habit.every - 1, (start + seconds) // habit.every + 1) * habit.every
        members, ends = np.tile(members, len(beats)), np.add.outer(beats, phases).ravel()
        kept = (start <= ends) & (ends < start + seconds)
        return members[kept], ends[kept]
    members = members.repeat(random.poisson(seconds / habit.every, len(members)))
    ends = random.uniform(start, start + seconds, len(members))
    at_work = ((ends // DAY + 3) % 7 < 5) & (abs(ends % DAY - 13 * HOUR) < 5 * HOUR)
    kept = at_work | (random.random(len(ends)) < (_OFF_HOURS_SHARE if habit.timing == "working hours" else 1))
    return members[kept], ends[kept]


def _choose(habit: Habit, members: Ints, ends: Floats, random: Generator) -> Ints:
    count = habit.servers[1]
    if habit.choice == "own":
        return members * 37 % count
    if habit.choice == "rotating":
        return (ends // HOUR * 7 + members).astype(np.int64) % count
    return np.asarray((count + 1.0) ** random.random(len(members)) - 1, np.int64)


def _flows(habit: Habit, count: int, random: Generator) -> Array:
    sent, received = (
        (size, min(max(size // 12, 110), 1400) if habit.proto == TCP else 1200)
        for size in (habit.sent, habit.received)
    )
    nobody = "0.0.0.0", 1
    flows = conversations(
        TrafficSource(
            0, nobody, nobody, habit.proto, habit.port, sent, received, habit.duration, habit.spread
        ),
        count,
        random,
    )
    if not habit.received:
        flows["packets"], flows["tcp_flags"] = habit.sent // 60, SYN
    return flows
