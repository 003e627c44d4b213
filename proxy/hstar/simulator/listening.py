"""Serving one handler for as long as a block runs, inside the caller's event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial

import uvicorn
from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

IDLE_CLIENT_SECONDS = 120
"""Longer than clients keep a socket, so that they are never the ones to find it closed."""

Handler = Callable[[Request], AbstractAsyncContextManager[Response]]
"""A context manager, so that it can hold a slot or a connection until its response has been sent."""


class _Hosted(uvicorn.Server):
    """Leaves signals to the program that hosts it, and runs until it is told to stop."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self.stop.wait()


@asynccontextmanager
async def listening(handler: Handler, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Yields the base URL. Raises OSError if the port is taken."""
    family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    config = uvicorn.Config(
        partial(_until_hangup, handler),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=IDLE_CLIENT_SECONDS,
        timeout_graceful_shutdown=1,
    )
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = _Hosted(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{address}:{listener.getsockname()[1]}"
        finally:
            server.stop.set()
            await serving


async def _until_hangup(handler: Handler, scope: Scope, receive: Receive, send: Send) -> None:
    """Like an inference server, stop working for a client that has left."""
    request = Request(scope, receive)

    async def respond() -> None:
        async with handler(request) as response:
            await response(scope, receive, send)

    with suppress(ClientDisconnect):
        await request.body()
        async with asyncio.TaskGroup() as group:
            responding = group.create_task(respond())
            hangup = asyncio.ensure_future(receive())
            try:
                await asyncio.wait([responding, hangup], return_when=asyncio.FIRST_COMPLETED)
            finally:
                responding.cancel()
                hangup.cancel()
