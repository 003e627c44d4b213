"""Bring back what a message points at, by attaching it to that message.

The client resends everything, so the text is at hand. An attachment is an edit like any other: it
is part of the plan, and stays for as long as the plan does, so the prefix cache holds.

A model believes what stands next to the question. So a passage comes with what completes it: a
question with its answer, a statement with the user's later word on it, and an outdated result with a warning.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from hstar.compaction.limits import Sizes
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Pieces, Plan, Span, short_hashes
from hstar.compaction.quoting import LABELS, defused, result_label, size_of
from hstar.compaction.render import forwarded_size, render, spell
from hstar.compaction.search import Hit, opening_passage, search
from hstar.messages.actions import Action, Effect, text_at
from hstar.messages.changes import changes_made, same_file
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.pointers import (
    asks_for_fact,
    changes_course,
    is_question,
    pointed_results,
    refers_back,
    says_unchanged,
    takes_back,
)
from hstar.messages.speakers import is_output, typed_text, utterances
from hstar.messages.steps import causes, end_of_task

QUERY_CHARS = 2000
"""Of a longer message only the end is read, where the question usually is."""
AGENT_ITEMS = 20
"""A conversation with output among this many of its newest items is an agent's run, not a chat."""
REFERENCE_COVERAGE = 0.15
"""How much of a message the best passage must match, if the message says that it refers back."""
CHAT_COVERAGE = 0.25
"""The same for any question in a chat, and for a short question of fact anywhere."""
AGENT_COVERAGE = 0.6
"""An agent can fetch most things again, and attaching passages to every question slowed it down."""

RUNNER_UP_SHARE = 0.4
"""Of the best score, what another passage needs in order to be attached too."""
HITS_TRIED = 30
LATER_STATEMENTS = 3
"""How many of the user's later statements on a subject are attached. Any may be the one that counts."""
RETRACTION_ITEMS = 20
"""How soon after a passage an "Actually, ..." must come to be about it."""

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.[A-Za-z]\w*")

_Causes = dict[int, tuple[int, Action]]
_FRAME = (Mark(Phrase.RECALLED), Mark(Phrase.RECALLED_END))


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
            edits.append(_attached(items, index, _result_again(items, meant, spare)))
            spare -= size_of(items, edits[-1].pieces[1:])
    asked = (index for index in reversed(range(max(start, task_end), len(items))) if typed_text(items, index))
    if (request := next(asked, None)) is not None and _is_open(items, plan, request):
        passages = _passages(items, plan, request, min(sizes.recall, spare))
        edits += [_attached(items, request, passages)] if passages else []
    if not edits or spare < 0:
        return None
    reach = max(plan.reach, *(edit.item + 1 for edit in edits))
    edited = tuple(sorted((*plan.edits, *edits), key=lambda edit: (edit.item, edit.part)))
    return replace(plan, reach=reach, born=len(items), hashes=short_hashes(items[:reach]), edits=edited)


def _is_open(items: Sequence[Item], plan: Plan, index: int) -> bool:
    return items[index].editable and not plan.drops(index) and not plan.edits_item(index)


def _attached(items: Sequence[Item], index: int, pieces: Pieces) -> Edit:
    return Edit(index, TEXT, (Span(index, TEXT, 0, len(items[index].text)), *pieces))


def _result_again(items: Sequence[Item], index: int, room: int) -> Pieces:
    pieces = (Mark(Phrase.RESULT_AGAIN), Span(index, TEXT, 0, len(items[index].text)))
    return pieces if size_of(items, pieces) <= room else (Mark(Phrase.RESULT_GONE),)


def _query(items: Sequence[Item], index: int) -> str:
    typed = typed_text(items, index)[-QUERY_CHARS:]
    return typed if refers_back(typed) or is_question(typed) else ""


def _passages(items: Sequence[Item], plan: Plan, index: int, room: int) -> Pieces:
    query = _query(items, index)
    hits = search(items, range(end_of_task(items), index), query) if query and room > 0 else []
    if not hits or max(hit.coverage for hit in hits[:HITS_TRIED]) < _least_coverage(items, index, query):
        return ()
    return _quote_passages(items, plan, index, hits, room)


def _least_coverage(items: Sequence[Item], index: int, query: str) -> float:
    if refers_back(query):
        return REFERENCE_COVERAGE
    is_agent = any(is_output(items, earlier) for earlier in range(max(0, index - AGENT_ITEMS), index))
    return AGENT_COVERAGE if is_agent and not asks_for_fact(query) else CHAT_COVERAGE


def _quote_passages(items: Sequence[Item], plan: Plan, asked: int, hits: list[Hit], room: int) -> Pieces:
    """As many as fit beside the item `asked`, in the order in which they were said."""
    shown = "\n".join(item.text for _, item in render(plan, items))
    fetched_by = causes(items)
    room -= size_of(items, _FRAME)
    chosen: dict[Span, Pieces] = {}
    for group in _groups(items[:asked], plan, hits, shown):
        quoted = {span: _quoted(items, span, fetched_by) for span in group - chosen.keys()}
        if (size := sum(size_of(items, pieces) for pieces in quoted.values())) <= room:
            room -= size
            chosen |= quoted
    said = [piece for span in sorted(chosen) for piece in chosen[span]]
    return (_FRAME[0], *said, _FRAME[1]) if said else ()


