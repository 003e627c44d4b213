"""A run's id: eight random hex digits, then eight for its start, so that its rows are quick to find."""

import re

CLOCK_SKEW_SECONDS = 3600

_ID = re.compile(r"[0-9a-f]{8}([0-9a-f]{8})")


def new_run_id(chance: bytes, now: float) -> str:
    return f"{chance[:4].hex()}{int(now):08x}"


def earliest_time(run: str) -> float | None:
    """No turn of the run is older than this. None if the text is no run's id."""
    found = _ID.fullmatch(run)
    return int(found[1], 16) - CLOCK_SKEW_SECONDS if found else None
