"""What a client changed in its preamble, as news for the model, if it is a change that may be held back.

A small model may obey an old line at the top over a note at the bottom. So only what it is harmless to
miss is held back: a date, a clock or a counter, added lines, and what is said of a tool. A rule that is
withdrawn or rewritten, and any change to the tools themselves, has no news: it must be forwarded.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from hstar.dialects.content import is_text
from hstar.dialects.preamble import Preamble, Tool, is_system_text
from hstar.dialects.shapes import objects
from hstar.jsonio import Json

MOST_LINES = 2000
"""Of a stretch that differs. Beyond that it is another text, and comparing would be slow."""
LONGEST_LINE = 400
"""Of a longer line that ticks, only the sentence that changed is repeated."""
QUOTED_CHARS = 80
"""Of the line that added lines follow."""

_NAMED_DAYS = (
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_MOMENT = re.compile(
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d:\d\d\b|\b1\d{9}(?:\d{3})?\b"
    rf"|\b(?:{_NAMED_DAYS})\b\.? \d|\d(?:st|nd|rd|th)? (?:{_NAMED_DAYS})\b"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day",
    re.IGNORECASE,
)
_VARYING = re.compile(rf"\b(?:{_NAMED_DAYS}|[ap]m)\b|\b[0-9a-f]{{8,}}\b|\d+(?:st|nd|rd|th)?", re.IGNORECASE)
_STAMP = re.compile(
    rf"(?:\b(?:{_NAMED_DAYS}|[ap]m|at)\b|\d(?:st|nd|rd|th)?|[-+/.:, TZ年月日])+", re.IGNORECASE
)
_PRESENT = re.compile(
    r"(?<![^\W_])(?:today|now|date|time|datetime|timestamp|clock|current|currently|it is|it's"
    r"|heute|datum|uhrzeit|hoy|fecha|hora|hoje|oggi|aujourd|heure|сегодня|сейчас|дата|время)(?![^\W_])"
    r"|今天|今日|现在|現在|当前|오늘|현재",
    re.IGNORECASE,
)
_RULE = re.compile(
    r"\b(?:never|always|must|only|not|no|don't|before|after|until|deadline|due)\b", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+")


@dataclass(frozen=True, slots=True)
class Difference:
    news: tuple[str, ...] | None
    """Paragraphs for the model. None if the change must be forwarded."""
    ticked: frozenset[str] = frozenset()
    """The sentences in which only a number changed, without their numbers."""


def difference(old: Preamble, new: Preamble, ticking: Set[str]) -> Difference:
    """`ticking` ticked on the turn before. A number that changes twice in a row is a counter."""
    if _besides_text(old) != _besides_text(new):
        return Difference(None)
    added: list[str] = []
    updated: list[str] = []
    ticked: set[str] = set()
    may_hold = True
    for before, after, above in _changed_lines(old.text, new.text):
        left = list(after)
        for line in before:
            successor = next((each for each in left if _masked(each) == _masked(line)), None)
            if successor is None:
                return Difference(None)
            left.remove(successor)
            pairs = zip(_SENTENCE_END.split(line), _SENTENCE_END.split(successor), strict=False)
            changed = [(was, now) for was, now in pairs if was != now]
            sentences = [now for _, now in changed]
            ticked.update(map(_masked, sentences))
            may_hold &= all(_tells_the_time(was, now) or _masked(now) in ticking for was, now in changed)
            updated += [successor] if len(successor) <= LONGEST_LINE else sentences
        for is_added, run in groupby(after, key=left.__contains__):
            lines = list(run)
            if is_added:
                added.append(_listed(f"Added to the system prompt, {_place_after(above)}:", lines))
            above = lines[-1]
    of_tools = _news_of_tools(old.tools, new.tools)
    if of_tools is None or not may_hold:
        return Difference(None, frozenset(ticked))
    news = (
        _listed("These lines of the system prompt now read:", updated),
        *added,
        *of_tools,
    )
    return Difference(tuple(filter(None, news)), frozenset(ticked))


def _besides_text(preamble: Preamble) -> list[Json]:
    """Pictures, say, and the tools that Codex sends among its messages."""
    contents = (preamble.system, *(message.get("content") for message in preamble.messages))
    parts = [part for content in contents for part in objects(content) if not is_text(part)]
    return [*parts, *(message for message in preamble.messages if not is_system_text(message))]


def _place_after(line: str) -> str:
    """An entry in a list, or an exception to a rule, means nothing without its place."""
    quoted = line if len(line) <= QUOTED_CHARS else f"...{line[-QUOTED_CHARS:]}"
    return f'after its line "{quoted}"' if line else "at its start"


def _news_of_tools(old: tuple[Tool, ...], new: tuple[Tool, ...]) -> list[str] | None:
    known = {tool.name: tool for tool in old}
    if len(known) != len(old) or sorted(known) != sorted(tool.name for tool in new):
        return [] if old == new else None
    news = []
    for tool in new:
        was = known[tool.name]
        if tool == was:
            continue
        if tool.described(was.description) != was:
            return None
        changes = list(_changed_lines(was.description, tool.description))
        gone = [line for before, _, _ in changes for line in before]
        come = [line for _, after, _ in changes for line in after]
        news.append(_listed(f"This no longer holds of the tool {tool.name}:", gone))
        news.append(_listed(f"The description of the tool {tool.name} now also says:", come))
    return news


def _changed_lines(old: str, new: str) -> Iterator[tuple[list[str], list[str], str]]:
    """Each stretch that differs, as it was and as it is, and the line above. Blank lines say nothing."""
    before, after = ([line.rstrip() for line in text.splitlines() if line.strip()] for text in (old, new))
    start = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    start = min(len(before), len(after)) if start is None else start
    above = ["", *after][start:]
    before, after = before[start:], after[start:]
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    if len(before) + len(after) > MOST_LINES:
        yield ["\n".join(before)], ["\n".join(after)], above[0]
        return
    for kind, was_from, was_to, now_from, now_to in SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            yield before[was_from:was_to], after[now_from:now_to], above[now_from]


def _masked(text: str) -> str:
    return _VARYING.sub("#", text)


def _tells_the_time(was: str, now: str) -> bool:
    """Only a date or a time changed, and it is the present one: not a rule's, a folder's or a model's."""
    before, rest = (
        _STAMP.sub(lambda run: "#" if _MOMENT.search(run[0]) else run[0], each) for each in (was, now)
    )
    is_bare = not any(map(str.isalpha, rest))
    return before == rest and (is_bare or bool(_PRESENT.search(rest))) and not _RULE.search(rest)


def _listed(heading: str, lines: list[str]) -> str:
    return "\n".join([heading, *lines]) if lines else ""
