"""Failover: where a turn goes first, and where it goes next when that fails."""

import asyncio
from time import time

from hstar.errors import CopiedMark, UpstreamError, UpstreamRefusal
from hstar.pipeline.turn import Emit, History, Turn
from hstar.policy.fallback import OVERLOADED, Retry, Switch, asked_wait, next_step
from hstar.settings import Settings
from hstar.telemetry.events import Event
from hstar.upstream.routing import Route, Upstreams
from hstar.upstream.server import Server

SESSION_HEADER = "x-session-id"
ROUTER_HEADERS = (SESSION_HEADER, "x-smg-routing-key")
"""By which routers keep a session on one server. Left to go by the prefix, they lose it at a compaction."""


class Failover:
    """The routes of one turn."""

    def __init__(self, settings: Settings, upstreams: Upstreams, turn: Turn, emit: Emit) -> None:
        self._settings, self._upstreams, self._turn, self._emit = settings, upstreams, turn, emit
        self._first: Route | None = None
        self._tried, self._retries = {turn.model}, 0
        self._failed: dict[Server, UpstreamError] = {}
        self._headers, self._session = turn.headers, ""

    async def first_route(self, history: History | None) -> Route:
        turn = self._turn
        self._session = turn.headers.get(SESSION_HEADER) or (history.run.name if history else "")
        if self._session and turn.may_change:
            self._headers = dict.fromkeys(ROUTER_HEADERS, self._session) | turn.headers
        self._first = await self._route_to(self._turn.model)
        return self._first

    async def route_after(self, failed: Route, error: UpstreamError) -> Route:
        """Another server, the same after a wait, or another model. Raises the error if nothing is left."""
        # A 404 is for a model, or a stored response, that another server of the pool may have.
        if (error.status == 404 or error.status >= 500) and not isinstance(error, CopiedMark):
            self._failed[failed.server] = error
            if set((await self._upstreams.pool_for(failed.model)).servers) - self._failed.keys():
                self._emit(Event("retry", {"model": failed.model, "status": error.status, "wait_seconds": 0}))
                return await self._route_to(failed.model)
            error = max(self._failed.values(), key=_how_telling)
        settings, model = self._settings, failed.config
        # The shadow does only what it was told to: retrying by default would be a change.
        was_asked_for = model.cheaper or model.stronger or "retries" in settings.model_fields_set
        if self._turn.bypass or (self._turn.tuning.shadow and not was_asked_for):
            raise error
        self._failed.clear()
        backoff = settings.retry_backoff * 2**self._retries if self._retries < settings.retries else None
        wait = asked_wait(error.headers.get("retry-after"), time())
        alternatives = filter(None, (model.cheaper, model.stronger))
        barred = self._tried | {name for name in alternatives if not self._turn.caller.allows(name)}
        match next_step(error.status, wait, model, backoff, barred):
            case Retry(seconds):
                self._emit(
                    Event("retry", {"model": failed.model, "status": error.status, "wait_seconds": seconds})
                )
                self._retries += 1
                await asyncio.sleep(seconds)
                return await self._route_to(failed.model)
            case Switch(other, reason):
                moved = {"from_model": failed.model, "to_model": other}
                self._emit(Event("fallback", {**moved, "reason": reason, "status": error.status}))
                self._tried, self._retries = self._tried | {other}, 0
                return await self._route_to(other)
        raise error

    async def _route_to(self, model: str) -> Route:
        # Loading a model with its default window would undo the one that the request sets.
        load = self._turn.request.window is None
        return await self._upstreams.route(
            model, self._headers, self._first, load, session=self._session, failed=self._failed
        )


def _how_telling(error: UpstreamError) -> tuple[bool, bool, bool]:
    """A server that is only busy speaks for its pool, before one that lacks the model or is dead."""
    return error.status in OVERLOADED, isinstance(error, UpstreamRefusal), error.status != 404
