"""The plan for when a limit on count or age is reached, rather than a limit on size."""

from collections.abc import Sequence
from dataclasses import replace

from hstar.compaction.draft import Draft
from hstar.compaction.limits import Limits
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Plan
from hstar.messages.items import Item
from hstar.messages.steps import layout_of


def trim(items: Sequence[Item], previous: Plan | None, limits: Limits) -> Plan | None:
    """Go on from the previous plan, digest and all. None if the limits can take nothing more."""
    draft = Draft(items, layout_of(items, limits.keep_last))
    if previous:
        draft.dropped = {index for start, end in previous.gaps for index in range(start, end)}
        draft.unreasoned = set(previous.unreasoned)
        draft.digest, draft.notice = previous.digest, previous.notice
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
    return replace(draft.seal(previous), summary=previous.summary if previous else "")
