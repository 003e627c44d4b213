"""Choose the passages and names most worth their size, and set them out under where they came from."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import sqrt

from hstar.compaction.digest.passages import Passage
from hstar.compaction.digest.relevance import Candidate
from hstar.compaction.digest.revisions import Revisions
from hstar.compaction.digest.sources import PATH_CHARS, Origin, Source, quote_file_name
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import describe, quote, size_of
from hstar.messages.items import Item, estimate_tokens

NAME_WORTH = 0.2
"""Against a line, in choosing passages. It is low because a name can be listed without its line."""
LONG_LINE_TOKENS = 25
SOURCE_TOKENS = 15
"""Charged to every passage for its labels, and twice to output, whose label repeats the call.
This also favours longer runs, which read better."""
SMALLEST_PASSAGE_TOKENS = 12
BRIDGED_CHARS = 40
"""Two passages are quoted as one if at most this much space and closing brackets lie between."""

_AFTER_ROOT = re.compile(r"(?<=/)(?<![\w./)}]/)")
_PUNCTUATION = re.compile(r"[\s\d)\]};,]*")

ROUNDING_TOKENS = 0.5
"""Each estimate is rounded up, which over hundreds of names would leave the page short."""
SEARCHED_CHARS = 100_000
"""How much of the prompt is searched for a name that is only part of a longer one there."""

_TALK = (Origin.NARRATION, Origin.QUOTED_CODE, Origin.USER)
_AUTHORS = {
    Origin.FILE: Phrase.AS_READ,
    Origin.OUTPUT: Phrase.OUTPUT_OF,
    Origin.ARGUMENT: Phrase.YOU_SENT,
    Origin.QUOTED_CODE: Phrase.YOU_SAID,
    Origin.NARRATION: Phrase.YOU_SAID,
    Origin.USER: Phrase.USER_SAID,
}

Group = str | Phrase
"""A file's path, or the heading for what belongs to no file."""


@dataclass
class Covered:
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

    def __init__(
        self, items: Sequence[Item], candidates: Sequence[Candidate], covered: Covered, revisions: Revisions
    ) -> None:
        self._items = items
        self._revisions = revisions
        self._candidates = candidates
        self._covered = covered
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
        spare = room - size_of(self._items, self.pieces() or [Mark(Phrase.EXCERPTS)])
        too_large = []
        while self._heap and spare >= SMALLEST_PASSAGE_TOKENS:
            rank = heapq.heappop(self._heap)
            candidate = self._candidates[rank[1]]
            if candidate.passage.size > spare:
                too_large.append(rank)
            elif (now := self._rank(rank[1])) != rank:
                if now[0]:
                    heapq.heappush(self._heap, now)
            elif self._still_holds(candidate) and (size := self._size(candidate)) <= spare:
                spare -= size
                self._take(candidate)
        self._heap = sorted(self._heap + too_large)

    def pieces(self) -> Pieces:
        """Files come last, nearest to the conversation that goes on to use them."""
        items = self._items
        groups: dict[Group, list[Candidate]] = defaultdict(list)
        for candidate in sorted(self._chosen, key=lambda each: (each.source.item, each.passage)):
            groups[_group_of(candidate.source)].append(candidate)
        pieces: list[Piece] = []
        for group in sorted(groups, key=lambda group: isinstance(group, str)):
            pieces += _heading(items, groups[group][0].source)
            for label, run in groupby(groups[group], key=lambda each: self._byline(each.source)):
                alike = list(run)
                index = alike[0].source.item
                pieces += label
                for number, span in enumerate(_joined(items[index], index, [each.passage for each in alike])):
                    pieces += (Mark(Phrase.GAP), Mark(Phrase.LINE))[number == 0 :]
                    pieces += self._revisions.revised(alike[0].source, span)
        return (Mark(Phrase.EXCERPTS), *pieces) if pieces else ()

    def _rank(self, position: int) -> tuple[float, int]:
        candidate = self._candidates[position]
        labels = SOURCE_TOKENS * (2 if candidate.source.origin is Origin.OUTPUT else 1)
        return -self._covered.worth(candidate) / (candidate.passage.size + labels), position

    def _revised(self, candidate: Candidate) -> Pieces:
        return self._revisions.revised(candidate.source, Span(candidate.source.item, *candidate.passage[:3]))

    def _still_holds(self, candidate: Candidate) -> bool:
        """In part, at least."""
        return any(isinstance(piece, Span) for piece in self._revised(candidate))

    def _size(self, candidate: Candidate) -> int:
        items, source = self._items, candidate.source
        label = self._byline(source)
        new = (() if label in self._labels else label) + (
            () if _group_of(source) in self._labels else _heading(items, source)
        )
        return size_of(self._items, self._revised(candidate)) + size_of(self._items, [*new, Mark(Phrase.GAP)])

    def _byline(self, source: Source) -> Pieces:
        if self._revisions.was_refused(source):
            return (Mark(Phrase.REFUSED, source.item),)
        if (change := self._revisions.last_change(source)) is None:
            return _byline(self._items, source)
        then = Phrase.WRITTEN_BEFORE if source.is_own else Phrase.READ_BEFORE
        return Mark(then, source.item), Mark(Phrase.CHANGED_SINCE, change)

    def _take(self, candidate: Candidate) -> None:
        self._chosen.append(candidate)
        self._labels |= {_group_of(candidate.source), self._byline(candidate.source)}
        self._covered.add([candidate.passage])


