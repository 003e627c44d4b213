"""Set out what was kept of the removed messages as one story: each request, what was done, how it ended.

It is told in order of time, so from one compaction to the next it mostly grows at its end, and the
server keeps its start cached. A request that stays as a message divides the story. What came after it
is appended to it, or it would read as a job not yet begun.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Record, Span
from hstar.compaction.quoting import size_of, whole_text
from hstar.messages.items import Item, Role
from hstar.messages.steps import Layout


class Entry(NamedTuple):
    item: int
    """Its place in time. What sums up the whole story stands after the last item."""
    pieces: Pieces
    is_deed: bool = False
    """It is a line in a list of actions, and has no label of its own."""


def tell(
    items: Sequence[Item], layout: Layout, dropped: Collection[int], entries: Iterable[Entry]
) -> list[Record]:
    """One record for each message that is to carry a part of the story."""
    hosts = _hosts(items, layout, dropped)
    parts: list[list[Entry]] = [[] for _ in hosts]
    for entry in sorted(entries, key=lambda entry: entry.item):
        parts[max(0, bisect_left(hosts, entry.item) - 1)].append(entry)
    records: list[Record] = []
    for host, part in zip(hosts, parts, strict=True):
        opening = Mark(Phrase.STORY if host == layout.host else Phrase.WORK_SO_FAR)
        pieces = (opening, *_joined(part), Mark(Phrase.CLOSING)) if part else ()
        records.append(Record(host, pieces if host == hosts[-1] else (*pieces, Mark(Phrase.GOES_ON))))
    return records


def spans_in(entries: Iterable[Entry]) -> list[Span]:
    return [piece for entry in entries for piece in entry.pieces if isinstance(piece, Span)]


def size_of_entries(items: Sequence[Item], entries: Iterable[Entry]) -> int:
    return size_of(items, [piece for entry in entries for piece in entry.pieces])


def quoted_appendix(items: Sequence[Item], layout: Layout) -> Pieces:
    """Left in its place it would stand after the story, and be read again at every compaction."""
    return tuple(
        piece
        for index in layout.appendix
        for piece in (Mark(Phrase.BY_SYSTEM, index), whole_text(items, index))
    )


def _hosts(items: Sequence[Item], layout: Layout, dropped: Collection[int]) -> list[int]:
    """The last of the user's messages that stays before each gap."""
    first = layout.host or 0
    staying = (at for at in layout.requests if at > first and items[at].role is Role.USER)
    able = sorted({first, *(at for at in staying if items[at].editable)})
    gaps = (index for index in dropped if index - 1 not in dropped)
    return sorted({able[max(0, bisect_left(able, gap) - 1)] for gap in gaps}) or [first]


def _joined(entries: list[Entry]) -> Iterator[Piece]:
    last: Entry | None = None
    for entry in filter(lambda entry: entry.pieces, entries):
        if entry.is_deed and not (last and last.is_deed):
            yield Mark(Phrase.YOU_DID)
        # The start of a reply may be quoted as a report, and its end as the question that was answered.
        if last and entry.pieces[0] == last.pieces[0] == Mark(Phrase.BY_YOU, last.item):
            yield from (Mark(Phrase.LINE), *entry.pieces[1:])
        else:
            yield from entry.pieces
        last = entry
