"""What the routes share, and the work that goes on between requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from densewatch.alerts.alertmanager import Alertmanager
from densewatch.alerts.store import AlertStore
from densewatch.api.limits import ClusteringSlots
from densewatch.api.options import ApiOptions
from densewatch.errors import DensewatchError
from densewatch.hosts.inventory import InventoryFile
from densewatch.kafka.alerts_topic import AlertsTopic
from densewatch.kafka.options import KafkaOptions
from densewatch.setting_files import read_setting_file
from densewatch.state.directory import StateDirectory
from densewatch.views.catalog import Catalog
from densewatch.views.host_catalog import HostCatalog

log = logging.getLogger(__name__)

GROUPING_SECONDS, DELIVERY_SECONDS, PRUNING_SECONDS, WARM_UP_SECONDS = 0.1, 1.0, 60.0, 0.5
DISK_CHECK_SECONDS = INVENTORY_SECONDS = _RETRY_SECONDS = 2.0
_GROUPING, _DISK = "grouping alerts", "the disk check"


class BackgroundTask(NamedTuple):
    name: str
    step: Callable[[], bool | None]  # true if more waits
    pause: float
    essential: bool = True  # its failure makes the sidecar unhealthy, and not only degraded


class Sidecar:
    def __init__(self, state: StateDirectory, options: ApiOptions, kafka: KafkaOptions | None = None) -> None:
        self.state, self.options = state, options
        self.inventory = InventoryFile(options.inventory)
        self.catalog, self.alerts = Catalog(state), AlertStore(state, inventory=self.inventory)
        self.hosts = HostCatalog(state, self.inventory)
        self.slots = ClusteringSlots(options.max_clustering_requests)
        self.failures: dict[str, str] = {}  # of the essential tasks whose last round failed
        self.warnings: dict[str, str] = {}  # of the others
        self._stop = threading.Event()
        urls = list(options.alertmanager)
        if options.alertmanager_file:
            urls += read_setting_file("--alertmanager-file", options.alertmanager_file).split()
        self.alertmanagers = [
            Alertmanager(url, self.alerts, state.root, options.public_url) for url in dict.fromkeys(urls)
        ]
        prune = partial(self.alerts.prune, options.alert_retention_days * 86_400, options.max_alerts)
        self.tasks = [
            BackgroundTask(_GROUPING, self.alerts.advance, GROUPING_SECONDS),
            BackgroundTask(_DISK, state.check_room, DISK_CHECK_SECONDS),
            BackgroundTask("pruning alerts", prune, PRUNING_SECONDS),
            BackgroundTask(
                "reloading the inventory", self.inventory.reload, INVENTORY_SECONDS, essential=False
            ),
            *(
                BackgroundTask(f"delivery to {a.name}", a.deliver, DELIVERY_SECONDS)
                for a in self.alertmanagers
            ),
        ]
        self.alerts_topic = None
        if topic := options.alerts_topic:
            self.alerts_topic = AlertsTopic(topic, kafka, self.alerts, options.public_url)
            deliver = partial(self.alerts_topic.deliver, self._stop)
            self.tasks.append(
                BackgroundTask(f"delivery to topic {topic}", deliver, DELIVERY_SECONDS, essential=False)
            )

    def is_stale(self) -> bool:
        """Whether the directory or the alerts have stopped following the stream, through a fault here."""
        return _DISK in self.failures or _GROUPING in self.failures

    @contextmanager
    def working(self) -> Iterator[None]:
        """Each task has a thread, so that a hanging Alertmanager delays nothing else."""
        threads = [threading.Thread(target=self._repeat, args=(task,), daemon=True) for task in self.tasks]
        threads.append(threading.Thread(target=self._warm_up, daemon=True))
        # So that the first request already finds the alerts of a short journal.
        self._attempt(self.tasks[0])
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()
            for alertmanager in self.alertmanagers:
                alertmanager.close()
            if self.alerts_topic:
                self.alerts_topic.close()
            self.alerts.close()

    def _warm_up(self) -> None:
        while not self._stop.wait(WARM_UP_SECONDS):
            # Whatever fails here fails again in a request, which reports it.
            with suppress(DensewatchError, OSError):
                if self.catalog.warm_up():
                    return

    def _repeat(self, task: BackgroundTask) -> None:
        while not self._stop.is_set():
            # Locks are not fair, so even a task with more to do lets the others in.
            more = self._attempt(task)
            pause = min(task.pause, _RETRY_SECONDS) if task.name in self.failures else task.pause
            self._stop.wait(0.001 if more else pause)

    def _attempt(self, task: BackgroundTask) -> bool:
        name, problems = task.name, self.failures if task.essential else self.warnings
        try:
            more = task.step()
        except Exception as error:  # such as a full disk, which may pass
            if name not in problems and not self._stop.is_set():
                foreseen = isinstance(error, DensewatchError | OSError)
                log.error("%s failed: %s; retrying", name, error, exc_info=not foreseen)
            problems[name] = f"{name} fails: {error}"
            return False
        if problems.pop(name, None):
            log.info("%s works again", name)
        return bool(more)


async def _sidecar_of(request: Request) -> Sidecar:
    sidecar: Sidecar = request.app.state.sidecar
    return sidecar


CurrentSidecar = Annotated[Sidecar, Depends(_sidecar_of)]
