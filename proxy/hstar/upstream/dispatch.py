"""One request to a model: sending it, reading its reply, and timing both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic, time
from typing import Protocol

import httpx
import orjson

from hstar.dialects.base import Dialect, Reply, Signal
from hstar.dialects.fit.functions import RestoredStream, StandIns
from hstar.dialects.framing import Splitter
from hstar.dialects.shapes import dig
from hstar.errors import Original, UpstreamError, UpstreamRefusal
from hstar.jsonio import Json, loads_leniently
from hstar.learning.samples import CacheGuess, Drafts, Measurement
from hstar.upstream.link import Link, RequestSpan, body_of, pour, relayed_headers
from hstar.upstream.routing import Route
from hstar.upstream.server import Need


class Listener(Protocol):
    """Is given a streamed reply as it comes."""

    def opened(self, headers: dict[str, str]) -> None: ...

    def heard(self, frame: bytes, event: Json | None, signal: Signal, calling: bool) -> None: ...

    async def flush(self) -> None: ...


@dataclass(frozen=True, slots=True)
class UpstreamResponse:
    """A model's reply, with where it came from and when."""

    route: Route
    whole: Json
    raw: bytes | None
    """The reply's own bytes, if it came whole."""
    reply: Reply
    headers: dict[str, str]
    span: RequestSpan
    first_output: float | None
    held_back: bool
    """The first output did not mark the end of the prefill."""
    garbled: bool = False
    """A frame could not be read, so `whole` lacks it and only the frames themselves will do."""

    def measured(self, guess: Callable[[int], CacheGuess | None]) -> Measurement | None:
        usage, span = self.reply.usage, self.span
        if not usage.prompt_tokens:
            return None
        first_token = None if self.held_back else self.first_output
        return Measurement(
            at=time(),
            prompt_tokens=usage.prompt_tokens,
            output_tokens=usage.output_tokens or 0,
            cached_tokens=usage.cached_tokens,
            guess=guess(usage.prompt_tokens),
            prefill_seconds=usage.prefill_seconds,
            decode_seconds=usage.decode_seconds,
            first_token_wait=first_token and first_token - span.started,
            total_wait=span.ended - span.started,
            queued=span.queued or not self.route.info.loaded,
            shared=span.overlapped and self.route.info.slots != 1,
            visit=span.visit,
            drafts=Drafts(usage.draft_tokens or 0, usage.accepted_tokens or 0),
        )


async def dispatch(
    route: Route,
    dialect: Dialect,
    body: bytes,
    query: str = "",
    listener: Listener | None = None,
    stand_ins: StandIns | None = None,
) -> UpstreamResponse:
    """Raises UpstreamError. Cancelling this closes the connection, which stops the model."""
    link = route.server.link
    headers = (
        dialect.unbound_headers(route.headers) if Need.UNBOUND_THINKING in route.needs else route.headers
    )
    headers = {**headers, "content-type": "application/json"}
    with link.span() as span:
        async with link.send("POST", dialect.route + query, headers, body) as response:
            relayed = relayed_headers(response)
            content_type = _media_type(relayed)
            if response.status_code != 200:
                raise UpstreamRefusal(link.url, response.status_code, await body_of(response), relayed)
            if content_type == dialect.framing.content_type:
                stream, raw = _Stream(link, dialect, listener, stand_ins), None
                whole = await stream.read(response, relayed)
                first_output, only_call, garbled = (
                    stream.first_output,
                    stream.opened_with_call,
                    stream.garbled,
                )
            else:
                raw, first_output, only_call, garbled = await body_of(response), None, False, False
                whole = _whole_reply(link, Original(200, relayed, raw))
                if stand_ins and (restored := stand_ins.restored(whole)) is not whole:
                    whole, raw = restored, orjson.dumps(restored)
    reply = route.server.timing.without_filler(route.backend, dialect, dialect.reply_of(whole))
    held_back = only_call and route.backend.holds_back_calls
    return UpstreamResponse(route, whole, raw, reply, relayed, span, first_output, held_back, garbled)


