"""Runs a little generated traffic through every path, so that Numba compiles and caches its kernels."""

from pathlib import Path
from typing import get_args

import numpy as np

from densewatch.arrays import Array
from densewatch.clustering.summary import Clustering, MicroClusters
from densewatch.demo.incidents import merged, port_scan
from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.encode import json_lines
from densewatch.feeds.parsing import protobuf
from densewatch.feeds.parsing.cells import cells_of_lines
from densewatch.feeds.parsing.json_text import outermost_values, too_deep
from densewatch.feeds.schema import MAX_NESTING
from densewatch.flows.features import flow_features
from densewatch.flows.records import Batch, clock_times
from densewatch.hosts.arrivals import Arrivals
from densewatch.hosts.stage import HostStage
from densewatch.pipeline.commands import Accept
from densewatch.pipeline.models import build_model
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
        _run(StreamOptions(model=model), _flows())
        _run(StreamOptions(model=model), vectors, columns=("x", "y", "z"))
    _run_rare_paths()


def precompile_model() -> None:
    """This and the next each take about as long as all that a flow meets before the model."""
    features, model = flow_features(_flows()), build_model(StreamOptions(), flows=True)
    model.start(features.shape[1])
    model.learn(features, np.linspace(0, 1200, len(features)))


def precompile_later_steps() -> None:
    """The offline step and the host stage."""
    options, flows = StreamOptions(), _flows()
    centers, model = np.random.default_rng(0).random((200, 2)), build_model(options, flows=True)
    model.start(centers.shape[1])
    micro = MicroClusters(np.arange(200), centers, np.ones(200), np.zeros_like(centers), np.ones(2))
    model.locate(Clustering(micro, model.group(micro, model.methods[0])), centers)
    HostStage(options, _TOPIC).process(_arrivals(flows))


def _run_rare_paths() -> None:
    """The other formats, and eviction from a full table."""
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    cells_of_lines(b"0", zero, one, ord(","), 1)
    protobuf.split(b"\0", one, False)
    protobuf.cells_of_frames(b"\0", zero, one, False, [1])
    outermost_values(b"{}", False)
    too_deep(b"{}" * MAX_NESTING)
    stage = HostStage(StreamOptions(), _TOPIC)
    stage.process(_arrivals(_flows()))
    hosts = stage.profiles.tables.hosts
    hosts.keep(np.zeros(len(hosts.rows), np.bool_))


def _arrivals(flows: Array) -> Arrivals:
    offsets = np.arange(len(flows))
    return Arrivals(flows, clock_times(flows), np.zeros_like(offsets), offsets)


def _flows() -> Array:
    return merged(
        normal_traffic(_START, seconds=1200, rate=3), port_scan(np.random.default_rng(0), _START + 1100)
    )


def _run(options: StreamOptions, records: Array, columns: tuple[str, ...] = ()) -> None:
    stages, offsets = TopicPipeline(options, _TOPIC), np.arange(len(records))
    messages = json_lines(Batch(records, offsets, columns)).splitlines()
    outcome = stages.consume(0, messages, offsets)
    patterns = tuple(pattern for finding in outcome.findings for pattern in finding.patterns)
    stages.apply([Accept(topic=_TOPIC, alert_id="", patterns=patterns)])
    stages.consume(0, messages[-1000:], len(records) + offsets[:1000])  # which meet the acceptance
    stages.finish()
    (pipeline,) = stages.partitions
    view = TopicView(_TOPIC, {0: pipeline}, lambda _partition: History(Path()))
    view.score(outcome.batch)
    for method in pipeline.stages.learner.model.methods if pipeline.stages else ():
        view.clusters(Query(method=method))
