"""What a user has asked for one run, and how that changes its targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nextafter
from typing import NamedTuple

import orjson

from hstar.conversation.decide import Assessment
from hstar.learning.targets import ContextWindow
from hstar.messages.items import Item
from hstar.messages.steps import starts_step
from hstar.settings import Tuning

MAX_KEPT = 100
KEPT_SHARE = 0.25
"""Of the usable window, the most that kept messages may take. A new one never pushes out an earlier one."""
STOPPED_KEEP_SHARE = 0.7
"""Of the fullest prompt, what stays when a run that is not to be compacted no longer fits."""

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
    """When the full history was asked for, unless compacting has resumed since."""
    changed: float | None = None
    """When any of this last changed. Each turn's row names it, to say under which wishes it was served."""

    def keeping(self, message: Kept) -> "Steering":
        return self if message in self.kept else replace(self, kept=(*self.kept, message))

    def releasing(self, message: Kept) -> "Steering":
        return replace(self, kept=tuple(each for each in self.kept if each != message))

    def stopping(self) -> "Steering":
        return replace(self, stopped=True)

    def resuming(self) -> "Steering":
        return replace(self, stopped=False, restored=None)

    def restoring(self) -> "Steering":
        """Compacting stops too, or the next turn would undo this. `dated` gives it its time."""
        return replace(self, restored=inf, stopped=True)

    def dated(self, now: float) -> "Steering":
        """Replicas' clocks differ, and a change must still come after the one before."""
        changed = max(now, nextafter(self.changed or 0, inf))
        return replace(self, changed=changed, restored=self.restored and min(self.restored, changed))

    def owes_restoring(self, served_under: float | None) -> bool:
        """Whether a turn that was served under the steering of that date came before the request."""
        return self.stopped and (self.restored or 0) > (served_under or 0)

    @property
    def shapes_plans(self) -> bool:
        return bool(self.kept or self.restored or self.changed)

    def applied_to(self, assessment: Assessment) -> Assessment:
        if not (self.stopped or self.kept or assessment.unsteered):
            return assessment
        targets = unsteered = assessment.unsteered or assessment.targets
        highest = assessment.context.usable
        if self.stopped:
            highest = assessment.fullest
            keep = max(targets.keep, round(highest * STOPPED_KEEP_SHARE))
            targets = replace(targets, keep=keep, threshold=highest, reason="stopped", stretch=0)
        if self.kept:
            # Kept messages come on top of both sizes, or a compaction would gain too little to last.
            extra = assessment.calibration.scaled(
                sum(_size_of(assessment, step) for step in self.steps(assessment))
            )
            threshold = min(highest, targets.threshold + extra)
            keep = max(0, threshold - extra - (targets.threshold - targets.keep), targets.cycle.head)
            targets = replace(targets, keep=keep, threshold=threshold)
        return replace(assessment, targets=targets, unsteered=unsteered)

    def steps(self, assessment: Assessment) -> list[range]:
        """Those that are kept. A call and its results stay or go together, so a message brings its step.

        Sizes are not calibrated, or a message near the limit would be kept on one turn and not on the next.
        """
        items, steps = assessment.prompt.transcript.items, []
        room = ContextWindow.within(assessment.context.window).usable * KEPT_SHARE
        for message in self.kept:
            if (index := message.find(items)) is not None and (step := step_at(items, index)) not in steps:
                size = _size_of(assessment, step)
                if size <= room:
                    room -= size
                    steps.append(step)
        return steps


UNSTEERED = Steering()


def _size_of(assessment: Assessment, step: range) -> int:
    transcript = assessment.prompt.transcript
    return transcript.size_to(step.stop) - transcript.size_to(step.start)


def step_at(items: Sequence[Item], index: int) -> range:
    start = next((each for each in range(index, -1, -1) if starts_step(items, each)), 0)
    later = (each for each in range(index + 1, len(items)) if starts_step(items, each))
    return range(start, next(later, len(items)))


def plan_basis(tuning: Tuning, steering: Steering) -> str:
    """What a plan was made under. It is not found under any other.

    Defaults are left out, so that a release with one more setting does not change it.
    """
    chosen = tuning.model_dump(mode="json", include=_SHAPE_PLANS, exclude_defaults=True)
    basis = (chosen, steering.kept, steering.restored, *filter(None, [steering.changed]))
    return orjson.dumps(basis, default=tuple, option=orjson.OPT_SORT_KEYS).decode()


def dump_steering(steering: Steering) -> bytes:
    return orjson.dumps(steering, default=tuple)


def load_steering(data: bytes) -> Steering:
    """Raises ValueError if it is damaged."""
    try:
        stored = orjson.loads(data)
        kept = tuple(Kept(int(position), bytes.fromhex(text).hex()) for position, text in stored["kept"])
        restored, changed = (each and float(each) for each in (stored["restored"], stored.get("changed")))
        return Steering(kept, bool(stored["stopped"]), restored, changed)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"unreadable steering: {error}") from error
