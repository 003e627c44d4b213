"""What a profile has observed, in the form that is stored."""

from collections import deque
from dataclasses import astuple, dataclass, field
from itertools import pairwise
from typing import Any

import orjson

from hstar.learning.curves import Speeds, bucket_of, fit_speeds
from hstar.learning.samples import Phase, Sample
from hstar.learning.workload import WorkloadStats

BUCKET_SAMPLES = 32
HALF_LIFE_SECONDS = 14 * 86_400
FORGOTTEN_AFTER_SECONDS = 5 * HALF_LIFE_SECONDS
TYPICAL_SMOOTHING = 0.2
CACHE_CHECKS = 12
MIN_CACHE_HITS = 0.2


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


@dataclass
class Evidence:
    identity: Identity
    observations: int = 0
    window: int | None = None
    typical: WorkloadStats | None = None
    cache_hits: deque[bool] = field(default_factory=lambda: deque(maxlen=CACHE_CHECKS))
    buckets: dict[tuple[Phase, int], list[Sample]] = field(default_factory=dict)

    @property
    def cache_works(self) -> bool | None:
        """By the server's own cached counts, if it has given enough of them."""
        if len(self.cache_hits) < CACHE_CHECKS / 2:
            return None
        return sum(self.cache_hits) > MIN_CACHE_HITS * len(self.cache_hits)

    def add(self, observation: Observation) -> None:
        if (since := observation.forget_before) is not None:
            self.buckets = {key: [s for s in held if s.at >= since] for key, held in self.buckets.items()}
        self.observations += bool(observation.samples)
        self.window = observation.window or self.window
        if observation.cache_hit is not None:
            self.cache_hits.append(observation.cache_hit)
        if stats := observation.stats:
            self.typical = self.typical.toward(stats, TYPICAL_SMOOTHING) if self.typical else stats
        for sample in observation.samples:
            self.keep(sample)

    def samples(self) -> list[Sample]:
        """All samples, the older ones faded."""
        held = [sample for bucket in self.buckets.values() for sample in bucket]
        newest = max((sample.at for sample in held), default=0.0)
        return [
            sample._replace(weight=sample.weight * 0.5 ** ((newest - sample.at) / HALF_LIFE_SECONDS))
            for sample in held
            if newest - sample.at < FORGOTTEN_AFTER_SECONDS
        ]

    def speeds(self) -> Speeds | None:
        return fit_speeds(self.samples(), self.cache_works)

    def keep(self, sample: Sample) -> None:
        """Thin a full bucket where it is densest in time, so that one slow minute cannot fill it."""
        bucket = self.buckets.setdefault((sample.phase, bucket_of(sample.middle)), [])
        bucket.append(sample)
        if len(bucket) <= BUCKET_SAMPLES:
            return
        if sample.at - bucket[0].at > FORGOTTEN_AFTER_SECONDS:
            del bucket[0]
            return
        gaps = [(new.at - old.at) * new.weight for old, new in pairwise(bucket)]
        del bucket[1 + gaps.index(min(gaps))]


def dump_evidence(evidence: Evidence) -> bytes:
    stored = {
        "identity": evidence.identity,
        "observations": evidence.observations,
        "window": evidence.window,
        "typical": evidence.typical,
        "cache_hits": list(evidence.cache_hits),
        "samples": [tuple(sample) for bucket in evidence.buckets.values() for sample in bucket],
    }
    return orjson.dumps(stored)


def load_evidence(data: bytes) -> Evidence:
    """Raises ValueError if the data is not a profile."""
    try:
        stored: dict[str, Any] = orjson.loads(data)
        typical = stored["typical"] and WorkloadStats(**stored["typical"])
        evidence = Evidence(Identity(**stored["identity"]), stored["observations"], stored["window"], typical)
        evidence.cache_hits.extend(stored["cache_hits"])
        for fields in stored["samples"]:
            evidence.keep(Sample(*fields))
    except (KeyError, TypeError) as error:
        raise ValueError(f"unreadable profile: {error!r}") from error
    return evidence
