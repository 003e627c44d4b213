"""An evaluation as a picture: each arm's success, and beside it the time of the whole task."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hstar.evaluation.offline.arms import HSTAR
from hstar.evaluation.success.scores import Score
from hstar.evaluation.sweep.plot import BLUE, GREY


def write_plot(title: str, scores: list[Score], path: Path) -> None:
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    success, time = figure.subplots(1, 2, sharey=True)
    for score in reversed(scores):
        colour = BLUE if score.arm == HSTAR else GREY
        success.plot(score.interval, [score.arm] * 2, "|-", color=colour)
        success.plot([score.success], [score.arm], "o", color=colour, clip_on=False)
        time.barh([score.arm], [score.whole_task.seconds or 0], height=0.5, color=colour)
    success.set(xlim=(0, 1), xlabel="Checks passed, with the 95% interval")
    success.xaxis.set_major_formatter(PercentFormatter(1))
    time.set_xlabel("Seconds for the whole task, estimated")
    for axes in (success, time):
        axes.grid(axis="x", alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
