"""Choose the passages most worth their size, and set them out under where they came from."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import sqrt

from hstar.compaction.digest.labels import Group, byline, group_of, heading
from hstar.compaction.digest.passages import Passage
from hstar.compaction.digest.relevance import Candidate
from hstar.compaction.digest.sources import Origin
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import DigestBuffer
from hstar.messages.items import Item

NAME_WORTH = 0.2
"""Against a line, in choosing passages. It is low because a name can be listed without its line."""
LONG_LINE_TOKENS = 25
SOURCE_TOKENS = 15
"""Charged to every passage for its labels, and twice to output, whose label repeats the call.
This also favours longer runs, which read better."""
SMALLEST_PASSAGE_TOKENS = 12
BRIDGED_CHARS = 40
"""Two passages are quoted as one if at most this much space and closing brackets lie between."""

_PUNCTUATION = re.compile(r"[\s\d)\]};,]*")


@dataclass
class Shown:
    """The lines and names that the prompt already has."""

    lines: set[int] = field(default_factory=set)
    names: set[str] = field(default_factory=set)

    def add(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            self.lines.update(passage.lines)
            self.names.update(passage.names)

    def worth(self, candidate: Candidate) -> float:
        lines = sum(chance for line, chance in candidate.lines.items() if line not in self.lines)
        names = sum(chance for name, chance in candidate.names.items() if name not in self.names)
        if not lines:
            return 0
        # A long line, such as a paragraph or a JSON record, says more than a short one.
        length = candidate.passage.size / len(candidate.lines) / LONG_LINE_TOKENS
        return lines * max(1.0, sqrt(length)) + NAME_WORTH * names


class Excerpts:
    """Chooses greedily by worth per token. Worth only falls as others are chosen, so a heap serves."""

    def __init__(self, buffer: DigestBuffer, candidates: Sequence[Candidate], shown: Shown) -> None:
        self._buffer = buffer
        self._candidates = candidates
        self._shown = shown
        self._chosen: list[Candidate] = []
        self._labels: set[Group | Pieces] = set()
        self._heap = [rank for rank in map(self._rank, range(len(candidates))) if rank[0]]
        heapq.heapify(self._heap)

    def take_whole(self, index: int) -> None:
        for candidate in self._candidates:
            if candidate.source.item == index:
                self._take(candidate)

    def fill(self, room: int) -> None:
        """Choose more, until the section has this size."""
        spare = room - self._buffer.size_of(self.pieces() or [Mark(Phrase.EXCERPTS)])
        too_large = []
        while self._heap and spare >= SMALLEST_PASSAGE_TOKENS:
            rank = heapq.heappop(self._heap)
            candidate = self._candidates[rank[1]]
            if candidate.passage.size > spare:
                too_large.append(rank)
            elif (now := self._rank(rank[1])) != rank:
                if now[0]:
                    heapq.heappush(self._heap, now)
            elif (size := self._size(candidate)) <= spare:
                spare -= size
                self._take(candidate)
        self._heap = sorted(self._heap + too_large)

    def pieces(self) -> Pieces:
        """Files come last, nearest to the conversation that goes on to use them."""
        items = self._buffer.items
        groups: dict[Group, list[Candidate]] = defaultdict(list)
        for candidate in sorted(self._chosen, key=lambda each: (each.source.item, each.passage)):
            groups[group_of(candidate.source)].append(candidate)
        pieces: list[Piece] = []
        for group in sorted(groups, key=lambda group: isinstance(group, str)):
            pieces += heading(items, groups[group][0].source)
            for label, run in groupby(groups[group], key=lambda each: byline(items, each.source)):
                alike = list(run)
                index = alike[0].source.item
                pieces += (*label, *_joined(items[index], index, [each.passage for each in alike]))
        return (Mark(Phrase.EXCERPTS), *pieces) if pieces else ()

    def _rank(self, position: int) -> tuple[float, int]:
        candidate = self._candidates[position]
        labels = SOURCE_TOKENS * (2 if candidate.source.origin is Origin.OUTPUT else 1)
        return -self._shown.worth(candidate) / (candidate.passage.size + labels), position

    def _size(self, candidate: Candidate) -> int:
        items, source = self._buffer.items, candidate.source
        label = byline(items, source)
        new = (() if label in self._labels else label) + (
            () if group_of(source) in self._labels else heading(items, source)
        )
        return candidate.passage.size + self._buffer.size_of([*new, Mark(Phrase.GAP)])

    def _take(self, candidate: Candidate) -> None:
        self._chosen.append(candidate)
        self._labels |= {group_of(candidate.source), byline(self._buffer.items, candidate.source)}
        self._shown.add([candidate.passage])


def _joined(item: Item, index: int, passages: list[Passage]) -> list[Piece]:
    parts = item.parts
    spans: list[Span] = []
    for part, start, end, *_ in passages:
        last = spans[-1] if spans else None
        near = last and last.part == part and start - last.end <= BRIDGED_CHARS
        if last and near and _PUNCTUATION.fullmatch(parts[part], last.end, start):
            spans[-1] = last._replace(end=end)
        else:
            spans.append(Span(index, part, start, end))
    return [piece for span in spans for piece in (Mark(Phrase.GAP), Mark(Phrase.LINE), span)][1:]
