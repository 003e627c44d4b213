"""A profile at run time: its evidence, and the curves in force.

Curves are held rather than refitted on every request, so that H* does not wander. They are replaced
when the evidence first suffices, when the machine's speed changes, and while the profile is young:
each time its evidence has doubled or reaches much deeper, since the first fit is an extrapolation.
"""

from collections import deque
from dataclasses import replace

from hstar.learning.curves import MIN_SAMPLES, Speeds
from hstar.learning.drift import DriftWatch
from hstar.learning.evidence import Evidence, Observation
from hstar.learning.obstacles import Obstacle
from hstar.learning.samples import Phase
from hstar.learning.workload import WorkloadStats

MATURE_OBSERVATIONS = 256
"""By then the buckets in use are full, so a refit would only trade one draw of the noise for another."""
MUCH_DEEPER = 1.5
"""A little more than a bucket's width: the sample is from a depth that the curves have only guessed at."""
MAX_UNSAVED = 5000
"""Bounds memory while the store is down. It is several times what the buckets would keep of them."""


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
        self._next_fit = 2 * self._seen if self._seen < MATURE_OBSERVATIONS else float("inf")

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
