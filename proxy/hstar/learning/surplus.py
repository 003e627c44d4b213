"""Which profiles to give up. Some servers answer to any name, and each name would make a profile."""

from collections.abc import Iterable
from math import log2

from hstar.learning.curves import MIN_SAMPLES
from hstar.learning.evidence import HALF_LIFE_SECONDS, Evidence, Identity

MAX_PROFILES = 128
"""More models than one team runs, and a few megabytes."""
MAX_SLIGHT_PROFILES = 16
"""Of those with too few turns for a fit, which is where made-up names end."""


def surplus(profiles: Iterable[Evidence]) -> list[Identity]:
    """Those past either limit. The least used go first, and a turn counts for less as it ages."""
    ranked = sorted(profiles, key=_log_worth, reverse=True)
    slight = [each for each in ranked if each.observations < MIN_SAMPLES]
    others = [each for each in ranked if each.observations >= MIN_SAMPLES]
    return [each.identity for each in (*slight[MAX_SLIGHT_PROFILES:], *others[MAX_PROFILES:])]


def _log_worth(evidence: Evidence) -> float:
    return log2(1 + evidence.observations) + evidence.newest / HALF_LIFE_SECONDS
