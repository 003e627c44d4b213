"""Why a server read tokens that it had read before, how many, and for how long.

The last prompt says which tokens are old, and the server's cached count how many of those it read again.
The cause is the first place at which the two prompts differ, as they were forwarded. If there is none, the
server lost them: to another request if one came between, and otherwise to a restart. A server that gives
no count is taken to have kept what the prompts share, unless the time says that it did not.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import takewhile, zip_longest
from typing import NamedTuple

import orjson

from hstar.conversation.prompt import Prompt
from hstar.conversation.state import CachedPrompt, ConversationState
from hstar.dialects.preamble import Preamble
from hstar.learning.curves import Speeds
from hstar.learning.samples import Measurement
from hstar.messages.items import Item, Role, estimate_tokens
from hstar.preamble.compare import difference

LEAST_TOKENS = 256
"""Fewer are within the error of an estimate."""
BLOCK_TOKENS = 1024
"""A cache that works in blocks, or goes back to a checkpoint, falls this far short with nothing wrong."""
LEAST_TELLING_SECONDS = 0.25
"""A shorter delay may be jitter."""


class Cause(StrEnum):
    """The values are stored."""

    COMPACTION = "compaction"
    SYSTEM = "system"
    TOOLS = "tools"
    MESSAGE = "message"
    TEMPLATE = "template"
    EVICTION = "eviction"
    RESTART = "restart"
    MOVE = "move"
    RESUMED = "resumed"
    NO_CACHE = "no_cache"


@dataclass(frozen=True, slots=True)
class Miss:
    cause: Cause
    tokens: int
    seconds: float | None
    at: int | None = None
    """The system text's line or the tool's number, from 1, or the message's position, from 0."""


@dataclass(frozen=True, slots=True)
class Reading:
    """One request to a server, and the conversation as it stood before."""

    before: ConversationState
    prompt: Prompt
    seen: Measurement
    speeds: Speeds | None = None
    has_cache: bool = True


class _Change(NamedTuple):
    cause: Cause
    at: int | None
    shared: int
    """Estimated size of what stands before it."""


def miss_of_turn(turn: Reading, warm_up: Reading | None = None, waited: float = 0.0) -> Miss | None:
    """Of a warm-up's work, only the part counts that the client `waited` for."""
    own = miss_in(turn)
    warmed = miss_in(replace(warm_up, speeds=turn.speeds)) if warm_up and waited > 0 else None
    if warm_up is None or warmed is None:
        return own
    share = waited / max(waited, warm_up.seen.total_wait)
    tokens, seconds = round(warmed.tokens * share), (warmed.seconds or 0.0) * share
    if own is None:
        return replace(warmed, tokens=tokens, seconds=seconds) if tokens >= LEAST_TOKENS else None
    larger = own if own.tokens > tokens else warmed
    return replace(larger, tokens=own.tokens + tokens, seconds=(own.seconds or 0.0) + seconds)


def miss_in(reading: Reading) -> Miss | None:
    last, seen = reading.before.last, reading.seen
    if last is None:
        return _without_a_last_prompt(reading)
    cached, had = seen.cached_tokens, min(seen.prompt_tokens, last.tokens + last.output_tokens)
    if cached is not None and had - cached < LEAST_TOKENS:  # the ordinary turn
        return None
    known = _known_items(reading.prompt, last.prompt)
    old = _old_tokens(reading, last, known)
    change = _first_change(reading, last.prompt, known)
    shared = min(old, reading.before.calibration.tokens(change.shared)) if change else old
    if cached is None:
        cached = 0 if _broke(last, seen) else _cached_by_the_clock(reading, shared)
    if old - cached < (LEAST_TOKENS if change else BLOCK_TOKENS):
        return None
    # A hybrid model goes back far beyond a change by itself, so that alone shows no eviction.
    lost_more = shared - cached > max(BLOCK_TOKENS, old - shared)
    if change and not (lost_more and (_broke(last, seen) or _others_came(last, seen))):
        return Miss(change.cause, old - cached, _seconds(reading, cached, old), change.at)
    return Miss(_loss(reading, last, cached, known), old - cached, _seconds(reading, cached, old))


