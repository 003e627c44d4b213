"""The client's history beside the prompt that the model saw: what became of each message."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hstar.compaction.plan import Plan, Span, gaps_of
from hstar.conversation.prompt import Prompt
from hstar.messages.items import Item, Role
from hstar.messages.speakers import is_output

ALL_BUT_SPACING = 0.97
MOST_ESCAPINGS = 3

_ESCAPES = re.compile(r'(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))+')

Stretches = list[list[int]]
"""Positions of messages: the first and the last of each unbroken stretch."""


class Kind(StrEnum):
    INSTRUCTIONS = "instructions"
    REPLIES = "replies"
    OUTPUT = "output"


class Fate(StrEnum):
    WHOLE = "whole"
    SHORTENED = "shortened"
    QUOTED = "quoted in full"
    PARTLY_QUOTED = "partly quoted"
    DROPPED = "dropped"


@dataclass(frozen=True)
class Message:
    position: int
    kind: Kind
    fate: Fate
    sent: Item
    seen: Item | None
    """What stands in its place in the prompt."""
    share: float
    """How much of its text is anywhere in the prompt."""

    @property
    def size_seen(self) -> int:
        return self.sent.size if self.fate is Fate.QUOTED else round(self.sent.size * self.share)


def messages_of(prompt: Prompt) -> Iterator[Message]:
    transcript, seen = prompt.transcript, dict(prompt.kept())
    items, plan = transcript.items, prompt.plan
    quoted = _quoted_characters(plan) if plan else Counter()
    for index, (sent, item) in enumerate(zip(transcript.originals, items, strict=True)):
        if index in seen and (plan is None or plan.keeps_whole(index)):
            share = min(1.0, item.size / sent.size)  # a rule may have cut it on first sight
            fate = Fate.WHOLE if share == 1 else Fate.SHORTENED
        else:
            share = min(1.0, quoted[index] / max(1, sum(map(len, item.parts))))
            fate = Fate.SHORTENED if index in seen else _fate_of_dropped(share)
        yield Message(index, _kind(items, index), fate, sent, seen.get(index), share)


def stayed_and_went(prompt: Prompt) -> tuple[Counter[Kind], Counter[Kind]]:
    """Estimated tokens of each kind, before calibration."""
    stayed, went = Counter[Kind](), Counter[Kind]()
    for message in messages_of(prompt):
        stayed[message.kind] += message.size_seen
        went[message.kind] += message.sent.size - message.size_seen
    return stayed, went


def lost_and_regained(before: Prompt, after: Prompt) -> tuple[Counter[Kind], Counter[Kind]]:
    """Likewise, between two prompts for the same history."""
    lost, regained = Counter[Kind](), Counter[Kind]()
    for old, new in zip(messages_of(before), messages_of(after), strict=True):
        lost[new.kind] += max(0, old.size_seen - new.size_seen)
        regained[new.kind] += max(0, new.size_seen - old.size_seen)
    return lost, regained


def not_whole(prompt: Prompt) -> tuple[Stretches, Stretches]:
    """The messages that are removed, and those that are shortened."""
    transcript, plan, cut = prompt.transcript, prompt.plan, set[int]()
    if transcript.shaped:
        pairs = enumerate(zip(transcript.originals, transcript.items, strict=True))
        cut = {index for index, (sent, item) in pairs if item.size < sent.size}
    if plan is None:
        return [], stretches_of(cut)
    cut |= {edit.item for edit in plan.edits if not plan.keeps_whole(edit.item)}
    return [[start, end - 1] for start, end in plan.gaps], stretches_of(
        at for at in cut if not plan.drops(at)
    )


def stretches_of(positions: Iterable[int]) -> Stretches:
    return [[start, end - 1] for start, end in gaps_of(sorted(positions))]


def positions_in(stretches: Stretches | None) -> set[int]:
    return {position for first, last in stretches or () for position in range(first, last + 1)}


def text_of(item: Item) -> str:
    calls = (
        " ".join([call.name, *(f"{name}: {value}" for name, value in call.fields)]) for call in item.calls
    )
    images = f"[{item.attachments} attached]" if item.attachments else ""
    return "\n".join(filter(None, (item.reasoning, item.text, *calls, images)))


def pattern_for(words: str) -> re.Pattern[str] | None:
    """These words in this order, whatever their case and the space between them."""
    return re.compile(r"\s+".join(map(re.escape, words.split())), re.I) if words.strip() else None


def search(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Also in the text as it reads once JSON's escapes are undone, as a nested argument has them."""
    for _ in range(MOST_ESCAPINGS):
        if (found := pattern.search(text)) or text == (text := _ESCAPES.sub(_unescaped, text)):
            return found
    return pattern.search(text)


def _unescaped(escapes: re.Match[str]) -> str:
    plain: str = json.loads(f'"{escapes[0]}"')
    return plain.encode(errors="replace").decode()


def _kind(items: Sequence[Item], index: int) -> Kind:
    if items[index].role is Role.ASSISTANT:
        return Kind.REPLIES
    return Kind.OUTPUT if is_output(items, index) else Kind.INSTRUCTIONS


def _fate_of_dropped(share: float) -> Fate:
    return Fate.QUOTED if share >= ALL_BUT_SPACING else Fate.PARTLY_QUOTED if share else Fate.DROPPED


def _quoted_characters(plan: Plan) -> Counter[int]:
    """For each item, the characters that the plan spells out, each counted once."""
    pieces = [piece for told in plan.records for piece in told.pieces]
    pieces += (piece for edit in plan.edits for piece in edit.pieces)
    counts, reached = Counter[int](), defaultdict[tuple[int, int], int](int)
    for item, part, start, end in sorted(piece for piece in pieces if isinstance(piece, Span)):
        counts[item] += max(0, end - max(start, reached[item, part]))
        reached[item, part] = max(end, reached[item, part])
    return counts
