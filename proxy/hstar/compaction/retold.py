"""Shorten a history that a client retells in one message, so that it can be summarised.

This is the one case in which a task is cut. The client puts the summary in place of its history, so
what goes here is gone for good, and the human's words come first. The text around the history,
which asks for the summary, stays whole.

What stays of an entry stays in its place and under its own label, and a cut never moves text to the start
of a line, where it might pass for a label.
"""

from collections.abc import Iterable, Iterator, Sequence

from hstar.compaction.draft import Draft
from hstar.compaction.limits import Sizes
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Edit, Mark, Piece, Plan, Span
from hstar.compaction.render import forwarded_size
from hstar.compaction.shrink import LINE_SNAP_CHARS, START_SHARE, chars_within
from hstar.messages.items import TEXT, Item, estimate_tokens
from hstar.messages.prose import paragraphs_of, sets_rule
from hstar.messages.retelling import Entry, Retelling, Voice
from hstar.messages.steps import layout_of

BRIEF_TOKENS = {Voice.HUMAN: 200, Voice.REPLY: 200, Voice.CALL: 80, Voice.OUTPUT: 40}
"""Enough of an entry to tell what happened."""
LEAD_IN_TOKENS = 80
HUMAN_SHARE = 0.7
"""Of the room, what the human's messages may take before the newest work gets any."""
NEWEST_SHARE = 0.15
ENTRY_SHARE = 0.125
"""Of the room, the most that one output or paste takes while older ones wait."""
REQUEST_SHARE = 0.4
"""Of the window's room, how much of the message's end is taken for the request if nothing sets it apart."""
READ_CHARS = 1_000_000
"""How much of the human's messages is searched for pastes and rules, which is slow."""

_FILL_ORDER = (Voice.REPLY, Voice.HUMAN, Voice.CALL, Voice.OUTPUT, Voice.REASONING)
_MARK_TOKENS = estimate_tokens(f"\n{Phrase.CUT_RETOLD.wording.format(10**6)}\n")
_NOTE_TOKENS = estimate_tokens(Phrase.RETOLD.wording)

_Stretch = tuple[int, int]


