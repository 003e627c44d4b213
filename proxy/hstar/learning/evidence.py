"""What a profile has observed, in the form that is stored, and how much of that is kept."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from heapq import nlargest
from itertools import pairwise
from math import log2
from typing import Any

import orjson

from hstar.adaptations import Support
from hstar.learning.curves import MIN_SAMPLES, Speeds, bucket_of, fit_speeds
from hstar.learning.obstacles import Obstacle
from hstar.learning.reasoning import Shown
from hstar.learning.samples import IDLE, NO_DRAFTS, Drafts, Load, Phase, Sample
from hstar.learning.workload import WorkloadStats
from hstar.possible import MOST_TOKENS

BUCKET_SAMPLES = 32
"""Enough for a steady median. Capped by depth, or the common shallow turns would crowd out the deep ones."""
HALF_LIFE_SECONDS = 14 * 86_400
"""Slow, as it only has to follow gradual change, such as a driver's updates. DriftWatch sees the sudden."""
FORGOTTEN_AFTER_SECONDS = 5 * HALF_LIFE_SECONDS
"""By then a sample has 3% of its weight, but would still count in full towards a median."""
FRESH_SAMPLES = 32
"""Age counts back from the oldest of this many, so a pause or a leap of the clock leaves enough to fit."""
CLOCK_SKEW_SECONDS = 3600
"""Replicas' clocks, and their delays in saving, differ by less. A longer step back is a clock being reset."""
TYPICAL_SMOOTHING = 0.2
"""The typical conversation follows about the last five reports, so no single one sets it."""
CACHE_CHECKS = 12
"""Half of these are needed for a verdict, so it is ready about when the curves are."""
MIN_CACHE_HITS = 0.2
"""A working cache misses often when agents evict each other, but one that is off never hits."""
_OWN_FIELDS = Sample._fields.index("load")
_LOAD_END = _OWN_FIELDS + len(IDLE)

MAX_PROFILES = 128
"""More models than one team runs. Some servers answer to any name, and each name would make a profile."""
MAX_SLIGHT_PROFILES = 16
"""Of those with too few turns for a fit, which is where made-up names end."""


@dataclass(frozen=True)
class Identity:
    """What makes a profile. The window and the server's build do not."""

    backend: str
    model: str
    quantisation: str
    kv_cache: str
    hardware: str

    @property
    def key(self) -> str:
        return orjson.dumps(astuple(self)).decode()


@dataclass(frozen=True, slots=True)
class Observation:
    """One request's contribution. Replicas each add their own to the stored evidence."""

    samples: list[Sample]
    window: int | None = None
    cache_hit: bool | None = None
    stats: WorkloadStats | None = None
    forget_before: float | None = None
    """The machine's speed changed at this time."""
    obstacle: Obstacle | None = None
    reasoning_shown: Shown | None = None
    support: dict[str, Support] | None = None


@dataclass
class Evidence:
    identity: Identity
    observations: int = 0
    window: int | None = None
    typical: WorkloadStats | None = None
    cache_hits: deque[bool] = field(default_factory=lambda: deque(maxlen=CACHE_CHECKS))
    buckets: dict[tuple[Phase, int], list[Sample]] = field(default_factory=dict)
    reasoning_shown: Shown = Shown.ALL
    obstacles: Counter[Obstacle] = field(default_factory=Counter)
    support: dict[str, Support] = field(default_factory=dict)
    """How the server treats each form of request, as far as is known."""
    newest: float = 0.0
    """The time of the newest sample."""

    @property
    def cache_works(self) -> bool | None:
        """By the server's own cached counts, if it has given enough of them."""
        if len(self.cache_hits) < CACHE_CHECKS / 2:
            return None
        return sum(self.cache_hits) > MIN_CACHE_HITS * len(self.cache_hits)

    def add(self, observation: Observation) -> None:
        if observation.samples and (now := observation.samples[0].at) < self.newest - CLOCK_SKEW_SECONDS:
            self._set_back_to(now)
        if (since := observation.forget_before) is not None:
            self.buckets = {key: [s for s in held if s.at >= since] for key, held in self.buckets.items()}
        self.observations += bool(observation.samples)
        self.window = observation.window or self.window
        self.reasoning_shown = observation.reasoning_shown or self.reasoning_shown
        self.support.update(observation.support or {})
        if observation.obstacle:
            self.obstacles[observation.obstacle] += 1
        if observation.cache_hit is not None:
            self.cache_hits.append(observation.cache_hit)
        if (stats := observation.stats) and _is_possible(stats):
            self.typical = self.typical.toward(stats, TYPICAL_SMOOTHING) if self.typical else stats
        for sample in observation.samples:
            self.keep(sample)

    def samples(self) -> list[Sample]:
        """All samples, the older ones faded."""
        held = [sample for bucket in self.buckets.values() for sample in bucket]
        now = min(nlargest(FRESH_SAMPLES, (sample.at for sample in held)), default=0.0)
        return [
            sample._replace(weight=sample.weight * 0.5 ** (max(0.0, now - sample.at) / HALF_LIFE_SECONDS))
            for sample in held
            if now - sample.at < FORGOTTEN_AFTER_SECONDS
        ]

    def speeds(self) -> Speeds | None:
        return fit_speeds(self.samples(), self.cache_works)

    def keep(self, sample: Sample) -> None:
        """Thin a full bucket where it is densest in time, so that one slow minute cannot fill it."""
        if not sample.is_possible:
            return
        self.newest = max(self.newest, sample.at)
        bucket = self.buckets.setdefault((sample.phase, bucket_of(sample.middle)), [])
        bucket.append(sample)
        if len(bucket) <= BUCKET_SAMPLES:
            return
        if sample.at - bucket[0].at > FORGOTTEN_AFTER_SECONDS:
            del bucket[0]
            return
        gaps = [(new.at - old.at) * new.weight for old, new in pairwise(bucket)]
        del bucket[1 + gaps.index(min(gaps))]

    def _set_back_to(self, now: float) -> None:
        """Samples from the future would outweigh all that follow, and never be thinned."""
        self.newest = now
        for bucket in self.buckets.values():
            bucket[:] = [sample._replace(at=min(sample.at, now)) for sample in bucket]


