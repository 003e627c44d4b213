"""Anthropic's stream events to a whole message, and back."""

from typing import Any

from hstar.dialects.base import Assembler, Signal
from hstar.dialects.calls import arguments_text
from hstar.dialects.shapes import dig, error_message, objects, only, parse_object
from hstar.jsonio import Json

_PIECEMEAL = ("text", "thinking", "signature", "partial_json")
_ENDING = ("stop_reason", "stop_sequence")


class _Unparsed(dict[str, Any]):
    """A tool's input that is not a JSON object.

    A whole message can hold only `{}` for it, which is what servers send. The text rides along, so
    that the call can be checked, repaired or streamed on as it came.
    """

    def __init__(self, text: str) -> None:
        self.text = text


def input_text(block: Json) -> str:
    value = block.get("input")
    return value.text if isinstance(value, _Unparsed) else arguments_text(value)


class _Block:
    def __init__(self, opening: Json) -> None:
        self._opening = opening
        self._pieces: dict[str, list[str]] = {}
        self._citations: list[Json] = []

    def add(self, delta: Json) -> None:
        for key in _PIECEMEAL:
            if type(piece := delta.get(key)) is str:
                self._pieces.setdefault(key, [dig(self._opening, str, key) or ""]).append(piece)
        if type(citation := delta.get("citation")) is dict:
            self._citations.append(citation)

    def whole(self) -> Json:
        block = self._opening | {key: "".join(pieces) for key, pieces in self._pieces.items()}
        if text := block.pop("partial_json", None):
            parsed = parse_object(text) if type(text) is str else {}
            block["input"] = _Unparsed(text) if parsed is None else parsed
        elif block.get("type") == "tool_use":
            block.setdefault("input", {})
        return block | {"citations": self._citations} if self._citations else block


class MessagesAssembler(Assembler):
    def __init__(self) -> None:
        self._message: Json = {"type": "message", "role": "assistant"}
        self._usage: Json = {}
        self._blocks: dict[int | None, _Block] = {}

    def feed(self, event: Json) -> Signal:
        kind = dig(event, str, "type") or ""
        if kind == "content_block_delta":
            delta = dig(event, dict, "delta") or {}
            if block := self._blocks.get(dig(event, int, "index")):
                block.add(delta)
            return Signal.CALL if "partial_json" in delta else Signal.TOKEN
        # llama.cpp sends the error itself as the event, with a type such as `server_error`.
        if kind.endswith("error") or event.get("error"):
            self.error = error_message(event)
            return Signal.ERROR
        if kind == "content_block_start":
            opening = dig(event, dict, "content_block") or {}
            self._blocks[dig(event, int, "index")] = _Block(opening)
            self.calling |= opening.get("type") == "tool_use"
            return Signal.CALL if opening.get("type") == "tool_use" else Signal.OTHER
        if kind == "message_start":
            # Some servers send this before the prefill, and Ollama's count in it is a guess.
            self._note(dig(event, dict, "message"), dig(event, dict, "message", "usage"))
        elif kind == "message_delta":
            self._note(dig(event, dict, "delta"), dig(event, dict, "usage"))
        self.finished |= kind == "message_stop"
        return Signal.OTHER

    def whole(self) -> Json:
        content = [block.whole() for block in self._blocks.values()]
        return self._message | {"content": content, "usage": self._usage}

    def _note(self, fields: Json | None, usage: Json | None) -> None:
        self._message.update(fields or {})
        self._usage.update({key: value for key, value in (usage or {}).items() if value is not None})


def events_of(whole: Json) -> list[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0} | (dig(whole, dict, "usage") or {})
    opening = whole | dict.fromkeys(_ENDING) | {"content": [], "usage": usage | {"output_tokens": 0}}
    events: list[Json] = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(objects(whole, "content")):
        empty, deltas = _taken_apart(block)
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    closing = {"type": "message_delta", "delta": only(whole, *_ENDING), "usage": usage}
    return [*events, closing, {"type": "message_stop"}]


def _taken_apart(block: Json) -> tuple[Json, list[Json]]:
    """A block as it opens, and the deltas that fill it."""
    if block.get("type") == "tool_use":
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": input_text(block)}]
    texts = {key: text for key in ("text", "thinking", "signature") if (text := dig(block, str, key))}
    deltas = [{"type": f"{key}_delta", key: text} for key, text in texts.items()]
    return block | dict.fromkeys(texts, ""), deltas
