"""A scripted model's side of the three dialects that the clients speak."""

import json
from dataclasses import dataclass, field
from typing import Any

from hstar.dialects.registry import DIALECTS
from tests.support.backend import Wire

Body = dict[str, Any]

CHARS_PER_TOKEN = 4
_NOT_IN_A_TEMPLATE = ("cache_control", "id", "call_id", "tool_call_id", "tool_use_id", "type", "status")


@dataclass(frozen=True)
class Said:
    text: str
    tool: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)


def prompt_of(body: Body) -> str:
    """Roughly what a chat template makes of a request, which is what a prefix cache holds."""
    parts = (body.get(name) for name in ("tools", "system", "instructions", "messages", "input"))
    return "".join(map(_text, parts))


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "".join(_text(value[name]) for name in sorted(value) if name not in _NOT_IN_A_TEMPLATE)
    if isinstance(value, list):
        return "".join(map(_text, value))
    return value if isinstance(value, str) else ""


def tokens_of(body: Body) -> int:
    return len(prompt_of(body)) // CHARS_PER_TOKEN


def answer(
    wire: Wire, said: Said, name: str, output_tokens: int, prompt_tokens: int | None = None, **fields: Body
) -> None:
    dialect = DIALECTS[wire.route]
    whole = {"id": f"reply_{name}", "model": wire.body["model"]}
    whole |= _FORMS[dialect.name](said, f"call_{name}", prompt_tokens or tokens_of(wire.body), output_tokens)
    whole |= fields
    if wire.body.get("stream"):
        wire.stream(*map(dialect.frame, dialect.events_of(whole, True)), *filter(None, [dialect.end_frame]))
    else:
        wire.send(200, whole)


def _function(said: Said) -> Body:
    # Oddly spaced, so that a client which parses the arguments sends back other bytes.
    return {"name": said.tool, "arguments": json.dumps(said.arguments, separators=(" , ", " : "))}


def _chat(said: Said, call: str, read: int, written: int) -> Body:
    message = {"role": "assistant", "content": said.text}
    if said.tool:
        calls = [{"id": call, "type": "function", "function": _function(said)}]
        message |= {"reasoning_content": "There is more to read.", "tool_calls": calls}
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if said.tool else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _messages(said: Said, call: str, read: int, written: int) -> Body:
    calls = (
        [{"type": "tool_use", "id": call, "name": said.tool, "input": said.arguments}] if said.tool else []
    )
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": said.text}, *calls],
        "stop_reason": "tool_use" if said.tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _responses(said: Said, call: str, read: int, written: int) -> Body:
    content = [{"type": "output_text", "text": said.text, "annotations": []}]
    output = [{"id": f"msg_{call}", "type": "message", "role": "assistant", "content": content}]
    if said.tool:
        output.append({"id": f"fc_{call}", "type": "function_call", "call_id": call} | _function(said))
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": output,
        "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
    }


_FORMS = {"chat": _chat, "messages": _messages, "responses": _responses}
