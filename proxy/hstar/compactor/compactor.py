"""Carrying out the decisions on one conversation. A turn, a warm-up and a replay all go this way."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from time import monotonic

from hstar.compaction.plan import Plan
from hstar.compaction.render import forwarded_size
from hstar.conversation.assess import Conditions
from hstar.conversation.cell import StateCell
from hstar.conversation.decide import Assessment, Decision, Reason, Rules, due_now
from hstar.conversation.early import due_at_break
from hstar.conversation.prompt import Prompt, Rendered
from hstar.dialects.transcript import Transcript
from hstar.runs.steering import UNSTEERED, Steering
from hstar.runs.widening import Had, has_room, widened, with_kept
from hstar.store.forwarded import Forwarded
from hstar.store.plans import Plans
from hstar.store.tool_use import ToolUses
from hstar.telemetry.events import Event

LOOKUP_ABOVE_SIZE = 1000
"""A shorter history is looked up only when a compaction is due: at worst, it is cheap to prefill."""

_EARLY = ("pause", "cache_break")


@dataclass(frozen=True, slots=True)
class Change:
    """A new plan, now in force."""

    reason: Reason
    plan: Plan
    before: Assessment
    after: Assessment
    seconds: float
    summary_seconds: float | None

    @property
    def is_compaction(self) -> bool:
        return self.reason != "recall"

    @property
    def event(self) -> Event:
        before, after = self.before.tokens, self.after.tokens
        if not self.is_compaction:
            return Event("recall", {"tokens": after - before})
        sizes = {"tokens_before": before, "tokens_after": after}
        losses = {"dropped": self.plan.dropped, "instructions_dropped": self.plan.instructions_dropped}
        return Event("compaction", {"reason": self.reason, **sizes, **losses})


@dataclass(frozen=True, slots=True)
class Compactor:
    """Without `plans` nothing is stored, and without `summarise` no model is asked."""

    cell: StateCell
    conditions: Conditions
    rules: Rules
    plans: Plans | None = None
    summarise: Callable[[Assessment, Plan], Awaitable[str]] | None = None
    steering: Steering = UNSTEERED
    tool_uses: ToolUses | None = None
    last_forwarded: Callable[[], Awaitable[Forwarded | None]] | None = None

    async def advance(self, transcript: Transcript) -> tuple[Assessment, Change | None]:
        """Apply the plan in force to a new request, and make another if one is due."""
        if self.tool_uses and self.conditions.lean_tools and transcript.items:
            self.cell.uses_tools(await self.tool_uses.follow(self.cell.state.tool_use, transcript))
        assessment = self.current(transcript)
        if self.cell.state.refuses_plans and (own := assessment.unplanned()):
            return own, None
        decision = self._due(assessment)
        prompt = await self._looked_up(assessment.prompt, is_due=decision is not None)
        if prompt is not assessment.prompt:
            assessment = self.assess(prompt := _under_same_preamble(prompt, assessment.prompt))
            decision = self._due(assessment)
        if prompt.plan is None and (had := await self.had(prompt)):
            assessment, decision = await self._steered(had)
        self.cell.adopt(assessment.prompt)
        change = await self.carry_out(decision, assessment) if decision else None
        return change.after if change else assessment, change

    def current(self, transcript: Transcript) -> Assessment:
        """The request under the plan that is in memory, if that still applies."""
        return self.assess(self.cell.read(transcript, self.conditions))

    def assess(self, prompt: Prompt) -> Assessment:
        return self.steering.applied_to(self.cell.assess(prompt, self.conditions))

    async def plan(self, decision: Decision, prompt: Prompt) -> Plan | None:
        """In a thread, so that other requests' streams keep flowing."""
        return await asyncio.to_thread(decision.carry_out, prompt, self.rules)

    async def carry_out(
        self, decision: Decision, before: Assessment, drafted: Plan | None = None
    ) -> Change | None:
        """Make the plan, store it and put it in force. None if there is nothing to change."""
        began, summary_seconds = monotonic(), None
        plan = drafted or await self.plan(decision, before.prompt)
        if plan is None:
            return None
        if self.steering.kept and decision.reason != "recall":
            plan = await asyncio.to_thread(with_kept, plan, before, self.steering, decision.sizes.ceiling)
        wants_summary = (
            before.summary_tokens and plan.dropped and decision.reason in ("threshold", "prewarm", *_EARLY)
        )
        if wants_summary and self.summarise:
            asked = monotonic()
            plan = replace(plan, summary=await self.summarise(before, plan))
            summary_seconds = monotonic() - asked
        prompt = await self._stored(plan, before.prompt)
        if decision.reason != "recall":
            self.cell.compacted(before.prompt, self.conditions, early=decision.reason in _EARLY)
        self.cell.adopt(prompt)
        after = self.assess(prompt)
        return Change(decision.reason, plan, before, after, monotonic() - began, summary_seconds)

    async def had(self, prompt: Prompt) -> Had | None:
        """None unless the run is steered, and its last prompt had a plan that applies to this request."""
        if not (self.steering.changed and self.plans and self.last_forwarded):
            return None
        if (last := await self.last_forwarded()) is None:  # an earlier release served it
            unsteered = replace(self.plans, steering=UNSTEERED)
            last = Forwarded((await unsteered.latest(Prompt(prompt.transcript))).plan)
        rendered = await asyncio.to_thread(last.carried_to, prompt.transcript) if last.plan else None
        if rendered is None:
            return None
        return Had(self.assess(replace(prompt, rendered=rendered)), rendered.plan, last.steered)

    async def narrowed(self, refused: Assessment) -> Assessment | None:
        """If what steering brought back was too much for the server, less of it, by the server's count."""
        had = await self.had(refused.prompt)
        if had is None or had.steered == self.steering.changed or self._is_due_anyway(had):
            return None
        wider, items = await asyncio.to_thread(widened, had, self.steering), refused.prompt.transcript.items
        if forwarded_size(wider, items) >= forwarded_size(refused.prompt.plan, items):
            return None
        generation = (refused.prompt.plan or had.plan).generation + 1
        self.cell.adopt(prompt := await self._stored(replace(wider, generation=generation), refused.prompt))
        return self.assess(prompt)

    async def _steered(self, had: Had) -> tuple[Assessment, Decision | None]:
        """Nothing that the model had is taken away, unless a compaction was due in any case."""
        before = had.assessment
        whole, decision = replace(before.prompt, rendered=None), due_now(before, self.rules)
        if self.steering.owes_restoring(had.steered) and has_room(before, whole.size):
            return self.assess(whole), None
        if self._is_due_anyway(had):
            return before, decision
        wider = await asyncio.to_thread(widened, had, self.steering)
        return self.assess(await self._stored(wider, before.prompt)), decision

    def _is_due_anyway(self, had: Had) -> bool:
        decision = due_now(had.assessment, self.rules)
        return decision is not None and decision.reason != "recall"

    async def _stored(self, plan: Plan, before: Prompt) -> Prompt:
        transcript = before.transcript
        prompt = (
            await self.plans.add(plan, transcript)
            if self.plans
            else Prompt(transcript, Rendered.of(plan, transcript))
        )
        return _under_same_preamble(prompt, before)

    def _due(self, assessment: Assessment) -> Decision | None:
        decision = due_now(assessment, self.rules)
        if decision and decision.reason != "recall":
            return decision
        # In the shadow the server has the client's prompt, which a compacted one never extends.
        last = None if self.conditions.tuning.shadow else self.cell.state.last
        return due_at_break(assessment, self.conditions.speeds, last) or decision

    async def _looked_up(self, prompt: Prompt, is_due: bool) -> Prompt:
        """The prompt under the store's plan, where the one in memory cannot be trusted."""
        state, plans, transcript = self.cell.state, self.plans, prompt.transcript
        if plans is None:
            return prompt
        lost = not state.looked_up or (self.cell.plan is not None and prompt.plan is None)
        unsure = (lost or plans.shared) and transcript.size_from() > LOOKUP_ABOVE_SIZE
        if not (unsure or is_due):
            return prompt
        self.cell.looked_up()
        prompt = await plans.latest(prompt)
        if lost:
            return await plans.reanchored(transcript, prompt.plan.reach if prompt.plan else 0) or prompt
        return prompt


def _under_same_preamble(planned: Prompt, before: Prompt) -> Prompt:
    """A plan that drops other messages breaks the cache anyway, so the preamble catches up."""
    held, gaps = before.held, [each.plan and each.plan.gaps for each in (planned, before)]
    only_adds = planned.plan and before.plan and gaps[0] == gaps[1]
    return replace(planned, held=held if only_adds or held is None else held.caught_up(), lean=before.lean)
