"""The preamble that is forwarded in place of the client's, and the notes that make up the difference.

A note goes at the end of the message that was newest when the change came, and stays there. So each
prompt still extends the last. All of this is text, and lives in memory only: a restart may cost one reread.
"""

import re
from dataclasses import dataclass, replace

from hstar.dialects.content import is_text
from hstar.dialects.preamble import Preamble, Tool
from hstar.dialects.transcript import Transcript
from hstar.jsonio import Json
from hstar.messages.items import Placed, estimate_tokens
from hstar.preamble.compare import difference
from hstar.preamble.notes import Note, lookalike, takes_a_note, with_notes

TAG = "system_update"
MOST_NOTE_TOKENS = 2000
"""Of all the notes together. Past that, the preamble catches up."""
LEAST_GAIN = 5
"""A note must spare the server this many times its own length."""

_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:(?: ?[\w-]+=[^;\n]*;)*[^\S\n]*\n*")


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
    noted: tuple[Preamble, ...] = ()
    """The client's, as of each note."""

    def caught_up(self) -> "Held":
        """For when the cache breaks anyway. What has not changed keeps its place."""
        return Held(
            _in_order_of(self.forwarded, self.told), self.told, (), self.ticking, told_at=self.told_at
        )

    def written_into(self, placed: list[Placed]) -> list[Placed]:
        return with_notes(placed, self.notes, TAG)

    def known_before(self, position: int) -> Preamble:
        """What the forwarded preamble and the notes before this position say together."""
        said = zip(reversed(self.notes), reversed(self.noted), strict=True)
        return next((told for note, told in said if note.position < position), self.forwarded)


def steadied(held: Held | None, sent: Preamble, transcript: Transcript, at_stake: int) -> Held:
    """`at_stake` is how many tokens the server would have to read again, if that is worth sparing it."""
    if held is None:
        return Held(sent, sent)
    items = transcript.items
    if not all(position < len(items) and takes_a_note(items[position]) for position, _ in held.notes):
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
    note = Note.tagged(len(items) - 1, TAG, "\n".join(change.news))
    size = estimate_tokens(note.text)
    pays = size * LEAST_GAIN < at_stake and held.size + size <= MOST_NOTE_TOKENS
    if not (pays and items and takes_a_note(items[-1])):
        return held.caught_up()
    if not held.notes and any(lookalike(TAG).search(item.text) for item in items[:-1]):
        return held.caught_up()  # the server has read that one unescaped
    return replace(
        held, notes=(*held.notes, note), noted=(*held.noted, sent), size=held.size + size, spared=True
    )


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
