"""Plan a compaction: bring a history down to a size, losing as little of use as possible.

The question is always whether a thing can be fetched again. The task, the newest turns and the latest
request are protected. Instructions come next, word for word and in room of their own. What room is
left goes first to the steps before the newest, shrunk, and then to a digest of all that is no longer
there. Room that the digest cannot use goes back to the steps, so the result lands on its aim.

Each plan is made from the client's full history, never from the previous digest. Nothing decays
by being summarised twice, and what was dropped returns if the work turns back to it.
"""

from collections.abc import Sequence
from dataclasses import replace

from hstar.compaction.digest.writer import DigestWriter
from hstar.compaction.draft import Draft
from hstar.compaction.instructions.block import InstructionBlock
from hstar.compaction.instructions.gather import gather
from hstar.compaction.instructions.pins import NO_PINS, Pins
from hstar.compaction.limits import NO_LIMITS, Limits, Sizes
from hstar.compaction.plan import Plan
from hstar.compaction.protected import last_resorts, newest_of, room_for_instructions
from hstar.compaction.recall.attach import recall
from hstar.compaction.recent import RecentSteps
from hstar.compaction.render import forwarded_size
from hstar.messages.items import Item
from hstar.messages.speakers import is_output
from hstar.messages.steps import KEEP_LAST, layout_of

INSTRUCTION_SHARE = 0.25
"""Of the history that is asked for, what instructions take before they add to it."""
RECENT_SHARE = 0.05
"""Of the free room, what is first offered to steps kept as messages."""
FLOOR_SHARE = 0.4
"""Of the room after the task, what older steps still get when the newest turns would fill it all."""
STRETCHED_FLOOR_SHARE = 0.7
"""The same, where the aim may be raised. A digest squeezed by one large read costs many rereads."""
MILD_EXCESS = 1.25
"""Steps that are at most this much too large are all kept, with their longest texts cut."""
SPARED_TOKENS = 1500
"""Output of up to this size that holds an instruction is never cut. A larger one is, and is quoted."""
TOLERANCE = 0.01
WORTHWHILE_GAIN = 0.02
DIGEST_ATTEMPTS = 3


def compact(
    items: Sequence[Item],
    previous: Plan | None,
    sizes: Sizes,
    limits: Limits = NO_LIMITS,
    pins: Pins = NO_PINS,
) -> Plan | None:
    """None if nothing can be gained."""
    before = forwarded_size(previous, items)
    if before <= min(sizes.keep, sizes.ceiling):
        return None
    plan = _Planner(items, sizes, limits, pins).plan().seal(previous)
    plan = recall(items, plan, 0, sizes) or plan
    needed_gain = 0 if before > sizes.ceiling else before * WORTHWHILE_GAIN
    return plan if before - forwarded_size(plan, items) > needed_gain else None


def trim(
    items: Sequence[Item], previous: Plan | None, sizes: Sizes, limits: Limits, pins: Pins = NO_PINS
) -> Plan | None:
    """The plan for a limit on count or age, rather than on size. None if the limits can take nothing more.

    It goes on from the previous plan, with a digest as large as that had. Instructions outlast their
    messages here too.
    """
    draft = Draft(items, layout_of(items, limits.keep_last), is_trim=True)
    if previous:
        draft.dropped = set(filter(previous.drops, range(draft.layout.task_end, previous.reach)))
        draft.unreasoned = set(previous.unreasoned)
        draft.cut(previous.edits)
    before = (len(draft.dropped), dict(draft.edits))

    target = limits.messages_after_trim
    for step in draft.layout.steps:
        if target is None or len(items) - len(draft.dropped) <= target:
            break
        if not draft.layout.is_pinned(step):
            draft.dropped.update(step)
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
        draft.instructions = block.entries(draft.dropped)
    if previous:
        room = min(previous.digest_size, sizes.ceiling - draft.size)
        draft.digest = DigestWriter(items, draft.layout.task_end).write(draft, room)
    return replace(draft.seal(previous), summary=previous.summary if previous else "")


class _Planner:
    def __init__(self, items: Sequence[Item], sizes: Sizes, limits: Limits, pins: Pins) -> None:
        self.items, self.sizes, self.limits = items, sizes, limits
        layout = self.layout = layout_of(items, max(limits.keep_last, KEEP_LAST))
        self.digests = DigestWriter(items, layout.task_end)
        self.base = Draft(items, layout)
        """Holds the cuts to the protected part, from which every attempt starts."""
        found = gather(items, range(layout.task_end, layout.tail), pins)
        self.instructing = {each.item for each in found}
        newest = newest_of(items, layout)
        most = room_for_instructions(items, layout, self.instructing, sizes.ceiling)
        older = [each for each in found if each.item not in newest]
        self.block = InstructionBlock(items, older, sizes.instructions, most)
        spared = {
            index
            for index in {index for each in found for index in each.sources}
            if items[index].size <= SPARED_TOKENS or not is_output(items, index)
        }
        pinned = {index for step in layout.steps if layout.is_pinned(step) for index in step}
        self.protected = sorted(newest | pinned)
        self.steps = RecentSteps(items, layout, limits, spared)

    def plan(self) -> Draft:
        items, layout, sizes, ceiling = self.items, self.layout, self.sizes, self.sizes.ceiling
        task, barest = forwarded_size(None, items[: layout.task_end]), self.with_steps(0)
        instructions, least = barest.seal().instructions_size, barest.size
        beyond_their_share = max(0, instructions - int(max(0, sizes.keep - task) * INSTRUCTION_SHARE))
        keep = min(sizes.keep + min(beyond_their_share, sizes.stretch), ceiling)
        older = forwarded_size(None, items[layout.task_end : layout.tail])
        floor, stretched_floor = (
            max(0, min(int((keep - instructions - task) * share), older))
            for share in (FLOOR_SHARE, STRETCHED_FLOOR_SHARE)
        )
        # Stop short of the ceiling, or the very next turn would overflow again.
        saving = least + floor - (keep + ceiling) // 2
        resorts = last_resorts(items, layout, self.protected, self.instructing, self.limits, saving)
        while least > ceiling and (cut := next(resorts, None)):
            self.base = cut
            least = self.with_steps(0).size
        slack = int(keep * TOLERANCE)
        stretched = min(least + stretched_floor, sizes.keep + sizes.stretch)
        target = min(max(keep + slack, least + floor, stretched), ceiling - slack)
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
        if self.layout.host is not None:
            draft.instructions = self.block.entries(draft.lost)
        return draft
