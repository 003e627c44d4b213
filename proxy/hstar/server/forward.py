"""Forward: get a model's answer, through overflows, retries and fallbacks."""

import asyncio
from functools import partial
from time import time

import orjson

from hstar.backends.errors import read_overflow
from hstar.backends.info import Kind
from hstar.conversation.decide import after_overflow
from hstar.dialects.registry import CHAT
from hstar.policy.fallback import Retry, Switch, asked_wait, next_step
from hstar.server.dispatch import Answer, dispatch
from hstar.server.errors import UpstreamError, UpstreamRefusal
from hstar.server.overflow import believe, fitting_cap, refuse_silent_cut
from hstar.server.prewarm import draft_ahead
from hstar.server.relay import Relay
from hstar.server.rewrite import compact, prepared, rewrite
from hstar.server.services import Services
from hstar.server.turn import Attempt, Turn
from hstar.server.upstreams import Route

MAX_OVERFLOWS = 4


async def forward(services: Services, turn: Turn, relay: Relay) -> Answer:
    settings = services.settings
    # Loading a model with its default window would undo the one that the request sets.
    route_to = partial(services.upstreams.route, headers=turn.headers, load=turn.request.window is None)
    route = first = await route_to(turn.model)
    tried, retries = {turn.model}, 0
    while True:
        try:
            return await _on_one_model(services, turn, route, relay)
        except UpstreamError as error:
            if relay.begun or turn.bypass:
                raise
            backoff = settings.retry_backoff * 2**retries if retries < settings.retries else None
            wait = asked_wait(error.headers.get("retry-after"), time())
            alternatives = filter(None, (route.config.cheaper, route.config.stronger))
            barred = tried | {model for model in alternatives if not turn.caller.allows(model)}
            match next_step(error.status, wait, route.config, backoff, barred):
                case Retry(seconds):
                    services.emit(turn, "retry", model=route.model, status=error.status, wait_seconds=seconds)
                    retries += 1
                    await asyncio.sleep(seconds)
                    route = await route_to(route.model, first=first)
                case Switch(model, reason):
                    moved = {"from_model": route.model, "to_model": model, "reason": reason}
                    services.emit(turn, "fallback", **moved, status=error.status)
                    tried, retries = tried | {model}, 0
                    turn.row.fallbacks += 1
                    route = await route_to(model, first=first)
                case None:
                    raise


async def _on_one_model(services: Services, turn: Turn, route: Route, relay: Relay) -> Answer:
    turn.row.model_used, turn.row.upstream = route.info.model, route.server.link.name
    earlier = turn.attempt
    if earlier and earlier.route.model != route.model:
        earlier, turn.row.action = None, "pass"
    attempt = turn.attempt = await rewrite(services, turn, route)
    if attempt:
        attempt.compaction = attempt.compaction or (earlier.compaction if earlier else None)
        draft_ahead(services, turn, attempt)
    cap = fitting_cap(turn, attempt) if attempt and route.info.kind is Kind.VLLM else None
    overflows = 0
    while True:
        refuse_silent_cut(turn, attempt)
        relay.describe(route, attempt)
        try:
            return await _send(turn, route, attempt, cap, relay)
        except UpstreamRefusal as refusal:
            overflow, overflows = read_overflow(refusal.status, refusal.body), overflows + 1
            if not (overflow and attempt and turn.may_change) or relay.begun or overflows > MAX_OVERFLOWS:
                raise
            believe(services, turn, attempt, overflow)
            lower = fitting_cap(turn, attempt, strictness=overflows)
            cap_will_do = overflow.output_cap and lower is not None and lower != cap
            if not (
                cap_will_do
                or await compact(services, turn, attempt, after_overflow(attempt.assessment, overflows))
            ):
                raise
            cap = fitting_cap(turn, attempt, strictness=overflows)


async def _send(turn: Turn, route: Route, attempt: Attempt | None, cap: int | None, relay: Relay) -> Answer:
    dialect, server, query = turn.dialect, route.server, turn.exchange.query
    body = prepared(turn, route, attempt)
    if cap:
        body = dialect.with_output_cap(body, cap)
    listener = relay if relay.is_live else None
    if attempt is None:
        untouched = body is turn.request.body
        return await dispatch(route, dialect, turn.raw if untouched else orjson.dumps(body), query, listener)

    times_itself = route.info.kind is Kind.LLAMACPP and dialect is CHAT and dialect.name not in server.untimed
    timeable = body if times_itself or dialect.name in server.fussy else dialect.timeable(body)
    try:
        answer = await dispatch(route, dialect, orjson.dumps(timeable), query, listener)
    except UpstreamRefusal as refusal:
        if (
            timeable is body
            or relay.begun
            or refusal.status not in (400, 422)
            or b"stream" not in refusal.body
        ):
            raise
        answer = await dispatch(route, dialect, orjson.dumps(body), query, listener)
        if route.info.kind is not Kind.VLLM:  # which streams, except with a field such as prompt_logprobs
            server.fussy.add(dialect.name)
    if times_itself and not (answer.reply.usage.prefill_seconds and answer.reply.usage.prompt_tokens):
        server.untimed.add(dialect.name)
    return answer
