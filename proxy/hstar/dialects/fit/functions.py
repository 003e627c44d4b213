"""The Responses API's namespace and custom tools, offered to a server that knows only functions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from hstar.dialects.base import Request
from hstar.dialects.calls import arguments_text
from hstar.dialects.preamble import Preamble, Tool
from hstar.dialects.shapes import dig, objects, only, parse_object, without
from hstar.jsonio import Json

INPUT = "input"
"""The one parameter of a function that stands for a custom tool."""


class ClientTool(NamedTuple):
    """A tool as the client knows it."""

    namespace: str
    name: str
    is_custom: bool


class StandIns:
    """The functions that stand in for one request's tools."""

    def __init__(self, request: Request) -> None:
        self._declared = request.body.get("tools")
        self._functions: list[Tool] = []
        self._names: dict[ClientTool, str] = {}
        taken = {tool.name for tool in request.preamble.tools if tool.kind == "function"}
        for tool in request.preamble.tools:
            for original, function in _as_functions(tool):
                if original:
                    name = _qualified(original)
                    while name in taken:
                        name += "_"
                    taken.add(name)
                    self._names[original] = name
                    function = function._replace(declared=function.declared | {"name": name})
                self._functions.append(function)
        # A client's prompt names a tool without its namespace, and so may the model.
        uses = Counter(original.name for original in self._names)
        bare = {each.name: each for each in self._names if uses[each.name] == 1 and each.name not in taken}
        self._originals = bare | {name: original for original, name in self._names.items()}

    # To the server

    def preamble(self, preamble: Preamble) -> Preamble:
        return replace(preamble, tools=tuple(self._functions))

    def entry(self, entry: Json) -> Json:
        """One item of the history."""
        match entry.get("type"):
            case "function_call" if entry.get("namespace"):
                return without(entry, "namespace") | {"name": self._name_of(entry, is_custom=False)}
            case "custom_tool_call":
                arguments = orjson.dumps({INPUT: entry.get("input")}).decode()
                call = {"name": self._name_of(entry, is_custom=True), "arguments": arguments}
                return {"type": "function_call"} | only(entry, "call_id") | call
            case "custom_tool_call_output":
                return {"type": "function_call_output"} | only(entry, "call_id", "output")
        return entry

    def tool_choice(self, choice: Any) -> Any:
        if allowed := objects(choice, "tools"):
            return choice | {"tools": [*map(self.tool_choice, allowed)]}
        is_custom = dig(choice, str, "type") == "custom"
        if is_custom or bool(dig(choice, str, "namespace")):
            return {"type": "function", "name": self._name_of(choice, is_custom)}
        return choice

    def _name_of(self, call: Json, is_custom: bool) -> str:
        """The history may call a tool that is no longer offered."""
        original = ClientTool(dig(call, str, "namespace") or "", dig(call, str, "name") or "", is_custom)
        return self._names.get(original) or _qualified(original)

    # To the client

    def restored(self, response: Json) -> Json:
        """A whole response, or the same object if it names no stand-in."""
        restored = dict(response)
        if output := objects(response, "output"):
            restored["output"] = [*map(self.restored_entry, output)]
        if response.get("tools"):
            restored["tools"] = self._declared
        return response if restored == response else restored

    def restored_entry(self, entry: Json) -> Json:
        original = self._originals.get(dig(entry, str, "name") or "")
        if original is None or entry.get("type") != "function_call":
            return entry
        entry = entry | {"name": original.name}
        if original.namespace:
            entry["namespace"] = original.namespace
        if not original.is_custom:
            return entry
        text = _input_in(arguments_text(entry.get("arguments")))
        return without(entry, "arguments") | {"type": "custom_tool_call", "input": text}


class RestoredStream:
    """Turns a stream's calls back. A custom tool's input is JSON until it ends, so it comes whole."""

    def __init__(self, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        self._open: dict[str | None, Json] = {}
        """Calls to stand-ins, restored, by each id that an event may give."""
        self._added = 0
        """Events sent beyond those received, by which sequence numbers shift."""

    def events_for(self, event: Json) -> list[Json]:
        events = self._restored(event)
        number, shift = dig(event, int, "sequence_number"), self._added
        self._added += len(events) - 1
        if number is None or (len(events) == 1 and not shift):
            return events
        return [each | {"sequence_number": at} for at, each in enumerate(events, number + shift)]

    def _restored(self, event: Json) -> list[Json]:
        if response := dig(event, dict, "response"):
            restored = self._stand_ins.restored(response)
            return [event if restored is response else event | {"response": restored}]
        if entry := dig(event, dict, "item"):
            return self._of_entry(event, entry)
        call = self._open.get(dig(event, str, "item_id") or "")
        if call and call["type"] == "custom_tool_call":
            return []
        return [event | {"name": call["name"]} if call and "name" in event else event]

    def _of_entry(self, event: Json, entry: Json) -> list[Json]:
        call = self._stand_ins.restored_entry(entry)
        if call is entry:
            return [event]
        # llama.cpp gives an item no id of its own, and names it by its call's.
        item_id = dig(call, str, "id") or dig(call, str, "call_id")
        self._open[item_id] = call
        if call["type"] != "custom_tool_call" or event.get("type") != "response.output_item.done":
            return [event | {"item": call}]
        place = only(event, "output_index") | {"item_id": item_id}
        return [
            {"type": "response.custom_tool_call_input.delta", "delta": call["input"]} | place,
            {"type": "response.custom_tool_call_input.done", "input": call["input"]} | place,
            event | {"item": call},
        ]


def _as_functions(tool: Tool, namespace: str = "") -> Iterator[tuple[ClientTool | None, Tool]]:
    """With what each stands in for, if anything."""
    if tool.kind == "namespace":
        for number, member in enumerate(tool.members):
            if number == 0 and tool.description:  # said once, as it may be long
                about = f"{member.description}\n\nOf all the {tool.name} tools: {tool.description}".lstrip()
                member = member._replace(declared=member.declared | {"description": about})
            yield from _as_functions(member, tool.name)
    elif tool.kind == "custom":
        yield ClientTool(namespace, tool.name, True), tool._replace(declared=_function_for(tool))
    else:
        yield ClientTool(namespace, tool.name, False) if namespace else None, tool


def _function_for(custom: Tool) -> Json:
    # In the description, since some templates leave out what is said of a parameter.
    about = f"{custom.description}\n\nGive this tool's whole input, as plain text, in `{INPUT}`.".lstrip()
    if grammar := dig(custom.declared, str, "format", "definition"):
        about += f" It must follow this grammar:\n{grammar}"
    parameters = {"type": "object", "properties": {INPUT: {"type": "string"}}, "required": [INPUT]}
    return {"type": "function", "name": custom.name, "description": about, "parameters": parameters}


def _qualified(original: ClientTool) -> str:
    return f"{original.namespace.rstrip('_')}__{original.name}" if original.namespace else original.name


def _input_in(arguments: str) -> str:
    """A model may misname the one parameter. Anything else goes on as it is, for the tool to judge."""
    fields = parse_object(arguments) or {}
    text = fields.get(INPUT, next(iter(fields.values())) if len(fields) == 1 else None)
    return text if type(text) is str else arguments
