"""What bounds a rewritten history: sizes, and for people who want them, rules by count and age.

Those rules are off by default. One that depends on a message's age changes the prompt behind the cache's
back. So they take effect only in plans, and in steps: `over_limits` says when the next step is due.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Plan, Span
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.steps import KEEP_LAST, end_of_task, layout_of
from hstar.sanitize.text import KEPT_END, KEPT_START

STEP_DOWN_SHARE = 0.6
"""A stepped window is trimmed to this share of `max_messages`."""
WORTH_A_BREAK_CHARS = 6000

SHORTEN_SPARES_FIRST = 2
SHORTEN_SPARES_LAST = 3


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """Estimated tokens, without the preamble."""

    keep: int
    """The aim."""
    ceiling: int
    """What the window holds."""
    instructions: int
    """The most that older instructions may take, pins apart."""
    stretch: int
    """How far instructions may raise the aim. Beyond that they take room from the digest."""
    recall: int
    """The most that passages attached to a message may take."""
    retold: int = 0
    """The aim for a history that is retold in one message, which leaves room for its summary."""


@dataclass(frozen=True)
class Limits:
    max_messages: int | None = None
    """Forward at most this many items, the task's included, unless more than that are protected."""
    exact_window: bool = False
    """Apply the rules on every turn, whatever that costs the cache."""
    keep_last: int = KEEP_LAST
    reply_chars: int | None = None
    """Cut assistant replies older than the last `keep_last` items to this length."""
    shorten_old: bool = False
    """Keep only the start and end of long messages, apart from the first two and the last three."""
    keep_reasoning: bool = False
    """The server refuses a reply that has lost its reasoning."""
    shorten_retold: bool = True
    """Cut a history that a client retells in one message, if it leaves no room for its summary."""

    @property
    def messages_after_trim(self) -> int | None:
        if self.max_messages is None or self.exact_window:
            return self.max_messages
        return int(self.max_messages * STEP_DOWN_SHARE)


NO_LIMITS = Limits()


def over_limits(items: Sequence[Item], plan: Plan | None, limits: Limits) -> bool:
    """Is a trim due?"""
    if limits.max_messages is not None and len(items) - (plan.dropped if plan else 0) > limits.max_messages:
        return True
    # In a stepped window, the age rules wait for the next step.
    waiting = limits.max_messages is not None and not limits.exact_window
    if waiting or (limits.reply_chars is None and not limits.shorten_old):
        return False
    worthwhile = 0 if limits.exact_window else WORTH_A_BREAK_CHARS
    savings = _fresh_savings(items, plan, limits)
    if sum(savings.values()) <= worthwhile:
        return False
    spared = layout_of(items).requests
    return sum(saved for index, saved in savings.items() if index not in spared) > worthwhile


def _fresh_savings(items: Sequence[Item], plan: Plan | None, limits: Limits) -> dict[int, int]:
    """The characters that the age rules would save on each item that has aged since the plan was made."""
    start = max(end_of_task(items), plan.born - max(limits.keep_last, SHORTEN_SPARES_LAST) if plan else 0)
    fresh = (index for index in range(start, len(items)) if not (plan and plan.edits_item(index)))
    edits = filter(None, (aged_edit(items, index, limits) for index in fresh))
    return {edit.item: len(items[edit.item].text) - length_of(edit) for edit in edits}


def aged_edit(items: Sequence[Item], index: int, limits: Limits) -> Edit | None:
    """What the age rules make of an item after the task, if that is any shorter."""
    item, age = items[index], len(items) - index
    length = len(item.text)
    edits = []
    if limits.reply_chars is not None and item.role is Role.ASSISTANT and age > limits.keep_last:
        edits.append(Edit(index, TEXT, (Span(index, TEXT, 0, limits.reply_chars), Mark(Phrase.TRUNCATED))))
    if limits.shorten_old and index >= SHORTEN_SPARES_FIRST and age > SHORTEN_SPARES_LAST:
        start = Span(index, TEXT, 0, KEPT_START)
        end = Span(index, TEXT, length - KEPT_END, length)
        edits.append(Edit(index, TEXT, (start, Mark(Phrase.SHORTENED, end.start - start.end), end)))
    shorter = [edit for edit in edits if item.editable and length_of(edit) < length]
    return min(shorter, key=length_of, default=None)


def length_of(edit: Edit) -> int:
    return sum(
        piece.end - piece.start if isinstance(piece, Span) else len(piece.phrase.wording.format(piece.number))
        for piece in edit.pieces
    )
