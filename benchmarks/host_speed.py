"""The host stage alone on one core: flows a second from packed blocks, and its memory."""

import resource
import subprocess
import sys
import time

import numpy as np

from benchmarks.common import print_table
from densewatch import archive
from densewatch.demo.incidents import forged_flood, ipv4, merged
from densewatch.demo.network import DAY, HOUR, company, simulate
from densewatch.demo.traffic import normal_traffic
from tests.support.attacks import MONDAY
from tests.support.detection import Watch
from tests.support.public_flows import real


def many_hosts(step, hosts=100_000):
    """Six minutes of an office in which each host has about ten flows an hour."""
    flows = normal_traffic(MONDAY + step * 360, 360, 10 * hosts / HOUR, seed=step)
    flows["src_lo"] = ipv4("10.64.0.0") + np.random.default_rng(step).integers(hosts, size=len(flows))
    return flows


def forged(minute, inside):
    rng = np.random.default_rng(minute)
    flood = forged_flood(rng, MONDAY + 60 * minute, size=100_000)
    flood["src_lo"] = ipv4("10.0.0.0" if inside else "11.0.0.0") + rng.integers(1 << 24, size=len(flood))
    return merged(flood, normal_traffic(MONDAY + 60 * minute, 60, 20, seed=minute))


STREAMS = {
    "An ISP's day, one-way": lambda: [real("ugr16-isp-day")],
    "A week of the simulated company, 500 hosts": lambda: (
        simulate(company(5), MONDAY + n * DAY, DAY) for n in range(7)
    ),
    "100,000 hosts, 8 hours": lambda: map(many_hosts, range(80)),
    "Forged outside addresses": lambda: (forged(minute, inside=False) for minute in range(60)),
    "Forged home addresses": lambda: (forged(minute, inside=True) for minute in range(60)),
}


def measure(name):
    Watch().feed(normal_traffic(MONDAY, 2 * HOUR, 1))  # loads the kernels
    watch, seconds, peaks = Watch(), 0.0, []
    for flows in STREAMS[name]():
        started = time.process_time()
        watch.feed(flows).findings.clear()
        seconds += time.process_time() - started
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    stored = len(archive.pack(watch.stage.state())) / 1e6
    saving = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        watch.count, round(watch.count / seconds), peaks[len(peaks) // 2], peaks[-1], saving, f"{stored:.1f}"
    )


def rows():
    for name in STREAMS:
        *counts, stored = subprocess.check_output(
            [sys.executable, "-m", "benchmarks.host_speed", name]
        ).split()
        yield [name, *map(int, counts), float(stored)]


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        header = [
            "Traffic",
            "Flows",
            "A second",
            "Peak MiB of the process, halfway",
            "At the end",
            "While saving",
            "Checkpoint (MB)",
        ]
        print_table("The host stage", header, rows())