def _without_a_last_prompt(reading: Reading) -> Miss | None:
    """A first turn has nothing old. A state that has had turns lacks the prompt only after a move."""
    before, transcript, seen = reading.before, reading.prompt.transcript, reading.seen
    if not (replied := _after_last(Role.ASSISTANT, transcript.items)):
        return None
    old = round(seen.prompt_tokens * (1 - transcript.size_from(replied) / max(1, reading.prompt.size)))
    cached = seen.cached_tokens
    if cached is None:
        cached = 0 if before.turns else _cached_by_the_clock(reading, old)
    if old - cached < BLOCK_TOKENS:
        return None
    is_compacted = before.owes_rebuild and reading.prompt.plan is not None and cached >= LEAST_TOKENS
    cause = Cause.MOVE if before.turns else Cause.COMPACTION if is_compacted else Cause.RESUMED
    return Miss(cause, old - cached, _seconds(reading, cached, old))


def _known_items(prompt: Prompt, last: Prompt) -> int:
    """How many items are old. After a stand-in or a step back, what follows the last reply is new."""
    count = len(last.transcript.items)
    if prompt.continues(last):
        return count
    return min(count, _after_last(Role.ASSISTANT, prompt.transcript.items))


def _old_tokens(reading: Reading, last: CachedPrompt, known: int) -> int:
    """Counted on from the last prompt and back from this one. The lesser calls no new token old."""
    prompt, tokens, scaled = reading.prompt, reading.seen.prompt_tokens, reading.before.calibration.scaled
    later = [item for position, item in prompt.kept() if position >= known]
    added = sum(item.size for item in later)
    reply = sum(item.size for item in takewhile(lambda item: item.role is Role.ASSISTANT, later))
    grown = prompt.size - added - last.prompt.size
    onwards = last.tokens + scaled(grown) + min(last.output_tokens, scaled(reply))
    if not grown and onwards <= tokens:
        return onwards
    return max(0, min(onwards, tokens - scaled(added - reply)))


def _first_change(reading: Reading, last: Prompt, known: int) -> _Change | None:
    prompt = reading.prompt
    in_preamble = _in_preamble(reading, last.preamble, prompt.preamble)
    if in_preamble is None:
        return _in_history(prompt, last, known)
    if prompt.plan != last.plan and prompt.full_preamble == last.full_preamble:  # a lean tool became whole
        return _Change(Cause.COMPACTION, None, in_preamble.shared)
    if last.held is None:
        return in_preamble
    # What was held back catches up in a break, and is not its cause.
    told = prompt.held.told if prompt.held else prompt.full_preamble
    if difference(last.held.told, told, last.held.ticking).news is None:
        forced = _in_preamble(reading, last.held.caught_up().forwarded, prompt.full_preamble)
        return (forced or in_preamble)._replace(shared=in_preamble.shared)
    return _Change(Cause.COMPACTION, None, in_preamble.shared) if prompt.plan != last.plan else in_preamble


def _in_preamble(reading: Reading, old: Preamble, new: Preamble) -> _Change | None:
    """A change that reaches no prompt, such as a cache marker's, is none."""
    if old == new:
        return None
    system = _first_difference(Cause.SYSTEM, old.text.split("\n"), new.text.split("\n"))
    tools = _first_difference(Cause.TOOLS, _spelled_tools(old), _spelled_tools(new))
    cached = reading.seen.cached_tokens
    if system and tools and cached is not None:
        # Templates differ in which stands first. The count shows where the server stopped.
        return min(
            system, tools, key=lambda each: abs(reading.before.calibration.tokens(each.shared) - cached)
        )
    return system or tools


def _first_difference(cause: Cause, old: list[str], new: list[str]) -> _Change | None:
    for index, (was, now) in enumerate(zip_longest(old, new)):
        if was != now:
            return _Change(cause, index + 1, estimate_tokens("\n".join(new[:index])))
    return None


