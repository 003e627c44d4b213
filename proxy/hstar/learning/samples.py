"""Timed pieces of work, and how a served request is read as such."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from hstar.possible import MOST_TOKENS, is_duration

CONTENDED_WEIGHT = 0.1
"""For a request that was slowed by others of which nothing is known. A busy server may give no better."""
SUM_ONLY_WEIGHT = 0.25
"""For the sum of both phases, which says less than either. Some agents produce nothing else."""
MIN_DECODED = 4
"""The time of fewer tokens is mostly jitter."""


class Phase(StrEnum):
    PREFILL = "prefill"
    DECODE = "decode"
    BOTH = "both"


class Load(NamedTuple):
    """The work that a server did for other requests meanwhile: tokens, and the sums of their depths."""

    read: int = 0
    read_depth: int = 0
    written: int = 0
    written_depth: int = 0


IDLE = Load()


class Drafts(NamedTuple):
    """The tokens that a server guessed ahead for one reply, and how many of them were right."""

    drafted: int = 0
    accepted: int = 0


NO_DRAFTS = Drafts()


class Sample(NamedTuple):
    """It took `seconds` to prefill from `start` to `depth` and then generate `generated` tokens."""

    at: float
    start: int
    depth: int
    generated: int
    seconds: float
    weight: float = 1.0
    doubt: int = 0
    """By how many tokens `start` may be off. Zero only if the server reported it."""
    from_outside: bool = False
    """Timed by the proxy, so the network's and the scheduler's jitter are in it."""
    load: Load = IDLE
    drafts: Drafts = NO_DRAFTS

    @property
    def phase(self) -> Phase:
        if not self.generated:
            return Phase.PREFILL
        return Phase.DECODE if self.start == self.depth else Phase.BOTH

    @property
    def is_possible(self) -> bool:
        """One that is not could overflow the fit, however little it weighed."""
        counts = (self.start, self.depth - self.start, self.generated, self.doubt, *self.drafts)
        did_work = self.depth > self.start or self.generated > 0
        return did_work and all(0 <= each <= MOST_TOKENS for each in counts) and is_duration(self.seconds)

    @property
    def middle(self) -> float:
        """The depth that the work was done at, on average."""
        return self.depth + self.generated / 2 if self.generated else (self.start + self.depth) / 2


@dataclass(frozen=True, slots=True)
class CacheGuess:
    """How much of a prompt the server should have had cached, judging by the prompt before."""

    tokens: int
    doubt: int


class Visit(NamedTuple):
    """How many requests a server had been sent, this one included, and how many connections had broken."""

    number: int
    breaks: int


UNNUMBERED = Visit(0, 0)


@dataclass(frozen=True, slots=True)
class Measurement:
    """All that is known of how one request was served. None is unknown."""

    at: float
    prompt_tokens: int
    output_tokens: int
    cached_tokens: int | None = None
    guess: CacheGuess | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    first_token_wait: float | None = None
    """None also when the first output was held back, as Ollama holds a tool call."""
    total_wait: float = 0.0
    queued: bool = False
    """Another request, or loading the model, may have come first."""
    shared: bool = False
    """Another request may have been computed alongside."""
    visit: Visit = UNNUMBERED
    drafts: Drafts = NO_DRAFTS
    """As far as the server counted them."""

    @property
    def seen_prefill(self) -> float | None:
        return self.prefill_seconds or (None if self.queued else self.first_token_wait)

    @property
    def seen_decode(self) -> float | None:
        if self.decode_seconds or self.first_token_wait is None:
            return self.decode_seconds
        return self.total_wait - self.first_token_wait

    @property
    def likely_cached(self) -> int | None:
        """By the server's count, or else by the guess."""
        cached = self.guess.tokens if self.cached_tokens is None and self.guess else self.cached_tokens
        return cached and min(cached, self.prompt_tokens)

    @property
    def cache_hit(self) -> bool | None:
        """Whether the server reused a prefix that it should have had, if that can be told."""
        if self.cached_tokens is None or self.guess is None or self.guess.tokens < self.prompt_tokens / 2:
            return None
        return self.cached_tokens > self.guess.tokens / 10


def samples_of(seen: Measurement) -> list[Sample]:
    """What a request says about speed, leaving out waits that are not a speed."""
    samples = (each._replace(drafts=seen.drafts) if each.generated else each for each in _timed_work(seen))
    return [sample for sample in samples if sample.is_possible]


def _timed_work(seen: Measurement) -> list[Sample]:
    depth, weight = seen.prompt_tokens, CONTENDED_WEIGHT if seen.shared else 1.0
    decoded = seen.output_tokens - 1  # the prefill yields the first token
    samples = []
    if seen.seen_decode and decoded >= MIN_DECODED:
        outside = not seen.decode_seconds
        samples.append(Sample(seen.at, depth, depth, decoded, seen.seen_decode, weight, 0, outside))

    if seen.cached_tokens is not None:
        start, doubt = seen.cached_tokens, 0
    elif seen.guess:
        start, doubt = seen.guess.tokens, max(1, seen.guess.doubt)
    else:
        return samples
    start = min(start, depth - 1)
    if seen.seen_prefill:
        outside = not seen.prefill_seconds
        samples.append(Sample(seen.at, start, depth, 0, seen.seen_prefill, weight, doubt, outside))
    elif seen.seen_decode is None and not seen.queued and decoded > 0 and seen.total_wait > 0:
        weight *= SUM_ONLY_WEIGHT
        samples.append(Sample(seen.at, start, depth, decoded, seen.total_wait, weight, doubt, True))
    return samples
