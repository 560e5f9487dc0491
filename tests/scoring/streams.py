"""Seeded streams for the detector's tests."""

import numpy as np

from densewatch import archive
from densewatch.alerts.grouping import summarise
from densewatch.demo.traffic import normal_traffic
from densewatch.pipeline.partition import Pipeline
from tests.support.incidents import group
from tests.support.scoring import mix_in, new_pipeline, process
from tests.support.streams import packed

START, HOUR, DAY = 1_700_000_000.0, 3_600, 86_400


def office(start, seconds, rate=2.0):
    """Office traffic from `start` seconds after START. Each stretch has a seed of its own."""
    return normal_traffic(START + start, seconds, rate, seed=int(start))


def more_of(port, start, seconds, rate):
    """The flows to one port in an office that runs at `rate`."""
    flows = office(start + 1, seconds, rate)
    return flows[flows["dst_port"] == port]


def after(records, partition=0, **options):
    pipeline = new_pipeline(partition, **options)
    process(pipeline, records)
    return pipeline


def restarted(pipeline):
    return Pipeline.from_state(archive.unpack(packed(pipeline)))


def flagged(pipeline, background, extra):
    """Which of the extra flows are outliers."""
    flows, is_extra = mix_in(background, extra)
    return process(pipeline, flows).outliers[is_extra]


def blobs(rng, count):
    """Three clusters in four columns of very different units."""
    centres = np.array([[0, 0, 0, 0], [12, 0, 8, 0], [0, 12, 0, 8]])
    return in_units(centres[rng.choice(3, count, p=[0.6, 0.3, 0.1])] + rng.normal(size=(count, 4)))


def in_units(points):
    return np.ascontiguousarray(points * [1e-4, 1, 50, 1e7] + [0, -3, 1e9, 0])


def shuffled(rng, *parts):
    return rng.permutation(np.concatenate(parts))


def alerts_of(findings):
    return [alert for alert in map(summarise, group(findings)) if alert]