def _joined(item: Item, index: int, passages: list[Passage]) -> list[Span]:
    parts = item.parts
    spans: list[Span] = []
    for part, start, end, *_ in passages:
        last = spans[-1] if spans else None
        near = last and last.part == part and start - last.end <= BRIDGED_CHARS
        if last and near and _PUNCTUATION.fullmatch(parts[part], last.end, start):
            spans[-1] = last._replace(end=end)
        else:
            spans.append(Span(index, part, start, end))
    return spans


def list_names(
    items: Sequence[Item], candidates: Sequence[Candidate], covered: Covered, prompt: str, room: float
) -> Pieces:
    """The likeliest names whose lines did not fit. A name costs a few tokens, and is enough to search by."""
    best: dict[str, tuple[float, Candidate]] = {}
    for candidate in candidates:
        for name, chance in candidate.names.items():
            if name not in covered.names and (name not in best or chance > best[name][0]):
                best[name] = (chance, candidate)
    sizes = {name: estimate_tokens(name + ",") for name in best}

    room -= size_of(items, [Mark(Phrase.NAMES)])
    groups: dict[Group, list[Piece]] = {}
    prompt = prompt[:SEARCHED_CHARS]
    for name in sorted(best, key=lambda name: -best[name][0] / sizes[name]):
        if room < sizes[name]:
            break
        if name in prompt:
            continue
        source, passage, _, _ = best[name][1]
        start = items[source.item].parts[passage.part].index(name, passage.start)
        rooted = bool(_AFTER_ROOT.match(items[source.item].parts[passage.part], start))
        group = _group_of(source)
        lead: Pieces = (Mark(Phrase.COMMA),)
        if group not in groups:
            lead = (Mark(Phrase.BULLET), *_short_heading(items, source), Mark(Phrase.COLON))
        entry = (*lead, Span(source.item, passage.part, start - rooted, start + len(name)))
        if (size := size_of(items, entry) - ROUNDING_TOKENS) <= room:
            room -= size
            groups.setdefault(group, []).extend(entry)
    return (Mark(Phrase.NAMES), *(piece for group in groups.values() for piece in group)) if groups else ()


def _group_of(source: Source) -> Group:
    if source.action and source.action.path and source.origin is not Origin.OUTPUT:
        return source.action.path
    return Phrase.OF_TALK if source.origin in _TALK else Phrase.OF_TOOLS


def _heading(items: Sequence[Item], source: Source) -> Pieces:
    group = _group_of(source)
    if isinstance(group, Phrase):
        return (Mark(group),)
    place = source.action and source.action.path_at
    return (Mark(Phrase.FILE), *(quote(items, source.actor, place, PATH_CHARS) if place else ()))


def _short_heading(items: Sequence[Item], source: Source) -> Pieces:
    group = _group_of(source)
    if isinstance(group, str) and source.action:
        return quote_file_name(items, source.actor, source.action)
    return (Mark(Phrase.IN_TALK if group is Phrase.OF_TALK else Phrase.IN_TOOLS),)


def _byline(items: Sequence[Item], source: Source) -> Pieces:
    index, origin, actor, action = source
    if origin is Origin.ARGUMENT and action and action.path:
        return (Mark(Phrase.AS_WRITTEN, index),)
    command = describe(items, actor, action) if origin is Origin.OUTPUT and action else ()
    return (Mark(_AUTHORS[origin], index), *command)
