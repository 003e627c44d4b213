"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any

from hstar.dialects.base import Dialect, JsonFormat, Reply, Request, Usage
from hstar.dialects.chat.family import lone_question, read_messages
from hstar.dialects.content import has_markers, read_content, reply_text, with_marker, with_reply_text
from hstar.dialects.framing import NAMED_SSE
from hstar.dialects.messages.items import edit_message, read_message, with_inputs
from hstar.dialects.messages.stream import MessagesAssembler, events_of, input_text
from hstar.dialects.preamble import ToolKeys
from hstar.dialects.shapes import count, dig, objects, only, optional, positive, without
from hstar.jsonio import Json
from hstar.messages.items import Call, Item

MIN_THINKING_BUDGET = 1024
BINDING_BETA = "thinking-binding-controls-2026-08-01"
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Messages(Dialect):
    name = "messages"
    route = "/v1/messages"
    framing = NAMED_SSE
    system_key = "system"
    tool_keys = ToolKeys("input_schema")
    assembler = MessagesAssembler
    format_keys = ("output_config", "output_format")

    def read(self, body: Json) -> Request:
        read_content(body.get("system"), "system")
        # The second name is the one that structured output had as a beta.
        wanted = dig(body, dict, "output_config", "format") or dig(body, dict, "output_format")
        messages = read_messages(body)
        return Request(
            body,
            model=optional(body, "model", str) or "",
            messages=messages,
            stream=bool(optional(body, "stream", bool)),
            preamble=self.read_preamble(body, messages),
            output_cap=positive(body, "max_tokens"),
            json_format=JsonFormat(dig(wanted, dict, "schema")) if wanted else None,
        )

    def items_of(self, message: Any, where: str) -> tuple[Item, ...]:
        return read_message(message, where)

    def edit(self, message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
        return edit_message(message, before, after)

    def with_output_cap(self, body: Json, cap: int) -> Json:
        """Servers refuse a thinking budget that is not below the cap, so it shrinks too."""
        capped = body | {"max_tokens": cap}
        if (count(body, "thinking", "budget_tokens") or 0) < cap:
            return capped
        if cap <= MIN_THINKING_BUDGET:
            # No budget is legal. Disabling thinking would change the prompt, so leave it to the server.
            return without(capped, "thinking")
        return capped | {"thinking": body["thinking"] | {"budget_tokens": max(MIN_THINKING_BUDGET, cap // 2)}}

    def with_cache_markers(self, body: Json, marker: Json) -> Json:
        return (
            body if has_markers(body) else with_marker(with_marker(body, "system", marker), "tools", marker)
        )

    def unbound(self, body: Json) -> Json:
        # The models that bind their thinking think unless they are told not to.
        thinking = dig(body, dict, "thinking") or {"type": "adaptive"}
        if thinking.get("type") == "disabled":
            return body
        binding = (dig(thinking, dict, "block_binding") or {}) | {"prefix_mismatch_behavior": "drop_block"}
        return body | {"thinking": thinking | {"block_binding": binding}}

    def unbound_headers(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        betas = headers.get("anthropic-beta", "")
        return (
            headers
            if BINDING_BETA in betas
            else {**headers, "anthropic-beta": f"{betas},{BINDING_BETA}".lstrip(",")}
        )

    def question(self, like: Json, prompt: str) -> Json:
        kept = only(like, "model", "max_tokens", "chat_template_kwargs", *self.format_keys)
        if dig(like, str, "thinking", "type") == "disabled":  # a budget for it might exceed a lowered cap
            kept |= only(like, "thinking")
        return kept | lone_question(prompt)

    def reply_of(self, whole: Json) -> Reply:
        blocks = objects(whole, "content")
        return Reply(
            text=reply_text(blocks),
            refused=whole.get("stop_reason") == "refusal",
            calls=tuple(_call_of(block) for block in blocks if block.get("type") == "tool_use"),
            cut_off=whole.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"),
            usage=_usage_of(dig(whole, dict, "usage") or {}),
        )

    def as_history(self, whole: Json) -> list[Json]:
        return [{"role": "assistant", "content": objects(whole, "content")}]

    def amend(self, whole: Json, reply: Reply) -> Json:
        old = self.reply_of(whole)
        blocks = with_inputs(objects(whole, "content"), old.calls, reply.calls)
        amended = whole | {"content": with_reply_text(blocks, reply.text, {"type": "text"})}
        if reply.usage != old.usage:
            usage = _with_total(dig(whole, dict, "usage") or {}, reply.usage.prompt_tokens or 0)
            amended["usage"] = usage | {"output_tokens": reply.usage.output_tokens or 0}
        return amended

    def with_prompt_tokens(self, event: Json, tokens: int) -> Json:
        if count(event, "usage", "input_tokens") is not None:
            return event | {"usage": _with_total(event["usage"], tokens)}
        if count(event, "message", "usage", "input_tokens") is not None:
            return event | {"message": self.with_prompt_tokens(event["message"], tokens)}
        return event

    def answer(self, model: str, text: str, reply_id: str, now: float) -> Json:
        return {
            "id": f"msg_{reply_id}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def events_of(self, whole: Json, wants_usage: bool) -> list[Json]:
        return events_of(whole)

    def error_body(self, status: int, code: str, message: str, details: Json) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code} | details}


def _call_of(block: Json) -> Call:
    return Call(dig(block, str, "id") or "", dig(block, str, "name") or "", input_text(block))


def _counted_apart(usage: Json) -> int:
    """Prompt tokens that `input_tokens` leaves out. Builds that give it as the total report none of these."""
    return (count(usage, "cache_read_input_tokens") or 0) + (count(usage, "cache_creation_input_tokens") or 0)


def _usage_of(usage: Json) -> Usage:
    fresh = count(usage, "input_tokens")
    return Usage(
        prompt_tokens=None if fresh is None else fresh + _counted_apart(usage),
        cached_tokens=count(usage, "cache_read_input_tokens"),
        cache_write_tokens=count(usage, "cache_creation_input_tokens"),
        output_tokens=count(usage, "output_tokens"),
    )


def _with_total(usage: Json, prompt_tokens: int) -> Json:
    return usage | {"input_tokens": max(0, prompt_tokens - _counted_apart(usage))}