async def ask(route: Route, dialect: Dialect, body: Json) -> UpstreamResponse:
    """A request of hstar's own."""
    return await dispatch(
        route, dialect, orjson.dumps(body | {"model": route.model} if route.model else body)
    )


class _Stream:
    def __init__(
        self, link: Link, dialect: Dialect, listener: Listener | None, stand_ins: StandIns | None
    ) -> None:
        self._link, self._dialect, self._listener = link, dialect, listener
        self._restoring = stand_ins and RestoredStream(stand_ins)
        self._assembler, self._splitter = dialect.assembler(), Splitter(dialect.framing)
        self._closed = self.garbled = False
        self.first_output: float | None = None
        self.opened_with_call = False

    async def read(self, response: httpx.Response, headers: dict[str, str]) -> Json:
        framing = self._dialect.framing
        if self._listener:
            self._listener.opened(headers)
        await pour(response, self._feed)
        rest = self._splitter.rest
        if rest and (framing.decode(rest) or self._is_closing(rest)):
            self._take(rest + framing.template.partition(b"%b")[2])
        if not (self._assembler.finished or self._closed or self.garbled):
            message = f"The upstream at {self._link.url} ended its reply unfinished."
            raise UpstreamError(502, "upstream_broke_off", message).standing_for(self._ending(rest))
        return self._assembler.whole()

    async def _feed(self, data: bytes) -> None:
        self._link.heard()
        try:
            frames = self._splitter.feed(data)
        except ValueError as error:
            message = f"From the upstream at {self._link.url}, {error}."
            raise UpstreamError(502, "upstream_bad_reply", message) from None
        try:
            for frame in frames:
                self._take(frame)
        finally:  # what came before an error is the client's too
            if self._listener:
                await self._listener.flush()

    def _take(self, frame: bytes) -> None:
        event = self._dialect.framing.decode(frame)
        if event is None and self._is_closing(frame):
            self._closed = True
            return
        if event is None and self._dialect.framing.payload(frame).strip() not in (b"", b"[DONE]"):
            self.garbled = True
        if event and self._restoring:
            for each in self._restoring.events_for(event):
                self._pass_on(frame if each is event else self._dialect.frame(each), each)
        else:
            self._pass_on(frame, event)

    def _pass_on(self, frame: bytes, event: Json | None) -> None:
        signal = Signal.OTHER if event is None else self._assembler.feed(event)
        if signal is Signal.ERROR and event:
            refusal = UpstreamRefusal(self._link.url, _status_in(event), orjson.dumps(event), {})
            raise refusal.standing_for(self._ending(frame))
        if self.first_output is None and signal in (Signal.TOKEN, Signal.CALL):
            self.first_output, self.opened_with_call = monotonic(), signal is Signal.CALL
        if self._listener:
            self._listener.heard(frame, event, signal, self._assembler.calling)

    def _ending(self, frame: bytes) -> Original:
        return Original(200, {"content-type": self._dialect.framing.content_type}, frame, ends_stream=True)

    def _is_closing(self, frame: bytes) -> bool:
        return frame.split() == self._dialect.end_frame.split() != []


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "application/octet-stream").partition(";")[0].strip().lower()


def _whole_reply(link: Link, original: Original) -> Json:
    try:
        whole = loads_leniently(original.body)
    except ValueError:
        whole = None
    if not isinstance(whole, dict):
        message = (
            f"The upstream at {link.url} sent {_media_type(original.headers)} that is not a model's reply."
        )
        raise UpstreamError(502, "upstream_bad_reply", message).standing_for(original)
    if whole.get("error"):
        raise UpstreamRefusal(link.url, _status_in(whole), original.body, {}).standing_for(original)
    return whole


def _status_in(event: Json) -> int:
    """The status that an error inside a 200 would have had."""
    code = dig(event, int, "error", "code")
    return code if code and 400 <= code < 600 else 502
