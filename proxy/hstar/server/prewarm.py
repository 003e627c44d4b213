"""Compact in the pause before the turn that would have had to, and prefill the result."""

import asyncio
from copy import copy
from dataclasses import replace
from time import monotonic

from hstar.compaction.plan import Plan
from hstar.conversation.decide import Decision, due_soon, usable_draft
from hstar.learning.evidence import Observation
from hstar.learning.samples import samples_of
from hstar.server.dispatch import ask
from hstar.server.errors import UpstreamError
from hstar.server.idle import WarmUp
from hstar.server.rewrite import compact, look, prepared
from hstar.server.services import Services
from hstar.server.turn import Attempt, Turn


def draft_ahead(services: Services, turn: Turn, attempt: Attempt) -> None:
    """If a warm-up may follow this turn, make its plan while the model generates, not in the pause."""
    track, prompt = attempt.track, attempt.sent

    async def draft(decision: Decision) -> None:
        try:
            plan = await asyncio.to_thread(decision.carry_out, prompt, turn.caller.rules.limits)
            track.draft = (prompt, plan) if plan else None
        finally:
            del services.idle.drafting[track]

    if track in services.idle.drafting or not _is_safe(services, turn, attempt):
        return
    # The reply's length is not known yet, and a draft that goes unused costs no waiting.
    if decision := due_soon(attempt.assessment, track, reply_tokens=attempt.assessment.leeway):
        services.idle.drafting[track] = services.background.spawn("prewarm", draft(decision))


def consider_prewarm(services: Services, turn: Turn, attempt: Attempt) -> None:
    route, track = attempt.route, attempt.track
    if track.last is None or not _is_safe(services, turn, attempt):
        return
    assessment = look(services, turn, route, track, attempt.sent)
    decision = due_soon(assessment, track, track.last.output_tokens)
    if decision is None:
        return
    # The turn is on the ledger already, and must stay as it was.
    ahead = copy(turn)
    ahead.row, ahead.events = replace(turn.row, summary_seconds=None), []
    warm_up = WarmUp(track, attempt.sent)
    work = _warm(services, ahead, Attempt(route, track, assessment, attempt.sent), decision, warm_up)
    warm_up.task = services.background.spawn("prewarm", work)
    services.idle.begin(route.server, warm_up)


def _is_safe(services: Services, turn: Turn, attempt: Attempt) -> bool:
    route = attempt.route
    if not (
        turn.tuning.prewarm and turn.may_change and services.idle.is_free_for(route.server, attempt.track)
    ):
        return False
    speeds = services.learner.profile(route.identity).speeds
    cache_works = speeds is not None and speeds.prefix_cache and route.info.prefix_cache is not False
    return cache_works and route.server.is_local and not route.info.remote


async def _drafted(services: Services, attempt: Attempt) -> Plan | None:
    """A draft in hand will do. Otherwise one under way is nearer done than a new plan would be."""
    if plan := usable_draft(attempt.assessment, attempt.track):
        return plan
    if drafting := services.idle.drafting.get(attempt.track):
        await asyncio.wait([drafting])
    return usable_draft(attempt.assessment, attempt.track)


async def _warm(
    services: Services, turn: Turn, attempt: Attempt, decision: Decision, warm_up: WarmUp
) -> None:
    outcome = "failed"
    try:
        if not await compact(services, turn, attempt, decision, await _drafted(services, attempt)):
            outcome = "skipped"
            return
        warm_up.planned, warm_up.summary_seconds = monotonic(), turn.row.summary_seconds
        warm_up.tokens = await _prefill(services, turn, attempt)
        outcome = "done"
    except UpstreamError:
        services.metrics.failure("prewarm")
    except asyncio.CancelledError:
        outcome = "cancelled"
        raise
    finally:
        warm_up.ended = monotonic()
        services.metrics.prewarm(outcome, warm_up.ended - warm_up.began)


async def _prefill(services: Services, turn: Turn, attempt: Attempt) -> int:
    dialect, route, track, prompt = turn.dialect, attempt.route, attempt.track, attempt.sent
    body = dialect.with_output_cap(dialect.unstreamed(prepared(turn, route, attempt)), 1)
    answer = await ask(route, dialect, body)
    seen = answer.measured(lambda tokens: track.guess_cache(prompt, tokens))
    if seen is None:
        return attempt.assessment.tokens
    # With a single token to generate, the whole wait is the wait for the first.
    seen = replace(seen, first_token_wait=seen.total_wait, output_tokens=0)
    services.learner.observe(route.identity, Observation(samples_of(seen)))
    track.served(prompt, seen)
    return seen.prompt_tokens
