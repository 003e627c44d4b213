"""How far a count of passes can be trusted, alone and against another on the same cases."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import comb, sqrt
from typing import Self

Z_95 = 1.96


def wilson_interval(passed: int, checks: int) -> tuple[float, float]:
    """The 95% interval of a share, which unlike the normal one holds near 0 and 1."""
    middle, spread = passed + Z_95**2 / 2, Z_95 * sqrt(passed * (checks - passed) / checks + Z_95**2 / 4)
    return max(0, middle - spread) / (checks + Z_95**2), min(1, (middle + spread) / (checks + Z_95**2))


@dataclass(frozen=True)
class Paired:
    """Two arms on the same cases, of which there is at least one: how many both, one or neither passed."""

    both: int
    first_only: int
    second_only: int
    neither: int

    @classmethod
    def of(cls, first: Iterable[bool], second: Iterable[bool]) -> Self:
        cases = Counter(zip(first, second, strict=True))
        return cls(cases[True, True], cases[True, False], cases[False, True], cases[False, False])

    @property
    def cases(self) -> int:
        return self.both + self.first_only + self.second_only + self.neither

    @property
    def difference(self) -> float:
        """The first arm's share of passes, less the second's."""
        return (self.first_only - self.second_only) / self.cases

    @property
    def p_value(self) -> float:
        """McNemar's exact test, two-sided: between equal arms, a coin decides each case where they differ."""
        differing, fewer = self.first_only + self.second_only, min(self.first_only, self.second_only)
        return min(1, 2 * sum(comb(differing, wins) for wins in range(fewer + 1)) / (1 << differing))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the difference, by Newcombe's method: the two Wilson intervals, combined."""
        first_below, first_above = self._margins(self.both + self.first_only)
        second_below, second_above = self._margins(self.both + self.second_only)
        return (
            self.difference - self._combined(first_below, second_above),
            self.difference + self._combined(first_above, second_below),
        )

    def _margins(self, passed: int) -> tuple[float, float]:
        low, high = wilson_interval(passed, self.cases)
        return passed / self.cases - low, high - passed / self.cases

    def _combined(self, one: float, other: float) -> float:
        return sqrt(one**2 - 2 * self._correlation * one * other + other**2)

    @property
    def _correlation(self) -> float:
        """The phi coefficient. A positive one is corrected for continuity, or the interval could vanish."""
        first, second = self.both + self.first_only, self.both + self.second_only
        spread = sqrt(first * (self.cases - first) * second * (self.cases - second))
        excess = self.both * self.neither - self.first_only * self.second_only
        corrected = max(0, excess - self.cases / 2) if excess > 0 else excess
        return corrected / spread if spread else 0
