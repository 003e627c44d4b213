"""Backing out, a step at a time, of a request that was refused when the client's own might not be.

A step becomes a lesson only once the server has accepted it, since the fault may be the client's.
"""

import logging
import re
from dataclasses import replace

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Plan
from hstar.pipeline.turn import Attempt, Rewrite, Turn
from hstar.upstream.server import Need

log = logging.getLogger(__name__)

_OF_REASONING = re.compile(rb"reasoning|thinking", re.IGNORECASE)
_OF_BINDING = re.compile(rb"signature|prefix|binding|bound", re.IGNORECASE)


def likely_need(turn: Turn, attempt: Attempt, plan: Plan, complaint: bytes) -> Need | None:
    """What the complaint suggests that the plan lacks, of the things not tried yet."""
    if not _OF_REASONING.search(complaint):
        return None
    body, bound = turn.request.body, Need.UNBOUND_THINKING not in attempt.route.needs
    if bound and _OF_BINDING.search(complaint) and turn.dialect.unbound(body) is not body:
        return Need.UNBOUND_THINKING
    return Need.REASONING if plan.unreasoned else None


def with_reasoning(plan: Plan) -> Plan:
    """The plan's successor, which takes no reasoning from the turns that stay."""
    notice = tuple(
        p for p in plan.notice if not (isinstance(p, Mark) and p.phrase is Phrase.REASONING_REMOVED)
    )
    return replace(plan, generation=plan.generation + 1, unreasoned=(), notice=notice)


def without_extras(turn: Turn, attempt: Attempt) -> Attempt | None:
    plain = replace(attempt, plain=True)
    return plain if plain.fitted(turn).body != attempt.fitted(turn).body else None


def without_rewrite(rewrite: Rewrite) -> Rewrite | None:
    """None if the history was not changed, or the client's own history would not fit."""
    sent = rewrite.sent
    own = (
        rewrite.assessment.unplanned()
        if sent.plan or sent.transcript.shaped or sent.changes_preamble
        else None
    )
    return Rewrite(rewrite.routed, own, "failed") if own else None


def remember_what_worked(turn: Turn, attempt: Attempt, rewrite: Rewrite) -> None:
    route = attempt.route
    if attempt.backed_out:
        log.warning(
            "%r refused a compacted history. The client's own goes for as long as it fits.", route.model
        )
        rewrite.routed.cell.refused_plans()
        return
    if attempt.plain:
        route.server.timing.note_refusal(route.backend, turn.dialect)
    if route.needs:
        route.server.needs[route.model] = route.needs
