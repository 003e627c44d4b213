"""Learn H* from ordinary traffic, then time the same workload at it and at other thresholds.

Every threshold keeps the same R, since a smaller R is faster whatever the threshold. Each round runs
every threshold once, in a new order, so that a machine that heats up or gets busy favours none.
"""

from collections.abc import Callable, Sequence
from random import Random

from hstar.evaluation.sweep.results import Sweep, choose_arms
from hstar.evaluation.sweep.trial import Harness
from hstar.learning.report import report_on
from hstar.recordings.recording import Recording
from hstar.settings import Tuning


async def prepare(
    harness: Harness, traffic: Sequence[Recording], tuning: Tuning, window: int, thresholds: Sequence[int]
) -> Sweep:
    """Run the traffic as `hstar serve` would from cold, and choose the thresholds to time."""
    automatic = tuning.model_copy(update={"threshold": "auto"})
    run = await harness.through_proxy(traffic, automatic)
    profile = report_on(run.evidence, run.evidence.speeds(), automatic)
    # Where H* is not learned, `targets.keep` is the generous one that goes with a late compaction.
    keep = profile.targets.cycle.kept
    learned = profile.targets.threshold if profile.learned else None
    arms = choose_arms(keep, learned, window, thresholds, run.longest_history)
    return Sweep(harness.simulated, window, run, profile, keep, arms)


async def measure(
    harness: Harness,
    sweep: Sweep,
    workload: Sequence[Recording],
    tuning: Tuning,
    repeats: int,
    announce: Callable[[str], None],
) -> None:
    """Add each run to its arm as it ends, so that a sweep that is stopped keeps them."""
    for repeat in range(1, repeats + 1):
        for arm in Random(repeat).sample(sweep.arms, len(sweep.arms)):
            announce(f"Round {repeat} of {repeats}, threshold {arm.threshold:,}")
            fixed = tuning.model_copy(update={"threshold": arm.threshold, "keep": sweep.keep})
            arm.runs.append(await harness.through_proxy(workload, fixed))
