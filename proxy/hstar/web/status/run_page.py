"""A run's page: its account, its latest prompt beside the client's history, and its actions."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from time import time
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from hstar.conversation.identity import earliest_time
from hstar.conversation.prompt import Prompt
from hstar.dialects.preamble import Preamble
from hstar.errors import RequestError
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.turn import Caller
from hstar.runs.contents import Message, messages_of, pattern_for, text_of
from hstar.runs.steering import MAX_KEPT, Kept, Steering
from hstar.store.ledger import Ledger
from hstar.store.rows import LedgerRow
from hstar.store.runs import Runs
from hstar.telemetry.account import Account, self_compacting, wishes
from hstar.telemetry.misses import each_miss
from hstar.telemetry.preamble import preamble_costs
from hstar.web.access import RUN_PAGES, require_own_origin
from hstar.web.status.render import html, render

PAGE_MESSAGES = 30
LATEST_COMPACTIONS = 50
LATEST_MISSES = 50
OPENING_CHARS = 240
AROUND_MATCH_CHARS = 120
SHOWN_CHARS = 100_000

MAX_FORM_BYTES = 1024
MAX_QUERY_CHARS = 2000
_MESSAGE = re.compile(r"([0-9]{1,9})-([0-9a-f]{32})")


@dataclass(frozen=True)
class Excerpt:
    before: str
    match: str
    after: str
    whole: str | None
    """None if the excerpt is all of it."""

    @classmethod
    def of(cls, text: str, pattern: re.Pattern[str] | None) -> "Excerpt":
        found = pattern.search(text) if pattern else None
        start, end = found.span() if found else (0, 0)
        first = max(0, start - AROUND_MATCH_CHARS)
        last = end + (AROUND_MATCH_CHARS if found else OPENING_CHARS)
        before, after = "…" * (first > 0) + text[first:start], text[end:last] + "…" * (last < len(text))
        whole = text[:SHOWN_CHARS] + "…" * (len(text) > SHOWN_CHARS) if first or last < len(text) else None
        return cls(before, text[start:end], after, whole)


@dataclass(frozen=True)
class Pair:
    message: Message
    sent: Excerpt
    seen: Excerpt | None
    """None if it is gone, or the same as what was sent."""
    name: Kept
    is_kept: bool


@dataclass(frozen=True)
class Inspection:
    preamble: Excerpt | None
    """The system prompt and the tools."""
    seen_preamble: Excerpt | None
    """None if it is the same."""
    pairs: Sequence[Pair]
    start: int
    total: int
    in_history: bool
    in_prompt: bool


def _render_run(
    caller: Caller,
    rows: Sequence[LedgerRow],
    steering: Steering,
    prompt: Prompt | None,
    query: str,
    start: int,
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
        wishes=wishes(steering),
        may_inspect=caller.tuning.inspect,
        inspection=prompt and _inspect(prompt, steering, pattern_for(query), start),
        page_size=PAGE_MESSAGES,
        query=query,
    )


def _inspect(prompt: Prompt, steering: Steering, pattern: re.Pattern[str] | None, start: int) -> Inspection:
    messages, items = list(messages_of(prompt)), prompt.transcript.items
    preamble, seen_preamble = _spelled(prompt.transcript.preamble), _spelled(prompt.preamble)
    in_history = in_prompt = in_preamble = False
    if pattern:
        in_preamble = pattern.search(preamble) is not None
        sent = {each.position for each in messages if pattern.search(text_of(each.sent))}
        seen = {each.position for each in messages if each.seen and pattern.search(text_of(each.seen))}
        in_history, in_prompt = in_preamble or bool(sent), bool(pattern.search(seen_preamble) or seen)
        messages = [each for each in messages if each.position in sent or each.position in seen]
    kept = {each.find(items): each for each in steering.kept}

    def paired(message: Message) -> Pair:
        sent, seen = text_of(message.sent), text_of(message.seen) if message.seen else None
        changed = Excerpt.of(seen, pattern) if seen is not None and seen != sent else None
        name = kept.get(message.position) or Kept(message.position, items[message.position].fingerprint.hex())
        return Pair(message, Excerpt.of(sent, pattern), changed, name, message.position in kept)

    pairs = [*map(paired, messages[start : start + PAGE_MESSAGES])]
    shows_preamble = in_preamble if pattern else bool(preamble) and not start
    excerpt = Excerpt.of(preamble, pattern) if shows_preamble else None
    differing = Excerpt.of(seen_preamble, pattern) if excerpt and seen_preamble != preamble else None
    return Inspection(excerpt, differing, pairs, start, len(messages), in_history, in_prompt)


def _spelled(preamble: Preamble) -> str:
    return "\n".join([*preamble.texts, *_strings_in([tool.declared for tool in preamble.tools])])


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(part)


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
        rows, steering = await rows_of(caller, run), await runs.steering(caller.workspace, run)
        prompt = runs.prompts.get(caller.workspace, run) if caller.tuning.inspect else None
        return html(await asyncio.to_thread(_render_run, caller, rows, steering, prompt, q, max(0, start)))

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
