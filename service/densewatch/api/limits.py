"""Bounds on how much work clients can ask for."""

import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request

T = TypeVar("T")

BURST_SECONDS = 2.0
UPLOAD_SECONDS = 30.0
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

    async def run(self, request: Request, work: Callable[[bytes], T]) -> T:
        """The body is read within the slot, which bounds the memory that uploads take."""
        if self._taken >= self._most:
            message = f"{self._most} clustering requests are under way (--max-clustering-requests): try again"
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._taken += 1
        try:
            with anyio.move_on_after(UPLOAD_SECONDS) as upload:
                body = await request.body()
            if upload.cancelled_caught:
                raise HTTPException(408, f"the body took more than {UPLOAD_SECONDS:.0f} s to arrive")
            return await anyio.to_thread.run_sync(work, body, limiter=self._threads)
        finally:
            self._taken -= 1
