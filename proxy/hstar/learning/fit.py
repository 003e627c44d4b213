"""A robust fit of first-order speed curves to samples.

With S(c) = S0 / (1 + c/K), a token at depth c takes a + b·c seconds, where a = 1/S0 and b = a/K.
So a sample's time is linear in five unknowns: a fixed overhead, and a and b for each phase. One
regression finds them all, which lets samples that timed only the sum of both phases take part.
On a busy server the work done for others is charged at the same prices, but for a sixth unknown: what a
neighbour's token costs at depth 0. That is next to nothing on a GPU, and nearly the full price on a CPU.

Errors are relative, and some are gross: an evicted cache makes a short prefill look a hundred times
too slow. Iterated least squares with Cauchy weights, started from the median rates, ignores those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, inf, log, sqrt
from operator import mul
from statistics import fmean, median

import numpy as np

from hstar.learning.samples import Phase, Sample

ROUNDS = 10
OPEN_ROUNDS = 4
RELATIVE_NOISE = 0.1
JITTER_SECONDS = 0.002
MIN_SCATTER = 0.1
"""In units of the expected noise. Keeps a few samples that happen to agree from seeming exact."""
CAUCHY_WIDTH = 2.4
"""The usual width, at which the fit is 95% as efficient as least squares on normal noise."""
MEDIAN_TO_DEVIATION = 1.48
SIGNIFICANT = 2.0
"""Standard errors by which a slope must exceed zero, or the curve is taken as flat."""
RIDGE = 1e-9
"""Keeps the equations solvable when all samples are at one depth."""
QUANTILE_ROUNDS = 40
EXACT = 1e-3
"""A relative error this small counts as none."""

OVERHEAD, PREFILL_BASE, PREFILL_SLOPE, DECODE_BASE, DECODE_SLOPE, NEIGHBOUR_BASE = _UNKNOWNS = range(6)
_BASE_OF = {PREFILL_SLOPE: PREFILL_BASE, DECODE_SLOPE: DECODE_BASE}

Vector = list[float]


@dataclass(frozen=True)
class Line:
    """Seconds for one token at depth c: base + slope·c."""

    base: float
    slope: float
    slope_error: float = 0.0

    @property
    def s0(self) -> float:
        return 1 / self.base

    @property
    def k(self) -> float:
        return self.base / self.slope if self.slope else inf

    def at(self, depth: float) -> float:
        return self.base + self.slope * depth


@dataclass(frozen=True)
class Fit:
    prefill: Line | None
    decode: Line | None
    overhead: float
    neighbour: float | None
    """Seconds for a token of another reply in the batch, at depth 0. None if no sample had any."""
    misfit: float
    """Mean error of the prefill samples, as a logarithm, with gross errors capped."""


def fit(samples: Sequence[Sample]) -> Fit:
    rows = [_features(sample) for sample in samples]
    values = _median_rates(samples)
    errors = [0.0] * len(_UNKNOWNS)
    for done in range(ROUNDS if samples else 0):
        # The start is flat, so at first the slope itself passes for noise, and could never seem significant.
        significant = SIGNIFICANT if done >= OPEN_ROUNDS else 0.0
        values, errors = _solve(samples, rows, _weights(samples, rows, values), values, significant)
    misses = [
        min(1.0, abs(log(sample.seconds / _predict(row, values))))
        for sample, row in zip(samples, rows, strict=True)
        if sample.phase is not Phase.DECODE
    ]
    prefill, decode = (
        Line(values[base], values[slope], errors[slope]) if values[base] > 0 else None
        for slope, base in _BASE_OF.items()
    )
    neighbour = values[NEIGHBOUR_BASE] if any(sample.load.written for sample in samples) else None
    return Fit(prefill, decode, values[OVERHEAD], neighbour, fmean(misses) if misses else 0.0)


def misses_from_quantile(samples: Sequence[Sample], quantile: float) -> Vector:
    """Each sample's error, as a logarithm, against the curves that this share of them is faster than."""
    rows = np.array([_features(sample) for sample in samples], dtype=float)
    rows /= np.maximum(1.0, rows.max(axis=0))
    seconds = np.array([sample.seconds for sample in samples])
    predicted, weights = seconds, np.ones(len(samples))
    for _ in range(QUANTILE_ROUNDS):
        scale = np.sqrt(weights) / np.maximum(predicted, seconds / 2)
        values = np.linalg.lstsq(rows * scale[:, None], seconds * scale, rcond=None)[0]
        predicted = np.maximum(1e-9, rows @ values)
        errors = (seconds - predicted) / np.maximum(predicted, seconds / 2)
        weights = np.where(errors > 0, quantile, 1 - quantile) / np.maximum(abs(errors), EXACT)
    return list(map(float, np.log(seconds / predicted)))


