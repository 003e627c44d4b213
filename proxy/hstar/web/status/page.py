"""The status page: a workspace's totals, its runs, and what has been learned of each model."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response

from hstar.background.learner import Learner
from hstar.background.tasks import Tasks
from hstar.learning.report import ProfileReport
from hstar.pipeline.turn import Caller
from hstar.store.async_store import AsyncStore
from hstar.store.ledger import RECENT_ROWS, Ledger
from hstar.store.rows import LedgerRow
from hstar.store.runs import Runs
from hstar.telemetry.account import OUTCOMES, Account, self_compacting
from hstar.telemetry.display import moment
from hstar.upstream.routing import Upstreams
from hstar.web.access import SIGN_IN, STATUS_PAGE
from hstar.web.status.render import html, notice, render

MAX_PROFILES = 8
PAGE_RUNS = 10
RECENT_TURNS = 200
"""A client that compacted by itself is mentioned for this long."""

PATIENCE_SECONDS = 1.0
"""How long the page waits to hear from the upstreams."""
SIGNED_OUT = "hstar_signed_out"
SIGNED_OUT_SECONDS = 120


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


class _Watch:
    """Asks the upstreams how they are, once at a time however many pages are waiting."""

    def __init__(self, upstreams: Upstreams, tasks: Tasks) -> None:
        self._upstreams, self._tasks = upstreams, tasks
        self._asking: dict[str, asyncio.Task[str | None]] = {}

    async def states(self) -> tuple[list[str], list[str]]:
        """What is well, and what is not."""
        servers = self._upstreams.servers
        if not servers:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._upstreams.search(), PATIENCE_SECONDS)
        if not servers:
            return [], ["No inference server has been found. Start one, or give --upstream."]
        for name, server in servers.items():
            if name not in self._asking or self._asking[name].done():
                self._asking[name] = self._tasks.spawn("discovery", server.catalog.trouble())
        asking = dict(self._asking)
        await asyncio.wait(asking.values(), timeout=PATIENCE_SECONDS)
        healthy, faults = [], []
        for name, answer in asking.items():
            link, kind = servers[name].link, servers[name].catalog.kind
            if not answer.done():
                faults.append(
                    f"The server at {link.url} has not answered for {PATIENCE_SECONDS:g} s. It may be frozen."
                )
            elif trouble := answer.result():
                faults.append(f"The server at {link.url} {trouble}.")
            else:
                healthy.append(f"{kind or 'A server'} at {link.url}")
        return healthy, faults


def status_routes(
    upstreams: Upstreams, store: AsyncStore, ledger: Ledger, runs: Runs, learner: Learner, tasks: Tasks
) -> APIRouter:
    router, watch = APIRouter(), _Watch(upstreams, tasks)

    @router.get(STATUS_PAGE.rstrip("/"))
    async def to_status_page() -> Response:
        return RedirectResponse(STATUS_PAGE)

    @router.get(STATUS_PAGE)
    async def status_page(request: Request, q: str = "", shown: int = PAGE_RUNS) -> Response:
        caller: Caller = request.scope["caller"]
        rows, (healthy, faults) = await asyncio.gather(
            ledger.recent(workspace=caller.workspace), watch.states()
        )
        used = {row.model_used for row in rows}
        reports = [
            report
            for report in learner.reports(caller.tuning)
            if report.identity.model in used or caller.may_use(report.identity.model)
        ]
        around = Surroundings(
            f"{request.base_url}v1",
            caller.workspace if caller.has_key else None,
            healthy,
            [*faults, *filter(None, [store.trouble])],
            caller.tuning.shadow,
        )
        response = html(await asyncio.to_thread(render_status, reports, rows, around, q, max(1, shown)))
        if SIGNED_OUT in request.cookies:
            response.delete_cookie(SIGNED_OUT, STATUS_PAGE)
        return response

    @router.get(f"{STATUS_PAGE}summary")
    async def summary(request: Request, since: float = 0) -> Response:
        """Another hstar may be writing to the same store, and its runs are left out."""
        rows = await ledger.recent(since, workspace=request.scope["caller"].workspace)
        own = [row for row in rows if not row.run or runs.has_served(row.workspace, row.run)]
        scope = "lately, " if len(rows) == RECENT_ROWS else ""
        return JSONResponse({"summary": scope + Account(own).summary()})

    @router.get(f"{STATUS_PAGE}sign-out")
    async def sign_out(request: Request) -> Response:
        """A browser forgets a key once it is refused. It then asks for another, and sends that here."""
        if SIGNED_OUT in request.cookies:
            return RedirectResponse(STATUS_PAGE)
        response = notice(401, "signed out", "Your browser has been told to forget the key.", SIGN_IN)
        response.set_cookie(SIGNED_OUT, "1", SIGNED_OUT_SECONDS, path=STATUS_PAGE, httponly=True)
        return response

    return router
