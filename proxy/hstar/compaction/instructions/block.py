"""Choose the instructions that fit their room, and set them out.

The block comes before the digest and lists them oldest first. So from one compaction to the next it
mostly grows at its end, and the server keeps its start cached.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.instructions.clauses import Clause, Instruction, Rank
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import defused, size_of
from hstar.messages.items import Item, Role

GAP_TOKENS = 10
"""Set aside for the mark where part of a message is left out."""

_FRAME = (Mark(Phrase.INSTRUCTIONS), Mark(Phrase.INSTRUCTIONS_LEFT_OUT), Mark(Phrase.INSTRUCTIONS_END))


class _Entry(NamedTuple):
    sources: tuple[int, ...]
    pieces: Pieces
    is_short: bool
    """Some of it, or all, had no room."""


class InstructionBlock:
    def __init__(
        self, items: Sequence[Item], instructions: Sequence[Instruction], room: int, most: int
    ) -> None:
        """Pins may go beyond `room`, up to `most`."""
        chosen = _choose(items, instructions, min(room, most), most)
        self._entries = [_entry(items, each, chosen) for each in instructions]

    def pieces(self, lost: Collection[int]) -> Pieces:
        """The instructions of the items that the prompt no longer has whole."""
        entries = [entry for entry in self._entries if any(index in lost for index in entry.sources)]
        short = sum(entry.is_short for entry in entries)
        said = [piece for entry in entries for piece in entry.pieces]
        count = (Mark(Phrase.INSTRUCTIONS_LEFT_OUT, short),) if short else ()
        return (Mark(Phrase.INSTRUCTIONS), *said, *count, Mark(Phrase.INSTRUCTIONS_END)) if entries else ()


def split_off(digest: Pieces) -> tuple[Pieces, Pieces]:
    """A plan's block of instructions, and the rest of its digest."""
    closing = Mark(Phrase.INSTRUCTIONS_END)
    end = digest.index(closing) + 1 if closing in digest else 0
    return digest[:end], digest[end:]


def _choose(items: Sequence[Item], instructions: Sequence[Instruction], room: int, most: int) -> set[Clause]:
    """By rank, then newest first, and within a message from its start."""
    clauses = [(clause, number) for number, each in enumerate(instructions) for clause in each.clauses]
    clauses.sort(key=lambda pair: (-pair[0].rank, -pair[1]))
    chosen: set[Clause] = set()
    begun: set[int] = set()
    used = size_of(items, _FRAME)
    for clause, number in clauses:
        instruction = instructions[number]
        size = size_of(items, [clause.span]) + 1
        if number not in begun:
            size += size_of(items, instruction.lead) + GAP_TOKENS * (len(instruction.clauses) > 1)
            size += GAP_TOKENS * instruction.from_tool
        if used + size <= (most if clause.rank is Rank.PIN else room):
            used += size
            chosen.add(clause)
            begun.add(number)
    return chosen


def _entry(items: Sequence[Item], instruction: Instruction, chosen: set[Clause]) -> _Entry:
    is_short = not chosen.issuperset(instruction.clauses)
    if chosen.isdisjoint(instruction.clauses):
        return _Entry(instruction.sources, (), is_short)
    typed = items[instruction.item].role is Role.SYSTEM or instruction.lead[-1][0] is Phrase.BY_USER
    pieces: list[Piece] = list(instruction.lead)
    for position, run in enumerate(_runs(items, instruction.clauses, chosen)):
        pieces += [Mark(Phrase.LINE)] * bool(position)
        pieces += defused(items, run) if isinstance(run, Span) and not typed else (run,)
    closing = (Mark(Phrase.RESULT_END),) if instruction.from_tool else ()
    return _Entry(instruction.sources, (*pieces, *closing), is_short)


def _runs(items: Sequence[Item], clauses: Sequence[Clause], chosen: set[Clause]) -> Iterator[Piece]:
    """Neighbours that stay as one span, and a mark wherever text is missing between them."""
    text = items[clauses[0].span.item].text
    kept = [clause.span for clause in clauses if clause in chosen]
    pastes = {clause.span.start for clause in clauses if clause.rank is Rank.PASTE}
    starts = [clause.span.start for clause in clauses]

    def gap(start: int, end: int) -> Mark:
        missing = starts[bisect_left(starts, start) : bisect_left(starts, end)]
        pasted = bool(missing) and pastes.issuperset(missing)
        return Mark(Phrase.PASTE_LEFT_OUT if pasted else Phrase.TEXT_LEFT_OUT, end - start)

    run = kept[0]
    if run.start > starts[0]:
        yield gap(starts[0], run.start)
    for span in kept[1:]:
        if text[run.end : span.start].strip():
            yield from (run, gap(run.end, span.start))
            run = span
        else:
            run = run._replace(end=span.end)
    yield run
    if run.end < clauses[-1].span.end:
        yield gap(run.end, clauses[-1].span.end)
