"""A profile at run time: its evidence, and the curves in force.

Curves are held rather than refitted on every request, so that H* does not wander. They are replaced
when the evidence first suffices, when the machine's speed changes, and while the profile is young:
each time its evidence has doubled or reaches much deeper, since the first fit is an extrapolation.
"""

from collections import deque
from dataclasses import replace
from heapq import nlargest
from math import log
from statistics import median

from hstar.learning.curves import MIN_SAMPLES, Speeds
from hstar.learning.evidence import Evidence, Observation
from hstar.learning.obstacles import Obstacle
from hstar.learning.samples import NO_DRAFTS, Phase, Sample
from hstar.learning.workload import WorkloadStats

MATURE_OBSERVATIONS = 256
"""By then the buckets in use are full, so a refit would only trade one draw of the noise for another."""
FLAT_GROWTH = 1.25
"""Flat curves are refitted sooner. Nothing is compacted under them, which is dear if noise hid a slope."""
MUCH_DEEPER = 1.5
"""A little more than a bucket's width: the sample is from a depth that the curves have only guessed at."""
MAX_UNSAVED = 5000
"""Bounds memory while the store is down. It is several times what the buckets would keep of them."""

RECENT = 9
"""The miss is the median of this many samples, so a few evicted caches do not move it."""
MIN_CHANGE = log(1.25)
"""A smaller change hardly moves H*, and is not worth dropping the older samples for."""
MIN_DRIFT_SAMPLES = 24
MIN_DRIFT_SECONDS = 300.0
"""A change must outlast both, or a compile that briefly takes the cores would erase a profile."""
MAX_GAP_SECONDS = 60.0
"""A pause counts for no more than this, or two slow minutes a day apart would make a change."""


class Profile:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.unsaved: deque[Observation] = deque(maxlen=MAX_UNSAVED)
        self.announced: Obstacle | None = None
        """The reason last logged for its not being learned."""
        self._start_over()

    def _start_over(self) -> None:
        self.speeds: Speeds | None = None
        self.tentative: Speeds | None = None
        """The latest fit, in force or not."""
        self._watches: dict[Phase, DriftWatch] = {}
        self._seen = self._deepest = 0
        self._next_fit: float = MIN_SAMPLES
        self._surprised = False

    @property
    def typical(self) -> WorkloadStats:
        return self.evidence.typical or WorkloadStats()

    @property
    def wants_fit(self) -> bool:
        """Whether to fit the evidence and pass the result to `adopt`."""
        return self._surprised or self._seen >= self._next_fit

    def observe(self, observation: Observation) -> None:
        for sample in observation.samples:
            watch = self._watches.get(sample.phase)
            if watch and (since := watch.changed_since(sample)) is not None:
                observation = replace(observation, forget_before=since)
                self._watches, self._seen, self._next_fit = {}, 0, MIN_SAMPLES
            if sample.phase is not Phase.DECODE and sample.depth > MUCH_DEEPER * self._deepest:
                self._deepest, self._surprised = sample.depth, self._seen >= MIN_SAMPLES
        cache_worked = self.evidence.cache_works
        self.evidence.add(observation)
        self.unsaved.append(observation)
        self._seen += bool(observation.samples)
        self._surprised |= self.evidence.cache_works != cache_worked

    def adopt(self, speeds: Speeds | None) -> None:
        """Put a fit in force, if the evidence behind it is enough."""
        self._surprised, self.tentative = False, speeds
        if speeds is None or speeds.progress < 1:
            self._next_fit = self._seen + 1 + self._seen // 4
            return
        self.speeds = speeds
        self._watches = {phase: DriftWatch(speeds) for phase in Phase}
        self._seen, self._deepest = max(self._seen, speeds.samples), speeds.deepest
        growth = 2 if speeds.slows_with_depth else FLAT_GROWTH
        self._next_fit = growth * self._seen if self._seen < MATURE_OBSERVATIONS else float("inf")

    def merged(self, stored: Evidence, saved: int) -> None:
        """Take the store's evidence, which now holds the first `saved` unsaved observations."""
        for _ in range(min(saved, len(self.unsaved))):
            self.unsaved.popleft()
        for observation in self.unsaved:
            stored.add(observation)
        was_reset = stored.observations < self.evidence.observations - MAX_UNSAVED * (saved == MAX_UNSAVED)
        learned_elsewhere = self.speeds is None and stored.observations > self.evidence.observations
        self.evidence = stored
        if was_reset:
            self._start_over()
        self._surprised |= learned_elsewhere


class DriftWatch:
    """Tells drift from a bad minute in one phase: a run, long in count and time, that the curves miss."""

    def __init__(self, speeds: Speeds) -> None:
        self._speeds = speeds
        self._errors: deque[float] = deque(maxlen=RECENT)
        self._direction = self._count = 0
        self._since = self._last = self._lasted = 0.0

    def changed_since(self, sample: Sample) -> float | None:
        """Take a sample. Returns when the change began, once it is certain."""
        if sample.drafts != NO_DRAFTS:
            return None
        predicted = self._speeds.seconds(sample.start, sample.depth, sample.generated)
        if sample.weight < 1 or predicted <= 0 or (sample.load.written and self._speeds.neighbour is None):
            return None
        self._errors.append(log(self._speeds.alone(sample).seconds / predicted))
        error = median(self._errors)
        # Drafts that the server does not count make many replies faster, and a faster machine makes all.
        slow = min(nlargest(2, self._errors)) if sample.generated else error
        direction = (error > MIN_CHANGE) - (slow < -MIN_CHANGE)
        if direction != self._direction:
            self._direction, self._count = direction, 0
            self._since, self._last, self._lasted = sample.at, sample.at, 0.0
        self._count += 1
        self._lasted += min(max(0.0, sample.at - self._last), MAX_GAP_SECONDS)
        self._last = sample.at
        certain = direction and self._count >= MIN_DRIFT_SAMPLES and self._lasted >= MIN_DRIFT_SECONDS
        return self._since if certain else None
