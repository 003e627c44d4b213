"""Ollama's lines to a whole reply, and back."""

from hstar.dialects.base import Assembler, Signal
from hstar.dialects.shapes import dig, error_message, objects, only, without
from hstar.jsonio import Json

_SPOKEN = ("content", "thinking")


class OllamaAssembler(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._message: Json = {"role": "assistant", "content": ""}
        self._spoken: dict[str, list[str]] = {}
        self._calls: list[Json] = []
        self._logprobs: list[Json] = []

    def feed(self, event: Json) -> Signal:
        if event.get("error"):
            self.error = error_message(event)
            return Signal.ERROR
        self._envelope.update(event)
        self.finished |= event.get("done") is True
        message = dig(event, dict, "message") or {}
        self._message.update(without(message, *_SPOKEN))
        self._logprobs += objects(event, "logprobs")
        self._calls += (calls := objects(message, "tool_calls"))
        self.calling |= bool(calls)
        signal = Signal.CALL if calls else Signal.OTHER
        for key in _SPOKEN:
            if piece := dig(message, str, key):
                self._spoken.setdefault(key, []).append(piece)
                signal = Signal.TOKEN
        return signal

    def whole(self) -> Json:
        message = self._message | {key: "".join(pieces) for key, pieces in self._spoken.items()}
        if self._calls:
            message["tool_calls"] = self._calls
        return (
            self._envelope | {"message": message} | ({"logprobs": self._logprobs} if self._logprobs else {})
        )


def lines_of(whole: Json) -> list[Json]:
    # Some clients read nothing but the counts from the closing line.
    opening = only(whole, "model", "created_at", "message", "logprobs") | {"done": False}
    return [opening, without(whole, "logprobs") | {"message": {"role": "assistant", "content": ""}}]
