"""Responses input items to neutral items and back, one to one.

Messages, function calls and the text results of calls can be edited. The API has many more types and
keeps gaining them, so the rest are placed by their shape, and stay or go whole with their turn.
"""

from typing import Any

from hstar.dialects.calls import read_arguments, write_arguments
from hstar.dialects.chat.family import ROLES, read_role
from hstar.dialects.content import read_content, without_attachments, write_content
from hstar.dialects.shapes import dig, expect, json_text, objects, optional
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role

_TEXT_RESULTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
_PICTURES = ("computer_call_output", "image_generation_call")
_ROLES_BY_TYPE = {
    "agent_message": Role.USER,
    "mcp_approval_response": Role.TOOL,
    # The server's own summary of an earlier history, and the request for one: never to be dropped.
    "compaction": Role.SYSTEM,
    "compaction_trigger": Role.SYSTEM,
}
_VARYING = ("type", "id", "call_id", "status", "encrypted_content")


def is_reference(entry: Any) -> bool:
    """The entry only points at an item that the server has stored."""
    if type(entry) is not dict:
        return False
    kind = entry.get("type")
    return kind == "item_reference" or (kind is None and "id" in entry and "role" not in entry)


def read_entry(entry: Any, where: str) -> Item:
    kind = optional(expect(entry, dict, where), "type", str, where) or "message"
    if kind == "message":
        role = ROLES.get(read_role(entry, where), Role.USER)
        text, attachments = read_content(entry.get("content"), f"{where}.content")
        return Item(role, text, attachments=attachments)
    if kind == "reasoning":
        parts = objects(entry, "content") or objects(entry, "summary")
        reasoning = "\n".join(dig(part, str, "text") or "" for part in parts)
        return Item(Role.ASSISTANT, reasoning=reasoning, editable=False)
    call_id = optional(entry, "call_id", str, where) or ""
    if kind in _TEXT_RESULTS:
        text, attachments = read_content(entry.get("output"), f"{where}.output")
        return Item(Role.TOOL, text, answers=call_id or dig(entry, str, "id") or "", attachments=attachments)
    if kind in ("function_call", "custom_tool_call"):
        key = "arguments" if kind == "function_call" else "input"
        arguments = read_arguments(entry.get(key), f"{where}.{key}")
        call = Call(call_id, optional(entry, "name", str, where) or "", arguments)
        return Item(Role.ASSISTANT, calls=(call,), editable=kind == "function_call")
    return _read_by_shape(entry, kind, call_id, where)


def edit_entry(entry: Json, old: Item, new: Item) -> Json:
    if old.calls:
        return entry | {"arguments": write_arguments(entry.get("arguments"), new.calls[0].arguments)}
    key = "output" if entry.get("type") in _TEXT_RESULTS else "content"
    text_type = "output_text" if old.role is Role.ASSISTANT else "input_text"
    content = without_attachments(entry.get(key), old.attachments - new.attachments)
    return entry | {key: write_content(content, old.text, new.text, text_type)}


def _read_by_shape(entry: Json, kind: str, call_id: str, where: str) -> Item:
    pictures = int(kind in _PICTURES)
    said = {key: value for key, value in entry.items() if key not in _VARYING and value is not None}
    text = "" if pictures else json_text(said, where, sort_keys=True)
    if kind.endswith("_output") or _ROLES_BY_TYPE.get(kind) is Role.TOOL:
        answers = call_id or dig(entry, str, "approval_request_id") or ""
        return Item(Role.TOOL, text, answers=answers, attachments=pictures, editable=False)
    if call_id or kind == "mcp_approval_request":
        call = Call(call_id or dig(entry, str, "id") or "", kind.removesuffix("_call"), text)
        return Item(Role.ASSISTANT, calls=(call,), editable=False)
    role = ROLES.get(dig(entry, str, "role") or "") or _ROLES_BY_TYPE.get(kind, Role.ASSISTANT)
    return Item(role, text, attachments=pictures, editable=False)
