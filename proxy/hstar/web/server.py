"""Running the proxy: as a process of its own, or inside another program's event loop."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import httpx
import uvicorn

from hstar.settings import Settings
from hstar.upstream.transport import PooledTransport
from hstar.web.access import STATUS_PAGE
from hstar.web.app import create_app
from hstar.web.services import Services

log = logging.getLogger(__name__)

THREAD_SLICE_SECONDS = 0.0005
"""How long the planner's thread can keep the event loop waiting. The default is ten times this."""
IDLE_CLIENT_SECONDS = 120
"""Longer than clients keep a socket, so that they are never the ones to find it closed."""


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, transport: httpx.AsyncBaseTransport) -> None:
        self._services = Services(settings, transport)
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        self.socket = socket.create_server((settings.host, settings.port), family=family)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{settings.host}]" if family is socket.AF_INET6 else settings.host
        self.url = f"http://{host}:{self.socket.getsockname()[1]}"
        config = uvicorn.Config(
            create_app(self._services),
            lifespan="on",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_CLIENT_SECONDS,
            timeout_graceful_shutdown=settings.drain_seconds,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.events.close()  # event feeds never end by themselves, and would hold up the drain
        await super().shutdown(sockets)


class _Guest(_Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def serve(settings: Settings) -> None:
    """Until a signal. Raises OSError if the port is taken, and StoreError for a wrong store_url."""
    server = _Server(settings, PooledTransport())
    log.info(
        "Set your agent's base_url to %s/v1. The status page is %s%s", server.url, server.url, STATUS_PAGE
    )
    gc.freeze()  # what is imported lives for good, so collections need not walk it
    sys.setswitchinterval(THREAD_SLICE_SECONDS)
    server.run([server.socket])


@asynccontextmanager
async def running(
    settings: Settings, transport: httpx.AsyncBaseTransport | None = None
) -> AsyncIterator[str]:
    """The proxy's base URL, for as long as the block lasts. Upstreams are reached by `transport`."""
    server = _Guest(settings, transport or PooledTransport())
    serving = asyncio.create_task(server.serve([server.socket]))
    try:
        yield server.url
    finally:
        server.should_exit = True
        await serving
