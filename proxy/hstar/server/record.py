"""Record: learn from the turn, and account for it. Success, failure and hang-up all end here."""

import logging
from time import monotonic

from hstar.conversation.savings import seconds_saved
from hstar.learning.curves import Speeds
from hstar.learning.evidence import Observation
from hstar.learning.samples import Measurement, samples_of
from hstar.learning.threshold import rebuild_seconds
from hstar.server.dispatch import Answer
from hstar.server.prewarm import consider_prewarm
from hstar.server.services import Services
from hstar.server.turn import Attempt, Compaction, Turn
from hstar.telemetry.cost import price_turn

log = logging.getLogger("hstar.turns")

STATS_EVERY = 4
"""Turns. Side requests never get this far, and so do not shape the typical conversation."""
NEAR_WINDOW = 0.7
SUSPICIOUSLY_SHORT = 0.75


def record(services: Services, turn: Turn) -> None:
    row, attempt, answer = turn.row, turn.attempt, turn.answer
    row.status, row.total_seconds = turn.exchange.status, monotonic() - turn.arrived
    try:
        if attempt:
            _size_up(turn, attempt)
        if answer:
            _account(turn, answer)
        if attempt and answer:
            _learn(services, turn, attempt, answer)
            consider_prewarm(services, turn, attempt)
    except Exception as error:
        services.background.failed("learning", error)
    services.ledger.add(row)
    services.metrics.turn(row)
    _log(turn)


def _size_up(turn: Turn, attempt: Attempt) -> None:
    row, assessment = turn.row, attempt.assessment
    row.threshold = assessment.targets.stated_threshold
    row.window = None if assessment.context.is_unknown else assessment.context.window
    row.original_tokens = assessment.calibration.tokens(assessment.prompt.original_size)
    row.head_tokens = assessment.calibration.tokens(assessment.prompt.head_size)


def _account(turn: Turn, answer: Answer) -> None:
    row, usage, route = turn.row, turn.usage or answer.reply.usage, answer.route
    row.input_tokens, row.output_tokens = usage.prompt_tokens, usage.output_tokens
    row.cache_read_tokens, row.cache_write_tokens = usage.cached_tokens, usage.cache_write_tokens
    row.prefill_seconds, row.decode_seconds = usage.prefill_seconds, usage.decode_seconds
    if answer.first_output:
        row.first_token_seconds = answer.first_output - turn.arrived
        if not (answer.held_back or answer.visit.queued):
            row.prefill_seconds = row.prefill_seconds or answer.first_output - answer.visit.started
        if not answer.held_back:
            row.decode_seconds = row.decode_seconds or answer.visit.ended - answer.first_output
    elif usage.decode_seconds:
        row.first_token_seconds = max(0.0, answer.visit.ended - turn.arrived - usage.decode_seconds)
    row.cost, row.cache_saving = price_turn(
        row, route.config.price, route.server.link.upstream.price_per_hour
    )


def _learn(services: Services, turn: Turn, attempt: Attempt, answer: Answer) -> None:
    row, track, prompt = turn.row, attempt.track, attempt.sent
    track.idle_since = monotonic()
    seen = answer.measured(lambda tokens: track.guess_cache(prompt, tokens))
    if seen is None or turn.request.choices > 1 or _was_cut_by_server(attempt, seen):
        return

    identity = attempt.route.identity
    speeds, added = services.learner.profile(identity).speeds, track.added_tokens(prompt, seen.prompt_tokens)
    track.took_turn(prompt, seen)
    compaction = attempt.compaction
    if compaction and turn.may_change:
        row.rebuild_seconds = _rebuild_wait(compaction, seen, added)
        reached = compaction.warmed_to or seen.prompt_tokens
        track.rebuilt(prompt, reached, row.rebuild_seconds, compaction.making_seconds, speeds)
    if speeds:
        row.estimated_seconds_saved = _saving(turn, attempt, speeds, seen, added)
    stats = track.stats(prompt) if compaction or track.turns % STATS_EVERY == 0 else None
    services.learner.observe(identity, Observation(samples_of(seen), row.window, seen.cache_hit, stats))


def _was_cut_by_server(attempt: Attempt, seen: Measurement) -> bool:
    """Believing the count of a prompt that was cut would make the next one longer still."""
    assessment = attempt.assessment
    expected = assessment.calibration.tokens(attempt.sent.size)
    if not assessment.cuts_silently or expected < NEAR_WINDOW * assessment.context.window:
        return False
    return expected > assessment.context.window or (
        assessment.calibration.latest.tokens > 0 and seen.prompt_tokens < SUSPICIOUSLY_SHORT * expected
    )


def _rebuild_wait(compaction: Compaction, seen: Measurement, added: int) -> float | None:
    """B: the newest turn's share of the prefill was due anyway."""
    if compaction.warmed_to:
        return compaction.rebuild_seconds
    if not seen.seen_prefill:
        return None
    cached = seen.cached_tokens if seen.cached_tokens is not None else seen.guess.tokens if seen.guess else 0
    return compaction.rebuild_seconds + seen.seen_prefill * max(
        0.0, 1 - added / max(1, seen.prompt_tokens - cached)
    )


def _saving(turn: Turn, attempt: Attempt, speeds: Speeds, seen: Measurement, added: int) -> float:
    assessment, compaction, tokens = attempt.assessment, attempt.compaction, attempt.track.calibration.tokens
    if assessment.prompt.plan is None:
        return 0.0
    if turn.may_change:
        full, short = (
            min(tokens(assessment.prompt.original_size), assessment.context.usable),
            seen.prompt_tokens,
        )
    else:
        full, short = seen.prompt_tokens, tokens(assessment.prompt.size)
    lost = 0.0
    if compaction:
        rebuild = turn.row.rebuild_seconds
        if rebuild is None:
            rebuild = rebuild_seconds(speeds, tokens(assessment.prompt.head_size), max(0, short - added))
        lost = rebuild + compaction.making_seconds
    return seconds_saved(speeds, max(full, short), short, added, seen.output_tokens, lost)


def _log(turn: Turn) -> None:
    row = turn.row
    level = logging.INFO if row.outcome in ("ok", "budget", "hangup") else logging.WARNING
    if not log.isEnabledFor(level):
        return
    saved = row.estimated_seconds_saved
    facts = {
        "conversation": row.conversation or None,
        "model": repr(row.model_used[:100]) if row.model_used else None,
        "action": row.action,
        "original": row.original_tokens,
        "in": row.input_tokens,
        "cached": row.cache_read_tokens,
        "out": row.output_tokens,
        "threshold": row.threshold,
        "seconds": f"{row.total_seconds:.2f}",
        "would_save" if turn.tuning.shadow else "est_saved": f"{saved:.2f}" if saved else None,
        "error": turn.error,
    }
    told = [f"{name}={value}" for name, value in facts.items() if value is not None]
    told += [
        f"{event.kind}({', '.join(f'{k}={v}' for k, v in event.details.items())})" for event in turn.events
    ]
    log.log(level, "%s %s %s", row.status or "-", row.outcome, " ".join(told))
