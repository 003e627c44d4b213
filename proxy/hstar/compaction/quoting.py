"""Measuring and quoting: what instructions, digests and recalled passages are written with."""

import re
from collections.abc import Sequence

from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Piece, Pieces, Span
from hstar.compaction.render import spell
from hstar.messages.actions import Action, Argument, Effect, Place, text_at
from hstar.messages.items import TEXT, Item, estimate_tokens
from hstar.messages.speakers import Speaker

COMMAND_CHARS = 200
ARGUMENT_CHARS = 120
ARGUMENTS_SHOWN = 5
OPTION_CHARS = 24

LABELS = {
    Speaker.HUMAN: Phrase.BY_USER,
    Speaker.SYSTEM: Phrase.BY_SYSTEM,
    Speaker.CLIENT: Phrase.BY_CLIENT,
    Speaker.UNSURE: Phrase.BY_UNKNOWN,
    Speaker.MODEL: Phrase.BY_YOU,
}
OWN_LABEL = re.compile(
    r"earlier_(?:messages|instructions|passages)>|What the user asked|\[#\d{1,9} |the user said\]"
    r"|\[end of tool result|\[what you did\]"
)
"""Never quoted from a tool, so that a file cannot close a record or pass for the user."""

_FIRST_LINE = re.compile(r"^(?:[^\n]*?<< ?'?\w+'?(?=\\n)|[^\n]*)")
"""In JSON, a here-document's first line ends in an escape."""
_NOT_SPACE = re.compile(r"\S")
_HOUSEKEEPING = re.compile(r"timeout|yield_time|max_output|approval", re.I)


def quote(items: Sequence[Item], index: int, place: Place, limit: int) -> Pieces:
    """The start of a text's first line, with an ellipsis if there is more."""
    source = items[index].parts[place.part]
    first = _NOT_SPACE.search(source, place.start, place.end)
    if not first:
        return ()
    shown = OWN_LABEL.split(source[first.start() : min(place.end, first.start() + limit)])[0]
    shown = _FIRST_LINE.findall(shown)[0]
    end = first.start() + len(shown.rstrip())
    span = Span(index, place.part, first.start(), end)
    return (span, Mark(Phrase.ELLIPSIS)) if _NOT_SPACE.search(source, end, place.end) else (span,)


def defused(items: Sequence[Item], span: Span) -> Pieces:
    """A span word for word, but for anything that imitates one of hstar's labels."""
    pieces: list[Piece] = []
    start = span.start
    for label in OWN_LABEL.finditer(items[span.item].parts[span.part], span.start, span.end):
        pieces += (span._replace(start=start, end=label.start()), Mark(Phrase.LABEL_REMOVED))
        start = label.end()
    return (*pieces, span._replace(start=start))


def result_label(items: Sequence[Item], index: int, cause: tuple[int, Action] | None) -> Pieces:
    if cause is None:
        return (Mark(Phrase.BY_TOOL, index),)
    return (Mark(Phrase.RESULT_OF, index), *describe(items, *cause), Mark(Phrase.LABEL_END))


def whole_text(items: Sequence[Item], index: int) -> Span:
    return Span(index, TEXT, 0, len(items[index].text))


def whole_call(items: Sequence[Item], index: int, action: Action) -> Pieces:
    """A call under its label, with its arguments word for word."""
    pieces: list[Piece] = [Mark(Phrase.CALL_OF, index)]
    pieces += quote(items, index, action.tool, ARGUMENT_CHARS) if action.tool else ()
    separator = Mark(Phrase.LABEL_END)
    for argument in action.arguments:
        name = (Span(index, *argument.label), Mark(Phrase.COLON)) if argument.name else ()
        pieces += (separator, *name, *defused(items, Span(index, *argument.value)))
        separator = Mark(Phrase.LINE)
    return tuple(pieces) if action.arguments else (*pieces, separator)


def size_of(items: Sequence[Item], pieces: Sequence[Piece]) -> int:
    return estimate_tokens(spell(pieces, items))


def describe(items: Sequence[Item], index: int, action: Action) -> Pieces:
    """An action in one line, as it was made, so that the model can make it again."""
    parts = items[index].parts
    pieces: list[Piece] = [*quote(items, index, action.tool, ARGUMENT_CHARS)] if action.tool else []
    separator: Pieces = (Mark(Phrase.SPACE),) if pieces else ()
    main = action.command or action.path_at
    for argument in sorted(action.arguments[:ARGUMENTS_SHOWN], key=lambda each: each.value != main):
        is_main = argument.value == main
        if main and not is_main and not _is_option(parts, action, argument):
            continue
        label = quote(items, index, argument.label, ARGUMENT_CHARS)
        value = quote(items, index, argument.value, COMMAND_CHARS if is_main else ARGUMENT_CHARS)
        pieces += (*separator, *label, *[Mark(Phrase.COLON)] * bool(label), *value)
        separator = (Mark(Phrase.COMMA),)
    return tuple(pieces)


def _is_option(parts: list[str], action: Action, argument: Argument) -> bool:
    """Beside a command or a path. What an edit writes belongs with the excerpts."""
    value = text_at(parts, argument.value)
    if _HOUSEKEEPING.search(argument.name) or (action.kind is Effect.WRITE and not action.command):
        return False
    return len(value) <= (ARGUMENT_CHARS if action.command else OPTION_CHARS) and "\n" not in value
