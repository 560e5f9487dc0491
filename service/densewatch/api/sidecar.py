"""What the routes share, and the work that goes on between requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from fastapi import Depends, Request

from densewatch.alerts.alertmanager import Alertmanager
from densewatch.alerts.store import AlertStore
from densewatch.api.access import read_secret
from densewatch.api.limits import ClusteringSlots
from densewatch.api.options import ApiOptions
from densewatch.errors import DensewatchError
from densewatch.hosts.inventory import InventoryFile
from densewatch.state.directory import StateDirectory
from densewatch.views.catalog import Catalog

log = logging.getLogger(__name__)

GROUPING_SECONDS, DELIVERY_SECONDS, PRUNING_SECONDS, WARM_UP_SECONDS = 0.1, 1.0, 60.0, 0.5
DISK_CHECK_SECONDS = INVENTORY_SECONDS = _RETRY_SECONDS = 2.0
_GROUPING, _DISK = "grouping alerts", "the disk check"


class Sidecar:
    def __init__(self, state: StateDirectory, options: ApiOptions) -> None:
        self.state, self.options = state, options
        self.inventory = InventoryFile(options.inventory)
        self.catalog, self.alerts = Catalog(state), AlertStore(state, inventory=self.inventory)
        self.slots = ClusteringSlots(options.max_clustering_requests)
        self.failures: dict[str, str] = {}  # of the tasks whose last round failed
        urls = list(options.alertmanager)
        if options.alertmanager_file:
            urls += read_secret("alertmanager", options.alertmanager_file).split()
        self.alertmanagers = [
            Alertmanager(url, self.alerts, state.root, options.public_url) for url in dict.fromkeys(urls)
        ]

    def is_stale(self) -> bool:
        """Whether the directory or the alerts have stopped following the stream, through a fault here."""
        return _DISK in self.failures or _GROUPING in self.failures

    @contextmanager
    def working(self) -> Iterator[None]:
        """Each task has a thread, so that a hanging Alertmanager delays nothing else."""
        retention = self.options.alert_retention_days * 86_400
        tasks: list[tuple[str, Callable[[], bool | None], float]] = [
            (_GROUPING, self.alerts.advance, GROUPING_SECONDS),
            ("reloading the inventory", self.inventory.reload, INVENTORY_SECONDS),
            (_DISK, self.state.check_room, DISK_CHECK_SECONDS),
            (
                "pruning alerts",
                lambda: self.alerts.prune(retention, self.options.max_alerts),
                PRUNING_SECONDS,
            ),
            *((f"delivery to {one.name}", one.deliver, DELIVERY_SECONDS) for one in self.alertmanagers),
        ]
        stop = threading.Event()
        threads = [threading.Thread(target=self._repeat, args=(*task, stop), daemon=True) for task in tasks]
        threads.append(threading.Thread(target=self._warm_up, args=(stop,), daemon=True))
        # So that the first request already finds the alerts of a short journal.
        self._attempt(*tasks[0][:2])
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            for alertmanager in self.alertmanagers:
                alertmanager.close()
            self.alerts.close()

    def _warm_up(self, stop: threading.Event) -> None:
        while not stop.wait(WARM_UP_SECONDS):
            # Whatever fails here fails again in a request, which reports it.
            with suppress(DensewatchError, OSError):
                if self.catalog.warm_up():
                    return

    def _repeat(
        self, name: str, task: Callable[[], bool | None], pause: float, stop: threading.Event
    ) -> None:
        while not stop.is_set():
            # Locks are not fair, so even a task with more to do lets the others in.
            more = self._attempt(name, task)
            stop.wait(0.001 if more else min(pause, _RETRY_SECONDS) if name in self.failures else pause)

    def _attempt(self, name: str, task: Callable[[], bool | None]) -> bool:
        try:
            more = task()
        except Exception as error:  # such as a full disk, which may pass
            if name not in self.failures:
                foreseen = isinstance(error, DensewatchError | OSError)
                log.error("%s failed: %s; retrying", name, error, exc_info=not foreseen)
            self.failures[name] = f"{name} fails: {error}"
            return False
        if self.failures.pop(name, None):
            log.info("%s works again", name)
        return bool(more)


async def _sidecar_of(request: Request) -> Sidecar:
    sidecar: Sidecar = request.app.state.sidecar
    return sidecar


CurrentSidecar = Annotated[Sidecar, Depends(_sidecar_of)]
