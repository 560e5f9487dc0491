"""Runs a little generated traffic through every path, so that Numba compiles and caches its kernels."""

from pathlib import Path
from typing import get_args

import numpy as np

from densewatch.arrays import Array
from densewatch.demo.incidents import merged, port_scan
from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.encode import json_lines
from densewatch.flows.records import Batch
from densewatch.pipeline.commands import Accept
from densewatch.pipeline.options import ModelName, StreamOptions
from densewatch.pipeline.topic import TopicPipeline
from densewatch.state.history import History
from densewatch.views.topic import Query, TopicView

_START, _TOPIC = 1.7e9, "precompile"


def precompile_defaults() -> None:
    """Flows under default settings, which is all that the demo needs."""
    _run(StreamOptions(), _flows())


def precompile_everything() -> None:
    vectors = np.random.default_rng(0).random((6000, 3))
    vectors[-100:] += 50
    for model in get_args(ModelName):
        for records in (_flows(), vectors):
            _run(StreamOptions(model=model), records)


def _flows() -> Array:
    return merged(
        normal_traffic(_START, seconds=1200, rate=3), port_scan(np.random.default_rng(0), _START + 1100)
    )


def _run(options: StreamOptions, records: Array) -> None:
    stages, offsets = TopicPipeline(options, _TOPIC), np.arange(len(records))
    outcome = stages.consume(0, json_lines(Batch(records, offsets)).splitlines(), offsets)
    patterns = tuple(pattern for finding in outcome.findings for pattern in finding.patterns)
    stages.apply([Accept(topic=_TOPIC, alert_id="", patterns=patterns)])
    stages.finish()
    (pipeline,) = stages.partitions
    view = TopicView(_TOPIC, {0: pipeline}, lambda _partition: History(Path()))
    view.score(outcome.batch)
    for method in pipeline.stages.learner.model.methods if pipeline.stages else ():
        view.clusters(Query(method=method))
