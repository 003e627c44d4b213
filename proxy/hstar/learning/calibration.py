"""Turning estimated sizes into the server's tokens.

A head of prose and tool schemas tokenises quite unlike the code that follows it. So the shortest
prompt that the server has counted is taken as it was, and the scale applies to what comes after.
"""

from dataclasses import dataclass
from typing import NamedTuple

PRIOR_SIZE = 400
"""The scale so far counts for this much text, since a short piece is mostly template."""
SCALE_RANGE = (0.2, 5.0)
"""Wide enough for any tokenizer, and keeps one wrong count from wrecking the estimate."""
LEAST_CREDIBLE_SCALE = 0.05
"""A count below this share of the estimate cannot be of the whole prompt."""
UNSEEN_TEXT_ERROR = 0.2
"""How much denser than the text so far new text may be, as a hex dump is after prose."""
UNCOUNTED_ERROR = 0.6
"""Before the first count nothing is known of the tokenizer."""


class Count(NamedTuple):
    size: int
    tokens: int


_NOTHING = Count(0, 0)


@dataclass(frozen=True, slots=True)
class Calibration:
    scale: float = 1.0
    shortest: Count = _NOTHING
    latest: Count = _NOTHING

    def tokens(self, size: int) -> int:
        """Tokens in a whole prompt, or in its start."""
        for known in (self.latest, self.shortest):
            if size >= known.size:
                return known.tokens + self.scaled(size - known.size)
        return round(size * self.shortest.tokens / self.shortest.size)

    def size_of(self, tokens: float) -> int:
        """The inverse of `tokens`."""
        for known in (self.latest, self.shortest):
            if tokens >= known.tokens:
                return known.size + int((tokens - known.tokens) / self.scale)
        return int(tokens * self.shortest.size / self.shortest.tokens)

    def scaled(self, size: int) -> int:
        """Tokens in a later part of a prompt."""
        return round(size * self.scale)

    def at_most(self, size: int) -> int:
        """Tokens, allowing for text that the server has not counted yet being denser than the rest."""
        if self.latest == _NOTHING:
            return round(self.tokens(size) * (1 + UNCOUNTED_ERROR))
        unseen = size - self.latest.size if size >= self.latest.size else size // 2
        return self.tokens(size) + round(self.scaled(unseen) * UNSEEN_TEXT_ERROR)

    def surely_within(self, tokens: int) -> int:
        """The largest size of a rewritten prompt for which `at_most` is no more than this."""
        return self.size_of(
            tokens / (1 + (UNCOUNTED_ERROR if self.latest == _NOTHING else UNSEEN_TEXT_ERROR / 2))
        )

    def of_head(self, head_size: int) -> "Calibration":
        """Without the counts of anything but the head."""
        return Calibration().observed(*self.shortest) if self.shortest.size <= head_size else Calibration()

    def observed(self, size: int, tokens: int) -> "Calibration":
        if tokens < size * LEAST_CREDIBLE_SCALE or tokens == self.latest.tokens:
            return self  # some gateways fill in `usage` without counting
        latest = Count(size, tokens)
        is_longer = 0 < self.shortest.size < size and self.shortest.tokens < tokens
        base = self.shortest if is_longer else _NOTHING
        scale = (tokens - base.tokens + PRIOR_SIZE * self.scale) / (size - base.size + PRIOR_SIZE)
        return Calibration(
            min(max(scale, SCALE_RANGE[0]), SCALE_RANGE[1]), base if is_longer else latest, latest
        )
