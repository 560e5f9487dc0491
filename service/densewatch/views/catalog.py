"""Keeps a view of each topic in step with the state directory."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from densewatch.errors import StateError
from densewatch.pipeline.commands import given_names
from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import PartitionStore, StateDirectory
from densewatch.state.status import Status
from densewatch.views.snapshot import PartitionSnapshot
from densewatch.views.topic import Query, TopicView

FRESH_SECONDS = 0.5  # listing many partitions costs more than a cached answer does
KEPT_PIPELINES = 4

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

    def read(self, topic: str, *, fresh: bool = False) -> Reading | None:
        """None if no worker has written anything for the topic."""
        with self._lock:
            known = self._readings.get(topic)
            if known and not fresh and self._clock() - known.taken_at < FRESH_SECONDS:
                return known
            stores = self._state.partitions(topic)
            if not stores:
                return None
            versions = {store.partition: _version(store) for store in stores}
            names = self._names(topic, known)
            if known and (known.versions, known.view.names) == (versions, names):
                view = known.view
            else:
                kept = known.view.snapshots if known else {}
                kept = {n: kept[n] for n in kept if known and known.versions[n] == versions.get(n)}
                # So that the snapshots which are out of date are freed before others take their place.
                del known
                self._readings.pop(topic, None)
                view = _view(stores, kept, names)
            statuses = [status for store in stores if (status := store.read_status())]
            self._readings[topic] = Reading(view, versions, statuses, self._clock())
            return self._readings[topic]

    def warm_up(self) -> bool:
        """Cluster one partition, so that no request waits for the kernels. False if none has a model yet."""
        stores = (self._state.partition(s.topic, s.partition) for s in self._state.statuses() if s.clusters)
        return any(_view([store], {}, {}).clusters(Query(granularity=2)).partitions for store in stores)

    def _names(self, topic: str, known: Reading | None) -> Mapping[int, str]:
        try:
            return given_names(self._state.journal.commands(), topic, "cluster")
        except StateError:  # as on a full disk, where clusters are still served
            return known.view.names if known else {}


class _StoredPipelines(Mapping[int, Pipeline]):
    """Whole pipelines, which only scoring and the model's offline step need. Few are kept."""

    def __init__(self, stores: Mapping[int, PartitionStore]) -> None:
        self._stores = stores

        @lru_cache(KEPT_PIPELINES)
        def restore(number: int) -> Pipeline:
            if checkpoint := stores[number].read_checkpoint():
                return Pipeline.from_state(checkpoint["pipeline"])
            raise StateError(f"the checkpoint of partition {number} has gone from {stores[number].folder}")

        self._restore = restore

    def __getitem__(self, number: int) -> Pipeline:
        return self._restore(number)

    def __iter__(self) -> Iterator[int]:
        return iter(self._stores)

    def __len__(self) -> int:
        return len(self._stores)


def _view(
    stores: list[PartitionStore], kept: Mapping[int, PartitionSnapshot], names: Mapping[int, str]
) -> TopicView:
    snapshots = dict(kept)
    for store in stores:
        if store.partition not in snapshots and (checkpoint := store.read_checkpoint()):
            snapshots[store.partition] = PartitionSnapshot.from_state(checkpoint["pipeline"])
    stored = {store.partition: store for store in stores if store.partition in snapshots}
    return TopicView(stores[0].topic, _StoredPipelines(stored), lambda n: stored[n].history, snapshots, names)


def _version(store: PartitionStore) -> _Version:
    for path in store.checkpoints():
        try:
            return path, path.stat().st_mtime_ns
        except FileNotFoundError:
            continue  # replaced since the listing
    return None