def _groups(items: Sequence[Item], plan: Plan, hits: list[Hit], shown: str) -> Iterator[set[Span]]:
    """Passages that come together or not at all, best first.

    The best is repeated even if the record of the compaction quotes it. There it stands among many like
    it, and apart from its answer, and a small model takes the wrong one.
    """
    best, *others = hits[:HITS_TRIED]
    exchange = {best.span, *_answer(items, best.span)}
    if not all(plan.keeps_whole(span.item) for span in exchange):
        later = _later_statements(items, best, hits)
        yield exchange | _last_word(items, best, later)
        on_subject = [hit.span for hit, _ in later if best.terms[0] in hit.terms]
        yield from ({span} | _retraction(items, span) for span in on_subject[:LATER_STATEMENTS])
    shown += f"\n{spell([best.span], items)}"
    taken = [best]
    for hit in others:
        if hit.score < RUNNER_UP_SHARE * best.score or any(map(hit.is_look_alike_of, taken)):
            continue
        if best.terms[0] in hit.terms:
            taken.append(hit)
        if not plan.keeps_whole(hit.span.item) and (words := spell([hit.span], items)) not in shown:
            shown += f"\n{words}"
            yield {hit.span} | _retraction(items, hit.span)


def _answer(items: Sequence[Item], span: Span) -> list[Span]:
    is_asked = is_question(spell([span], items)) and typed_text(items, span.item)
    return opening_passage(items, span.item + 1) if is_asked and span.item + 1 < len(items) else []


def _later_statements(items: Sequence[Item], best: Hit, hits: list[Hit]) -> list[tuple[Hit, bool]]:
    """The user's, newest first, each with whether it changes something. A change may be put as a question."""
    later = (
        (hit, spell([hit.span], items))
        for hit in sorted(hits, key=lambda hit: hit.span, reverse=True)
        if hit.span.item > best.span.item and typed_text(items, hit.span.item)
    )
    return [
        (hit, changes) for hit, words in later if (changes := changes_course(words)) or not is_question(words)
    ]


def _last_word(items: Sequence[Item], best: Hit, later: list[tuple[Hit, bool]]) -> set[Span]:
    """The newest statement on the same subject, and the newest change, however little else they share.

    The subject is the passage's rarest term. If no statement has it, a change may share any other.
    """
    subject = best.terms[0]
    on_subject = [hit.span for hit, _ in later if subject in hit.terms]
    changes = (
        hit.span
        for term in ((subject,) if on_subject else best.terms)
        for hit, is_change in later
        if is_change and term in hit.terms
    )
    spans = {*on_subject[:1], *islice(changes, 1)} or {best.span}
    return spans.union(*(_retraction(items, span) for span in spans))


def _retraction(items: Sequence[Item], span: Span) -> set[Span]:
    """The start of the user's next message, if it takes back what was said. It need not name the subject."""
    if is_output(items, span.item):
        return set()
    for index in range(span.item + 1, min(span.item + RETRACTION_ITEMS, len(items))):
        if typed := typed_text(items, index):
            return set(opening_passage(items, index)) if takes_back(typed) else set()
    return set()


def _quoted(items: Sequence[Item], span: Span, fetched_by: _Causes) -> Pieces:
    if is_output(items, span.item):
        label = result_label(items, span.item, fetched_by.get(span.item))
        return (*label, *defused(items, span), *islice(_warnings(items, span.item, fetched_by), 1))
    speakers = {
        who for who, start, end in utterances(items, span.item) if start < span.end and span.start < end
    }
    author = LABELS.get(speakers.pop(), Phrase.BY_UNKNOWN) if len(speakers) == 1 else Phrase.BY_UNKNOWN
    return (Mark(author, span.item), *defused(items, span))


def _warnings(items: Sequence[Item], result: int, fetched_by: _Causes) -> Iterator[Mark]:
    """What has outdated a result, newest first."""
    if result not in fetched_by:
        return
    actor, action = fetched_by[result]
    command = text_at(items[actor].parts, action.command) if action.command else ""
    named = set(_FILE_NAME.findall(f"{command} {'' if action.kind is Effect.READ else items[result].text}"))
    for index in reversed(range(result + 1, len(items))):
        for path in (change.action.path for change in changes_made(items, index)):
            if same_file(path, action.path):
                yield Mark(Phrase.FILE_CHANGED, index)
            elif any(same_file(path, name) for name in named):
                yield Mark(Phrase.NAMED_FILE_CHANGED, index)
        if action.kind is Effect.WRITE:
            continue
        is_repeat = index in fetched_by and fetched_by[index][1].identity == action.identity
        if is_repeat and items[index].text != items[result].text and not says_unchanged(items[index]):
            yield Mark(Phrase.RESULT_CHANGED, index)
