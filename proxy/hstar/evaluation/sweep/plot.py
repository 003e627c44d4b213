"""A sweep as a picture: time against threshold, and below it what each threshold kept."""

from math import nan
from typing import TYPE_CHECKING

from hstar.evaluation.showing import BLUE, GREEN, GREY, ORANGE
from hstar.evaluation.sweep.report import title_of
from hstar.evaluation.sweep.results import Sweep
from hstar.telemetry import display

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw(sweep: Sweep, figure: "Figure") -> None:
    figure.set_size_inches(8, 5.6)
    times, kept = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    times.set_title(title_of(sweep), parse_math=False)
    _draw_times(times, sweep)
    _draw_retention(kept, sweep)

    kept.set_xscale("log")
    kept.locator_params("x", subs=(1, 1.5, 2, 3, 4, 5, 7))
    kept.xaxis.set_major_formatter(lambda value, _: display.brief(value))
    kept.xaxis.set_minor_formatter("")
    kept.set_xlabel("Compaction threshold (tokens)")
    for axes in (times, kept):
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, fontsize="small", ncols=2)


def _draw_times(axes: "Axes", sweep: Sweep) -> None:
    arms = sweep.measured
    thresholds = [arm.threshold for arm in arms]
    axes.plot(thresholds, [arm.wall_seconds for arm in arms], "o-", color=BLUE, label="Wall (median)")
    runs = [(arm.threshold, run.wall_seconds) for arm in arms for run in arm.runs if len(arm.runs) > 1]
    if runs:
        axes.plot(*zip(*runs, strict=True), "_", color=BLUE, label="Each repeat")
    for phase, colour, style in (("decode", GREEN, "--"), ("prefill", GREY, "--"), ("rebuild", GREY, ":")):
        seconds = [arm.total(f"{phase}_seconds") or 0 for arm in arms]
        axes.plot(thresholds, seconds, style, color=colour, label=phase.capitalize())
    if sweep.profile.learned:
        learned = sweep.profile.targets.threshold
        axes.axvline(learned, color=ORANGE, label=f"Learned H* = {learned:,}")
    for arm in arms:
        label = " ".join([*arm.labels, *(["best"] if arm is sweep.best else [])])
        point = (arm.threshold, arm.wall_seconds)
        axes.annotate(label, point, xytext=(-3, 8), textcoords="offset points", ha="right")
    axes.set_ylim(0, 1.35 * max(run.wall_seconds for arm in arms for run in arm.runs))
    axes.set_ylabel("Simulated seconds" if sweep.simulated else "Seconds")


def _draw_retention(axes: "Axes", sweep: Sweep) -> None:
    thresholds = [arm.threshold for arm in sweep.measured]
    for kind, label, colour in (("names", "Paths and symbols", BLUE), ("lines", "Exact lines", GREEN)):
        shares = [getattr(arm.retention, kind) for arm in sweep.measured]
        shares = [nan if share is None else share for share in shares]
        axes.plot(thresholds, shares, ".-", color=colour, label=label)
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.set_ylim(0, 1.08)
    axes.set_ylabel("Still there\nwhen used")
