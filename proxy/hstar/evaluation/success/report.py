"""An evaluation as JSON, as tables and sentences, and as a picture."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from hstar.evaluation.offline.arms import HSTAR
from hstar.evaluation.showing import BLUE, GREY, curves_as_json, new_table
from hstar.evaluation.statistics import Paired
from hstar.evaluation.success.journal import EvalJournal, EvalSetup
from hstar.evaluation.success.scores import Cost, Results, Score
from hstar.jsonio import Json
from hstar.telemetry import display

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGNIFICANCE = 0.05


def as_json(journal: EvalJournal, results: Results) -> Json:
    return {
        "setup": journal.setup.model_dump(),
        **curves_as_json(journal.speeds()),
        "controls": {"passed": results.controls_passed, "checks": results.controls},
        "checks_by_kind": results.checks_by_kind,
        "arms": [asdict(score) for score in results.scores],
        "hstar_against": {
            arm: asdict(pair) | {"difference": pair.difference, "interval": pair.interval, "p": pair.p_value}
            for arm, pair in results.hstar_against.items()
        },
    }


def as_text(setup: EvalSetup, results: Results) -> Iterator[RenderableType]:
    scores = results.scores
    success = new_table(
        "", "Agreed" if setup.transcripts else "Passed", "95% interval", "Displaced", "Rereads"
    )
    kinds = new_table("", "Checks", *(score.arm for score in scores))
    time = new_table(
        "", "Prompt", "Whole task", "Prefilled", "Generated", "Measured", "Prefilled", "Generated"
    )
    for score in scores:
        interval = "-".join(map(display.percent, score.interval))
        counts = map(display.count, (score.displaced, score.rereads))
        success.add_row(score.arm, f"{score.passed}/{score.checks}", interval, *counts)
        time.add_row(
            score.arm, display.count(score.prompt_tokens), *_cells(score.whole_task), *_cells(score.measured)
        )
    for kind, checks in results.checks_by_kind.items():
        kinds.add_row(kind, str(checks), *(str(score.passed_by_kind[kind]) for score in scores))
    yield Text(_title(setup))
    if results.controls:
        yield Text(f"{results.controls_passed} of {results.controls} checks passed their control, and count.")
    for table in (success, kinds, time):
        yield from (Text(), table)
    yield Text(
        "\nWhole task: an estimate for every turn, scripted or not, at the speeds that the server showed."
        "\nMeasured: the requests that it got, which leave out most scripted turns.\n"
    )
    yield Text("\n".join(_verdict(setup, results)))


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


def _verdict(setup: EvalSetup, results: Results) -> Iterator[str]:
    scores = {score.arm: score for score in results.scores}
    if results.controls and not results.controls_passed:
        advice = "Raise --reply-tokens." if setup.transcripts else "Try --protocol text, or --questions."
        yield f"The model passed no control, so this run does not test success. {advice}"
    elif HSTAR in scores and scores[HSTAR].displaced == 0:
        yield (
            "hstar compacted nothing that a check depends on, so this run does not test it. "
            "Raise --tokens, or lower --window."
        )
    else:
        for arm, pair in results.hstar_against.items():
            yield _comparison(pair, scores[HSTAR], scores[arm])


def _comparison(pair: Paired, hstar: Score, other: Score) -> str:
    finding = "better" if pair.difference > 0 else "worse"
    low, high = (round(100 * bound) for bound in pair.interval)
    text = (
        f"Against {other.arm}, hstar is {finding if pair.p_value < SIGNIFICANCE else 'not shown to differ'}: "
        f"it won {pair.first_only} and lost {pair.second_only} (p = {pair.p_value:.2g}). "
        f"The difference is {round(100 * pair.difference):+} points (95% interval {low:+} to {high:+})"
    )
    if hstar.whole_task.seconds and other.whole_task.seconds:
        text += f", in {hstar.whole_task.seconds / other.whole_task.seconds:.2f} times the estimated time"
    return text + "."
