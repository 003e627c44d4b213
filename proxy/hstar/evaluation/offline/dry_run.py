"""Where the proxy would have compacted a saved conversation."""

from dataclasses import dataclass, replace

from hstar.compactor.compactor import Change
from hstar.conversation.assess import Conditions
from hstar.conversation.decide import Assessment, decision_for
from hstar.dialects.base import Dialect, Request
from hstar.evaluation.offline.following import Follower
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import turn_starts


@dataclass(frozen=True)
class DryRun:
    compactions: list[Change]
    final: Assessment
    preview: Change | None
    """If no compaction was due: what one would do to the whole conversation."""


async def dry_run(
    dialect: Dialect, request: Request, conditions: Conditions, typical: WorkloadStats
) -> DryRun:
    follower, compactions = Follower.starting(dialect, conditions, typical), []
    for end in (*turn_starts(request.messages), len(request.messages)):
        final, change = await follower.see(replace(request, messages=request.messages[:end]))
        if change and change.is_compaction:
            compactions.append(change)
    now = decision_for("threshold", final)
    return DryRun(compactions, final, None if compactions else await follower.compactor.carry_out(now, final))
