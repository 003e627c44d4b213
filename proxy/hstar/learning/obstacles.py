"""Why a model's speeds are still not learned after plenty of traffic."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from hstar.learning.curves import MIN_DEPTH
from hstar.learning.samples import Measurement, Phase, Sample

PLENTY_OF_TURNS = 40
"""More than any fit needs, if the turns can be timed."""


class Obstacle(StrEnum):
    """The values are stored."""

    UNCOUNTED = "uncounted"
    MISCOUNTED = "miscounted"
    CROWDED = "crowded"
    UNFOLLOWED = "unfollowed"
    UNTIMED = "untimed"
    SHALLOW = "shallow"

    @property
    def cause(self) -> str:
        return _EXPLANATIONS[self][0]

    @property
    def remedy(self) -> str:
        return _EXPLANATIONS[self][1]


_EXPLANATIONS = {
    Obstacle.UNCOUNTED: (
        "The server's replies carry no token counts.",
        "Use a server that fills in `usage`, in streams too, or set --threshold yourself.",
    ),
    Obstacle.MISCOUNTED: (
        "The server's counts do not match the prompts: it cuts them, or counts several choices as one.",
        "Widen the server's window and ask for one choice, or set --threshold yourself.",
    ),
    Obstacle.CROWDED: (
        "Requests wait for the model to load, or behind others that hstar only relays.",
        "Have the server report its own timings, or run `hstar bench --save` while it is idle.",
    ),
    Obstacle.UNFOLLOWED: (
        "The server gives no cached counts, and the requests do not go on from earlier ones.",
        "Have the server report cached tokens, or run `hstar bench --save`.",
    ),
    Obstacle.UNTIMED: (
        "The replies are not streamed, carry no timings and are too short to time.",
        "Run `hstar bench --save`.",
    ),
    Obstacle.SHALLOW: (
        f"No prompt has reached {MIN_DEPTH:,} tokens, so the slowdown has not shown.",
        "Nothing needs doing: prompts this short are not worth compacting.",
    ),
}


def obstacle_in(seen: Measurement, samples: Iterable[Sample]) -> Obstacle | None:
    """What kept a counted request from showing how fast the server reads at depth."""
    if any(sample.phase is not Phase.DECODE for sample in samples):
        return Obstacle.SHALLOW if seen.prompt_tokens < MIN_DEPTH else None
    if seen.cached_tokens is None and seen.guess is None:
        return Obstacle.UNFOLLOWED
    return Obstacle.CROWDED if seen.queued else Obstacle.UNTIMED


def main_obstacle(met: Counter[Obstacle]) -> Obstacle | None:
    return met.most_common(1)[0][0] if met.total() >= PLENTY_OF_TURNS else None
