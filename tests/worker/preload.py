"""Imported by the fork server, so that each worker of a drill starts with its kernels loaded."""

import densewatch.kafka.worker.consumer  # noqa: F401
from densewatch.demo.rehearsal import rehearse
from densewatch.pipeline.options import StreamOptions

rehearse(StreamOptions())
