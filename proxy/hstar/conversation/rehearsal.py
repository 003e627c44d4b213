"""Replaying a saved conversation through the proxy's decisions, with no server to count or time it."""

from dataclasses import dataclass, replace

from hstar.conversation.decide import Assessment, Decision, Rules, decision_for, due_now
from hstar.conversation.prompt import Prompt, Rendered
from hstar.conversation.track import Track
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.curves import Speeds
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning


@dataclass(frozen=True)
class Cut:
    reason: str
    before: Assessment
    after: Assessment


@dataclass(frozen=True)
class Rehearsal:
    cuts: list[Cut]
    final: Assessment
    preview: Cut | None
    """If no compaction was due: what one would do to the whole conversation."""


def rehearse(
    dialect: Dialect,
    request: Request,
    tuning: Tuning,
    window: int | None,
    speeds: Speeds | None,
    typical: WorkloadStats,
) -> Rehearsal:
    track, rules = Track(typical), Rules.of(tuning)
    room = track.room(window, request.output_cap)
    summary_tokens = tuning.summary_tokens if tuning.summarize else 0

    def look(prompt: Prompt) -> Assessment:
        targets = track.targets(prompt, tuning, room, speeds)
        return Assessment(prompt, track.calibration, room, targets, summary_tokens=summary_tokens)

    def carry_out(decision: Decision | None, before: Assessment) -> Cut | None:
        transcript = before.prompt.transcript
        plan = decision.carry_out(before.prompt, rules.limits) if decision else None
        if decision is None or plan is None:
            return None
        compacted = Prompt(transcript, Rendered.of(plan, transcript))
        track.rebuilt(
            compacted, track.calibration.tokens(compacted.size), None, typical.making_seconds, speeds
        )
        return Cut(decision.reason, before, look(compacted))

    cuts, assessment = [], look(Prompt(Transcript()))
    for end in _turn_ends(request):
        known, so_far = assessment.prompt.transcript, replace(request, messages=request.messages[:end])
        transcript = read_transcript(dialect, so_far, rules.first_sight, known, len(known.messages))
        assessment = look(Prompt(transcript, assessment.prompt.rendered))
        if cut := carry_out(due_now(assessment, rules.limits), assessment):
            cuts.append(cut)
            assessment = cut.after
    return Rehearsal(
        cuts, assessment, None if cuts else carry_out(decision_for("threshold", assessment), assessment)
    )


def _turn_ends(request: Request) -> list[int]:
    """How many messages the client would have sent on each turn."""
    spoken = [message.get("role") == "assistant" for message in request.messages]
    return [*(at for at in range(1, len(spoken)) if spoken[at] and not spoken[at - 1]), len(spoken)]
