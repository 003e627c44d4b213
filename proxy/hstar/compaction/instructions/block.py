"""Choose the instructions that fit their room, and quote them."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.instructions.clauses import Clause, Instruction, Rank
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import defused, size_of
from hstar.compaction.story import Entry
from hstar.messages.items import Item, Role

GAP_TOKENS = 10
"""Set aside for the mark where part of a message is left out."""

_FRAME = (Mark(Phrase.STORY), Mark(Phrase.INSTRUCTIONS_LEFT_OUT), Mark(Phrase.CLOSING))


class _Quoted(NamedTuple):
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
        self._quoted = [_quoted(items, each, chosen) for each in instructions]
        self._end = len(items)

    def entries(self, lost: Collection[int]) -> list[Entry]:
        """The instructions of the items that the prompt no longer has whole."""
        needed = [each for each in self._quoted if any(index in lost for index in each.sources)]
        entries = [Entry(each.sources[0], each.pieces) for each in needed]
        if short := sum(each.is_short for each in needed):
            entries.append(Entry(self._end, (Mark(Phrase.INSTRUCTIONS_LEFT_OUT, short),)))
        return entries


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


def _quoted(items: Sequence[Item], instruction: Instruction, chosen: set[Clause]) -> _Quoted:
    is_short = not chosen.issuperset(instruction.clauses)
    if chosen.isdisjoint(instruction.clauses):
        return _Quoted(instruction.sources, (), is_short)
    typed = items[instruction.item].role is Role.SYSTEM or instruction.lead[-1][0] is Phrase.BY_USER
    pieces: list[Piece] = list(instruction.lead)
    for position, run in enumerate(_runs(items, instruction.clauses, chosen)):
        pieces += [Mark(Phrase.LINE)] * bool(position)
        pieces += defused(items, run) if isinstance(run, Span) and not typed else (run,)
    closing = (Mark(Phrase.RESULT_END),) if instruction.from_tool else ()
    return _Quoted(instruction.sources, (*pieces, *closing), is_short)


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
