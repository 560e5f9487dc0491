"""Puts the routes, the gate and the background work together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import generate_latest
from starlette.requests import ClientDisconnect

from densewatch import __version__
from densewatch.api import (
    alert_routes,
    cluster_routes,
    health_routes,
    host_routes,
    page,
    review_routes,
    silence_routes,
)
from densewatch.api.access import Access
from densewatch.api.gate import Gate
from densewatch.api.metrics import Metrics
from densewatch.api.options import ApiOptions
from densewatch.api.parameters import Failure
from densewatch.api.refusals import refuse_unknown_input, wrong_request
from densewatch.api.sidecar import Sidecar
from densewatch.api.traffic_metrics import TrafficMetrics
from densewatch.errors import DensewatchError, InputError
from densewatch.kafka.options import KafkaOptions
from densewatch.state.directory import StateDirectory

log = logging.getLogger(__name__)

_COMMAND_BYTES = 64 * 1024
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "A wrong request, a missing token, or a limit passed."},
    503: {"model": Failure, "description": "The state directory cannot be read or written."},
}


def create_app(state: StateDirectory, options: ApiOptions, kafka: KafkaOptions | None = None) -> FastAPI:
    access, sidecar = Access(options), Sidecar(state, options, kafka)
    metrics = Metrics(sidecar)
    metrics.registry.register(TrafficMetrics(sidecar))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with sidecar.working():
            yield

    app = FastAPIOffline(
        title="densewatch",
        summary="Stream clustering and outlier alerts for network flows.",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.sidecar, app.state.read_only = sidecar, access.read_only
    app.add_middleware(Gate, access=access, options=options, is_stale=sidecar.is_stale)
    app.add_middleware(metrics.measuring)
    for wrong in (RequestValidationError, InputError, ClientDisconnect):
        app.add_exception_handler(wrong, wrong_request)
    for unusable in (DensewatchError, OSError):
        app.add_exception_handler(unusable, _unusable_state)

    # The gate checks the token. This only tells the schema about it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.has_tokens else []
    strict = Depends(refuse_unknown_input)
    for routes in (health_routes, cluster_routes, host_routes, alert_routes, review_routes, silence_routes):
        most = options.max_body_bytes if routes is cluster_routes else _COMMAND_BYTES
        app.include_router(
            routes.router,
            prefix="/v1",
            responses=_FAILURES,
            dependencies=[*bearer, strict],
            max_body_size=most,
        )
    app.include_router(health_routes.probes, dependencies=[strict])
    app.include_router(page.router)

    @app.get("/metrics", tags=["health"], response_class=PlainTextResponse, dependencies=[*bearer, strict])
    def prometheus_metrics() -> Response:
        """Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type="text/plain; version=0.0.4")

    return app


async def _unusable_state(request: Request, error: Exception) -> Response:
    log.error("%s %r failed: %s", request.method, request.url.path, error)
    return JSONResponse({"detail": f"the state directory cannot be used: {error}"}, 503)
