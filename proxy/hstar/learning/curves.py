"""Speed by depth: the fitted line, bent to pass through what each bucket of depths really showed."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import log2
from statistics import median

from hstar.learning.drafts import DRAFTED_BELOW, without_counted_drafts, without_hidden_drafts
from hstar.learning.fit import Fit, Line, fit
from hstar.learning.samples import IDLE, MIN_DECODED, NO_DRAFTS, Drafts, Measurement, Phase, Sample

SHALLOWEST_BUCKET = 512
BUCKETS_PER_DOUBLING = 2
"""Speed changes with the ratio of two depths, so buckets grow geometrically."""
MIN_BUCKET_SAMPLES = 5
"""Below this, a median may itself be an outlier, and the bucket leaves the line alone."""
LINE_WORTH_SAMPLES = 8
"""A bucket with this many samples moves the curve halfway from the line to its median."""

MIN_SAMPLES = 8
"""The fit has up to six unknowns, and needs a few samples more to judge its own error."""
PLENTY_OF_SAMPLES = 32
"""From here on, an imprecise curve is still a better guide than none."""
MIN_DEPTH = 2048
"""In shallower prompts the fixed overhead hides the slope."""
MAX_UNCERTAINTY = 0.25
"""Of the speed at twice the deepest depth seen. J(H) is flat near its minimum, so this costs little."""
NO_CACHE_MISFIT_RATIO = 0.5
"""A cache is presumed to work, unless assuming none halves the misfit."""
MOST_DRAFTING_LOSS = 2.0
"""A reply that took longer than this many times the plain time was held up by more than wrong drafts."""
_INTEGRATION_STEPS = 8


def bucket_of(depth: float) -> int:
    return int(BUCKETS_PER_DOUBLING * log2(max(1.0, depth / SHALLOWEST_BUCKET)))


def bucket_limit(bucket: int) -> int:
    """The depth at which a bucket ends."""
    return round(SHALLOWEST_BUCKET * 2 ** ((bucket + 1) / BUCKETS_PER_DOUBLING))


@dataclass(frozen=True)
class Curve:
    line: Line
    knots: tuple[tuple[float, float], ...] = ()
    """(depth, factor on the line's time). Past the last one the line's own shape carries on."""

    def per_token(self, depth: float) -> float:
        return self.line.at(depth) * self._factor(depth)

    def seconds(self, start: float, end: float) -> float:
        steps = _INTEGRATION_STEPS if self.knots and end > 2 * start else 1
        width = (end - start) / steps
        return width * sum(self.per_token(start + width * (step + 0.5)) for step in range(steps))

    def _factor(self, depth: float) -> float:
        after = bisect(self.knots, (depth,))
        if after in (0, len(self.knots)):
            return self.knots[max(0, after - 1)][1] if self.knots else 1.0
        (left, low), (right, high) = self.knots[after - 1], self.knots[after]
        return low + (high - low) * (depth - left) / (right - left)


@dataclass(frozen=True, eq=False)
class Speeds:
    """A profile's curves."""

    prefill: Curve
    decode: Curve | None = None
    overhead: float = 0.0
    prefix_cache: bool = True
    deepest: int = 0
    samples: int = 0
    neighbour: float | None = None
    """Seconds for a token of another reply in the batch, at depth 0. None if never seen under load."""

    @property
    def uncertainty(self) -> float:
        """Relative error of the prefill curve at twice the deepest depth seen."""
        line = self.prefill.line
        return line.slope_error * self.deepest / line.at(2 * self.deepest)

    @property
    def slows_with_depth(self) -> bool:
        return any(curve.line.slope for curve in (self.prefill, self.decode) if curve)

    @property
    def progress(self) -> float:
        """How near the evidence is to being enough: at 1 these curves are put in force."""
        precision = MAX_UNCERTAINTY / self.uncertainty if self.uncertainty else 1.0
        precision = max(precision, self.samples / PLENTY_OF_SAMPLES)
        return min(1.0, self.samples / MIN_SAMPLES, self.deepest / MIN_DEPTH, precision)

    def seconds(self, cached: float, depth: float, generated: float) -> float:
        """Predicted time of a request."""
        writing = self.decode.seconds(depth, depth + generated) if self.decode and generated else 0.0
        if cached >= depth:
            return writing
        return self.overhead + self.prefill.seconds(cached if self.prefix_cache else 0, depth) + writing

    def writing_seconds(self, depth: int, generated: int, drafts: Drafts = NO_DRAFTS) -> float:
        """Predicted time of a reply. An accepted token takes no step, and every drafted one is read."""
        checking = drafts.drafted * self.prefill.per_token(depth + generated / 2)
        return self.seconds(depth, depth, generated - drafts.accepted) + checking

    def alone(self, sample: Sample) -> Sample:
        """The sample without its neighbours' share of the time."""
        load, reading = sample.load, self.prefill.line
        if load == IDLE:
            return sample
        theirs = reading.base * load.read + reading.slope * load.read_depth
        if self.decode:
            theirs += (self.neighbour or 0.0) * load.written + self.decode.line.slope * load.written_depth
        own = self.seconds(sample.start, sample.depth, sample.generated)
        return sample._replace(seconds=sample.seconds * own / (own + theirs), load=IDLE) if own else sample


def fit_speeds(samples: Sequence[Sample], cache_works: bool | None) -> Speeds | None:
    """Fit curves. Where the server does not say whether its cache works, the better fit decides."""
    read = [sample for sample in samples if sample.phase is not Phase.DECODE]
    # Drafted replies count towards `progress`, or the curves would be put in force far later.
    samples = without_counted_drafts(samples)
    fitted = fit(samples)
    if not cache_works and any(sample.doubt for sample in samples):
        uncached = [each._replace(start=0, doubt=0) if each.doubt else each for each in samples]
        rival = fit(uncached)
        if cache_works is False or rival.misfit < NO_CACHE_MISFIT_RATIO * fitted.misfit:
            samples, fitted, cache_works = uncached, rival, False
    if (plain := without_hidden_drafts(samples)) is not samples:
        samples, fitted = plain, fit(plain)
    if fitted.prefill is None or not read:
        return None
    straight = Speeds(
        prefill=Curve(fitted.prefill),
        decode=Curve(fitted.decode) if fitted.decode else None,
        overhead=fitted.overhead,
        prefix_cache=cache_works is not False,
        deepest=max(sample.depth for sample in read),
        samples=len(read),
        neighbour=fitted.neighbour,
    )
    samples = [straight.alone(sample) for sample in samples]
    return replace(
        straight,
        prefill=_bend(fitted.prefill, fitted, samples, Phase.PREFILL),
        decode=_bend(fitted.decode, fitted, samples, Phase.DECODE) if fitted.decode else None,
    )


def plain_tokens(seen: Measurement, speeds: Speeds | None) -> float:
    """The tokens that would have taken as long as the reply did, with no drafts."""
    depth, generated, counted = seen.prompt_tokens, seen.output_tokens, seen.drafts != NO_DRAFTS
    if not (speeds and speeds.decode) or generated <= MIN_DECODED:
        return generated - seen.drafts.accepted
    plain, reading, took = speeds.writing_seconds(depth, generated - 1), 0.0, seen.seen_decode
    if took is None and seen.likely_cached is not None and not seen.queued:
        reading = speeds.seconds(seen.likely_cached, depth, 0)
        took = max(0.0, seen.total_wait - reading)
    if counted and (took is None or seen.shared):
        took = speeds.writing_seconds(depth, generated - 1, seen.drafts)
    if took is None or (not counted and reading + took > DRAFTED_BELOW * (reading + plain)):
        return generated
    return generated * min(took / plain, MOST_DRAFTING_LOSS)


def seconds_per_token(sample: Sample, overhead: float) -> float | None:
    """The pace that a sample shows by itself, unless it is too short or too unsure to show one."""
    if sample.phase is not Phase.PREFILL:
        return sample.seconds / sample.generated if sample.phase is Phase.DECODE else None
    read = sample.depth - sample.start
    return (
        (sample.seconds - overhead) / read if sample.seconds > 2 * overhead and read > sample.doubt else None
    )


def _bend(line: Line, fitted: Fit, samples: Sequence[Sample], phase: Phase) -> Curve:
    if not line.slope:
        return Curve(line)  # noise must not make compaction look worthwhile on a flat curve
    ratios = sorted(
        (sample.middle, pace / line.at(sample.middle))
        for sample in samples
        if sample.phase is phase and (pace := seconds_per_token(sample, fitted.overhead))
    )
    knots = []
    for _, group in groupby(ratios, key=lambda pair: bucket_of(pair[0])):
        depths, factors = zip(*group, strict=True)
        trust = len(depths) / (len(depths) + LINE_WORTH_SAMPLES)
        knots.append((median(depths), median(factors) ** trust if len(depths) >= MIN_BUCKET_SAMPLES else 1.0))
    return Curve(line, tuple(knots))
