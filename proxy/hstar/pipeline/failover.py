"""Failover: where a turn goes first, and where it goes next when that fails.

Within a pool, a turn goes to the first server in its session's order that is up. If its prompt overflows
there and another server has a wider window, it goes to that one instead of being cut.
"""

import asyncio
from collections.abc import Awaitable, Callable
from time import time
from typing import TypeVar

from hstar.dialects.registry import RESPONSES
from hstar.errors import CopiedMark, Frozen, TooLong, UpstreamError
from hstar.pipeline.relay import Relay
from hstar.pipeline.turn import Attempt, Emit, History, Turn
from hstar.pipeline.window import learn_from_overflow, overflow_in
from hstar.policy.fallback import Retry, Switch, asked_wait, next_step
from hstar.policy.pooling import Failure, Fault, fault_in, is_wider, may_hold, most_telling
from hstar.settings import Model, Settings
from hstar.telemetry.events import Event
from hstar.upstream.pool import Pool
from hstar.upstream.routing import Route, Upstreams
from hstar.upstream.server import Server

T = TypeVar("T")

SESSION_HEADER = "x-session-id"
ROUTER_HEADERS = (SESSION_HEADER, "x-smg-routing-key")
"""By which routers keep a session on one server. Left to go by the prefix, they lose it at a compaction."""


