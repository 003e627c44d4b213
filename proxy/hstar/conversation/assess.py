"""Measuring a prompt against the window and the threshold."""

from dataclasses import dataclass, replace

from hstar.conversation.decide import Assessment
from hstar.conversation.prompt import Prompt
from hstar.conversation.state import ConversationState
from hstar.learning.curves import Speeds
from hstar.learning.reasoning import Shown
from hstar.learning.targets import ContextWindow, choose_targets
from hstar.settings import Tuning

HEAD_STEP = 128
"""Heads are rounded up to this, so that a date in the system prompt does not move H*."""
REPLY_STEP = 1024


@dataclass(frozen=True, slots=True)
class Conditions:
    """What the settings, the server and the request contribute to a decision."""

    tuning: Tuning
    window: int | None
    speeds: Speeds | None
    output_cap: int | None = None
    cuts_silently: bool = False
    reasoning_shown: Shown = Shown.ALL
    """What the template usually does with earlier reasoning."""
    drops_billing_line: bool = False
    holds_preamble: bool = False
    lean_tools: bool = False

    @property
    def summary_tokens(self) -> int:
        return self.tuning.summary_tokens if self.tuning.summarize and not self.tuning.shadow else 0


def assess(
    state: ConversationState, prompt: Prompt, conditions: Conditions
) -> tuple[ConversationState, Assessment]:
    """The state that is returned holds R and H, until a change of what is kept, curves, window or head."""
    # Some clients lower their cap as the window fills, which must not put the compaction off.
    largest_cap = max(state.largest_cap, conditions.output_cap or 0)
    long_reply = _rounded_up(max(state.replies, default=0), REPLY_STEP)
    context = ContextWindow.within(
        conditions.window or state.guessed_window,
        conditions.output_cap and largest_cap,
        long_reply,
    )
    speeds, compactions = conditions.speeds, prompt.plan.generation if prompt.plan else 0
    # A refetch is no progress. If it brought on the next compaction, it would only be fetched once more.
    kept = state.reached + (state.refetched if conditions.tuning.loss_weight else 0)
    # The first count from the server is what makes the head's size known.
    basis = (speeds, context, _rounded_up(prompt.head_size, HEAD_STEP), compactions, kept, state.last is None)
    held = state.held_targets
    if held is None or held[0] != basis:
        stats = state.stats(prompt)
        head = _rounded_up(round(stats.head), HEAD_STEP)
        targets = choose_targets(conditions.tuning, context, speeds, head, stats, kept, compactions)
        held = (basis, targets)
    if held is not state.held_targets or largest_cap != state.largest_cap:
        state = replace(state, held_targets=held, largest_cap=largest_cap)
    return state, Assessment(
        prompt,
        state.calibration,
        context,
        held[1],
        conditions.cuts_silently,
        conditions.summary_tokens,
        long_reply,
    )


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