def _features(sample: Sample) -> Vector:
    read, written = sample.depth - sample.start, sample.generated
    read_at, written_at = (sample.start + sample.depth) / 2, sample.depth + written / 2
    load = sample.load
    reading = [float(read > 0), read + load.read, read * read_at + load.read_depth]
    return [*reading, written, written * written_at + load.written_depth, load.written]


def _predict(row: Vector, values: Vector) -> float:
    return max(1e-9, float(sum(map(mul, row, values))))


def _median_rates(samples: Sequence[Sample]) -> Vector:
    reading = [each for each in samples if each.phase is Phase.PREFILL]
    writing = [each for each in samples if each.phase is Phase.DECODE]
    both = [each for each in samples if each.phase is Phase.BOTH]
    values = [0.0] * len(_UNKNOWNS)
    if reading or both:
        values[PREFILL_BASE] = median(
            each.seconds / (each.depth - each.start + each.load.read) for each in reading or both
        )
    if writing or both:
        values[DECODE_BASE] = median(each.seconds / each.generated for each in writing or both)
    return values


def _weights(samples: Sequence[Sample], rows: list[Vector], values: Vector) -> Vector:
    """Each sample's inverse variance, lowered the further it lies from the rest of its phase."""
    noises, misses = [], []
    by_phase: dict[Phase, Vector] = {}
    for sample, row in zip(samples, rows, strict=True):
        predicted = _predict(row, values)
        doubt = sample.doubt * (values[PREFILL_BASE] + values[PREFILL_SLOPE] * sample.start)
        noises.append(hypot(RELATIVE_NOISE * predicted, doubt, JITTER_SECONDS * sample.from_outside))
        misses.append(abs(sample.seconds - predicted) / noises[-1])
        by_phase.setdefault(sample.phase, []).append(misses[-1])
    scatter = {
        phase: max(MIN_SCATTER, MEDIAN_TO_DEVIATION * median(each)) for phase, each in by_phase.items()
    }
    return [
        sample.weight / noise**2 / (scatter[sample.phase] ** 2 + (miss / CAUCHY_WIDTH) ** 2)
        for sample, noise, miss in zip(samples, noises, misses, strict=True)
    ]


def _solve(
    samples: Sequence[Sample], rows: list[Vector], weights: Vector, current: Vector, significant: float
) -> tuple[Vector, Vector]:
    """Weighted least squares, leaving out unknowns that come out negative or could be chance."""
    design = np.array(rows, dtype=float)
    weighted = design.T * weights
    normal, moments = weighted @ design, weighted @ [sample.seconds for sample in samples]

    free = [unknown for unknown in _UNKNOWNS if normal[unknown, unknown] > 0]
    errors = [0.0] * len(_UNKNOWNS)
    while free:
        # The unknowns differ by ten orders of magnitude, so the matrix is scaled to a unit diagonal.
        spread = np.sqrt(normal.diagonal()[free])
        scale = np.outer(spread, spread)
        covariance = np.linalg.inv(normal[np.ix_(free, free)] / scale + RIDGE * np.eye(len(free))) / scale
        values = [0.0] * len(_UNKNOWNS)
        for position, unknown in enumerate(free):
            values[unknown] = float(covariance[position] @ moments[free])
            errors[unknown] = sqrt(abs(covariance[position, position]))
        doubtful = [
            unknown
            for unknown in (OVERHEAD, NEIGHBOUR_BASE, *_BASE_OF)
            if unknown in free and values[unknown] <= significant * errors[unknown]
        ]
        if doubtful:
            free.remove(doubtful[0])
            continue
        for slope, base in _BASE_OF.items():
            # Deep samples alone can put the line's start below zero, which no machine does.
            if base in free and values[base] <= 0:
                values[base] = errors[base] if values[slope] else current[base]
        return values, errors
    return current, errors
