"""Make items smaller without dropping them.

Every text that could be cut gets a weight, and one level is found at which they all
fit: each keeps its start and end, up to level × weight tokens. So the largest are cut first, and
an outdated result goes almost entirely before a current one loses anything.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hstar.compaction.limits import Limits
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Span
from hstar.messages.actions import Effect, Place, actions_of, narration_of
from hstar.messages.items import TEXT, Item, estimate_tokens, value_parts
from hstar.messages.pointers import says_unchanged
from hstar.messages.prose import paragraphs_of
from hstar.messages.speakers import is_output
from hstar.messages.steps import outcomes

OUTDATED_WEIGHT = 0.02
EDITED_FILE_WEIGHT = 2.0
APPRAISED_ITEMS = 2000

MARK_TOKENS = 24
SMALLEST_CUT_TOKENS = MARK_TOKENS + 24
"""A cut text keeps its mark, and enough to be recognised by."""
START_SHARE = 0.6
MAX_CHARS_PER_TOKEN = 8
LINE_SNAP_CHARS = 80
"""A cut moves this far to fall between lines."""


class Cuttable(NamedTuple):
    item: int
    part: int
    text: str
    size: int
    weight: float
    phrase: Phrase | None
    """The mark for a cut. Without one the text goes whole or not at all."""
    before: int = 0
    after: int = 0
    """Characters on either side of `text` that are not to be cut."""

    @property
    def outdated(self) -> bool:
        return self.weight == OUTDATED_WEIGHT

    def size_at(self, level: float) -> int:
        size = min(self.size, max(int(level * self.weight), SMALLEST_CUT_TOKENS))
        return size if self.phrase or size == self.size else 0


def cuttables_of(items: Sequence[Item], index: int, weight: float, phrase: Phrase) -> list[Cuttable]:
    """An item's text, but never a call's arguments.

    A model imitates its own calls, and would write a mark that it saw there into a real file.
    """
    item = items[index]
    if not item.editable or item.size <= SMALLEST_CUT_TOKENS:
        return []
    end = len(item.text) if item.calls or not actions_of(item) else narration_of(item).end
    text = item.text[:end]
    cuttable = Cuttable(index, TEXT, text, estimate_tokens(text), weight, phrase, after=len(item.text) - end)
    return [cuttable] if cuttable.size > SMALLEST_CUT_TOKENS else []


def emptiable_arguments(items: Sequence[Item], index: int) -> list[Cuttable]:
    """Long arguments, to be shown as empty when nothing else will make a prompt fit."""
    item = items[index]
    if not item.editable:
        return []
    # A nameless argument is one that was not a JSON object, so there is no safe way to empty it.
    places = [Place(part, 0, len(item.parts[part])) for part, (_, name) in value_parts(item).items() if name]
    if not item.calls and (
        written := [each.value for action in actions_of(item) for each in action.arguments]
    ):
        longest = max(written, key=lambda place: place.end - place.start)
        # The first line of a bare command says what it was.
        first_line = (
            item.text.find("\n", longest.start, longest.end) + 1 if not actions_of(item)[0].tool else 0
        )
        places = [longest._replace(start=first_line or longest.start)]
    found = []
    for part, start, end in places:
        text, after = item.parts[part][start:end], len(item.parts[part]) - end
        found.append(Cuttable(index, part, text, estimate_tokens(text), 1.0, None, start, after))
    return [cuttable for cuttable in found if cuttable.size > SMALLEST_CUT_TOKENS]


def largest_paste(items: Sequence[Item], index: int) -> list[Cuttable]:
    """The part of a human's message that can best be cut, if it has one."""
    text = items[index].text
    pastes = [(end - start, start, end) for start, end, pasted in paragraphs_of(text, 0, len(text)) if pasted]
    if not pastes or not items[index].editable:
        return []
    _, start, end = max(pastes)
    paste = text[start:end]
    return [
        Cuttable(index, TEXT, paste, estimate_tokens(paste), 1.0, Phrase.CUT_SAID, start, len(text) - end)
    ]


