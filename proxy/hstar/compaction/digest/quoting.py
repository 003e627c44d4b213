"""Measuring and quoting: what every section of a digest is written with."""

import re
from collections.abc import Sequence

from hstar.compaction.phrases import RECORD_TAG, Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.render import spell
from hstar.messages.actions import Action, Place, command_start
from hstar.messages.items import Item, parts_of
from hstar.messages.tokens import estimate_tokens

COMMAND_CHARS = 160
ARGUMENT_CHARS = 120
ARGUMENTS_SHOWN = 5
OPTION_CHARS = 24

_FIRST_LINE = re.compile(r"^(?:[^\n]*?<< ?'?\w+'?(?=\\n)|[^\n]*)")
"""In JSON, a here-document's first line ends in an escape."""
_NOT_SPACE = re.compile(r"\S")


class DigestBuffer:
    """Pieces for a digest, and the room that is left for more."""

    def __init__(self, items: Sequence[Item], room: int) -> None:
        self.items = items
        self.room = room
        self.pieces: list[Piece] = []

    def size_of(self, pieces: Sequence[Piece]) -> int:
        return estimate_tokens(spell(pieces, self.items))

    def write(self, pieces: Sequence[Piece]) -> None:
        self.pieces += pieces
        self.room -= self.size_of(pieces)


def quote(items: Sequence[Item], index: int, place: Place, limit: int, *, one_line: bool = True) -> Pieces:
    """The start of a text, with an ellipsis if there is more."""
    source = parts_of(items[index])[place.part]
    first = _NOT_SPACE.search(source, place.start, place.end)
    if not first:
        return ()
    shown = source[first.start() : min(place.end, first.start() + limit)].partition(RECORD_TAG)[0]
    if one_line:
        shown = _FIRST_LINE.findall(shown)[0]
    end = first.start() + len(shown.rstrip())
    span = Span(index, place.part, first.start(), end)
    return (span, Mark(Phrase.ELLIPSIS)) if _NOT_SPACE.search(source, end, place.end) else (span,)


def describe(items: Sequence[Item], index: int, action: Action) -> Pieces:
    """An action in one line: its command, or its tool and short arguments."""
    parts = parts_of(items[index])
    pieces: list[Piece] = [*quote(items, index, action.tool, ARGUMENT_CHARS)] if action.tool else []
    if command := action.command:
        start = command_start(parts[command.part], command)
        said = quote(items, index, command._replace(start=start), COMMAND_CHARS)
        return (*pieces, Mark(Phrase.COLON), *said) if pieces else said

    separator = Mark(Phrase.SPACE)
    for argument in action.arguments[:ARGUMENTS_SHOWN]:
        value = quote(items, index, argument.value, ARGUMENT_CHARS)
        # Beside a path, other long arguments are the file's content, which belongs with the excerpts.
        if action.path and argument.value != action.path_at and not _is_option(parts, argument.value):
            continue
        label = quote(items, index, argument.label, ARGUMENT_CHARS)
        pieces += (separator, *label, Mark(Phrase.COLON), *value)
        separator = Mark(Phrase.COMMA)
    return tuple(pieces)


def _is_option(parts: list[str], value: Place) -> bool:
    return value.end - value.start <= OPTION_CHARS and "\n" not in parts[value.part][value.start : value.end]
