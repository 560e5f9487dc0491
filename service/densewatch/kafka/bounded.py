"""A time limit for calls into librdkafka, some of which ignore their own."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Result = TypeVar("Result")


class BoundedCall(Generic[Result]):
    """Starts at once on a thread. If it is late, that thread is left behind, and holds up no exit."""

    def __init__(self, function: Callable[[], Result], seconds: float) -> None:
        self._future, self._deadline = Future[Result](), time.monotonic() + seconds
        threading.Thread(target=self._run, args=(function,), daemon=True).start()

    def is_over(self) -> bool:
        return self._future.done() or time.monotonic() >= self._deadline

    def result(self) -> Result:
        """Waits for it, and raises TimeoutError if it is late."""
        return self._future.result(max(0.0, self._deadline - time.monotonic()))

    def _run(self, function: Callable[[], Result]) -> None:
        try:
            self._future.set_result(function())
        except BaseException as failure:
            self._future.set_exception(failure)
