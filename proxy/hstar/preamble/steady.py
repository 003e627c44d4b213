"""The preamble that is forwarded in place of the client's, and the notes that make up the difference.

A note goes at the end of the message that was newest when the change came, and stays there. So each
prompt still extends the last. All of this is text, and lives in memory only: a restart may cost one reread.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from hstar.dialects.content import is_text
from hstar.dialects.preamble import Preamble, Tool
from hstar.dialects.transcript import Transcript
from hstar.jsonio import Json
from hstar.messages.items import Item, Placed, Role, estimate_tokens
from hstar.preamble.compare import difference

TAG = "system_update"
MOST_NOTE_TOKENS = 2000
"""Of all the notes together. Past that, the preamble catches up."""
LEAST_GAIN = 5
"""A note must spare the server this many times its own length."""

_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:(?: ?[\w-]+=[^;\n]*;)*[^\S\n]*\n*")
_LOOKALIKE = re.compile(rf"<(?=/?{TAG}\b)", re.IGNORECASE)


class Note(NamedTuple):
    position: int
    text: str


@dataclass(frozen=True, slots=True)
class Held:
    forwarded: Preamble
    told: Preamble
    """The client's latest. The forwarded one and the notes together say the same."""
    notes: tuple[Note, ...] = ()
    ticking: frozenset[str] = frozenset()
    size: int = 0
    """Of the notes."""
    spared: bool = False
    """This request's preamble would have broken the cache."""
    told_at: int = 0
    """The history's length at the last change. The same request is read again in a pause or a retry."""

    def caught_up(self) -> "Held":
        """For when the cache breaks anyway. What has not changed keeps its place."""
        return Held(
            _in_order_of(self.forwarded, self.told), self.told, (), self.ticking, told_at=self.told_at
        )

    def written_into(self, placed: list[Placed]) -> list[Placed]:
        if not self.notes:
            return placed
        notes: dict[int, str] = {}
        for position, text in self.notes:
            notes[position] = f"{notes.get(position, '')}\n\n{text}"
        first = self.notes[0].position
        return [(at, _noted(item, notes.get(at, "")) if at >= first else item) for at, item in placed]


def steadied(held: Held | None, sent: Preamble, transcript: Transcript, at_stake: int) -> Held:
    """`at_stake` is how many tokens the server would have to read again, if that is worth sparing it."""
    if held is None:
        return Held(sent, sent)
    items = transcript.items
    if not all(position < len(items) and _takes_a_note(items[position]) for position, _ in held.notes):
        held = held.caught_up()
    if sent == held.told:
        ticking = held.ticking if len(items) == held.told_at else frozenset()
        return replace(held, ticking=ticking, spared=False) if held.ticking or held.spared else held
    change = difference(held.told, sent, held.ticking)
    held = replace(held, told=sent, ticking=change.ticked, told_at=len(items))
    if change.news is None:
        return held.caught_up()
    if not change.news:  # the order of tools, say, or where a cache marker stands
        still = held if held.notes else held.caught_up()
        return replace(still, spared=still.forwarded == held.forwarded)
    note = Note(len(items) - 1, "\n".join([f"<{TAG}>", *change.news, f"</{TAG}>"]))
    size = estimate_tokens(note.text)
    pays = size * LEAST_GAIN < at_stake and held.size + size <= MOST_NOTE_TOKENS
    if not (pays and items and _takes_a_note(items[-1])):
        return held.caught_up()
    if not held.notes and any(_LOOKALIKE.search(item.text) for item in items[:-1]):
        return held.caught_up()  # the server has read that one unescaped
    return replace(held, notes=(*held.notes, note), size=held.size + size, spared=True)


def without_billing_line(preamble: Preamble) -> Preamble:
    """Claude Code opens its system prompt with a line for Anthropic's accounts, which varies."""
    if not _BILLING_LINE.match(preamble.text):
        return preamble
    if preamble.system:
        return replace(preamble, system=_unbilled(preamble.system))
    first, *rest = preamble.messages
    return replace(preamble, messages=[first | {"content": _unbilled(first.get("content") or "")}, *rest])


def _unbilled(content: str | list[Json]) -> str | list[Json]:
    if isinstance(content, str):
        return _BILLING_LINE.sub("", content)
    first, *rest = content
    text = _BILLING_LINE.sub("", first["text"]) if is_text(first) else None
    return content if text is None else [first | {"text": text}, *rest] if text else rest


def _in_order_of(old: Preamble, new: Preamble) -> Preamble:
    """The new preamble, with its tools and their keys in the order that the server has read."""
    places = {tool.name: (place, tool) for place, tool in enumerate(old.tools)}
    if len(places) != len(old.tools):
        return new

    def placed(tool: Tool) -> tuple[int, Tool]:
        place, was = places.get(tool.name, (len(places), tool))
        return place, was if was == tool else tool

    tools = tuple(tool for _, tool in sorted(map(placed, new.tools), key=lambda each: each[0]))
    ordered = replace(new, tools=tools)
    return new if ordered == new else ordered


def _takes_a_note(item: Item) -> bool:
    return item.editable and item.role is not Role.ASSISTANT


def _noted(item: Item, note: str) -> Item:
    """Once the model has seen the tag, a file or a web page must not be able to use it."""
    forged = _takes_a_note(item) and _LOOKALIKE.search(item.text)
    return replace(item, text=_LOOKALIKE.sub("&lt;", item.text) + note) if note or forged else item
