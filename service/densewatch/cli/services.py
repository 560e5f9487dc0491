"""The long-running commands: worker, api and run."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

from densewatch.cli.console import start_logging
from densewatch.cli.supervisor import Job, stop_on_signal, supervise
from densewatch.config import Settings
from densewatch.errors import SettingsError
from densewatch.state.directory import StateDirectory


def run_worker(settings: Settings, stop: threading.Event, *, alone: bool = True) -> None:
    from densewatch.cli.first_start import helper_compilers
    from densewatch.kafka.worker import startup
    from densewatch.pipeline.models import build_model

    start_logging()
    _require_input(settings)
    for topic in settings.topic:
        build_model(settings.stream_options(topic), flows=True)
    # Several workers would each start their own, and leave them no core.
    with helper_compilers() if alone else nullcontext():
        startup.run_worker(settings, settings.stream_options, StateDirectory(settings.state_dir), stop)


def run_api(settings: Settings, stop: threading.Event) -> None:
    from densewatch.api.server import serve
    from densewatch.kafka.mirror import run_mirror

    start_logging()
    state = StateDirectory(settings.state_dir)
    mirrors = [partial(run_mirror, settings, state)] if settings.brokers else []
    run_together([partial(serve, state, settings, kafka=settings), *mirrors], stop)


def run_all(settings: Settings, workers: int) -> int:
    start_logging()
    _require_input(settings)
    jobs: dict[str, Job] = {
        f"worker {number + 1}": partial(run_worker, settings, alone=workers == 1) for number in range(workers)
    }
    return supervise(jobs | {"the API": partial(run_api, settings)}, stop_on_signal())


def run_together(jobs: list[Job], stop: threading.Event) -> None:
    """Run each job on a thread. When one ends, all stop, and a failure is raised here."""
    with ThreadPoolExecutor(len(jobs)) as threads:
        futures = [threads.submit(job, stop) for job in jobs]
        for future in futures:
            future.add_done_callback(lambda _: stop.set())
        while not stop.wait(0.2):
            pass  # a signal that the system hands to another thread is seen only when this one wakes
    for future in futures:
        future.result()


def _require_input(settings: Settings) -> None:
    if not settings.brokers or not settings.topic:
        raise SettingsError("say what to read: --brokers HOST:PORT --topic NAME")
