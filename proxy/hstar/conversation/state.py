"""One conversation on one model, from turn to turn. All of it can be lost: only plans must last.

The state is immutable. Each method that is named for something that happened returns the state after it.
"""

from dataclasses import dataclass, field, replace
from typing import TypeVar

from hstar.compaction.plan import Plan
from hstar.compaction.refetch import Fetch, classify_fetch
from hstar.conversation.prompt import Prompt, Rendered
from hstar.conversation.shown import as_shown, prompt_as_shown, sizes_by_rule
from hstar.dialects.transcript import Transcript
from hstar.learning.calibration import Calibration
from hstar.learning.curves import Speeds, plain_tokens
from hstar.learning.reasoning import ReasoningWatch, Shown, Sizes
from hstar.learning.samples import Measurement, Visit
from hstar.learning.targets import Targets
from hstar.learning.threshold import rebuild_seconds
from hstar.learning.workload import WorkloadEstimator, WorkloadStats
from hstar.messages.items import Role
from hstar.preamble.steady import Held
from hstar.preamble.use import RunUse
from hstar.settings import Tuning

T = TypeVar("T")

REFETCH_MEMORY = 0.97
"""What each turn leaves of the room made for a refetch. The agent is soon done with what it fetched."""
RECENT_TURNS = 16
LEAST_REREAD = 128
SHORTEST_TELLING_HEAD = 1500
"""Caches work in blocks of up to a thousand tokens, so a miss on a shorter head says nothing."""


@dataclass(frozen=True, slots=True)
class CachedPrompt:
    """The last request that put the conversation in the server's cache, as the server counted it."""

    prompt: Prompt
    tokens: int
    output_tokens: int
    sizes: Sizes
    visit: Visit
    plain_tokens: float
    """What the reply cost, in tokens written with no drafts."""


