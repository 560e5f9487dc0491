"""Runs child processes, and restarts those that die."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess

from densewatch.cli.console import start_logging
from densewatch.cli.runtime import tune_interpreter
from densewatch.errors import BrokerError, DensewatchError

log = logging.getLogger(__name__)

Job = Callable[[threading.Event], None]

REFUSED = 2  # a child's exit code when it has told the user what to fix; starting it again would not help
RESTART_PAUSE_SECONDS, STOP_SECONDS = 1.0, 30.0


def stop_on_signal() -> threading.Event:
    """An event set by SIGTERM or Ctrl-C. A second Ctrl-C ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        stop.set()

    signal.signal(signal.SIGTERM, handle)
    signal.signal(signal.SIGINT, handle)
    return stop


def supervise(jobs: Mapping[str, Job], stop: threading.Event) -> int:
    """Keep a process running for each job until `stop`. Returns the exit code for the whole."""
    children = {name: _start(name, job, first=True) for name, job in jobs.items()}
    try:
        while not stop.wait(RESTART_PAUSE_SECONDS):
            for name, child in children.items():
                if child.exitcode == REFUSED:
                    return REFUSED
                if child.exitcode is not None:
                    log.warning("%s ended with code %d; starting it again", name, child.exitcode)
                    children[name] = _start(name, jobs[name], first=False)
        return 0
    finally:
        for child in children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in children.values():
            child.join(max(0.0, deadline - time.monotonic()))
            child.kill()


def _start(name: str, job: Job, *, first: bool) -> BaseProcess:
    child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(job, first), name=name)
    child.start()
    return child


def _run_child(job: Job, first: bool) -> None:
    tune_interpreter()
    start_logging()
    stop = stop_on_signal()
    threading.Thread(target=_stop_when_orphaned, args=(stop,), daemon=True).start()
    try:
        job(stop)
    except DensewatchError as error:
        print(f"densewatch: {error}", file=sys.stderr)
        sys.exit(1 if _may_pass(error, first) else REFUSED)


def _may_pass(error: DensewatchError, first: bool) -> bool:
    """Trouble with Kafka does, unless it is a refusal or the brokers have never answered."""
    from densewatch.kafka.clients import AccessError, UnreachableError

    final = (AccessError, UnreachableError) if first else AccessError
    return isinstance(error, BrokerError) and not isinstance(error, final)


def _stop_when_orphaned(stop: threading.Event) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        stop.set()
