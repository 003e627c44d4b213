"""A conversation as it is gathered from a transcript."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hstar.dialects.content import read_content
from hstar.dialects.shapes import dig, json_text, objects
from hstar.jsonio import Json
from hstar.messages.items import Call, Item


@dataclass
class Gathered:
    items: list[Item] = field(default_factory=list)
    system: str = ""
    tools: list[Json] = field(default_factory=list)
    """As any dialect declares them."""
    typed: list[str] | None = None
    """What a human typed, by the client's own record. None if it keeps no such record."""

    def note_typed(self, texts: Iterable[str]) -> None:
        self.typed = self.typed or []
        self.typed += filter(None, map(str.strip, texts))


def text_of(content: Any) -> str:
    """Raises BadShape."""
    return read_content(content, "content")[0]


def call_of(call_id: str | None, name: str | None, arguments: Any) -> Call:
    """Raises BadShape."""
    return Call(call_id or "", name or "", json_text(arguments or {}, "arguments"))


def texts_in(parts: Any, kind: str, key: str = "text") -> str:
    return joined(dig(part, str, key) for part in objects(parts) if part.get("type") == kind)


def joined(texts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, texts))