class Failover:
    """The routes of one turn."""

    def __init__(
        self,
        settings: Settings,
        upstreams: Upstreams,
        turn: Turn,
        relay: Relay,
        has_room: Callable[[Route], Awaitable[bool]],
        emit: Emit,
    ) -> None:
        self._settings, self._upstreams, self._turn, self._relay = settings, upstreams, turn, relay
        self._has_room, self._emit = has_room, emit
        self._headers, self._session = turn.headers, ""
        self._stored = RESPONSES.goes_on_from(turn.request.body) if turn.dialect is RESPONSES else ""
        self._first: Route | None = None
        self._tried: set[str] = set()

    async def first_route(self, history: History | None) -> Route:
        turn = self._turn
        self._session = turn.headers.get(SESSION_HEADER) or (history.run.name if history else "")
        if self._session and turn.may_change:
            self._headers = dict.fromkeys(ROUTER_HEADERS, self._session) | turn.headers
        self._first = await self._begin_with(turn.model)
        return self._first

    async def unless_frozen(self, server: Server, work: Awaitable[T]) -> T:
        """Raises Frozen if the server freezes during the work, and the turn has anywhere else to go."""
        if len(self._pool.servers) == 1:
            return await work
        deadline = asyncio.timeout(None)
        watch = asyncio.create_task(self._watch(server, deadline))
        try:
            async with deadline:
                return await work
        except TimeoutError:
            if not deadline.expired():
                raise
            self._left.add(server)
            self._forgive(lambda other, failure: failure.fault.may_pass and not other.link.is_down)
            message = f"The upstream at {server.link.url} has stopped answering."
            raise Frozen(504, "upstream_timeout", message) from None
        finally:
            watch.cancel()

    async def wider_than(self, attempt: Attempt, error: UpstreamError) -> Route | None:
        """After an overflow, a server on which the history need not be cut."""
        overflow, server = overflow_in(error), attempt.route.server
        if not (overflow and attempt.rewrite and self._turn.may_change) or overflow.output_cap:
            return None
        if len(self._pool.servers) == 1 or server in self._overflowed:
            return None
        self._overflowed.add(server)
        learn_from_overflow(attempt.rewrite, overflow)
        route = await self._best_route()
        if route is None or route.server is server:
            return None
        self._note_retry(error, 0)
        return route

    async def route_after(self, failed: Route, error: UpstreamError) -> Route:
        """Another server, the same after a wait, or another model. Raises the error if nothing is left."""
        fault, other = self._note_failure(failed, error), None
        if fault:
            other = await self._best_route()
            if other and not await self._is_worth_a_wait(other):
                self._note_retry(error, 0)
                return other
            error = most_telling(self._failures.values()).error
        match self._next_step(error):
            case Retry(seconds):
                self._note_retry(error, seconds)
                self._retries += 1
                await asyncio.sleep(seconds)
                self._forgive(lambda server, _: not (server in self._left and server.link.is_down))
                return await self._some_route()
            case Switch(model, reason):
                moved = {"from_model": self._model, "to_model": model}
                self._emit(Event("fallback", {**moved, "reason": reason, "status": error.status}))
                return await self._begin_with(model)
        if isinstance(error, Frozen):
            return await self._some_route()
        raise error

    async def _begin_with(self, model: str) -> Route:
        self._model = model
        self._pool: Pool = await self._upstreams.pool_for(model)
        self._tried.add(model)
        self._retries = 0
        self._failures: dict[Server, Failure] = {}
        self._overflowed: set[Server] = set()
        self._left: set[Server] = set()
        """As frozen. Each is left only once, since some servers answer nothing while they work."""
        return await self._some_route()

    async def _some_route(self) -> Route:
        """If nothing else is left, the turn waits for a server that seemed frozen."""
        while (route := await self._best_route()) is None:
            if not any(failure.fault is Fault.FROZEN for failure in self._failures.values()):
                raise most_telling(self._failures.values()).error
            self._forgive(lambda _, failure: failure.fault is Fault.FROZEN)
        return route

    async def _best_route(self) -> Route | None:
        """The first with room for the prompt as it stands, or else the widest."""
        best: Route | None = None
        for server in self._candidates():
            if server in self._failures:
                continue
            if best and (server.link.is_down or server.catalog.lacks(self._model)):
                break
            try:
                route = await self.unless_frozen(server, self._route_on(server))
            except Frozen as error:
                self._failures[server] = Failure(Fault.FROZEN, error, None)
                return await self._best_route()
            if len(self._pool.servers) == 1:
                return route
            window = self._window_of(route)
            if may_hold(window, self._failures.values()) and (
                best is None or is_wider(window, self._window_of(best))
            ):
                best = route
                if await self._has_room(route):
                    break
        return best

    def _candidates(self) -> list[Server]:
        ranked = self._pool.ranked(self._session, self._stored)
        return sorted(ranked, key=lambda server: server.catalog.lacks(self._model))

    async def _route_on(self, server: Server) -> Route:
        # Loading a model with its default window would undo the one that the request sets.
        load = self._turn.request.window is None
        return await self._upstreams.route(
            self._model, self._headers, self._first, load, session=self._session, server=server
        )

    def _window_of(self, route: Route) -> int | None:
        return route.window_for(self._turn.request)

    def _note_failure(self, route: Route, error: UpstreamError) -> Fault | None:
        """None if another server would do no better."""
        server, window = route.server, self._window_of(route)
        if isinstance(error, CopiedMark):
            return None
        fault = fault_in(error, bool(self._stored) and self._stored not in server.stored)
        if (overflow := overflow_in(error)) or isinstance(error, TooLong):
            fault, window = Fault.TOO_LONG, (overflow and overflow.window) or window
        elif fault is Fault.GONE and server.catalog.lacks(self._model):
            fault = Fault.LACKS
        elif fault is Fault.GONE and error.code == "upstream_timeout" and len(self._pool.servers) > 1:
            server.link.stalled = server.link.probe(route.headers), route.model
        if fault:
            self._failures[server] = Failure(fault, error, window)
        return fault

    def _forgive(self, deserves: Callable[[Server, Failure], bool]) -> None:
        self._failures = {
            server: each for server, each in self._failures.items() if not deserves(server, each)
        }

    async def _is_worth_a_wait(self, other: Route) -> bool:
        """Whether to wait for a busy server, rather than go to one that is down or would cut the history."""
        telling = most_telling(self._failures.values())
        if not isinstance(self._next_step(telling.error), Retry):
            return False
        is_narrower = is_wider(telling.window, self._window_of(other))
        return other.server.link.is_down or (is_narrower and not await self._has_room(other))

    def _next_step(self, error: UpstreamError) -> Retry | Switch | None:
        settings, model = self._settings, self._settings.models.get(self._model) or Model()
        # The shadow does only what it was told to: retrying by default would be a change.
        was_asked_for = model.cheaper or model.stronger or "retries" in settings.model_fields_set
        if self._turn.bypass or (self._turn.tuning.shadow and not was_asked_for):
            return None
        backoff = settings.retry_backoff * 2**self._retries if self._retries < settings.retries else None
        wait = asked_wait(error.headers.get("retry-after"), time())
        alternatives = filter(None, (model.cheaper, model.stronger))
        barred = self._tried | {name for name in alternatives if not self._turn.caller.allows(name)}
        return next_step(error.status, wait, model, backoff, barred)

    def _note_retry(self, error: UpstreamError, wait: float) -> None:
        self._emit(Event("retry", {"model": self._model, "status": error.status, "wait_seconds": wait}))

    async def _watch(self, server: Server, deadline: asyncio.Timeout) -> None:
        """It goes on asking when the turn cannot leave, so that other turns keep away."""
        pool = self._pool
        await asyncio.sleep(0 if server.link.is_down else pool.patience)
        while not (await pool.is_frozen(server.link) and self._may_leave(server)):  # noqa: ASYNC110
            await asyncio.sleep(pool.patience)
        deadline.reschedule(0)

    def _may_leave(self, server: Server) -> bool:
        if self._relay.begun or server in self._left:
            return False
        return self._next_step(Frozen(504, "", "")) is not None or any(
            not other.link.is_down and (other not in self._failures or self._failures[other].fault.may_pass)
            for other in self._candidates()
        )
