"""The neutral form of a conversation: its items, their sizes, and the hashes by which they are recognised.

Dialects map wire formats to items and edited items back.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from hashlib import blake2b
from string import ascii_letters, digits, punctuation

import orjson

from hstar.jsonio import loads

FRAMING_TOKENS = 4
ATTACHMENT_TOKENS = 800
TEXT = 0
"""The position of an item's own text among its `parts`."""

_WORDS = (ascii_letters + " ").encode()
_SYMBOLS = (digits + punctuation).encode()

LINK_BYTES = 16


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True)
class Call:
    """A tool call. `arguments` is JSON text, unless the model wrote something else."""

    id: str
    name: str
    arguments: str

    @cached_property
    def fields(self) -> tuple[tuple[str, str], ...]:
        """The arguments as sorted (name, text) pairs: the same however a client serialises them."""
        try:
            value = loads(self.arguments)
            return tuple((name, _as_text(value[name])) for name in sorted(value.keys()))
        except (ValueError, AttributeError, orjson.JSONEncodeError):
            return (("", self.arguments),)


@dataclass(frozen=True)
class Item:
    """One message, or one part of a message that stands alone, such as a tool result.

    A model's turn may be several assistant items in a row, and each tool item holds one result.
    An item that is not `editable` (it holds signed thinking, say) stays whole or goes whole.
    """

    role: Role
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    answers: str = ""
    """For a tool result, the id of its call. Some dialects have no ids and some clients reuse them."""
    attachments: int = 0
    """Images and other parts that are not text. They go with the item, or to fit the window."""
    editable: bool = True
    reasoning_hidden: bool = field(default=False, compare=False)
    """The server's template drops the reasoning, so it is no part of the size."""

    @cached_property
    def parts(self) -> list[str]:
        """What a plan can point into: the text, then each call's name and its arguments' names and values."""
        parts = [self.text]
        for call in self.calls:
            parts.append(call.name)
            for pair in call.fields:
                parts += pair
        return parts

    @cached_property
    def size(self) -> int:
        """Estimated tokens, before calibration."""
        called = map(_spelled, self.calls)
        texts = sum(map(estimate_tokens, filter(None, (self.text, self.reasoning, *called))))
        texts -= self.reasoning_size if self.reasoning_hidden else 0
        return texts + FRAMING_TOKENS * (1 + len(self.calls)) + ATTACHMENT_TOKENS * self.attachments

    @cached_property
    def reasoning_size(self) -> int:
        """Of the reasoning, whether it has a field of its own or opens the text."""
        inline = self.text.rpartition("</think>")[0] if self.role is Role.ASSISTANT else ""
        return sum(map(estimate_tokens, filter(None, (self.reasoning, inline))))

    def with_reasoning(self, *, hidden: bool) -> "Item":
        return self._toggled if self.reasoning_size and hidden != self.reasoning_hidden else self

    @cached_property
    def _toggled(self) -> "Item":
        return replace(self, reasoning_hidden=not self.reasoning_hidden)

    @cached_property
    def fingerprint(self) -> bytes:
        """Identifies the item across turns. Ids and reasoning stay out, since clients vary them."""
        calls = [(call.name, call.fields) for call in self.calls]
        return blake2b(orjson.dumps((self.role, self.text, calls, self.attachments)), digest_size=16).digest()


Placed = tuple[int, Item]
"""An item to forward, edited or not, with the position of the client's item that it stands for."""


def value_parts(item: Item) -> dict[int, tuple[int, str]]:
    """For each part that is an argument's value: which call it belongs to, and the argument's name."""
    found = {}
    part = TEXT
    for number, call in enumerate(item.calls):
        part += 1
        for name, _ in call.fields:
            part += 2
            found[part] = (number, name)
    return found


def estimate_tokens(text: str) -> int:
    """Without a tokenizer. The proxy scales this by what the server's `usage` reports.

    Bytes are weighed by class, so that a dump of numbers is not mistaken for as much prose.
    """
    data = text.encode()
    unwordy = data.translate(None, _WORDS)
    other = len(unwordy.translate(None, _SYMBOLS))
    words, symbols = len(data) - len(unwordy), len(unwordy) - other
    return (words * 20 + symbols * 65 + other * 36 + 99) // 100


def extend_chain(previous: bytes, items: Iterable[Item]) -> list[bytes]:
    """One hash per item, each standing for that item and everything before it."""
    links = []
    for item in items:
        previous = blake2b(previous + item.fingerprint, digest_size=LINK_BYTES).digest()
        links.append(previous)
    return links


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _spelled(call: Call) -> str:
    return "\n".join([call.name, *(f"{name}: {text}" for name, text in call.fields)])
