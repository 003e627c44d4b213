"""How a conversation behaves: how it grows, what its compactions cost, and what it misses after them."""

from dataclasses import dataclass, replace
from math import sqrt

GROWTH_MEMORY = 0.98
"""Per turn. α and β follow about the last fifty turns."""
PRIOR_TOKENS = 2000
"""The profile's typical α and β count for this much growth."""
CYCLE_SMOOTHING = 0.5
"""A run has few compactions, so each counts as much as all before it."""
MAX_REBUILD_SHARE = 20.0
"""A longer wait than this many times the predicted one was a stall, not a rebuild."""

RATE_TURNS = 15
"""The rate so far counts for this many turns, so that a cycle of two or three cannot swing it."""
HIGH_REFETCH_RATE = 0.25
"""Below this, the turns that more history would spare cost less than carrying it."""
BOOST_STEP = 1.25
BOOST_DECAY = 0.85
MAX_BOOST = 2.0
"""The history kept takes a few compactions to double, and as few to fall back."""


@dataclass(frozen=True)
class WorkloadStats:
    """A conversation's terms of J. A profile keeps their average, for new conversations to start from."""

    head: float = 1000.0
    alpha: float = 0.7
    beta: float = 0.3
    growth_per_turn: float = 500.0
    rebuild_share: float = 1.0
    making_seconds: float = 0.0
    """F."""
    loss_seconds: float = 0.0
    """L."""
    refetch_rate: float = 0.0
    """Share of turns that fetch dropped content, beyond the agent's habit of repeating itself."""
    keep_boost: float = 1.0
    """Factor on the history that a compaction keeps."""
    token_scale: float = 1.0
    """The server's tokens for each estimated one."""
    head_reuse: float = 1.0
    """Share of the head that is still cached at a compaction. Hybrid and sliding-window models lose it."""

    def toward(self, other: "WorkloadStats", share: float) -> "WorkloadStats":
        theirs = vars(other)
        return WorkloadStats(
            **{name: _blend(value, theirs[name], share) for name, value in vars(self).items()}
        )


@dataclass(frozen=True, slots=True)
class Growth:
    """Sums over recent turns, in which the older ones fade."""

    tokens: float
    prefilled: float
    generated: float
    turns: float


@dataclass(frozen=True, slots=True)
class CycleTally:
    """The turns since the last compaction."""

    turns: int = 0
    refetches: int = 0
    refetch_seconds: float = 0.0
    refetch_turns: int = 0
    """The sum of the turns, counted from 0, on which the refetches came."""

    @property
    def early_refetches(self) -> float:
        """How many refetches bunch at the start of the cycle: all if they come at once, none if evenly."""
        return max(0.0, self.refetches - 2 * self.refetch_turns / self.turns)


@dataclass(frozen=True, slots=True)
class WorkloadEstimator:
    """Accumulates one conversation's turns into its statistics. Each step returns a new estimator."""

    settled: WorkloadStats
    """The terms that change only at a compaction."""
    growth: Growth
    cycle: CycleTally = CycleTally()
    turns: int = 0
    repeats: int = 0
    rebuilds: int = 0

    @classmethod
    def starting_from(cls, typical: WorkloadStats) -> "WorkloadEstimator":
        turns = PRIOR_TOKENS / max(1.0, typical.growth_per_turn)
        growth = Growth(PRIOR_TOKENS, typical.alpha * PRIOR_TOKENS, typical.beta * PRIOR_TOKENS, turns)
        # How much history is needed depends on the task, so each conversation earns its own boost.
        return cls(replace(typical, keep_boost=1.0), growth)

    def stats(self, head: int, token_scale: float) -> WorkloadStats:
        growth = self.growth
        grown = max(growth.tokens, growth.generated / 20, 1.0)  # dropped reasoning can cancel all growth
        return replace(
            self.settled,
            head=head,
            token_scale=token_scale,
            alpha=growth.prefilled / grown,
            beta=growth.generated / grown,
            growth_per_turn=grown / growth.turns,
        )

    def grew(self, tokens: int, prefilled: int, generated: float) -> "WorkloadEstimator":
        old = self.growth
        growth = Growth(
            old.tokens * GROWTH_MEMORY + tokens,
            old.prefilled * GROWTH_MEMORY + prefilled,
            old.generated * GROWTH_MEMORY + generated,
            old.turns * GROWTH_MEMORY + 1,
        )
        return replace(self, growth=growth)

    def took_turn(self, seconds: float, repeated: bool, refetched: bool) -> "WorkloadEstimator":
        """`seconds` is what the newest step took: writing its call, and prefilling its result."""
        old = self.cycle
        cycle = CycleTally(
            old.turns + 1,
            old.refetches + refetched,
            old.refetch_seconds + refetched * seconds,
            old.refetch_turns + refetched * old.turns,
        )
        return replace(self, cycle=cycle, turns=self.turns + 1, repeats=self.repeats + repeated)

    def rebuilt(self, share_of_predicted: float | None, making_seconds: float) -> "WorkloadEstimator":
        """Note what the client waited for at a compaction. The first one replaces the prediction."""
        old, smoothing = self.settled, CYCLE_SMOOTHING if self.rebuilds else 1.0
        share = old.rebuild_share if share_of_predicted is None else share_of_predicted
        settled = replace(
            old,
            rebuild_share=_blend(old.rebuild_share, min(share, MAX_REBUILD_SHARE), smoothing),
            making_seconds=_blend(old.making_seconds, making_seconds, smoothing),
        )
        return replace(self, settled=settled, rebuilds=self.rebuilds + 1)

    def reused_head(self, share: float) -> "WorkloadEstimator":
        old, smoothing = self.settled, CYCLE_SMOOTHING if self.rebuilds else 1.0
        return replace(self, settled=replace(old, head_reuse=_blend(old.head_reuse, share, smoothing)))

    def closed_cycle(self, followed_compaction: bool, adapt_keep: bool) -> "WorkloadEstimator":
        """At a compaction, judge what the one before it cost in refetching."""
        cycle, old = self.cycle, self.settled
        if not (followed_compaction and cycle.turns):
            return replace(self, cycle=CycleTally())
        habitual = cycle.turns * self.repeats / self.turns
        # Counts this small scatter by their square root, and only a clear excess is a loss.
        excess = max(0.0, cycle.refetches - habitual - sqrt(habitual))
        rate = _blend(old.refetch_rate, excess / cycle.turns, cycle.turns / (cycle.turns + RATE_TURNS))
        step = BOOST_STEP if adapt_keep and rate > HIGH_REFETCH_RATE else BOOST_DECAY
        # Refetches that go on all through a cycle call for a larger R. Compacting less often would not
        # spare them, so they are no part of L.
        lost = cycle.refetch_seconds * min(excess, cycle.early_refetches) / max(1, cycle.refetches)
        settled = replace(
            old,
            loss_seconds=_blend(old.loss_seconds, lost, CYCLE_SMOOTHING),
            refetch_rate=rate,
            keep_boost=min(MAX_BOOST, max(1.0, old.keep_boost * step)),
        )
        return replace(self, settled=settled, cycle=CycleTally())


def _blend(old: float, new: float, share: float) -> float:
    return old + (new - old) * share
