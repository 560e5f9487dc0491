"""The middleware that every request passes before it is routed or its body is read."""

from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densewatch.api.access import Access, Right
from densewatch.api.limits import RateLimit
from densewatch.api.options import ApiOptions

_PROBES = ("/healthz", "/readyz")
_SAFETY_HEADERS = {
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Gate:
    def __init__(
        self, app: ASGIApp, access: Access, options: ApiOptions, is_stale: Callable[[], bool]
    ) -> None:
        self._app, self._access, self._is_stale = app, access, is_stale
        self._rate = RateLimit(options.max_requests_per_second)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                present = {name for name, _ in message["headers"]}
                missing = [header for header in _SAFETY_HEADERS.items() if header[0] not in present]
                message["headers"] = [*message["headers"], *missing]
                if self._is_stale():
                    message["headers"].append((b"densewatch-stale", b"true"))
            await send(message)

        try:
            self._admit(scope)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_safely)
        else:
            await self._app(scope, receive, send_safely)

    def _admit(self, scope: Scope) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        reads = scope["method"] in ("GET", "HEAD")
        scores = path.startswith("/v1/topics/") and path.endswith("/score")
        if not reads and not scores:
            needed = Right.WRITE
        else:
            needed = Right.READ if path.startswith(("/v1", "/metrics")) else Right.NONE

        self._access.refuse_other_sites(headers, may_be_linked=reads and needed is Right.NONE)
        held = scope["right"] = self._access.right_of(headers)
        if path not in _PROBES:
            # Behind a proxy all clients share an address, so strangers get a bucket apart from token holders.
            self._rate.admit(f"{(scope.get('client') or ('',))[0]} {held}")
        self._access.require(needed, held)
