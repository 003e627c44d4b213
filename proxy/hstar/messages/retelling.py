"""Recognise a history that a client retells in one message, to have it summarised.

Clients word this differently but shape it alike: a line that opens with a label, such as `[User]:`
or `# ASSISTANT`, starts each entry, and the request for a summary stands outside them all.
Nothing escapes a label inside an entry, so who spoke is a guess, for hstar as for the model.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from hstar.messages.items import Item, Role

LEAST_ENTRIES = 4
TAG_CHARS = 80

_MODELS = ("assistant", "ai")
_LABEL = re.compile(
    r"""^(?P<opening>\[|<|\#{1,4}\ |\*\*|)
    (?P<words>(?:user|human|assistant|ai|tool|function|observation|shell|system|synthetic)
        (?:[ _][a-z]{1,12}){0,2})
    (?P<closing>\]:?|>|:\*\*|\*\*:|:|\r?$)""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_OPENING_TAG = re.compile(r"<([\w-]{1,40})>\s*\Z")
_ASKS_FOR_SUMMARY = re.compile(r"summar[iy]|\b(?:condense|recap|hand-?off)\b|总结|摘要|要約", re.IGNORECASE)


class Voice(Enum):
    HUMAN = auto()
    REPLY = auto()
    """The model's words, or a note from the client."""
    CALL = auto()
    OUTPUT = auto()
    REASONING = auto()


class Entry(NamedTuple):
    """Characters start to end of the message. Its label ends at `body`."""

    voice: Voice
    start: int
    body: int
    end: int


class Retelling(NamedTuple):
    item: int
    entries: list[Entry]
    closed: bool
    """A tag ends the history. Without one, the last entry includes whatever the client wrote after it."""


def retelling_in(items: Sequence[Item], system: Sequence[str]) -> Retelling | None:
    """The history in the largest of these messages, if they or the system text ask for its summary."""
    index = max(range(len(items)), key=lambda index: items[index].size)
    text = items[index].text
    labels = _labels(text) if items[index].role is Role.USER and items[index].editable else []
    if not labels:
        return None
    start = labels[0].start()
    tag = _OPENING_TAG.search(text, max(0, start - TAG_CHARS), start)
    closing = text.rfind(f"\n</{tag[1]}>", start) + 1 if tag else 0
    closed = closing > 0
    labels = [label for label in labels if not closed or label.start() < closing]
    bounds = pairwise([*(label.start() for label in labels), closing if closed else len(text)])
    entries = [
        Entry(_voice(label["words"]), begin, label.end(), end)
        for label, (begin, end) in zip(labels, bounds, strict=True)
    ]
    after = text[closing if closed else entries[-1].start :]
    mostly_else = not closed and start + len(after) > len(text) // 2 and entries[-1].voice is not Voice.OUTPUT
    if len(entries) < LEAST_ENTRIES or mostly_else:
        return None  # a document that quotes a dialogue
    beside = (item.text for other, item in enumerate(items) if other != index)
    asked = any(map(_ASKS_FOR_SUMMARY.search, (*system, *beside, text[:start], after)))
    return Retelling(index, entries, closed) if asked else None


def _labels(text: str) -> list[re.Match[str]]:
    """Those of the first style in which a model and someone else speak. Others are part of an entry."""
    styles = defaultdict(list)
    for label in _LABEL.finditer(text):
        styles[label["opening"], label["closing"]].append(label)
    for labels in styles.values():
        names = {label["words"].lower() for label in labels}
        answered = any(name.startswith(_MODELS) for name in names)
        if answered and {Voice.HUMAN, Voice.OUTPUT}.intersection(map(_voice, names)):
            return labels
    return []


@lru_cache
def _voice(label: str) -> Voice:
    first, *rest = label.lower().replace("_", " ").split()
    if {"call", "calls", "use"}.intersection(rest):
        return Voice.CALL
    if {"reasoning", "thinking"}.intersection(rest):
        return Voice.REASONING
    if first in ("user", "human"):
        return Voice.HUMAN
    return Voice.REPLY if first in (*_MODELS, "system") else Voice.OUTPUT
