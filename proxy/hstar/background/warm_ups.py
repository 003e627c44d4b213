"""Compact in the pause before the turn that would have had to, and prefill the result."""

import asyncio
from dataclasses import dataclass, field, replace
from time import monotonic

from hstar.background.idle import IdleWork, WarmUp
from hstar.background.learner import Learner
from hstar.background.routed import Compactors, RoutedRequest
from hstar.background.tasks import Tasks
from hstar.compaction.plan import Plan
from hstar.conversation.counts import believed
from hstar.conversation.decide import Assessment, Decision, due_soon, usable_draft
from hstar.conversation.forwarding import forwarded
from hstar.conversation.memory import StateCell
from hstar.conversation.prefix_cache import guess_cache
from hstar.conversation.prompt import Prompt
from hstar.errors import UpstreamError
from hstar.learning.evidence import Observation
from hstar.learning.samples import samples_of
from hstar.telemetry.events import Publish
from hstar.telemetry.metrics import Metrics
from hstar.upstream.dispatch import ask


@dataclass(frozen=True)
class WarmUps:
    idle: IdleWork
    compactors: Compactors
    learner: Learner
    tasks: Tasks
    metrics: Metrics
    publish: Publish
    _drafting: dict[StateCell, asyncio.Task[None]] = field(default_factory=dict, init=False)

    def draft_ahead(self, routed: RoutedRequest, assessment: Assessment) -> None:
        """If a warm-up may follow this turn, make its plan while the model generates, not in the pause."""
        cell = routed.cell
        if cell in self._drafting or not self._is_safe(routed):
            return
        # The reply's length is not known yet, and a draft that goes unused costs no waiting.
        if decision := due_soon(assessment, cell.state, reply_tokens=assessment.leeway):
            self._drafting[cell] = self.tasks.spawn(
                "prewarm", self._draft(routed, decision, assessment.prompt)
            )

    def consider(self, routed: RoutedRequest, prompt: Prompt) -> None:
        """After a reply to this prompt, start a warm-up if the next turn is likely to need a compaction."""
        cell, last = routed.cell, routed.cell.state.last
        if last is None or not self._is_safe(routed):
            return
        assessment = self.compactors.of(routed).assess(prompt)
        if decision := due_soon(assessment, cell.state, last.output_tokens):
            task = self.tasks.spawn("prewarm", self._warm(routed, decision, assessment))
            self.idle.begin(routed.route.server, cell, prompt, task)

    def _is_safe(self, routed: RoutedRequest) -> bool:
        route, tuning = routed.route, routed.tuning
        if not tuning.prewarm or tuning.shadow or not self.idle.is_free_for(route.server, routed.cell):
            return False
        if routed.cell.state.refuses_plans:
            return False
        speeds = self.learner.profile(route.identity).speeds
        cache_works = speeds is not None and speeds.prefix_cache and route.info.prefix_cache is not False
        return cache_works and route.server.is_local and not route.info.remote

    async def _draft(self, routed: RoutedRequest, decision: Decision, prompt: Prompt) -> None:
        try:
            plan = await self.compactors.of(routed).plan(decision, prompt)
            routed.cell.state = replace(routed.cell.state, draft=(prompt, plan) if plan else None)
        finally:
            del self._drafting[routed.cell]

    async def _drafted(self, cell: StateCell, assessment: Assessment) -> Plan | None:
        """A draft in hand will do. Otherwise one under way is nearer done than a new plan would be."""
        if plan := usable_draft(assessment, cell.state):
            return plan
        if drafting := self._drafting.get(cell):
            await asyncio.wait([drafting])
        return usable_draft(assessment, cell.state)

    async def _warm(self, routed: RoutedRequest, decision: Decision, before: Assessment) -> WarmUp | None:
        began, outcome = monotonic(), "failed"
        try:
            drafted = await self._drafted(routed.cell, before)
            change = await self.compactors.of(routed).carry_out(decision, before, drafted)
            if change is None:
                outcome = "skipped"
                return None
            self.publish(routed.workspace, routed.conversation_id, routed.route.info.model, change.event)
            planned, tokens = monotonic(), None
            try:
                tokens, outcome = await self._prefill(routed, change.after), "done"
            except UpstreamError:
                self.metrics.failure("prewarm")
            return WarmUp(planned, monotonic(), tokens, change.summary_seconds)
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self.metrics.prewarm(outcome, monotonic() - began)

    async def _prefill(self, routed: RoutedRequest, compacted: Assessment) -> int:
        dialect, route, cell, prompt = routed.dialect, routed.route, routed.cell, compacted.prompt
        body = dialect.unstreamed(forwarded(dialect, routed.request, prompt, route.recipient()).body)
        response = await ask(route, dialect, dialect.with_output_cap(body, 1))
        seen = response.measured(lambda tokens: guess_cache(cell.state, prompt, tokens))
        seen = seen and believed(cell.state, prompt, seen)
        if seen is None:
            return compacted.tokens
        # With a single token to generate, the whole wait is the wait for the first.
        seen = replace(seen, first_token_wait=seen.total_wait, output_tokens=0)
        self.learner.observe(route.identity, Observation(samples_of(seen)))
        cell.state = cell.state.served(prompt, seen)
        return seen.prompt_tokens
