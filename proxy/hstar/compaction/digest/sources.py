"""Where each passage of the recent history came from, and how long ago."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from hstar.compaction.digest.passages import Passage, passages_of
from hstar.compaction.plan import Pieces
from hstar.compaction.quoting import quote
from hstar.messages.actions import Action, Effect, Place, actions_in
from hstar.messages.changes import changes_by
from hstar.messages.items import Item, Role
from hstar.messages.pointers import says_unchanged
from hstar.messages.speakers import Speaker, is_output, utterances
from hstar.messages.steps import outcomes
from hstar.messages.verdicts import only_acknowledges

HORIZON_TOKENS = 150_000
"""How far back a digest looks. This bounds the time that it takes."""
LONGEST_STRIDE_TOKENS = 1500
"""One huge output does not make all that came before it old."""
SCANNED_TOKENS = 300_000
SCANNED_ITEM_TOKENS = 20_000
LOGGED_TOKENS = 40
PATH_CHARS = 200

_OLD_TEXT = re.compile(r"old|search|original", re.I)
_REASONS = ("description", "explanation", "justification")


class Origin(Enum):
    FILE = auto()
    OUTPUT = auto()
    ARGUMENT = auto()
    QUOTED_CODE = auto()
    NARRATION = auto()
    USER = auto()


class Source(NamedTuple):
    """Where a passage stands, and the action that sent or fetched it."""

    item: int
    origin: Origin
    actor: int
    action: Action | None

    @property
    def file(self) -> str:
        return file_name(self.action.path) if self.action else ""

    @property
    def is_own(self) -> bool:
        """The agent or its user wrote it."""
        return self.origin not in (Origin.FILE, Origin.OUTPUT)


def file_name(path: str) -> str:
    """Agents switch between absolute and relative paths, but keep the last part."""
    return path.rpartition("/")[2]


def quote_file_name(items: Sequence[Item], index: int, action: Action) -> Pieces:
    if not (place := action.path_at):
        return ()
    folder = len(action.path) - len(file_name(action.path) or action.path)
    return quote(items, index, place._replace(start=place.start + folder), PATH_CHARS)


def ages_of(items: Sequence[Item], start: int) -> dict[int, int]:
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


def sourced_passages(items: Sequence[Item], ages: dict[int, int]) -> Iterator[tuple[Source, Passage]]:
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
        # A human's message may carry a client's note or a subagent's report.
        said = utterances(items, index) if source.origin is Origin.USER else []
        others = [each for each in said if each.speaker in (Speaker.TOOL, Speaker.CLIENT)]
        for passage in passages_of(item):
            is_other = any(start < passage.end and passage.start < end for _, start, end in others)
            yield source._replace(origin=Origin.OUTPUT) if is_other else source, passage


def _own_source(item: Item, index: int, passage: Passage) -> Source:
    for action in actions_in(item, passage.part):
        if _argument_name(action, passage) is not None:
            return Source(index, Origin.ARGUMENT, index, _for_file(item, action, passage))
    return Source(index, Origin.QUOTED_CODE if passage.fenced else Origin.NARRATION, index, None)


def _for_file(item: Item, action: Action, passage: Passage) -> Action:
    """A patch or a command may write several files, each named before its text."""
    if action.kind is not Effect.WRITE:
        return action
    named = (
        change.action
        for change in reversed(changes_by(item, action))
        if (at := change.action.path_at) and at.part == passage.part and at.start < passage.start
    )
    return next(named, action)


def _argument_name(action: Action, passage: Passage) -> str | None:
    for name, _, value in action.arguments:
        if value.part == passage.part and value.start < passage.end and passage.start < value.end:
            return name
    return None


def is_old_text(source: Source, passage: Passage) -> bool:
    if source.origin is not Origin.ARGUMENT or not source.action or source.action.kind is not Effect.WRITE:
        return False
    return bool(_OLD_TEXT.match(_argument_name(source.action, passage) or ""))


def is_formality(items: Sequence[Item], source: Source, passage: Passage) -> bool:
    """A call's description of itself, or the words with which a tool acknowledges an edit."""
    if not (action := source.action):
        return False
    if source.origin is Origin.ARGUMENT:
        return bool(action.command) and _argument_name(action, passage) in _REASONS
    opening = items[source.item].text[: passage.end]
    return source.origin is Origin.OUTPUT and only_acknowledges(action, opening)


def is_logged(source: Source, passage: Passage) -> bool:
    """Paths, options and one-line commands belong in the account of events, not among the excerpts."""
    if source.origin is not Origin.ARGUMENT or not (action := source.action):
        return False
    place = Place(passage.part, passage.start, passage.end)
    if action.kind is Effect.WRITE and action.path and place not in (action.path_at, action.command):
        return False
    return passage.size <= LOGGED_TOKENS and any(place == argument.value for argument in action.arguments)
