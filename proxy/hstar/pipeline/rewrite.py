"""Rewrite: fit a turn to a model, and amend it when the model's server refuses it."""

from dataclasses import dataclass, replace
from functools import partial

from hstar.background.learner import Learner
from hstar.compactor.compactor import Change
from hstar.compactor.routed import Compactors, RoutedRequest
from hstar.conversation.decide import after_overflow, decision_for
from hstar.conversation.prompt import Prompt
from hstar.conversation.savings import CompactionCost
from hstar.errors import CopiedMark, StreamGarbled, UpstreamError, complaint_in
from hstar.idle.scheduler import Schedulers, WarmUp
from hstar.idle.warm_ups import WarmUps
from hstar.pipeline.adapt import Adapter
from hstar.pipeline.refusals import (
    likely_need,
    with_reasoning,
    without_extras,
    without_rewrite,
)
from hstar.pipeline.turn import Action, Attempt, Emit, History, Rewrite, Turn
from hstar.pipeline.window import MAX_OVERFLOWS, fitting_cap, learn_from_overflow, overflow_in
from hstar.runs.steering import UNSTEERED, plan_basis
from hstar.store.forwarded import Forwardings
from hstar.telemetry.events import Event
from hstar.telemetry.metrics import Metrics, contained, report_fault
from hstar.upstream.routing import Route
from hstar.upstream.server import Need
from hstar.upstream.too_long import Overflow


@dataclass(frozen=True)
class Rewriter:
    compactors: Compactors
    learner: Learner
    adapter: Adapter
    schedulers: Schedulers
    warm_ups: WarmUps
    forwardings: Forwardings
    metrics: Metrics

    async def rewrite(
        self, turn: Turn, history: History | None, route: Route, earlier: Attempt | None, emit: Emit
    ) -> Attempt:
        """Apply the conversation's plan, or a new one if one is due. `earlier` is an attempt that failed."""
        scheduler, warm_up = self.schedulers.of(route.server), None
        if history is None:
            await scheduler.make_way()
            return Attempt(route)
        routed, transcript = self._routed(turn, history, route), history.transcript
        history.conversation.cells[route.info.model].arrived(route.server.link.name, turn.arrived)
        if history.is_side_request:
            await scheduler.step_aside()
        else:
            warm_up = await scheduler.make_way(
                routed.cell, Prompt(transcript), is_subagent=history.run.is_subagent
            )
        route = await self.adapter.informed(route, turn.dialect, turn.request, turn.tuning)
        routed = routed if route is routed.route else replace(routed, route=route)

        compactor, change, failed = self.compactors.of(routed), None, False
        try:
            assessment, change = await compactor.advance(transcript)
        except Exception as error:
            report_fault(self.metrics, "compaction", error)
            assessment, failed = compactor.current(transcript), True

        reused: Action = "shadow" if turn.tuning.shadow else "reuse"
        rewrite = Rewrite(routed, assessment, reused if assessment.prompt.plan else "pass")
        if earlier and earlier.rewrite:
            rewrite = _after_earlier(rewrite, earlier.rewrite)
        if warm_up:
            rewrite = _after_warm_up(rewrite, warm_up, turn.arrived)
        if change:
            rewrite = _after_change(rewrite, change, emit)
        if failed:
            rewrite = replace(rewrite, action="failed")
        self.warm_ups.draft_ahead(routed, assessment)
        return Attempt(route, rewrite, reminded=routed.cell.state.copied_mark_at == len(transcript.items))

    async def has_room(self, turn: Turn, history: History | None, route: Route) -> bool:
        """Whether the prompt fits under the plan that it has there. Nothing is compacted to find out."""
        if history is None or not turn.may_change:
            return True
        with contained(self.metrics, "compaction"):
            compactor = self.compactors.of(self._routed(turn, history, route))
            assessment = compactor.current(history.transcript)
            prompt = assessment.prompt
            if assessment.overflows(prompt.size) and compactor.plans:
                prompt = replace(prompt, rendered=(await compactor.plans.latest(prompt)).rendered)
                if prompt.plan is None and (had := await compactor.had(prompt)):
                    prompt = had.assessment.prompt
            return not assessment.overflows(prompt.size)
        return True

    async def amend(
        self, turn: Turn, attempt: Attempt, error: UpstreamError, emit: Emit
    ) -> tuple[Attempt, bool]:
        """The attempt as corrected by an error, and whether the same server may now accept it."""
        rewrite, amended = attempt.rewrite, None
        if rewrite is None:
            return attempt, False
        if overflow := overflow_in(error):
            return await self._make_room(turn, attempt, rewrite, overflow, emit)
        if isinstance(error, CopiedMark) and not attempt.reminded:
            emit(Event("retry", {"model": attempt.route.model, "status": error.status, "wait_seconds": 0}))
            amended = replace(attempt, reminded=True)
        elif isinstance(error, StreamGarbled):
            amended = without_extras(turn, attempt)
        elif (complaint := complaint_in(error)) is not None:
            amended = self._adapted(turn, attempt, complaint) or await self._back_out(
                turn, attempt, rewrite, complaint, emit
            )
        return amended or attempt, amended is not None

    def _adapted(self, turn: Turn, attempt: Attempt, complaint: bytes) -> Attempt | None:
        """With one more adaptation, if the complaint points to any that changes the request."""
        routes = self.adapter.after_refusal(attempt.route, turn.request, turn.tuning, complaint)
        attempts = map(attempt.by_way_of, routes)
        return next((each for each in attempts if each.fitted(turn).body != attempt.fitted(turn).body), None)

    async def _back_out(
        self, turn: Turn, attempt: Attempt, rewrite: Rewrite, complaint: bytes, emit: Emit
    ) -> Attempt | None:
        plan = rewrite.sent.plan
        if plan and (need := likely_need(turn, attempt, plan, complaint)):
            route = replace(attempt.route, needs=attempt.route.needs | {need})
            rewrite = replace(rewrite, routed=replace(rewrite.routed, route=route))
            if need is Need.REASONING:
                compactor = self.compactors.of(rewrite.routed)
                change = await compactor.carry_out(
                    decision_for("refusal", rewrite.assessment), rewrite.assessment, with_reasoning(plan)
                )
                if change is None or change.after.prompt.plan != change.plan:
                    return None
                rewrite = _after_change(rewrite, change, emit)
            return replace(attempt, route=route, rewrite=rewrite)
        if plain := without_extras(turn, attempt):
            return plain
        own = without_rewrite(rewrite) if turn.may_change and not attempt.backed_out else None
        return replace(attempt, rewrite=own, backed_out=True) if own else None

    async def _make_room(
        self, turn: Turn, attempt: Attempt, rewrite: Rewrite, overflow: Overflow, emit: Emit
    ) -> tuple[Attempt, bool]:
        overflows = attempt.overflows + 1
        if not turn.may_change or overflows > MAX_OVERFLOWS:
            return attempt, False
        learn_from_overflow(rewrite, overflow)
        compactor = self.compactors.of(rewrite.routed)
        rewrite = replace(rewrite, assessment=compactor.assess(rewrite.sent))
        cap = fitting_cap(turn, rewrite, strictness=overflows)
        if overflow.output_cap and cap not in (None, attempt.output_cap):
            return replace(
                attempt, rewrite=rewrite, output_cap=cap, overflows=overflows, backed_out=False
            ), True
        if not rewrite.cost and (narrowed := await compactor.narrowed(rewrite.assessment)):
            rewrite = replace(rewrite, assessment=narrowed, action="reuse")
        else:
            change = await compactor.carry_out(
                after_overflow(rewrite.assessment, overflows), rewrite.assessment
            )
            if change is None:
                return replace(attempt, rewrite=rewrite), False
            rewrite = _after_change(rewrite, change, emit)
        cap = fitting_cap(turn, rewrite, strictness=overflows)
        return replace(attempt, rewrite=rewrite, output_cap=cap, overflows=overflows, backed_out=False), True

    def _routed(self, turn: Turn, history: History, route: Route) -> RoutedRequest:
        caller, typical = turn.caller, self.learner.profile(route.identity).typical
        steering = history.steering
        basis = caller.unsteered_basis if steering is UNSTEERED else plan_basis(caller.tuning, steering)
        cell = history.conversation.cell_for(route.info.model, typical, basis).on_stand_in(route.stand_in)
        ancestor = history.kinship.parent if history.kinship.inherits else None
        return RoutedRequest(
            caller.workspace,
            history.run.name,
            caller.tuning,
            caller.rules,
            turn.dialect,
            turn.request,
            route,
            cell,
            steering,
            partial(
                self.forwardings.find,
                caller.scope(route.info.model),
                history.run.id,
                *filter(None, [ancestor]),
            ),
        )


