"""Choose what the story tells of each request: much of the newest work, and of older work how it ended.

A finished chapter's account depends on that chapter alone, not on the room or on what came later. So
it reads the same after the next compaction, and the server keeps it cached.
"""

from collections.abc import Collection, Sequence

from hstar.compaction.digest.conclusions import findings, reports
from hstar.compaction.digest.deeds import deeds, upshot
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Span
from hstar.compaction.story import Entry, size_of_entries, spans_in
from hstar.messages.items import Item, Role
from hstar.messages.speakers import is_request

FINDINGS_SHARE = 0.06
FINISHED_SHARE = 0.16
REPORTS_SHARE = 0.07
DEEDS_SHARE = 0.18
"""Of the whole digest's room. Reports are those of the newest chapters."""
FINISHED_TOKENS, MOST_FINISHED_SHARE = 800, 0.65
"""In a small digest finished chapters get more, since a request with no account reads as still open."""
NEWEST_TOKENS = 8000
NEWEST_CHAPTERS = 3
"""Chapters are among the newest until either is reached."""
FINISHED_REPORT_TOKENS = 60
TOLD_ITEMS = 2000

Chapter = list[int]
"""The dropped items from one request up to the next."""


def tell_chapters(
    items: Sequence[Item], dropped: Collection[int], instructions: Sequence[Entry], room: int
) -> list[Entry]:
    told = sorted(dropped)[-TOLD_ITEMS:]
    entries = findings(items, told, int(room * FINDINGS_SHARE))
    quoted = spans_in([*instructions, *entries])
    finished, newest = _split(items, _chapters(items, told))
    for_finished = max(room * FINISHED_SHARE, min(room * MOST_FINISHED_SHARE, FINISHED_TOKENS))
    entries += _latest_finished(items, finished, quoted, int(for_finished))
    entries += reports(items, newest, quoted, int(room * REPORTS_SHARE))
    done = [each for each in deeds(items, told, int(room * DEEDS_SHARE)) if each not in entries]
    # The paths and commands in use would change a finished chapter's account, so they are listed apart.
    earlier = tuple(piece for each in done if each.item < newest[0] for piece in each.pieces)
    entries += (each for each in done if each.item >= newest[0])
    return [*entries, Entry(len(items), (Mark(Phrase.EARLIER_CALLS), *earlier))] if earlier else entries


def _chapters(items: Sequence[Item], told: Sequence[int]) -> list[Chapter]:
    chapters: list[Chapter] = [[]]
    dropped = set(told)
    for index in range(told[0], told[-1] + 1) if told else ():
        if items[index].role is Role.USER and is_request(items, index):
            chapters.append([])
        if index in dropped:
            chapters[-1].append(index)
    return [chapter for chapter in chapters if chapter]


def _split(items: Sequence[Item], chapters: list[Chapter]) -> tuple[list[Chapter], list[int]]:
    finished, newest = chapters[:], list[int]()
    while (
        finished and len(chapters) - len(finished) < NEWEST_CHAPTERS and _size(items, newest) < NEWEST_TOKENS
    ):
        newest = finished.pop() + newest
    return finished, newest


def _latest_finished(
    items: Sequence[Item], chapters: list[Chapter], quoted: Collection[Span], room: int
) -> list[Entry]:
    """The oldest accounts go several at a time, since the cache breaks where one does."""
    accounts: list[list[Entry]] = []
    for chapter in reversed(chapters):
        account = upshot(items, chapter) + reports(items, chapter, quoted, FINISHED_REPORT_TOKENS)
        if (room := room - size_of_entries(items, account)) < 0:
            break
        accounts.append(account)
    untold, stride = len(chapters) - len(accounts), 1 << max(0, len(accounts).bit_length() - 3)
    untold += -untold % stride
    entries = [entry for account in accounts[: len(chapters) - untold] for entry in account]
    return [Entry(chapters[untold - 1][-1], (Mark(Phrase.UNTOLD),)), *entries] if untold else entries


def _size(items: Sequence[Item], indices: Sequence[int]) -> int:
    return sum(items[index].size for index in indices)
