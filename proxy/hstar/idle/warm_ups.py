"""Compact in the pause before the turn that would have had to, and prefill the result."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic

from hstar.background.learner import Learner
from hstar.background.tasks import Tasks
from hstar.compaction.plan import Plan
from hstar.compactor.compactor import Change
from hstar.compactor.routed import Compactors, RoutedRequest
from hstar.conversation.cell import StateCell
from hstar.conversation.counts import believed
from hstar.conversation.decide import Assessment, Decision, due_soon, usable_draft
from hstar.conversation.forwarding import forwarded
from hstar.conversation.prefix_cache import guess_cache
from hstar.conversation.prompt import Prompt
from hstar.errors import UpstreamError
from hstar.idle.scheduler import Job, JobKind, Schedulers, WarmUp, Work
from hstar.learning.evidence import Observation
from hstar.learning.samples import samples_of
from hstar.telemetry.events import Publish
from hstar.telemetry.metrics import Metrics
from hstar.upstream.dispatch import ask


@dataclass(frozen=True)
class WarmUps:
    schedulers: Schedulers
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

    def consider(self, routed: RoutedRequest, prompt: Prompt) -> bool:
        """After a reply to this prompt, start a warm-up if the next turn is likely to need a compaction."""
        if not self._is_safe(routed):
            return False
        assessment = self.compactors.of(routed).assess(prompt)
        if decision := self.due(routed, assessment):
            work = partial(self.compact, routed, decision, assessment)
            self.schedulers.of(routed.route.server).submit(self.job(JobKind.COMPACT, routed, prompt, work))
        return decision is not None

    def due(self, routed: RoutedRequest, assessment: Assessment) -> Decision | None:
        state = routed.cell.state
        return (
            due_soon(assessment, state, state.last.output_tokens)
            if state.last and self._is_safe(routed)
            else None
        )

    def job(self, kind: JobKind, routed: RoutedRequest, prompt: Prompt, work: Work, delay: float = 0) -> Job:
        return Job(kind, routed.cell, prompt, partial(self._timed, work) if kind.uses_model else work, delay)

    def may_prefill(self, routed: RoutedRequest) -> bool:
        """Before its speeds are learned, only a server of a known kind is trusted to have a cache."""
        route, tuning, cell = routed.route, routed.tuning, routed.cell
        if not tuning.prewarm or tuning.shadow or cell.state.refuses_plans:
            return False
        if not self.schedulers.of(route.server).belongs_to(cell):
            return False
        profile = self.learner.profile(route.identity)
        likely = route.backend.self_hosted and profile.evidence.cache_works is not False
        has_cache = (
            profile.speeds.prefix_cache if profile.speeds else likely
        ) and route.info.prefix_cache is not False
        return has_cache and route.server.is_local and not route.info.remote

    def _is_safe(self, routed: RoutedRequest) -> bool:
        return self.may_prefill(routed) and self.learner.profile(routed.route.identity).speeds is not None

    async def _draft(self, routed: RoutedRequest, decision: Decision, prompt: Prompt) -> None:
        try:
            routed.cell.drafted(prompt, await self.compactors.of(routed).plan(decision, prompt))
        finally:
            del self._drafting[routed.cell]

    async def _drafted(self, cell: StateCell, assessment: Assessment) -> Plan | None:
        """A draft in hand will do. Otherwise one under way is nearer done than a new plan would be."""
        if plan := usable_draft(assessment, cell.state):
            return plan
        if drafting := self._drafting.get(cell):
            await asyncio.wait([drafting])
        return usable_draft(assessment, cell.state)

    async def _timed(self, work: Work) -> WarmUp | None:
        began, outcome = monotonic(), "failed"
        try:
            done = await work()
            outcome = "skipped" if done is None else "done" if done.tokens else "failed"
            return done
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            self.metrics.prewarm(outcome, monotonic() - began)

    async def compact(
        self,
        routed: RoutedRequest,
        decision: Decision,
        before: Assessment,
        plan: Plan | None = None,
        prefill: Work | None = None,
    ) -> WarmUp | None:
        """`prefill` has the server read something other than the compacted prompt itself."""
        drafted = plan or await self._drafted(routed.cell, before)
        change = await self.compactors.of(routed).carry_out(decision, before, drafted)
        if change is None:
            return None
        self.announce(routed, change)
        done = await (prefill() if prefill else self.prefill(routed, change.after))
        return done and replace(
            done,
            reason=change.reason,
            summary_seconds=change.summary_seconds,
            replaced=before.prompt.rendered,
        )

    def announce(self, routed: RoutedRequest, change: Change) -> None:
        self.publish(routed.workspace, routed.conversation_id, routed.route.info.model, change.event)

    async def prefill(self, routed: RoutedRequest, assessment: Assessment) -> WarmUp:
        began, tokens = monotonic(), None
        try:
            tokens = await self._have_read(routed, assessment.prompt) or assessment.tokens
        except UpstreamError:
            self.metrics.failure("prewarm")
        return WarmUp(began, monotonic(), tokens)

    async def _have_read(self, routed: RoutedRequest, prompt: Prompt) -> int | None:
        """The prompt's size, if the server tells it."""
        dialect, route, cell = routed.dialect, routed.route, routed.cell
        body = dialect.unstreamed(forwarded(dialect, routed.request, prompt, route.recipient()).body)
        response = await ask(route, dialect, dialect.with_output_cap(body, 1))
        seen = response.measured(lambda tokens: guess_cache(cell.state, prompt, tokens))
        seen = seen and believed(cell.state, prompt, seen)
        if seen is None:
            return None
        # With a single token to generate, the whole wait is the wait for the first.
        seen = replace(seen, first_token_wait=seen.total_wait, output_tokens=0)
        self.learner.observe(route.identity, Observation(samples_of(seen)))
        cell.warmed(prompt, seen)
        return seen.prompt_tokens
