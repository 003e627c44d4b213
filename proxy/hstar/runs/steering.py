"""What a user has asked for one run, and how that changes its targets and its plans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Plan, gaps_of
from hstar.compaction.render import forwarded_size
from hstar.conversation.decide import Assessment
from hstar.messages.items import Item
from hstar.messages.steps import starts_step
from hstar.settings import Tuning

MAX_KEPT = 100
KEPT_SHARE = 0.25
"""Of the usable window, the most that kept messages may take. The latest to be chosen come first."""
STOPPED_KEEP_SHARE = 0.7
"""Of the usable window, what stays when a run that is not to be compacted no longer fits."""

_SHAPE_PLANS = {
    *("threshold", "keep", "prefer", "min_history", "min_growth", "instruction_share"),
    *("pin_tools", "pin_patterns", "max_messages", "exact_window", "keep_last", "reply_chars", "shorten_old"),
}


class Kept(NamedTuple):
    """A message to keep. The position only chooses between messages that read the same."""

    position: int
    fingerprint: str

    def find(self, items: Sequence[Item]) -> int | None:
        wanted = bytes.fromhex(self.fingerprint)
        alike = (index for index, item in enumerate(items) if item.fingerprint == wanted)
        return min(alike, key=lambda index: abs(index - self.position), default=None)


@dataclass(frozen=True, slots=True)
class Steering:
    kept: tuple[Kept, ...] = ()
    stopped: bool = False
    restored: float | None = None
    """When the full history was last restored."""

    def keeping(self, message: Kept) -> "Steering":
        return self if message in self.kept else replace(self, kept=(*self.kept, message))

    def releasing(self, message: Kept) -> "Steering":
        return replace(self, kept=tuple(each for each in self.kept if each != message))

    def restoring(self, now: float) -> "Steering":
        """Compacting stops too, or the next turn would undo this."""
        return replace(self, restored=now, stopped=True)

    @property
    def shapes_plans(self) -> bool:
        return bool(self.kept or self.restored)

    def applied_to(self, assessment: Assessment) -> Assessment:
        targets, usable = assessment.targets, assessment.context.usable
        if self.stopped:
            keep = max(targets.keep, round(usable * STOPPED_KEEP_SHARE))
            return replace(assessment, targets=replace(targets, keep=keep, threshold=usable, reason="set"))
        if not self.kept:
            return assessment
        # Kept messages come on top of both sizes, or a compaction would gain too little to last.
        items = assessment.prompt.transcript.items
        extra = assessment.calibration.scaled(sum(_size(items, step) for step in self._steps(assessment)))
        threshold = min(usable, targets.threshold + extra)
        keep = max(0, threshold - extra - (targets.threshold - targets.keep), targets.cycle.head)
        return replace(assessment, targets=replace(targets, keep=keep, threshold=threshold))

    def honoured_in(self, plan: Plan, assessment: Assessment, ceiling: int) -> Plan:
        """The plan with each kept message whole and in its place, as far as the window allows."""
        items = assessment.prompt.transcript.items
        for step in self._steps(assessment):
            if forwarded_size(wider := _with_step(plan, step), items) <= ceiling:
                plan = wider
        return plan

    def _steps(self, assessment: Assessment) -> list[range]:
        """A call and its results stay or go together, so a message is kept with its whole step."""
        items, steps = assessment.prompt.transcript.items, []
        room = assessment.context.usable * KEPT_SHARE
        for message in reversed(self.kept):
            if (index := message.find(items)) is not None and (step := _step_at(items, index)) not in steps:
                size = assessment.calibration.scaled(_size(items, step))
                if size <= room:
                    room -= size
                    steps.append(step)
        return steps


UNSTEERED = Steering()


def plan_basis(tuning: Tuning, steering: Steering) -> str:
    """What a plan was made under. When this changes, the history is planned afresh.

    Defaults are left out, so that a release with one more setting does not change it.
    """
    chosen = tuning.model_dump(mode="json", include=_SHAPE_PLANS, exclude_defaults=True)
    basis = (chosen, steering.kept, steering.restored)
    return orjson.dumps(basis, default=tuple, option=orjson.OPT_SORT_KEYS).decode()


def dump_steering(steering: Steering) -> bytes:
    return orjson.dumps(steering, default=tuple)


def load_steering(data: bytes) -> Steering:
    """Raises ValueError if it is damaged."""
    try:
        stored = orjson.loads(data)
        kept = tuple(Kept(int(position), bytes.fromhex(text).hex()) for position, text in stored["kept"])
        return Steering(kept, bool(stored["stopped"]), stored["restored"] and float(stored["restored"]))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"unreadable steering: {error}") from error


def _size(items: Sequence[Item], step: range) -> int:
    return sum(items[index].size for index in step)


def _step_at(items: Sequence[Item], index: int) -> range:
    start = next((each for each in range(index, -1, -1) if starts_step(items, each)), 0)
    later = (each for each in range(index + 1, len(items)) if starts_step(items, each))
    return range(start, next(later, len(items)))


def _with_step(plan: Plan, step: range) -> Plan:
    dropped = [index for gap in plan.gaps for index in range(*gap) if index not in step]
    edits = tuple(edit for edit in plan.edits if edit.item not in step or edit.is_attachment)

    def recounted(piece: Piece) -> Piece:
        if isinstance(piece, Mark) and piece.phrase in (Phrase.REMOVED, Phrase.TRIMMED):
            start = plan.host if piece.phrase is Phrase.REMOVED else 0
            return Mark(piece.phrase, piece.number - sum(map(plan.drops, step)) * (step.start > start))
        return piece

    return replace(plan, gaps=gaps_of(dropped), edits=edits, notice=tuple(map(recounted, plan.notice)))
