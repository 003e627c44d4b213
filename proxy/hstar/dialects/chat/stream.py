"""Chat completion chunks to a whole reply, and back."""

from typing import Any

from hstar.dialects.base import Assembler, Signal
from hstar.dialects.chat.call_deltas import CallDeltas
from hstar.dialects.shapes import dig, error_message, objects, without
from hstar.jsonio import Json

_REPEATED_WHOLE = ("role", "id", "type", "finish_reason")
_SPOKEN = ("content", "reasoning", "reasoning_content")


class _Pieces(list[str]):
    """A string that is still arriving. Joining once keeps a long reply linear."""


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._choices: dict[int, Json] = {}

    def feed(self, event: Json) -> Signal:
        if event.get("error"):
            self.error = error_message(event)
            return Signal.ERROR
        if "prompt_progress" in event:
            return Signal.OTHER
        self._envelope.update({key: value for key, value in event.items() if value is not None})
        choices = objects(event, "choices")
        if not choices:
            return Signal.USAGE if event.get("usage") else Signal.OTHER
        for choice in choices:
            _merge(self._choices.setdefault(dig(choice, int, "index") or 0, {}), choice)
            self.finished |= bool(choice.get("finish_reason"))
            self.calling |= type(delta := choice.get("delta")) is dict and bool(delta.get("tool_calls"))
        delta = dig(choices[0], dict, "delta") or {}
        only_calls = delta.get("tool_calls") and not any(map(delta.get, _SPOKEN))
        return Signal.CALL if only_calls else Signal.TOKEN

    def whole(self) -> Json:
        choices = [_whole_choice(index, _joined(choice)) for index, choice in sorted(self._choices.items())]
        return self._envelope | {"object": "chat.completion", "choices": choices}


def _merge(into: Json, delta: Json) -> None:
    for key, value in delta.items():
        held = into.get(key)
        if value is None:
            into.setdefault(key, None)
        elif type(value) is str:
            if key in _REPEATED_WHOLE:
                into[key] = value or held
            elif type(held) is _Pieces:
                if key == "name" and _says_again(value, held):
                    held.clear()
                held += filter(None, [value])
            else:
                into[key] = _Pieces([value])
        elif type(value) is dict:
            if type(held) is not dict:
                held = into[key] = {}
            _merge(held, value)
        elif type(value) is list and key == "tool_calls":
            if type(held) is not CallDeltas:
                held = into[key] = CallDeltas()
            for call in objects(value):
                _merge(held.place(call), call)
        elif type(value) is list:
            if type(held) is not list:
                held = into[key] = []
            held.extend(value)
        else:
            into[key] = value


def _says_again(name: str, held: _Pieces) -> bool:
    """A name may come in pieces, but some servers send all of it so far in every delta."""
    return len(held) <= len(name) and name.startswith("".join(held))


def _joined(value: Any) -> Any:
    if type(value) is _Pieces:
        return "".join(value)
    if type(value) is CallDeltas:
        return _joined(value.calls())
    if type(value) is dict:
        return {key: _joined(entry) for key, entry in value.items()}
    return [_joined(entry) for entry in value] if type(value) is list else value


def _whole_choice(index: int, choice: Json) -> Json:
    message = {"role": "assistant", "content": None} | (dig(choice, dict, "delta") or {})
    if calls := objects(message, "tool_calls"):
        message["tool_calls"] = [{"type": "function"} | without(call, "index") for call in calls]
    return {"finish_reason": None} | without(choice, "delta") | {"index": index, "message": message}


def chunks_of(whole: Json, wants_usage: bool) -> list[Json]:
    envelope = without(whole, "choices", "usage") | {"object": "chat.completion.chunk"}
    chunks = []
    for choice in objects(whole, "choices"):
        delta = dict(dig(choice, dict, "message") or {})
        if calls := objects(delta, "tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
        opening = without(choice, "message") | {"delta": delta, "finish_reason": None}
        closing = {"index": choice.get("index", 0), "delta": {}, "finish_reason": choice.get("finish_reason")}
        chunks += [envelope | {"choices": [opening]}, envelope | {"choices": [closing]}]
    if wants_usage and whole.get("usage"):
        chunks.append(envelope | {"choices": [], "usage": whole["usage"]})
    return chunks
