"""Which passages of a history to set beside a question, and how they are quoted.

A model believes what stands next to the question. So a passage comes with what completes it: a
question with its answer, and a statement with the user's later word on it.
"""

from collections.abc import Iterator, Sequence

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces, Plan, Span
from hstar.compaction.quoting import LABELS, defused, result_label, size_of
from hstar.compaction.render import render, spell
from hstar.compaction.search import Hit, opening_passage
from hstar.messages.actions import Action
from hstar.messages.items import Item
from hstar.messages.pointers import changes_course, is_question, takes_back
from hstar.messages.speakers import is_output, typed_text, utterances
from hstar.messages.steps import causes

RUNNER_UP_SHARE = 0.4
"""Of the best score, what another passage needs in order to be attached too."""
HITS_TRIED = 30
RETRACTION_ITEMS = 20
"""How soon after a passage an "Actually, ..." must come to be about it."""

_FRAME = (Mark(Phrase.RECALLED), Mark(Phrase.RECALLED_END))


def quote_passages(items: Sequence[Item], plan: Plan, asked: int, hits: list[Hit], room: int) -> Pieces:
    """As many as fit beside the item `asked`, in the order in which they were said."""
    shown = "\n".join(item.text for _, item in render(plan, items))
    fetched_by = causes(items)
    room -= size_of(items, _FRAME)
    chosen: dict[Span, Pieces] = {}
    for group in _groups(items[:asked], plan, hits, shown):
        quoted = {span: _quoted(items, span, fetched_by.get(span.item)) for span in group - chosen.keys()}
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
        yield exchange | _later_word(items, best, hits)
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


def _later_word(items: Sequence[Item], best: Hit, hits: list[Hit]) -> set[Span]:
    """The user's newest statement on the same subject, however little else it shares with the question.

    The subject is the passage's rarest term. A statement that changes something may share any of them.
    """
    later = [
        (hit, words)
        for hit in sorted(hits, key=lambda hit: hit.span, reverse=True)
        if hit.span.item > best.span.item
        and typed_text(items, hit.span.item)
        and not is_question(words := spell([hit.span], items))
    ]
    on_subject = (
        hit.span
        for term in best.terms
        for hit, words in later
        if term in hit.terms and (term == best.terms[0] or changes_course(words))
    )
    newest = next(on_subject, best.span)
    return {newest} | _retraction(items, newest)


def _retraction(items: Sequence[Item], span: Span) -> set[Span]:
    """The start of the user's next message, if it takes back what was said. It need not name the subject."""
    if is_output(items, span.item):
        return set()
    for index in range(span.item + 1, min(span.item + RETRACTION_ITEMS, len(items))):
        if typed := typed_text(items, index):
            return set(opening_passage(items, index)) if takes_back(typed) else set()
    return set()


def _quoted(items: Sequence[Item], span: Span, cause: tuple[int, Action] | None) -> Pieces:
    if is_output(items, span.item):
        return (*result_label(items, span.item, cause), *defused(items, span))
    speakers = {
        who for who, start, end in utterances(items, span.item) if start < span.end and span.start < end
    }
    author = LABELS.get(speakers.pop(), Phrase.BY_UNKNOWN) if len(speakers) == 1 else Phrase.BY_UNKNOWN
    return (Mark(author, span.item), *defused(items, span))
