"""Keeps a view of each topic in step with the state directory."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import PartitionStore, StateDirectory
from densewatch.state.status import Status
from densewatch.views.topic import TopicView

FRESH_SECONDS = 0.5  # listing many partitions costs more than a cached answer does

# The name and modification time of a partition's newest checkpoint.
_Version = tuple[Path, int] | None


class Reading(NamedTuple):
    """A topic as the directory last showed it."""

    view: TopicView
    versions: dict[int, _Version]  # of every partition, with a checkpoint or not
    statuses: list[Status]
    taken_at: float


class Catalog:
    """Safe across threads. A checkpoint is read once, and only when someone asks about its topic."""

    def __init__(self, state: StateDirectory, clock: Callable[[], float] = time.monotonic) -> None:
        self._state, self._clock = state, clock
        self._lock = threading.Lock()
        self._readings: dict[str, Reading] = {}

    def view(self, topic: str) -> TopicView | None:
        reading = self.read(topic)
        return reading.view if reading else None

    def read(self, topic: str) -> Reading | None:
        """None if no worker has written anything for the topic."""
        with self._lock:
            known = self._readings.get(topic)
            if known and self._clock() - known.taken_at < FRESH_SECONDS:
                return known
            stores = self._state.partitions(topic)
            if not stores:
                return None
            versions = {store.partition: _version(store) for store in stores}
            view = known.view if known and known.versions == versions else self._load(stores, versions, known)
            statuses = [status for store in stores if (status := store.read_status())]
            self._readings[topic] = Reading(view, versions, statuses, self._clock())
            return self._readings[topic]

    def warm_up(self) -> bool:
        """Cluster one partition, so that no request waits for the kernels. False if none has a model yet."""
        stores = (self._state.partition(s.topic, s.partition) for s in self._state.statuses() if s.clusters)
        return any(self._load([store], {}, None).clusters().partitions for store in stores)

    def _load(
        self, stores: list[PartitionStore], versions: dict[int, _Version], known: Reading | None
    ) -> TopicView:
        pipelines, histories = {}, {store.partition: store.history for store in stores}
        for store in stores:
            number = store.partition
            if known and number in known.view.pipelines and known.versions[number] == versions[number]:
                pipelines[number] = known.view.pipelines[number]
            elif checkpoint := store.read_checkpoint():
                pipelines[number] = Pipeline.from_state(checkpoint["pipeline"])
        return TopicView(stores[0].topic, pipelines, histories.__getitem__)


def _version(store: PartitionStore) -> _Version:
    for path in store.checkpoints():
        try:
            return path, path.stat().st_mtime_ns
        except FileNotFoundError:
            continue  # replaced since the listing
    return None
