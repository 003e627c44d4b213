"""The digest's account of what was done: one line for an action, with what it changed and how it ended."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.digest.sources import file_name, quote_file_name
from hstar.compaction.instructions.agenda import is_agenda
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces
from hstar.compaction.quoting import COMMAND_CHARS, describe, quote, size_of
from hstar.compaction.render import spell
from hstar.compaction.story import Entry
from hstar.messages.actions import Action, Effect, Place, actions_of, after_thinking, text_at
from hstar.messages.changes import changes_by
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.steps import outcomes
from hstar.messages.verdicts import status_of, tally_of, was_refused
from hstar.messages.writing import QUESTION_MARKS, STOPS

OUTCOME_WEIGHT = 4
"""A change, a check or a failure is worth telling for this many times as long as another action."""
REPEAT_POWER = 1.5
REMARK_CHARS = 200
REMARKED_DEEDS = 6
"""Of the others only the command is given, without the reason for it."""
LAST_LINE_CHARS = 80
ERROR_CHARS = 200
ERROR_SEARCH_CHARS = 4000
FILES_NAMED = 12
"""In one line."""

_LEAD_IN = re.compile(r'\s*(?:THOUGHT:|<think>|\{\s*"\w+": *")?\s*')
_SENTENCE = re.compile(rf"[^\n]{{40,}}?(?:[.!?](?=\s)|[{STOPS}{QUESTION_MARKS[1:]}])|[^\n]*")
_ERROR = re.compile(
    r"(?:\b\w*(?:Error|Exception)|\b(?:error|fatal|ERROR|panic)(?:\[\w+\]| TS\d+)?): \S|^(?:FAILED|FAIL:) "
    r"|command not found|No such file or directory|Permission denied",
    re.M,
)

_CHECK = re.compile(
    r"(?:^|[;&])\s*+(?!(?:cd|git|rm|mkdir|touch|ls|cp|mv|echo|chmod|grep|find|cat)\b)[^;&|]*?"
    r"(?:(?<!la)tests?(?![a-z])|lint\b|\b(?:make|build|check|tsc|mypy|tox|jest|rspec)\b)"
)
_LOOKING = re.compile(
    r"\s*+(?:(?:cd|ls|find|grep|rg|cat|nl|sed -n|head|tail|wc|which|echo)\b|\w+=\S*+\s*$|\w+=\$\(|$)"
)
_QUOTED_OR_DISCARDED = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'|2>(?:/dev/null|&1)""")


class _Deed(NamedTuple):
    staleness: float
    item: int
    order: int
    """Among its item's actions."""
    said: Pieces
    files: list[Action]
    """Those that it changed."""
    only_looks: bool
    has_verdict: bool


def deeds(items: Sequence[Item], among: Sequence[int], room: int) -> list[Entry]:
    """The latest and the most repeated, as many as fit."""
    chosen: dict[str, tuple[int, int, Pieces]] = {}
    for rank, (_, index, order, said, *_) in enumerate(sorted(_deeds(items, among))):
        remark = _remark(items, index) if rank < REMARKED_DEEDS else ()
        for place, pieces in ((order, said), (-1, remark)):
            text, size = spell(pieces, items), size_of(items, [Mark(Phrase.NUMBERED, index), *pieces])
            if size > room:
                break
            if text and text not in chosen:
                room -= size
                chosen[text] = (index, place, pieces)
    return [_line(index, pieces) for index, _, pieces in sorted(chosen.values())]


def upshot(items: Sequence[Item], among: Sequence[int]) -> list[Entry]:
    """Which files were changed, how the last check or failure ended, and what was done first and last."""
    found = list(_deeds(items, among))
    verdicts = [deed for deed in found if deed.has_verdict]
    done = [deed for deed in found if not deed.only_looks]
    ends = done if len(done) <= 1 else [done[-1], done[0]]
    entries = [_line(deed.item, deed.said) for deed in verdicts[:1]]
    entries += (_line(deed.item, deed.said) for deed in ends if not (deed.has_verdict or deed.files))
    names = {file_name(each.path): (deed.item, each) for deed in reversed(found) for each in deed.files}
    if listed := _listed([quote_file_name(items, *each) for each in names.values()]):
        latest = max(index for index, _ in names.values())
        entries.insert(0, _line(latest, (Mark(Phrase.CHANGED), *listed)))
    return entries


def _line(index: int, said: Pieces) -> Entry:
    return Entry(index, (Mark(Phrase.NUMBERED, index), *said), is_deed=True)


def _deeds(items: Sequence[Item], among: Sequence[int]) -> Iterator[_Deed]:
    """Each command's last run, and each file's last read and last change. Newest first."""
    replies = [index for index in reversed(among) if items[index].role is Role.ASSISTANT]
    uses = Counter(_purpose(action) for index in replies for action in actions_of(items[index]))
    made_later: set[int] = set()
    read: set[str] = set()
    changed: set[str] = set()
    for age, index in enumerate(replies, 1):
        for order, (action, result) in reversed(list(enumerate(outcomes(items, index)))):
            if action.identity in made_later or is_agenda(action):
                continue
            made_later.add(action.identity)
            refused = result is not None and was_refused(action, items[result].text)
            written = [change.action for change in changes_by(items[index], action)]
            paths, touched = ({each.path for each in written}, changed) if written else ({action.path}, read)
            is_latest = not paths <= touched
            touched.update(() if refused else filter(None, paths))
            ending = _ending(items, index, action, result)
            only_looks = _only_looks(items[index], action)
            has_verdict = bool(ending) and not only_looks
            if is_latest or (has_verdict and not refused):
                files = [] if refused else written
                staleness = (
                    age
                    / uses[_purpose(action)] ** REPEAT_POWER
                    / (OUTCOME_WEIGHT if files or has_verdict else 1)
                )
                said = (*_action(items, index, action, files), *ending)
                yield _Deed(staleness, index, order, said, files, only_looks, has_verdict)


