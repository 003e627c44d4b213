"""A conversation to replay, as chat messages that a server accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from hstar.clients.transcript import Gathered, call_of, joined
from hstar.dialects.shapes import parse_object
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role


@dataclass(frozen=True)
class Recording:
    """Read from a user's file, or made up by the simulator."""

    name: str
    messages: list[Json]
    tools: list[Json] | None = None
    typed: list[str] | None = None
    """What a human typed, if the transcript records that."""

    @classmethod
    def of(cls, name: str, gathered: Gathered) -> "Recording":
        items = gathered.items
        opening = list(takewhile(lambda item: item.role is Role.SYSTEM, items))
        system = joined([gathered.system, *(item.text for item in opening)])
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        # Items alternate between the model's turn and all that answers it.
        turn: list[Item] = []
        for by_model, run in groupby(items[len(opening) :], lambda item: item.role is Role.ASSISTANT):
            if by_model:
                turn = list(run)
            else:
                messages += _step(turn, list(run))
                turn = []
        messages += _step(turn, [], is_last=True)
        tools = [_tool(tool) for tool in gathered.tools if _is_function(tool)]
        return cls(name, messages, tools or None, gathered.typed)

    @property
    def turns(self) -> int:
        return len(turn_starts(self.messages))


def turn_starts(messages: Sequence[Json]) -> list[int]:
    """Where the model's turns begin, which is also how many messages the client had sent for each."""
    spoken = [message["role"] == "assistant" for message in messages]
    return [at for at in range(1, len(spoken)) if spoken[at] and not spoken[at - 1]]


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
    if said := joined(item.text for item in answers if item.role is not Role.TOOL):
        yield {"role": "user", "content": said}


def _reply(turn: list[Item], calls: list[Call]) -> Json:
    message: Json = {"role": "assistant", "content": joined(item.text for item in turn)}
    if reasoning := joined(item.reasoning for item in turn):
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
