"""The latest state of a conversation on one model, and everything that can happen to it.

A turn and the work in its pause share the cell. Only its own methods replace the state, and none of them
waits, so none can write back a state that has gone stale.
"""

from dataclasses import dataclass, field, replace

from hstar.compaction.plan import Plan
from hstar.conversation.assess import Conditions, assess
from hstar.conversation.decide import Assessment
from hstar.conversation.misses import Reading
from hstar.conversation.prefix_cache import added_tokens
from hstar.conversation.prompt import Prompt
from hstar.conversation.savings import CompactionCost
from hstar.conversation.state import ConversationState
from hstar.dialects.transcript import Transcript
from hstar.learning.curves import Speeds
from hstar.learning.samples import Measurement
from hstar.preamble.lean import Lean
from hstar.preamble.steady import Held, steadied, without_billing_line
from hstar.preamble.use import RunUse

LEAST_AT_STAKE = 1024
"""Tokens. Reading a shorter prompt again takes no time worth a note."""


@dataclass(eq=False, slots=True)
class StateCell:
    state: ConversationState
    basis: str = ""
    """What its plans are made under."""
    warm_up: Reading | None = None
    """The latest, until the next turn."""
    stand_ins: dict[str, "StateCell"] = field(default_factory=dict)
    """The conversation on each server of its pool that has stood in for its own."""

    @property
    def plan(self) -> Plan | None:
        """The one in force."""
        return self.state.rendered.plan if self.state.rendered else None

    def rebased(self, basis: str) -> "StateCell":
        """A new cell, out of reach of any work that is still going on under the old basis."""
        unplanned = replace(
            self.state, rendered=None, looked_up=False, draft=None, reached=0, held_targets=None
        )
        return StateCell(unplanned, basis)

    def forked(self) -> "StateCell":
        """One that goes on from here by itself. Its pauses are its own."""
        return StateCell(replace(self.state, idle_since=None, held_targets=None), self.basis)

    def on_stand_in(self, server: str) -> "StateCell":
        """It begins as this one stands, and then has plans of its own."""
        if server and server not in self.stand_ins:
            state = replace(self.state, looked_up=False, draft=None, guessed_window=None, held_targets=None)
            self.stand_ins[server] = StateCell(state, self.basis)
        return self.stand_ins[server] if server else self

    # A request comes

    def arrived(self, server: str, now: float) -> None:
        for cell in (self, *self.stand_ins.values()):
            cell.state = cell.state.on(server).arrived(now)

    def read(self, transcript: Transcript, conditions: Conditions) -> Prompt:
        """The request as the template shows it, under the plan in memory if that still applies."""
        self.state, transcript = self.state.reading(transcript, conditions.reasoning_shown)
        rendered = self.state.rendered and self.state.rendered.carried_to(transcript)
        use = self.state.tool_use if conditions.lean_tools else None
        lean = Lean(use.usual, tuple(conditions.tuning.whole_tools)) if use else None
        return Prompt(transcript, rendered, self._held_for(transcript, conditions), lean)

    def _held_for(self, transcript: Transcript, conditions: Conditions) -> Held | None:
        state, sent = self.state, transcript.preamble
        sent = without_billing_line(sent) if conditions.drops_billing_line else sent
        if not conditions.holds_preamble:
            return None if sent is transcript.preamble else Held(sent, sent)
        at_stake = state.last.tokens if state.last else 0
        return steadied(state.held, sent, transcript, at_stake if at_stake >= LEAST_AT_STAKE else 0)

    def assess(self, prompt: Prompt, conditions: Conditions) -> Assessment:
        self.state, assessment = assess(self.state, prompt, conditions)
        return assessment

    def uses_tools(self, use: RunUse) -> None:
        if use is not self.state.tool_use:
            self.state = replace(self.state, tool_use=use)

    def looked_up(self) -> None:
        self.state = replace(self.state, looked_up=True)

    def adopt(self, prompt: Prompt) -> None:
        """Put the prompt's plan and preamble in force."""
        if self.state.rendered is not prompt.rendered or self.state.held is not prompt.held:
            self.state = replace(self.state, rendered=prompt.rendered, held=prompt.held)

    def drafted(self, prompt: Prompt, plan: Plan | None) -> None:
        self.state = replace(self.state, draft=(prompt, plan) if plan else None)

    def compacted(self, before: Prompt, conditions: Conditions, early: bool) -> None:
        self.state = self.state.compacted(before, conditions.tuning, early)

    # The server objects

    def counted(self, prompt: Prompt, tokens: int) -> None:
        self.state = replace(self.state, calibration=self.state.calibration.observed(prompt.size, tokens))

    def guess_window(self, tokens: int) -> None:
        self.state = replace(self.state, guessed_window=tokens)

    def refused_plans(self) -> None:
        self.state = replace(self.state, refuses_plans=True)

    def copied_mark(self, transcript: Transcript) -> None:
        self.state = replace(self.state, copied_mark_at=len(transcript.items))

    # The server answers

    def replied(self, now: float) -> None:
        self.state = self.state.replied(now)

    def undercounted(self) -> None:
        self.state = replace(self.state, undercounted=True)

    def warmed(self, prompt: Prompt, seen: Measurement) -> None:
        self.warm_up, self.state = Reading(self.state, prompt, seen), self.state.served(prompt, seen)

    def took_turn(
        self, prompt: Prompt, seen: Measurement, speeds: Speeds | None, cost: CompactionCost | None
    ) -> float | None:
        """Learn from a turn's counts and timings. With the cost of a compaction before it, this gives B."""
        before, self.warm_up = self.state, None
        self.state = before.took_turn(prompt, seen, speeds)
        if cost is None:
            return None
        warmed_to = cost.warmed_to or before.warmed_to(prompt)
        added = (
            seen.prompt_tokens - warmed_to if warmed_to else added_tokens(before, prompt, seen.prompt_tokens)
        )
        waited = cost.rebuild_wait(seen, added, speeds)
        reached = warmed_to or seen.prompt_tokens
        self.state = self.state.rebuilt(prompt, reached, waited, cost.making_seconds, speeds)
        return waited
