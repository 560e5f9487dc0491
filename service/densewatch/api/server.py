"""Runs the API until it is told to stop."""

import errno
import logging
import socket
import threading
from collections.abc import Callable

import uvicorn

from densewatch.api.app import create_app
from densewatch.api.options import ApiOptions
from densewatch.errors import SettingsError
from densewatch.kafka.options import KafkaOptions
from densewatch.state.directory import StateDirectory

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stop: threading.Event) -> None:
        super().__init__(config)
        self._stop = stop

    async def on_tick(self, counter: int) -> bool:
        return self._stop.is_set() or await super().on_tick(counter)


def _log_address(url: str) -> None:
    log.info("serving the API and the page at %s", url)


def serve(
    state: StateDirectory,
    options: ApiOptions,
    stop: threading.Event | None = None,
    kafka: KafkaOptions | None = None,
    announce: Callable[[str], None] = _log_address,
) -> None:
    """Returns when `stop` is set or, on the main thread, at SIGINT or SIGTERM."""
    config = uvicorn.Config(
        create_app(state, options, kafka),
        lifespan="on",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,  # a client could name any address, and so pass its rate limit
        limit_concurrency=1000,
        timeout_graceful_shutdown=3,
    )
    with _listen(options.host, options.port) as listener:
        host = f"[{options.host}]" if ":" in options.host else options.host
        announce(f"http://{host}:{listener.getsockname()[1]}/")
        _Server(config, stop or threading.Event()).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SettingsError(
                f"port {port} is in use: stop what holds it, or choose another --port"
            ) from None
        raise SettingsError(
            f"cannot listen on {host}:{port} ({error.strerror}): check --host and --port"
        ) from None
    # Connections inherit this. asyncio sets it only on sockets it made, and without it replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
