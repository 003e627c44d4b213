"""What the pipeline needs from a wire format.

A dialect maps a request's messages to neutral items and edited items back, and a reply's events to
one whole reply. Its methods never change their arguments, and leave unknown fields as they are.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from hstar.dialects.framing import SSE, Framing
from hstar.dialects.preamble import Preamble, Tool, ToolKeys, is_system
from hstar.dialects.shapes import dig, optional
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role

_UNLIKE_IN_A_STREAM = (
    *("tools", "functions", "logprobs", "top_logprobs", "prompt_logprobs", "n_probs", "return_token_ids"),
    *("include", "audio", "best_of", "use_beam_search"),
)


@dataclass(frozen=True, slots=True)
class JsonFormat:
    """The client asked for a JSON reply: to this schema, or any object if there is none."""

    schema: Json | None = None
    name: str = ""


@dataclass(frozen=True, slots=True)
class Request:
    body: Json
    model: str
    messages: list[Any]
    stream: bool
    preamble: Preamble
    output_cap: int | None = None
    wants_usage: bool = True
    json_format: JsonFormat | None = None
    choices: int = 1
    window: int | None = None
    """A context window that the request itself sets."""
    opaque: bool = False
    """The body does not hold the history (the server keeps it), so it must pass untouched."""

    @property
    def history(self) -> list[Any]:
        """The messages after the preamble."""
        return self.messages[len(self.preamble.messages) :]

    @property
    def chosen_tool(self) -> str | None:
        """The one that the model is told to call."""
        return dig(self.body, str, "tool_choice", "name") or dig(
            self.body, str, "tool_choice", "function", "name"
        )


@dataclass(frozen=True, slots=True)
class Usage:
    """What the server reported. None is unknown, and `prompt_tokens` includes the cached ones."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    draft_tokens: int | None = None
    accepted_tokens: int | None = None
    """Of the draft tokens."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The first choice of a whole reply."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()
    refused: bool = False
    """The model or a content filter declined to answer."""


class Signal(Enum):
    """What one event of a stream means for timing and relaying."""

    OTHER = auto()
    """Says nothing about timing: a ping, prefill progress, an opening sent before the prefill."""
    TOKEN = auto()
    """Sent when a token was sampled."""
    CALL = auto()
    """A tool call with no text beside it. Some servers hold these back until they are whole."""
    USAGE = auto()
    """Nothing but usage, which a client that did not ask for it must not get."""
    ERROR = auto()


class Assembler(ABC):
    """Builds, from a stream's events, the reply that the server would have sent whole."""

    finished = False
    """The model's turn was seen to end, so the stream was not cut short."""
    calling = False
    """Some part of a tool call has come."""
    error: str | None = None

    @abstractmethod
    def feed(self, event: Json) -> Signal:
        """Take one event. Whatever its shape, this does not raise."""

    @abstractmethod
    def whole(self) -> Json: ...