def shorten_retold(
    items: Sequence[Item], retelling: Retelling, previous: Plan | None, sizes: Sizes
) -> Plan | None:
    """None if nothing can be gained, or if the request does not fit even without the history."""
    index, text = retelling.item, items[retelling.item].text
    entries = retelling.entries if retelling.closed else _before_request(text, retelling.entries, sizes)
    start, end = entries[0].start, entries[-1].end
    fixed = forwarded_size(None, items) - estimate_tokens(text[start:end]) + _NOTE_TOKENS + _MARK_TOKENS
    # In a small window, a summary with little room is better than one of nothing.
    room = max(sizes.retold - fixed, (sizes.ceiling - fixed) // 4)
    kept = _choose(text, entries, room)
    if not kept:
        return None
    opening = (Span(index, TEXT, 0, start), Mark(Phrase.RETOLD))
    draft = Draft(items, layout_of(items))
    draft.cut([Edit(index, TEXT, (*opening, *_pieces(index, text, start, [*kept, (end, len(text))])))])
    return draft.seal(previous) if draft.size < forwarded_size(previous, items) else None


def _before_request(text: str, entries: list[Entry], sizes: Sizes) -> list[Entry]:
    """The last entry runs on into the request, so it stays whole unless it is very long."""
    *older, last = entries
    ending = chars_within(text[last.body :][::-1], int(sizes.ceiling * REQUEST_SHARE))
    end = len(text) - ending
    return [*older, last._replace(end=end)] if end > last.body else older


def _choose(text: str, entries: list[Entry], room: int) -> list[_Stretch]:
    """Each round adds to what the rounds before it kept, until its share of the room is used."""
    newest = range(len(entries) - 1, -1, -1)
    humans = [at for at in newest if entries[at].voice is Voice.HUMAN]
    work = [at for at in newest if entries[at].voice not in (Voice.HUMAN, Voice.REASONING)]
    choice = _Choice(text, entries, room)
    typed = _typed(text, entries, humans)
    rules = {at for at, stretches in typed.items() if any(sets_rule(text[a:b]) for a, b in stretches)}
    # A label straight after output may be a line of that output, and must not crowd out the sure ones.
    doubtful = {at for at in humans if at and entries[at - 1].voice is Voice.OUTPUT}
    task = min(humans, default=None)
    humans.sort(key=lambda at: (at in doubtful, at != task, at not in rules))
    # What follows the last entry must not seem to continue an earlier one.
    for at in (newest[0] - 1, newest[0]) if newest[0] in doubtful else newest[:1]:
        if not choice.keep(at, LEAD_IN_TOKENS):
            return []

    for at in choice.within(HUMAN_SHARE, humans):
        # The model has to see that it follows output, too.
        if at in doubtful and not choice.keep(at - 1, LEAD_IN_TOKENS):
            break
        choice.keep(at, BRIEF_TOKENS[Voice.HUMAN], typed.get(at))
    heard = [at for at in humans if at in choice.kept]
    for at in choice.within(HUMAN_SHARE, heard):
        if at and entries[at - 1].voice is Voice.REPLY:
            choice.keep(at - 1, LEAD_IN_TOKENS)  # what a "yes" answers

    for at in choice.within(choice.used / room + NEWEST_SHARE, work):
        choice.keep(at, BRIEF_TOKENS[entries[at].voice])
    for at in choice.within(1, (at for at in heard if at in typed and at not in doubtful)):
        choice.keep(at, room, typed[at])
    for at in choice.within(1, work):
        choice.keep(at, BRIEF_TOKENS[entries[at].voice])

    bulk = sorted(newest, key=lambda at: _FILL_ORDER.index(entries[at].voice))
    for most in (int(room * ENTRY_SHARE), room):
        for at in choice.within(1, bulk):
            if at in choice.kept or at not in doubtful:
                choice.keep(at, most)
    return [stretch for at in sorted(choice.kept) for stretch in choice.kept[at]]


def _typed(text: str, entries: list[Entry], humans: list[int]) -> dict[int, list[_Stretch]]:
    """The human's entries without the middle of what was pasted into them, for as many as can be read."""
    found, unread = {}, READ_CHARS
    for at in humans:
        _, start, body, end = entries[at]
        if end - start > unread:
            continue
        unread -= end - start
        bounds = [start]
        for paste in paragraphs_of(text, body, end):
            if paste.pasted and paste.end - paste.start > 3 * LINE_SNAP_CHARS:
                bounds += (paste.start + LINE_SNAP_CHARS, paste.end - LINE_SNAP_CHARS)
        found[at] = list(zip(bounds[::2], [*bounds[1::2], end], strict=True))
    return found


class _Choice:
    """The stretches that stay of each entry, and the room that they and their marks take."""

    def __init__(self, text: str, entries: list[Entry], room: int) -> None:
        self.text, self.entries, self.room = text, entries, room
        self.kept: dict[int, list[_Stretch]] = {}
        self.used = 0

    def within(self, share: float, positions: Iterable[int]) -> Iterator[int]:
        for at in positions:
            if self.used + BRIEF_TOKENS[Voice.OUTPUT] + _MARK_TOKENS > self.room * min(share, 1):
                return
            yield at

    def keep(self, at: int, most: int, stretches: list[_Stretch] | None = None) -> bool:
        """Add the start and end of an entry, or of these stretches of it. Is any of it kept now?"""
        entry, old = self.entries[at], self.kept.get(at, [])
        # A run of entries that go has one mark. Keeping one splits a run, shortens it or ends it.
        gone = sum(0 <= other < len(self.entries) and other not in self.kept for other in (at - 1, at + 1))
        others = self.used + (-self._size(old) if old else (gone - 1) * _MARK_TOKENS)
        most = min(most, self.room - others - _MARK_TOKENS)
        while most > 0:
            ends = self._ends(stretches or [(entry.start, entry.end)], most)
            new = _joined(sorted([*old, (entry.start, entry.body), *ends]))
            excess = others + self._size(new) - self.room
            if excess <= 0:
                self.kept[at], self.used = new, self.room + excess
                break
            most -= max(excess, most // 4)
        return at in self.kept

    def _size(self, stretches: list[_Stretch]) -> int:
        return sum(estimate_tokens(self.text[a:b]) + _MARK_TOKENS for a, b in stretches) - _MARK_TOKENS

    def _ends(self, stretches: list[_Stretch], most: int) -> list[_Stretch]:
        if self._size(stretches) <= most + _MARK_TOKENS:
            return stretches
        text, found, room = self.text, [], int(most * START_SHARE)
        for start, end in stretches:
            stop = start + chars_within(text[start:end], room)
            if stop < end:
                found.append((start, text.rfind("\n", _near(stop, start), stop) + 1 or stop))
                break
            found.append((start, end))
            room -= estimate_tokens(text[start:end]) + _MARK_TOKENS
        room = most - self._size(found)
        for start, end in reversed(stretches):
            begin = end - max(1, chars_within(text[start:end][::-1], room))
            if begin > start:
                found.append((text.find("\n", begin, _near(begin, end - 1)) + 1 or begin, end))
                break
            found.append((start, end))
            room -= estimate_tokens(text[start:end]) + _MARK_TOKENS
        return found


def _near(cut: int, edge: int) -> int:
    """How far a cut may move towards an edge, to fall between lines."""
    return cut + max(-LINE_SNAP_CHARS, min((edge - cut) // 2, LINE_SNAP_CHARS))


def _joined(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    joined: list[_Stretch] = []
    for start, end in stretches:
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _pieces(index: int, text: str, position: int, stretches: list[_Stretch]) -> Iterator[Piece]:
    for start, end in _joined(stretches):
        if start > position:
            yield Mark(Phrase.CUT_RETOLD, start - position)
            yield Mark(Phrase.LINE if text[start - 1] == "\n" else Phrase.SPACE)
        yield Span(index, TEXT, start, end)
        position = end
