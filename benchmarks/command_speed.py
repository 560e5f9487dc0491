"""The file commands as a user runs them, start-up included, beside a loop that only reads and decodes."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from benchmarks.common import data_path, print_table
from benchmarks.feed_speed import Goflow2
from densewatch.demo.traffic import normal_traffic
from tests.support.feed_writers import FILES

FLOWS, RATE = 1_000_000, 1000
REAL = {
    "CTU, Zeek TSV, gzip": ["flows/ctu-011.conn.log.gz"],
    "LUFlow pair, CSV, gzip": ["flows/luflow-2020-12-18.csv.gz", "flows/luflow-2020-12-21.csv.gz"],
    "KDD'99, CSV, gzip": ["vectors/kddcup.data_10_percent.gz"],
}


def seconds_of(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "densewatch", *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def bare_rate(path):
    decode, started = msgspec.json.Decoder(Goflow2).decode_lines, time.perf_counter()
    with path.open("rb") as file:
        count = sum(len(decode(b"".join(lines))) for lines in iter(lambda: file.readlines(1 << 20), []))
    return count / (time.perf_counter() - started)


def rows(folder):
    flows, inputs = normal_traffic(1.7e9, FLOWS / RATE, RATE), {}
    for name in ("goflow2 v2 JSON", "Zeek TSV", "native CSV"):
        inputs[f"Generated, {name}"] = [folder / name]
        (folder / name).write_bytes(FILES[name](flows))
    loop = bare_rate(folder / "goflow2 v2 JSON")
    yield "Read and decode goflow2 v2 JSON, nothing else", FLOWS, FLOWS / loop, loop, 1.0, "", ""
    for name, paths in (inputs | {name: list(map(data_path, files)) for name, files in REAL.items()}).items():
        seconds = seconds_of("analyze", *paths, "--out", folder / "out")
        summary = msgspec.json.decode((folder / "out/summary.json").read_bytes())
        rate = summary["accepted"] / seconds
        yield name, summary["accepted"], seconds, rate, rate / loop, summary["clusters"], summary["alerts"]


def main():
    header = "Input", "Records", "Seconds", "Records/s", "Against the first row", "Clusters", "Alerts"
    with tempfile.TemporaryDirectory() as folder:
        print_table("analyze", header, rows(Path(folder)))
    median = sorted(seconds_of("--help") for _ in range(9))[4]
    print_table("Start-up", ("Command", "Seconds, median of 9"), [("--help", median)])


if __name__ == "__main__":
    main()
