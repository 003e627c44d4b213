"""What the commands that measure share in showing their progress and their results."""

from math import isfinite

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table

from hstar.jsonio import Json
from hstar.learning.curves import Curve, Speeds

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
REFRESHES_PER_SECOND = 2  # few, since drawing competes with a model that runs on the CPU
ESTIMATE_SECONDS = 3600


class Bar(Progress):
    """It goes to stderr, and is gone when the block that it manages ends."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        super().__init__(
            *Progress.get_default_columns(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=REFRESHES_PER_SECOND,
            speed_estimate_period=ESTIMATE_SECONDS,
            disable=not console.is_terminal,
        )
        self._task = self.add_task("Starting", total=None)

    def expect(self, steps: int) -> None:
        self.reset(self._task, total=steps)

    def announce(self, stage: str) -> None:
        self.update(self._task, description=stage)
        if not self.console.is_terminal:
            self.say(stage)

    def say(self, line: str) -> None:
        self.console.print(line, highlight=False, soft_wrap=True)

    def step(self) -> None:
        self.advance(self._task)


def new_table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 1))
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def curves_as_json(speeds: Speeds | None) -> Json:
    def line_of(curve: Curve) -> Json:
        return {"s0": curve.line.s0, "k": curve.line.k if isfinite(curve.line.k) else None}

    return {
        "prefill": line_of(speeds.prefill) if speeds else None,
        "decode": line_of(speeds.decode) if speeds and speeds.decode else None,
    }
