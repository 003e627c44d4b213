"""A saved request in any of the four dialects, or a bare list of its messages."""

from typing import Any

from hstar.clients.transcript import Gathered, text_of
from hstar.dialects.base import Dialect
from hstar.dialects.chat.family import ROLES
from hstar.dialects.registry import CHAT, MESSAGES, OLLAMA, RESPONSES
from hstar.dialects.shapes import BadShape, dig, objects
from hstar.jsonio import Json
from hstar.messages.items import Item
from hstar.recordings.recording import Recording

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking")


def is_request(record: Any) -> bool:
    return isinstance(record, list) or (
        isinstance(record, dict) and bool({"messages", "input"} & set(record))
    )


def read_request(name: str, record: Any) -> Recording:
    """Chat messages stay as they are. Raises BadShape."""
    body = record if isinstance(record, dict) else {_key_for(record): record}
    dialect = _dialect_of(body)
    request, items = dialect.read(body), list[Item]()
    if request.opaque:
        raise BadShape("input", "the whole history, with no part of it left to the server")
    for index, message in enumerate(request.messages):
        where = f"{dialect.messages_key}[{index}]"
        items += dialect.items_of(message, where)
        if dialect is not RESPONSES and message["role"] not in ROLES:
            raise BadShape(f"{where}.role", f"one of {', '.join(ROLES)}")
    if dialect is CHAT:
        return Recording(name, request.messages, body.get("tools") or None)
    tools = [dig(tool, dict, "function") or tool for tool in objects(body, "tools")]
    return Recording.of(name, Gathered(items, text_of(body.get("system") or body.get("instructions")), tools))


def _key_for(messages: list[Any]) -> str:
    return (
        "input" if any("role" not in entry and "type" in entry for entry in objects(messages)) else "messages"
    )


def _dialect_of(body: Json) -> Dialect:
    if "messages" not in body:
        return RESPONSES
    messages = objects(body, "messages")
    if (
        "system" in body
        or any("input_schema" in tool for tool in objects(body, "tools"))
        or any(
            block.get("type") in _ANTHROPIC_BLOCKS for each in messages for block in objects(each, "content")
        )
    ):
        return MESSAGES
    calls = (call for message in messages for call in objects(message, "tool_calls"))
    return OLLAMA if any(dig(call, dict, "function", "arguments") is not None for call in calls) else CHAT
