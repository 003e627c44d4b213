"""Running the proxy: as a process of its own, or inside another program's event loop."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import httpx
import uvicorn

from hstar.settings import Settings
from hstar.settings.sources import SettingsError
from hstar.telemetry.display import printable
from hstar.telemetry.metrics import contained
from hstar.upstream.transport import PooledTransport
from hstar.web.access import STATUS_PAGE
from hstar.web.app import create_app
from hstar.web.reload import NEED_A_RESTART, as_far_as_possible, changed
from hstar.web.services import Services

log = logging.getLogger(__name__)

T = TypeVar("T")
ReadAgain = Callable[[Settings], Settings]
"""Is given the settings in force. Raises SettingsError."""

THREAD_SLICE_SECONDS = 0.0005
"""How long the planner's thread can keep the event loop waiting. The default is ten times this."""
IDLE_CLIENT_SECONDS = 120
"""Longer than clients keep a socket, so that they are never the ones to find it closed."""


class _Server(uvicorn.Server):
    def __init__(
        self, settings: Settings, transport: httpx.AsyncBaseTransport, temporary: bool = False
    ) -> None:
        self._services = Services(settings, transport, temporary)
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


class _Service(_Server):
    def __init__(self, settings: Settings, read_again: ReadAgain, hangups: list[int]) -> None:
        super().__init__(settings, PooledTransport())
        self._read_again, self._hangups = read_again, hangups

    async def on_tick(self, counter: int) -> bool:
        if self._hangups:
            self._hangups.clear()
            with contained(self._services.metrics, "reload"):
                await self._reload()
        return await super().on_tick(counter)

    async def _reload(self) -> None:
        old = self._services.current.settings
        try:
            asked = await asyncio.to_thread(self._read_again, old)
            new = as_far_as_possible(old, asked)
        except SettingsError as error:
            log.error(
                "Not reloaded, so the old settings stay in force. %s",
                printable("; ".join(str(error).splitlines())),
            )
            self._services.metrics.failure("reload")
            return
        self._services.reconfigure(new)
        logging.getLogger("hstar").setLevel(new.log_level.upper())
        if new.workspaces and not asked.workspaces:
            log.warning("Every key is revoked. With no workspace in the file, a restart will let anyone in.")
        if waiting := [name for name in changed(new, asked) if name in NEED_A_RESTART]:
            log.warning("These take effect only after a restart: %s.", ", ".join(waiting))
        log.info("Reloaded. Changed: %s.", ", ".join(changed(old, new)) or "nothing")


def serve(settings: Settings, read_again: ReadAgain, hangups: list[int]) -> None:
    """Until a signal stops it. It reloads whenever it finds anything in `hangups`.

    Raises OSError if the port is taken, and StoreError for a wrong store_url."""
    server = _Service(settings, read_again, hangups)
    log.info(
        "Set your agent's base_url to %s/v1. The status page is %s%s", server.url, server.url, STATUS_PAGE
    )
    run_tuned(server.serve([server.socket]))


def run_tuned(main: Coroutine[Any, Any, T]) -> T:
    """asyncio.run for a process that is given over to the proxy."""
    gc.freeze()  # what is imported lives for good, so collections need not walk it
    sys.setswitchinterval(THREAD_SLICE_SECONDS)
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        return runner.run(main)


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # there is none for Windows
        return asyncio.SelectorEventLoop()
    return uvloop.new_event_loop()


@asynccontextmanager
async def running(
    settings: Settings, transport: httpx.AsyncBaseTransport | None = None, *, temporary: bool = False
) -> AsyncIterator[str]:
    """The proxy's base URL, for as long as the block lasts. Upstreams are reached by `transport`."""
    server = _Guest(settings, transport or PooledTransport(), temporary)
    serving = asyncio.create_task(server.serve([server.socket]))
    try:
        yield server.url
    finally:
        server.should_exit = True
        await serving
