"""The status page: a workspace's totals, its runs, and what has been learned of each model."""

from collections.abc import Sequence
from dataclasses import dataclass

from hstar.learning.report import ProfileReport
from hstar.store.rows import LedgerRow
from hstar.telemetry.account import OUTCOMES, Account, self_compacting
from hstar.telemetry.display import moment
from hstar.web.status.render import render

MAX_PROFILES = 8
PAGE_RUNS = 10
RECENT_TURNS = 200
"""A client that compacted by itself is mentioned for this long."""


@dataclass(frozen=True)
class Surroundings:
    base_url: str = ""
    workspace: str | None = None
    healthy: Sequence[str] = ()
    faults: Sequence[str] = ()
    shadow: bool = False


def render_status(
    profiles: Sequence[ProfileReport],
    rows: Sequence[LedgerRow],
    around: Surroundings,
    query: str = "",
    shown: int = PAGE_RUNS,
) -> str:
    """`rows` are the latest that the caller may see, oldest first."""
    account = Account(rows)
    runs = [run for run in account.runs if _matches(run, query)]
    return render(
        "status.html",
        workspace=around.workspace,
        around=around,
        account=account,
        self_compacting=self_compacting(rows[-RECENT_TURNS:]),
        profiles=sorted(profiles, key=lambda profile: -profile.observations)[:MAX_PROFILES],
        more_profiles=max(0, len(profiles) - MAX_PROFILES),
        query=query,
        runs=runs[:shown],
        more_runs=max(0, len(runs) - shown),
    )


def _matches(run: Account, query: str) -> bool:
    if not query.strip():
        return True
    facts = {
        fact
        for row in run.rows
        for fact in (
            row.run,
            row.conversation,
            row.model_used or row.model_requested,
            row.task_type,
            OUTCOMES.get(row.outcome),
        )
    }
    text = " ".join([*filter(None, facts), moment(run.rows[0].time)]).casefold()
    return all(word in text for word in query.casefold().split())
