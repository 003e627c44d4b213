"""Which passages of a history to set beside a question, and how they are quoted.

A model believes what stands next to the question. So a passage comes with what completes it: a
question with its answer, a statement with the user's later word on it, and an outdated result with a warning.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Plan, Span
from hstar.compaction.quoting import LABELS, defused, result_label, size_of
from hstar.compaction.render import render, spell
from hstar.compaction.search import Hit, opening_passage
from hstar.messages.actions import Action, Effect, actions_of
from hstar.messages.items import Item
from hstar.messages.pointers import changes_course, is_question, says_unchanged, takes_back
from hstar.messages.speakers import is_output, typed_text, utterances
from hstar.messages.steps import causes

RUNNER_UP_SHARE = 0.4
"""Of the best score, what another passage needs in order to be attached too."""
HITS_TRIED = 30
LATER_STATEMENTS = 3
"""How many of the user's later statements on a subject are attached. Any may be the one that counts."""
RETRACTION_ITEMS = 20
"""How soon after a passage an "Actually, ..." must come to be about it."""

_Causes = dict[int, tuple[int, Action]]
_FRAME = (Mark(Phrase.RECALLED), Mark(Phrase.RECALLED_END))


def quote_passages(items: Sequence[Item], plan: Plan, asked: int, hits: list[Hit], room: int) -> Pieces:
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
    if result not in fetched_by or (action := fetched_by[result][1]).kind is Effect.WRITE:
        return
    for index in reversed(range(result + 1, len(items))):
        if any(each.kind is Effect.WRITE and _same_file(each, action) for each in actions_of(items[index])):
            yield Mark(Phrase.FILE_CHANGED, index)
        is_repeat = index in fetched_by and fetched_by[index][1].identity == action.identity
        if is_repeat and items[index].text != items[result].text and not says_unchanged(items[index]):
            yield Mark(Phrase.RESULT_CHANGED, index)


def _same_file(one: Action, other: Action) -> bool:
    """One path may be relative, and the other absolute."""
    shorter, longer = sorted(
        (f"/{each.path.removeprefix('./').lstrip('/')}" for each in (one, other)), key=len
    )
    return shorter != "/" and longer.endswith(shorter)
