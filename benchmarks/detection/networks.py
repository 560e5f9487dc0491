"""Attacks found and false alerts, on simulated networks and on real traffic.

Given folders, it scores those instead: each holds flow files and a truth.json with `home`, and with `attacks`
that each have `hosts`, a `start` and an `end`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from densewatch.demo.network import DAY, HOUR
from densewatch.flows.addresses import address_text
from densewatch.flows.records import clock_times
from tests.support.attacks import MONDAY, attacked_company
from tests.support.detection import alerts_on, naming, waking
from tests.support.incident_flows import split_by_direction
from tests.support.public_flows import ISP_HOME, isp_with_captures, read_flows, real

HEADER = [
    "Traffic",
    "Flows",
    "Days",
    "Found",
    "Median delay (min)",
    "False",
    "On the worst day",
    "Most info in a day",
]


def row(name, flows, truth, home=()):
    """`truth` has the hosts, start and end of each attack."""
    alerts, (first, last) = (
        alerts_on(flows, home_networks=home),
        np.quantile(clock_times(flows), [0.0001, 0.9999]),
    )
    hits = [(naming(alerts, hosts, start, end), start) for hosts, start, end in truth]
    true = {alert.id for found, _ in hits for alert in found}
    delays = [max(found[0].raised - start, 0) / 60 for found, start in hits if found]
    false = [alert for alert in waking(alerts) if alert.id not in true]

    def worst(some):
        return int(
            np.bincount([max(int((alert.raised - first) // DAY), 0) for alert in some], minlength=1).max()
        )

    found = [f"{len(delays)} of {len(truth)}", np.median(delays)] if delays else [f"0 of {len(truth)}", ""]
    return [
        name,
        len(flows),
        round((last - first) / DAY),
        *found,
        len(false),
        worst(false),
        worst([a for a in alerts if a.severity == "info"]),
    ]


def built_in():
    for seed, start in ((11, MONDAY), (12, MONDAY + 2 * DAY + 14 * HOUR)):
        flows, planned = attacked_company(seed, days=8, start=start)
        truth = [([one.host], one.start, clock_times(one.flows).max()) for one in planned.values()]
        yield row(f"Simulated company, seed {seed}", flows, truth)
        yield row("The same as one-way flows", split_by_direction(flows), truth)
    for seed in (10, 11):
        flows, captures = isp_with_captures(seed)
        truth = [([address_text(0, host)], start, end) for host, start, end in captures.values()]
        yield row(f"An ISP's day with five real captures, seed {seed}", flows, truth, [ISP_HOME])
    for name in ("rita-server", "ctu-008", "ctu-011"):
        yield row(name, real(name), [])


def from_folders(folders):
    for folder in folders:
        truth = json.loads((folder / "truth.json").read_text())
        files = sorted(set(folder.iterdir()) - {folder / "truth.json"})
        flows = read_flows(*files)
        attacks = [(one["hosts"], one["start"], one["end"]) for one in truth["attacks"].values()]
        yield row(folder.name, flows, attacks, truth["home"])


def main(folders=()):
    print_table("Alerts with default settings", HEADER, from_folders(folders) if folders else built_in())


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
