"""The digest's account of events: what was done, files touched and errors seen.

Each section takes its best entries, as many as fit its room, and lists them in order of time.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces
from hstar.compaction.quoting import COMMAND_CHARS, DigestBuffer, describe, quote
from hstar.compaction.render import spell
from hstar.messages.actions import Action, Effect, Place, actions_of, after_thinking, text_at
from hstar.messages.changes import changes_by, changes_made
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.steps import outcomes
from hstar.messages.verdicts import status_of, tally_of, was_refused

DONE_SHARE = 0.13
FILES_SHARE = 0.1
ERRORS_SHARE = 0.04
REMARK_CHARS = 200
REMARKED_STEPS = 6
"""Of older actions only the command is given, without the reason for it."""
LAST_LINE_CHARS = 80
ERROR_CHARS = 200
ERROR_SEARCH_CHARS = 4000
ERRORS_LISTED = 6
ERRORS_WEIGHED = 12

_LEAD_IN = re.compile(r'\s*(?:THOUGHT:|<think>|\{\s*"\w+": *")?\s*')
_SENTENCE = re.compile(r"[^\n]{40,}?(?:[.!?](?=\s)|[。！？])|[^\n]*")
_ERROR = re.compile(
    r"(?:\b\w*(?:Error|Exception)|\b(?:error|fatal|ERROR|panic)(?:\[\w+\]| TS\d+)?): \S|^(?:FAILED|FAIL:) "
    r"|command not found|No such file or directory|Permission denied",
    re.M,
)

_CHECK = re.compile(
    r"(?:^|[;&])\s*+(?!(?:cd|git|rm|mkdir|touch|ls|cp|mv|echo|chmod|grep|find|cat)\b)[^;&|]*?"
    r"(?:tests?(?![a-z])|lint\b|\b(?:make|build|check|tsc|mypy|tox|jest|rspec)\b)"
)
_LOOKING = re.compile(r"(?:cd \S+ *&& *)?(?:ls|find|grep|rg|cat|head|tail|wc|which)\b")

Entry = tuple[int, Pieces]
"""A message's position, and what to say about it."""


def write_events(buffer: DigestBuffer, dropped: Sequence[int], room: int) -> None:
    """`room` is that of the whole digest."""
    items = buffer.items
    _write_list(buffer, Phrase.DONE, _deeds(items, dropped), int(room * DONE_SHARE))
    _write_list(buffer, Phrase.FILES, _files(items, dropped), int(room * FILES_SHARE))
    found = sorted(islice(_errors(items, dropped), ERRORS_WEIGHED), key=lambda error: error[0])
    errors = [entry for _, entry in found[:ERRORS_LISTED]]
    _write_list(buffer, Phrase.ERRORS, errors, int(room * ERRORS_SHARE))


def _deeds(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[Entry]:
    """Commands with how they last ended, and their reasons, the latest and the most used first.

    Files have their own section.
    """
    replies = [index for index in reversed(dropped) if items[index].role is Role.ASSISTANT]
    uses = Counter(action.identity for index in replies for action in actions_of(items[index]))
    deeds: list[tuple[float, int, Action | None, int | None]] = []
    for age, index in enumerate(replies, 1):
        for action, result in reversed(outcomes(items, index)):
            if count := uses.pop(action.identity, 0):
                deeds.append((age / count**2, index, action, result))
        if age <= REMARKED_STEPS and actions_of(items[index]):
            deeds.append((age, index, None, None))
    for _, index, deed, result in sorted(deeds, key=lambda deed: deed[0]):
        if deed is None:
            yield index, _remark(items, index)
            continue
        ending = _ending(items, index, deed, result)
        if ending or not (deed.path or (deed.kind is Effect.WRITE and changes_by(items[index], deed))):
            yield index, (*describe(items, index, deed), *ending)


def _ending(items: Sequence[Item], index: int, action: Action, result: int | None) -> Pieces:
    """A tally, or else the exit status of a check or a failure, or else a check's last line."""
    if result is None or _only_looks(items[index], action):
        return ()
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
        return Mark(Phrase.ARROW), *quote(items, result, verdict.place, ERROR_CHARS)
    last = quote(items, result, Place(TEXT, text.rstrip().rfind("\n") + 1, len(text)), LAST_LINE_CHARS)
    return (Mark(Phrase.ARROW), *last) if is_check and last else ()


def _only_looks(item: Item, action: Action) -> bool:
    if action.command is None:
        return action.kind is Effect.READ
    command = text_at(item.parts, action.command)
    looking = _LOOKING.match(command)
    is_alone = not re.search(r"&&|[;>\n]", command[looking.end() if looking else 0 :].rstrip())
    return is_alone and (action.kind is Effect.READ or looking is not None)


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


def _files(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[Entry]:
    """Each file's last change and last read, so the model can tell whether what it read is current."""
    latest: dict[tuple[str, Effect], tuple[int, Action]] = {}
    for index in reversed(dropped):
        others = (each for each in actions_of(items[index]) if each.path and each.kind is not Effect.WRITE)
        for action in reversed([*others, *(change.action for change in changes_made(items, index))]):
            latest.setdefault((action.path, action.kind), (index, action))
    return ((index, _touch(items, index, action)) for index, action in latest.values())


def _touch(items: Sequence[Item], index: int, action: Action) -> Pieces:
    """The action, and its file if the description does not show it."""
    said = describe(items, index, action)
    if action.kind is not Effect.WRITE or not action.path_at or action.path in spell(said, items):
        return said
    if action.tool and "patch" in action.name:
        return (
            *quote(items, index, action.tool, COMMAND_CHARS),
            Mark(Phrase.SPACE),
            *quote(items, index, action.path_at, COMMAND_CHARS),
        )
    return (*said, Mark(Phrase.CHANGES), *quote(items, index, action.path_at, COMMAND_CHARS))


def _errors(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[tuple[bool, Entry]]:
    """The last error of each action that was not tried again, after whether it only looked for something."""
    tried_later = set()
    for index in reversed(dropped):
        for action, result in reversed(outcomes(items, index)):
            if result is None or action.identity in tried_later:
                continue
            tried_later.add(action.identity)
            if place := _error_in(items[result].text, action):
                line = (
                    *describe(items, index, action),
                    Mark(Phrase.ARROW),
                    *quote(items, result, place, ERROR_CHARS),
                )
                yield _only_looks(items[index], action), (index, line)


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


def _write_list(buffer: DigestBuffer, title: Phrase, best_first: Iterable[Entry], room: int) -> None:
    listed: dict[str, Entry] = {}
    heading = [Mark(title)]
    room -= buffer.size_of([*heading, Mark(Phrase.UNLISTED)])
    for index, pieces in best_first:
        text = spell(pieces, buffer.items)
        if not text or text in listed:
            continue
        numbered = (Mark(Phrase.NUMBERED, index), *pieces)
        room -= buffer.size_of(numbered)
        if room < 0:
            heading.append(Mark(Phrase.UNLISTED))
            break
        listed[text] = (index, numbered)
    in_order = sorted(listed.values(), key=lambda entry: entry[0], reverse=True)[::-1]
    if in_order:
        buffer.write([*heading, *(piece for _, pieces in in_order for piece in pieces)])
