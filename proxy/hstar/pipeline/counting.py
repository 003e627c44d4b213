"""Requests to count tokens. A client that is told the size of its whole history compacts it by itself."""

from dataclasses import dataclass, replace
from http import HTTPStatus
from time import monotonic

import orjson

from hstar.adaptations import Adaptation, Support
from hstar.background.learner import Learner
from hstar.conversation.forwarding import forwarded
from hstar.conversation.identity import name_of
from hstar.conversation.prompt import Prompt
from hstar.conversation.trail import trail_of
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.forms import Form, suspects
from hstar.dialects.registry import CHAT, MESSAGES, RESPONSES
from hstar.dialects.shapes import expect
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.errors import is_complaint
from hstar.jsonio import loads
from hstar.learning.calibration import Calibration
from hstar.pipeline.adapt import Adapter
from hstar.pipeline.exchange import Exchange
from hstar.pipeline.failover import SESSION_HEADER
from hstar.pipeline.turn import Caller
from hstar.policy.pooling import is_wider
from hstar.preamble.lean import Lean
from hstar.runs.crowding import has_lean_tools
from hstar.runs.steering import UNSTEERED
from hstar.store.async_store import AsyncStore
from hstar.store.plans import Plans
from hstar.store.runs import Runs
from hstar.store.tool_use import ToolUses
from hstar.telemetry.metrics import Metrics
from hstar.upstream.link import body_of, relayed_headers
from hstar.upstream.routing import Route, Upstreams

COUNTING_ROUTES = {
    "/v1/messages/count_tokens": MESSAGES,
    "/v1/responses/input_tokens": RESPONSES,
    "/v1/chat/completions/input_tokens": CHAT,
}
_NO_SUCH_ROUTE = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


@dataclass(frozen=True)
class Counting:
    store: AsyncStore
    runs: Runs
    upstreams: Upstreams
    learner: Learner
    adapter: Adapter
    metrics: Metrics

    async def serve(self, exchange: Exchange, caller: Caller, model: str, raw: bytes) -> bool:
        """Count what a turn would forward, under the plan in force. False if the body can only be relayed."""
        dialect = COUNTING_ROUTES[exchange.scope["path"]]
        headers = caller.upstream_headers(exchange.headers) | {"content-type": "application/json"}
        try:
            request = dialect.read(expect(loads(raw), dict, "body"))
            if request.opaque:
                return False
            transcript = read_transcript(dialect, request, caller.rules.first_sight, Transcript(), 0)
        except ValueError:
            return False
        trail = trail_of(transcript)
        run = self.runs.resolver.continued(caller.workspace, transcript, trail, monotonic())
        steering = await self.runs.steering(caller.workspace, run.id) if run else UNSTEERED
        name = run.name if run else name_of(caller.workspace, trail)
        plans = Plans(self.store, caller.workspace, model, caller.tuning, steering)
        route, prompt = await self._as_routed(
            plans, request, transcript, headers, headers.get(SESSION_HEADER) or name
        )
        route = await self.adapter.informed(route, dialect, request, caller.tuning, ask=route.info.loaded)
        if run and steering.changed and prompt.plan is None:
            last = await self.runs.forwardings.find(caller.scope(route.info.model), run.id)
            prompt = Prompt(transcript, last.carried_to(transcript) if last else None)
        if has_lean_tools(caller.tuning, request.preamble, route.window_for(request)):
            use = await ToolUses(self.store, caller.workspace, request.chosen_tool).find(None, transcript)
            prompt = replace(prompt, lean=Lean(use.usual, tuple(caller.tuning.whole_tools)))
        try:
            body = forwarded(dialect, request, prompt, route.recipient()).body
            encoded, size = raw if body is request.body else orjson.dumps(body), prompt.size
        except orjson.JSONEncodeError:  # nested too deeply to write
            return False

        target = exchange.scope["path"] + exchange.query
        async with route.server.link.send("POST", target, headers, encoded) as response:
            status, said = response.status_code, await body_of(response)
        lacks_route = status in _NO_SUCH_ROUTE and route.info.known
        # A turn finds its way round such a refusal, but a count is not worth several tries.
        is_unfit = is_complaint(status, said) and any(suspects(request, said))
        if not ((lacks_route or is_unfit) and caller.tuning.allows(Adaptation.TOKEN_COUNT)):
            await exchange.start(status, relayed_headers(response))
            await exchange.write(said, last=True)
            return True
        if lacks_route:
            self.adapter.note(route, dialect, [Form.TOKEN_COUNT], Support.LACKING)
        self.adapter.estimated_for[name] = True
        self.metrics.adapted(caller.workspace, route.info.model, Adaptation.TOKEN_COUNT)
        await self._estimate(exchange, dialect, route, size)
        return True

    async def _as_routed(
        self, plans: Plans, request: Request, transcript: Transcript, headers: dict[str, str], session: str
    ) -> tuple[Route, Prompt]:
        """Where the turn would go, and its prompt there. A conversation may have moved to a wider server."""
        pool = await self.upstreams.pool_for(plans.model)
        first = await pool.any_that_works(session=session)
        others = (each for each in pool.ranked(session) if each is not first and not each.link.is_down)
        best: tuple[Route, Prompt] | None = None
        for server in (first, *others):
            route = await self.upstreams.route(
                plans.model, headers, load=False, session=session, server=server
            )
            window = route.window_for(request)
            if best and not is_wider(window, best[0].window_for(request)):
                continue
            there = replace(plans, model=route.info.model, stand_in=route.stand_in)
            best = route, await there.latest(Prompt(transcript))
            if window is None or self._tokens(route, best[1].size) <= window:
                break
        assert best is not None
        return best

    def _tokens(self, route: Route, size: int) -> int:
        return Calibration(self.learner.profile(route.identity).typical.token_scale).tokens(size)

    async def _estimate(self, exchange: Exchange, dialect: Dialect, route: Route, size: int) -> None:
        kind = {"object": "response.input_tokens"} if dialect is RESPONSES else {}
        exchange.note("adapted", Adaptation.TOKEN_COUNT)
        await exchange.respond(200, orjson.dumps(kind | {"input_tokens": self._tokens(route, size)}), {})
