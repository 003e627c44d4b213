"""A request's messages as neutral items, and the way back from rewritten items to messages."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby, islice
from typing import Any

from hstar.dialects.base import Dialect, Request
from hstar.dialects.preamble import Preamble
from hstar.messages.items import Call, Item, Placed, Role, extend_chain
from hstar.messages.steps import end_of_task, starts_step
from hstar.sanitize.first_sight import FirstSight


@dataclass(frozen=True)
class Transcript:
    """The history after the preamble. The lists below `messages` have one entry for each item."""

    preamble: Preamble = field(default_factory=Preamble)
    messages: list[Any] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    """The position in `messages` that the item came from."""
    originals: list[Item] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    """The originals after the rules that apply on first sight. Plans are made of these."""
    chain: list[bytes] = field(default_factory=list)
    totals: list[int] = field(default_factory=list)
    """Running sum of the items' sizes."""
    model_turns: int = 0
    shaped: bool = False
    """A first-sight rule changed something."""
    hidden_before: int = 0
    """The position before which reasoning counts for nothing, because the template drops it."""

    @cached_property
    def task_end(self) -> int:
        return end_of_task(self.items)

    def size_from(self, position: int = 0) -> int:
        """Estimated size of items[position:]."""
        return self.size_to(len(self.items)) - self.size_to(position)

    def size_to(self, position: int) -> int:
        return self.totals[position - 1] if position else 0


def first_message(request: Request) -> Any:
    """The first message after the preamble, if there is one."""
    return next(islice(request.messages, len(request.preamble.messages), None), None)


def shared_messages(request: Request, known: Transcript) -> int:
    """How many of a known transcript's messages the request repeats."""
    messages = request.history
    if messages[: len(known.messages)] == known.messages:
        return len(known.messages)
    pairs = enumerate(zip(messages, known.messages, strict=False))
    return next((index for index, (new, old) in pairs if new != old), len(messages))


def read_transcript(
    dialect: Dialect, request: Request, rules: FirstSight, known: Transcript, shared: int
) -> Transcript:
    """Read only what follows the `shared` messages that a known transcript has read already."""
    preamble = _checked_preamble(dialect, request, known.preamble)
    offset = len(preamble.messages)
    messages = known.messages[:shared] + request.messages[offset + shared :]
    reused = bisect_left(known.sources, shared)
    sources, originals = known.sources[:reused], known.originals[:reused]
    for index in range(shared, len(messages)):
        read = dialect.items_of(messages[index], f"{dialect.messages_key}[{offset + index}]")
        originals += read
        sources += [index] * len(read)

    fresh = _shape(originals, reused, rules) if rules.active else originals[reused:]
    items = known.items[:reused] + fresh
    chain, totals = known.chain[:reused], known.totals[:reused]
    chain += extend_chain(chain[-1] if chain else b"", fresh)
    totals += list(accumulate((item.size for item in fresh), initial=known.size_to(reused)))[1:]
    shaped = rules.active and any(new is not old for new, old in zip(items, originals, strict=True))
    model_turns = known.model_turns - _turns_from(known.items, reused) + _turns_from(items, reused)
    return Transcript(preamble, messages, sources, originals, items, chain, totals, model_turns, shaped)


def write_messages(dialect: Dialect, transcript: Transcript, kept: Iterable[Placed]) -> list[Any]:
    """The messages that say what the kept items say. One with no edits is the client's own object."""
    messages = list(transcript.preamble.messages)
    sources = transcript.sources
    for source, group in groupby(kept, key=lambda placed: sources[placed[0]]):
        placed = dict(group)
        positions = range(bisect_left(sources, source), bisect_left(sources, source + 1))
        before = transcript.originals[positions.start : positions.stop]
        after = [placed.get(position) for position in positions]
        message = transcript.messages[source]
        messages.append(message if after == before else dialect.edit(message, before, after))
    return messages


def _checked_preamble(dialect: Dialect, request: Request, known: Preamble) -> Preamble:
    """The known one if it is the same, since that has been measured."""
    if request.preamble == known:
        return known
    for index, message in enumerate(request.preamble.messages):
        dialect.items_of(message, f"{dialect.messages_key}[{index}]")
    return request.preamble


def _turns_from(items: list[Item], start: int) -> int:
    return sum(starts_step(items, index) for index in range(start, len(items)))


def _shape(originals: list[Item], start: int, rules: FirstSight) -> list[Item]:
    task_end, tools = end_of_task(originals), tools_answered(originals, start)
    return [
        item if index < task_end or item.role is Role.SYSTEM else rules.apply(item, tools.get(index, ""))
        for index, item in enumerate(originals[start:], start)
    ]


def tools_answered(items: Sequence[Item], start: int) -> dict[int, str]:
    """The tool that each result from `start` on answers: found by id, or by order where there are no ids."""
    for role in (Role.TOOL, Role.ASSISTANT):  # back to where the step in progress began
        while start and items[start - 1].role is role:
            start -= 1
    names: dict[int, str] = {}
    calls: list[Call] = []
    for role, run in groupby(range(start, len(items)), key=lambda index: items[index].role):
        if role is Role.TOOL:
            by_id = {call.id: call.name for call in reversed(calls) if call.id}
            for order, index in enumerate(run):
                names[index] = by_id.get(
                    items[index].answers, calls[order].name if order < len(calls) else ""
                )
        calls = [call for index in run for call in items[index].calls] if role is Role.ASSISTANT else []
    return names
