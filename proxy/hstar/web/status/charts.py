"""The geometry of the status page's charts. The template turns it into SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from numpy import interp

from hstar.learning.curves import Curve
from hstar.learning.report import Point, ProfileReport
from hstar.store.rows import LedgerRow

LEFT, RIGHT, TOP, BOTTOM = 42, 344, 20, 188
SPARK_WIDTH, SPARK_HEIGHT = 220, 34
MAX_INTERVALS = 5
MIN_SPAN = 0.01
"""Of an axis, as a share of its top, so that the ticks of a flat curve can be told apart."""
CURVE_STEPS = 48
MAX_DOTS = 250
EXTRAPOLATION = 1.25
"""A speed chart reaches this far past the deepest observation or H*."""
OUTLIER_QUANTILE = 0.95
J_HEADROOM = 2.5
"""J has a pole at R, so its chart stops at this many times the minimum."""
MS_PER_SECOND = 1000


@dataclass(frozen=True)
class Axis:
    """Round values from `low` to `high`, laid between two pixel positions."""

    low: float
    high: float
    step: float
    start: float
    end: float

    @classmethod
    def covering(cls, low: float, high: float, start: float, end: float) -> "Axis":
        rough = max(high - low, MIN_SPAN * max(high, 1)) / MAX_INTERVALS
        unit = 10.0 ** floor(log10(rough))
        step = next((unit * factor for factor in (1, 2, 2.5, 5) if unit * factor >= rough), unit * 10)
        first = floor(low / step)
        return cls(first * step, max(first + 1, ceil(high / step)) * step, step, start, end)

    @property
    def ticks(self) -> list[float]:
        return [self.low + n * self.step for n in range(round((self.high - self.low) / self.step) + 1)]

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low), 1)


@dataclass(frozen=True)
class Chart:
    """Points are in the axes' own units."""

    x: Axis
    y: Axis
    dots: Sequence[Point]
    line: Sequence[Point]
    extension: Sequence[Point]
    """The line past the deepest observation."""
    threshold: int | None

    def path(self, points: Iterable[Point]) -> str:
        return _path(self.x, self.y, points)


def learned_threshold(profile: ProfileReport) -> int | None:
    """H*, unless the threshold in force was set by hand or is only a stopgap."""
    return profile.targets.threshold if profile.targets.reason in ("learned", "window") else None


def speed_chart(points: Sequence[Point], curve: Curve | None, threshold: int | None) -> Chart | None:
    if not points and curve is None:
        return None
    deepest = max((depth for depth, _ in points), default=0)
    x = Axis.covering(0, max(deepest, threshold or 0, CURVE_STEPS) * EXTRAPOLATION, LEFT, RIGHT)
    depths = [x.high * step / CURVE_STEPS for step in range(CURVE_STEPS + 1)]
    fitted = [(depth, 1 / pace) for depth in depths if curve and (pace := curve.per_token(depth)) > 0]
    speeds = sorted(speed for _, speed in points) or [0]
    fastest = max([speeds[int(len(speeds) * OUTLIER_QUANTILE)], *(speed for _, speed in fitted)])
    y = Axis.covering(0, fastest, BOTTOM, TOP)
    dots = [point for point in points[:: len(points) // MAX_DOTS + 1] if point[1] <= y.high]
    return Chart(x, y, dots, *_split(fitted, deepest), threshold)


def cost_chart(profile: ProfileReport) -> Chart | None:
    """J(H), in milliseconds per token of growth."""
    if not profile.costs or not profile.speeds:
        return None
    costs = [(threshold, seconds * MS_PER_SECOND) for threshold, seconds in profile.costs]
    values = [cost for _, cost in costs]
    x = Axis.covering(0, max(costs[-1][0], profile.targets.threshold), LEFT, RIGHT)
    y = Axis.covering(min(values), min(max(values), J_HEADROOM * min(values)), BOTTOM, TOP)
    return Chart(x, y, (), *_split(costs, profile.speeds.deepest), learned_threshold(profile))


def lowest_cost(chart: Chart) -> Point:
    return min((*chart.line, *chart.extension), key=lambda point: point[1])


def excess_at_threshold(chart: Chart) -> float:
    """How much more time H* takes than the fastest threshold, as a share of that."""
    thresholds, costs = zip(*chart.line, *chart.extension, strict=True)
    return float(interp(chart.threshold or 0, thresholds, costs) / min(costs)) - 1


@dataclass(frozen=True)
class SizeChart:
    """A run's prompt sizes by turn. Positions are percentages, to stay legible at any width."""

    x: Axis
    y: Axis
    sent: str
    forwarded: str
    threshold: str
    compactions: Sequence[Point]


def size_chart(rows: Sequence[LedgerRow]) -> SizeChart | None:
    sized = [(turn, row, row.input_tokens) for turn, row in enumerate(rows, 1) if row.input_tokens]
    if not sized:
        return None
    sent = [(turn, row.original_tokens or size) for turn, row, size in sized]
    forwarded = [(turn, size) for turn, _, size in sized]
    x = Axis.covering(0, max(len(rows), 3 * MAX_INTERVALS), 0, 100)
    y = Axis.covering(0, max(size for _, size in (*sent, *forwarded)), 100, 0)
    threshold = [(turn, row.threshold) for turn, row, _ in sized if row.threshold]
    marks = [(x.at(turn), y.at(size)) for turn, row, size in sized if row.action in ("compact", "trim")]
    return SizeChart(x, y, _path(x, y, sent), _path(x, y, forwarded), _path(x, y, threshold), marks)


def sawtooth(sizes: Sequence[tuple[int, int]]) -> tuple[str, str]:
    """A conversation's prompt sizes as sent and as forwarded, as two SVG point lists."""
    tallest, gaps = max(map(max, sizes), default=1), max(1, len(sizes) - 1)
    sent, forwarded = (
        " ".join(
            f"{SPARK_WIDTH * turn / gaps:.1f},{SPARK_HEIGHT * (1 - pair[side] / tallest):.1f}"
            for turn, pair in enumerate(sizes)
        )
        for side in (0, 1)
    )
    return sent, forwarded


def _path(x: Axis, y: Axis, points: Iterable[Point]) -> str:
    return " ".join(f"{x.at(along)},{y.at(up)}" for along, up in points if up <= y.high)


def _split(points: Sequence[Point], deepest: float) -> tuple[Sequence[Point], Sequence[Point]]:
    seen = sum(depth <= deepest for depth, _ in points)
    return points[:seen], points[max(0, seen - 1) :]
