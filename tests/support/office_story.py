"""An endless office stream with a new service, a scan and a flood in every 20 minutes."""

from dataclasses import replace
from itertools import count

import numpy as np

from densewatch.demo.incidents import forged_flood, merged, port_scan
from densewatch.demo.traffic import OFFICE, conversations, normal_traffic

RATE, BACKLOG_SECONDS, EPISODE_SECONDS = 20, 900, 1200
SENSORS = replace(OFFICE["database"], clients=("10.0.4.10", 30), servers=("10.0.3.60", 1), port=8883)


def story(now, seed=0):
    """The seconds after `now` at which some flows have ended, and the flows. A backlog comes first."""
    yield 0.0, normal_traffic(now - BACKLOG_SECONDS, BACKLOG_SECONDS, RATE, seed)
    for episode in count():
        start, turn, random = (
            now + episode * EPISODE_SECONDS,
            episode % 8,
            np.random.default_rng([seed, episode]),
        )
        sensors = conversations(SENSORS, 3600, random)
        sensors["time"] = np.round(start + random.uniform(0, 300, len(sensors)), 3)
        flows = merged(
            normal_traffic(start, EPISODE_SECONDS, RATE, int(random.integers(2**32))),
            sensors,
            port_scan(
                random, start + 6, size=1000, seconds=25, source=f"10.0.1.{66 + turn}", target="10.0.3.20"
            ),
            forged_flood(random, start + 40, size=6000, seconds=30, target=f"10.0.2.{10 + turn}"),
        )
        ends = flows["time"] + flows["duration"] - start
        for second, part in enumerate(np.split(flows, np.searchsorted(ends, range(1, EPISODE_SECONDS))), 1):
            yield float(episode * EPISODE_SECONDS + second), part
