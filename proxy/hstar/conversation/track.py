"""One conversation on one model, from turn to turn. All of it can be lost: only plans must last."""

from collections import deque
from dataclasses import dataclass

from hstar.compaction.plan import Plan
from hstar.compaction.refetch import Fetch, classify_fetch
from hstar.conversation.prompt import Prompt, Rendered
from hstar.learning.calibration import Calibration
from hstar.learning.curves import Speeds
from hstar.learning.samples import CacheGuess, Measurement
from hstar.learning.targets import ContextWindow, Targets, choose_targets
from hstar.learning.threshold import rebuild_seconds
from hstar.learning.workload import WorkloadEstimator, WorkloadStats
from hstar.messages.items import Role
from hstar.settings import Tuning

RECENT_TURNS = 16
HEAD_STEP = 128
"""Heads are rounded up to this, so that a date in the system prompt does not move H*."""
REPLY_STEP = 1024
FRAMING_DOUBT = 8
REPLY_DOUBT = 0.25
"""A template may render the model's last reply otherwise than it was generated."""
ESTIMATE_DOUBT = 0.1


@dataclass(frozen=True, slots=True)
class Served:
    prompt: Prompt
    tokens: int
    output_tokens: int


class Track:
    def __init__(self, typical: WorkloadStats) -> None:
        self.calibration = Calibration(typical.token_scale)
        self.workload = WorkloadEstimator.starting_from(typical)
        self.rendered: Rendered | None = None
        self.looked_up = False
        self.guessed_window: int | None = None
        """From a refusal that named no limit. The guess may be far out, so no other conversation has it."""
        self.draft: tuple[Prompt, Plan] | None = None
        """A plan made ahead of need, and the prompt that it was made for."""
        self.last: Served | None = None
        self.turns = 0
        self.idle_since: float | None = None
        self.pauses: deque[float] = deque(maxlen=RECENT_TURNS)
        """Seconds between a reply and the next request."""
        self.waits: deque[float] = deque(maxlen=RECENT_TURNS)
        """Seconds to the first token."""
        self.inputs: deque[int] = deque(maxlen=RECENT_TURNS)
        """Tokens that the client added to a reply."""
        self._replies: deque[int] = deque([0], maxlen=RECENT_TURNS)
        self._reached = self._largest_cap = 0
        self._targets: tuple[object, Targets] | None = None

    def room(self, window: int | None, output_cap: int | None) -> ContextWindow:
        # Some clients lower their cap as the window fills, which must not put the compaction off.
        self._largest_cap = max(self._largest_cap, output_cap or 0)
        long_reply = _rounded_up(max(self._replies), REPLY_STEP)
        return ContextWindow.within(
            window or self.guessed_window, output_cap and self._largest_cap, long_reply
        )

    def stats(self, prompt: Prompt) -> WorkloadStats:
        return self.workload.stats(self.calibration.tokens(prompt.head_size), self.calibration.scale)

    def targets(self, prompt: Prompt, tuning: Tuning, room: ContextWindow, speeds: Speeds | None) -> Targets:
        """R and H, held until a compaction or a change of curves, window or head."""
        compactions = prompt.plan.generation if prompt.plan else 0
        # The first count from the server is what makes the head's size known.
        basis = (speeds, room, _rounded_up(prompt.head_size, HEAD_STEP), compactions, self.last is None)
        if self._targets is None or self._targets[0] != basis:
            stats = self.stats(prompt)
            head = _rounded_up(round(stats.head), HEAD_STEP)
            self._targets = (
                basis,
                choose_targets(tuning, room, speeds, head, stats, self._reached, compactions),
            )
        return self._targets[1]

    def arrived(self, now: float) -> None:
        if self.idle_since is not None:
            self.pauses.append(now - self.idle_since)
        self.idle_since = None

    def compacting(self, before: Prompt, tuning: Tuning) -> None:
        self.draft = None
        adapt_keep = tuning.keep == "auto" and tuning.loss_weight > 0
        self.workload = self.workload.closed_cycle(
            followed_compaction=before.plan is not None, adapt_keep=adapt_keep
        )

    def guess_cache(self, prompt: Prompt, tokens: int) -> CacheGuess | None:
        last = self.last
        if last is None:
            if any(item.role is Role.ASSISTANT for item in prompt.transcript.items):
                return None
            # Another conversation may have left the same system prompt in the cache.
            return CacheGuess(0, self.calibration.tokens(prompt.transcript.preamble.size) + FRAMING_DOUBT)
        if not prompt.extends(last.prompt) or tokens < last.tokens:
            shared = min(tokens, self.calibration.tokens(prompt.shared_size(last.prompt)))
            doubt = shared if prompt.extends(last.prompt) else round(shared * ESTIMATE_DOUBT)
            return CacheGuess(shared, doubt + FRAMING_DOUBT)
        if tokens <= last.tokens + last.output_tokens:
            return CacheGuess(last.tokens, min(last.output_tokens, tokens - last.tokens) + FRAMING_DOUBT)
        doubt = round(last.output_tokens * REPLY_DOUBT) + FRAMING_DOUBT
        return CacheGuess(last.tokens + last.output_tokens, doubt)

    def added_tokens(self, prompt: Prompt, tokens: int) -> int:
        """The part of a prompt that would have been prefilled with or without a compaction."""
        if self.last is None or not prompt.follows(self.last.prompt):
            return tokens - self.calibration.tokens(prompt.head_size) if self.last is None else tokens
        added = prompt.transcript.size_from(len(self.last.prompt.transcript.items))
        return max(0, self.calibration.scaled(added) - self.last.output_tokens)

    def served(self, prompt: Prompt, seen: Measurement) -> None:
        """Note any request that put this conversation in the server's cache."""
        self.calibration = self.calibration.observed(prompt.size, seen.prompt_tokens)
        self.last = Served(prompt, seen.prompt_tokens, seen.output_tokens)

    def took_turn(self, prompt: Prompt, seen: Measurement) -> None:
        """Note a client's turn."""
        last, decode = self.last, seen.seen_decode or 0.0
        if (
            last
            and prompt.follows(last.prompt)
            and len(prompt.transcript.items) > len(last.prompt.transcript.items)
        ):
            fetch = classify_fetch(prompt.transcript.items, last.prompt.plan)
            seconds = seen.seen_prefill + decode if seen.seen_prefill else seen.total_wait
            self.workload = self.workload.took_turn(
                seconds, repeated=fetch is Fetch.REPEAT, refetched=fetch is Fetch.REFETCH
            )
            if prompt.plan is last.prompt.plan:
                self._grew(last, seen)
        self.turns += 1
        self._replies.append(seen.output_tokens)
        self.waits.append(seen.first_token_wait or max(0.0, seen.total_wait - decode))
        self.served(prompt, seen)

    def rebuilt(
        self, prompt: Prompt, reached: int, waited: float | None, making: float, speeds: Speeds | None
    ) -> None:
        """Note R, and the B and F that the client waited for."""
        predicted = (
            rebuild_seconds(speeds, self.calibration.tokens(prompt.head_size), reached) if speeds else 0
        )
        self.workload = self.workload.rebuilt(
            waited / predicted if predicted and waited is not None else None, making
        )
        self._reached, self._targets = reached, None

    def _grew(self, last: Served, seen: Measurement) -> None:
        growth = seen.prompt_tokens - last.tokens
        added = growth - last.output_tokens if growth >= last.output_tokens else max(0, growth)
        if seen.cache_hit and seen.cached_tokens is not None:
            added = seen.prompt_tokens - seen.cached_tokens
        self.workload = self.workload.grew(growth, added, last.output_tokens)
        self.inputs.append(added)


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
