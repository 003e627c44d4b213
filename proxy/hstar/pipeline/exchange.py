"""One client request and its response, over plain ASGI: frameworks hide a hang-up from the handler."""

import asyncio
import zlib
from collections.abc import Mapping
from time import monotonic
from types import TracebackType
from urllib.parse import quote

import orjson
from starlette.types import Receive, Scope, Send

from hstar.dialects.base import Dialect
from hstar.dialects.framing import Framing
from hstar.dialects.shapes import dig, error_message
from hstar.errors import HangUp, RequestError, UpstreamRefusal
from hstar.jsonio import Json, loads

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_HEADER_SAFE = " !\"#$&'()*+,/:;<=>?@[\\]^`{|}"
_LONGEST_HEADER = 1000


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self.notes: dict[str, str] = {}
        """X-Hstar-* headers for the response."""
        self.status: int | None = None
        self.finished = False
        self._last_sent = monotonic()
        self._ping_timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None

    @property
    def query(self) -> str:
        """With its question mark, if there is one."""
        text: str = self.scope["query_string"].decode("latin-1")
        return text and f"?{text}"

    async def read_body(self, limit: int) -> bytes:
        too_large = RequestError(
            413, "body_too_large", f"The body is larger than the limit of {limit} bytes."
        )
        if int(self.headers.get("content-length", 0)) > limit:
            raise too_large
        chunks, size, more = [], 0, True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise HangUp
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            if size > limit:
                raise too_large
        body = _decompressed(b"".join(chunks), self.headers.get("content-encoding", "identity"), limit + 1)
        if len(body) > limit:
            raise too_large
        return body

    def until_hangup(self) -> "_HangUpWatch":
        """Once the body is read: a block that is cancelled, raising HangUp, if the client goes."""
        return _HangUpWatch(self, self._receive)

    def note(self, name: str, value: object) -> None:
        text = str(value)
        safe = text if text.isascii() and text.isalnum() else quote(text, safe=_HEADER_SAFE)
        self.notes[f"x-hstar-{name}"] = safe[:_LONGEST_HEADER]

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Send the response's head, unless a ping has had to send one already."""
        if self.status is None:
            self.status = status
            pairs = [*headers.items(), *self.notes.items()]
            encoded = [(name.encode(), value.encode("latin-1")) for name, value in pairs]
            await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def start_stream(self, framing: Framing, headers: Mapping[str, str]) -> None:
        await self.start(200, {"content-type": framing.content_type, "cache-control": "no-cache", **headers})

    async def write(self, data: bytes, last: bool = False) -> None:
        """Waits while the client is slow to read, which holds the upstream back in turn."""
        self._last_sent, self.finished = monotonic(), last
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def respond(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        await self.start(
            status, {**headers, "content-type": "application/json", "content-length": str(len(body))}
        )
        await self.write(body, last=True)

    async def fail(self, error: RequestError, dialect: Dialect, verbatim: bool = False) -> None:
        """Tell the client: by status if there is still time, and otherwise inside its stream.

        With `verbatim`, whatever the upstream sent goes in place of hstar's account of it.
        """
        if self.finished:
            return
        own = _json_object(error.body) if isinstance(error, UpstreamRefusal) else None
        if verbatim and (original := error.original) and (self.status is None or original.ends_stream):
            await self.start(original.status, original.headers)
            await self.write(original.body, last=True)
        elif self.status is None:
            body = own or dialect.error_body(error.status, error.code, error.message, error.details)
            await self.respond(error.status, orjson.dumps(body), error.headers)
        elif own and "error" in own and not dialect.framing.named:
            await self.write(dialect.frame(own), last=True)
        else:
            # Clients of a stream of named events skip an error that is not in their dialect's own form.
            code, message = dig(own, str, "error", "code"), error_message(own) if own else error.message
            event = dialect.error_event(error.status, code or error.code, message, error.details)
            await self.write(dialect.frame(event), last=True)

    def keep_alive(self, dialect: Dialect, interval: float) -> None:
        """Ping after each silent interval, since some clients give up on a long prefill."""
        if self.finished:
            return
        silence = monotonic() - self._last_sent
        if silence >= interval and (self._ping is None or self._ping.done()):
            self._ping, silence = asyncio.create_task(self._send_ping(dialect)), 0
        wait = interval - silence if silence < interval else interval
        self._ping_timer = asyncio.get_running_loop().call_later(wait, self.keep_alive, dialect, interval)

    def stop_pings(self) -> None:
        for pending in (self._ping_timer, self._ping):
            if pending:
                pending.cancel()

    async def _send_ping(self, dialect: Dialect) -> None:
        await self.start_stream(dialect.framing, {})
        if not self.finished:
            await self.write(dialect.ping_for(self.headers))


class _HangUpWatch:
    def __init__(self, exchange: Exchange, receive: Receive) -> None:
        self._exchange, self._receive = exchange, receive
        self._hung_up = False

    def __enter__(self) -> None:
        handler = asyncio.current_task()
        assert handler is not None
        self._handler = handler
        self._watcher = asyncio.create_task(self._watch())

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._watcher.cancel()
        self._exchange.stop_pings()
        if self._hung_up and self._handler.uncancel() == 0:
            raise HangUp from None

    async def _watch(self) -> None:
        await self._receive()
        if not self._exchange.finished:
            self._hung_up = True
            self._handler.cancel()


def _decompressed(body: bytes, encoding: str, most: int) -> bytes:
    match encoding.strip().lower():
        case "identity" | "":
            return body
        case "gzip" | "x-gzip" | "deflate":
            try:
                return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, most)
            except zlib.error:
                raise RequestError(400, "bad_encoding", f"The body is not valid {encoding}.") from None
    raise RequestError(415, "bad_encoding", "Content-Encoding must be gzip, deflate or none.")


def _json_object(body: bytes) -> Json | None:
    try:
        value = loads(body)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
