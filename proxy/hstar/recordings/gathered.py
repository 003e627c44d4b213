"""Gathering a conversation from any source, and writing it as chat messages that a server accepts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any

import orjson

from hstar.dialects.content import read_content
from hstar.dialects.shapes import BadShape, dig, objects, parse_object
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role
from hstar.recordings.recording import Recording


@dataclass
class Gathered:
    items: list[Item] = field(default_factory=list)
    system: str = ""
    tools: list[Json] = field(default_factory=list)
    """As any dialect declares them."""

    def as_recording(self, name: str) -> Recording:
        opening = list(takewhile(lambda item: item.role is Role.SYSTEM, self.items))
        system = _joined([self.system, *(item.text for item in opening)])
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        # Items alternate between the model's turn and all that answers it.
        turn: list[Item] = []
        for by_model, run in groupby(self.items[len(opening) :], lambda item: item.role is Role.ASSISTANT):
            if by_model:
                turn = list(run)
            else:
                messages += _step(turn, list(run))
                turn = []
        messages += _step(turn, [], is_last=True)
        return Recording(name, messages, [_tool(tool) for tool in self.tools if _is_function(tool)] or None)


def text_of(content: Any) -> str:
    """Raises BadShape."""
    return read_content(content, "content")[0]


def call_of(call_id: str | None, name: str | None, arguments: Any) -> Call:
    """Raises BadShape."""
    try:
        return Call(call_id or "", name or "", orjson.dumps(arguments or {}).decode())
    except orjson.JSONEncodeError:
        raise BadShape("arguments", "nested less deeply") from None


def texts_in(parts: Any, kind: str, key: str = "text") -> str:
    return _joined(dig(part, str, key) or "" for part in objects(parts) if part.get("type") == kind)


def _step(turn: list[Item], answers: list[Item], is_last: bool = False) -> Iterator[Json]:
    """A call that was interrupted has no result, and strict templates refuse one without the other."""
    results = [item for item in answers if item.role is Role.TOOL]
    calls = [call for item in turn for call in item.calls]
    if not is_last:
        calls = [call for call in calls if any(result.answers == call.id for result in results)]
    if turn:
        yield _reply(turn, calls)
    for result in results:
        if any(result.answers == call.id for call in calls):
            yield {"role": "tool", "tool_call_id": result.answers, "content": result.text}
    if said := _joined(item.text for item in answers if item.role is not Role.TOOL):
        yield {"role": "user", "content": said}


def _reply(turn: list[Item], calls: list[Call]) -> Json:
    message: Json = {"role": "assistant", "content": _joined(item.text for item in turn)}
    if reasoning := _joined(item.reasoning for item in turn):
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = list(map(_call, calls))
    return message


def _call(call: Call) -> Json:
    if parse_object(call.arguments) is None:
        call = call_of(call.id, call.name, {"input": call.arguments})  # a tool that takes free text
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _is_function(tool: Json) -> bool:
    return "input_schema" in tool or "parameters" in tool


def _tool(tool: Json) -> Json:
    schema = tool.get("input_schema") or tool.get("parameters")
    function = {"name": tool.get("name"), "description": tool.get("description") or "", "parameters": schema}
    return {"type": "function", "function": function}


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))
