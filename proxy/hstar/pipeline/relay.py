"""Relay: give the client the reply in the form that it asked for."""

from collections.abc import Sequence
from time import time
from uuid import uuid4

import orjson

from hstar.adaptations import Adaptation
from hstar.dialects.base import Signal
from hstar.jsonio import Json
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Attempt, History, Turn
from hstar.settings import Settings
from hstar.upstream.dispatch import UpstreamResponse

NEAR_LIMIT = 0.8


class Relay:
    def __init__(
        self, settings: Settings, exchange: Exchange, turn: Turn, history: History | None, hold: bool
    ) -> None:
        self._turn, self._exchange, self._dialect = turn, exchange, turn.dialect
        self.is_live = turn.request.stream and not hold
        """Frames go to the client as they come."""
        self.begun = False
        """Some of the model's reply has gone, so there is no trying again."""
        self._headers: dict[str, str] = {}
        self._frames: list[bytes] = []
        self._held: list[bytes] = []
        self._holds_calls = self._hides_usage = False
        self._near_limit = (
            len(turn.raw) > NEAR_LIMIT * settings.max_body_bytes
            or len(turn.request.messages) > NEAR_LIMIT * settings.max_request_messages
        )
        self._ping_interval = settings.ping_interval
        self._reported_tokens: int | None = None
        if history:
            exchange.note("conversation", history.run.name)
            exchange.note("run", history.run.id)

    def keep_alive(self) -> None:
        if self._turn.request.stream and self._ping_interval and not self._turn.bypass:
            self._exchange.keep_alive(self._dialect, self._ping_interval)

    def describe(self, attempt: Attempt, adaptations: Sequence[Adaptation]) -> None:
        """Set the headers that say what is being forwarded."""
        note, rewrite = self._exchange.note, attempt.rewrite
        note("action", rewrite.action if rewrite else self._turn.plain_action)
        note("model", attempt.route.model)
        if adaptations:
            note("adapted", ", ".join(adaptations))
        else:  # an earlier attempt may have gone to another server
            self._exchange.notes.pop("x-hstar-adapted", None)
        if rewrite is None:
            return
        if rewrite.reason in ("prewarm", "pause") and "x-hstar-compaction" not in self._exchange.notes:
            note("compaction", f"reason={rewrite.reason}")
        assessment = rewrite.assessment
        original_tokens = assessment.calibration.tokens(assessment.prompt.original_size)
        note("tokens", assessment.tokens)
        note("original-tokens", original_tokens)
        note("threshold", assessment.targets.stated_threshold or "none")
        if self._near_limit and rewrite.sent.plan:
            # Told the true size, the client compacts by itself before hstar has to refuse it.
            self._reported_tokens = original_tokens

    def expect(self, *, own_usage: bool, marks: bool) -> None:
        """Usage that only hstar asked for is left out. A call that may copy a mark waits to be checked."""
        self._hides_usage, self._holds_calls = own_usage, marks

    def opened(self, headers: dict[str, str]) -> None:
        self._headers, self._frames, self._held = headers, [], []

    def heard(self, frame: bytes, event: Json | None, signal: Signal, calling: bool) -> None:
        if signal is Signal.USAGE and self._hides_usage:
            return
        if event and (reported := self._as_reported(event)) is not event:
            frame = self._dialect.frame(reported)
        waits = not self.is_live or (calling and self._holds_calls)
        (self._held if waits else self._frames).append(frame)

    async def flush(self) -> None:
        if self._frames:
            frames, self._frames, self.begun = self._frames, [], True
            await self._exchange.start_stream(self._dialect.framing, self._headers)
            await self._exchange.write(b"".join(frames))

    async def finish(self, response: UpstreamResponse, whole: Json) -> None:
        """`whole` is the response's, or a repaired one."""
        if self._turn.request.stream and response.raw is None and whole is response.whole:
            await self._end_stream(self._frames + self._held, response.headers)
        elif (
            whole is response.whole
            and response.raw
            and not (self._turn.request.stream or self._reported_tokens)
        ):
            await self._exchange.respond(200, response.raw, response.headers)
        else:
            headers = {name: value for name, value in response.headers.items() if name != "content-type"}
            await self._send_whole(self._as_reported(whole), headers)

    async def say(self, text: str) -> None:
        """Answer in the model's place."""
        await self._send_whole(self._dialect.answer(self._turn.model, text, uuid4().hex, time()), {})

    async def _send_whole(self, whole: Json, headers: dict[str, str]) -> None:
        request, dialect = self._turn.request, self._dialect
        if request.stream:
            await self._end_stream(
                [*map(dialect.frame, dialect.events_of(whole, request.wants_usage))], headers
            )
        else:
            await self._exchange.respond(200, orjson.dumps(whole), headers)

    async def _end_stream(self, frames: list[bytes], headers: dict[str, str]) -> None:
        await self._exchange.start_stream(self._dialect.framing, headers)
        await self._exchange.write(b"".join([*frames, self._dialect.end_frame]), last=True)

    def _as_reported(self, event: Json) -> Json:
        return (
            self._dialect.with_prompt_tokens(event, self._reported_tokens) if self._reported_tokens else event
        )
