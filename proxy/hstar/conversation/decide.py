"""Whether a prompt is to be compacted now, and to what size."""

from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

from hstar.adaptations import Adaptation
from hstar.compaction.instructions.pins import Pins
from hstar.compaction.limits import Limits, Sizes, over_limits
from hstar.compaction.plan import Plan
from hstar.compaction.planner import FLOOR_SHARE, STRETCHED_FLOOR_SHARE, compact, trim
from hstar.compaction.protected import protected_size
from hstar.compaction.recall.attach import may_point_back, newest_input, recall
from hstar.compaction.retold import shorten_retold
from hstar.conversation.prompt import Prompt
from hstar.conversation.state import ConversationState
from hstar.learning.calibration import Calibration
from hstar.learning.targets import ContextWindow, Targets
from hstar.messages.retelling import retelling_in
from hstar.sanitize.first_sight import FirstSight
from hstar.settings import Tuning

LEAST_REPLY_ROOM = 256
SHORT_REPLY_ROOM = 1024
SHORT_REPLY_SHARE = 1 / 8
"""Of a window too small to spare that."""
SQUEEZE = 0.85
"""After an overflow the estimate is known to be wrong, so each retry aims this much lower."""
SUMMARY_SHARE = 0.25
MOST_SUMMARY_ROOM = 16_384
"""A client's summary gets that share of the window, up to this, since a model may reason at length first."""

MIN_PAUSES = 3
MIN_PAUSE_SECONDS = 0.025
"""Anything shorter is a client that does not pause at all."""
LIKELY_INPUT_QUANTILE = 0.9
MAX_EARLINESS = 0.25
"""Of a cycle's growth, how much a warm-up may give up by coming early."""

Reason = Literal["threshold", "limits", "overflow", "prewarm", "pause", "cache_break", "recall", "refusal"]
"""A recall only adds to the newest messages, so it is no compaction and the cache holds."""


@dataclass(frozen=True)
class Rules:
    """The optional rules, sorted by when they apply."""

    first_sight: FirstSight
    limits: Limits
    pins: Pins

    @classmethod
    def of(cls, tuning: Tuning) -> "Rules":
        first_sight = FirstSight(
            tuning.tool_result_chars,
            tuning.tool_result_chars_by_tool,
            tuning.check_python,
            tuning.drop_blank_lines,
        )
        limits = Limits(
            tuning.max_messages,
            tuning.exact_window,
            tuning.keep_last,
            tuning.reply_chars,
            tuning.shorten_old,
            shorten_retold=tuning.allows(Adaptation.RETOLD_HISTORY),
        )
        return cls(first_sight, limits, Pins(tuple(tuning.pin_tools), tuple(tuning.pin_patterns)))


@dataclass(frozen=True)
class Assessment:
    """Where a prompt stands. Sizes are in the server's tokens."""

    prompt: Prompt
    calibration: Calibration
    context: ContextWindow
    targets: Targets
    cuts_silently: bool = False
    """The server would not say if the prompt were too long, so estimates need a margin."""
    summary_tokens: int = 0
    """Room to leave for a model's summary."""
    long_reply: int = 0
    """The longest of the model's recent replies, rounded up."""
    unsteered: Targets | None = None
    """The targets before the user's steering changed them."""

    @property
    def leeway(self) -> int:
        earliness = 0 if self.targets.reason == "stopped" else MAX_EARLINESS
        return round((self.targets.threshold - self.targets.keep) * earliness)

    @property
    def fullest(self) -> int:
        """The largest prompt that leaves room for a reply like the recent ones. A user may ask for that."""
        window = self.context.window
        room = max(min(SHORT_REPLY_ROOM, int(window * SHORT_REPLY_SHARE)), self.long_reply)
        return max(self.context.usable, window - room)

    @property
    def tokens(self) -> int:
        return self.calibration.tokens(self.prompt.size)

    @property
    def capacity(self) -> int:
        """The largest prompt that leaves room for any reply at all."""
        return max(self.context.usable, self.context.window - LEAST_REPLY_ROOM)

    @property
    def summarisable(self) -> int:
        """The largest prompt that leaves room for a client's summary."""
        return self.context.window - min(int(self.context.window * SUMMARY_SHARE), MOST_SUMMARY_ROOM)

    def overflows(self, size: int) -> bool:
        tokens = self.calibration.at_most(size) if self.cuts_silently else self.calibration.tokens(size)
        return tokens > self.capacity

    def unplanned(self) -> "Assessment | None":
        """The same for the client's own history, if that fits."""
        prompt = Prompt(self.prompt.transcript)
        return None if self.overflows(prompt.size) else replace(self, prompt=prompt)

    def protected(self) -> int:
        """Estimated size of what no ordinary compaction can remove."""
        return self.prompt.preamble_size + protected_size(self.prompt.transcript.items)

    def would_gain(self, least: int | None = None) -> bool:
        targets = self.targets
        floor = STRETCHED_FLOOR_SHARE if targets.reason == "learned" else FLOOR_SHARE
        least_digest = floor * max(0, targets.keep - targets.cycle.head)
        # The instructions that one plan has set aside, the next will keep too.
        staying = self.protected() + (self.prompt.plan.instructions_size if self.prompt.plan else 0)
        return self.tokens - self.calibration.tokens(staying) - least_digest >= (
            targets.min_gain if least is None else least
        )


