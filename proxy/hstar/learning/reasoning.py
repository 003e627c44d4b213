"""Finding out how much of a model's earlier reasoning its template shows it.

The client sends all of it back, and many templates drop most. Each rule for what is shown predicts how
much the server's count grows from one prompt to the next, and the rule that misses least is taken.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from hstar.learning.calibration import PRIOR_SIZE, Count

MEMORY = 0.8
"""Per turn, so that a change of template or of its options is followed within a few."""
CLEARLY_WORSE = 1.5
LEAST_MISS = 100
"""Tokens. A rule is given up only if it misses by this much more, since estimates are rough anyway."""
SCALE_DOUBT = 0.1
TOKENIZER_DOUBT = 0.25
"""A miss within these shares is no miss. The second fades as plain text is counted."""


class Shown(StrEnum):
    """The values are stored. Of rules that fit equally well the first is taken, as the safest."""

    ALL = "all"
    CURRENT = "current"
    """Only what follows the latest user message, as with Qwen3 and gpt-oss."""
    NONE = "none"


Sizes = dict[Shown, int]
"""A prompt's estimated size under each rule."""


@dataclass(frozen=True, slots=True)
class ReasoningWatch:
    misses: tuple[float, ...] = (0.0,) * len(Shown)
    plain: Count = Count(PRIOR_SIZE, PRIOR_SIZE)  # noqa: RUF009 (a tuple)
    """Growth on which the rules agreed, which gives a scale that none of them has bent."""

    def grew(self, sizes: Sizes, tokens: int) -> "ReasoningWatch":
        """`sizes` and `tokens` are both differences from the prompt before."""
        if len(set(sizes.values())) == 1:
            plain = Count(self.plain.size + sizes[Shown.ALL], self.plain.tokens + tokens)
            return replace(self, plain=plain) if tokens > 0 and sizes[Shown.ALL] > 0 else self
        scale = self.plain.tokens / self.plain.size
        doubt = SCALE_DOUBT + TOKENIZER_DOUBT * PRIOR_SIZE / self.plain.size
        predicted = (scale * sizes[rule] for rule in Shown)
        missed = (max(0.0, abs(tokens - each) - doubt * abs(each)) for each in predicted)
        return replace(
            self, misses=tuple(MEMORY * old + new for old, new in zip(self.misses, missed, strict=True))
        )

    def verdict(self, presumed: Shown) -> Shown:
        misses = dict(zip(Shown, self.misses, strict=True))
        best = min(Shown, key=misses.__getitem__)
        return best if CLEARLY_WORSE * misses[best] + LEAST_MISS < misses[presumed] else presumed
