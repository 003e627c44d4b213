"""The digest's account of events: what was done, files touched and errors seen.

Each section takes its best entries, as many as fit its room, and lists them in order of time.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces
from hstar.compaction.quoting import DigestBuffer, describe, quote
from hstar.compaction.render import spell
from hstar.messages.actions import Action, Effect, Place, actions_of, after_thinking
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.steps import outcomes

DONE_SHARE = 0.13
FILES_SHARE = 0.1
ERRORS_SHARE = 0.04
REMARK_CHARS = 200
REMARKED_STEPS = 6
"""Of older actions only the command is given, without the reason for it."""
ERROR_CHARS = 200
ERROR_SEARCH_CHARS = 4000
ERRORS_LISTED = 6

_LEAD_IN = re.compile(r'\s*(?:THOUGHT:|<think>|\{\s*"\w+": *")?\s*')
_SENTENCE = re.compile(r"[^\n]{40,}?(?:[.!?](?=\s)|[。！？])|[^\n]*")
_ERROR = re.compile(
    r"(?:\b\w*(?:Error|Exception)|\b(?:error|fatal|ERROR|panic)(?:\[\w+\]| TS\d+)?): \S|^(?:FAILED|FAIL:) "
    r"|command not found|No such file or directory|Permission denied",
    re.M,
)

Entry = tuple[int, Pieces]
"""A message's position, and what to say about it."""


def write_events(buffer: DigestBuffer, dropped: Sequence[int], room: int) -> None:
    """`room` is that of the whole digest."""
    items = buffer.items
    _write_list(buffer, Phrase.DONE, _deeds(items, dropped), int(room * DONE_SHARE))
    _write_list(buffer, Phrase.FILES, _files(items, dropped), int(room * FILES_SHARE))
    errors = islice(_errors(items, dropped), ERRORS_LISTED)
    _write_list(buffer, Phrase.ERRORS, errors, int(room * ERRORS_SHARE))


def _deeds(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[Entry]:
    """Commands and their reasons, the latest and the most used first. Files have their own section."""
    replies = [index for index in reversed(dropped) if items[index].role is Role.ASSISTANT]
    uses = Counter(action.identity for index in replies for action in actions_of(items[index]))
    deeds: list[tuple[float, int, Action | None]] = []
    for age, index in enumerate(replies, 1):
        actions = actions_of(items[index])
        deeds += [
            (age / uses[each.identity] ** 2, index, each) for each in reversed(actions) if not each.path
        ]
        if age <= REMARKED_STEPS and actions:
            deeds.append((age, index, None))
    for _, index, action in sorted(deeds, key=lambda deed: deed[0]):
        yield index, describe(items, index, action) if action else _remark(items, index)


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
        for action in reversed(actions_of(items[index])):
            if action.path:
                latest.setdefault((action.path, action.kind), (index, action))
    return ((index, describe(items, index, action)) for index, action in latest.values())


def _errors(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[Entry]:
    """The last error line of each action, unless the same action was tried again later."""
    tried_later = set()
    for index in reversed(dropped):
        for action, result in reversed(outcomes(items, index)):
            if result is None or action.identity in tried_later:
                continue
            tried_later.add(action.identity)
            text = items[result].text
            # A file that was read successfully may well have the word "Error" in it.
            if action.kind is Effect.READ and len(text) > 2 * ERROR_CHARS:
                continue
            if errors := list(_ERROR.finditer(text, max(0, len(text) - ERROR_SEARCH_CHARS))):
                at = errors[-1].start()
                start = max(text.rfind("\n", 0, at) + 1, at - ERROR_CHARS // 2)
                end = text.find("\n", at) + 1 or len(text)
                line = quote(items, result, Place(TEXT, start, end), ERROR_CHARS)
                yield index, (*describe(items, index, action), Mark(Phrase.ARROW), *line)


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
