"""A worker's resident memory as records go by: ordinary traffic, an endless scan, and many partitions."""

import argparse

import numpy as np

from benchmarks.common import print_table
from benchmarks.workers import START, Site, mebibytes, native
from densewatch.demo.incidents import ipv4, merged, port_scan
from densewatch.demo.traffic import normal_traffic
from tests.support.kafka_broker import broker_address

PIECE, PIECE_SECONDS, READINGS = 100_000, 200, 3


def ordinary(number):
    return normal_traffic(START + number * PIECE_SECONDS, PIECE_SECONDS, PIECE / PIECE_SECONDS, seed=number)


def scanned(number):
    """After warm-up, half of all flows are probes, each between addresses never seen before."""
    if number < 4:
        return ordinary(number)
    random = np.random.default_rng(number)
    probes = port_scan(random, START + number * PIECE_SECONDS, size=PIECE // 2, seconds=PIECE_SECONDS)
    for side in ("src_lo", "dst_lo"):
        probes[side] = ipv4("0.0.0.0") + random.integers(0, 2**32, len(probes))
    return merged(ordinary(number)[::2], probes)


def measure(brokers, traffic, partitions, records):
    pieces, readings = max(1, records // PIECE // READINGS), []
    with Site(brokers, partitions) as site:
        worker = site.start_worker()
        for first in range(0, READINGS * pieces, pieces):
            site.send(native(traffic(number)) for number in range(first, first + pieces))
            site.finish()
            readings.append(mebibytes(worker, "VmRSS"))
        return traffic.__name__, partitions, site.sent, *readings, mebibytes(worker, "VmHWM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_500_000, help="for each row")
    records = parser.parse_args().records
    header = (
        "Traffic",
        "Partitions",
        "Records",
        *(f"MiB at {n}/{READINGS}" for n in range(1, READINGS + 1)),
        "Peak",
    )
    with broker_address(full_jit=True) as brokers:
        cases = (ordinary, 8), (scanned, 8), (ordinary, 256)
        print_table("Worker memory", header, (measure(brokers, *case, records) for case in cases))


if __name__ == "__main__":
    main()
