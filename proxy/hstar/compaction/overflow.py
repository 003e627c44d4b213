"""Last resorts: cutting the protected part of a history, when the window cannot hold it."""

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
from hstar.messages.speakers import is_output
from hstar.messages.steps import Layout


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
    for size, index in sorted(
        ((reasoning_size(items[index], limits), index) for index in protected), reverse=True
    ):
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
