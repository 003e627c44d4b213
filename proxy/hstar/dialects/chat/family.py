"""What chat completions and Ollama's own route share: the form of a message, a call and a tool."""

from collections.abc import Sequence
from typing import Any

from hstar.dialects.base import Dialect, Reply
from hstar.dialects.calls import with_arguments
from hstar.dialects.chat.items import edit_message, read_message
from hstar.dialects.preamble import ToolKeys
from hstar.dialects.shapes import objects
from hstar.jsonio import Json
from hstar.messages.items import Item


class ChatFamily(Dialect):
    tool_keys = ToolKeys("parameters", wrapper="function")

    def items_of(self, message: Any, where: str) -> tuple[Item, ...]:
        return (read_message(message, where),)

    def edit(self, message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
        return edit_message(message, before[0], after[0] or before[0])


def amended_message(message: Json | None, old: Reply, new: Reply) -> Json:
    """A reply's message with the new text and arguments."""
    amended = dict(message or {})
    if new.text != old.text:
        amended["content"] = new.text
    if new.calls != old.calls:
        amended["tool_calls"] = with_arguments(objects(message, "tool_calls"), old.calls, new.calls)
    return amended


def lone_question(prompt: str) -> Json:
    return {"messages": [{"role": "user", "content": prompt}], "stream": False}