class Appraisal:
    """What each item is worth keeping, given what came after it."""

    def __init__(self, items: Sequence[Item], task_end: int) -> None:
        self._items = items
        self._outdated: dict[int, Phrase] = {}
        self._being_edited: set[int] = set()
        called_later: set[int] = set()
        seen_later: set[bytes] = set()
        written_later: set[str] = set()
        for index in reversed(range(max(task_end, len(items) - APPRAISED_ITEMS), len(items))):
            for action, result in reversed(outcomes(items, index)):
                if action.kind is Effect.WRITE:
                    written_later.add(action.path)
                elif result is not None and not says_unchanged(items[result]):
                    if items[result].fingerprint in seen_later:
                        self._outdated[result] = Phrase.CUT_REPEATED
                    elif action.identity in called_later:
                        self._outdated[result] = Phrase.CUT_OUTDATED
                    elif action.kind is Effect.READ and action.path in written_later:
                        self._being_edited.add(result)
                    called_later.add(action.identity)
                    seen_later.add(items[result].fingerprint)

    def cuttables(self, index: int) -> list[Cuttable]:
        items = self._items
        if index in self._outdated:
            return cuttables_of(items, index, OUTDATED_WEIGHT, self._outdated[index])
        if is_output(items, index):
            weight = EDITED_FILE_WEIGHT if index in self._being_edited else 1.0
            return cuttables_of(items, index, weight, Phrase.CUT_OUTPUT)
        return cuttables_of(items, index, 1.0, Phrase.CUT_SAID)


def reasoning_size(item: Item, limits: Limits) -> int:
    """The size of the reasoning that could be removed from an item without leaving it empty."""
    removable = not limits.keep_reasoning and item.editable and item.reasoning and (item.text or item.calls)
    return estimate_tokens(item.reasoning) if removable and not item.reasoning_hidden else 0


def saving_at(cuttables: Iterable[Cuttable], level: float) -> int:
    return sum(cuttable.size - cuttable.size_at(level) for cuttable in cuttables)


def level_to_save(cuttables: Sequence[Cuttable], saving: int) -> int:
    """The highest level that saves this much, or else the lowest there is."""
    levels = range(1, int(max((each.size / each.weight for each in cuttables), default=0)) + 2)
    return bisect_right(levels, -saving, key=lambda level: -saving_at(cuttables, level))


def cut_to_save(cuttables: Sequence[Cuttable], saving: int) -> list[Edit]:
    level = level_to_save(cuttables, saving)
    return [_cut(each, each.size_at(level)) for each in cuttables if each.size_at(level) < each.size]


def _cut(cuttable: Cuttable, size: int) -> Edit:
    index, part, text, _, _, phrase, before, after = cuttable
    length = before + len(text) + after
    if phrase is None:
        return Edit(index, part, (Span(index, part, 0, before), Span(index, part, length - after, length)))
    room = size - MARK_TOKENS
    start = chars_within(text, int(room * START_SHARE))
    line_end = text.rfind("\n", max(start // 2, start - LINE_SNAP_CHARS), start)
    start = line_end if line_end > 0 else start
    end = len(text) - chars_within(text[start:][::-1], room - estimate_tokens(text[:start]))
    end = text.find("\n", end, min((end + len(text)) // 2, end + LINE_SNAP_CHARS)) + 1 or end
    opening, closing = Span(index, part, 0, before + start), Span(index, part, before + end, length)
    return Edit(index, part, (opening, Mark(phrase, end - start), closing))


def chars_within(text: str, size: int) -> int:
    """The length of the longest start of a text that has at most this size."""
    lengths = range(1, min(len(text), size * MAX_CHARS_PER_TOKEN) + 1)
    return bisect_right(lengths, size, key=lambda length: estimate_tokens(text[:length]))
