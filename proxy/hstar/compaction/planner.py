"""Plan a compaction: bring a history down to a size, losing as little of use as possible.

The head, the newest turns and the latest request are protected. What room is left goes first to
the steps before the newest, shrunk, and then to a digest of all that is no longer there. Room
that the digest cannot use goes back to the steps, so the result lands on the size asked for.

Each plan is made from the client's full history, never from the previous digest. Nothing decays
by being summarised twice, and what was dropped returns if the work turns back to it.
"""

from collections.abc import Sequence
from dataclasses import replace

from hstar.compaction.digest.writer import DigestWriter
from hstar.compaction.draft import Draft
from hstar.compaction.limits import NO_LIMITS, Limits
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Plan
from hstar.compaction.recent import RecentSteps
from hstar.compaction.render import forwarded_size
from hstar.compaction.shrink import cut_to_save, cuttables_of, level_to_save, reasoning_size
from hstar.messages.items import Item
from hstar.messages.steps import KEEP_LAST, Layout, is_output, layout_of

RECENT_SHARE = 0.2
"""Of the free room, what is first offered to steps kept as messages."""
FLOOR_SHARE = 0.4
"""Of the room after the head, what older steps still get when the newest turns would fill it all."""
MILD_EXCESS = 1.25
"""Steps that are at most this much too large are all kept, with their longest texts cut."""
TOLERANCE = 0.01
WORTHWHILE_GAIN = 0.02
DIGEST_ATTEMPTS = 3


def protected_size(items: Sequence[Item]) -> int:
    """The size of what a compaction keeps whole, unless the window itself would overflow."""
    return sum(items[index].size for index in _protected(items, layout_of(items)))


def compact(
    items: Sequence[Item], previous: Plan | None, *, keep: int, ceiling: int, limits: Limits = NO_LIMITS
) -> Plan | None:
    """Aim at a total size of `keep`, and stay under `ceiling`. None if nothing can be gained."""
    before = forwarded_size(previous, items)
    keep = min(keep, ceiling)
    if before <= keep:
        return None
    plan = _Planner(items, limits).plan(keep, ceiling).seal(previous)
    needed_gain = 0 if before > ceiling else before * WORTHWHILE_GAIN
    return plan if before - forwarded_size(plan, items) > needed_gain else None


def _protected(items: Sequence[Item], layout: Layout) -> list[int]:
    return sorted({*range(layout.head), *layout.requests, *range(layout.tail, len(items))})


class _Planner:
    def __init__(self, items: Sequence[Item], limits: Limits) -> None:
        self.items = items
        self.limits = limits
        self.layout = layout_of(items, max(limits.keep_last, KEEP_LAST))
        self.steps = RecentSteps(items, self.layout, limits.messages_after_trim)
        self.digests = DigestWriter(items, self.layout.head)
        self.base = Draft(items, self.layout)
        """Holds the cuts to the protected part, from which every attempt starts."""

    def plan(self, keep: int, ceiling: int) -> Draft:
        items, head, tail = self.items, self.layout.head, self.layout.tail
        share = int((keep - forwarded_size(None, items[:head])) * FLOOR_SHARE)
        floor = max(0, min(share, forwarded_size(None, items[head:tail])))
        least = self.with_steps(0).size
        if least > ceiling:
            # Stop short of the ceiling, or the very next turn would overflow again.
            self.cut_protected(least + floor - (keep + ceiling) // 2)
            least = self.with_steps(0).size
        slack = int(keep * TOLERANCE)
        target = min(max(keep + slack, least + floor), ceiling - slack)
        draft = self.fill(target, max(0, target - least), slack)
        return draft if draft.size <= ceiling else self.with_steps(0)

    def fill(self, target: int, room: int, slack: int) -> Draft:
        """Share the room between steps and digest."""
        if self.steps.all_fit(int(room * MILD_EXCESS)):
            draft = self.with_steps(room)
            if not draft.dropped:
                return draft
        for_steps = int(room * RECENT_SHARE)
        for attempt in range(DIGEST_ATTEMPTS):
            draft = self.with_steps(for_steps, squeeze=attempt > 0)
            undigested = draft.size
            draft.digest = self.digests.write(draft, target - undigested)
            size = draft.size
            if abs(size - target) <= slack:
                return draft
            for_steps = room - (size - undigested)
        return replace(self.with_steps(for_steps), digest=draft.digest)

    def with_steps(self, room: int, *, squeeze: bool = True) -> Draft:
        draft = replace(self.base, edits=dict(self.base.edits), unreasoned=set(self.base.unreasoned))
        self.steps.keep(draft, room, squeeze=squeeze)
        draft.apply_age_rules(self.limits)
        draft.notice = _notice(draft)
        return draft

    def cut_protected(self, saving: int) -> None:
        """Largest first. Reasoning cannot be cut, so it goes whole if it is among the largest."""
        items = self.items
        newest = _protected(items, self.layout)[self.layout.head :]
        cuttables = []
        for index in newest:
            phrase = Phrase.CUT_OVERSIZED if is_output(items, index) else Phrase.CUT_SAID
            cuttables += cuttables_of(items, index, 1.0, phrase)
        for size, index in sorted(((reasoning_size(items[index]), index) for index in newest), reverse=True):
            if saving > 0 and size > level_to_save(cuttables, saving):
                self.base.unreasoned.add(index)
                saving -= size
        self.base.cut(cut_to_save(cuttables, saving))


def _notice(draft: Draft) -> Pieces:
    counts = {Phrase.REASONING_REMOVED: len(draft.unreasoned), Phrase.REMOVED: len(draft.dropped)}
    can_say = draft.layout.host is not None
    return tuple(Mark(phrase, count) for phrase, count in counts.items() if count and can_say)
