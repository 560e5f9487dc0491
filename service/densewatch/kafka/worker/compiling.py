"""Lets a worker stop, and show signs of life, while its kernels compile for the first time."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


class CompilationAbandoned(BaseException):  # Numba would wrap an ordinary exception in one of its own
    pass


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, call: Callable[[], None]) -> None:
        self._call, self._thread = call, threading.get_ident()

    def on_start(self, _event: event.Event) -> None:
        if threading.get_ident() == self._thread:
            self._call()

    def on_end(self, _event: event.Event) -> None:
        pass


def between_compiler_passes(call: Callable[[], None]) -> AbstractContextManager[object]:
    """`call` runs often while this thread compiles, and may raise CompilationAbandoned."""
    return event.install_listener("numba:run_pass", _Listener(call))  # type: ignore[no-any-return]
