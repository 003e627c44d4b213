"""OpenAI's Responses API."""

from collections.abc import Mapping, Sequence
from typing import Any

from hstar.dialects.base import Dialect, JsonFormat, Reply, Request, Usage
from hstar.dialects.calls import arguments_text
from hstar.dialects.chat.dialect import timed
from hstar.dialects.content import reply_text, with_reply_text
from hstar.dialects.framing import NAMED_SSE
from hstar.dialects.preamble import Tool, ToolKeys
from hstar.dialects.responses.items import edit_entry, is_reference, read_entry
from hstar.dialects.responses.stream import ResponsesAssembler, events_of, is_call
from hstar.dialects.shapes import BadShape, count, dig, objects, only, optional, positive
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role

# With any of these the server holds a part of the prompt, or the reply.
_SERVER_STATE = ("previous_response_id", "conversation", "prompt", "background")
_TEXT_PART: Json = {"type": "output_text", "annotations": [], "logprobs": []}


class Responses(Dialect):
    name = "responses"
    route = "/v1/responses"
    framing = NAMED_SSE
    messages_key = "input"
    system_key = "instructions"
    tool_keys = ToolKeys("parameters")
    requires_cached_count = True
    assembler = ResponsesAssembler
    format_keys = ("text",)

    def read(self, body: Json) -> Request:
        stateful = any(map(body.get, _SERVER_STATE))
        entries = body.get("input") or []
        if type(entries) is str:
            entries = [{"role": "user", "content": entries}]
        if type(entries) is not list or not (entries or stateful or body.get("instructions")):
            raise BadShape("input", "a string, or an array of at least one item")
        optional(body, "instructions", str)
        return Request(
            body,
            model=optional(body, "model", str) or "",
            messages=entries,
            stream=bool(optional(body, "stream", bool)),
            preamble=self.read_preamble(body, entries),
            output_cap=positive(body, "max_output_tokens"),
            json_format=_json_format(dig(optional(body, "text", dict), dict, "format") or {}),
            opaque=stateful or not entries or any(map(is_reference, entries)),
        )

    def goes_on_from(self, body: Json) -> str:
        """The id of something that one server holds, without which the request cannot be answered."""
        named = (
            body.get("previous_response_id"),
            body.get("conversation"),
            dig(body, str, "conversation", "id"),
        )
        entries = objects(body, "input")
        referred = (entry.get("id") for entry in entries if is_reference(entry))
        return next((each for each in (*named, *referred) if each and isinstance(each, str)), "")

    def items_of(self, message: Any, where: str) -> tuple[Item, ...]:
        return (read_entry(message, where),)

    def edit(self, message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
        return edit_entry(message, before[0], after[0] or before[0])

    def message(self, role: Role, text: str) -> Json:
        return {"type": "message"} | super().message(role, text)

    def _takes_json(self, tool: Tool) -> bool:
        return tool.kind == "function"

    def with_output_cap(self, body: Json, cap: int) -> Json:
        return body | {"max_output_tokens": cap}

    def question(self, like: Json, prompt: str) -> Json:
        kept = only(
            like, "model", "max_output_tokens", "reasoning", "chat_template_kwargs", *self.format_keys
        )
        return kept | {"input": prompt, "store": False, "stream": False}

    def ping_for(self, client_headers: Mapping[str, str]) -> bytes:
        """Codex counts only events. The SDKs' stream helpers fail on one before `response.created`."""
        client = client_headers.get("originator", "") + client_headers.get("user-agent", "")
        return self.frame({"type": "keepalive"}) if "codex" in client.lower() else self.framing.ping

    def reply_of(self, whole: Json) -> Reply:
        """Calls to custom tools are free text, which nothing checks, so they are left out."""
        usage = _usage_of(whole)
        # Ollama calls every reply completed, but repeats the cap.
        capped = (usage.output_tokens or 0) >= (count(whole, "max_output_tokens") or float("inf"))
        parts = [part for message in _output(whole, "message") for part in objects(message, "content")]
        return Reply(
            text=reply_text(parts),
            calls=tuple(map(_call_of, _output(whole, "function_call"))),
            cut_off=whole.get("status") == "incomplete" or capped,
            usage=usage,
            refused=any(part.get("type") == "refusal" for part in parts),
        )

    def call_inputs(self, whole: Json) -> list[str]:
        return [arguments_text(entry) for entry in objects(whole, "output") if is_call(entry)]

    def as_history(self, whole: Json) -> list[Json]:
        return objects(whole, "output")

    def amend(self, whole: Json, reply: Reply) -> Json:
        old = self.reply_of(whole)
        amended = whole | {"output": [dict(entry) for entry in objects(whole, "output")]}
        for entry, call in zip(_output(amended, "function_call"), reply.calls, strict=True):
            entry["arguments"] = call.arguments
        if reply.text != old.text:
            messages = _output(amended, "message")
            if not messages:
                messages.append(_message(f"msg_{whole.get('id')}", ""))
                amended["output"] += messages
            for message in messages:
                text = reply.text if message is messages[-1] else ""
                message["content"] = with_reply_text(objects(message, "content"), text, _TEXT_PART)
        if reply.usage != old.usage:
            counts = _counts(reply.usage.prompt_tokens or 0, reply.usage.output_tokens or 0)
            amended["usage"] = (dig(whole, dict, "usage") or {}) | counts
        return amended

    def with_prompt_tokens(self, event: Json, tokens: int) -> Json:
        if usage := dig(event, dict, "usage"):
            return event | {"usage": usage | _counts(tokens, count(usage, "output_tokens") or 0)}
        if dig(event, dict, "response", "usage"):
            return event | {"response": self.with_prompt_tokens(event["response"], tokens)}
        return event

    def answer(self, model: str, text: str, reply_id: str, now: float) -> Json:
        details = {
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return _response(f"resp_{reply_id}", "completed", model, now) | {
            "output": [_message(f"msg_{reply_id}", text)],
            "usage": _counts(0, 0) | details,
        }

    def events_of(self, whole: Json, wants_usage: bool) -> list[Json]:
        return events_of(whole)

    def error_event(self, status: int, code: str, message: str, details: Json) -> Json:
        # Codex shows the reason only for a failed response; the SDKs raise only for a key `error`.
        body = self.error_body(status, code, message, details)
        failed = _response("resp_failed", "failed", model="", now=0) | body
        return {"type": "response.failed", "response": failed, "sequence_number": 0} | body


def _json_format(wanted: Json) -> JsonFormat | None:
    if wanted.get("type") not in ("json_object", "json_schema"):
        return None
    return JsonFormat(dig(wanted, dict, "schema"), dig(wanted, str, "name") or "")


def _output(whole: Json, kind: str) -> list[Json]:
    return [entry for entry in objects(whole, "output") if entry.get("type") == kind]


def _call_of(entry: Json) -> Call:
    arguments = arguments_text(entry.get("arguments"))
    return Call(dig(entry, str, "call_id") or "", dig(entry, str, "name") or "", arguments)


def _response(response_id: str, status: str, model: str, now: float) -> Json:
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(now),
        "model": model,
        "status": status,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _message(message_id: str, text: str) -> Json:
    content = [_TEXT_PART | {"text": text}]
    return {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": content,
    }


def _counts(prompt_tokens: int, output_tokens: int) -> Json:
    total = prompt_tokens + output_tokens
    return {"input_tokens": prompt_tokens, "output_tokens": output_tokens, "total_tokens": total}


def _usage_of(whole: Json) -> Usage:
    usage = Usage(
        prompt_tokens=count(whole, "usage", "input_tokens"),
        cached_tokens=count(whole, "usage", "input_tokens_details", "cached_tokens"),
        cache_write_tokens=count(whole, "usage", "input_tokens_details", "cache_write_tokens"),
        output_tokens=count(whole, "usage", "output_tokens"),
    )
    return timed(usage, whole)
