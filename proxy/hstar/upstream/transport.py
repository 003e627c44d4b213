"""The httpx transport through which every upstream is reached.

hstar calls a transport directly. An `AsyncClient` would add to each request's time, share cookies
between callers, and send loopback traffic to `HTTP_PROXY`.

The pool in httpx's own transport inspects every connection whenever a request starts or ends, which
with hundreds of streams costs more than the streams do. Here the idle connections wait on a stack.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import NamedTuple

import httpcore
import httpx

from hstar.upstream.connection import connect

IDLE_SOCKET_SECONDS = 4.0
"""Below the five seconds after which llama.cpp and vLLM close theirs."""
SWEEP_SECONDS = 0.5
STALE_SOCKET_SECONDS = 1.0
"""A connection that breaks later than this was alive, and the server may have acted on the request."""

_DEFAULT_HEADERS = {"accept": "*/*", "user-agent": "hstar"}


class _Idle(NamedTuple):
    since: float
    connection: httpcore.AsyncHTTP11Connection


class PooledTransport(httpx.AsyncBaseTransport):
    """Opens as many connections as there are requests, and closes those that go unused."""

    def __init__(self) -> None:
        self._idle: defaultdict[tuple[str, bytes], deque[_Idle]] = defaultdict(deque)
        self._sweeper: asyncio.Task[None] | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, began = request.url, monotonic()
        idle = self._idle[url.scheme, url.netloc]
        sent = httpcore.Request(
            request.method,
            httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
            headers=request.headers.raw,
            content=await request.aread(),
            extensions=request.extensions,
        )
        while idle and idle[-1].connection.has_expired():
            await idle.pop().connection.aclose()
        if idle:
            try:
                return await self._send(sent, idle.pop().connection, idle)
            except (httpx.ReadError, httpx.RemoteProtocolError):
                # The server may have been closing it for being idle. It has no such cause to close a new one.
                if monotonic() - began > STALE_SOCKET_SECONDS:
                    raise
        return await self._send(sent, await _open(sent), idle)

    async def aclose(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        await self._close_idle(before=float("inf"))

    async def _send(
        self, request: httpcore.Request, connection: httpcore.AsyncHTTP11Connection, idle: deque[_Idle]
    ) -> httpx.Response:
        try:
            with _as_httpx_errors():
                response = await connection.handle_async_request(request)
        except BaseException:
            await connection.aclose()
            raise
        body = _Body(response, partial(self._release, connection, idle))
        return httpx.Response(
            response.status, headers=response.headers, stream=body, extensions=response.extensions
        )

    async def _release(self, connection: httpcore.AsyncHTTP11Connection, idle: deque[_Idle]) -> None:
        if not connection.is_idle():
            await connection.aclose()
            return
        idle.append(_Idle(monotonic(), connection))
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        while any(self._idle.values()):
            await asyncio.sleep(SWEEP_SECONDS)
            await self._close_idle(before=monotonic() - IDLE_SOCKET_SECONDS)

    async def _close_idle(self, before: float) -> None:
        for idle in list(self._idle.values()):
            while idle and idle[0].since < before:
                await idle.popleft().connection.aclose()


class _Body(httpx.AsyncByteStream):
    """A response's body, which gives its connection up when it is closed."""

    def __init__(self, response: httpcore.Response, release: Callable[[], Awaitable[None]]) -> None:
        self._response, self._release = response, release

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert isinstance(self._response.stream, AsyncIterable)
        with _as_httpx_errors():
            async for chunk in self._response.stream:
                yield chunk

    async def aclose(self) -> None:
        try:
            await self._response.aclose()
        finally:
            await self._release()


def wire_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    """The bytes that the client sent. httpx refuses a space at the end, as in `Bearer ` with no key."""
    named = _DEFAULT_HEADERS | {name.lower(): value for name, value in headers.items()}
    return [(name.encode(), value.encode("latin-1", "replace").strip()) for name, value in named.items()]


async def _open(request: httpcore.Request) -> httpcore.AsyncHTTP11Connection:
    return await connect(request.url.origin, request.extensions.get("timeout", {}).get("connect"))


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except httpcore.RemoteProtocolError as error:
        raise httpx.RemoteProtocolError(str(error)) from error
    except httpcore.LocalProtocolError:
        # Its own message quotes the header, which may be a key.
        raise httpx.LocalProtocolError("a header or the path is not valid in HTTP") from None
