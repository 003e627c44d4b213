"""Text of the preamble that reaches the model at the end of a message instead, inside a tag."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hstar.messages.items import Item, Placed, Role


class Note(NamedTuple):
    position: int
    text: str

    @classmethod
    def tagged(cls, position: int, tag: str, text: str) -> "Note":
        return cls(position, f"<{tag}>\n{lookalike(tag).sub('&lt;', text)}\n</{tag}>")


def takes_a_note(item: Item) -> bool:
    return item.editable and item.role is not Role.ASSISTANT


@cache
def lookalike(tag: str) -> re.Pattern[str]:
    return re.compile(rf"<(?=/?{tag}\b)", re.IGNORECASE)


def with_notes(placed: list[Placed], notes: Sequence[Note], tag: str) -> list[Placed]:
    """Once the model has seen the tag, a file or a web page must not be able to use it."""
    if not notes:
        return placed
    added: dict[int, str] = {}
    for position, text in notes:
        added[position] = f"{added.get(position, '')}\n\n{text}"
    first, forgery = notes[0].position, lookalike(tag)

    def noted(item: Item, note: str) -> Item:
        forged = takes_a_note(item) and forgery.search(item.text)
        return replace(item, text=forgery.sub("&lt;", item.text) + note) if note or forged else item

    return [(at, noted(item, added.get(at, "")) if at >= first else item) for at, item in placed]
