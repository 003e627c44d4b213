"""opencode's conversations: in its SQLite database, or as `opencode export` prints one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from hstar.dialects.shapes import dig, objects, parse_object
from hstar.jsonio import Json
from hstar.messages.items import Item, Role
from hstar.recordings.gathered import Gathered, call_of, texts_in
from hstar.recordings.records import RecordingError

_PARTS = """
    SELECT message.session_id, message.id, message.data, part.data
    FROM message JOIN part ON part.message_id = message.id
    ORDER BY message.session_id, message.time_created, message.id, part.id
"""


def is_export(record: Any) -> bool:
    return dig(record, dict, "messages", 0, "info") is not None


def read_export(record: Json) -> Gathered:
    messages = objects(record, "messages")
    return Gathered([item for each in messages for item in _items(each.get("info"), objects(each, "parts"))])


def read_database(path: Path) -> Iterator[tuple[str, Gathered, int]]:
    """Each conversation's id, its items, and how many of its rows were broken. Nothing is written."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            for name, rows in groupby(database.execute(_PARTS), itemgetter(0)):
                gathered, broken = Gathered(), 0
                for message, its_rows in groupby(rows, itemgetter(1, 2)):
                    info, parts = parse_object(message[1]), [parse_object(row[3]) for row in its_rows]
                    broken += [info, *parts].count(None)
                    gathered.items += _items(info, objects(parts))
                yield name, gathered, broken
    except sqlite3.Error as error:
        raise RecordingError(f"{path}: not a readable database of opencode's: {error}") from None


def _items(info: Any, parts: list[Json]) -> Iterator[Item]:
    """A call and its result are one part. opencode's own summary is left out."""
    role, text = dig(info, str, "role"), texts_in([part for part in parts if not part.get("ignored")], "text")
    if role == "user" and text:
        yield Item(Role.USER, text)
    if role != "assistant" or dig(info, bool, "summary"):
        return
    uses = [part for part in parts if part.get("type") == "tool"]
    calls = [
        call_of(dig(use, str, "callID"), dig(use, str, "tool"), dig(use, dict, "state", "input"))
        for use in uses
    ]
    yield Item(Role.ASSISTANT, text, texts_in(parts, "reasoning"), tuple(calls))
    for call, use in zip(calls, uses, strict=True):
        result = dig(use, str, "state", "output") or dig(use, str, "state", "error") or ""
        yield Item(Role.TOOL, result, answers=call.id)