def _is_possible(stats: WorkloadStats) -> bool:
    """An infinity is stored as null."""
    return all(value is not None and 0 <= value <= MOST_TOKENS for value in vars(stats).values())


def dump_evidence(evidence: Evidence) -> bytes:
    stored = {
        "identity": evidence.identity,
        "observations": evidence.observations,
        "window": evidence.window,
        "typical": evidence.typical,
        "cache_hits": list(evidence.cache_hits),
        "reasoning_shown": evidence.reasoning_shown,
        "obstacles": {obstacle.value: count for obstacle, count in evidence.obstacles.items()},
        "support": evidence.support,
        "samples": [_fields(sample) for bucket in evidence.buckets.values() for sample in bucket],
    }
    return orjson.dumps(stored)


def _fields(sample: Sample) -> tuple[object, ...]:
    """Flat, and without the parts at its end that say nothing."""
    flat = (*sample[:_OWN_FIELDS], *sample.load, *sample.drafts)
    if sample.drafts != NO_DRAFTS:
        return flat
    return flat[: _OWN_FIELDS if sample.load == IDLE else _LOAD_END]


def load_evidence(data: bytes) -> Evidence:
    """Raises ValueError if the data is not a profile."""
    try:
        stored: dict[str, Any] = orjson.loads(data)
        typical = stored["typical"] and WorkloadStats(**stored["typical"])
        typical = typical if typical and _is_possible(typical) else None
        evidence = Evidence(Identity(**stored["identity"]), stored["observations"], stored["window"], typical)
        evidence.cache_hits.extend(stored["cache_hits"])
        evidence.reasoning_shown = Shown(stored.get("reasoning_shown", Shown.ALL))
        evidence.obstacles.update(
            {Obstacle(name): count for name, count in stored.get("obstacles", {}).items()}
        )
        evidence.support.update({form: Support(said) for form, said in stored.get("support", {}).items()})
        for fields in stored["samples"]:
            if None not in fields:
                load, drafts = Load(*fields[_OWN_FIELDS:_LOAD_END]), Drafts(*fields[_LOAD_END:])
                evidence.keep(Sample(*fields[:_OWN_FIELDS])._replace(load=load, drafts=drafts))
    except (KeyError, TypeError) as error:
        raise ValueError(f"unreadable profile: {error!r}") from error
    return evidence


def surplus(profiles: Iterable[Evidence]) -> list[Identity]:
    """The profiles past either limit. The least used go first, and a turn counts for less as it ages."""
    ranked = sorted(profiles, key=_log_worth, reverse=True)
    slight = [each for each in ranked if each.observations < MIN_SAMPLES]
    others = [each for each in ranked if each.observations >= MIN_SAMPLES]
    return [each.identity for each in (*slight[MAX_SLIGHT_PROFILES:], *others[MAX_PROFILES:])]


def _log_worth(evidence: Evidence) -> float:
    return log2(1 + evidence.observations) + evidence.newest / HALF_LIFE_SECONDS
