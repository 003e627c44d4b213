"""All that is known of a profile, for people: the `profiles` command, the status page and metrics."""

from dataclasses import dataclass
from itertools import groupby
from statistics import median

from hstar.learning.curves import Speeds, bucket_limit, bucket_of, seconds_per_token
from hstar.learning.drafts import as_steps
from hstar.learning.evidence import Evidence, Identity
from hstar.learning.obstacles import Obstacle, main_obstacle
from hstar.learning.samples import Phase
from hstar.learning.targets import ContextWindow, Targets, choose_targets
from hstar.learning.threshold import cost_curve
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning

Point = tuple[float, float]
"""(depth, tokens per second)"""

_PLOTTED_GROWTH = 8
"""J is reported up to this many times the growth of a cycle."""


@dataclass(frozen=True)
class ProfileReport:
    identity: Identity
    observations: int
    learned: bool
    progress: float
    """From 0 to 1: how near the evidence is to being enough."""
    window: int | None
    speeds: Speeds | None
    """The best fit so far, even if not `learned`. `speeds.prefill.line` has `s0` and `k`."""
    prefill_points: list[Point]
    decode_points: list[Point]
    typical: WorkloadStats
    """The typical conversation, with its α, β, F, L and refetch rate."""
    targets: Targets
    """Its R (`keep`) and H* (`threshold`)."""
    rebuild_seconds: float | None
    """Its B."""
    costs: list[tuple[int, float]]
    """Its J(H), in seconds per token of growth. Empty until learned."""
    obstacle: Obstacle | None
    """Why it is not `learned`, if it has had turns enough."""


def report_on(evidence: Evidence, speeds: Speeds | None, tuning: Tuning) -> ProfileReport:
    progress = speeds.progress if speeds else 0.0
    in_force = speeds if progress >= 1 else None
    typical, room = evidence.typical or WorkloadStats(), ContextWindow.within(evidence.window)
    targets = choose_targets(tuning, room, in_force, round(typical.head), typical)
    cycle, rebuild, costs = targets.cycle, None, []
    if in_force:
        rebuild = cycle.rebuild(in_force)
        growth = max(1, targets.threshold - cycle.kept)
        highest = min(room.usable, cycle.kept + _PLOTTED_GROWTH * growth)
        costs = cost_curve(in_force, cycle, cycle.kept + growth // _PLOTTED_GROWTH, highest)

    points: dict[Phase, list[Point]] = {phase: [] for phase in Phase}
    for sample in evidence.samples():
        if speeds and sample.doubt and not speeds.prefix_cache:
            sample = sample._replace(start=0, doubt=0)
        sample = speeds.alone(as_steps(sample)) if speeds else sample
        if pace := seconds_per_token(sample, speeds.overhead if speeds else 0.0):
            points[sample.phase].append((sample.middle, 1 / pace))
    return ProfileReport(
        identity=evidence.identity,
        observations=evidence.observations,
        learned=in_force is not None,
        progress=progress,
        window=evidence.window,
        speeds=speeds,
        prefill_points=sorted(points[Phase.PREFILL]),
        decode_points=sorted(points[Phase.DECODE]),
        typical=typical,
        targets=targets,
        rebuild_seconds=rebuild,
        costs=costs,
        obstacle=None if in_force else main_obstacle(evidence.obstacles),
    )


def by_bucket(points: list[Point]) -> dict[int, float]:
    """Median speed of sorted points, by the depth at which their bucket ends."""
    buckets = groupby(points, key=lambda point: bucket_of(point[0]))
    return {bucket_limit(bucket): median(speed for _, speed in group) for bucket, group in buckets}
