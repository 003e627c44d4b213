"""How likely is the agent to need a line or a name again?

The estimate is a logistic model of a few signs. Its weights are rounded from a fit to recorded
agent runs, with "the agent writes it again before the next compaction" as the outcome:

- where it comes from: code that was read, written or quoted, rather than logs or narration;
- whether its file was worked on lately;
- whether its words are ones that the agent and the user have been using lately, and only lately;
- how long ago it last appeared, and how often the agent has written it;
- whether an edit has since replaced it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain
from math import exp, log1p
from typing import NamedTuple

from hstar.compaction.digest.passages import Passage, passages_of
from hstar.messages.actions import Action, Effect, Place, actions_in
from hstar.messages.items import Item, Role
from hstar.messages.pointers import says_unchanged
from hstar.messages.speakers import is_output
from hstar.messages.steps import outcomes

HORIZON_TOKENS = 150_000
"""How far back a digest looks. This bounds the time that it takes."""
LONGEST_STRIDE_TOKENS = 1500
"""One huge output does not make all that came before it old."""
SCANNED_TOKENS = 300_000
SCANNED_ITEM_TOKENS = 20_000
LOGGED_TOKENS = 40

AGE_SCALE_TOKENS = 2000
FILE_AGE_SCALE_TOKENS = 5000
BASE_LOG_ODDS = -4.0
FILE_WEIGHT = 1.0
LOOKUP_WEIGHT = 1.5
"""Set by judgement: what a tool other than the shell returns is to its agent what a file is to a coder."""
TOPIC_WEIGHT = 7.0
AGE_WEIGHT = -0.4
HABIT_WEIGHT = 0.85
REPLACED_WEIGHT = -2.4

_OLD_TEXT = re.compile(r"old|search|original", re.I)


class Origin(Enum):
    FILE = auto()
    OUTPUT = auto()
    ARGUMENT = auto()
    QUOTED_CODE = auto()
    NARRATION = auto()
    USER = auto()


_LINE_LOG_ODDS = {
    Origin.FILE: 0.5,
    Origin.OUTPUT: -1.0,
    Origin.ARGUMENT: 0.2,
    Origin.QUOTED_CODE: 1.0,
    Origin.NARRATION: -1.2,
    Origin.USER: -1.2,
}
_NAME_LOG_ODDS = {
    Origin.FILE: 0.9,
    Origin.OUTPUT: 0.0,
    Origin.ARGUMENT: 0.4,
    Origin.QUOTED_CODE: 1.3,
    Origin.NARRATION: 1.1,
    Origin.USER: 0.0,
}


class Source(NamedTuple):
    """Where a passage stands, and the action that sent or fetched it."""

    item: int
    origin: Origin
    actor: int
    action: Action | None


class Candidate(NamedTuple):
    source: Source
    passage: Passage
    lines: dict[int, float]
    """The chance that each line will be needed."""
    names: dict[str, float]


def appraise(items: Sequence[Item], start: int) -> list[Candidate]:
    """The passages of items[start:] within the horizon, newest first."""
    ages = _ages(items, start)
    passages = list(_sourced_passages(items, ages))
    topic = _topic(passages, ages)
    habit, replaced = _habits(passages)
    file_ages: dict[str, int] = {}
    for source, _ in passages:
        if source.action and source.action.path:
            file_ages.setdefault(file_name(source.action.path), ages[source.item])

    candidates = []
    for source, passage in passages:
        odds = BASE_LOG_ODDS + AGE_WEIGHT * log1p(ages[source.item] / AGE_SCALE_TOKENS)
        if (
            source.origin is Origin.OUTPUT
            and source.action
            and not (source.action.command or source.action.path)
        ):
            odds += LOOKUP_WEIGHT
        odds += TOPIC_WEIGHT * sum(map(topic.__getitem__, passage.words)) / (len(passage.words) + 1)
        if source.action and source.action.path:
            odds += FILE_WEIGHT / (1 + file_ages[file_name(source.action.path)] / FILE_AGE_SCALE_TOKENS)
        line_odds, name_odds = odds + _LINE_LOG_ODDS[source.origin], odds + _NAME_LOG_ODDS[source.origin]
        lines = {
            line: _chance(line_odds + REPLACED_WEIGHT * (line in replaced), habit[line])
            for line in passage.lines
        }
        names = {name: _chance(name_odds, habit[name]) for name in passage.names}
        if _is_old_text(source, passage) or _is_logged(source, passage):
            lines = {}
        candidates.append(Candidate(source, passage, lines, names))
    return candidates


def working_read(candidates: Sequence[Candidate]) -> int | None:
    """The newest read of the file that was changed last."""
    actions = [(source, source.action) for source, *_ in candidates if source.action and source.action.path]
    changed = next((file_name(action.path) for _, action in actions if action.kind is Effect.WRITE), None)
    reads = (
        source.item
        for source, action in actions
        if source.origin is Origin.FILE and file_name(action.path) == changed
    )
    return next(reads, None)


def file_name(path: str) -> str:
    """Agents switch between absolute and relative paths, but keep the last part."""
    return path.rpartition("/")[2]


def _chance(log_odds: float, times_written: int) -> float:
    return 1 / (1 + exp(-log_odds - HABIT_WEIGHT * log1p(times_written)))


def _ages(items: Sequence[Item], start: int) -> dict[int, int]:
    """Tokens since each item, newest first."""
    ages = {}
    age = scanned = 0
    for index in range(len(items) - 1, start - 1, -1):
        if age > HORIZON_TOKENS or scanned > SCANNED_TOKENS:
            break
        ages[index] = age
        age += min(items[index].size, LONGEST_STRIDE_TOKENS)
        scanned += min(items[index].size, SCANNED_ITEM_TOKENS)
    return ages


def _sourced_passages(items: Sequence[Item], ages: dict[int, int]) -> Iterator[tuple[Source, Passage]]:
    fetched_by = {result: (index, action) for index in ages for action, result in outcomes(items, index)}
    for index in ages:
        item = items[index]
        if index in fetched_by and says_unchanged(item):
            continue
        if item.role is Role.ASSISTANT:
            yield from ((_own_source(item, index, passage), passage) for passage in passages_of(item))
            continue
        actor, action = fetched_by.get(index, (index, None))
        origin = Origin.OUTPUT if is_output(items, index) else Origin.USER
        source = Source(
            index, Origin.FILE if action and action.kind is Effect.READ else origin, actor, action
        )
        yield from ((source, passage) for passage in passages_of(item))


def _own_source(item: Item, index: int, passage: Passage) -> Source:
    for action in actions_in(item, passage.part):
        if _argument_name(action, passage) is not None:
            return Source(index, Origin.ARGUMENT, index, action)
    return Source(index, Origin.QUOTED_CODE if passage.fenced else Origin.NARRATION, index, None)


def _argument_name(action: Action, passage: Passage) -> str | None:
    for name, _, value in action.arguments:
        if value.part == passage.part and value.start < passage.end and passage.start < value.end:
            return name
    return None


def _is_old_text(source: Source, passage: Passage) -> bool:
    if source.origin is not Origin.ARGUMENT or not source.action or source.action.kind is not Effect.WRITE:
        return False
    return bool(_OLD_TEXT.match(_argument_name(source.action, passage) or ""))


def _is_logged(source: Source, passage: Passage) -> bool:
    """Paths, options and one-line commands belong in the account of events, not among the excerpts."""
    if source.origin is not Origin.ARGUMENT or not (action := source.action):
        return False
    place = Place(passage.part, passage.start, passage.end)
    if action.kind is Effect.WRITE and action.path and place not in (action.path_at, action.command):
        return False
    return passage.size <= LOGGED_TOKENS and any(place == argument.value for argument in action.arguments)


def _is_own(source: Source) -> bool:
    return source.origin not in (Origin.FILE, Origin.OUTPUT)


def _topic(passages: list[tuple[Source, Passage]], ages: dict[int, int]) -> dict[str, float]:
    """For each word, from 0 to 1, how much of its use has been recent and the agent's or user's own."""
    words: dict[int, set[str]] = defaultdict(set)
    for source, passage in passages:
        words[source.item].update(passage.words)
    own = {source.item for source, _ in passages if _is_own(source)}
    uses: Counter[str] = Counter()
    recent: dict[str, float] = defaultdict(float)
    for index, used in words.items():
        uses.update(used)
        if index in own:
            weight = 1 / (1 + ages[index] / AGE_SCALE_TOKENS)
            for word in used:
                recent[word] += weight
    return {word: recent[word] / (count + 2) for word, count in uses.items()}


def _habits(passages: list[tuple[Source, Passage]]) -> tuple[Counter[int | str], set[int]]:
    """In how many of its own messages the agent wrote each line or name, and which lines it replaced."""
    written: dict[int, set[int | str]] = defaultdict(set)
    last_old: dict[int, int] = {}
    last_current: dict[int, int] = {}
    for source, passage in reversed(passages):
        if _is_own(source):
            written[source.item].update(passage.lines, passage.names)
        last = last_old if _is_old_text(source, passage) else last_current
        last.update(dict.fromkeys(passage.lines, source.item))
    replaced = {line for line, index in last_old.items() if index > last_current.get(line, -1)}
    return Counter(chain.from_iterable(written.values())), replaced
