"""Bounds on what a server can truly report. A number outside them is taken as unknown."""

MOST_TOKENS = 100_000_000
"""Ten times the longest window on offer."""
SHORTEST_SECONDS = 1e-7
LONGEST_SECONDS = 86_400.0
"""No client waits a day for one reply."""


def is_duration(seconds: float) -> bool:
    return SHORTEST_SECONDS <= seconds <= LONGEST_SECONDS
