"""The shape of a history: its task, its steps, and what no rewrite may drop.

A step is a run of assistant items and everything up to the next assistant item. Dropping whole
steps keeps each call with its results, and keeps roles alternating as they did.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from hstar.messages.actions import Action, actions_of
from hstar.messages.items import Item, Role
from hstar.messages.speakers import is_output, is_request

KEEP_LAST = 4
MAX_PRELIMINARY_STEPS = 7
ACKNOWLEDGEMENT_CHARS = 100
GREETING_CHARS = 40
WELCOME_CHARS = 300
APPENDIX_TOKENS = 200

_ACKNOWLEDGEMENT = re.compile(
    r"(?:ok(?:ay)?|got it|understood|noted|thanks|thank you)\b|好的|明白|收到|了解", re.I
)
_GREETING = re.compile(
    r"(?:hi|hello|hey|good (?:morning|afternoon|evening)|hola|hallo|bonjour)\b|[你您]好|こんにちは", re.I
)
_WELCOME = re.compile(r"(?:how|what) (?:can|may) I (?:help|assist|do for)", re.I)
_DEMONSTRATION = re.compile(
    r"here is (?:a demonstration|an example of how)"
    # aider's built-in examples, which nothing else sets apart from a task
    r"|Change get_factorial\(\) to|Refactor hello\(\) into|Change the greeting to be|Replace is_prime with",
    re.I,
)
_OPEN_FILES = "I have *added these files to the chat*"
"""aider's one copy of the files being edited, which the model has no tool to read again."""


def end_of_task(items: Sequence[Item]) -> int:
    """How many items make up the task: the real request, and any greeting or example before it.

    Whether an item belongs to it depends on nothing after that item, so the end never moves.
    """
    preliminaries = 0
    for index in range(len(items)):
        if starts_step(items, index):
            if preliminaries == MAX_PRELIMINARY_STEPS or not _is_preliminary(items, index):
                return index
            preliminaries += 1
    return len(items)


def starts_step(items: Sequence[Item], index: int) -> bool:
    return items[index].role is Role.ASSISTANT and (index == 0 or items[index - 1].role is not Role.ASSISTANT)


def _is_preliminary(items: Sequence[Item], index: int) -> bool:
    """Is the task still to come after the reply that starts here?"""
    reply = items[index]
    if index == 0:
        return not actions_of(reply)
    asked = items[index - 1]
    whole_reply = takewhile(lambda item: item.role is Role.ASSISTANT, items[index:])
    if asked.role is not Role.USER or any(item.calls for item in whole_reply):
        return False
    if _DEMONSTRATION.match(asked.text):
        return True
    if len(reply.text) > WELCOME_CHARS or actions_of(reply):
        return False
    greeted = len(asked.text) <= GREETING_CHARS and _GREETING.match(asked.text)
    acknowledged = len(reply.text) <= ACKNOWLEDGEMENT_CHARS and _ACKNOWLEDGEMENT.match(reply.text)
    return bool(greeted or acknowledged or _WELCOME.search(reply.text))


def outcomes(items: Sequence[Item], index: int) -> list[tuple[Action, int | None]]:
    """An item's actions, each with the position of its result if it has one."""
    actions = actions_of(items[index])
    if not actions:
        return []
    position = index + 1
    while position < len(items) and items[position].role is Role.ASSISTANT:
        position += 1
    if not items[index].calls:
        # One message answers all the commands of a text protocol. It is taken to be the last one's.
        answered = position < len(items) and is_output(items, position)
        return [*((action, None) for action in actions[:-1]), (actions[-1], position if answered else None)]

    # Where ids are missing or reused, results come in the order of their calls.
    results: dict[str, deque[int]] = defaultdict(deque)
    while position < len(items) and items[position].role is Role.TOOL:
        results[items[position].answers].append(position)
        position += 1
    waiting = (results[call.id] for call in items[index].calls)
    return [(action, its.popleft() if its else None) for action, its in zip(actions, waiting, strict=True)]


def causes(items: Sequence[Item], start: int = 0) -> dict[int, tuple[int, Action]]:
    """For each result after `start`: the position of the item that asked for it, and the action."""
    return {
        result: (index, action)
        for index in range(start, len(items))
        for action, result in outcomes(items, index)
        if result is not None
    }


@dataclass(frozen=True)
class Layout:
    """A history as task, then steps that may be rewritten, then the newest turns."""

    task_end: int
    steps: tuple[range, ...]
    tail: int
    requests: frozenset[int]
    """The latest user message, the latest thing a human asked and the open files, if after the task."""
    host: int | None
    """The item at which the story begins: the task's last user message, or failing that one just after."""
    appendix: range
    """The long system text that a client sends right after the task."""

    def is_pinned(self, step: range) -> bool:
        """Without a host nothing could say that a step went, so it has to stay."""
        return self.host is None or self.host in step or any(index in step for index in self.requests)


def layout_of(items: Sequence[Item], keep_last: int = KEEP_LAST) -> Layout:
    task_end = end_of_task(items)
    newest = len(items) - max(keep_last, 1)
    starts = [index for index in range(task_end, newest + 1) if starts_step(items, index)] or [task_end]
    steps = tuple(range(start, end) for start, end in pairwise(starts))
    users = [index for index in range(len(items) - 1, task_end - 1, -1) if items[index].role is Role.USER]
    requests = islice((index for index in users if is_request(items, index)), 1)
    host = _host(items, (range(task_end), *steps))
    return Layout(
        task_end=task_end,
        steps=steps,
        tail=starts[-1],
        requests=frozenset((*users[:1], *requests, *_open_files(items, users))),
        host=host,
        appendix=range(0) if host is None else _appendix(items, range(host + 1, task_end)),
    )


def _appendix(items: Sequence[Item], after_host: range) -> range:
    rest = items[after_host.start : after_host.stop]
    is_text = all(item.role is Role.SYSTEM and item.editable and not item.attachments for item in rest)
    return after_host if is_text and sum(item.size for item in rest) >= APPENDIX_TOKENS else range(0)


def _open_files(items: Sequence[Item], users: list[int]) -> range:
    """With their made-up reply, which moves when they do and so must not be quoted in a digest."""
    found = (index for index in users if items[index].text.startswith(_OPEN_FILES))
    return next((range(index, min(index + 2, len(items))) for index in found), range(0))


def _host(items: Sequence[Item], stretches: Iterable[range]) -> int | None:
    for stretch in stretches:
        if editable := [index for index in stretch if items[index].editable]:
            return max(editable, key=lambda index: (items[index].role is Role.USER, index))
    return None
