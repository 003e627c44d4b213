"""One HTTP connection: that of httpcore, the library under httpx, on a socket straight from asyncio.

httpcore's own sockets go through anyio, whose cancel scopes and checkpoints slow every read and write.
The errors raised here are httpx's, and pass through httpcore unchanged.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import cache
from typing import Any

import httpcore
import httpx


async def connect(origin: httpcore.Origin, seconds: float | None) -> httpcore.AsyncHTTP11Connection:
    certificates = _system_certificates() if origin.scheme == b"https" else None
    try:
        async with asyncio.timeout(seconds):
            streams = await asyncio.open_connection(origin.host.decode(), origin.port, ssl=certificates)
    except OSError as error:
        raise httpx.ConnectError(str(error)) from error
    connection = httpcore.AsyncHTTP11Connection(origin, Socket(*streams))
    # One request at a time has a connection. httpcore's lock would cost each four turns of the event loop.
    connection._state_lock = nullcontext()  # type: ignore[assignment]
    return connection


class Socket(httpcore.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[bytes] = []
        self.before_read: Callable[[], Awaitable[None]] | None = None
        """Called when all that has arrived has been parsed."""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:  # noqa: ASYNC109
        """A request goes out in one piece, when its response is first awaited. A failure shows there."""
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:  # noqa: ASYNC109
        if self.before_read:
            await self.before_read()
        if self._unsent and not self._writer.is_closing():
            self._writer.write(b"".join(self._unsent))
            self._unsent.clear()
        try:
            async with asyncio.timeout(timeout):
                return await self._reader.read(max_bytes)
        except TimeoutError as error:
            raise httpx.ReadTimeout(str(error)) from error
        except OSError as error:
            raise httpx.ReadError(str(error)) from error

    async def aclose(self) -> None:
        """At once: a server that is not reading must not keep a cancelled request open."""
        self._writer.transport.abort()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":  # httpcore's way to ask whether the server has closed an idle socket
            return self._reader.at_eof() or self._writer.is_closing()
        return None


@cache
def _system_certificates() -> ssl.SSLContext:
    """A private CA is installed in the system's store, and not in the one that httpx brings."""
    return ssl.create_default_context()
