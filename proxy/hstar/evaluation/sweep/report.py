"""A sweep as JSON, and as tables and sentences."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import median

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from hstar.evaluation.showing import curves_as_json, new_table
from hstar.evaluation.sweep.results import LEARNED, Sweep, SweepArm, pooled
from hstar.jsonio import Json
from hstar.learning.evidence import Evidence
from hstar.learning.report import by_bucket, report_on
from hstar.settings import Tuning
from hstar.telemetry import display

UNEQUAL_WORK = 1.1
"""Runs whose generated tokens differ by this factor are not a fair comparison."""


def as_json(sweep: Sweep) -> Json:
    return {
        "simulated": sweep.simulated,
        "profile": asdict(sweep.profile.identity),
        "window": sweep.window,
        "keep": sweep.keep,
        "learned": {
            "threshold": sweep.profile.targets.threshold if sweep.profile.learned else None,
            "over_best": sweep.learned and _over_best(sweep, sweep.learned),
            **curves_as_json(sweep.profile.speeds),
        },
        "best_threshold": sweep.best.threshold,
        "thresholds": [_arm_json(sweep, arm) for arm in sweep.measured],
    }


def title_of(sweep: Sweep) -> str:
    identity = sweep.profile.identity
    model = "Simulated server" if sweep.simulated else f"{identity.model} on {identity.backend}"
    return f"{display.printable(model)}, window {sweep.window:,}, keeping {sweep.keep:,} tokens"


def as_text(sweep: Sweep) -> Iterator[RenderableType]:
    yield Text(title_of(sweep) + "\n")
    yield _times(sweep)
    yield Text("\nMedian seconds. Names, Lines: share still in the prompt when a turn used them.\n")
    yield _speeds(sweep)
    yield Text("\n" + "\n".join(_verdict(sweep)))


def _arm_json(sweep: Sweep, arm: SweepArm) -> Json:
    prefill, decode = _by_depth([arm])
    return {
        "threshold": arm.threshold,
        "labels": arm.labels,
        "wall_seconds": arm.wall_seconds,
        "wall_seconds_by_repeat": [run.wall_seconds for run in arm.runs],
        "over_best": _over_best(sweep, arm),
        "prefill_seconds": arm.total("prefill_seconds"),
        "decode_seconds": arm.total("decode_seconds"),
        "rebuild_seconds": arm.total("rebuild_seconds"),
        "compactions": median(run.compactions for run in arm.runs),
        "output_tokens": arm.total("output_tokens"),
        "names_kept": arm.retention.names,
        "lines_kept": arm.retention.lines,
        "speed_by_depth": [
            {"up_to": depth, "prefill": prefill.get(depth), "decode": decode.get(depth)}
            for depth in sorted(prefill | decode)
        ],
    }


def _times(sweep: Sweep) -> Table:
    table = new_table(
        "Threshold", "Wall", "vs best", "Prefill", "Decode", "Rebuild", "Compacted", "Names", "Lines"
    )
    for arm in sweep.measured:
        phases = [arm.total(f"{phase}_seconds") for phase in ("prefill", "decode", "rebuild")]
        table.add_row(
            " ".join([*arm.labels, f"{arm.threshold:,}"]),
            _seconds(arm.wall_seconds),
            "best" if arm is sweep.best else f"{_over_best(sweep, arm):+.1%}",
            *map(_seconds, phases),
            display.count(median(run.compactions for run in arm.runs)),
            display.percent(arm.retention.names),
            display.percent(arm.retention.lines),
            style="bold" if LEARNED in arm.labels else None,
        )
    return table


def _speeds(sweep: Sweep) -> Table:
    table = new_table("Depth up to", "Prefill tokens/s", "Decode tokens/s")
    prefill, decode = _by_depth(sweep.measured)
    for depth in sorted(prefill | decode):
        table.add_row(f"{depth:,}", display.count(prefill.get(depth)), display.brief(decode.get(depth)))
    return table


def _verdict(sweep: Sweep) -> Iterator[str]:
    best, learned = sweep.best, sweep.learned
    if not sweep.profile.learned:
        yield "The learning run was too short to learn H*. Try a longer workload."
    elif learned is best:
        yield f"The learned H* ({sweep.profile.targets.threshold:,}) was the fastest threshold."
    elif learned:
        yield (
            f"The learned H* ({sweep.profile.targets.threshold:,}) took {_over_best(sweep, learned):.1%} "
            f"longer than the best threshold ({best.threshold:,})."
        )
    for arm in sweep.measured:
        if learned and (shares := [label for label in arm.labels if label != LEARNED]):
            ratio = arm.wall_seconds / learned.wall_seconds
            yield f"Compacting at {', '.join(shares)} of the window took {ratio:.2f} times as long as at H*."

    repeats = [[run.wall_seconds for run in arm.runs] for arm in sweep.measured if len(arm.runs) > 1]
    if repeats:
        noise = median(max(each) / min(each) - 1 for each in repeats)
        yield f"Repeats of one threshold typically differed by {noise:.1%}: treat smaller gaps as ties."
    generated = [total for arm in sweep.measured if (total := arm.total("output_tokens"))]
    if generated and max(generated) > UNEQUAL_WORK * min(generated):
        yield (
            f"The work was not equal: runs generated from {min(generated):,.0f} to {max(generated):,.0f} "
            "tokens, because the server ended replies early. A lower --reply-tokens evens that out."
        )
    yield "Task success is not measured." + (" All times are simulated." if sweep.simulated else "")


def _by_depth(arms: list[SweepArm]) -> tuple[dict[int, float], dict[int, float]]:
    """Prefill and decode speeds."""
    runs = [run for arm in arms for run in arm.runs]
    evidence = pooled(Evidence(runs[0].evidence.identity), runs)
    report = report_on(evidence, evidence.speeds(), Tuning())
    return by_bucket(report.prefill_points), by_bucket(report.decode_points)


def _over_best(sweep: Sweep, arm: SweepArm) -> float:
    return arm.wall_seconds / sweep.best.wall_seconds - 1


def _seconds(seconds: float | None) -> str:
    return display.UNKNOWN if seconds is None else f"{seconds:,.1f}"
