"""Compacting before the threshold, when that is cheap: in a pause, or when the cache breaks anyway.

J is the cost of each token of growth over a whole cycle. Early in a cycle a token costs less than that,
and what it saves pays for the next compaction. So a conversation that has grown to some depth has used up
part of that saving, and compacting now is worth exactly that part.
"""

from hstar.conversation.decide import Assessment, Decision, decision_for
from hstar.conversation.state import CachedPrompt
from hstar.learning.curves import Speeds
from hstar.learning.threshold import rebuild_seconds, worth_of_compacting

LEAST_USED = {"learned": 0.3, "window": 0.6}
"""Of a cycle's growth, by the reason for its threshold. J knows little of what is forgotten, so it alone
would compact at every pause. A threshold that the user set is not moved at all."""


def due_in_pause(assessment: Assessment, speeds: Speeds | None, in_time: float) -> Decision | None:
    """`in_time` is the chance that the warm-up will have ended before the human speaks again."""
    if not (speeds and _is_far_enough(assessment)):
        return None
    waited = (1 - in_time) * full_rebuild(assessment, speeds)
    return decision_for("pause", assessment) if _pays(assessment, speeds, waited) else None


def due_at_break(assessment: Assessment, speeds: Speeds | None, last: CachedPrompt | None) -> Decision | None:
    """The server has to read much of this prompt again in any case, and a compacted one is shorter."""
    prompt = assessment.prompt
    if not (speeds and last and _is_far_enough(assessment)) or prompt.extends(last.prompt):
        return None
    cached, cycle = assessment.calibration.tokens(prompt.shared_size(last.prompt)), assessment.targets.cycle
    anyway = rebuild_seconds(speeds, cached, min(assessment.tokens, last.tokens))
    instead = rebuild_seconds(speeds, min(cached, round(cycle.head * cycle.head_reuse)), cycle.kept)
    pays = anyway > instead / 2 and _pays(assessment, speeds, instead - anyway)
    return decision_for("cache_break", assessment) if pays else None


def full_rebuild(assessment: Assessment, speeds: Speeds) -> float:
    """B with no warm-up. The preamble is read again too, if it takes in notes or manuals."""
    cycle, prompt = assessment.targets.cycle, assessment.prompt
    moves = prompt.manuals or (prompt.held and prompt.held.notes)
    return rebuild_seconds(speeds, 0 if moves else round(cycle.head * cycle.head_reuse), cycle.kept)


def _is_far_enough(assessment: Assessment) -> bool:
    targets = assessment.targets
    if targets.reason not in LEAST_USED:
        return False
    least = round(LEAST_USED[targets.reason] * (targets.threshold - targets.cycle.kept))
    return assessment.tokens - targets.cycle.kept >= least and assessment.would_gain(least // 2)


def _pays(assessment: Assessment, speeds: Speeds, rebuild: float) -> bool:
    targets = assessment.targets
    worth = worth_of_compacting(speeds, targets.cycle, assessment.tokens, targets.threshold)
    return speeds.prefix_cache and worth > rebuild + targets.cycle.other_seconds
