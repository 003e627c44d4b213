"""From curves, the workload and the user's wishes to a conversation's R and H."""

from dataclasses import dataclass
from typing import NamedTuple

from hstar.learning.curves import Speeds
from hstar.learning.threshold import Cycle, best_threshold
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning

UNKNOWN_WINDOW = 999_999_999
UNLEARNED_SHARE = 0.8
"""Of the window, until curves are learned. This is about where clients compact by themselves."""
MIN_REPLY_ROOM = 4096
"""Enough to write a file. A client's cap is no guide, since it may be as large as the window."""
CROWDED_SHARE = 0.8
"""A head that takes this much of the threshold leaves no room for a cycle."""
FLOOR_MARGIN = 1.05
"""Sizes are estimates, so aim a little above the floor."""
MIN_KEPT_SHARE = 0.25
"""Of the history, when the threshold is not a learned one: a late compaction need not be drastic."""

STRETCH_SHARE = 0.25
"""Of a cycle's growth, what instructions may take when the threshold cannot rise."""
RECALL_TOKENS = 800
RECALL_SHARE = 0.1
"""Of the window, for windows too small for RECALL_TOKENS."""

EXPLORE_EVERY = 4
"""While the curves are uncertain, one cycle in this many grows further, to measure them deeper."""
EXPLORE_STRETCH = 2
EXPLORE_ABOVE_UNCERTAINTY = 0.1


class Preference(NamedTuple):
    min_history: int
    min_growth: int
    tolerance: float


PREFERENCES = {
    "speed": Preference(6_000, 5_000, 0.002),
    "balanced": Preference(10_000, 8_000, 0.005),
    "memory": Preference(20_000, 12_000, 0.04),
}


@dataclass(frozen=True)
class ContextWindow:
    """A model's window, and how much of it the prompt may use."""

    window: int
    usable: int

    @property
    def is_unknown(self) -> bool:
        return self.window == UNKNOWN_WINDOW

    @classmethod
    def within(
        cls, window: int | None, output_cap: int | None = None, long_reply: int = 0
    ) -> "ContextWindow":
        size = window or UNKNOWN_WINDOW
        return cls(size, size - min(output_cap or size, size // 4, max(MIN_REPLY_ROOM, long_reply)))


@dataclass(frozen=True)
class Targets:
    keep: int
    threshold: int
    reason: str
    """Why this threshold: learned, window (nothing is gained earlier), unlearned, set or stopped."""
    cycle: Cycle
    instructions: int
    """The most that earlier instructions may take."""
    stretch: int
    """How far they may raise R."""
    recall: int
    """The most that passages attached to a message may take."""

    @property
    def stated_threshold(self) -> int | None:
        """None where it is only a share of a window that nobody knows."""
        return self.threshold if self.threshold < UNKNOWN_WINDOW // 200 else None

    @property
    def min_gain(self) -> int:
        """A compaction that frees less than this would only have to be done again at once."""
        return (self.threshold - self.keep) // 2


def choose_targets(
    tuning: Tuning,
    context: ContextWindow,
    speeds: Speeds | None,
    head: int,
    stats: WorkloadStats,
    reached: int = 0,
    compactions: int = 0,
) -> Targets:
    """`reached` is the size that the last compaction really left."""
    preference = PREFERENCES[tuning.prefer]
    history = (tuning.min_history or preference.min_history) * stats.keep_boost * FLOOR_MARGIN
    growth = tuning.min_growth or preference.min_growth
    highest, reason = _upper_bound(tuning, context, learned=speeds is not None)

    if head > CROWDED_SHARE * highest:
        highest = min(context.usable, head + highest // 2)  # or every turn would compact

    available = max(0, highest - head)
    if isinstance(tuning.keep, int) and tuning.keep < highest:
        keep = tuning.keep
    else:
        keep = min(head + round(min(history, available * history / (history + growth))), highest)
    cycle = _cycle(tuning, head, max(keep, reached), stats)

    threshold = highest
    if speeds and reason == "window":
        threshold = best_threshold(speeds, cycle, cycle.kept + growth, highest, preference.tolerance)
        if (
            compactions % EXPLORE_EVERY == EXPLORE_EVERY - 1
            and speeds.uncertainty > EXPLORE_ABOVE_UNCERTAINTY
        ):
            # Nothing deeper than H is ever observed, so a low H from a poor fit would confirm itself.
            threshold = min(highest, keep + EXPLORE_STRETCH * (threshold - keep))
        reason = "learned" if threshold < highest else reason
    if reason != "learned" and tuning.keep == "auto" and not context.is_unknown:
        keep = max(keep, min(highest, head + round(available * MIN_KEPT_SHARE)))
    # A learned threshold follows R up. Any other stays put, and each cycle must still have room to grow.
    stretch = round((threshold - keep) * STRETCH_SHARE) + (highest - threshold)
    window = min(context.window, round(threshold / UNLEARNED_SHARE)) if context.is_unknown else context.window
    return Targets(
        keep,
        threshold,
        reason,
        cycle,
        instructions=round(window * tuning.instruction_share),
        stretch=stretch if tuning.keep == "auto" else 0,
        recall=min(RECALL_TOKENS, round(window * RECALL_SHARE)) if tuning.recall else 0,
    )


def _upper_bound(tuning: Tuning, context: ContextWindow, learned: bool) -> tuple[int, str]:
    if isinstance(tuning.threshold, int):
        return min(tuning.threshold, context.usable), "set"
    if tuning.threshold != "auto":
        return min(round(context.window * float(tuning.threshold[:-1]) / 100), context.usable), "set"
    if learned:
        return context.usable, "window"
    return min(round(context.window * UNLEARNED_SHARE), context.usable), "unlearned"


def _cycle(tuning: Tuning, head: int, kept: int, stats: WorkloadStats) -> Cycle:
    """Rounded, so that similar conversations share one minimisation."""
    total = tuning.objective == "total"
    return Cycle(
        head=head,
        kept=kept,
        alpha=round(stats.alpha, 2) if total else 1.0,
        beta=round(stats.beta, 2) if total else 0.0,
        growth_per_turn=max(10, round(stats.growth_per_turn, -1)),
        rebuild_share=round(stats.rebuild_share, 2),
        head_reuse=round(stats.head_reuse, 1),
        other_seconds=round(stats.making_seconds + tuning.loss_weight * stats.loss_seconds, 3),
    )
