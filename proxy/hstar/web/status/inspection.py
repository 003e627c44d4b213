"""A run's latest prompt beside the client's history, and the search of both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hstar.conversation.decide import Assessment
from hstar.conversation.prompt import Prompt
from hstar.dialects.preamble import Preamble
from hstar.runs.contents import Fate, Message, messages_of, search, text_of
from hstar.runs.steering import Kept, Steering
from hstar.runs.widening import Keeping, outlook
from hstar.telemetry.wishes import keeping_told

PAGE_MESSAGES = 30
OPENING_CHARS = 240
AROUND_MATCH_CHARS = 120
SHOWN_CHARS = 100_000


@dataclass(frozen=True)
class Excerpt:
    before: str
    match: str
    after: str
    whole: str | None
    """None if the excerpt is all of it."""
    length: int

    @classmethod
    def of(cls, text: str, pattern: re.Pattern[str] | None) -> "Excerpt":
        found = search(pattern, text) if pattern else None
        text, (start, end) = (found.string, found.span()) if found else (text, (0, 0))
        first = max(0, start - AROUND_MATCH_CHARS)
        last = end + (AROUND_MATCH_CHARS if found else OPENING_CHARS)
        before, after = "…" * (first > 0) + text[first:start], text[end:last] + "…" * (last < len(text))
        whole = text[:SHOWN_CHARS] if first or last < len(text) else None
        return cls(before, text[start:end], after, whole, len(text))


@dataclass(frozen=True)
class Pair:
    message: Message
    sent: Excerpt
    seen: Excerpt | None
    """None if it is gone, or the same as what was sent."""
    name: Kept
    is_kept: bool
    can_be_kept: bool
    keeping: str
    """What keeping it does, or would do."""


@dataclass(frozen=True)
class Inspection:
    preamble: Excerpt | None
    """The system prompt and the tools."""
    seen_preamble: Excerpt | None
    """None if it is the same."""
    pairs: Sequence[Pair]
    start: int
    total: int
    in_history: bool
    in_prompt: bool


def inspect(
    latest: Assessment, steering: Steering, pattern: re.Pattern[str] | None, start: int
) -> Inspection:
    prompt = latest.prompt
    messages, items = list(messages_of(prompt)), prompt.transcript.items
    preamble, seen_preamble = _spelled(prompt.transcript.preamble), _spelled(prompt.preamble)
    in_history = in_prompt = in_preamble = False
    if pattern:
        in_preamble = search(pattern, preamble) is not None
        sent = {each.position for each in messages if search(pattern, text_of(each.sent))}
        seen = {each.position for each in messages if each.seen and search(pattern, text_of(each.seen))}
        in_history, in_prompt = in_preamble or bool(sent), bool(search(pattern, seen_preamble) or seen)
        messages = [each for each in messages if each.position in sent or each.position in seen]
    kept = {each.find(items): each for each in steering.kept}

    def paired(message: Message) -> Pair:
        sent, seen = text_of(message.sent), text_of(message.seen) if message.seen else None
        changed = Excerpt.of(seen, pattern) if seen is not None and seen != sent else None
        name = kept.get(message.position) or Kept(message.position, items[message.position].fingerprint.hex())
        is_kept, ahead = message.position in kept, outlook(steering, latest, name)
        can_be_kept, told = ahead.keeping is not Keeping.TOO_LARGE, keeping_told(ahead, is_kept)
        if message.position < prompt.transcript.task_end and message.fate is Fate.WHOLE and not can_be_kept:
            told = "It is part of the task, which stays."
        return Pair(message, Excerpt.of(sent, pattern), changed, name, is_kept, can_be_kept, told)

    pairs = [*map(paired, messages[start : start + PAGE_MESSAGES])]
    shows_preamble = in_preamble if pattern else bool(preamble) and not start
    excerpt = Excerpt.of(preamble, pattern) if shows_preamble else None
    differing = Excerpt.of(seen_preamble, pattern) if excerpt and seen_preamble != preamble else None
    return Inspection(excerpt, differing, pairs, start, len(messages), in_history, in_prompt)


def whole_text(prompt: Prompt, position: int | None, as_seen: bool) -> str | None:
    """Of that message, or else of the preamble. None if there is none."""
    if position is None:
        return _spelled(prompt.preamble if as_seen else prompt.transcript.preamble)
    item = dict(prompt.kept() if as_seen else enumerate(prompt.transcript.originals)).get(position)
    return text_of(item) if item else None


def _spelled(preamble: Preamble) -> str:
    return "\n".join([*preamble.texts, *_strings_in([tool.declared for tool in preamble.tools])])


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        names = value.get("properties") if isinstance(value, dict) else None
        yield from names if isinstance(names, dict) else ()
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(part)
