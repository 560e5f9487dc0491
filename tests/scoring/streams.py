"""Seeded streams for the detector's tests."""

import numpy as np

from benchmarks.detection.harness import Topic, column_names
from densewatch.demo.traffic import normal_traffic

START, HOUR, DAY = 1_700_000_000.0, 3_600, 86_400


def office(start, seconds, rate=2.0):
    """Office traffic from `start` seconds after START. Each stretch has a seed of its own."""
    return normal_traffic(START + start, seconds, rate, seed=int(start))


def more_of(port, start, seconds, rate):
    """The flows to one port in an office that runs at `rate`."""
    flows = office(start + 1, seconds, rate)
    return flows[flows["dst_port"] == port]


def warm_topic(partitions=1, rate=2.0, **options):
    """A topic that has seen the first two hours of the office."""
    topic = Topic(partitions, **options)
    assert topic.alerts(office(0, 2 * HOUR, rate)) == []
    return topic


def blobs(rng, count):
    """Three clusters in four columns of very different units."""
    centres = np.array([[0, 0, 0, 0], [12, 0, 8, 0], [0, 12, 0, 8]])
    return in_units(centres[rng.choice(3, count, p=[0.6, 0.3, 0.1])] + rng.normal(size=(count, 4)))


def in_units(points):
    return np.ascontiguousarray(points * [1e-4, 1, 50, 1e7] + [0, -3, 1e9, 0])


def warm_vector_topic(rng, partitions=1, **options):
    topic = Topic(partitions, column_names(4), **options)
    assert topic.alerts(blobs(rng, 12_000 * partitions)) == []
    return topic


def shuffled(rng, *parts):
    return rng.permutation(np.concatenate(parts))
