"""What the demo shows: a small company, with a history, in which something goes wrong every so often."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from densewatch.arrays import Array
from densewatch.demo.incidents import beacon, forged_flood, merged, port_scan
from densewatch.demo.network import HOUR, HostGroup, company, simulate

HISTORY_SECONDS = 3 * HOUR  # enough for roles, and well within what the embedded broker retains
EPISODE_SECONDS = 1200


def story(now: float, seed: int = 0) -> Iterator[tuple[float, Array]]:
    """Without end: the seconds after `now` at which to send some flows, and the flows.

    The history comes first, and a beacon begins in its last half hour. Then, in every episode, a host scans
    another and a flood hits a server. Each episode has other hosts.
    """
    roles, random = _always_at_work(), np.random.default_rng(seed)
    calls = beacon(random, now - 1800, seconds=1790, source="10.0.1.23")
    yield 0.0, merged(simulate(roles, now - HISTORY_SECONDS, HISTORY_SECONDS, seed), calls)
    for episode in count():
        offset = episode * EPISODE_SECONDS
        start, scanner, victim = now + offset, f"10.0.1.{50 + episode % 16}", f"10.0.9.{10 + episode % 2}"
        flows = merged(
            simulate(roles, start, EPISODE_SECONDS, seed),
            beacon(random, start, seconds=EPISODE_SECONDS - 1, source="10.0.1.23"),
            port_scan(random, start + 3, size=1000, seconds=25, source=scanner, target="10.0.3.20"),
            forged_flood(random, start + 10, size=6000, seconds=30, target=victim),
        )
        ends = flows["time"] + flows["duration"] - start
        for second, part in enumerate(np.split(flows, np.searchsorted(ends, range(1, EPISODE_SECONDS))), 1):
            yield float(offset + second), part


def _always_at_work() -> dict[str, HostGroup]:
    """The demo is watched at any hour. It has no nightly jobs, which would be news in so short a history."""
    return {
        name: replace(
            role,
            lifetime=None,
            habits=tuple(
                replace(habit, timing="random") if habit.timing == "working hours" else habit
                for habit in role.habits
                if habit.every < 6 * HOUR or role.outside
            ),
        )
        for name, role in company().items()
    }
