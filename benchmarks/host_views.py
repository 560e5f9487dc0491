"""Roles and the routes for hosts, on a simulated network of 100,000 hosts."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from densewatch.demo.network import HOUR, Habit, HostGroup, simulate
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.shard import Shard
from densewatch.state.directory import StateDirectory
from tests.api.service import serving
from tests.support.detection import Watch
from tests.support.roles import found_roles, role_agreement, true_roles
from tests.support.streams import write_checkpoint

START, SECONDS, STEP = 1_797_206_400.0, 4.1 * HOUR, 300
SIZES = (50_000, 20_000, 10_000, *[2000] * 8, *[300] * 12, *[20] * 20)
PATHS = (
    "hosts?limit=100",
    "hosts",
    "hosts?q=10.9.",
    "hosts?name=host-777",
    "hosts/10.1.0.9",
    "hosts/10.0.0.53",  # which talks to every host
    "roles",
)


def large_network():
    """Each role has three services of its own among eight."""
    common = [
        Habit(("10.0.0.53", 1), 53, 1800, 80, 150, 0.1),
        Habit(("198.18.0.1", 3000), 443, 3000, 900, 9000, 1),
    ]
    common += [Habit(("10.0.0.10", 1), port, 2400, 900, 900, 1) for port in (88, 389, 445)]
    own = [Habit((f"10.0.1.{1 + n}", 1), 5000 + n, 1200, 900, 900, 1) for n in range(3 * len(SIZES))]
    return {
        n: HostGroup((f"10.{1 + n}.0.1", size), (*common, *own[3 * n : 3 * n + 3]))
        for n, size in enumerate(SIZES)
    }


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def learn(network):
    watch, flows, total, of_roles = Watch(), 0, 0.0, []
    Watch().feed(simulate({0: network[len(SIZES) - 1]}, START, 2 * HOUR))  # loads the kernels
    update = watch.stage.roles.update
    watch.stage.roles.update = lambda *arguments: of_roles.append(cpu_seconds(update, *arguments))
    for start in np.arange(START, START + SECONDS, STEP):
        batch = simulate(network, start, STEP)
        flows, total = flows + len(batch), total + cpu_seconds(watch.feed, batch)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    agreement = role_agreement(found_roles(watch.stage), true_roles(network, START))
    print_table(
        "Roles in a network's first four hours, when they are found most often",
        ["Flows", "Pairs", "Stage, CPU s", "Roles", "Longest clustering", "Peak MiB", "ARI"],
        [
            [
                flows,
                len(watch.stage.profiles.tables.pairs.rows),
                total,
                sum(of_roles),
                max(of_roles),
                memory,
                agreement,
            ]
        ],
    )
    return watch.stage


def main():
    network, shard = large_network(), Shard(StreamOptions(), "flows")
    shard.stage = learn(network)
    with tempfile.TemporaryDirectory() as folder:
        state, inventory = StateDirectory(Path(folder, "state")), Path(folder, "names.csv")
        write_checkpoint(state.shard("flows", 0), {"pipeline": shard.state()})
        names = (f"{address},host-{n}\n" for n, address in enumerate(true_roles(network, START)))
        inventory.write_text("address,name\n" + "".join(names))
        del shard
        with serving(state, inventory=inventory) as api:

            def milliseconds(path):
                return 1000 * cpu_seconds(lambda: api.get(f"/v1/topics/flows/{path}").raise_for_status())

            rows = [["the first, which loads the shard", milliseconds("roles")]]
            rows += [[path, np.median([milliseconds(path) for _ in range(9)])] for path in PATHS]
    print_table("Requests", ["Request", "CPU ms, with the client's"], rows)


if __name__ == "__main__":
    main()
