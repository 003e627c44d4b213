"""Choose and quote the passages that a search found.

A model believes what stands next to the question. So a passage comes with what completes it: a
question with its answer, a statement with the user's later word on it, and an outdated result with a warning.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Plan, Span
from hstar.compaction.quoting import ARGUMENT_CHARS, LABELS, defused, describe, quote, result_label, size_of
from hstar.compaction.recall.search import Hit, is_look_alike, opening_passage
from hstar.compaction.render import render, spell
from hstar.messages.actions import Action, Effect, Place, actions_in, text_at
from hstar.messages.changes import changes_made, same_file
from hstar.messages.items import TEXT, Item
from hstar.messages.pointers import (
    changes_course,
    is_question,
    says_unchanged,
    takes_back,
)
from hstar.messages.speakers import is_output, typed_text, utterances
from hstar.messages.steps import causes

RUNNER_UP_SHARE = 0.25
"""Of the best score, what another passage needs in order to be attached too."""
HITS_TRIED = 30
LATER_STATEMENTS = 3
"""How many of the user's later statements on a subject are attached. Any may be the one that counts."""
SEQUEL_ITEMS = 3
"""A call, its result and the remark on it."""
CHANGE_CHARS = 200
RETRACTION_ITEMS = 20
"""How soon after a passage an "Actually, ..." must come to be about it."""

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.[A-Za-z]\w*")

_Causes = dict[int, tuple[int, Action]]
_FRAME = (Mark(Phrase.RECALLED_AHEAD), Mark(Phrase.RECALLED_AHEAD_END))


def quote_passages(items: Sequence[Item], plan: Plan, asked: int, hits: list[Hit], room: int) -> Pieces:
    """As many as fit beside the item `asked`, in the order in which they were said."""
    shown = "\n".join(item.text for _, item in render(plan, items))
    fetched_by = causes(items)
    room -= size_of(items, _FRAME)
    chosen: dict[Span, Pieces] = {}
    for group in _groups(items[:asked], plan, hits, shown):
        group |= {change for span in group for change in _changes_to(items[:asked], span, fetched_by)}
        quoted = {span: _quoted(items, span, fetched_by) for span in group - chosen.keys()}
        if (size := sum(size_of(items, pieces) for pieces in quoted.values())) <= room:
            room -= size
            chosen |= quoted
    said = [piece for span in sorted(chosen) for piece in chosen[span]]
    return (_FRAME[0], *said, _FRAME[1]) if said else ()


def _groups(items: Sequence[Item], plan: Plan, hits: list[Hit], shown: str) -> Iterator[set[Span]]:
    """Passages that come together or not at all, best first.

    The best, and what came of it, is repeated even if the story quotes it. There it stands among many like
    it, and a small model takes the wrong one.
    """
    best, *others = hits[:HITS_TRIED]
    exchange = {best.span, *_answer(items, best.span), *_same_edit(best, hits)}
    if not all(plan.keeps_whole(span.item) for span in exchange):
        later = _later_statements(items, best, hits)
        yield exchange | _last_word(items, best, later)
        on_subject = [hit.span for hit, _ in later if best.terms[0] in hit.terms]
        yield from ({span} | _retraction(items, span) for span in on_subject[:LATER_STATEMENTS])
    said = {spell([best.span], items)}
    taken = [best]
    for hit in others:
        is_sequel = is_on_subject(hit, best) and hit.span > best.span
        is_astray = not is_sequel and any(is_look_alike(items, hit, each) for each in taken)
        if is_astray or hit.score < RUNNER_UP_SHARE * best.score:
            continue
        taken += [hit] * (best.terms[0] in hit.terms)
        words = spell([hit.span], items)
        if not plan.keeps_whole(hit.span.item) and words not in said and (is_sequel or words not in shown):
            said.add(words)
            yield {hit.span, *_same_edit(hit, hits)} | _retraction(items, hit.span)


def is_on_subject(hit: Hit, best: Hit) -> bool:
    follows = 0 < hit.span.item - best.span.item <= SEQUEL_ITEMS and len(hit.terms) > 1
    return follows or best.terms[0] in hit.terms


def _same_edit(hit: Hit, hits: list[Hit]) -> Iterator[Span]:
    """An edit's old text makes sense only with its new one."""
    for span, terms in ((each.span, each.terms) for each in hits[:HITS_TRIED] if hit.span.part != TEXT):
        if span.item == hit.span.item and span.part not in (TEXT, hit.span.part) and hit.terms[0] in terms:
            yield span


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


def _changes_to(items: Sequence[Item], span: Span, fetched_by: _Causes) -> Iterator[Span]:
    """What took the place of a file's quoted lines. A warning alone leaves the model only the old value."""
    if span.item not in fetched_by:
        return
    path, words = fetched_by[span.item][1].path, spell([span], items)
    for index in range(span.item + 1, len(items)):
        for action, removed, _ in changes_made(items, index):
            if same_file(action.path, path):
                quoted = (line for line in removed if line.text in words)
                places = (_first_short(action.command, line.successor) for line in quoted)
                yield from (Span(index, *place) for place in places if place)


def _first_short(*places: Place | None) -> Place | None:
    return next((place for place in places if place and place.end - place.start <= CHANGE_CHARS), None)


def _quoted(items: Sequence[Item], span: Span, fetched_by: _Causes) -> Pieces:
    if is_output(items, span.item):
        label = result_label(items, span.item, fetched_by.get(span.item))
        return (*label, *defused(items, span), *islice(_warnings(items, span.item, fetched_by), 1))
    if label := _argument_label(items, span):
        return (*label, *defused(items, span))
    speakers = {
        who for who, start, end in utterances(items, span.item) if start < span.end and span.start < end
    }
    author = LABELS.get(speakers.pop(), Phrase.BY_UNKNOWN) if len(speakers) == 1 else Phrase.BY_UNKNOWN
    return (Mark(author, span.item), *defused(items, span))


def _argument_label(items: Sequence[Item], span: Span) -> Pieces:
    for action in actions_in(items[span.item], span.part):
        for _, name, value in action.arguments:
            if value.part == span.part and value.start <= span.start < value.end:
                is_command = value == action.command
                shown = action._replace(arguments=()) if is_command else action
                call = (Mark(Phrase.CALL_OF, span.item), *describe(items, span.item, shown))
                label = quote(items, span.item, name, ARGUMENT_CHARS)
                return (*call, Mark(Phrase.LABEL_END), *label, *[Mark(Phrase.COLON)] * bool(label))
    return ()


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
