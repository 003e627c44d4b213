"""An evaluation as JSON, as tables and sentences, and as a picture."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from hstar.evaluation.offline.arms import HSTAR
from hstar.evaluation.showing import BLUE, GREY, curves_as_json, new_table
from hstar.evaluation.success.checks import KINDS
from hstar.evaluation.success.journal import EvalJournal, EvalSetup
from hstar.evaluation.success.scores import Cost, Score
from hstar.jsonio import Json
from hstar.telemetry import display

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_json(journal: EvalJournal, scores: list[Score]) -> Json:
    return {
        "setup": journal.setup.model_dump(),
        **curves_as_json(journal.speeds()),
        "arms": [asdict(score) for score in scores],
    }


def as_text(setup: EvalSetup, scores: list[Score]) -> Iterator[RenderableType]:
    success = new_table("", "Passed", "95% interval", *map(str.capitalize, KINDS), "Rereads")
    time = new_table(
        "", "Prompt", "Whole task", "Prefilled", "Generated", "Measured", "Prefilled", "Generated"
    )
    for score in scores:
        interval = "-".join(map(display.percent, score.interval))
        counts = map(str, [*score.passed_by_kind.values(), score.rereads])
        success.add_row(score.arm, f"{score.passed}/{score.checks}", interval, *counts)
        time.add_row(
            score.arm, display.count(score.prompt_tokens), *_cells(score.whole_task), *_cells(score.measured)
        )
    yield Text(_title(setup) + "\n")
    yield success
    yield Text()
    yield time
    yield Text(
        "\nWhole task: an estimate for every turn, scripted or not, at the speeds that the server showed."
        "\nMeasured: the requests that it got, which leave out most scripted turns.\n"
    )
    yield Text("\n".join(_verdict(*scores)))


def draw(setup: EvalSetup, scores: list[Score], figure: "Figure") -> None:
    """Each arm's success, and beside it the time of the whole task."""
    figure.set_size_inches(8, 2.8)
    figure.suptitle(_title(setup), parse_math=False)
    success, time = figure.subplots(1, 2, sharey=True)
    for score in reversed(scores):
        colour = BLUE if score.arm == HSTAR else GREY
        success.plot(score.interval, [score.arm] * 2, "|-", color=colour)
        success.plot([score.success], [score.arm], "o", color=colour, clip_on=False)
        time.barh([score.arm], [score.whole_task.seconds or 0], height=0.5, color=colour)
    success.set(xlim=(0, 1), xlabel="Checks passed, with the 95% interval")
    success.xaxis.set_major_formatter("{x:.0%}")
    time.set_xlabel("Seconds for the whole task, estimated")
    for axes in (success, time):
        axes.grid(axis="x", alpha=0.25)


def _title(setup: EvalSetup) -> str:
    return f"{display.printable(setup.model)}, window {setup.window:,}"


def _cells(cost: Cost) -> list[str]:
    return [display.duration(cost.seconds), display.count(cost.prefilled), display.count(cost.generated)]


def _verdict(whole: Score, hstar: Score, *others: Score) -> Iterator[str]:
    if hstar.prompt_tokens >= whole.prompt_tokens:
        yield "hstar compacted nothing, so this run does not test it. Raise --tokens, or lower --window."
        return
    for other in (whole, *others):
        low, high = other.interval
        place = "below" if hstar.success < low else "above" if hstar.success > high else "within"
        sentence = f"Against {other.arm}, hstar's success is {place} the interval"
        if hstar.whole_task.seconds and other.whole_task.seconds:
            sentence += (
                f", in {hstar.whole_task.seconds / other.whole_task.seconds:.2f} times the estimated time"
            )
        yield sentence + "."
