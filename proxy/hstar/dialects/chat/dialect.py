"""OpenAI chat completions."""

from dataclasses import replace

from hstar.dialects.base import JsonFormat, Reply, Request, Usage
from hstar.dialects.calls import call_of
from hstar.dialects.chat.family import ChatFamily, amended_message, lone_question, read_messages
from hstar.dialects.chat.stream import ChatAssembler, chunks_of
from hstar.dialects.content import has_markers, with_marker
from hstar.dialects.shapes import count, dig, objects, only, optional, positive, seconds, without
from hstar.jsonio import Json

_CAP_KEYS = ("max_tokens", "max_completion_tokens")
_LLAMACPP_CAP = "n_predict"
_MILLISECONDS = 1e3


class Chat(ChatFamily):
    name = "chat"
    route = "/v1/chat/completions"
    assembler = ChatAssembler
    format_keys = ("response_format",)
    end_frame = b"data: [DONE]\n\n"

    def read(self, body: Json) -> Request:
        stream_options = optional(body, "stream_options", dict) or {}
        messages = read_messages(body)
        return Request(
            body,
            model=optional(body, "model", str) or "",
            messages=messages,
            stream=bool(optional(body, "stream", bool)),
            preamble=self.read_preamble(body, messages),
            output_cap=min(filter(None, [positive(body, key) for key in _CAP_KEYS]), default=None),
            wants_usage=bool(stream_options.get("include_usage")),
            json_format=_json_format(optional(body, "response_format", dict) or {}),
            choices=positive(body, "n") or 1,
        )

    def with_output_cap(self, body: Json, cap: int) -> Json:
        # Ollama knows only the older name, so that one is always set.
        return body | {key: cap for key in (*_CAP_KEYS, _LLAMACPP_CAP) if key == "max_tokens" or key in body}

    def timeable(self, body: Json) -> Json:
        options = body.get("stream_options") or {}
        if body.get("stream") and options.get("include_usage"):
            return body
        return body | {"stream": True, "stream_options": options | {"include_usage": True}}

    def unstreamed(self, body: Json) -> Json:
        return without(body, "stream_options") | {"stream": False}

    def with_cache_markers(self, body: Json, marker: Json) -> Json:
        if has_markers(body):
            return body
        first, *rest = body["messages"]
        if dig(first, str, "role") in ("system", "developer"):
            first = with_marker(first, "content", marker)
        return with_marker(body, "tools", marker) | {"messages": [first, *rest]}

    def question(self, like: Json, prompt: str) -> Json:
        kept = only(like, "model", "reasoning_effort", "chat_template_kwargs", *self.format_keys, *_CAP_KEYS)
        return kept | lone_question(prompt)

    def reply_of(self, whole: Json) -> Reply:
        calls = objects(whole, "choices", 0, "message", "tool_calls")
        finish = dig(whole, str, "choices", 0, "finish_reason")
        return Reply(
            text=dig(whole, str, "choices", 0, "message", "content") or "",
            calls=tuple(map(call_of, calls)),
            cut_off=finish == "length",
            usage=_usage_of(whole),
            refused=finish == "content_filter" or bool(dig(whole, str, "choices", 0, "message", "refusal")),
        )

    def as_history(self, whole: Json) -> list[Json]:
        message = dig(whole, dict, "choices", 0, "message") or {}
        return [{"role": "assistant", "content": ""} | {key: said for key, said in message.items() if said}]

    def amend(self, whole: Json, reply: Reply) -> Json:
        old = self.reply_of(whole)
        choice, *others = objects(whole, "choices") or [{}]
        message = amended_message(dig(choice, dict, "message"), old, reply)
        amended = whole | {"choices": [choice | {"message": message}, *others]}
        if reply.usage != old.usage:
            usage = reply.usage
            counts = _counts(usage.prompt_tokens or 0, usage.output_tokens or 0)
            amended["usage"] = (dig(whole, dict, "usage") or {}) | counts
        return amended

    def with_prompt_tokens(self, event: Json, tokens: int) -> Json:
        usage = dig(event, dict, "usage")
        if not usage:
            return event
        return event | {"usage": usage | _counts(tokens, count(usage, "completion_tokens") or 0)}

    def answer(self, model: str, text: str, reply_id: str, now: float) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return {
            "id": f"chatcmpl-{reply_id}",
            "object": "chat.completion",
            "created": int(now),
            "model": model,
            "choices": [choice],
            "usage": _counts(0, 0),
        }

    def events_of(self, whole: Json, wants_usage: bool) -> list[Json]:
        return chunks_of(whole, wants_usage)


def timed(usage: Usage, whole: Json) -> Usage:
    """With a reply's durations and drafts: llama.cpp's `timings` or, if switched on, vLLM's `metrics`."""
    speculation = dig(whole, dict, "metrics", "speculative_decoding")
    drafted = count(whole, "timings", "draft_n") or count(speculation, "num_draft_tokens")
    accepted = count(whole, "timings", "draft_n_accepted") or count(speculation, "num_accepted_draft_tokens")
    return replace(
        usage,
        prefill_seconds=seconds(whole, "timings", "prompt_ms", per_second=_MILLISECONDS)
        or seconds(whole, "metrics", "time_to_first_token_ms", per_second=_MILLISECONDS),
        decode_seconds=seconds(whole, "timings", "predicted_ms", per_second=_MILLISECONDS)
        or seconds(whole, "metrics", "generation_time_ms", per_second=_MILLISECONDS),
        draft_tokens=drafted,
        # A draft may be accepted past the reply's end, and the first token comes from the prefill.
        accepted_tokens=drafted and min(accepted or 0, drafted, max(0, (usage.output_tokens or 0) - 1)),
    )


def _json_format(response_format: Json) -> JsonFormat | None:
    if response_format.get("type") not in ("json_object", "json_schema"):
        return None
    schema = dig(response_format, dict, "json_schema", "schema") or dig(response_format, dict, "schema")
    return JsonFormat(schema, dig(response_format, str, "json_schema", "name") or "")


def _counts(prompt_tokens: int, output_tokens: int) -> Json:
    total = prompt_tokens + output_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens, "total_tokens": total}


def _usage_of(whole: Json) -> Usage:
    """llama.cpp's `timings` hold the counts too, even where `usage` was not asked for."""
    prompt, output = count(whole, "usage", "prompt_tokens"), count(whole, "usage", "completion_tokens")
    cached = count(whole, "usage", "prompt_tokens_details", "cached_tokens")
    reused, fresh = count(whole, "timings", "cache_n"), count(whole, "timings", "prompt_n")
    if reused is not None and fresh is not None:
        prompt, cached = prompt or reused + fresh, reused
    usage = Usage(
        prompt_tokens=prompt,
        cached_tokens=cached,
        cache_write_tokens=count(whole, "usage", "cache_creation_input_tokens"),
        output_tokens=count(whole, "timings", "predicted_n") if output is None else output,
    )
    return timed(usage, whole)
