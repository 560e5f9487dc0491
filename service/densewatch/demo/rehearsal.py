"""Runs a little generated traffic through every path, so that Numba compiles and caches its kernels."""

from pathlib import Path
from typing import get_args

import numpy as np

from densewatch.demo.traffic import normal_traffic
from densewatch.feeds.encode import json_lines
from densewatch.pipeline.options import ModelName, StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.records import Batch
from densewatch.state.history import History
from densewatch.views.topic import TopicView


def rehearse(options: StreamOptions, *, flows: bool = True) -> None:
    offsets = np.arange(6000)
    records = (
        normal_traffic(start=1.7e9, seconds=1200, rate=5)
        if flows
        else np.random.default_rng(0).random((6000, 3))
    )
    pipeline = Pipeline(options, "rehearsal", 0)
    batch = pipeline.consume(json_lines(Batch(records, offsets)).splitlines(), offsets).batch
    view = TopicView("rehearsal", {0: pipeline}, lambda _partition: History(Path()))
    view.clusters()
    view.score(batch)


def rehearse_everything() -> None:
    for model in get_args(ModelName):
        for flows in (True, False):
            rehearse(StreamOptions(model=model), flows=flows)
