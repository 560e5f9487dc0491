"""The demo: a built-in broker, generated traffic, a worker and the API in one process."""

import logging
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from densewatch.alerts.store import AlertStore
from densewatch.api.server import serve
from densewatch.cli.console import err, out, print_table, start_logging
from densewatch.cli.first_start import helper_compilers
from densewatch.cli.services import run_together
from densewatch.cli.supervisor import stop_on_signal
from densewatch.config import Settings
from densewatch.demo.broker import embedded_broker
from densewatch.demo.precompile import precompile_defaults
from densewatch.demo.story import story
from densewatch.feeds.encode import json_lines
from densewatch.feeds.files import Messages
from densewatch.flows.records import Batch
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.replay import send
from densewatch.kafka.worker.startup import run_worker
from densewatch.pipeline.options import StreamOptions
from densewatch.state.directory import StateDirectory
from densewatch.views.catalog import Catalog

TOPIC = "demo"
SHOWN_CLUSTERS, SETTLED_SIGHTINGS = 12, 4


def run(settings: Settings) -> None:
    start_logging(logging.WARNING)
    with (
        err.status("Loading kernels. The first start compiles them, which takes about half a minute."),
        helper_compilers(),
    ):
        precompile_defaults()
    stop = stop_on_signal()
    with embedded_broker() as brokers, tempfile.TemporaryDirectory(prefix="densewatch-") as folder:
        # Fresh options, so that settings meant for a real cluster never reach the demo's.
        kafka, state = KafkaOptions(brokers=brokers, topic=(TOPIC,)), StateDirectory(Path(folder))
        run_together(
            [
                partial(serve, state, settings, announce=_invite),
                partial(_send_story, kafka, TOPIC),
                partial(run_worker, kafka, lambda _topic: StreamOptions(), state),
                partial(_narrate, state),
            ],
            stop,
        )


def _invite(url: str) -> None:
    out.print(f"Open {url} and watch. Ctrl-C stops the demo.", soft_wrap=True)


def send_story(settings: Settings, stop: threading.Event) -> None:
    start_logging()
    _send_story(settings, settings.destination(), stop)


def _send_story(kafka: KafkaOptions, topic: str, stop: threading.Event) -> None:
    def messages() -> Iterator[Messages]:
        started = time.time()
        for delay, flows in story(started, seed=0):
            if stop.wait(max(0.0, started + delay - time.time())):
                return
            yield Messages(json_lines(Batch(flows, np.arange(len(flows)))).splitlines(), None)

    send(messages(), kafka, topic)


def _narrate(state: StateDirectory, stop: threading.Event) -> None:
    """Print the first clusters, then each alert as it opens."""
    catalog, alerts = Catalog(state), AlertStore(state)
    clusters_shown, sightings = False, Counter[str]()
    while not stop.wait(0.5):
        if not clusters_shown and (view := catalog.view(TOPIC)) and (clusters := view.clusters().clusters):
            rows = ((str(c.id), f"{c.share:.0%}", c.label) for c in clusters[:SHOWN_CLUSTERS])
            print_table(("Cluster", "Share", "Traffic"), rows)
            clusters_shown = True
        for alert in alerts.documents():
            # A young alert may yet be joined by another partition's findings, and take their id.
            sightings[alert["id"]] += 1
            if sightings[alert["id"]] == SETTLED_SIGHTINGS:
                out.print(f"Alert ({alert['severity']}): {alert['summary']}", soft_wrap=True)
    alerts.close()