def _after_earlier(rewrite: Rewrite, earlier: Rewrite) -> Rewrite:
    """Time spent stays on the turn's bill, but a compaction counts only where its plan is in force."""
    same_model = earlier.routed.route.model == rewrite.routed.route.model
    if (
        same_model
        and earlier.assessment.prompt.plan == rewrite.assessment.prompt.plan
        and earlier.action != "pass"
    ):
        rewrite = replace(
            rewrite,
            action=earlier.action,
            reason=earlier.reason,
            cost=earlier.cost,
            replaced=earlier.replaced,
        )
    return replace(rewrite, summary_seconds=earlier.summary_seconds, prewarm_seconds=earlier.prewarm_seconds)


def _after_warm_up(rewrite: Rewrite, warm_up: WarmUp, arrived: float) -> Rewrite:
    """Book the work done in the pause to the turn that it served."""
    wait = max(0.0, warm_up.ended - max(arrived, warm_up.began))
    rewrite = replace(rewrite, prewarm_seconds=warm_up.ended - warm_up.began, prewarm_wait=wait)
    if warm_up.reason is None:
        return rewrite
    making = max(0.0, warm_up.began - arrived)
    return replace(
        rewrite,
        action="compact",
        reason=warm_up.reason,
        replaced=warm_up.replaced,
        cost=CompactionCost(making, max(0.0, warm_up.ended - arrived) - making, warm_up.tokens),
        summary_seconds=warm_up.summary_seconds,
    )


def _after_change(rewrite: Rewrite, change: Change, emit: Emit) -> Rewrite:
    shadow = rewrite.routed.tuning.shadow
    if not shadow:
        emit(change.event)
    if not change.is_compaction:
        return replace(rewrite, assessment=change.after)
    cost = rewrite.cost or CompactionCost()
    return replace(
        rewrite,
        assessment=change.after,
        action="shadow" if shadow else "trim" if change.reason == "limits" else "compact",
        cost=CompactionCost(cost.making_seconds + change.seconds, cost.warming_seconds),
        reason=change.reason,
        replaced=rewrite.replaced if rewrite.cost else change.before.prompt.rendered,
        summary_seconds=change.summary_seconds or rewrite.summary_seconds,
    )
