"""An instruction, and the order in which its paragraphs go when there is no room for them all."""

from enum import IntEnum
from typing import NamedTuple

from hstar.compaction.plan import Pieces, Span


class Rank(IntEnum):
    """The lowest goes first, and within a rank the oldest."""

    PASTE = 0
    UNSURE = 1
    """Text that may be a tool's, and the client's passing notes."""
    REMARK = 2
    """A message that sets no rule."""
    LOADED = 3
    """A skill or rule file. The model could load it again, if it knew that it was missing."""
    RULE = 4
    JOB = 5
    """The job in hand, and its to-do list or plan."""
    PIN = 6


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
