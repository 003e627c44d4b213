"""The routes of a run's page, and of its actions."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from time import time
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from hstar.errors import RequestError
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.runs.ids import earliest_time
from hstar.runs.steering import MAX_KEPT, Kept, Steering
from hstar.store.ledger import Ledger
from hstar.store.rows import LedgerRow
from hstar.store.runs import Runs
from hstar.web.access import RUN_PAGES, require_own_origin
from hstar.web.status.render import html
from hstar.web.status.run_page import render_run

MAX_FORM_BYTES = 1024
MAX_QUERY_CHARS = 2000
_MESSAGE = re.compile(r"([0-9]{1,9})-([0-9a-f]{32})")


def run_routes(ledger: Ledger, runs: Runs) -> APIRouter:
    router = APIRouter()

    async def rows_of(caller: Caller, run: str) -> list[LedgerRow]:
        since = earliest_time(run)
        if since is None or not (rows := await ledger.recent(since, workspace=caller.workspace, run=run)):
            raise RequestError(404, "no_such_run", "This workspace has no run with that id.")
        return rows

    @router.get(RUN_PAGES + "{run}")
    async def run_page(request: Request, run: str, q: str = "", start: int = 0) -> Response:
        caller: Caller = request.scope["caller"]
        if len(q) > MAX_QUERY_CHARS:
            raise RequestError(400, "invalid_value", f"Search for at most {MAX_QUERY_CHARS:,} characters.")
        page = await asyncio.to_thread(
            render_run,
            await rows_of(caller, run),
            await runs.steering(caller.workspace, run),
            runs.prompts.get(caller.workspace, run) if caller.tuning.inspect else None,
            workspace=caller.workspace if caller.has_key else None,
            may_inspect=caller.tuning.inspect,
            query=q,
            start=max(0, start),
        )
        return html(page)

    @router.post(RUN_PAGES + "{run}/{action}")
    async def act(request: Request, run: str, action: str) -> Response:
        caller: Caller = request.scope["caller"]
        exchange: Exchange = request.scope["exchange"]
        require_own_origin(exchange.headers)
        form = parse_qs((await exchange.read_body(MAX_FORM_BYTES)).decode("latin-1"))
        await rows_of(caller, run)
        if not await runs.steer(caller.workspace, run, _change(action, form.get("message", [""])[0])):
            raise RequestError(503, "store_failing", "The store is failing, so nothing was changed.")
        place = "#text" if "message" in form else ""
        return RedirectResponse(f"{RUN_PAGES}{run}{exchange.query}{place}", 303)

    return router


def _change(action: str, message: str) -> Callable[[Steering], Steering]:
    match action:
        case "stop" | "resume":
            return lambda steering: replace(steering, stopped=action == "stop")
        case "restore":
            return lambda steering: steering.restoring(time())
        case "keep":
            return lambda steering: _within_limit(steering.keeping(_named(message)))
        case "release":
            return lambda steering: steering.releasing(_named(message))
    raise RequestError(404, "no_such_route", "The actions are keep, release, restore, stop and resume.")


def _named(message: str) -> Kept:
    if not (found := _MESSAGE.fullmatch(message)):
        raise RequestError(
            400, "invalid_value", "Name the message as the run's page does.", {"param": "message"}
        )
    return Kept(int(found[1]), found[2])


def _within_limit(steering: Steering) -> Steering:
    if len(steering.kept) > MAX_KEPT:
        raise RequestError(400, "too_many_kept", f"A run can keep {MAX_KEPT} messages. Release one first.")
    return steering
