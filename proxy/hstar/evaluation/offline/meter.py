"""What each request would cost a server that has one slot and a prefix cache, worked out from sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import NamedTuple

import orjson

from hstar.conversation.shown import as_shown
from hstar.dialects.chat.family import read_message
from hstar.dialects.transcript import Transcript
from hstar.jsonio import Json
from hstar.learning.reasoning import Shown
from hstar.messages.items import Item, estimate_tokens


class Work(NamedTuple):
    """In tokens, and in the order that `Speeds.seconds` takes them."""

    cached: int
    depth: int
    generated: int

    @property
    def prefilled(self) -> int:
        return self.depth - self.cached


@dataclass
class Reader:
    """Reads chat messages as items, and reads again none that the call before had."""

    _known: dict[int, tuple[Json, Item]] = field(default_factory=dict)
    """By identity. Holding the message keeps that from being reused."""

    def items(self, messages: Sequence[Json]) -> list[Item]:
        read = [self._known.get(id(each)) or (each, read_message(each, "")) for each in messages]
        self._known = {id(pair[0]): pair for pair in read}
        return [item for _, item in read]


@dataclass
class Meter:
    scale: float
    """The server's tokens for each estimated one."""
    fixed: int = 0
    """The size of what comes before the items in every prompt."""
    shown: Shown = Shown.ALL
    """The earlier reasoning that its template keeps."""
    held: Sequence[Item] = ()

    @classmethod
    def beside(cls, tools: list[Json] | None, scale: float, shown: Shown = Shown.ALL) -> "Meter":
        return cls(scale, estimate_tokens(orjson.dumps(tools).decode()) if tools else 0, shown)

    def serve(self, prompt: Sequence[Item], reply: Sequence[Item]) -> Work:
        prompt = as_shown(Transcript(items=list(prompt)), self.shown).items
        cached = self.fixed + _shared_size(self.held, prompt) if self.held else 0
        self.held = [*prompt, *reply]
        sizes = cached, self.fixed + sum(item.size for item in prompt), sum(item.size for item in reply)
        return Work(*(round(size * self.scale) for size in sizes))


def _shared_size(held: Sequence[Item], prompt: Sequence[Item]) -> int:
    size = 0
    for old, new in zip(held, prompt, strict=False):
        if old is not new and old != new:
            return size + estimate_tokens(commonprefix([old.text, new.text]))  # noqa: RUF071 (of characters)
        size += new.size
    return size