class Dialect(ABC):
    name: str
    route: str
    framing: Framing = SSE
    assembler: type[Assembler]
    messages_key = "messages"
    system_key: str | None = None
    """The body's key for the system text, if that need not be a message."""
    tool_keys: ToolKeys
    format_keys: tuple[str, ...] = ()
    """The body's keys that constrain the form of the reply."""
    requires_cached_count = False
    """So a server that does not know how many tokens were cached may say 0."""
    end_frame = b""
    """A closing frame that is not an event."""

    # Requests

    @abstractmethod
    def read(self, body: Json) -> Request:
        """Check the body's shape, all but the messages' own. Raises BadShape."""

    @abstractmethod
    def items_of(self, message: Any, where: str) -> tuple[Item, ...]:
        """One or more items for a message, from that message alone. Raises BadShape naming `where`."""

    @abstractmethod
    def edit(self, message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
        """The message with its items edited. None marks a dropped item; at least one stays."""

    def message(self, role: Role, text: str) -> Json:
        """A new message of plain text."""
        return {"role": role.value, "content": text}

    def read_preamble(self, body: Json, messages: list[Any]) -> Preamble:
        tools = tuple(Tool(each, self.tool_keys) for each in optional(body, "tools", list) or ())
        system = body.get(self.system_key) if self.system_key else None
        return Preamble(system, list(takewhile(is_system, messages)), tools)

    def with_prompt(self, body: Json, preamble: Preamble, history: list[Any]) -> Json:
        """The body with this preamble, and these messages after it."""
        body = self.with_messages(body, [*preamble.messages, *history])
        if self.system_key and (preamble.system or body.get(self.system_key)):
            body[self.system_key] = preamble.system or ""
        if preamble.tools or body.get("tools"):
            body["tools"] = [tool.declared for tool in preamble.tools]
        return body

    def tool_schemas(self, body: Json) -> Mapping[str, Json]:
        """Each tool's schema for its arguments, by name. A name that two namespaces share has none."""
        tools = [*filter(self._takes_json, self.read_preamble(body, []).functions)]
        uses = Counter(tool.name for tool in tools)
        return {tool.name: tool.schema or {} for tool in tools if tool.name and uses[tool.name] == 1}

    def _takes_json(self, tool: Tool) -> bool:
        return True

    def with_messages(self, body: Json, messages: list[Any]) -> Json:
        return body | {self.messages_key: messages}

    @abstractmethod
    def with_output_cap(self, body: Json, cap: int) -> Json: ...

    def streams_alike(self, body: Json) -> bool:
        """Whether a stream can be trusted to say what a whole reply would.

        Servers parse tool calls with other code when they stream, and leave out or garble the extras.
        """
        return not any(map(body.get, _UNLIKE_IN_A_STREAM)) and body.get("n") in (None, 1)

    def timeable(self, body: Json) -> Json:
        """The body changed, if need be, so that the reply shows the prefill time and the usage."""
        return body if body.get("stream") else body | {"stream": True}

    def unbound(self, body: Json) -> Json:
        """The body, asking the server to overlook thinking that was done before the history changed."""
        return body

    def unbound_headers(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        return headers

    def ping_for(self, client_headers: Mapping[str, str]) -> bytes:
        return self.framing.ping

    def unstreamed(self, body: Json) -> Json:
        return body | {"stream": False}

    def with_cache_markers(self, body: Json, marker: Json) -> Json:
        """Mark the system prompt and the last tool for caching, unless the client set markers."""
        return body

    @abstractmethod
    def question(self, like: Json, prompt: str) -> Json:
        """A fresh, unstreamed request with the model, limits and reply format of `like`, and no tools."""

    # Replies

    @abstractmethod
    def reply_of(self, whole: Json) -> Reply:
        """Read a whole reply. Whatever its shape, this does not raise."""

    @abstractmethod
    def as_history(self, whole: Json) -> list[Json]:
        """A whole reply as the messages that a client sends back."""

    def call_inputs(self, whole: Json) -> list[str]:
        """All that a whole reply gives to tools, JSON or not."""
        return [call.arguments for call in self.reply_of(whole).calls]

    @abstractmethod
    def amend(self, whole: Json, reply: Reply) -> Json:
        """The whole reply with the text, the calls' arguments and the token counts of `reply`."""

    @abstractmethod
    def with_prompt_tokens(self, event: Json, tokens: int) -> Json:
        """An event or whole reply that reports this prompt size. The same object if it reports none."""

    @abstractmethod
    def answer(self, model: str, text: str, reply_id: str, now: float) -> Json:
        """A whole reply of hstar's own, which used no tokens."""

    @abstractmethod
    def events_of(self, whole: Json, wants_usage: bool) -> list[Json]:
        """A stream that says the same as a whole reply."""

    def frame(self, event: Json) -> bytes:
        return self.framing.encode(event)

    def error_body(self, status: int, code: str, message: str, details: Json) -> Json:
        """In OpenAI's form, unless the dialect has its own."""
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code} | details}

    def error_event(self, status: int, code: str, message: str, details: Json) -> Json:
        """An error in a stream that has begun."""
        return self.error_body(status, code, message, details)
