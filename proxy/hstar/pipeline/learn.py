"""Learn: add a reply's counts and timings to the conversation's state and the model's profile."""

from dataclasses import dataclass, replace
from math import inf
from time import monotonic

from hstar.background.learner import Learner
from hstar.conversation.counts import believed
from hstar.conversation.misses import Reading
from hstar.conversation.prefix_cache import added_tokens, guess_cache
from hstar.conversation.savings import CompactionCost, seconds_saved
from hstar.conversation.state import ConversationState
from hstar.learning.curves import Speeds, plain_tokens
from hstar.learning.evidence import Observation
from hstar.learning.obstacles import Obstacle, obstacle_in
from hstar.learning.samples import Measurement, samples_of
from hstar.learning.threshold import rebuild_seconds
from hstar.pipeline.turn import Rewrite
from hstar.upstream.dispatch import UpstreamResponse

STATS_EVERY = 4
"""Turns. Side requests never get this far, and so do not shape the typical conversation."""
NEAR_WINDOW = 0.7
SUSPICIOUSLY_SHORT = 0.75


@dataclass(frozen=True, slots=True)
class Balance:
    """What compacting cost, and what hstar saved, on one turn."""

    rebuild_seconds: float | None = None
    seconds_saved: float | None = None
    reading: Reading | None = None
    warm_up: Reading | None = None
    """What the server read for the turn, and in the pause before it."""

    @property
    def speeds(self) -> Speeds | None:
        return self.reading.speeds if self.reading else None


def learn(learner: Learner, rewrite: Rewrite, response: UpstreamResponse) -> Balance:
    routed, cell, prompt, cost = rewrite.routed, rewrite.routed.cell, rewrite.sent, rewrite.cost
    cell.replied(monotonic())
    before, identity = cell.state, routed.route.identity
    told = response.measured(lambda tokens: guess_cache(before, prompt, tokens))
    seen = told and believed(before, prompt, told)
    if seen is None or routed.request.choices > 1 or _was_cut_by_server(rewrite, seen):
        obstacle = Obstacle.MISCOUNTED if told else Obstacle.UNCOUNTED
        learner.observe(identity, Observation([], rewrite.window, obstacle=obstacle))
        return Balance()
    if seen is not told:
        cell.undercounted()

    speeds, added = learner.profile(identity).speeds, added_tokens(before, prompt, seen.prompt_tokens)
    has_cache = False not in (routed.route.info.prefix_cache, learner.profile(identity).evidence.cache_works)
    reading, warm_up = Reading(before, prompt, seen, speeds, has_cache), cell.warm_up
    if before.owes_rebuild and prompt.plan:
        cost = cost or CompactionCost(disowned=True)
    paid = cost and cost.shared(rewrite.summary_seconds or 0.0, response.route.server.link.in_flight)
    waited, state = cell.took_turn(prompt, seen, speeds, None if routed.tuning.shadow else paid), cell.state

    stats = state.stats(prompt) if cost or state.turns % STATS_EVERY == 0 else None
    facts = Observation([], rewrite.window, seen.cache_hit, stats, reasoning_shown=state.newly_shown)
    _observe(learner, response, seen, facts)
    if speeds is None:
        return Balance(waited, None, reading, warm_up)
    spared = _spared_by_steadying(rewrite, before, speeds)
    saved = _saving(rewrite, cost, speeds, seen, added, waited) + spared
    return Balance(waited, saved, reading, warm_up)


def _observe(learner: Learner, response: UpstreamResponse, seen: Measurement, facts: Observation) -> None:
    """A request that shared the server is timed once those that it shared it with have ended."""
    route, span = response.route, response.span
    link = route.server.link
    traffic = learner.traffic(link.url, route.identity)
    if span.overlapped and route.info.loaded and not (route.info.slots == 1 and seen.prefill_seconds):
        traffic.add(seen, span.started)
    else:
        samples = samples_of(seen)
        facts = replace(facts, samples=samples, obstacle=obstacle_in(seen, samples))
    for each, samples in traffic.settle(link.starts[0] if link.starts else inf, route.info.slots):
        learner.observe(route.identity, Observation(samples, obstacle=obstacle_in(each, samples)))
    learner.observe(route.identity, facts)


def _was_cut_by_server(rewrite: Rewrite, seen: Measurement) -> bool:
    """Trusting the count of a prompt that was cut would make the next one longer still."""
    assessment = rewrite.assessment
    expected = assessment.calibration.tokens(rewrite.sent.size)
    if not assessment.cuts_silently or expected < NEAR_WINDOW * assessment.context.window:
        return False
    return expected > assessment.context.window or (
        assessment.calibration.latest.tokens > 0 and seen.prompt_tokens < SUSPICIOUSLY_SHORT * expected
    )


def _spared_by_steadying(rewrite: Rewrite, before: ConversationState, speeds: Speeds) -> float:
    """At least the history would have been read again, wherever in the preamble the change was."""
    prompt = rewrite.assessment.prompt
    if not (prompt.held and prompt.held.spared and before.last):
        return 0.0
    return rebuild_seconds(speeds, before.calibration.tokens(prompt.preamble.size), before.last.tokens)


def _saving(
    rewrite: Rewrite,
    cost: CompactionCost | None,
    speeds: Speeds,
    seen: Measurement,
    added: int,
    waited: float | None,
) -> float:
    prompt, state = rewrite.assessment.prompt, rewrite.routed.cell.state
    tokens = state.calibration.tokens
    if prompt.plan is None and prompt.lean is None:
        return 0.0
    if rewrite.routed.tuning.shadow:
        full, short = seen.prompt_tokens, tokens(prompt.size)
    else:
        full, short = min(tokens(prompt.original_size), rewrite.assessment.context.usable), seen.prompt_tokens
    lost = 0.0
    if cost:
        if waited is None:
            waited = rebuild_seconds(speeds, state.reused_head(prompt), max(0, short - added))
        lost = waited + cost.making_seconds
    return seconds_saved(speeds, max(full, short), short, added, plain_tokens(seen, speeds), lost)
