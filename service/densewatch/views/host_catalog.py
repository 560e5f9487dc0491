"""Keeps a view of each topic's hosts in step with the checkpoints of its shards."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from densewatch.errors import StateError
from densewatch.hosts.inventory import InventoryFile
from densewatch.hosts.stage import HostStage
from densewatch.pipeline.commands import given_names
from densewatch.pipeline.shard import Shard
from densewatch.state.directory import Progress, ShardStore, StateDirectory
from densewatch.views.hosts import HostView

_SHOWN = ("clock", "profiles", "roles", "activity")  # the components of a stage that are restored
# A large view is slow to load, so it outlasts its checkpoint: by a minute at the tables' budgets.
_SECONDS_PER_ROW = 25e-6


class _Loaded(NamedTuple):
    view: HostView
    versions: list[Progress | None]
    good_until: float


class HostCatalog:
    """Safe across threads. A shard is read only when someone asks about its topic."""

    def __init__(
        self, state: StateDirectory, inventory: InventoryFile, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._state, self._inventory, self._clock = state, inventory, clock
        self._lock = threading.Lock()
        self._loaded: dict[str, _Loaded] = {}

    def view(self, topic: str) -> HostView | None:
        """None if no worker has written anything for the topic."""
        if topic not in self._state.topics():
            return None
        with self._lock:
            stores = self._state.shards(topic)
            versions = [store.progress() for store in stores]
            if not self._is_current(topic, versions):
                self._loaded.pop(topic, None)  # so that it is freed first
                view = HostView(list(filter(None, map(_stage_of, stores))), self._inventory.current)
                self._loaded[topic] = _Loaded(view, versions, self._clock() + view.rows * _SECONDS_PER_ROW)
            view = self._loaded[topic].view
        with suppress(StateError):  # as on a full disk, where hosts are still served
            return view.with_role_names(given_names(self._state.journal.commands(), topic, "role"))
        return view

    def _is_current(self, topic: str, versions: list[Progress | None]) -> bool:
        known = self._loaded.get(topic)
        if not known or known.view.inventory is not self._inventory.current:
            return False
        return known.versions == versions or self._clock() < known.good_until


def _stage_of(store: ShardStore) -> HostStage | None:
    checkpoint = store.read_checkpoint()
    if not checkpoint or not (stage := checkpoint["pipeline"].get("stage")):
        return None
    shown = {name: part for name, part in stage.items() if name in _SHOWN or not isinstance(part, dict)}
    return Shard.from_state(checkpoint["pipeline"] | {"stage": shown}).stage
