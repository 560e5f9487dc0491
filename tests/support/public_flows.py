"""Real flows from the folder of public data sets."""

import gzip
import os
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from densewatch.demo.incidents import ipv4, merged
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from tests.support.incident_flows import split_by_direction
from tests.support.public_vectors import data_path

DATA = os.environ.get("DENSEWATCH_TEST_DATA")
ISP_HOME = "42.219.0.0/16"
CAPTURES = {
    "nmap": "scan",
    "small-port-scan": "scan",
    "hakai": "beacon",
    "mirai": "flood",
    "remcos": "beacon",
}
_SOME_DATE = 1e9


def read_flows(*paths):
    return np.concatenate([batch.records for batch in read_batches(list(paths), FeedOptions())])


@cache
def real(name):
    (path,) = data_path("flows").glob(f"{name}.*")
    return read_flows(path)


@cache
def desktop(capture):
    """The benign flows of a CTU capture, in the order of the file."""
    with gzip.open(data_path(f"flows/ctu-{capture}.conn.log.gz"), "rt") as lines:
        benign = [line.split("\t")[-2] == "Benign" for line in lines if not line.startswith("#")]
    return real(f"ctu-{capture}")[benign]


@cache
def _capture(name):
    """Its times start at 0, which a reader takes for unset."""
    table = pd.read_csv(data_path(f"attacks/{name}.csv.gz"))
    with tempfile.TemporaryDirectory() as folder:
        table.assign(time=table["time"] + _SOME_DATE).to_csv(Path(folder, "capture.csv"), index=False)
        return read_flows(Path(folder, "capture.csv"))


def isp_with_captures(seed):
    """The ISP's day, and which host was given each capture and when. Odd seeds make them one-way."""
    day, rng, parts, truth = real("ugr16-isp-day"), np.random.default_rng(seed), [], {}
    hosts = np.unique(day["src_lo"][day["src_lo"] >> 16 == ipv4(ISP_HOME.split("/")[0]) >> 16])
    for name, host in zip(CAPTURES, rng.choice(hosts, len(CAPTURES), replace=False), strict=True):
        flows = _capture(name).copy()
        flows["time"] += np.median(day["time"][:99]) + rng.uniform(3, 21) * 3600 - _SOME_DATE
        for side in ("src_lo", "dst_lo"):
            flows[side][flows[side] == ipv4("192.0.2.1")] = host
        parts.append(split_by_direction(flows) if seed % 2 else flows)
        truth[name] = host, flows["time"].min(), flows["time"].max()
    return merged(day, *parts), truth
