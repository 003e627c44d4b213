"""A run's page: its account, and its latest prompt beside the client's history."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hstar.conversation.prompt import Prompt
from hstar.runs.contents import Message, messages_of, pattern_for, text_of
from hstar.runs.steering import Kept, Steering
from hstar.store.rows import LedgerRow
from hstar.telemetry.account import Account, self_compacting, wishes
from hstar.web.status.render import render

PAGE_MESSAGES = 30
LATEST_COMPACTIONS = 50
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

    @classmethod
    def of(cls, text: str, pattern: re.Pattern[str] | None) -> "Excerpt":
        found = pattern.search(text) if pattern else None
        start, end = found.span() if found else (0, 0)
        first = max(0, start - AROUND_MATCH_CHARS)
        last = end + (AROUND_MATCH_CHARS if found else OPENING_CHARS)
        before, after = "…" * (first > 0) + text[first:start], text[end:last] + "…" * (last < len(text))
        whole = text[:SHOWN_CHARS] + "…" * (len(text) > SHOWN_CHARS) if first or last < len(text) else None
        return cls(before, text[start:end], after, whole)


@dataclass(frozen=True)
class Pair:
    message: Message
    sent: Excerpt
    seen: Excerpt | None
    """None if it is gone, or the same as what was sent."""
    name: Kept
    is_kept: bool


@dataclass(frozen=True)
class Inspection:
    preamble: Excerpt | None
    """The system prompt and the tools."""
    pairs: Sequence[Pair]
    start: int
    total: int
    in_history: bool
    in_prompt: bool


def render_run(
    rows: Sequence[LedgerRow],
    steering: Steering,
    prompt: Prompt | None,
    *,
    workspace: str | None,
    may_inspect: bool,
    query: str = "",
    start: int = 0,
) -> str:
    account = Account(rows)
    return render(
        "run.html",
        workspace=workspace,
        account=account,
        compactions=account.compactions[::-1][:LATEST_COMPACTIONS],
        self_compacting=self_compacting(rows),
        steering=steering,
        wishes=wishes(steering),
        may_inspect=may_inspect,
        inspection=prompt and _inspect(prompt, steering, pattern_for(query), start),
        page_size=PAGE_MESSAGES,
        query=query,
    )


def _inspect(prompt: Prompt, steering: Steering, pattern: re.Pattern[str] | None, start: int) -> Inspection:
    messages, items = list(messages_of(prompt)), prompt.transcript.items
    declared = [tool.declared for tool in prompt.transcript.preamble.tools]
    preamble = "\n".join([*prompt.transcript.preamble.texts, *_strings_in(declared)])
    in_history = in_prompt = in_preamble = False
    if pattern:
        in_preamble = pattern.search(preamble) is not None
        sent = {each.position for each in messages if pattern.search(text_of(each.sent))}
        seen = {each.position for each in messages if each.seen and pattern.search(text_of(each.seen))}
        in_history, in_prompt = in_preamble or bool(sent), in_preamble or bool(seen)
        messages = [each for each in messages if each.position in sent or each.position in seen]
    kept = {each.find(items): each for each in steering.kept}

    def paired(message: Message) -> Pair:
        sent, seen = text_of(message.sent), text_of(message.seen) if message.seen else None
        changed = Excerpt.of(seen, pattern) if seen is not None and seen != sent else None
        name = kept.get(message.position) or Kept(message.position, items[message.position].fingerprint.hex())
        return Pair(message, Excerpt.of(sent, pattern), changed, name, message.position in kept)

    pairs = [*map(paired, messages[start : start + PAGE_MESSAGES])]
    shows_preamble = in_preamble if pattern else bool(preamble) and not start
    return Inspection(
        Excerpt.of(preamble, pattern) if shows_preamble else None,
        pairs,
        start,
        len(messages),
        in_history,
        in_prompt,
    )


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(part)