def _spelled_tools(preamble: Preamble) -> list[str]:
    return [
        orjson.dumps([(each.name, each.description, each.schema) for each in (tool, *tool.members)]).decode()
        for tool in preamble.tools
    ]


def _in_history(prompt: Prompt, last: Prompt, known: int) -> _Change | None:
    size = prompt.preamble.size
    for (position, new), (was_at, old) in zip(prompt.kept(), last.kept(), strict=False):
        if min(position, was_at) >= known:
            break
        if not _reads_alike(new, old):
            pairs = enumerate(zip(prompt.transcript.items[:known], last.transcript.items, strict=False))
            edited = next((at for at, pair in pairs if not _reads_alike(*pair)), None)
            if edited is None and prompt.plan != last.plan:
                return _Change(Cause.COMPACTION, None, size)
            return _Change(Cause.MESSAGE, position if edited is None else edited, size)
        if new.reasoning_hidden != old.reasoning_hidden:
            return _Change(Cause.TEMPLATE, None, size)
        size += new.size
    return None


def _reads_alike(new: Item, old: Item) -> bool:
    """Clients vary the ids of calls, which few templates print."""
    return new is old or (
        new.fingerprint == old.fingerprint and (new.reasoning == old.reasoning or old.reasoning_hidden)
    )


def _loss(reading: Reading, last: CachedPrompt, cached: int, known: int) -> Cause:
    """Why the server did not have what the two prompts share."""
    prompt, tokens = reading.prompt, reading.before.calibration.tokens
    if _broke(last, reading.seen):
        return Cause.RESTART
    items, others = prompt.transcript.items, _others_came(last, reading.seen)
    asked = _after_last(Role.USER, items[:known])
    turn_start = tokens(prompt.preamble.size + sum(item.size for at, item in prompt.kept() if at < asked))
    is_finished = any(item.role is Role.USER for item in items[known:])
    kept_the_rest = cached >= max(turn_start - BLOCK_TOKENS, turn_start / 2)
    may_be_rewritten = not others or any(item.reasoning_size for item in items[asked:])
    if cached >= last.tokens - LEAST_TOKENS or (is_finished and kept_the_rest and may_be_rewritten):
        return Cause.TEMPLATE
    # A restart leaves no more than a saved preamble. Otherwise a request has gone round hstar.
    if others or cached > tokens(prompt.preamble.size) + BLOCK_TOKENS:
        return Cause.EVICTION
    return Cause.RESTART if reading.has_cache else Cause.NO_CACHE


def _broke(last: CachedPrompt, seen: Measurement) -> bool:
    return seen.visit.breaks > last.visit.breaks


def _others_came(last: CachedPrompt, seen: Measurement) -> bool:
    return seen.visit.number != last.visit.number + 1


def _cached_by_the_clock(reading: Reading, expected: int) -> int:
    """`expected`, unless the wait was at least twice what that allows."""
    speeds, seen = reading.speeds, reading.seen
    if speeds and not speeds.prefix_cache:
        return 0
    if speeds is None or seen.seen_prefill is None or seen.shared:
        return expected
    due = speeds.overhead + speeds.prefill.seconds(expected, seen.prompt_tokens)
    delay, whole = seen.seen_prefill - due, speeds.prefill.seconds(0, expected)
    if delay < max(LEAST_TELLING_SECONDS, due, whole / 4) or whole <= 0:
        return expected
    # A long prompt is read faster than the short additions that taught the curve.
    return 0 if delay > whole / 2 else round(expected * (1 - delay / whole))


def _seconds(reading: Reading, cached: int, old: int) -> float | None:
    """The old tokens' share of the prefill. The time for the new ones was due anyway."""
    speeds, prefill, end = reading.speeds, reading.seen.seen_prefill, reading.seen.prompt_tokens
    if speeds is None:
        return prefill and prefill * (old - cached) / (end - cached)
    again = speeds.prefill.seconds(cached, old)
    return prefill * again / speeds.prefill.seconds(cached, end) if prefill else again


def _after_last(role: Role, items: list[Item]) -> int:
    return next((at + 1 for at in reversed(range(len(items))) if items[at].role is role), 0)
