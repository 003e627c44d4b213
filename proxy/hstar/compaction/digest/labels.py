"""Say where quoted text came from: under which heading it stands, and who wrote it."""

from collections.abc import Sequence

from hstar.compaction.digest.sources import Origin, Source, file_name
from hstar.compaction.phrases import Phrase
from hstar.compaction.plan import Mark, Pieces
from hstar.compaction.quoting import describe, quote
from hstar.messages.items import Item

PATH_CHARS = 200

_TALK = (Origin.NARRATION, Origin.QUOTED_CODE, Origin.USER)
_AUTHORS = {
    Origin.FILE: Phrase.AS_READ,
    Origin.OUTPUT: Phrase.OUTPUT_OF,
    Origin.ARGUMENT: Phrase.YOU_SENT,
    Origin.QUOTED_CODE: Phrase.YOU_SAID,
    Origin.NARRATION: Phrase.YOU_SAID,
    Origin.USER: Phrase.USER_SAID,
}

Group = str | Phrase
"""A file's path, or the heading for what belongs to no file."""


def group_of(source: Source) -> Group:
    if source.action and source.action.path and source.origin is not Origin.OUTPUT:
        return source.action.path
    return Phrase.OF_TALK if source.origin in _TALK else Phrase.OF_TOOLS


def heading(items: Sequence[Item], source: Source) -> Pieces:
    group = group_of(source)
    if isinstance(group, Phrase):
        return (Mark(group),)
    return (Mark(Phrase.FILE), *_path(items, source, skip=0))


def short_heading(items: Sequence[Item], source: Source) -> Pieces:
    group = group_of(source)
    if isinstance(group, Phrase):
        return (Mark(Phrase.IN_TALK if group is Phrase.OF_TALK else Phrase.IN_TOOLS),)
    return _path(items, source, skip=len(group) - len(file_name(group) or group))


def _path(items: Sequence[Item], source: Source, skip: int) -> Pieces:
    place = source.action.path_at if source.action else None
    return quote(items, source.actor, place._replace(start=place.start + skip), PATH_CHARS) if place else ()


def byline(items: Sequence[Item], source: Source) -> Pieces:
    index, origin, actor, action = source
    if origin is Origin.ARGUMENT and action and action.path:
        return (Mark(Phrase.AS_WRITTEN, index),)
    command = describe(items, actor, action) if origin is Origin.OUTPUT and action else ()
    return (Mark(_AUTHORS[origin], index), *command)
