"""Ollama's own chat route, whose streams are lines of JSON."""

from datetime import UTC, datetime
from typing import Any

from hstar.dialects.base import Assembler, JsonFormat, Reply, Request, Signal, Usage
from hstar.dialects.calls import call_of
from hstar.dialects.chat.family import ChatFamily, amended_message, lone_question
from hstar.dialects.framing import NDJSON
from hstar.dialects.shapes import (
    count,
    dig,
    error_message,
    objects,
    only,
    optional,
    positive,
    seconds,
    without,
)
from hstar.jsonio import Json

_NANOSECONDS = 1e9

_SPOKEN = ("content", "thinking")


class OllamaAssembler(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._message: Json = {"role": "assistant", "content": ""}
        self._spoken: dict[str, list[str]] = {}
        self._calls: list[Json] = []
        self._logprobs: list[Json] = []

    def feed(self, event: Json) -> Signal:
        if event.get("error"):
            self.error = error_message(event)
            return Signal.ERROR
        self._envelope.update(event)
        self.finished |= event.get("done") is True
        message = dig(event, dict, "message") or {}
        self._message.update(without(message, *_SPOKEN))
        self._logprobs += objects(event, "logprobs")
        self._calls += (calls := objects(message, "tool_calls"))
        self.calling |= bool(calls)
        signal = Signal.CALL if calls else Signal.OTHER
        for key in _SPOKEN:
            if piece := dig(message, str, key):
                self._spoken.setdefault(key, []).append(piece)
                signal = Signal.TOKEN
        return signal

    def whole(self) -> Json:
        message = self._message | {key: "".join(pieces) for key, pieces in self._spoken.items()}
        if self._calls:
            message["tool_calls"] = self._calls
        return (
            self._envelope | {"message": message} | ({"logprobs": self._logprobs} if self._logprobs else {})
        )


class Ollama(ChatFamily):
    name = "ollama"
    route = "/api/chat"
    framing = NDJSON
    assembler = OllamaAssembler
    format_keys = ("format",)

    def read(self, body: Json) -> Request:
        messages = optional(body, "messages", list) or []
        options = optional(body, "options", dict) or {}
        return Request(
            body,
            model=optional(body, "model", str) or "",
            messages=messages,
            stream=optional(body, "stream", bool) is not False,
            preamble=self.read_preamble(body, messages),
            output_cap=positive(options, "num_predict", "options"),
            json_format=_json_format(body.get("format")),
            window=positive(options, "num_ctx", "options"),
            # With no messages, the request only loads or unloads the model.
            opaque=not messages,
        )

    def with_output_cap(self, body: Json, cap: int) -> Json:
        return body | {"options": (body.get("options") or {}) | {"num_predict": cap}}

    def timeable(self, body: Json) -> Json:
        """Whole replies report their durations too."""
        return body

    def question(self, like: Json, prompt: str) -> Json:
        # Other load-time options, `num_ctx` above all, would reload the model and lose its cache.
        kept = only(like, "model", "think", "keep_alive", "shift", *self.format_keys)
        options = without(like.get("options") or {}, "stop")
        return kept | {"options": options} | lone_question(prompt)

    def reply_of(self, whole: Json) -> Reply:
        return Reply(
            text=dig(whole, str, "message", "content") or "",
            calls=tuple(map(call_of, objects(whole, "message", "tool_calls"))),
            cut_off=whole.get("done_reason") == "length",
            usage=Usage(
                # The count includes cached tokens; the duration covers only the others.
                prompt_tokens=count(whole, "prompt_eval_count"),
                cached_tokens=count(whole, "prompt_eval_cached_count"),
                output_tokens=count(whole, "eval_count"),
                prefill_seconds=seconds(whole, "prompt_eval_duration", per_second=_NANOSECONDS),
                decode_seconds=seconds(whole, "eval_duration", per_second=_NANOSECONDS),
            ),
        )

    def as_history(self, whole: Json) -> list[Json]:
        return [{"role": "assistant"} | (dig(whole, dict, "message") or {})]

    def amend(self, whole: Json, reply: Reply) -> Json:
        old = self.reply_of(whole)
        message = amended_message(dig(whole, dict, "message"), old, reply)
        counts = _counts(reply.usage.prompt_tokens or 0, reply.usage.output_tokens or 0)
        return whole | {"message": message} | (counts if reply.usage != old.usage else {})

    def with_prompt_tokens(self, event: Json, tokens: int) -> Json:
        return event | {"prompt_eval_count": tokens} if "prompt_eval_count" in event else event

    def answer(self, model: str, text: str, reply_id: str, now: float) -> Json:
        return {
            "model": model,
            "created_at": datetime.fromtimestamp(now, UTC).isoformat(),
            "message": {"role": "assistant", "content": text},
            "done": True,
            "done_reason": "stop",
        } | _counts(0, 0)

    def events_of(self, whole: Json, wants_usage: bool) -> list[Json]:
        # Some clients read nothing but the counts from the closing line.
        opening = only(whole, "model", "created_at", "message", "logprobs") | {"done": False}
        return [opening, without(whole, "logprobs") | {"message": {"role": "assistant", "content": ""}}]

    def error_body(self, status: int, code: str, message: str, details: Json) -> Json:
        return {"error": message, "code": code} | details


def _json_format(wanted: Any) -> JsonFormat | None:
    if type(wanted) is dict:
        return JsonFormat(wanted)
    return JsonFormat() if wanted == "json" else None


def _counts(prompt_tokens: int, output_tokens: int) -> Json:
    return {"prompt_eval_count": prompt_tokens, "eval_count": output_tokens}
