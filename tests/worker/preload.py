"""Imported by the fork server, so that each worker of a drill starts with its kernels loaded."""

import itertools

import numpy as np

import densewatch.kafka.worker.consumer  # noqa: F401
from densewatch.pipeline.options import StreamOptions
from densewatch.pipeline.topic import TopicPipeline
from tests.worker.rig import FIRST_ALERTS, traffic

_pipeline = TopicPipeline(StreamOptions(), "preload")
_pipeline.consume(0, list(itertools.islice(traffic(0), FIRST_ALERTS)), np.arange(FIRST_ALERTS))
_pipeline.finish()
