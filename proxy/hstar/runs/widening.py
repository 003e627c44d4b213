"""Bringing messages back. It only ever adds to the prompt that the model had.

A new plan would be free to drop other things, so none is made. The last one that was forwarded goes on,
with fewer gaps and edits. What there is no room for waits for the next compaction.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from itertools import chain, pairwise
from typing import NamedTuple

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Plan, gaps_of
from hstar.compaction.render import forwarded_size
from hstar.conversation.decide import Assessment
from hstar.messages.steps import starts_step
from hstar.runs.steering import Kept, Steering, step_at

RESTORED_SHARE = 0.85
"""Of the fullest prompt, what a history that does not fit is restored to. The rest is room to go on."""


class Keeping(StrEnum):
    """What has become of a wish to keep a message."""

    WHOLE = "whole"
    CUT = "cut"
    """It is in its place, as a rule that applies on first sight left it."""
    NO_ROOM = "no_room"
    TOO_LARGE = "too_large"
    ABSENT = "absent"


class Had(NamedTuple):
    """A request under the plan that the model had last."""

    assessment: Assessment
    plan: Plan
    steered: float | None
    """The date of the steering that it had it under."""


class Outlook(NamedTuple):
    """What the next request would do about a message that is to be kept, were it no longer than the last."""

    keeping: Keeping
    added: int = 0
    """Tokens."""
    is_due: bool = False
    """The prompt would then be past its threshold."""


def has_room(assessment: Assessment, size: int) -> bool:
    return assessment.calibration.tokens(size) <= assessment.fullest and not assessment.overflows(size)


def widened(last: Had, steering: Steering) -> Plan:
    """With the kept messages, and for a history that cannot be restored whole, its newest steps."""
    had, plan, items = last.assessment, last.plan, last.assessment.prompt.transcript.items
    around = had.prompt.size - forwarded_size(plan, items)
    for step in _lacking(plan, steering.steps(had)):
        if has_room(had, around + forwarded_size(wider := _with(plan, step), items)):
            plan = wider
    if steering.owes_restoring(last.steered):
        starts = [index for index in range(1, len(items)) if starts_step(items, index)]
        steps = [range(start, end) for start, end in pairwise([0, *starts, len(items)])][::-1]

        def is_too_much(oldest: int) -> bool:
            size = around + forwarded_size(_with(plan, chain(*steps[: oldest + 1])), items)
            return had.calibration.tokens(size) > RESTORED_SHARE * had.fullest or had.overflows(size)

        plan = _with(plan, chain(*steps[: bisect_left(range(len(steps)), True, key=is_too_much)]))
    return plan


def with_kept(plan: Plan, before: Assessment, steering: Steering, ceiling: int) -> Plan:
    """A compaction's plan, with each kept message whole and in its place as far as the window allows."""
    for step in _lacking(plan, steering.steps(before)):
        if forwarded_size(wider := _with(plan, step), before.prompt.transcript.items) <= ceiling:
            plan = wider
    return plan


def keepings(steering: Steering, assessment: Assessment) -> dict[Kept, tuple[int, Keeping]]:
    """For each message that is to be kept, its position and how it stands in this prompt."""
    transcript, plan, steps = assessment.prompt.transcript, assessment.prompt.plan, steering.steps(assessment)

    def standing(message: Kept) -> tuple[int, Keeping]:
        if (index := message.find(transcript.items)) is None:
            return message.position, Keeping.ABSENT
        if step_at(transcript.items, index) not in steps:
            return index, Keeping.TOO_LARGE
        if plan and not plan.keeps_whole(index):
            return index, Keeping.NO_ROOM
        is_cut = transcript.items[index].size < transcript.originals[index].size
        return index, Keeping.CUT if is_cut else Keeping.WHOLE

    return {message: standing(message) for message in steering.kept}


def outlook(steering: Steering, latest: Assessment, message: Kept) -> Outlook:
    """`latest` is the prompt that was forwarded last."""
    steering, prompt = steering.keeping(message), latest.prompt
    index, keeping = keepings(steering, latest)[message]
    if keeping is not Keeping.NO_ROOM or prompt.plan is None:
        return Outlook(keeping)
    items, wider = prompt.transcript.items, widened(Had(latest, prompt.plan, steering.changed), steering)
    if not wider.keeps_whole(index):
        return Outlook(keeping)
    was, alone, size = (
        forwarded_size(each, items)
        for each in (prompt.plan, _with(prompt.plan, step_at(items, index)), wider)
    )
    tokens = latest.calibration.tokens(prompt.size + size - was)
    is_cut = items[index].size < prompt.transcript.originals[index].size
    is_due = tokens > steering.applied_to(latest).targets.threshold
    return Outlook(Keeping.CUT if is_cut else Keeping.WHOLE, latest.calibration.scaled(alone - was), is_due)


def _lacking(plan: Plan, steps: Iterable[range]) -> list[range]:
    return [step for step in steps if not all(map(plan.keeps_whole, step))]


def _with(plan: Plan, positions: Iterable[int]) -> Plan:
    wanted = set(positions)
    back = [index for index in wanted if plan.drops(index)]
    dropped = [index for gap in plan.gaps for index in range(*gap) if index not in wanted]
    edits = tuple(edit for edit in plan.edits if edit.item not in wanted or edit.is_attachment)

    def recounted(piece: Piece) -> Piece | None:
        if not (isinstance(piece, Mark) and piece.phrase in (Phrase.REMOVED, Phrase.TRIMMED)):
            return piece
        # A count of removed messages is of those after the notice.
        left = piece.number - sum(piece.phrase is Phrase.TRIMMED or index > plan.host for index in back)
        return Mark(piece.phrase, left) if left > 0 else None

    notice = tuple(filter(None, map(recounted, plan.notice)))
    return replace(plan, gaps=gaps_of(dropped), edits=edits, notice=notice)
