"""Record: a turn's ledger row and log line. Success, failure and hang-up all end here."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic, time

from cachetools import LRUCache, cached

from hstar.adaptations import Adaptation
from hstar.clients.registry import complaint, name_in, remedy
from hstar.conversation.identity import MAX_RUNS, Kin
from hstar.conversation.misses import Reading, miss_of_turn
from hstar.conversation.prompt import Prompt
from hstar.dialects.base import Dialect, Usage
from hstar.errors import RequestError
from hstar.learning.curves import Speeds
from hstar.pipeline.drafting import add_estimate
from hstar.pipeline.learn import Balance
from hstar.pipeline.repair import Repaired
from hstar.pipeline.turn import Attempt, Caller, History, Rewrite, Turn
from hstar.policy.budget import Budget
from hstar.preamble.sizes import sizes_of
from hstar.runs.contents import lost_and_regained, not_whole, stayed_and_went
from hstar.runs.crowding import Crowding, crowding_of
from hstar.runs.widening import keepings
from hstar.store.ledger import Ledger
from hstar.store.rows import LedgerRow
from hstar.store.runs import Runs
from hstar.telemetry.cost import price_turn
from hstar.telemetry.display import printable
from hstar.telemetry.events import Event
from hstar.telemetry.metrics import Metrics, contained
from hstar.upstream.dispatch import UpstreamResponse
from hstar.upstream.routing import Route

log = logging.getLogger("hstar.turns")

EVENT_CHARS = 300
"""An event may hold the name of a model, which the client chose."""


@dataclass(slots=True)
class Journal:
    """What each step returned, as far as the turn got. Only the story writes it."""

    caller: Caller
    dialect: Dialect
    clock_time: float = field(default_factory=time)
    arrived: float = field(default_factory=monotonic)
    events: list[Event] = field(default_factory=list)

    turn: Turn | None = None
    history: History | None = None
    budget: Budget | None = None
    route: Route | None = None
    attempt: Attempt | None = None
    adaptations: tuple[Adaptation, ...] = ()
    response: UpstreamResponse | None = None
    repaired: Repaired | None = None
    balance: Balance | None = None

    error: RequestError | None = None
    hung_up: bool = False

    @property
    def rewrite(self) -> Rewrite | None:
        return self.attempt.rewrite if self.attempt else None

    @property
    def outcome(self) -> str:
        if self.hung_up:
            return "hangup"
        if self.error:
            return self.error.outcome
        return "budget" if self.budget and self.budget.exhausted and not self.response else "ok"


def record(ledger: Ledger, runs: Runs, metrics: Metrics, journal: Journal, status: int | None) -> None:
    row = _row_of(journal, status)
    with contained(metrics, "pages"):
        _add_for_pages(row, runs, journal)
    if (rewrite := journal.rewrite) and rewrite.cost:
        with contained(metrics, "compaction"):
            _add_compaction(row, rewrite, journal.events)
    if rewrite and journal.balance and row.kin != Kin.SIDE_REQUEST:
        with contained(metrics, "misses"):
            _add_miss(row, journal.balance, rewrite.prewarm_wait)
            _add_preamble(row, journal.balance.reading, rewrite)
    ledger.add(row, _estimate_of_drafts(metrics, journal, row))
    metrics.turn(row)
    _log(journal, row)
    if row.client_compacted:
        log.warning("Run %s: %s %s", row.run, complaint(row.client_compacted), remedy(row.client_compacted))
    if row.run and (crowding := crowding_of(row.head_tokens, row.window)):
        _warn_once(row.run, crowding)
    if (history := journal.history) and journal.response and row.outcome == "ok":
        runs.resolver.replied(history.run, journal.response.reply)
    elif history:
        runs.resolver.abandon(history.run)


def _add_for_pages(row: LedgerRow, runs: Runs, journal: Journal) -> None:
    turn, history, rewrite, inspect = (
        journal.turn,
        journal.history,
        journal.rewrite,
        journal.caller.tuning.inspect,
    )
    if not (turn and history):
        return
    row.client, row.folder = name_in(turn.headers.get("user-agent", "")), runs.folder
    if not history.is_side_request:
        runs.prompts.label(row.workspace, history.run.id, history.transcript, inspect)
    if rewrite and (journal.response or journal.hung_up):
        row.messages = len(history.transcript.items)
        row.messages_removed, row.messages_shortened = (each or None for each in not_whole(rewrite.sent))
        sent, route = replace(rewrite.assessment, prompt=rewrite.sent), rewrite.routed.route
        row.steered, row.fullest = history.steering.changed, sent.fullest if rewrite.window else None
        for position, keeping in keepings(history.steering, sent).values() if history.steering.kept else ():
            row.messages_kept = row.messages_kept or {}
            row.messages_kept.setdefault(keeping.value, []).append(position)
        if not (history.is_side_request or route.stand_in):
            runs.forwardings.note(
                turn.caller.scope(route.info.model), history.run.id, sent.prompt, row.steered
            )
        if inspect:
            runs.prompts.hold(row.workspace, history.run.id, sent, len(turn.raw))


def _estimate_of_drafts(metrics: Metrics, journal: Journal, row: LedgerRow) -> Callable[[], None] | None:
    rewrite, response, balance = journal.rewrite, journal.response, journal.balance
    if not (rewrite and response and balance and response.route.backend.drafter) or row.draft_tokens:
        return None
    estimate = partial(add_estimate, row, journal.dialect, rewrite, response, balance.speeds)
    return contained(metrics, "drafting")(estimate)


@cached(LRUCache(MAX_RUNS), key=lambda run, crowding: (run, crowding.window))
def _warn_once(run: str, crowding: Crowding) -> None:
    log.warning("Run %s: %s", run, crowding)


def _row_of(journal: Journal, status: int | None) -> LedgerRow:
    row = LedgerRow(
        time=journal.clock_time,
        tenant=journal.caller.tenant,
        workspace=journal.caller.workspace,
        dialect=journal.dialect.name,
        outcome=journal.outcome,
        status=status,
        error=journal.error.code if journal.error else None,
        total_seconds=monotonic() - journal.arrived,
        fallbacks=sum(event.kind == "fallback" for event in journal.events),
        adaptations=[each.value for each in journal.adaptations] or None,
    )
    if turn := journal.turn:
        row.model_requested, row.action = turn.request.model, turn.plain_action
    if history := journal.history:
        row.conversation, row.task_type = history.run.name, history.task_type
        row.run, row.client_compacted = history.run.id, history.client_compacted
        row.kin, row.parent_run = history.kinship.kin.value, history.kinship.parent
        row.turn, row.prefix_changed = history.transcript.model_turns + 1, history.prefix_changed
    if budget := journal.budget:
        row.turn, row.turn_limit = budget.total + 1, budget.limit
    if route := journal.route:
        row.model_used, row.upstream = route.info.model, route.server.link.name
    if rewrite := journal.rewrite:
        _add_rewrite(row, rewrite)
    if row.kin == Kin.SIDE_REQUEST:  # no history will grow on top of it
        row.head_tokens = None
    if repaired := journal.repaired:
        row.repair, row.repair_attempts = repaired.result, repaired.attempts
    if balance := journal.balance:
        row.rebuild_seconds, row.estimated_seconds_saved = balance.rebuild_seconds, balance.seconds_saved
    if response := journal.response:
        _add_response(row, response, repaired.usage if repaired else response.reply.usage, journal.arrived)
        _add_drafts(row, response.reply.usage, balance.speeds if balance else None)
    if route:
        per_hour = route.server.link.upstream.price_per_hour
        row.cost, row.cache_saving = price_turn(row, route.config.price, per_hour)
    return row


def _add_rewrite(row: LedgerRow, rewrite: Rewrite) -> None:
    assessment = rewrite.assessment
    row.action, row.window, row.threshold = (
        rewrite.action,
        rewrite.window,
        assessment.targets.stated_threshold,
    )
    row.original_tokens = assessment.calibration.tokens(assessment.prompt.original_size)
    row.head_tokens = assessment.calibration.tokens(assessment.prompt.head_size)
    row.summary_seconds, row.prewarm_seconds = rewrite.summary_seconds, rewrite.prewarm_seconds


def _add_compaction(row: LedgerRow, rewrite: Rewrite, events: list[Event]) -> None:
    """One that was made in a pause, or in the shadow, raised no event on this turn."""
    prompt, scaled = rewrite.assessment.prompt, rewrite.assessment.calibration.scaled
    sizes_before = (event.details["tokens_before"] for event in events if event.kind == "compaction")
    row.compaction_reason, row.tokens_before = rewrite.reason, next(sizes_before, None)
    before = Prompt(prompt.transcript, rewrite.replaced and rewrite.replaced.carried_to(prompt.transcript))
    row.tokens_stayed, row.tokens_went, row.tokens_lost, row.tokens_regained = (
        {kind.value: scaled(size) for kind, size in sizes.items()}
        for sizes in (*stayed_and_went(prompt), *lost_and_regained(before, prompt))
    )
    row.instructions_dropped = prompt.plan.instructions_dropped if prompt.plan else None


def _add_miss(row: LedgerRow, balance: Balance, prewarm_wait: float) -> None:
    if balance.reading and (miss := miss_of_turn(balance.reading, balance.warm_up, prewarm_wait)):
        row.miss_cause, row.miss_at = miss.cause.value, miss.at
        row.miss_tokens, row.miss_seconds = miss.tokens, miss.seconds


def _add_preamble(row: LedgerRow, reading: Reading | None, rewrite: Rewrite) -> None:
    if reading is None or not (size := reading.prompt.preamble.size):
        return
    prompt, seen, before = reading.prompt, reading.seen, reading.before
    tokens = min(seen.prompt_tokens, rewrite.routed.cell.state.calibration.tokens(size))
    if speeds := reading.speeds:
        cached, depth, written = seen.likely_cached or 0, seen.prompt_tokens, seen.output_tokens
        without = speeds.seconds(max(0, cached - tokens), depth - tokens, written)
        row.preamble_seconds = max(0.0, speeds.seconds(cached, depth, written) - without)
    # After a compaction, a warm-up may have been the first to send the new tools.
    if rewrite.cost or not before.last or before.last.prompt.preamble.tools != prompt.preamble.tools:
        shown, full = sizes_of(prompt.preamble), sizes_of(prompt.full_preamble)
        row.preamble_tokens = {name: round(each * tokens / size) for name, each in shown.items()}
        shed = {name: round((full[name] - each) * tokens / size) for name, each in shown.items()}
        row.tokens_shed = {name: each for name, each in shed.items() if each} or None


def _add_response(row: LedgerRow, response: UpstreamResponse, usage: Usage, arrived: float) -> None:
    span, first_output = response.span, response.first_output
    row.input_tokens, row.output_tokens = usage.prompt_tokens, usage.output_tokens
    row.cache_read_tokens, row.cache_write_tokens = usage.cached_tokens, usage.cache_write_tokens
    row.prefill_seconds, row.decode_seconds = usage.prefill_seconds, usage.decode_seconds
    if first_output:
        row.first_token_seconds = first_output - arrived
        if not (response.held_back or span.queued):
            row.prefill_seconds = row.prefill_seconds or first_output - span.started
        if not response.held_back:
            row.decode_seconds = row.decode_seconds or span.ended - first_output
    elif usage.decode_seconds:
        row.first_token_seconds = max(0.0, span.ended - arrived - usage.decode_seconds)


def _add_drafts(row: LedgerRow, usage: Usage, speeds: Speeds | None) -> None:
    row.draft_tokens, row.accepted_tokens = usage.draft_tokens, usage.accepted_tokens
    if speeds and speeds.decode and usage.prompt_tokens and usage.output_tokens:
        row.plain_seconds = speeds.writing_seconds(usage.prompt_tokens, usage.output_tokens - 1)


def _log(journal: Journal, row: LedgerRow) -> None:
    level = logging.INFO if row.outcome in ("ok", "budget", "hangup") else logging.WARNING
    if not log.isEnabledFor(level):
        return
    saved = row.estimated_seconds_saved
    facts = {
        "conversation": row.conversation or None,
        "run": row.run,
        "model": repr(row.model_used[:100]) if row.model_used else None,
        "action": row.action,
        "adapted": ",".join(row.adaptations or ()) or None,
        "original": row.original_tokens,
        "in": row.input_tokens,
        "cached": row.cache_read_tokens,
        "miss": row.miss_cause,
        "out": row.output_tokens,
        "threshold": row.threshold,
        "seconds": f"{row.total_seconds:.2f}",
        "would_save" if journal.caller.tuning.shadow else "est_saved": f"{saved:.2f}" if saved else None,
        "error": row.error,
    }
    told = [f"{name}={value}" for name, value in facts.items() if value is not None]
    told += [f"{event.kind}({printable(event.spelled(', ')[:EVENT_CHARS])})" for event in journal.events]
    log.log(level, "%s %s %s", row.status or "-", row.outcome, " ".join(told))