@dataclass(frozen=True)
class Decision:
    """A change to make to a conversation's plan."""

    reason: Reason
    sizes: Sizes

    def carry_out(self, prompt: Prompt, rules: Rules) -> Plan | None:
        items, plan, sizes = prompt.transcript.items, prompt.plan, self.sizes
        made = None
        if self.reason == "limits":
            made = trim(items, plan, sizes, rules.limits, rules.pins)
        elif self.reason != "recall":
            if _may_retell(prompt, rules) and (told := retelling_in(items, prompt.transcript.preamble.texts)):
                return shorten_retold(items, told, plan, sizes)
            return compact(items, plan, sizes, rules.limits, rules.pins)
        plan = made or plan
        return (plan and recall(items, plan, newest_input(items, plan), sizes)) or made


def _may_retell(prompt: Prompt, rules: Rules) -> bool:
    """A request for a summary stands alone, and offers no tools as an agent's task would."""
    transcript = prompt.transcript
    alone = transcript.task_end == len(transcript.items) > 0
    return rules.limits.shorten_retold and alone and not transcript.preamble.tools


def due_now(assessment: Assessment, rules: Rules) -> Decision | None:
    items, plan = assessment.prompt.transcript.items, assessment.prompt.plan
    if assessment.overflows(assessment.prompt.size) or (
        assessment.tokens > assessment.targets.threshold and assessment.would_gain()
    ):
        return decision_for("threshold", assessment)
    # A server takes a prompt that leaves no room for the summary, so here estimates always need a margin.
    crowded = assessment.calibration.at_most(assessment.prompt.size) > assessment.context.usable
    if crowded and _may_retell(assessment.prompt, rules):
        return decision_for("threshold", assessment)
    if over_limits(items, plan, rules.limits):
        return decision_for("limits", assessment)
    if plan and may_point_back(items, newest_input(items, plan)):
        return decision_for("recall", assessment)
    return None


def after_overflow(assessment: Assessment, overflows: int) -> Decision:
    """The first retry has the server's own count to go by, if it gave one."""
    sizes, share = decision_for("overflow", assessment).sizes, SQUEEZE ** (overflows - 1)
    forwarded = assessment.prompt.size - assessment.prompt.preamble_size
    ceiling = round(min(sizes.ceiling * share, forwarded * SQUEEZE if overflows > 1 else forwarded - 1))
    keep, retold = (min(round(aim * share), ceiling) for aim in (sizes.keep, sizes.retold))
    return Decision("overflow", replace(sizes, keep=keep, ceiling=ceiling, retold=retold))


def due_soon(assessment: Assessment, state: ConversationState, reply_tokens: int) -> Decision | None:
    """A compaction to make in the pause after this reply, if the next turn is likely to need one.

    The warmed prompt lacks the reply, which must be read again: about one ordinary wait for a
    first token. So the pauses have to be longer than that.
    """
    if not state.inputs or len(state.pauses) < MIN_PAUSES:
        return None
    likely_input = sorted(state.inputs)[int(len(state.inputs) * LIKELY_INPUT_QUANTILE)]
    if (
        assessment.tokens + reply_tokens + min(likely_input, assessment.leeway)
        <= assessment.targets.threshold
    ):
        return None
    if median(state.pauses) < max(MIN_PAUSE_SECONDS, median(state.waits)) or not assessment.would_gain():
        return None
    return decision_for("prewarm", assessment)


def usable_draft(assessment: Assessment, state: ConversationState) -> Plan | None:
    """The plan drafted for this prompt, or for one not much shorter."""
    if state.draft is None:
        return None
    basis, plan = state.draft
    growth = assessment.calibration.scaled(assessment.prompt.size - basis.size)
    if not assessment.prompt.extends(basis) or growth > assessment.leeway:
        return None
    # The draft may drop what a message that came after it points at.
    return None if may_point_back(assessment.prompt.transcript.items, plan.born) else plan


def decision_for(reason: Reason, assessment: Assessment) -> Decision:
    # If the newest turns have to be cut at all, cut them far enough to leave room for a real reply.
    must_cut = assessment.overflows(assessment.protected())
    ceiling = assessment.context.usable if must_cut else assessment.capacity
    keep, ceiling = assessment.targets.keep - assessment.summary_tokens, ceiling - assessment.summary_tokens
    size_of, preamble = assessment.calibration.size_of, assessment.prompt.preamble_size
    ceiling_size = (
        assessment.calibration.surely_within(ceiling) if assessment.cuts_silently else size_of(ceiling)
    )
    targets, scale = assessment.targets, assessment.calibration.scale
    sizes = Sizes(
        keep=max(0, size_of(keep) - preamble),
        ceiling=max(0, ceiling_size - preamble),
        instructions=round(targets.instructions / scale),
        stretch=round(targets.stretch / scale),
        recall=round(targets.recall / scale),
        retold=max(0, assessment.calibration.surely_within(assessment.summarisable) - preamble),
    )
    return Decision(reason, sizes)
