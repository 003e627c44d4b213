"""Telling a real change of speed from a bad minute."""

from collections import deque
from math import log
from statistics import median

from hstar.learning.curves import Speeds
from hstar.learning.samples import Sample

RECENT = 9
"""The miss is the median of this many samples, so a few evicted caches do not move it."""
MIN_CHANGE = log(1.25)
"""A smaller change hardly moves H*, and is not worth dropping the older samples for."""
MIN_SAMPLES = 24
MIN_SECONDS = 300.0
"""A change must outlast both, or a compile that briefly takes the cores would erase a profile."""
MAX_GAP_SECONDS = 60.0
"""A pause counts for no more than this, or two slow minutes a day apart would make a change."""


class DriftWatch:
    """Follows one phase's samples. Drift is a run, long in both count and time, that the curves miss."""

    def __init__(self, speeds: Speeds) -> None:
        self._speeds = speeds
        self._errors: deque[float] = deque(maxlen=RECENT)
        self._direction = self._count = 0
        self._since = self._last = self._lasted = 0.0

    def changed_since(self, sample: Sample) -> float | None:
        """Take a sample. Returns when the change began, once it is certain."""
        predicted = self._speeds.seconds(sample.start, sample.depth, sample.generated)
        if sample.weight < 1 or predicted <= 0 or (sample.load.written and self._speeds.neighbour is None):
            return None
        self._errors.append(log(self._speeds.alone(sample).seconds / predicted))
        error = median(self._errors)
        direction = (error > MIN_CHANGE) - (error < -MIN_CHANGE)
        if direction != self._direction:
            self._direction, self._count = direction, 0
            self._since, self._last, self._lasted = sample.at, sample.at, 0.0
        self._count += 1
        self._lasted += min(max(0.0, sample.at - self._last), MAX_GAP_SECONDS)
        self._last = sample.at
        certain = direction and self._count >= MIN_SAMPLES and self._lasted >= MIN_SECONDS
        return self._since if certain else None
