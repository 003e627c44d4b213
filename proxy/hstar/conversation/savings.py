"""What a compaction cost the client, and an estimate of the time that a shorter prompt saved."""

from dataclasses import dataclass, replace

from hstar.learning.curves import Speeds
from hstar.learning.samples import Measurement


@dataclass(frozen=True, slots=True)
class CompactionCost:
    """What the client waited for before its request could go."""

    making_seconds: float = 0.0
    warming_seconds: float = 0.0
    warmed_to: int | None = None
    """The compacted prompt's size, if it was prefilled ahead of the turn."""
    disowned: bool = False
    """The compaction was made in a pause, but its warm-up was cancelled or another request came between."""

    def shared(self, summary_seconds: float, others: int) -> "CompactionCost":
        """F. The server's time holds up all who share it, but the planner's holds up only one of them."""
        on_server = min(summary_seconds, self.making_seconds)
        return replace(self, making_seconds=on_server + (self.making_seconds - on_server) / (1 + others))

    def rebuild_wait(self, seen: Measurement, added: int, speeds: Speeds | None = None) -> float | None:
        """B, if it can be told. The time for the `added` tokens was due anyway."""
        depth, prefill = seen.prompt_tokens, seen.seen_prefill
        read = max(1, depth - (seen.likely_cached or 0))
        if prefill and self.disowned and not seen.queued and seen.seen_decode is not None:
            # A server's own timing leaves out the wait for a cancelled batch to end.
            prefill = max(prefill, seen.total_wait - seen.seen_decode)
        if prefill and speeds and (self.disowned or (self.warmed_to and seen.cached_tokens is None)):
            # What the warm-up left in the cache is a guess, but the time tells.
            rebuilding = prefill - speeds.seconds(max(0, depth - added), depth, 0)
        elif prefill:
            rebuilding = prefill * (1 - added / read)
        elif speeds and seen.cached_tokens is not None:
            rebuilding = speeds.prefill.seconds(depth - read, max(depth - read, depth - added))
        else:
            return self.warming_seconds if self.warmed_to else None
        return self.warming_seconds + max(0.0, rebuilding)


def seconds_saved(
    speeds: Speeds, full: int, short: int, added: int, generated: float, rebuild: float
) -> float:
    """The same turn at the `full` depth and at the `short` one. `added` tokens are read either way."""
    if not speeds.prefix_cache:
        rebuild = 0.0
    without = speeds.seconds(max(0, full - added), full, generated)
    return without - speeds.seconds(max(0, short - added), short, generated) - rebuild
