"""Shortens the first start by compiling some of the kernels in a second process."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from densewatch.feeds.parsing import columns

_log = logging.getLogger(__name__)


class _SecondCompiler(event.Listener):  # type: ignore[misc]
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, started: event.Event) -> None:
        # Every format needs these kernels early, so their absence means an empty cache.
        if self.process is None and started.data["dispatcher"].py_func.__module__ == columns.__name__:
            _log.info("compiling kernels, which only the first start does")
            quiet = subprocess.DEVNULL  # whatever it fails to compile is compiled here, which reports why
            command = [sys.executable, "-P", "-m", __name__]
            self.process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def on_end(self, _ended: event.Event) -> None:
        pass


@contextmanager
def second_compiler() -> Iterator[None]:
    """It starts only if this process finds the cache empty, and the two meet only through the cache."""
    listener = _SecondCompiler()
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        if listener.process:
            listener.process.kill()
            listener.process.wait()


if __name__ == "__main__":
    from densewatch.cli.runtime import tune_interpreter

    tune_interpreter()
    from densewatch.demo.precompile import precompile_later_steps

    precompile_later_steps()
