"""What a sweep measured, and which thresholds it tries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median

from hstar.evaluation.retention import Retained
from hstar.learning.evidence import Evidence, Observation
from hstar.learning.report import ProfileReport
from hstar.store.rows import LedgerRow

LEARNED = "H*"
WINDOW_PERCENTS = (50, 70, 80)
GROWTH_FACTORS = (1 / 8, 1 / 4, 1 / 2, 2, 4)
"""The default thresholds allow these multiples of the growth from R to H*."""
OUT_OF_REACH = 1.1
"""A threshold this many times the longest prompt is surely never met."""


@dataclass(frozen=True)
class TimedRun:
    wall_seconds: float
    rows: list[LedgerRow]
    retention: Retained
    evidence: Evidence

    @property
    def compactions(self) -> int:
        return sum(row.action == "compact" for row in self.rows)

    @property
    def longest_history(self) -> int:
        return max(row.original_tokens or 0 for row in self.rows)

    def total(self, column: str) -> float | None:
        """The sum of a ledger column, unless no turn had a value for it."""
        known = [value for row in self.rows if (value := getattr(row, column)) is not None]
        if column == "rebuild_seconds" and not self.compactions:
            return 0.0
        return sum(known) if known else None


@dataclass
class SweepArm:
    """One threshold, and its repeats."""

    threshold: int
    labels: list[str] = field(default_factory=list)
    runs: list[TimedRun] = field(default_factory=list)

    @property
    def wall_seconds(self) -> float:
        return median(run.wall_seconds for run in self.runs)

    @property
    def retention(self) -> Retained:
        return sum((run.retention for run in self.runs), Retained())

    def total(self, column: str) -> float | None:
        known = [total for run in self.runs if (total := run.total(column)) is not None]
        return median(known) if known else None


@dataclass(frozen=True)
class Sweep:
    simulated: bool
    window: int
    learning: TimedRun
    profile: ProfileReport
    """As it stood after the learning run, before any threshold was timed."""
    keep: int
    arms: list[SweepArm]

    @property
    def measured(self) -> list[SweepArm]:
        return [arm for arm in self.arms if arm.runs]

    @property
    def best(self) -> SweepArm:
        return min(self.measured, key=lambda arm: arm.wall_seconds)

    @property
    def learned(self) -> SweepArm | None:
        return next((arm for arm in self.measured if LEARNED in arm.labels), None)


def choose_arms(
    keep: int, learned: int | None, window: int, given: Sequence[int], longest_history: int
) -> list[SweepArm]:
    """Thresholds that cannot differ in their effect share an arm."""
    wanted = [(window * percent // 100, f"{percent}%") for percent in WINDOW_PERCENTS]
    if learned:
        wanted.append((learned, LEARNED))
    growth = max(0, min(learned or window // 2, longest_history) - keep)
    around = [int(round(keep + growth * factor, -1)) for factor in GROWTH_FACTORS]
    wanted += [(threshold, "") for threshold in given or around]

    arms: list[SweepArm] = []
    for threshold, label in sorted(each for each in wanted if keep < each[0] < window):
        if not arms or arms[-1].threshold < min(threshold, longest_history * OUT_OF_REACH):
            arms.append(SweepArm(threshold))
        arms[-1].labels += filter(None, [label])
    return arms


def pooled(into: Evidence, runs: Iterable[TimedRun]) -> Evidence:
    """Add what the runs observed. The typical conversation stays, since real traffic knows it better."""
    observed = [run.evidence for run in runs]
    samples = sorted(sample for evidence in observed for sample in evidence.samples())
    observations = into.observations + sum(evidence.observations for evidence in observed)
    into.add(Observation(samples, observed[0].window))
    into.observations, into.typical = observations, into.typical or observed[0].typical
    into.cache_hits.extend(observed[-1].cache_hits)
    return into
