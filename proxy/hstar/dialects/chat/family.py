"""What chat completions and Ollama's own route share: the form of a message, a call and a tool."""

from collections.abc import Sequence
from typing import Any

from hstar.dialects.base import Dialect, Reply
from hstar.dialects.calls import read_call, with_arguments
from hstar.dialects.content import read_content, without_attachments, write_content
from hstar.dialects.preamble import ToolKeys
from hstar.dialects.shapes import BadShape, dig, expect, objects, optional, without
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

ROLES = {role.value: role for role in Role} | {"developer": Role.SYSTEM, "function": Role.TOOL}
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


class ChatFamily(Dialect):
    tool_keys = ToolKeys("parameters", wrapper="function")

    def items_of(self, message: Any, where: str) -> tuple[Item, ...]:
        return (read_message(message, where),)

    def edit(self, message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
        old, new = before[0], after[0] or before[0]
        edited = dict(message) if new.reasoning == old.reasoning else without(message, *REASONING_KEYS)
        removed = old.attachments - new.attachments
        if new.text != old.text:
            edited["content"] = write_content(
                without_attachments(message.get("content"), removed), old.text, new.text
            )
        if removed and (images := message.get("images")):
            edited["images"] = images[max(0, len(images) - new.attachments) :]
        if new.calls != old.calls:
            edited["tool_calls"] = with_arguments(message["tool_calls"], old.calls, new.calls)
        return edited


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


def read_messages(body: Json) -> list[Any]:
    messages = expect(body.get("messages"), list, "messages")
    if not messages:
        raise BadShape("messages", "an array of at least one message")
    return messages


def read_role(message: Any, where: str) -> str:
    return expect(expect(message, dict, where).get("role"), str, f"{where}.role")


def read_message(message: Any, where: str) -> Item:
    role = read_role(message, where)
    text, attachments = read_content(message.get("content"), f"{where}.content")
    calls = optional(message, "tool_calls", list, where) or ()
    reasonings = (dig(message, str, key) for key in REASONING_KEYS if key in message)
    return Item(
        # Some templates know roles of their own; the server is the judge of those.
        ROLES.get(role, Role.TOOL),
        text,
        reasoning=next(filter(None, reasonings), ""),
        calls=tuple(read_call(call, f"{where}.tool_calls[{index}]") for index, call in enumerate(calls)),
        answers=optional(message, "tool_call_id", str, where) or "",
        attachments=attachments + len(optional(message, "images", list, where) or ()),
        editable=all(call.get("function") for call in calls),
    )
