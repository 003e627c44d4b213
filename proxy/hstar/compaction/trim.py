"""The plan for when a limit on count or age is reached, rather than a limit on size."""

from collections.abc import Sequence
from dataclasses import replace

from hstar.compaction.draft import Draft
from hstar.compaction.instructions.block import InstructionBlock, split_off
from hstar.compaction.instructions.gather import gather
from hstar.compaction.instructions.pins import NO_PINS, Pins
from hstar.compaction.limits import Limits
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Plan
from hstar.compaction.sizes import Sizes
from hstar.messages.items import Item
from hstar.messages.steps import layout_of


def trim(
    items: Sequence[Item], previous: Plan | None, sizes: Sizes, limits: Limits, pins: Pins = NO_PINS
) -> Plan | None:
    """Go on from the previous plan, digest and all. Instructions outlast their messages here too.

    None if the limits can take nothing more."""
    draft = Draft(items, layout_of(items, limits.keep_last))
    if previous:
        draft.dropped = {index for start, end in previous.gaps for index in range(start, end)}
        draft.unreasoned = set(previous.unreasoned)
        (_, draft.digest), draft.notice = split_off(previous.digest), previous.notice
        draft.cut(previous.edits)
    before = (len(draft.dropped), dict(draft.edits))

    target = limits.messages_after_trim
    for step in draft.layout.steps:
        if target is None or len(items) - len(draft.dropped) <= target:
            break
        if not draft.layout.is_pinned(step):
            draft.dropped.update(step)
            draft.notice = (Mark(Phrase.TRIMMED, len(draft.dropped)),)
    draft.apply_age_rules(limits)

    if (len(draft.dropped), draft.edits) == before:
        return None
    if draft.layout.host is not None:
        found = [
            each
            for each in gather(items, range(draft.layout.task_end, draft.layout.tail), pins)
            if not draft.dropped.isdisjoint(each.sources)
        ]
        block = InstructionBlock(items, found, sizes.instructions, most=sizes.ceiling - draft.size)
        draft.instructions = block.pieces(draft.dropped)
    return replace(draft.seal(previous), summary=previous.summary if previous else "")
