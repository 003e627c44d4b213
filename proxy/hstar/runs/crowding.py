"""A head that crowds the window. No compaction touches it, so what is left fills again in a turn or two."""

from dataclasses import dataclass
from itertools import count

from hstar.dialects.preamble import Preamble
from hstar.learning.targets import ContextWindow
from hstar.settings import Tuning

LEAST_ROOM = 12_000
"""For history, in tokens. A compaction keeps the newest few tool results, and as many more must then fit."""
HEAD_SHARE = 1 / 3
"""Below this share of the window, the head is not what makes it small."""
WINDOW_STEP = 8192


@dataclass(frozen=True)
class Crowding:
    head: int
    window: int

    @property
    def complaint(self) -> str:
        taken = f"The system prompt, tools and task take about {self.head:,} tokens"
        if self.head >= self.window:
            return f"{taken}, which do not fit the window of {self.window:,}."
        return f"{taken} of a window of {self.window:,}, so an agent is compacted every turn or two."

    @property
    def remedy(self) -> str:
        enough = next(size for size in count(WINDOW_STEP, WINDOW_STEP) if _is_roomy(self.head, size))
        return (
            f"Widen the window to {enough:,} or more, on the server and in any --window, "
            "or give the agent fewer tools and shorter instructions."
        )

    def __str__(self) -> str:
        return f"{self.complaint} {self.remedy}"


def crowding_of(head: int | None, window: int | None) -> Crowding | None:
    """None if there is room, or if either size is unknown."""
    if not head or not window or head <= HEAD_SHARE * window or _is_roomy(head, window):
        return None
    return Crowding(head, window)


def has_lean_tools(tuning: Tuning, preamble: Preamble, window: int | None, so_far: bool = False) -> bool:
    """Unless the user has said, only where the preamble crowds the window, and then for the rest of the run.

    The size is not calibrated, since every process must come to the same answer.
    """
    if not preamble.tools or tuning.lean_tools is False:
        return False
    return tuning.lean_tools or so_far or crowding_of(preamble.size, window) is not None


def _is_roomy(head: int, window: int) -> bool:
    return ContextWindow.within(window).usable - head >= LEAST_ROOM
