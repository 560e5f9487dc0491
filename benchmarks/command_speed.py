"""The file commands as a user runs them, start-up included, on real flows."""

import csv
import gzip
import os
import subprocess
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import msgspec

from benchmarks.common import data_path, print_table

DAY = 86_400
OTHERS = {
    "Two LUFlow days, gzip": ["flows/luflow-2020-12-18.csv.gz", "flows/luflow-2020-12-21.csv.gz"],
    "KDD'99, gzip": ["vectors/kddcup.data_10_percent.gz"],
}


def seconds_of(*arguments, **variables):
    """By the wall clock, and of CPU in all its threads and processes."""
    started, before = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-m", "densewatch", *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before


def median_seconds(runs, *arguments):
    return sorted(seconds_of(*arguments) for _ in range(runs))[runs // 2]


def write_isp_flows(path, flows):
    """The ISP's day, which begins again a day later if it is too short."""
    with gzip.open(data_path("flows/ugr16-isp-day.csv.gz"), "rt") as file:
        header, *rows = islice(csv.reader(file), 1 + flows)
    days = ([f"{float(start) + DAY * day:.3f}", *rest] for day in count() for start, *rest in rows)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *islice(days, flows)])
    return path


def analyzed(name, paths, out, runs):
    seconds, cpu = median_seconds(runs, "analyze", *paths, "--out", out)
    summary = msgspec.json.decode((out / "summary.json").read_bytes())
    records = summary["accepted"]
    return name, records, seconds, cpu, records / seconds, summary["clusters"], summary["alerts"]


def analyses(folder):
    for flows, runs in ((200, 5), (1_000_000, 3)):
        yield analyzed("An ISP's flows, CSV", [write_isp_flows(folder / "isp.csv", flows)], folder, runs)
    for name, files in OTHERS.items():
        yield analyzed(name, list(map(data_path, files)), folder, 1)


def starts(folder):
    yield "`--help`", *median_seconds(5, "--help")
    command = "analyze", write_isp_flows(folder / "isp.csv", 20_000), "--out", folder
    yield "`analyze` on 20,000 flows, nothing compiled", *seconds_of(*command, NUMBA_CACHE_DIR=folder / "new")


def main():
    seconds_of("compile")
    header = "Input", "Records", "Seconds", "CPU seconds", "Records/s", "Clusters", "Alerts"
    with tempfile.TemporaryDirectory() as folder:
        print_table("analyze", header, analyses(Path(folder)))
        print_table("Start-up", ("Command", "Seconds", "CPU seconds"), starts(Path(folder)))


if __name__ == "__main__":
    main()
