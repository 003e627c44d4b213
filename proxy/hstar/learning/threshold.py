"""H*: the prompt size at which to compact, so that the work is done soonest.

A conversation cycles: it grows from R tokens to H, and a compaction takes it back to R. Each token
of growth at depth c costs m(c) seconds, and each compaction a fixed time. Per token of growth:

    J(H) = (B + F + λL + ∫[R,H] m(c) dc) / (H − R)          m(c) = α/S(c) + β/D(c)

B is the time to prefill the compacted prompt past what is cached of its head, F the time to produce it, and L
the time lost to fetching dropped content again. α and β are tokens prefilled and generated for each
token of growth. The `prefill` objective takes α = 1 and β = 0. With no prefix cache, each turn
prefills the whole prompt, and a compaction adds nothing to that.

J is flat near its minimum and knows nothing of what is forgotten, so the answer is the largest H
within a tolerance of the best. All sizes are tokens and all times seconds.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from hstar.learning.curves import Speeds

GRID_POINTS = 240


@dataclass(frozen=True)
class Cycle:
    """What J needs to know of one conversation."""

    head: int
    kept: int
    alpha: float = 1.0
    beta: float = 0.0
    growth_per_turn: float = 500.0
    rebuild_share: float = 1.0
    """The rebuild that the client was seen to wait for, as a share of the predicted one."""
    other_seconds: float = 0.0
    """F + λL."""
    head_reuse: float = 1.0

    def rebuild(self, speeds: Speeds) -> float:
        """B, by what earlier compactions showed."""
        return self.rebuild_share * rebuild_seconds(speeds, round(self.head * self.head_reuse), self.kept)


def rebuild_seconds(speeds: Speeds, head: int, kept: int) -> float:
    """B, as the curves predict it."""
    return speeds.prefill.seconds(min(head, kept), kept) if speeds.prefix_cache else 0.0


def cost_curve(speeds: Speeds, cycle: Cycle, lowest: int, highest: int) -> list[tuple[int, float]]:
    """(H, J(H)) from `lowest` to `highest`, at even ratios of H − R."""
    first, last = max(1, lowest - cycle.kept), max(1, highest - cycle.kept)
    growths = {round(first * (last / first) ** (step / GRID_POINTS)) for step in range(GRID_POINTS + 1)}
    seconds = cycle.rebuild(speeds) + cycle.other_seconds
    curve = []
    for before, after in pairwise([0, *sorted(growths)]):
        seconds += (after - before) * _per_token(speeds, cycle, cycle.kept + (before + after) / 2)
        curve.append((cycle.kept + after, seconds / after))
    return curve


@lru_cache(maxsize=256)
def best_threshold(speeds: Speeds, cycle: Cycle, lowest: int, highest: int, tolerance: float) -> int:
    if lowest >= highest:
        return highest
    curve = cost_curve(speeds, cycle, lowest, highest)
    acceptable = min(cost for _, cost in curve) * (1 + tolerance + 1e-9)
    return max(threshold for threshold, cost in curve if cost <= acceptable)


def worth_of_compacting(speeds: Speeds, cycle: Cycle, depth: int, threshold: int) -> float:
    """The seconds that going back from this depth to R is worth. At the threshold that is B + F + λL."""
    (_, now), (_, whole) = (cost_curve(speeds, cycle, each, each)[-1] for each in (depth, threshold))
    return cycle.rebuild(speeds) + cycle.other_seconds + (whole - now) * (depth - cycle.kept)


def _per_token(speeds: Speeds, cycle: Cycle, depth: float) -> float:
    if speeds.prefix_cache:
        reading = cycle.alpha * speeds.prefill.per_token(depth)
    else:
        reading = speeds.prefill.seconds(0, depth) / cycle.growth_per_turn
    return reading + (cycle.beta * speeds.decode.per_token(depth) if speeds.decode else 0.0)
