"""The connection to one upstream, and what else is going on there."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from time import monotonic

import httpx

from hstar.errors import UpstreamError
from hstar.learning.samples import Visit
from hstar.settings import Upstream
from hstar.upstream.connection import Socket
from hstar.upstream.probe import Probe
from hstar.upstream.transport import wire_headers

CONNECT_SECONDS = 10
DENIED = (401, 403)

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_FORWARDED = _HOP_BY_HOP | {"host", "content-encoding", "accept-encoding", "expect", "origin", "cookie"}
_NOT_RELAYED = _HOP_BY_HOP | {"content-encoding", "date", "server", "set-cookie"}
_CREDENTIALS = {"authorization", "x-api-key", "api-key"}


@dataclass(slots=True)
class RequestSpan:
    """One request's time on an upstream."""

    started: float
    queued: bool
    """Another request was there first."""
    visit: Visit
    overlapped: bool = False
    ended: float = 0.0


class Link:
    def __init__(
        self, name: str, upstream: Upstream, transport: httpx.AsyncBaseTransport, silence_seconds: float
    ) -> None:
        self.name, self.upstream, self.url = name, upstream, upstream.url
        self.starts: list[float] = []
        """Of the requests in flight, oldest first."""
        self.in_flight = 0
        self.breaks = 0
        """Connections refused or broken so far. The server may have restarted after each."""
        self.is_unreachable = False
        """It took no connection or gave no sign of life, and nothing has answered since."""
        self.stalled: tuple[Probe, str] | None = None
        """It let a request time out, and has served none since: how that was sent, and its model."""
        self.last_heard = -inf
        self.last_served = self.last_failed = -inf
        """When a POST last succeeded, and when one last met a server error or was denied."""
        self.failed_with: int | None = None
        self._spans = 0
        self._transport, self.silence_seconds = transport, silence_seconds
        self._timeouts = httpx.Timeout(silence_seconds, connect=CONNECT_SECONDS).as_dict()
        base = httpx.URL(upstream.url)
        self._host, self._base_path = base.netloc.decode(), base.raw_path.rstrip(b"/")

    @property
    def is_down(self) -> bool:
        return self.is_unreachable or self.stalled is not None

    def heard(self) -> None:
        self.is_unreachable, self.last_heard = False, monotonic()

    def probe(self, client_headers: Mapping[str, str]) -> Probe:
        return Probe(self._transport, self.url, self._credentials(client_headers))

    @asynccontextmanager
    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[httpx.Response]:
        """Raises UpstreamError, also while the body is read. Leaving early closes the connection."""
        # httpx would add the host and the length itself, but takes longer over it.
        own = {"host": self._host} | ({"content-length": str(len(body))} if body or method != "GET" else {})
        request = httpx.Request(
            method,
            _parsed(self.url + target.partition("?")[0]),
            headers=wire_headers(own | without_credentials(headers) | self._credentials(headers)),
            stream=httpx.ByteStream(body),
            # Given only a URL, httpx would tidy the client's path and query.
            extensions={"timeout": self._timeouts, "target": self._base_path + target.encode("latin-1")},
        )
        try:
            response = await self._transport.handle_async_request(request)
            if method == "POST":
                self._note(response.status_code)
            try:
                yield response
            finally:
                await response.aclose()
        except httpx.RequestError as error:
            self.breaks += 1
            self.is_unreachable |= isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise self._explained(error) from None

    @contextmanager
    def span(self) -> Iterator[RequestSpan]:
        """Count a request as using the model for as long as the block lasts."""
        self._spans = number = self._spans + 1
        span = RequestSpan(monotonic(), self.in_flight > 0, Visit(number, self.breaks))
        self.in_flight += 1
        self.starts.append(span.started)
        try:
            yield span
        finally:
            self.in_flight -= 1
            self.starts.remove(span.started)
            span.overlapped = span.queued or self._spans != number
            span.ended = monotonic()

    def _note(self, status: int) -> None:
        self.heard()
        if status == 200:
            self.last_served, self.stalled = monotonic(), None
        elif status >= 500 or status in DENIED:
            self.last_failed, self.failed_with = monotonic(), status

    def _credentials(self, client_headers: Mapping[str, str]) -> dict[str, str]:
        """The upstream's own key if it has one, or else whatever is in the headers given."""
        if self.upstream.api_key is None:
            return {name: client_headers[name] for name in _CREDENTIALS if name in client_headers}
        key = self.upstream.api_key.get_secret_value()
        anthropic = {"x-api-key": key} if "anthropic-version" in client_headers else {}
        return {"authorization": f"Bearer {key}"} | anthropic

    def _explained(self, error: httpx.RequestError) -> UpstreamError:
        upstream = f"The upstream at {self.url}"
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return UpstreamError(502, "upstream_unreachable", f"{upstream} cannot be reached.")
        if isinstance(error, httpx.TimeoutException):
            message = f"{upstream} sent nothing for {self.silence_seconds:g} s."
            return UpstreamError(504, "upstream_timeout", message)
        return UpstreamError(502, "upstream_broke_off", f"{upstream} broke off its reply.")


def forwarded_headers(client_headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in client_headers.items()
        if name not in _NOT_FORWARDED and not name.startswith(("x-hstar-", "proxy-"))
    }


def without_credentials(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _CREDENTIALS}


def relayed_headers(response: httpx.Response) -> dict[str, str]:
    """An upstream's CORS headers stay behind, or its permissions would become hstar's."""
    decoded = ((name.decode().lower(), value.decode("latin-1")) for name, value in response.headers.raw)
    return {
        name: value
        for name, value in decoded
        if name not in _NOT_RELAYED and not name.startswith("access-control-")
    }


def chunks_of(response: httpx.Response) -> AsyncIterable[bytes]:
    """The body as it arrives. httpx's decoders slow every chunk, even when there is nothing to decode."""
    if "content-encoding" in response.headers:
        return response.aiter_bytes()
    assert isinstance(response.stream, httpx.AsyncByteStream)
    return response.stream


async def pour(response: httpx.Response, sink: Callable[[bytes], Awaitable[None]]) -> None:
    """Give the body to `sink` as it arrives, and in one piece whatever has arrived together."""
    socket, arrived = response.extensions.get("network_stream"), bytearray()
    if not isinstance(socket, Socket):
        async for chunk in chunks_of(response):
            await sink(chunk)
        return

    async def drain() -> None:
        if data := bytes(arrived):
            arrived.clear()
            await sink(data)

    socket.before_read = drain
    try:
        async for chunk in chunks_of(response):
            arrived.extend(chunk)
    except httpx.RequestError:
        await drain()
        raise
    finally:
        socket.before_read = None
    await drain()


async def body_of(response: httpx.Response) -> bytes:
    return b"".join([chunk async for chunk in chunks_of(response)])


@lru_cache(maxsize=64)
def _parsed(url: str) -> httpx.URL:
    return httpx.URL(url)
