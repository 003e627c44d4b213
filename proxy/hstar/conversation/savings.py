"""What a compaction cost the client, and an estimate of the time that a shorter prompt saved."""

from dataclasses import dataclass

from hstar.learning.curves import Speeds
from hstar.learning.samples import Measurement


@dataclass(frozen=True, slots=True)
class CompactionCost:
    """What the client waited for before its request could go."""

    making_seconds: float = 0.0
    warming_seconds: float = 0.0
    warmed_to: int | None = None
    """The compacted prompt's size, if it was prefilled ahead of the turn."""

    def rebuild_wait(self, seen: Measurement, added: int) -> float | None:
        """B, if the prefill was timed. The `added` tokens' share of it was due anyway."""
        if self.warmed_to:
            return self.warming_seconds
        if not seen.seen_prefill:
            return None
        guessed = seen.guess.tokens if seen.guess else 0
        cached = guessed if seen.cached_tokens is None else seen.cached_tokens
        rebuilt_share = max(0.0, 1 - added / max(1, seen.prompt_tokens - cached))
        return self.warming_seconds + seen.seen_prefill * rebuilt_share


def seconds_saved(speeds: Speeds, full: int, short: int, added: int, generated: int, rebuild: float) -> float:
    """The same turn at the `full` depth and at the `short` one. `added` tokens are read either way."""
    if not speeds.prefix_cache:
        rebuild = 0.0
    without = speeds.seconds(max(0, full - added), full, generated)
    return without - speeds.seconds(max(0, short - added), short, generated) - rebuild
