"""A run's page: its account, its latest prompt beside the client's history, and its actions."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import Literal
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, RedirectResponse, Response

from hstar.conversation.decide import Assessment
from hstar.conversation.identity import earliest_time
from hstar.errors import RequestError
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.runs.contents import pattern_for
from hstar.runs.labels import Label
from hstar.runs.steering import MAX_KEPT, Kept, Steering
from hstar.store.ledger import Ledger
from hstar.store.rows import LedgerRow
from hstar.store.runs import Runs
from hstar.telemetry.account import Account, self_compacting
from hstar.telemetry.misses import each_miss
from hstar.telemetry.preamble import preamble_costs
from hstar.telemetry.wishes import Wishes
from hstar.web.access import RUN_PAGES, require_own_origin
from hstar.web.status.inspection import PAGE_MESSAGES, inspect, whole_text
from hstar.web.status.render import html, render

LATEST_COMPACTIONS = 50
LATEST_MISSES = 50

MAX_FORM_BYTES = 1024
MAX_QUERY_CHARS = 2000
_MESSAGE = re.compile(r"([0-9]{1,9})-([0-9a-f]{32})")


def _render_run(
    caller: Caller,
    rows: Sequence[LedgerRow],
    steering: Steering,
    prompt: Assessment | None,
    query: str,
    start: int,
    label: Label | None,
    currency: str | None,
) -> str:
    account = Account(rows)
    return render(
        "run.html",
        workspace=caller.workspace if caller.has_key else None,
        account=account,
        compactions=account.compactions[::-1][:LATEST_COMPACTIONS],
        latest_misses=each_miss(rows)[::-1][:LATEST_MISSES],
        preamble=preamble_costs(rows),
        self_compacting=self_compacting(rows),
        steering=steering,
        wishes=Wishes(steering, account.forwarded),
        shadow=caller.tuning.shadow,
        may_inspect=caller.tuning.inspect,
        inspection=prompt and inspect(prompt, steering, pattern_for(query), start),
        page_size=PAGE_MESSAGES,
        query=query,
        label=label,
        currency=currency,
    )


def run_routes(ledger: Ledger, runs: Runs, currency: str | None) -> APIRouter:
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
        rows, steering = await rows_of(caller, run), await runs.steering(caller.workspace, run)
        prompt = runs.prompts.get(caller.workspace, run) if caller.tuning.inspect else None
        label = runs.prompts.labels_in(caller.workspace).get(run)
        return html(
            await asyncio.to_thread(
                _render_run, caller, rows, steering, prompt, q, max(0, start), label, currency
            )
        )

    @router.get(RUN_PAGES + "{run}/text")
    async def text(
        request: Request, run: str, message: int | None = None, side: Literal["sent", "seen"] = "sent"
    ) -> Response:
        caller: Caller = request.scope["caller"]
        prompt = runs.prompts.get(caller.workspace, run) if caller.tuning.inspect else None
        if (whole := whole_text(prompt.prompt, message, side == "seen") if prompt else None) is None:
            raise RequestError(404, "no_such_text", "hstar does not hold that text.")
        return PlainTextResponse(
            whole, headers={"x-content-type-options": "nosniff", "cache-control": "no-store"}
        )

    @router.post(RUN_PAGES + "{run}/{action}")
    async def act(request: Request, run: str, action: str) -> Response:
        caller: Caller = request.scope["caller"]
        exchange: Exchange = request.scope["exchange"]
        require_own_origin(exchange.headers)
        form = parse_qs((await exchange.read_body(MAX_FORM_BYTES)).decode("latin-1"))
        await rows_of(caller, run)
        if not await runs.steer(caller.workspace, run, _change(action, form.get("message", [""])[0])):
            raise RequestError(503, "store_failing", "The store is failing, so nothing was changed.")
        return RedirectResponse(f"{RUN_PAGES}{run}{exchange.query}", 303)  # a browser keeps the form's #place

    return router


def _change(action: str, message: str) -> Callable[[Steering], Steering]:
    match action:
        case "stop":
            return Steering.stopping
        case "resume":
            return Steering.resuming
        case "restore":
            return Steering.restoring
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
