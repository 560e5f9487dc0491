"""Shortens the first start by compiling some of the kernels in other processes."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from densewatch.feeds.parsing import columns

_log = logging.getLogger(__name__)
JOBS = ("precompile_model", "precompile_later_steps")  # in `demo.precompile`


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, started: event.Event) -> None:
        # Every format needs these kernels early, so their absence means an empty cache.
        if not self.processes and started.data["dispatcher"].py_func.__module__ == columns.__name__:
            _log.info("compiling kernels, which only the first start does")
            quiet = subprocess.DEVNULL  # whatever they fail to compile is compiled here, which reports why
            for job in JOBS:
                command = [sys.executable, "-P", "-m", __name__, job]
                self.processes.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))

    def on_end(self, _ended: event.Event) -> None:
        pass


@contextmanager
def helper_compilers() -> Iterator[None]:
    """They start only if this process finds the cache empty, and meet it only through the cache."""
    listener = _Starter()
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        for process in listener.processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    from densewatch.cli.runtime import tune_interpreter

    tune_interpreter()
    from densewatch.demo import precompile

    getattr(precompile, sys.argv[1])()
