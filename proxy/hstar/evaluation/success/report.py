"""An evaluation as JSON, and as tables and sentences."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.console import RenderableType
from rich.text import Text

from hstar.evaluation.success.checks import KINDS
from hstar.evaluation.success.journal import Journal, Setup
from hstar.evaluation.success.scores import Cost, Score
from hstar.evaluation.sweep.report import line_of, new_table
from hstar.jsonio import Json
from hstar.telemetry import display


def as_json(journal: Journal, scores: list[Score]) -> Json:
    speeds = journal.speeds()
    return {
        "setup": journal.setup.model_dump(),
        "prefill": line_of(speeds.prefill) if speeds else None,
        "decode": line_of(speeds.decode) if speeds and speeds.decode else None,
        "arms": [asdict(score) for score in scores],
    }


def title_of(setup: Setup) -> str:
    return f"{display.printable(setup.model)}, window {setup.window:,}"


def as_text(setup: Setup, scores: list[Score]) -> Iterator[RenderableType]:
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
    yield Text(title_of(setup) + "\n")
    yield success
    yield Text()
    yield time
    yield Text(
        "\nWhole task: an estimate for every turn, scripted or not, at the speeds that the server showed."
        "\nMeasured: the requests that it got, which leave out most scripted turns.\n"
    )
    yield Text("\n".join(_verdict(*scores)))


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
