"""The part of a history that a compaction keeps whole, and what room it leaves."""

from collections.abc import Collection, Sequence

from hstar.compaction.instructions.block import split_off
from hstar.compaction.plan import Plan
from hstar.compaction.quoting import size_of
from hstar.compaction.shrink import largest_paste
from hstar.messages.items import ATTACHMENT_TOKENS, Item
from hstar.messages.pointers import pointed_results, says_unchanged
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


def instructions_size(items: Sequence[Item], plan: Plan | None) -> int:
    """The size of the instructions that a plan has set aside, which the next will keep too."""
    return size_of(items, split_off(plan.digest)[0]) if plan else 0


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
