"""An instruction, split into the paragraphs that stay or go, each with its own rank."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from hstar.compaction.instructions.pins import Pins, pinned_ranges
from hstar.compaction.plan import Pieces, Span
from hstar.messages.items import TEXT
from hstar.messages.prose import Paragraph, is_list_item, paragraphs_of, reads_as_prose, sets_rule
from hstar.messages.speakers import Speaker, Utterance

LONG_MESSAGE_CHARS = 3000
"""In a longer message, prose between the first and last paragraphs may be a pasted document."""


class Rank(IntEnum):
    """The lowest goes first, and within a rank the oldest."""

    PASTE = 0
    UNSURE = 1
    """Text that may be a tool's, and the client's passing notes."""
    REMARK = 2
    """A message that sets no rule."""
    STATEMENT = 3
    """One that may set a rule, in a language whose words for that are not known."""
    LOADED = 4
    """A skill or rule file. The model could load it again, if it knew that it was missing."""
    RULE = 5
    JOB = 6
    """The job in hand, and its to-do list or plan."""
    PIN = 7


class Clause(NamedTuple):
    """A paragraph of an instruction, which stays or goes whole."""

    span: Span
    rank: Rank


class Instruction(NamedTuple):
    item: int
    lead: Pieces
    """What it answers, if anything, and the label that says who spoke."""
    clauses: tuple[Clause, ...]
    from_tool: bool = False
    asked_in: int | None = None
    """The item that `lead` quotes."""

    @property
    def sources(self) -> tuple[int, ...]:
        return (self.item,) if self.asked_in is None else (self.asked_in, self.item)


def clauses_of(index: int, text: str, utterance: Utterance, rank: Rank | None, pins: Pins) -> list[Clause]:
    """In order. Without a `rank` the utterance is no instruction, and only what a pattern pins is kept."""
    speaker, begin, stop = utterance
    if rank is None and not (pins.patterns and pins.matches(text[begin:stop])):
        return []
    # A tool's result cannot pin itself.
    pinned = list(pinned_ranges(text, begin, stop)) if speaker in (Speaker.HUMAN, Speaker.RELAYED) else []
    edges = [begin, *(edge for pin in pinned for edge in (pin.start, pin.stop)), stop]
    around_pins = list(pairwise(edges))[::2]
    paragraphs = [each for start, end in around_pins for each in paragraphs_of(text, start, end)]

    clauses = [Clause(Span(index, TEXT, pin.start, pin.stop), Rank.PIN) for pin in pinned]
    for (start, end, _), own_rank in zip(paragraphs, _ranks(text, utterance, paragraphs, rank), strict=True):
        if (kept_as := Rank.PIN if pins.matches(text[start:end]) else own_rank) is not None:
            clauses.append(Clause(Span(index, TEXT, start, end), kept_as))
    return sorted(clauses)


def _ranks(
    text: str, utterance: Utterance, paragraphs: list[Paragraph], rank: Rank | None
) -> Iterator[Rank | None]:
    """What was pasted ranks below the message around it. If that may be a tool's, it is not kept at all."""
    may_be_output = utterance.speaker is Speaker.UNSURE and rank is Rank.UNSURE
    if may_be_output and not any(
        _may_be_typed(text[start:end]) for start, end, pasted in paragraphs if not pasted
    ):
        rank = None
    is_long = utterance.end - utterance.start > LONG_MESSAGE_CHARS
    for position, (start, end, pasted) in enumerate(paragraphs):
        words, inner = text[start:end], 0 < position < len(paragraphs) - 1
        incidental = pasted or (is_long and inner and not sets_rule(words) and not is_list_item(words))
        if rank in (None, Rank.LOADED, Rank.PIN) or not incidental:
            yield rank
        else:
            yield None if may_be_output else Rank.PASTE if pasted else Rank.UNSURE


def _may_be_typed(paragraph: str) -> bool:
    """One word on a line, as in a listing, is no sentence, except in a script that has no spaces."""
    lines = (line.strip() for line in paragraph.split("\n") if reads_as_prose(line))
    return sets_rule(paragraph) or any(" " in line or not line.isascii() for line in lines)
