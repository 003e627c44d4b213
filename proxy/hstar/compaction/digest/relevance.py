"""How much is it worth to keep a line or a name?

Its worth is the share of a reread that keeping it is expected to spare. That is a logistic function of the
signs that the agent will write it again, with the weights that `scripts/replay/fit.py` puts in `weights.py`.

Most are signs of a passage: where it came from, how lately its file was worked on, whether its words are
the ones in use. A line or a name has the strongest of these among the passages that hold it, and adds its
own record: how often and how lately it was written, shown and replaced.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import log1p
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hstar.compaction.digest import weights
from hstar.compaction.digest.passages import Passage
from hstar.compaction.digest.sources import (
    HORIZON_TOKENS,
    Origin,
    Source,
    ages_of,
    file_name,
    is_formality,
    is_old_text,
    sourced_passages,
)
from hstar.messages.actions import Effect
from hstar.messages.items import Item

K = TypeVar("K", int, str)
Column = NDArray[np.floating[Any]]

SET_BY_JUDGEMENT = {"record": 1.5}
"""The fit sees only coding agents. To others, a record that they looked up is what a file is to a coder."""
RECENT_TOKENS = 2000
RECENT_FILE_TOKENS = 5000
"""What is this old counts half."""


@dataclass(frozen=True)
class Signs(Generic[K]):
    keys: list[K]
    columns: dict[str, Column]
    """Each sign's value for each key."""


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
            {}
            if is_old_text(source, passage) or is_formality(items, source, passage)
            else {line: lines[line] for line in passage.lines},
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


class Survey:
    """The passages of items[start:] within the horizon, newest first, and their signs."""

    def __init__(self, items: Sequence[Item], start: int) -> None:
        self._items, self._ages = items, ages_of(items, start)
        self.passages = list(sourced_passages(items, self._ages))
        self._topic = self._topic_of_words()
        self._position = self._each(lambda source, _: source.item)
        self._own = self._each(lambda source, _: source.is_own)
        self._old_text = self._each(is_old_text)
        self._signs = self._origin_signs() | self._time_signs() | self._file_signs() | self._word_signs()

    def lines(self) -> Signs[int]:
        return self._pooled([passage.lines for _, passage in self.passages])

    def names(self) -> Signs[str]:
        signs = self._pooled([passage.names for _, passage in self.passages])
        files = {source.file for source, _ in self.passages}
        spelling: dict[str, Callable[[str], float]] = {
            "file used": lambda name: file_name(name) in files,
            "ends in digit": lambda name: name[-1].isdigit(),
            "length": lambda name: log1p(len(name)),
        }
        columns = {sign: _column(map(measure, signs.keys)) for sign, measure in spelling.items()}
        return Signs(signs.keys, signs.columns | columns)

    def _pooled(self, held: list[tuple[K, ...]]) -> Signs[K]:
        holders: dict[K, list[int]] = defaultdict(list)
        for position, keys in enumerate(held):
            for key in keys:
                holders[key].append(position)
        rows = np.fromiter(chain.from_iterable(holders.values()), np.intp)
        starts = np.cumsum([0, *map(len, holders.values())])[:-1]
        in_new_item = np.diff(self._position[rows], prepend=-1) != 0
        in_new_item[starts] = True

        def most(column: Column) -> Column:
            return np.maximum.reduceat(column[rows], starts)

        def times(column: Column) -> Column:
            return np.log1p(np.add.reduceat(column[rows] * in_new_item, starts))

        last_replaced = most(self._position * self._old_text)
        record: dict[str, Column] = {
            "always": np.ones(len(holders)),
            "times written": times(self._own),
            "times shown": times(1 - self._own),
            "times sent": times(self._signs["command"]),
            "written lately": most(self._own * self._signs["lately"]),
            "replaced": 1.0 * (last_replaced > most(self._position * (1 - self._old_text))),
        }
        return Signs(list(holders), record | {sign: most(column) for sign, column in self._signs.items()})

    def _origin_signs(self) -> dict[str, Column]:
        origin = self._each(lambda source, _: source.origin.value)
        signs = {each.name.lower().replace("_", " "): 1.0 * (origin == each.value) for each in Origin}
        writes = self._each(lambda source, _: bool(source.action and source.action.kind is Effect.WRITE))
        by_tool = self._each(
            lambda source, _: bool(source.action and not (source.action.command or source.file))
        )
        lookup = signs["output"] * by_tool
        is_json = self._each(lambda source, _: self._items[source.item].text.startswith(("{", "[")))
        argument = signs.pop("argument")
        return signs | {
            "change": argument * writes,
            "command": argument * (1 - writes),
            "confirmation": signs["output"] * writes,
            "lookup": lookup,
            "record": lookup * is_json,
            "short source": -np.log1p(
                self._each(lambda source, _: self._items[source.item].size) / RECENT_TOKENS
            ),
        }

    def _time_signs(self) -> dict[str, Column]:
        age = self._each(lambda source, _: self._ages[source.item])
        asked = sorted({source.item for source, _ in self.passages if source.origin is Origin.USER})
        since = len(asked) - np.searchsorted(asked, self._position, side="right")
        return {
            "lately": np.log((HORIZON_TOKENS + RECENT_TOKENS) / (age + RECENT_TOKENS)),
            "same request": 1 / (1.0 + since),
        }

    def _file_signs(self) -> dict[str, Column]:
        used: dict[str, float] = {}
        changed: dict[str, float] = {}
        changes: Counter[str] = Counter()
        for source in {(each.item, each.file): each for each, _ in self.passages if each.file}.values():
            lately = 1 / (1 + self._ages[source.item] / RECENT_FILE_TOKENS)
            used.setdefault(source.file, lately)
            if source.is_own and source.action and source.action.kind is Effect.WRITE:
                changed.setdefault(source.file, lately)
                changes[source.file] += 1
        return {
            "file used lately": self._each(lambda source, _: used.get(source.file, 0)),
            "file changed lately": self._each(lambda source, _: changed.get(source.file, 0)),
            "file changes": np.log1p(self._each(lambda source, _: changes[source.file])),
            "file on topic": self._each(lambda source, _: self._topic.get(source.file.partition(".")[0], 0)),
        }

    def _word_signs(self) -> dict[str, Column]:
        topics = (list(map(self._topic.__getitem__, passage.words)) for _, passage in self.passages)
        return {"on topic": np.sqrt(_column(sum(each) / (len(each) + 1) for each in topics))}

    def _topic_of_words(self) -> dict[str, float]:
        """For each word, from 0 to 1, how much of its use has been recent and the agent's or user's own."""
        words: dict[int, set[str]] = defaultdict(set)
        for source, passage in self.passages:
            words[source.item].update(passage.words)
        own = {source.item for source, _ in self.passages if source.is_own}
        uses: Counter[str] = Counter()
        recent: dict[str, float] = defaultdict(float)
        for index, used in words.items():
            uses.update(used)
            if index in own:
                weight = 1 / (1 + self._ages[index] / RECENT_TOKENS)
                for word in used:
                    recent[word] += weight
        return {word: recent[word] / (count + 2) for word, count in uses.items()}

    def _each(self, measure: Callable[[Source, Passage], float]) -> Column:
        return _column(measure(source, passage) for source, passage in self.passages)


def _column(values: Iterable[float]) -> Column:
    return np.fromiter(values, np.float64)
