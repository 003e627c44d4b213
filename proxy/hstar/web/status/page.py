"""The status page: a workspace's totals, its runs, and what has been learned of each model."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response

from hstar.background.learner import Learner
from hstar.learning.report import ProfileReport
from hstar.pipeline.turn import Caller
from hstar.runs.labels import Label
from hstar.settings import Settings
from hstar.store.ledger import MOST_ROWS, Ledger
from hstar.store.runs import Runs
from hstar.telemetry.account import Account
from hstar.telemetry.books import Books
from hstar.telemetry.display import moment
from hstar.telemetry.tally import RunTally, Sheet
from hstar.web.access import STATUS_PAGE
from hstar.web.status.render import html, render
from hstar.web.status.watch import Watch

MAX_PROFILES = 8
PAGE_RUNS = 10
RECENT_TURNS = 200
"""A client that compacted by itself is mentioned until other runs have had this many."""


@dataclass(frozen=True)
class Surroundings:
    base_url: str = ""
    workspace: str | None = None
    healthy: Sequence[str] = ()
    faults: Sequence[str] = ()
    shadow: bool = False
    currency: str | None = None
    labels: Mapping[str, Label] = field(default_factory=dict)
    """By run."""
    zone: tzinfo | None = None
    """The reader's, in which a search gives its dates."""


def render_status(
    profiles: Sequence[ProfileReport],
    sheet: Sheet | None,
    around: Surroundings,
    query: str = "",
    shown: int = PAGE_RUNS,
) -> str:
    """There is no `sheet` while the ledger is still being read."""
    runs, words = dict(reversed(sheet.runs.items())) if sheet else {}, query.casefold().split()
    found = [
        (name, run) for name, run in runs.items() if _matches(run, around.labels.get(name), around, words)
    ]
    return render(
        "status.html",
        workspace=around.workspace,
        faults=around.faults,
        around=around,
        sheet=sheet,
        self_compacting=_self_compacting(runs.values()),
        profiles=sorted(profiles, key=lambda profile: -profile.observations)[:MAX_PROFILES],
        more_profiles=max(0, len(profiles) - MAX_PROFILES),
        query=query,
        runs=found[:shown],
        more_runs=max(0, len(found) - shown),
    )


def _matches(run: RunTally, label: Label | None, around: Surroundings, words: Sequence[str]) -> bool:
    if not words:
        return True
    text = " ".join([*run.names, *(label or ()), moment(run.tally.began, around.zone)]).casefold()
    return all(word in text for word in words)


def _self_compacting(newest_first: Iterable[RunTally]) -> list[str]:
    clients, turns = [], 0
    for run in newest_first:
        clients.append(run.compacted_by)
        if (turns := turns + run.tally.totals.turns) >= RECENT_TURNS:
            break
    return list(dict.fromkeys(filter(None, clients)))


def _zone_named(name: str) -> tzinfo | None:
    with suppress(ValueError, KeyError, OSError):
        return ZoneInfo(name)
    return None


def status_routes(
    settings: Settings, watch: Watch, ledger: Ledger, books: Books, runs: Runs, learner: Learner
) -> APIRouter:
    router = APIRouter()

    @router.get(STATUS_PAGE.rstrip("/"))
    async def to_status_page() -> Response:
        return RedirectResponse(STATUS_PAGE)

    @router.get(STATUS_PAGE)
    async def status_page(request: Request, q: str = "", shown: int = PAGE_RUNS, zone: str = "") -> Response:
        caller: Caller = request.scope["caller"]
        sheet, (healthy, faults) = await asyncio.gather(
            books.sheet_of(caller.workspace), watch.states(caller)
        )
        faults += watch.store_faults(caller)
        if books.unread:
            faults.append(
                f"The ledger has a corrupt row, so the figures may lack up to {books.unread:,} requests."
            )
        used = {run.last.model_used for run in sheet.runs.values()} if sheet else set()
        reports = [
            report
            for report in learner.reports(caller.tuning)
            if report.identity.model in used or caller.may_use(report.identity.model)
        ]
        around = Surroundings(
            f"{request.base_url}v1",
            caller.workspace if caller.has_key else None,
            healthy,
            faults,
            caller.tuning.shadow,
            settings.currency,
            runs.prompts.labels_in(caller.workspace),
            _zone_named(zone),
        )
        return html(await asyncio.to_thread(render_status, reports, sheet, around, q, max(1, shown)))

    @router.get(f"{STATUS_PAGE}summary")
    async def summary(request: Request, since: float = 0) -> Response:
        """Another hstar may be writing to the same store, and its runs are left out."""
        rows = await ledger.recent(since, or_some=True, workspace=request.scope["caller"].workspace)
        own = [row for row in rows if not row.run or runs.has_served(row.workspace, row.run)]
        scope = "lately, " if len(rows) == MOST_ROWS else ""
        return JSONResponse({"summary": scope + await asyncio.to_thread(Account(own).summary)})

    return router