@dataclass(frozen=True, slots=True)
class ConversationState:
    calibration: Calibration
    workload: WorkloadEstimator
    last: CachedPrompt | None = None
    server: str = ""
    """The server that `last` went to."""
    turns: int = 0

    rendered: Rendered | None = None
    """The plan in force."""
    held: Held | None = None
    """The preamble in force."""
    tool_use: RunUse | None = None
    """None unless tools have been lean."""
    looked_up: bool = False
    """The store has been asked for a plan."""
    draft: tuple[Prompt, Plan] | None = None
    """A plan made ahead of need, and the prompt that it was made for."""
    reached: int = 0
    """The size in tokens that the last compaction really left."""
    refetched: int = 0
    """Tokens that it removed and the agent has lately fetched again."""
    owes_rebuild: bool = False
    """No turn has been served since the last compaction."""
    was_early: bool = False
    """That compaction came before the threshold, at a moment when it was cheap."""
    held_targets: tuple[object, Targets] | None = None
    """R and H, and what they were chosen from."""

    guessed_window: int | None = None
    """From a refusal that named no limit. The guess may be far out, so no other conversation has it."""
    largest_cap: int = 0
    refuses_plans: bool = False
    """The server refused a plan and then took the client's own history."""
    copied_mark_at: int | None = None
    """The history's length when the model last copied a mark into a call."""
    rereads_finished_turns: bool = False
    """The server has read a turn again when the human spoke after it, so its template rewrites those."""
    undercounted: bool = False
    """The server has been seen to leave cached tokens out of its count."""

    shown: Shown | None = None
    """The rule by which reasoning counts towards sizes. None until the first request."""
    reasoning: ReasoningWatch = field(default_factory=ReasoningWatch)

    idle_since: float | None = None
    pauses: tuple[float, ...] = ()
    """Seconds between a reply and the next request."""
    waits: tuple[float, ...] = ()
    """Seconds to the first token."""
    inputs: tuple[int, ...] = ()
    """Tokens that the client added to a reply."""
    replies: tuple[int, ...] = ()
    """Tokens that the model generated."""

    @classmethod
    def starting_from(cls, typical: WorkloadStats) -> "ConversationState":
        return cls(Calibration(typical.token_scale), WorkloadEstimator.starting_from(typical))

    def stats(self, prompt: Prompt) -> WorkloadStats:
        return self.workload.stats(self.calibration.tokens(prompt.head_size), self.calibration.scale)

    def on(self, server: str) -> "ConversationState":
        """Another server has none of the conversation in its cache."""
        return self if server == self.server else replace(self, server=server, last=None)

    def reused_head(self, prompt: Prompt) -> int:
        return round(self.calibration.tokens(prompt.head_size) * self.workload.settled.head_reuse)

    def warmed_to(self, prompt: Prompt) -> int | None:
        """Before the first turn under a new plan: the size of its warm-up, if there was one."""
        return self.last.tokens if self.last and prompt.extends(self.last.prompt) else None

    @property
    def newly_shown(self) -> Shown | None:
        """The rule that the counts speak for, unless it is in force already."""
        verdict = self.shown and self.reasoning.verdict(self.shown)
        return None if verdict is self.shown else verdict

    def reading(self, transcript: Transcript, usual: Shown) -> tuple["ConversationState", Transcript]:
        """A request's history as the template is believed to show it. `usual` is the profile's belief."""
        shown = self.newly_shown or self.shown or usual
        return self._under(shown, transcript), as_shown(transcript, shown)

    def _under(self, shown: Shown, transcript: Transcript) -> "ConversationState":
        """The counts so far were set against sizes by the old rule, so they are set against the new."""
        if self.shown in (None, shown):
            return self if self.shown else replace(self, shown=shown)
        last = self.last
        calibration = self.calibration.of_head(
            Prompt(transcript, lean=last.prompt.lean if last else None).head_size
        )
        if last:
            last = replace(last, prompt=prompt_as_shown(last.prompt, shown))
            calibration = calibration.observed(last.prompt.size, last.tokens)
        return replace(self, shown=shown, calibration=calibration, last=last, held_targets=None, draft=None)

    def arrived(self, now: float) -> "ConversationState":
        if self.idle_since is None:
            return self
        return replace(self, pauses=_recent(self.pauses, now - self.idle_since), idle_since=None)

    def replied(self, now: float) -> "ConversationState":
        return replace(self, idle_since=now)

    def compacted(self, before: Prompt, tuning: Tuning, early: bool = False) -> "ConversationState":
        adapt_keep = tuning.keep == "auto" and tuning.loss_weight > 0
        workload = self.workload.closed_cycle(
            followed_compaction=before.plan is not None, adapt_keep=adapt_keep
        )
        return replace(self, workload=workload, draft=None, refetched=0, owes_rebuild=True, was_early=early)

    def served(self, prompt: Prompt, seen: Measurement, speeds: Speeds | None = None) -> "ConversationState":
        """After any request, a warm-up too."""
        last, sizes, reasoning, workload = self.last, sizes_by_rule(prompt), self.reasoning, self.workload
        if last is None:
            reasoning = reasoning.grew(sizes, seen.prompt_tokens)
        elif prompt.extends(last.prompt):
            growth = {rule: size - last.sizes[rule] for rule, size in sizes.items()}
            reasoning = reasoning.grew(growth, seen.prompt_tokens - last.tokens)
        elif self.owes_rebuild and prompt.follows(last.prompt) and seen.cached_tokens is not None:
            head = self.calibration.tokens(prompt.head_size)
            if head >= SHORTEST_TELLING_HEAD:
                workload = workload.reused_head(min(1.0, seen.cached_tokens / head))
        return replace(
            self,
            reasoning=reasoning,
            workload=workload,
            calibration=self.calibration.observed(prompt.size, seen.prompt_tokens),
            last=CachedPrompt(
                prompt, seen.prompt_tokens, seen.output_tokens, sizes, seen.visit, plain_tokens(seen, speeds)
            ),
        )

    def took_turn(
        self, prompt: Prompt, seen: Measurement, speeds: Speeds | None = None
    ) -> "ConversationState":
        """After a request of the client's."""
        last, decode, items = self.last, seen.seen_decode or 0.0, prompt.transcript.items
        served = self.served(prompt, seen, speeds)
        workload, inputs, refetched = served.workload, self.inputs, self.refetched
        if last and prompt.continues(last.prompt) and len(items) > len(last.prompt.transcript.items):
            fetch = classify_fetch(items, last.prompt.plan)
            seconds = _step_seconds(last, seen)
            if speeds and (seen.queued or seen.shared):  # like the other terms of J, L is the server's time
                seconds = speeds.seconds(seen.likely_cached or 0, seen.prompt_tokens, last.plain_tokens)
            workload = workload.took_turn(
                seconds, repeated=fetch is Fetch.REPEAT, refetched=fetch is Fetch.REFETCH
            )
            if prompt.plan is last.prompt.plan:
                added = _input_tokens(last, seen, prompt.follows(last.prompt))
                workload = workload.grew(seen.prompt_tokens - last.tokens, added, last.plain_tokens)
                inputs = _recent(inputs, added)
                refetched = int(refetched * REFETCH_MEMORY) + (added if fetch is Fetch.REFETCH else 0)
        return replace(
            served,
            workload=workload,
            rereads_finished_turns=self.rereads_finished_turns or _was_rewritten(last, prompt, seen),
            turns=self.turns + 1,
            inputs=inputs,
            refetched=refetched,
            replies=_recent(self.replies, seen.output_tokens),
            waits=_recent(self.waits, seen.first_token_wait or max(0.0, seen.total_wait - decode)),
        )

    def rebuilt(
        self, prompt: Prompt, reached: int, waited: float | None, making: float, speeds: Speeds | None
    ) -> "ConversationState":
        """After the first request under a new plan, which shows R, and the B and F that were waited for.

        What an early compaction cost says nothing of one at H, so then only R is learned.
        """
        predicted = rebuild_seconds(speeds, self.reused_head(prompt), reached) if speeds else 0
        share = waited / predicted if predicted and waited is not None else None
        return replace(
            self,
            workload=self.workload if self.was_early else self.workload.rebuilt(share, making),
            reached=reached,
            owes_rebuild=False,
            held_targets=None,
        )


def _was_rewritten(last: CachedPrompt | None, prompt: Prompt, seen: Measurement) -> bool:
    if last is None or not seen.cached_tokens or seen.cached_tokens > last.tokens - LEAST_REREAD:
        return False
    return prompt.extends(last.prompt) and prompt.transcript.items[-1].role is not Role.TOOL


def _step_seconds(last: CachedPrompt, seen: Measurement) -> float:
    """The reply that follows a step was due anyway, and may be far longer than the step's own call."""
    call_share = last.output_tokens / max(1, seen.output_tokens)
    if seen.seen_prefill:
        return seen.seen_prefill + (seen.seen_decode or 0.0) * call_share
    return seen.total_wait * min(1.0, call_share)


def _input_tokens(last: CachedPrompt, seen: Measurement, same_preamble: bool) -> int:
    if same_preamble and seen.cache_hit and seen.cached_tokens is not None:
        return seen.prompt_tokens - seen.cached_tokens
    growth = seen.prompt_tokens - last.tokens
    return growth - last.output_tokens if growth >= last.output_tokens else max(0, growth)


def _recent(values: tuple[T, ...], newest: T) -> tuple[T, ...]:
    return (*values, newest)[-RECENT_TURNS:]
