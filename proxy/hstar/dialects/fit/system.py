"""System messages, for a template that takes only one, at the start.

A later one goes inside the message before it, between tags. As a user message of its own it would be
refused by templates that need roles to alternate. Thinking templates would take it for a new request,
drop the reasoning before it, and so break the cache. Nothing here depends on what follows a finished
step, so later turns repeat the result byte for byte.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from hstar.dialects.base import Dialect
from hstar.dialects.content import read_content
from hstar.dialects.fit.forms import Form, later_form
from hstar.dialects.preamble import Preamble, is_system_text
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

TAG = "system_message"

_LOOKALIKE = re.compile(rf"<(?=/?{TAG}\b)", re.IGNORECASE)


def with_one_system_text(dialect: Dialect, preamble: Preamble) -> Preamble:
    contents = (preamble.system, *(each.get("content") for each in preamble.messages if is_system_text(each)))
    text = "\n\n".join(filter(None, map(_text_of, contents)))
    others = [message for message in preamble.messages if not is_system_text(message)]
    if dialect.system_key:
        return replace(preamble, system=text, messages=others)
    return replace(preamble, messages=[dialect.message(Role.SYSTEM, text), *others])


def folded(dialect: Dialect, history: list[Json], lacking: Collection[Form]) -> list[Json]:
    """The history itself, unless it holds a system message in a form that the server lacks."""

    def must_fold(message: Json) -> bool:
        return is_system_text(message) and later_form(message) in lacking

    if not any(map(must_fold, history)):
        return history
    messages: list[Json] = []
    waiting: list[str] = []
    for message in history:
        if must_fold(message):
            note = f"<{TAG}>\n{_text_of(message.get('content'))}\n</{TAG}>"
            if not waiting and messages and (host := _holding(dialect, messages[-1], after=note)):
                messages[-1] = host
            else:
                waiting.append(note)
            continue
        message = _without_lookalikes(dialect, message)
        if waiting:
            # After the model's own turn, it opens the next message if there is one that can hold it.
            notes, waiting = "\n\n".join(waiting), []
            if host := _holding(dialect, message, before=notes):
                message = host
            else:
                messages.append(dialect.message(Role.USER, notes))
        messages.append(message)
    return [*messages, dialect.message(Role.USER, "\n\n".join(waiting))] if waiting else messages


def _text_of(content: object) -> str:
    text, others = read_content(content, "system")
    return f"{text}\n[{others} parts that are not text were left out here.]" if others else text


def _holding(dialect: Dialect, message: Json, *, before: str = "", after: str = "") -> Json | None:
    """The message with text added at its start or its end, if it is one that can take any."""
    items = dialect.items_of(message, "")
    position = 0 if before else -1
    if not _is_input(item := items[position]):
        return None
    edited = list(items)
    edited[position] = replace(item, text="\n\n".join(filter(None, (before, item.text, after))))
    return dialect.edit(message, items, edited)


def _without_lookalikes(dialect: Dialect, message: Json) -> Json:
    """Or a file or a web page could pass its text off as a system message."""
    items = dialect.items_of(message, "")
    edited = tuple(
        replace(item, text=_LOOKALIKE.sub("&lt;", item.text))
        if _is_input(item) and _LOOKALIKE.search(item.text)
        else item
        for item in items
    )
    return message if edited == items else dialect.edit(message, items, edited)


def _is_input(item: Item) -> bool:
    return item.editable and item.role in (Role.USER, Role.TOOL)
