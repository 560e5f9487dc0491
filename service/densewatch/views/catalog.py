"""Keeps a view of each topic in step with the checkpoints in the state directory."""

import threading
from pathlib import Path

from densewatch.pipeline.partition import Pipeline
from densewatch.state.directory import PartitionStore, StateDirectory
from densewatch.views.topic import TopicView

# The name and modification time of a partition's newest checkpoint.
_Version = tuple[Path, int] | None


class Catalog:
    """Safe across threads. A checkpoint is read once, and only when someone asks about its topic."""

    def __init__(self, state: StateDirectory) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._views: dict[str, tuple[dict[int, _Version], TopicView]] = {}

    def view(self, topic: str) -> TopicView | None:
        """None if no worker has written anything for the topic."""
        stores = self._state.partitions(topic)
        if not stores:
            return None
        with self._lock:
            versions = {store.partition: _version(store) for store in stores}
            known_versions, view = self._views.get(topic, ({}, None))
            if view is None or versions != known_versions:
                pipelines = {n: p for n, p in view.pipelines.items() if n in versions} if view else {}
                for store in stores:
                    if versions[store.partition] != known_versions.get(store.partition):
                        pipelines.pop(store.partition, None)
                        if checkpoint := store.read_checkpoint():
                            pipelines[store.partition] = Pipeline.from_state(checkpoint["pipeline"])
                view = TopicView(
                    topic, pipelines, lambda number: self._state.partition(topic, number).history
                )
                self._views[topic] = versions, view
            return view


def _version(store: PartitionStore) -> _Version:
    for path in store.checkpoints():
        try:
            return path, path.stat().st_mtime_ns
        except FileNotFoundError:
            continue  # replaced since the listing
    return None
