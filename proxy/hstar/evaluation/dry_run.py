"""Feeding a saved conversation to the proxy's compactor, turn by turn, with no server to count or time it."""

from dataclasses import dataclass, replace

from hstar.background.compactor import Change, Compactor
from hstar.conversation.assess import Conditions
from hstar.conversation.decide import Assessment, Rules, decision_for
from hstar.conversation.memory import StateCell
from hstar.conversation.state import ConversationState
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.workload import WorkloadStats


@dataclass(frozen=True)
class DryRun:
    compactions: list[Change]
    final: Assessment
    preview: Change | None
    """If no compaction was due: what one would do to the whole conversation."""


async def dry_run(
    dialect: Dialect, request: Request, conditions: Conditions, typical: WorkloadStats
) -> DryRun:
    cell, rules = StateCell(ConversationState.starting_from(typical)), Rules.of(conditions.tuning)
    compactor, transcript, compactions = Compactor(cell, conditions, rules), Transcript(), []
    for end in _turn_ends(request):
        so_far = replace(request, messages=request.messages[:end])
        transcript = read_transcript(dialect, so_far, rules.first_sight, transcript, len(transcript.messages))
        final, change = await compactor.advance(transcript)
        if change and change.is_compaction:
            compactions.append(change)
            # The estimate stands in for the server's count of the compacted prompt.
            cell.state = cell.state.rebuilt(
                final.prompt, final.tokens, None, typical.making_seconds, conditions.speeds
            )
    preview = None if compactions else await compactor.carry_out(decision_for("threshold", final), final)
    return DryRun(compactions, final, preview)


def _turn_ends(request: Request) -> list[int]:
    """How many messages the client would have sent on each turn."""
    spoken = [message.get("role") == "assistant" for message in request.messages]
    return [*(at for at in range(1, len(spoken)) if spoken[at] and not spoken[at - 1]), len(spoken)]
