"""A plan says how to rewrite the start of a history, and is the form in which that is stored.

It holds no text of the conversation, apart from the opt-in summary. New text is a sequence of
pieces: spans of the client's own items, which the client resends, and numbered phrases.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from hstar.compaction.phrases import Phrase
from hstar.messages.items import Item

RENDERER = 1
SHORT_HASH_BYTES = 4

_ATTACHING = (Phrase.RECALLED, Phrase.RECALLED_AHEAD, Phrase.RESULT_AGAIN, Phrase.RESULT_GONE)
_OPTIONAL_FIELDS = ("earlier", "instructions_size", "digest_size")


class Span(NamedTuple):
    """Characters start to end of one of an item's `parts`."""

    item: int
    part: int
    start: int
    end: int


class Mark(NamedTuple):
    phrase: Phrase
    number: int = 0


Piece = Span | Mark
Pieces = tuple[Piece, ...]


class Edit(NamedTuple):
    """New text for one part of an item: its text, or the value of an argument."""

    item: int
    part: int
    pieces: Pieces

    @property
    def is_attachment(self) -> bool:
        """The text stays whole, and something recalled stands before or after it."""
        return any(isinstance(piece, Mark) and piece.phrase in _ATTACHING for piece in self.pieces[:2])


class Record(NamedTuple):
    """Text that is appended to an item, in place of removed messages that came after it."""

    host: int
    pieces: Pieces


@dataclass(frozen=True, kw_only=True)
class Plan:
    renderer: int = RENDERER
    generation: int
    """1 for a conversation's first plan, and one more for each that follows."""
    reach: int
    """The plan reads and edits only this many items."""
    born: int
    """How many items the history had when the plan was made."""
    hashes: bytes
    """A short hash of each item within reach, to find it again after an early edit."""
    gaps: tuple[tuple[int, int], ...] = ()
    """Ranges of items that are dropped."""
    edits: tuple[Edit, ...] = ()
    unreasoned: tuple[int, ...] = ()
    """Items that lose their reasoning."""
    host: int = 0
    """The item to which the digest, the summary and the notice are appended, in that order."""
    digest: Pieces = ()
    """The story of what went, or its last part."""
    summary: str = ""
    notice: Pieces = ()
    earlier: tuple[Record, ...] = ()
    """The parts of the story that stand before `host`."""
    instructions_size: int = 0
    digest_size: int = 0
    """Estimated tokens of the story: those of the instructions in it, and those of all else."""

    @property
    def records(self) -> tuple[Record, ...]:
        return (*self.earlier, Record(self.host, self.digest))

    @property
    def dropped(self) -> int:
        return sum(end - start for start, end in self.gaps)

    @property
    def instructions_dropped(self) -> int:
        """How many instructions outgrew their room, in whole or in part."""
        marks = (piece for piece in self.digest if isinstance(piece, Mark))
        return sum(mark.number for mark in marks if mark.phrase is Phrase.INSTRUCTIONS_LEFT_OUT)

    @property
    def shortens_retold(self) -> bool:
        """It cuts a history that the client retold in one message. Such a plan has no other edit."""
        return bool(self.edits) and self.edits[0].pieces[1:2] == (Mark(Phrase.RETOLD),)

    def drops(self, index: int) -> bool:
        before = bisect_right(self.gaps, index, key=lambda gap: gap[0])
        return before > 0 and index < self.gaps[before - 1][1]

    def edits_item(self, index: int) -> bool:
        return index in self._edited

    def keeps_whole(self, index: int) -> bool:
        """Is all of this item's text still forwarded, in its place?"""
        return not self.drops(index) and self._edited.get(index, True)

    @cached_property
    def _edited(self) -> dict[int, bool]:
        """For each edited item, whether the edit only adds to it."""
        return {edit.item: edit.is_attachment for edit in self.edits}


def short_hashes(items: Sequence[Item]) -> bytes:
    return b"".join(item.fingerprint[:SHORT_HASH_BYTES] for item in items)


def gaps_of(dropped: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """Ascending positions as ranges."""
    gaps: list[tuple[int, int]] = []
    for index in dropped:
        start = gaps.pop()[0] if gaps and gaps[-1][1] == index else index
        gaps.append((start, index + 1))
    return tuple(gaps)


def dump_plan(plan: Plan) -> bytes:
    fields = ((name, getattr(plan, name)) for name in plan.__dataclass_fields__)
    stored = {name: value for name, value in fields if value or name not in _OPTIONAL_FIELDS}
    return orjson.dumps(stored | {"hashes": plan.hashes.hex()}, default=tuple)


def load_plan(data: bytes) -> Plan:
    """Raises ValueError if the plan is damaged, or comes from a version that renders differently."""
    try:
        stored = orjson.loads(data)
        if stored["renderer"] != RENDERER:
            raise ValueError(f"it needs renderer {stored['renderer']}, and this is {RENDERER}")
        return Plan(
            generation=int(stored["generation"]),
            reach=int(stored["reach"]),
            born=int(stored["born"]),
            hashes=bytes.fromhex(stored["hashes"]),
            gaps=tuple((int(start), int(end)) for start, end in stored["gaps"]),
            edits=tuple(Edit(int(item), int(part), _pieces(new)) for item, part, new in stored["edits"]),
            unreasoned=tuple(map(int, stored["unreasoned"])),
            host=int(stored["host"]),
            digest=_pieces(stored["digest"]),
            summary=str(stored["summary"]),
            notice=_pieces(stored["notice"]),
            earlier=tuple(Record(int(host), _pieces(told)) for host, told in stored.get("earlier", ())),
            instructions_size=int(stored.get("instructions_size", 0)),
            digest_size=int(stored.get("digest_size", 0)),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"unreadable plan: {error}") from error


def _pieces(stored: list[Any]) -> Pieces:
    return tuple(
        Mark(Phrase(piece[0]), int(piece[1])) if len(piece) == len(Mark._fields) else Span(*map(int, piece))
        for piece in stored
    )
