"""Catching a mark for cut text that the model has copied into a tool call, and so perhaps into a file."""

import re
from collections.abc import Iterable, Sequence

from hstar.compaction.phrases import Phrase
from hstar.messages.items import Item

REMINDER = (
    "Parts of this conversation were cut to save space, and a note in square brackets stands in for each. "
    "Never copy such a note into a tool call. If you need the text, read it again first. Now carry on."
)

# A mark is known by its opening, up to the word after "characters". A model may reword the rest.
_OPENINGS = {
    opening for phrase in Phrase for opening in re.findall(r"\[.*\{\}.* characters \w+", phrase.wording)
}
_MARK = re.compile("|".join(re.escape(each).replace(r"\{\}", r"\d{1,12}") for each in sorted(_OPENINGS)))


def copies_mark(inputs: Iterable[str], history: Sequence[Item]) -> bool:
    """Text that the client's own history holds is the user's, whatever it looks like."""
    copied = _marks_in(inputs)
    if not copied:
        return False
    said = (text for item in history for text in (item.text, *(call.arguments for call in item.calls)))
    return not copied <= _marks_in(said)


def _marks_in(texts: Iterable[str]) -> set[str]:
    return {mark for text in texts for mark in _MARK.findall(text.replace(r"\u2026", "…"))}
