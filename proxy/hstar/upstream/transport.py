"""The httpx transport through which every upstream is reached.

hstar calls a transport directly. An `AsyncClient` would add to each request's time, share cookies
between callers, and send loopback traffic to `HTTP_PROXY`.

httpx's pool inspects all of its connections whenever a request starts or ends, which with hundreds
of streams costs more than the streams do. So each connection here has a pool to itself, and the
idle ones wait on a stack.
"""

import asyncio
import ssl
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cache, partial
from time import monotonic
from typing import NamedTuple

import httpx

IDLE_SOCKET_SECONDS = 4.0
"""Below the five seconds after which llama.cpp and vLLM close theirs."""
SWEEP_SECONDS = 1.0
STALE_SOCKET_SECONDS = 1.0
"""A connection that breaks later than this was alive, and the server may have acted on the request."""

_DEFAULT_HEADERS = {"accept": "*/*", "user-agent": "hstar"}


class _Idle(NamedTuple):
    since: float
    connection: httpx.AsyncHTTPTransport


class PooledTransport(httpx.AsyncBaseTransport):
    """Opens as many connections as there are requests, and closes those that go unused."""

    def __init__(self) -> None:
        self._idle: defaultdict[tuple[str, bytes], deque[_Idle]] = defaultdict(deque)
        self._sweeper: asyncio.Task[None] | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        idle, began = self._idle[request.url.scheme, request.url.netloc], monotonic()
        try:
            return await self._send(request, idle.pop().connection if idle else _connection(), idle)
        except (httpx.ReadError, httpx.RemoteProtocolError):
            if monotonic() - began > STALE_SOCKET_SECONDS:
                raise
            # A kept-alive socket that the server had closed. Nothing was answered, so try a new one.
            return await self._send(request, _connection(), idle)

    async def aclose(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        await self._close_idle(before=float("inf"))

    async def _send(
        self, request: httpx.Request, connection: httpx.AsyncHTTPTransport, idle: deque[_Idle]
    ) -> httpx.Response:
        try:
            response = await connection.handle_async_request(request)
        except BaseException:
            await connection.aclose()
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, partial(self._release, connection, idle))
        return response

    async def _release(
        self, connection: httpx.AsyncHTTPTransport, idle: deque[_Idle], reusable: bool
    ) -> None:
        if not reusable:
            await connection.aclose()
            return
        idle.append(_Idle(monotonic(), connection))
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        """httpx would close an expired socket only when it is next used."""
        while any(self._idle.values()):
            await asyncio.sleep(SWEEP_SECONDS)
            await self._close_idle(before=monotonic() - IDLE_SOCKET_SECONDS)

    async def _close_idle(self, before: float) -> None:
        for idle in list(self._idle.values()):
            while idle and idle[0].since < before:
                await idle.popleft().connection.aclose()


class _Body(httpx.AsyncByteStream):
    """A response's body, which gives its connection up when it is closed."""

    def __init__(self, stream: httpx.AsyncByteStream, release: Callable[[bool], Awaitable[None]]) -> None:
        self._stream, self._release = stream, release
        self._read_to_end = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield chunk
        self._read_to_end = True

    async def aclose(self) -> None:
        reusable = False
        try:
            await self._stream.aclose()
            reusable = self._read_to_end
        finally:
            await self._release(reusable)


def wire_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    """The bytes that the client sent. httpx refuses a space at the end, as in `Bearer ` with no key."""
    named = _DEFAULT_HEADERS | {name.lower(): value for name, value in headers.items()}
    return [(name.encode(), value.encode("latin-1", "replace").strip()) for name, value in named.items()]


def _connection() -> httpx.AsyncHTTPTransport:
    limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SOCKET_SECONDS)
    return httpx.AsyncHTTPTransport(verify=_system_certificates(), limits=limits)


@cache
def _system_certificates() -> ssl.SSLContext:
    """A private CA is installed in the system's store, and not in the one that httpx brings."""
    return ssl.create_default_context()
