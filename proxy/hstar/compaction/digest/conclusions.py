"""The digest's conclusions: what the agent reported, decided and ruled out, and what subagents found.

These took many turns to reach and no single call brings them back, so they are quoted in whole
paragraphs, the newest first.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.quoting import defused, describe, result_label, size_of
from hstar.compaction.render import spell
from hstar.compaction.story import Entry
from hstar.messages.actions import Action, Place, actions_of, narration_of
from hstar.messages.items import TEXT, Item, Role
from hstar.messages.prose import paragraphs_of
from hstar.messages.speakers import finishes_task, reports_in
from hstar.messages.steps import outcomes
from hstar.messages.writing import QUESTION_MARKS, STOPS

REPORT_SHARE = 0.45
"""Of the room that is left, what one report may take, so that older ones are heard too."""
SMALLEST_REPORT_TOKENS = 120
SHORTEST_REPORT_BYTES = 20
"""Anything shorter, such as "Done.", reports nothing."""
FINDING_CHARS = 500
SCANNED_CHARS = 12_000
"""Of one text. A model that loops can write far more."""

_SUBAGENT_TOOL = re.compile(
    r"^(?:task|agent|new_task)$|sub_?agent|delegate|(?:spawn|dispatch|run|wait)_agent", re.I
)
_FINDING = re.compile(
    r"(?:not|n['’]t) (?:work|help|fix|the (?:cause|problem|issue|culprit))|dead[- ]end|ruled? out|red herring"
    r"|\b(?:revert(?:ed|ing)|abandon|giv(?:e|ing) up|no effect|made (?:it|things) worse|root cause|turns out"
    r"|decided|(?:not|n['’]t|never) (?:re)?try|(?:approach|attempt|fix|idea) (?:failed|fails|is wrong))"
    r"|行不通|根本原因|决定",
    re.I,
)
_SENTENCE_END = re.compile(rf"(?<!\d)\.(?=\s)|[!?](?=\s)|[{STOPS}{QUESTION_MARKS[1:]}\n]")


class _Report(NamedTuple):
    item: int
    label: Pieces
    place: Place


def findings(items: Sequence[Item], dropped: Sequence[int], room: int) -> list[Entry]:
    chosen = []
    for entry in _findings(items, dropped):
        if (size := size_of(items, entry.pieces)) <= room:
            room -= size
            chosen.append(entry)
    return chosen


def reports(items: Sequence[Item], among: Sequence[int], quoted: Collection[Span], room: int) -> list[Entry]:
    """A report ends where `quoted`, which the story has already, goes on with it."""
    ends: dict[int, int] = {}
    for span in quoted:
        if span.part == TEXT:
            ends[span.item] = min(span.start, ends.get(span.item, span.start))
    chosen, seen = [], set()
    for index, label, place in _reports(items, among):
        if room < SMALLEST_REPORT_TOKENS // 4:
            break
        if place.part == TEXT and items[index].role is Role.ASSISTANT:
            place = place._replace(end=min(place.end, ends.get(index, place.end)))
        allowed = min(room, max(SMALLEST_REPORT_TOKENS, int(room * REPORT_SHARE))) - size_of(items, label)
        said = _leading_paragraphs(items, index, place, allowed)
        words = spell(said, items)
        if len(words.encode()) >= SHORTEST_REPORT_BYTES and words not in seen:
            seen.add(words)
            room -= size_of(items, [*label, *said])
            chosen.append(Entry(index, (*label, *said)))
    return chosen


def _reports(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[_Report]:
    for index in reversed(dropped):
        for start, end in reports_in(items[index]):
            yield _Report(index, (Mark(Phrase.BY_SUBAGENT, index),), Place(TEXT, start, end))
        if items[index].role is not Role.ASSISTANT:
            continue
        own = (Mark(Phrase.BY_YOU, index),)
        if not actions_of(items[index]) and items[index + 1].role is not Role.ASSISTANT:
            yield _Report(index, own, narration_of(items[index]))
        for action, result in outcomes(items, index):
            if finishes_task(action) and action.arguments:
                places = (argument.value for argument in action.arguments)
                yield _Report(index, own, max(places, key=lambda place: place.end - place.start))
            elif result is not None and _SUBAGENT_TOOL.search(action.name):
                whole = Place(TEXT, 0, len(items[result].text))
                yield _Report(result, result_label(items, result, (index, action)), whole)


def _leading_paragraphs(items: Sequence[Item], index: int, place: Place, room: int) -> Pieces:
    """As many as fit, passing over code, and never ending on a line that only announces more."""
    text = items[index].parts[place.part]
    spans: list[Span] = []
    for start, end, pasted in paragraphs_of(text, place.start, min(place.end, place.start + SCANNED_CHARS)):
        span = Span(index, place.part, start, end)
        if pasted and text.startswith("```", start):
            continue
        if size_of(items, [span]) > room:
            span = span._replace(end=_longest_start(items, span, room))
            spans += [span] if span.end > span.start else []
            break
        room -= size_of(items, [span, Mark(Phrase.GAP)])
        spans.append(span)
    while spans and _only_announces(text[spans[-1].start : spans[-1].end]):
        spans.pop()
    pieces: list[Piece] = []
    position = place.start
    for span in spans:
        if text[position : span.start].strip():
            pieces += (Mark(Phrase.GAP), Mark(Phrase.LINE)) if pieces else ()
        elif pieces:
            span = span._replace(start=position)
        pieces += defused(items, span)
        position = span.end
    return (*pieces, Mark(Phrase.GAP)) if pieces and text[position : place.end].strip() else tuple(pieces)


def _longest_start(items: Sequence[Item], span: Span, room: int) -> int:
    """Where to end a list or a long paragraph that does not fit: after a whole line or sentence."""
    end = span.start
    for stop in _SENTENCE_END.finditer(items[span.item].parts[span.part], span.start, span.end):
        room -= size_of(items, [span._replace(start=end, end=stop.end())])
        if room < 0:
            break
        end = stop.end()
    return end


def _only_announces(paragraph: str) -> bool:
    last_line = paragraph.rstrip().rpartition("\n")[2]
    return last_line.rstrip("*").endswith((":", "：")) or last_line.startswith("#")


def _findings(items: Sequence[Item], dropped: Sequence[int]) -> Iterator[Entry]:
    """Remarks that close a line of work, each with the action that led to it. Newest first."""
    seen = set()
    for index in reversed(dropped):
        item = items[index]
        if item.role is not Role.ASSISTANT or not (span := _finding(item, index)):
            continue
        if (words := spell([span], items)) in seen:
            continue
        seen.add(words)
        label: Pieces = (Mark(Phrase.BY_YOU, index),)
        if earlier := _action_before(items, index):
            label = (Mark(Phrase.YOU_AFTER, index), *describe(items, *earlier), Mark(Phrase.LABEL_END))
        yield Entry(index, (*label, *defused(items, span)))


def _finding(item: Item, index: int) -> Span | None:
    """The paragraph that holds the finding, or of a long one the sentences around it."""
    text, (_, start, end) = item.text, narration_of(item)
    found = _FINDING.search(text, start, min(end, start + SCANNED_CHARS))
    if not found:
        return None
    start = max(start, text.rfind("\n\n", start, found.start()))
    end = stop if (stop := text.find("\n\n", found.end(), end)) >= 0 else end
    if end - start > FINDING_CHARS:
        window = max(start, found.start() - FINDING_CHARS // 2), min(end, found.end() + FINDING_CHARS // 2)
        stops = [each.end() for each in _SENTENCE_END.finditer(text, *window)]
        start = start if window[0] == start else min(stops, default=end)
        end = end if window[1] == end else max(stops, default=start)
    words = text[start:end]
    start += len(words) - len(words.lstrip())
    return Span(index, TEXT, start, start + len(words.strip())) if start <= found.start() < end else None


def _action_before(items: Sequence[Item], index: int) -> tuple[int, Action] | None:
    earlier = next((at for at in reversed(range(index)) if items[at].role is Role.ASSISTANT), None)
    actions = () if earlier is None else actions_of(items[earlier])
    return (earlier, actions[-1]) if earlier is not None and actions else None
