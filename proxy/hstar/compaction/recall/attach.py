"""Bring back what a message points at, by attaching it to that message.

The client resends everything, so the text is at hand. An attachment is an edit like any other: it
is part of the plan, and stays for as long as the plan does, so the prefix cache holds.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from hstar.compaction.limits import Sizes
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Pieces, Plan, short_hashes
from hstar.compaction.quoting import size_of, whole_text
from hstar.compaction.recall.passages import HITS_TRIED, is_on_subject, quote_passages
from hstar.compaction.recall.search import Hit, reads_alike, search, words_of
from hstar.compaction.render import forwarded_size, spell
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.pointers import (
    asks_for_fact,
    is_question,
    pointed_results,
    refers_back,
    says_unchanged,
)
from hstar.messages.speakers import is_output, typed_text
from hstar.messages.steps import end_of_task
from hstar.messages.writing import STOPS

QUERY_CHARS = 2000
"""Of a longer message only the end is read, where the question usually is."""
AGENT_ITEMS = 20
"""A conversation with output among this many of its newest items is an agent's run, not a chat."""
REFERENCE_COVERAGE = 0.15
"""How much of a message the best passage must match, if the message says that it refers back."""
CHAT_COVERAGE = 0.1
"""The same for any question in a chat, where nothing can be looked up."""
FACT_COVERAGE = 0.25
"""The same for a short question of fact in an agent's run."""
AGENT_COVERAGE = 0.6
"""An agent can fetch most things again, and attaching passages to every question slowed it down."""
ORDER_COVERAGE = 0.4
"""The same for a short order, which asks nothing."""
ORDER_CHARS = 120
SUBJECT_PASSAGES = 6
"""An order whose subject has come up more often than this brings nothing back."""

_SENTENCE_END = re.compile(rf"[.!]\s|[{STOPS}]")


def may_point_back(items: Sequence[Item], start: int) -> bool:
    """A quick look at items[start:], to spare most turns the search."""
    return any(
        says_unchanged(items[index]) if is_output(items, index) else bool(_query(items, index))
        for index in range(start, len(items))
    )


def newest_input(items: Sequence[Item], plan: Plan) -> int:
    """Where the items begin that the model has not seen yet, and that a recall may still change."""
    start = len(items)
    while start > plan.reach and items[start - 1].role is not Role.ASSISTANT:
        start -= 1
    return start


def recall(items: Sequence[Item], plan: Plan, start: int, sizes: Sizes) -> Plan | None:
    """The plan with attachments to the items from `start` on. None if they lack nothing.

    Passages have a room of their own. A result that is repeated may take all there is under the ceiling.
    """
    task_end = end_of_task(items)
    spare = sizes.ceiling - forwarded_size(plan, items)
    edits: list[Edit] = []
    repeated = set()
    for index, meant in sorted(pointed_results(items, task_end).items(), reverse=True):
        if (
            index >= start
            and _is_open(items, plan, index)
            and not (plan.keeps_whole(meant) or meant in repeated)
        ):
            repeated.add(meant)
            again = _result_again(items, meant, spare)
            edits.append(Edit(index, TEXT, (whole_text(items, index), *again)))
            spare -= size_of(items, again)
    asked = (index for index in reversed(range(max(start, task_end), len(items))) if typed_text(items, index))
    if (request := next(asked, None)) is not None and _is_open(items, plan, request):
        passages = _passages(items, plan, request, min(sizes.recall, spare))
        # The request comes last. After an old result, a small model reports the work as done.
        edits += [Edit(request, TEXT, (*passages, whole_text(items, request)))] if passages else []
    if not edits or spare < 0:
        return None
    reach = max(plan.reach, *(edit.item + 1 for edit in edits))
    edited = tuple(sorted((*plan.edits, *edits), key=lambda edit: (edit.item, edit.part)))
    return replace(plan, reach=reach, born=len(items), hashes=short_hashes(items[:reach]), edits=edited)


def _is_open(items: Sequence[Item], plan: Plan, index: int) -> bool:
    return items[index].editable and not plan.drops(index) and not plan.edits_item(index)


def _result_again(items: Sequence[Item], index: int, room: int) -> Pieces:
    pieces = (Mark(Phrase.RESULT_AGAIN), whole_text(items, index))
    return pieces if size_of(items, pieces) <= room else (Mark(Phrase.RESULT_GONE),)


def _query(items: Sequence[Item], index: int) -> str:
    typed = typed_text(items, index)[-QUERY_CHARS:]
    if _asks(typed):
        return typed
    return _SENTENCE_END.split(typed.strip())[0] if len(typed) <= ORDER_CHARS else ""


def _asks(typed: str) -> bool:
    return refers_back(typed) or is_question(typed)


def _passages(items: Sequence[Item], plan: Plan, index: int, room: int) -> Pieces:
    query = _query(items, index)
    hits = search(items, range(end_of_task(items), index), query) if query and room > 0 else []
    if not _asks(query):
        hits = _on_subject_of(items, hits, query)
    if not hits or max(hit.coverage for hit in hits[:HITS_TRIED]) < _least_coverage(items, index, query):
        return ()
    return quote_passages(items, plan, index, hits, room)


def _on_subject_of(items: Sequence[Item], hits: list[Hit], order: str) -> list[Hit]:
    """The little that came up on the subject of a short order. A small model uses it only if it is near."""
    ordered = words_of(order)
    telling = (hit for hit in hits if len(hit.terms) > 1 and words_of(spell([hit.span], items)) - ordered)
    if (best := next(telling, None)) is None or best.coverage < ORDER_COVERAGE:
        return []
    others = [hit for hit in hits if hit is not best and is_on_subject(hit, best)]
    # Several alike are about several things, and the order's own is not among them.
    alike = sum(hit.terms == best.terms and reads_alike(items, hit, best) for hit in others)
    return [best, *others] if len(others) < SUBJECT_PASSAGES and alike <= 1 else []


def _least_coverage(items: Sequence[Item], index: int, query: str) -> float:
    if not any(is_output(items, earlier) for earlier in range(max(0, index - AGENT_ITEMS), index)):
        return CHAT_COVERAGE
    if refers_back(query) or not is_question(query):
        return REFERENCE_COVERAGE
    return FACT_COVERAGE if asks_for_fact(query) else AGENT_COVERAGE
