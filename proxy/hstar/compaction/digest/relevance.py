"""How much is it worth to keep a line or a name?

Its worth is the share of a reread that keeping it is expected to spare. That is a logistic function of
the signs in `signs.py`, with the weights that `scripts/replay/fit.py` writes to `weights.py`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from hstar.compaction.digest import weights
from hstar.compaction.digest.passages import Passage
from hstar.compaction.digest.signs import Signs, Survey
from hstar.compaction.digest.sources import Origin, Source, is_old_text
from hstar.messages.actions import Effect
from hstar.messages.items import Item

K = TypeVar("K", int, str)

SET_BY_JUDGEMENT = {"record": 1.5}
"""The fit sees only coding agents. To others, a record that they looked up is what a file is to a coder."""


class Candidate(NamedTuple):
    source: Source
    passage: Passage
    lines: dict[int, float]
    """The worth of each."""
    names: dict[str, float]


def appraise(items: Sequence[Item], start: int) -> list[Candidate]:
    """The passages of items[start:] within the horizon, newest first."""
    survey = Survey(items, start)
    lines, names = _worth(survey.lines(), weights.LINES), _worth(survey.names(), weights.NAMES)
    return [
        Candidate(
            source,
            passage,
            {} if is_old_text(source, passage) else {line: lines[line] for line in passage.lines},
            {name: names[name] for name in passage.names},
        )
        for source, passage in survey.passages
    ]


def working_read(candidates: Sequence[Candidate]) -> int | None:
    """The newest read of the file that was changed last."""
    sources = [source for source, *_ in candidates if source.file]
    changed = next((each.file for each in sources if each.action and each.action.kind is Effect.WRITE), None)
    return next((each.item for each in sources if each.origin is Origin.FILE and each.file == changed), None)


def _worth(signs: Signs[K], fitted: Mapping[str, float]) -> dict[K, float]:
    weight = SET_BY_JUDGEMENT | dict(fitted)
    log_odds = sum(weight.get(name, 0) * column for name, column in signs.columns.items())
    return dict(zip(signs.keys, (1 / (1 + np.exp(-log_odds))).tolist(), strict=True))
