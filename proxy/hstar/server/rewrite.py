"""Rewrite: apply the conversation's plan, and make a new one if one is due."""

import asyncio
from dataclasses import replace
from time import monotonic

from hstar.backends.info import Kind
from hstar.compaction.plan import Plan
from hstar.conversation.decide import Assessment, Decision, due_now
from hstar.conversation.prompt import Prompt
from hstar.conversation.track import Track
from hstar.jsonio import Json
from hstar.server.idle import WarmUp
from hstar.server.plans import Plans
from hstar.server.services import Services
from hstar.server.summarise import summarise
from hstar.server.turn import Attempt, Compaction, Turn
from hstar.server.upstreams import Route

_MARKERS = {"5m": {"type": "ephemeral"}, "1h": {"type": "ephemeral", "ttl": "1h"}}
LOOKUP_ABOVE_SIZE = 1000
"""A shorter history is looked up only when a compaction is due: at worst, it is cheap to prefill."""


async def rewrite(services: Services, turn: Turn, route: Route) -> Attempt | None:
    """None if the request is to pass untouched."""
    if turn.conversation is None:
        await services.idle.make_way(route.server)
        return None
    tracks, whole = turn.conversation.tracks, Prompt(turn.transcript)
    if route.info.model not in tracks:
        tracks[route.info.model] = Track(services.learner.profile(route.identity).typical)
    track = tracks[route.info.model]
    track.arrived(turn.arrived)
    warm_up = await services.idle.make_way(route.server, track, whole)

    prompt = Prompt(turn.transcript, track.rendered and track.rendered.carried_to(turn.transcript))
    attempt = Attempt(route, track, look(services, turn, route, track, prompt), whole)
    if warm_up:
        _credit(turn, attempt, warm_up)
    try:
        await _resume(services, turn, attempt)
        if decision := due_now(attempt.assessment, turn.caller.rules.limits):
            await compact(services, turn, attempt, decision)
    except Exception as error:
        services.background.failed("compaction", error)
        turn.row.action = "failed"
    return attempt


def prepared(turn: Turn, route: Route, attempt: Attempt | None) -> Json:
    """The body with this route's model, history and cache markers."""
    body = turn.request.body
    if route.model != turn.request.model:
        body = body | {"model": route.model}
    if attempt:
        body = attempt.sent.written_into(body, turn.dialect)
    marker = _MARKERS.get(route.server.link.upstream.cache_markers)
    return turn.dialect.with_cache_markers(body, marker) if marker and attempt and turn.may_change else body


def look(services: Services, turn: Turn, route: Route, track: Track, prompt: Prompt) -> Assessment:
    request = turn.request
    window = min(filter(None, (request.window, route.info.max_window))) if request.window else route.window
    room = track.room(window, request.output_cap)
    targets = track.targets(prompt, turn.tuning, room, services.learner.profile(route.identity).speeds)
    summary_tokens = turn.tuning.summary_tokens if turn.tuning.summarize and turn.may_change else 0
    return Assessment(
        prompt, track.calibration, room, targets, route.info.kind is Kind.OLLAMA, summary_tokens
    )


async def compact(
    services: Services, turn: Turn, attempt: Attempt, decision: Decision, drafted: Plan | None = None
) -> bool:
    """Whether the prompt changed."""
    began, before, tuning = monotonic(), attempt.assessment, turn.tuning
    plan = drafted or await asyncio.to_thread(decision.carry_out, before.prompt, turn.caller.rules.limits)
    if plan is None:
        return False
    if before.summary_tokens and plan.dropped and decision.reason in ("threshold", "prewarm"):
        plan = replace(plan, summary=await summarise(services, turn, attempt, plan))
    compacted = await _plans(services, turn, attempt).add(plan, turn.transcript)

    if decision.reason == "recall":
        _adopt(services, turn, attempt, compacted)
        if not tuning.shadow:
            services.emit(turn, "recall", tokens=attempt.assessment.tokens - before.tokens)
        return True
    attempt.track.compacting(before.prompt, tuning)
    _adopt(services, turn, attempt, compacted)
    attempt.compaction = attempt.compaction or Compaction()
    attempt.compaction.making_seconds += monotonic() - began
    attempt.compaction.warmed_to = None
    if decision.reason != "prewarm":
        turn.row.action = "shadow" if tuning.shadow else "trim" if decision.reason == "limits" else "compact"
    if not tuning.shadow:
        sizes = {"tokens_before": before.tokens, "tokens_after": attempt.assessment.tokens}
        losses = {"dropped": plan.dropped, "instructions_dropped": plan.instructions_dropped}
        services.emit(turn, "compaction", reason=decision.reason, **sizes, **losses)
    return True


async def _resume(services: Services, turn: Turn, attempt: Attempt) -> None:
    """Find the plan in force: in memory if it can be trusted, and otherwise in the store."""
    track, transcript, prompt = attempt.track, turn.transcript, attempt.assessment.prompt
    lost = not track.looked_up or (track.rendered is not None and prompt.rendered is None)
    unsure = (lost or services.settings.store_url) and transcript.size_from() > LOOKUP_ABOVE_SIZE
    if unsure or due_now(attempt.assessment, turn.caller.rules.limits):
        plans, track.looked_up = _plans(services, turn, attempt), True
        prompt = await plans.latest(prompt)
        if lost:
            prompt = await plans.reanchored(transcript, prompt.plan.reach if prompt.plan else 0) or prompt
    _adopt(services, turn, attempt, prompt)


def _adopt(services: Services, turn: Turn, attempt: Attempt, prompt: Prompt) -> None:
    attempt.track.rendered = prompt.rendered
    if prompt is not attempt.assessment.prompt:
        attempt.assessment = look(services, turn, attempt.route, attempt.track, prompt)
    if not turn.tuning.shadow:
        attempt.sent = prompt
    if prompt.plan and turn.row.action == "pass":
        turn.row.action = "shadow" if turn.tuning.shadow else "reuse"


def _credit(turn: Turn, attempt: Attempt, warm_up: WarmUp) -> None:
    """Book a compaction made in the pause to the turn that it served."""
    if warm_up.planned is None or warm_up.ended is None:
        return
    making = max(0.0, warm_up.planned - turn.arrived)
    attempt.compaction = Compaction(making, max(0.0, warm_up.ended - turn.arrived) - making, warm_up.tokens)
    turn.row.action, turn.row.summary_seconds = "compact", warm_up.summary_seconds
    turn.row.prewarm_seconds = warm_up.ended - warm_up.planned
    turn.exchange.note("compaction", "reason=prewarm")


def _plans(services: Services, turn: Turn, attempt: Attempt) -> Plans:
    # Plans made in the shadow must not come into force when the shadow is lifted.
    return Plans(services.storage, (turn.caller.workspace, attempt.route.info.model, turn.tuning.shadow))
