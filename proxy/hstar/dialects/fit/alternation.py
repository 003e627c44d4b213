"""Histories for a template in which the user and the model must take turns.

Such templates pass over tool calls and their results. So the user may speak only after the model has
answered in words, and a message that interrupts its work needs such an answer before it.
"""

from collections.abc import Iterator

from hstar.dialects.base import Dialect
from hstar.dialects.chat.family import REASONING_KEYS
from hstar.dialects.content import joined_content
from hstar.dialects.shapes import string
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

BRIDGE = "Noted."
"""The model's answer to the results before an interruption."""
OPENER = "(The conversation begins.)"
"""The user's turn before a model that speaks first."""


def alternating(dialect: Dialect, history: list[Json]) -> list[Json]:
    messages: list[Json] = []
    previous: Item | None = None
    for message, item in _by_speaker(dialect, history):
        if previous is None:
            if item.role is Role.ASSISTANT:
                messages.append(dialect.message(Role.USER, OPENER))
        elif item.role is Role.USER and previous.role is Role.TOOL:
            messages.append(dialect.message(Role.ASSISTANT, BRIDGE))
        elif item.role is previous.role and _is_speech(previous) and "role" in message:
            message = _joined(messages.pop(), message)
        messages.append(message)
        previous = item
    return history if messages == history else messages


def _by_speaker(dialect: Dialect, history: list[Json]) -> Iterator[tuple[Json, Item]]:
    """Each message with its last item. One that holds both results and the user's words becomes two."""
    for message in history:
        *results, last = items = dialect.items_of(message, "")
        if results and last.role is not Role.TOOL:
            yield dialect.edit(message, items, [*results, None]), results[-1]
            message = dialect.edit(message, items, [*(None for _ in results), last])
        yield message, last


def _is_speech(item: Item) -> bool:
    return item.role in (Role.USER, Role.ASSISTANT) and item.editable and not item.calls


def _joined(first: Json, second: Json) -> Json:
    joined = first | second | {"content": joined_content(first.get("content"), second.get("content"))}
    if images := [*(first.get("images") or ()), *(second.get("images") or ())]:
        joined["images"] = images
    for key in REASONING_KEYS:
        if thoughts := "\n\n".join(filter(None, (string(first, key), string(second, key)))):
            joined[key] = thoughts
    return joined
