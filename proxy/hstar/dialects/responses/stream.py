"""Responses stream events to a whole response, and back."""

from hstar.dialects.base import Assembler, Signal
from hstar.dialects.shapes import dig, error_message, objects
from hstar.jsonio import Json

_ENDINGS = ("response.completed", "response.incomplete")
_CALL_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_CALLS = ("function_call", "custom_tool_call")


class ResponsesAssembler(Assembler):
    """The closing event repeats everything, so deltas count only for their timing."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._done: list[Json] = []

    def feed(self, event: Json) -> Signal:
        kind = dig(event, str, "type") or ""
        if kind.endswith(".delta"):
            self.calling |= kind in _CALL_DELTAS
            return Signal.CALL if kind in _CALL_DELTAS else Signal.TOKEN
        response = dig(event, dict, "response") or {}
        self._response.update(response)
        if kind == "error" or event.get("error") or response.get("status") == "failed":
            self.error = error_message(event)
            return Signal.ERROR
        self.finished |= kind in _ENDINGS
        if kind == "response.output_item.done" and (entry := dig(event, dict, "item")):
            self._done.append(entry)
        entries = [*objects(response, "output"), dig(event, dict, "item") or {}]
        self.calling |= any(map(is_call, entries))
        opens_call = kind == "response.output_item.added" and dig(event, str, "item", "type") in _CALLS
        return Signal.CALL if opens_call else Signal.OTHER

    def whole(self) -> Json:
        # Some servers leave the output out of the closing event.
        return self._response | {"output": self._response.get("output") or self._done}


def is_call(entry: Json) -> bool:
    return (dig(entry, str, "type") or "").endswith("_call")


def events_of(whole: Json) -> list[Json]:
    opening: Json = whole | {"status": "in_progress", "output": [], "usage": None}
    events = [_event("created", response=opening), _event("in_progress", response=opening)]
    for index, entry in enumerate(objects(whole, "output")):
        empty, filling = _taken_apart(entry)
        events.append(_event("output_item.added", output_index=index, item=empty))
        events += [event | {"output_index": index, "item_id": entry.get("id", "")} for event in filling]
        events.append(_event("output_item.done", output_index=index, item=entry))
    status = whole.get("status")
    events.append(_event(status if status in ("incomplete", "failed") else "completed", response=whole))
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _taken_apart(entry: Json) -> tuple[Json, list[Json]]:
    """An output item as it opens, and the events that fill it."""
    if entry.get("type") == "function_call":
        arguments = entry.get("arguments", "")
        return entry | {"arguments": "", "status": "in_progress"}, [
            _event("function_call_arguments.delta", delta=arguments),
            _event("function_call_arguments.done", arguments=arguments, name=entry.get("name")),
        ]
    if entry.get("type") == "message":
        parts = enumerate(objects(entry, "content"))
        filling = [event | {"content_index": index} for index, part in parts for event in _part_events(part)]
        return entry | {"content": [], "status": "in_progress"}, filling
    return entry, []


def _part_events(part: Json) -> list[Json]:
    if part.get("type") != "output_text":
        return [_event("content_part.added", part=part), _event("content_part.done", part=part)]
    text, logprobs = part.get("text", ""), part.get("logprobs") or []
    return [
        _event("content_part.added", part=part | {"text": ""}),
        _event("output_text.delta", delta=text, logprobs=logprobs),
        _event("output_text.done", text=text, logprobs=logprobs),
        _event("content_part.done", part=part),
    ]


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}