def _purpose(action: Action) -> object:
    return action.path or action.identity


def _action(items: Sequence[Item], index: int, action: Action, files: list[Action]) -> Pieces:
    """With the files that it changed, if its description does not show them."""
    said, lead = describe(items, index, action), Mark(Phrase.CHANGES)
    if files and action.tool and "patch" in action.name:
        said, lead = quote(items, index, action.tool, COMMAND_CHARS), Mark(Phrase.SPACE)
    shown = spell(said, items)
    places = {each.path: each.path_at for each in files if each.path_at and each.path not in shown}
    listed = _listed([quote(items, index, place, COMMAND_CHARS) for place in places.values()])
    return (*said, lead, *listed) if listed else said


def _listed(names: list[Pieces]) -> Pieces:
    names = [name for name in names if name]
    shown = names if len(names) <= FILES_NAMED else [*names[:FILES_NAMED], (Mark(Phrase.ELLIPSIS),)]
    return tuple(piece for name in shown for piece in (Mark(Phrase.COMMA), *name))[1:]


def _ending(items: Sequence[Item], index: int, action: Action, result: int | None) -> Pieces:
    """The verdict and the last error."""
    if result is None:
        return ()
    only_looks, text = _only_looks(items[index], action), items[result].text
    if only_looks and len(text) > 2 * ERROR_CHARS:
        return ()  # a file may well have the word "Error" in it
    verdict = () if only_looks else _verdict(items, index, action, result)
    place = _error_in(text, action)
    error = quote(items, result, place, ERROR_CHARS) if place else ()
    if verdict and not error and (status := status_of(text)) and status.failed and "\n" in text.strip():
        error = _last_line(items, result)
    if verdict and error and spell(verdict[:1], items) not in spell(error, items):
        return (Mark(Phrase.ARROW), *verdict, Mark(Phrase.SEMICOLON), *error)
    return (Mark(Phrase.ARROW), *(error or verdict)) if error or verdict else ()


def _verdict(items: Sequence[Item], index: int, action: Action, result: int) -> Pieces:
    """A tally, or else the exit status of a check or a failure, or else a check's last line."""
    text = items[result].text
    verdict = tally_of(text)
    command = text_at(items[index].parts, action.command).partition("\n")[0] if action.command else ""
    is_check = action.kind is Effect.RUN and _CHECK.search(command[:COMMAND_CHARS])
    if not verdict and (status := status_of(text)) and (status.failed or is_check):
        # Behind a pipe the status is that of `tail`, and says nothing of the check.
        if not status.failed and "|" in command:
            return ()
        verdict = status
    if verdict:
        return quote(items, result, verdict.place, ERROR_CHARS)
    return _last_line(items, result) if is_check else ()


def _last_line(items: Sequence[Item], result: int) -> Pieces:
    text = items[result].text
    return quote(items, result, Place(TEXT, text.rstrip().rfind("\n") + 1, len(text)), LAST_LINE_CHARS)


def _only_looks(item: Item, action: Action) -> bool:
    if action.command is None:
        return action.kind is Effect.READ
    command = _QUOTED_OR_DISCARDED.sub("", text_at(item.parts, action.command)[:ERROR_SEARCH_CHARS])
    first, *others = re.split(r"&&|[;\n]", command)
    looks = action.kind is Effect.READ or _LOOKING.match(first)
    return bool(looks) and ">" not in command and all(map(_LOOKING.match, others))


def _remark(items: Sequence[Item], index: int) -> Pieces:
    """The first sentence that the assistant wrote, outside any action."""
    text = items[index].text
    lead_in = _LEAD_IN.match(text, after_thinking(text))
    start = lead_in.end() if lead_in else 0
    sentence = _SENTENCE.match(text, start, start + REMARK_CHARS + 1)
    if not sentence or sentence[0].startswith(("```", "<")):
        return ()
    said = quote(items, index, Place(TEXT, *sentence.span()), REMARK_CHARS)
    return said and (Mark(Phrase.QUOTE), *said, Mark(Phrase.QUOTE))


def _error_in(text: str, action: Action) -> Place | None:
    # A file that was read or edited may well have the word "Error" in it, and so may a test that passed.
    tally, refused = tally_of(text), action.kind is Effect.WRITE and was_refused(action, text)
    is_edit = action.kind is Effect.WRITE and action.path and not (action.command or refused)
    if ((action.kind is Effect.READ or is_edit) and len(text) > 2 * ERROR_CHARS) or (
        tally and not tally.failed
    ):
        return None
    if errors := list(_ERROR.finditer(text, max(0, len(text) - ERROR_SEARCH_CHARS))):
        at = errors[-1].start()
        start = max(
            text.rfind("\n", 0, at) + 1,
            text.rfind("\\n", 0, at) + 2 if text[0] == "{" else 0,
            at - ERROR_CHARS // 2,
        )
        return Place(TEXT, start, text.find("\n", at) + 1 or len(text))
    if refused:
        return Place(TEXT, 0, len(text))
    return tally.place if tally else None
