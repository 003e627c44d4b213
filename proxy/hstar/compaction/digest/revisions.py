"""Keep excerpts true to the changes that came after them.

A model takes a quoted line for the file as it is now. So a line that an edit is known to have replaced
is not shown: its successor is, or a mark. Not every change says what it did, so labels warn as well.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from hstar.compaction.digest.passages import bare_line
from hstar.compaction.digest.sources import Origin, Source, file_name
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import defused
from hstar.compaction.render import spell
from hstar.messages.actions import Effect, text_at
from hstar.messages.changes import Change, Removed, changes_by, changes_made, same_file
from hstar.messages.items import Item

DISTINCT_CHARS = 8
"""Shorter text, such as `else:`, is taken for the replaced line only if nothing else quoted is like it."""
SUCCESSOR_CHARS = 200

_LINE = re.compile(r"[^\n]+")

_Later = list[tuple[int, Change]]


class Revisions:
    def __init__(self, items: Sequence[Item], start: int, reach: int) -> None:
        """Knows the changes from `start` on. A plan can quote only those before `reach`."""
        self._items, self._reach = items, reach
        self._by_name: dict[str, _Later] = defaultdict(list)
        self._later: dict[Source, _Later] = {}
        for index in range(start, len(items)):
            for change in changes_made(items, index):
                self._by_name[file_name(change.action.path)].append((index, change))

    def last_change(self, source: Source) -> int | None:
        """Of the file that the source shows, if it came after."""
        later = self._after(source) if _shows_file(source) else []
        return later[-1][0] if later else None

    def was_refused(self, source: Source) -> bool:
        action = source.action
        if not (source.origin is Origin.ARGUMENT and action and changes_by(self._items[source.item], action)):
            return False
        return all(
            each.action.arguments != action.arguments for each in changes_made(self._items, source.item)
        )

    def revised(self, source: Source, span: Span) -> Pieces:
        later = self._after(source)
        text = self._items[span.item].parts[span.part]
        pieces: list[Piece] = []
        start = span.start
        for line in _LINE.finditer(text, span.start, span.end) if later else ():
            if instead := self._instead(source, span._replace(start=line.start(), end=line.end()), later):
                if not (pieces[-1:] == list(instead) and text[start : line.start()].isspace()):
                    pieces += (span._replace(start=start, end=line.start()), *instead)
                start = line.end()
        pieces.append(span._replace(start=start))
        return tuple(piece for piece in pieces if isinstance(piece, Mark) or piece.start < piece.end)

    def _instead(self, source: Source, line: Span, later: _Later) -> Pieces:
        """Nothing if the line still holds."""
        words = spell([line], self._items)
        bare = _bare(source, words)
        for position, (index, change) in enumerate(later):
            gone = (Mark(Phrase.LINE_CHANGED, index),)
            if _shows_file(source) and _omits(change, bare):
                return gone
            if removed := next((each for each in change.removed if self._is(each, source, line, bare)), None):
                is_known = source.origin is Origin.FILE and removed.text == bare and index < self._reach
                new = removed.successor
                if not (is_known and new and new.end - new.start <= SUCCESSOR_CHARS):
                    return gone
                successor = defused(self._items, Span(index, *new))
                if any(_may_alter(each, spell(successor, self._items)) for _, each in later[position + 1 :]):
                    return gone
                margin = line._replace(end=line.start + words.rindex(bare))
                return (margin, *successor, Mark(Phrase.AS_CHANGED, index))
        return ()

    def _is(self, removed: Removed, source: Source, line: Span, bare: str) -> bool:
        whole = self._items[line.item].parts[line.part]
        if removed.partial and _shows_file(source):
            return removed.text in bare and (
                len(removed.text) >= DISTINCT_CHARS or whole.count(removed.text) == 1
            )
        # The same line may stand in many places, of which an edit changes one.
        return removed.text == bare and sum(_bare(source, each) == bare for each in whole.split("\n")) == 1

    def _after(self, source: Source) -> _Later:
        if source not in self._later:
            self._later[source] = [each for each in self._concerning(source) if each[0] > source.item]
        return self._later[source]

    def _concerning(self, source: Source) -> _Later:
        """The changes to a source's file, or to any that output names, as that of a search does."""
        action = source.action
        if action and _shows_file(source):
            return [
                each
                for each in self._by_name.get(source.file, ())
                if same_file(each[1].action.path, action.path)
            ]
        if not action or source.origin is not Origin.OUTPUT:
            return []
        command = text_at(self._items[source.actor].parts, action.command) if action.command else action.path
        text = self._items[source.item].text
        named = (changes for name, changes in self._by_name.items() if name in command or name in text)
        return sorted((each for changes in named for each in changes), key=lambda each: each[0])


def _shows_file(source: Source) -> bool:
    is_written = source.origin is Origin.ARGUMENT and source.action and source.action.kind is Effect.WRITE
    return bool(source.file and (is_written or source.origin is Origin.FILE))


def _bare(source: Source, line: str) -> str:
    """What the agent wrote may be a patch."""
    return line.removeprefix("+").strip() if source.is_own else bare_line(line)


def _may_alter(change: Change, line: str) -> bool:
    return not change.removed or any(each.text in line for each in change.removed)


def _omits(change: Change, line: str) -> bool:
    """Was the file written afresh without this? A long line may be quoted only in part."""
    if change.content is None or not line:
        return False
    return (line if len(line) > SUCCESSOR_CHARS // 2 else f"\n{line}\n") not in change.content
