"""Chat messages to items and back. Ollama's own messages are the same but for a few names."""

from typing import Any

from hstar.dialects.calls import read_call, with_arguments
from hstar.dialects.content import read_content, without_attachments, write_content
from hstar.dialects.shapes import BadShape, dig, expect, optional, without
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

ROLES = {role.value: role for role in Role} | {"developer": Role.SYSTEM, "function": Role.TOOL}
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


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
    return Item(
        # Some templates know roles of their own; the server is the judge of those.
        ROLES.get(role, Role.TOOL),
        text,
        reasoning=next(
            filter(None, (dig(message, str, key) for key in _REASONING_KEYS if key in message)), ""
        ),
        calls=tuple(read_call(call, f"{where}.tool_calls[{index}]") for index, call in enumerate(calls)),
        answers=optional(message, "tool_call_id", str, where) or "",
        attachments=attachments + len(optional(message, "images", list, where) or ()),
        editable=all(call.get("function") for call in calls),
    )


def edit_message(message: Json, old: Item, new: Item) -> Json:
    edited = dict(message) if new.reasoning == old.reasoning else without(message, *_REASONING_KEYS)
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
