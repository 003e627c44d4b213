"""The part of a history that a compaction keeps whole, what room it leaves, and the last resorts.

Those cut even this part, when the window cannot hold it.
"""

from collections.abc import Collection, Iterator, Sequence
from math import ceil

from hstar.compaction.draft import Draft
from hstar.compaction.limits import Limits
from hstar.compaction.phrases import Phrase
from hstar.compaction.shrink import (
    Cuttable,
    cut_to_save,
    cuttables_of,
    emptiable_arguments,
    largest_paste,
    level_to_save,
    reasoning_size,
    saving_at,
)
from hstar.messages.items import ATTACHMENT_TOKENS, Item
from hstar.messages.pointers import pointed_results, says_unchanged
from hstar.messages.speakers import is_output
from hstar.messages.steps import Layout, layout_of

NEWEST_OUTPUT_TOKENS = 300
"""What each of the newest messages keeps at least, before older instructions get any room."""
CEILING_MARGIN = 0.05
"""For marks and notices."""


def newest_of(items: Sequence[Item], layout: Layout) -> set[int]:
    """What is protected besides the task."""
    return {*layout.requests, *range(layout.tail, len(items))}


def protected_size(items: Sequence[Item]) -> int:
    """The size of what stays whole unless the window would overflow, with the results that it points at."""
    layout = layout_of(items)
    kept = {*range(layout.task_end), *newest_of(items, layout)}
    if any(map(says_unchanged, items[layout.tail :])):
        pointed = pointed_results(items, layout.task_end)
        kept.update(meant for index, meant in pointed.items() if index >= layout.tail)
    return sum(items[index].size for index in kept)


def room_for_instructions(
    items: Sequence[Item], layout: Layout, instructing: Collection[int], ceiling: int
) -> int:
    """Older instructions outrank the bulk of the newest output, images and pastes."""
    room = int(ceiling * (1 - CEILING_MARGIN)) - sum(item.size for item in items[: layout.task_end])
    needed = sum(_least_size(items, index, index in instructing) for index in newest_of(items, layout))
    # If the newest words have to be cut in any case, they need not push out the older ones too.
    return room - needed if needed < room else room // 2


def _least_size(items: Sequence[Item], index: int, instructs: bool) -> int:
    item = items[index]
    if not item.editable:
        return item.size
    bulk = item.size
    if instructs:
        bulk = sum(paste.size for paste in largest_paste(items, index)) + ATTACHMENT_TOKENS * item.attachments
    return item.size - bulk + min(bulk, NEWEST_OUTPUT_TOKENS)


def last_resorts(
    items: Sequence[Item],
    layout: Layout,
    protected: Sequence[int],
    instructing: Collection[int],
    limits: Limits,
    saving: int,
) -> Iterator[Draft]:
    """Drafts that try for a saving. The first spares the words of the `instructing` items."""
    for spared in (instructing, ()):
        cuttables = [each for index in protected for each in _cuttables(items, index, spared=index in spared)]
        yield _cut(Draft(items, layout), protected, cuttables, limits, saving)


def _cuttables(items: Sequence[Item], index: int, *, spared: bool) -> list[Cuttable]:
    if spared:
        return largest_paste(items, index)
    phrase = Phrase.CUT_OVERSIZED if is_output(items, index) else Phrase.CUT_SAID
    found = [*cuttables_of(items, index, 1.0, phrase), *emptiable_arguments(items, index)]
    # One part takes one edit, so of a written call and the words before it only the larger is cut.
    return list({each.part: each for each in sorted(found, key=lambda each: each.size)}.values())


def _cut(
    draft: Draft, protected: Sequence[int], cuttables: list[Cuttable], limits: Limits, saving: int
) -> Draft:
    """Largest first. Reasoning and images cannot be cut, so they go whole if they are among the largest."""
    items = draft.items
    reasonings = ((reasoning_size(items[index], limits), index) for index in protected)
    for size, index in sorted(reasonings, reverse=True):
        if saving <= 0 or size <= level_to_save(cuttables, saving):
            break
        draft.unreasoned.add(index)
        saving -= size

    pictured = [
        index for index in protected if items[index].editable for _ in range(items[index].attachments)
    ]
    still_needed = saving - saving_at(cuttables, ATTACHMENT_TOKENS)
    removed = pictured[: max(0, ceil(still_needed / ATTACHMENT_TOKENS))]
    draft.unattached.update(removed)
    draft.cut(cut_to_save(cuttables, saving - len(removed) * ATTACHMENT_TOKENS))
    return draft
