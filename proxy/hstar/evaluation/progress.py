"""The progress bar of the bench and the demo. It goes to stderr, and is gone when they finish."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

REFRESHES_PER_SECOND = 2  # few, since drawing competes with a model that runs on the CPU
ESTIMATE_SECONDS = 3600


class Bar:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("Starting", total=None)

    def start(self, turns: int) -> None:
        self._progress.reset(self._task, total=turns)

    def announce(self, stage: str) -> None:
        self._progress.update(self._task, description=stage)
        if not self._progress.console.is_terminal:
            self.say(stage)

    def say(self, line: str) -> None:
        self._progress.console.print(line, highlight=False, soft_wrap=True)

    def advance(self) -> None:
        self._progress.advance(self._task)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=REFRESHES_PER_SECOND,
        speed_estimate_period=ESTIMATE_SECONDS,
        disable=not console.is_terminal,
    ) as progress:
        yield Bar(progress)
