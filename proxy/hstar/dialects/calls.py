"""Tool calls. Arguments are JSON text in some dialects and objects in others; a neutral Call has text."""

from collections.abc import Sequence
from typing import Any

import orjson

from hstar.dialects.shapes import dig, expect, json_text, optional, parse_object
from hstar.jsonio import Json
from hstar.messages.items import Call


def read_arguments(arguments: Any, where: str) -> str:
    """The arguments of a call in a history, where clients spell "none" in several ways."""
    return (arguments if type(arguments) is str else arguments and json_text(arguments, where)) or "{}"


def arguments_text(arguments: Any) -> str:
    """The arguments of a call in a reply, exactly as the model left them."""
    if arguments is None or type(arguments) is str:
        return arguments or ""
    try:
        return orjson.dumps(arguments).decode()
    except orjson.JSONEncodeError:
        return ""


def write_arguments(current: Any, text: str) -> Any:
    """New arguments in the form of the current ones. An object is never replaced by anything else."""
    if not isinstance(current, dict):
        return text
    parsed = parse_object(text)
    return current if parsed is None else parsed


# Chat and Ollama both nest a call under the key `function`.


def read_call(call: Any, where: str) -> Call:
    call_id = optional(expect(call, dict, where), "id", str, where) or ""
    kind = "custom" if "custom" in call and not call.get("function") else "function"
    function, where = optional(call, kind, dict, where) or {}, f"{where}.{kind}"
    arguments = read_arguments(function.get("arguments", function.get("input")), f"{where}.arguments")
    return Call(call_id, optional(function, "name", str, where) or "", arguments)


def call_of(call: Json) -> Call:
    function = dig(call, dict, "function") or dig(call, dict, "custom") or {}
    arguments = arguments_text(function.get("arguments", function.get("input")))
    return Call(dig(call, str, "id") or "", dig(function, str, "name") or "", arguments)


def with_arguments(calls: list[Json], before: Sequence[Call], after: Sequence[Call]) -> list[Json]:
    return [
        call if new == old else call | {"function": _rewritten(dig(call, dict, "function") or {}, new)}
        for call, old, new in zip(calls, before, after, strict=True)
    ]


def _rewritten(function: Json, call: Call) -> Json:
    return function | {"arguments": write_arguments(function.get("arguments"), call.arguments)}
