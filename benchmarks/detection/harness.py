"""Runs detectors over records as the pipeline does, and loads the labelled flow sets."""

import copy
import gzip
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.common import data_path
from densewatch.alerts.grouping import group, summarise
from densewatch.clock import Clock
from densewatch.demo.incidents import merged
from densewatch.feeds.files import read_batches
from densewatch.feeds.options import FeedOptions
from densewatch.flows.features import flow_features
from densewatch.flows.records import Batch
from densewatch.scoring.detector import Detector, Verdicts
from densewatch.scoring.options import DetectionOptions

DAY = 86_400


class Partition:
    def __init__(self, number=0, columns=None, **options):
        self.detector = Detector(DetectionOptions(**options), "topic", number, columns)
        self.clock = Clock(window=31, tolerance=2.0, longest_gap=3600.0)
        self.offset = 0

    def batch(self, records, times=None):
        batch = Batch(records, self.offset + np.arange(len(records)), vector_times=times)
        return batch, flow_features(records) if batch.holds_flows else records

    def observe(self, records, times=None) -> Verdicts:
        batch, features = self.batch(records, times)
        self.offset += len(records)
        ends = batch.end_times()
        return self.detector.observe(batch, features, None if ends is None else self.clock.advance(ends))


class Topic:
    """Partitions that receive records round-robin."""

    def __init__(self, partitions=1, columns=None, **options):
        self.partitions = [Partition(number, columns, **options) for number in range(partitions)]
        self.sent = 0

    def findings(self, records):
        count, first = len(self.partitions), self.sent
        self.sent += len(records)
        shares = (records[(number - first) % count :: count] for number in range(count))
        return [
            finding
            for partition, share in zip(self.partitions, shares, strict=True)
            for finding in partition.observe(share).findings
        ]

    def alerts(self, records):
        """Without a flush, as in the service."""
        return alerts_of(self.findings(records))

    def fork(self):
        return copy.deepcopy(self)


def alerts_of(findings):
    return [alert for alert in map(summarise, group(findings)) if alert]


def column_names(width):
    return tuple(f"x{axis}" for axis in range(width))


def end_times(flows):
    return flows["time"] + np.fmax(flows["duration"], 0)


def _flows(path):
    return np.concatenate([batch.records for batch in read_batches([path], FeedOptions())])


@cache
def luflow(day):
    """The flows of a day in December 2020, and which are not benign."""
    path = data_path(f"flows/luflow-2020-12-{day}.csv.gz")
    return _flows(path), pd.read_csv(path, usecols=["label"])["label"].to_numpy() != "benign"


@cache
def desktop(capture):
    """The benign flows of a CTU capture, in the order of the file."""
    path = data_path(f"flows/ctu-{capture}.conn.log.gz")
    with gzip.open(path, "rt") as lines:
        benign = [line.split("\t")[-2] == "Benign" for line in lines if not line.startswith("#")]
    return _flows(path)[benign]


def repeated(flows, at_least):
    """Copies of a capture, one after another, for topics whose partitions could not warm up on one."""
    period = np.ptp(end_times(flows)) + 1
    copies = [flows.copy() for _ in range(-(-at_least // len(flows)))]
    for number, flows in enumerate(copies):
        flows["time"] += number * period
    return merged(*copies)
