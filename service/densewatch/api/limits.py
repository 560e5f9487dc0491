"""Bounds on how much work clients can ask for."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

import anyio
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

T = TypeVar("T")

BURST_SECONDS = 2.0
_REMEMBERED_CLIENTS = 10_000
_CLUSTERING_THREADS = 2


class RateLimit:
    """A token bucket for each client."""

    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_second, self._clock = per_second, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def admit(self, client: str) -> None:
        now, capacity = self._clock(), self._per_second * BURST_SECONDS
        level, then = self._buckets.pop(client, (capacity, now))
        level = min(capacity, level + (now - then) * self._per_second)
        self._buckets[client] = (level - 1 if level >= 1 else level, now)
        if len(self._buckets) > _REMEMBERED_CLIENTS:
            self._buckets.popitem(last=False)
        if level < 1:
            message = f"more than {self._per_second} requests a second (--max-requests-per-second): slow down"
            raise HTTPException(429, message, {"Retry-After": "1"})


class ClusteringSlots:
    """Runs heavy requests on threads of their own, so that they cannot starve probes and lists."""

    def __init__(self, most: int) -> None:
        self._most, self._taken = most, 0
        self._threads = anyio.CapacityLimiter(_CLUSTERING_THREADS)

    async def run(self, work: Callable[[], T]) -> T:
        if self._taken >= self._most:
            message = f"{self._most} clustering requests are under way (--max-clustering-requests): try again"
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._taken += 1
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._threads)
        finally:
            self._taken -= 1


def limit_body(receive: Receive, declared_length: str, most: int) -> Receive:
    """Refuses a declared length at once, and a chunked body as soon as it passes the limit."""
    received = 0

    def check(length: float) -> None:
        if length > most:
            raise HTTPException(413, f"the body is larger than {most} bytes: send less in each request")

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(float(declared_length) if declared_length.isdecimal() else -math.inf)
    return counted
