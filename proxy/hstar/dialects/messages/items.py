"""Anthropic messages to items and back.

An assistant message is one item. Any other message is one item for each `tool_result` block, then one
for the rest of its blocks, if there are any. No item depends on `cache_control`, which moves every turn.
"""

import re
from collections.abc import Sequence
from typing import Any

from hstar.dialects.calls import read_arguments, write_arguments
from hstar.dialects.chat.family import read_role
from hstar.dialects.content import read_content, without_attachments, write_content
from hstar.dialects.shapes import dig, objects, optional
from hstar.jsonio import Json
from hstar.messages.items import Call, Item, Role

_THINKING = ("thinking", "redacted_thinking")
_SIGNS_NOTHING = re.compile(r"|[0-9a-f]{32}|[0-9a-f-]{36}")
"""llama.cpp's signature is empty, and vLLM's is a random UUID."""


def read_message(message: Any, where: str) -> tuple[Item, ...]:
    role, content, where = read_role(message, where), message.get("content"), f"{where}.content"
    text, others = read_content(content, where)
    blocks = objects(content)
    if role == "assistant":
        return (_read_turn(text, others, blocks, where),)
    results = tuple(_read_result(block, at) for block, at in _located(blocks, "tool_result", where))
    if results and len(results) == len(blocks):
        return results
    speaker = Role.SYSTEM if role in ("system", "developer") else Role.USER
    return (*results, Item(speaker, text, attachments=others - len(results)))


def edit_message(message: Json, before: Sequence[Item], after: Sequence[Item | None]) -> Json:
    content, old, new = message.get("content"), before[-1], after[-1]
    if before[0].role is Role.TOOL:
        content = _edit_results(objects(content), before, after)
    if old.role is not Role.TOOL and new is not None:
        if new.calls != old.calls:
            content = with_inputs(objects(content), old.calls, new.calls)
        if new.text != old.text:
            content = without_attachments(content, old.attachments - new.attachments, spared=("tool_result",))
            content = write_content(content, old.text, new.text)
        if new.reasoning != old.reasoning:
            # Servers refuse a message with no blocks.
            content = [block for block in objects(content) if block.get("type") != "thinking"] or content
    return message | {"content": content}


def with_inputs(blocks: list[Json], before: Sequence[Call], after: Sequence[Call]) -> list[Json]:
    edited = list(blocks)
    positions = [index for index, block in enumerate(blocks) if block.get("type") == "tool_use"]
    for index, old, new in zip(positions, before, after, strict=True):
        if new != old:
            current = blocks[index].get("input")
            rewritten = write_arguments(current if isinstance(current, dict) else {}, new.arguments)
            edited[index] = blocks[index] | {"input": rewritten}
    return edited


def _located(blocks: list[Json], kind: str, where: str) -> list[tuple[Json, str]]:
    return [(block, f"{where}[{index}]") for index, block in enumerate(blocks) if block.get("type") == kind]


def _read_turn(text: str, others: int, blocks: list[Json], where: str) -> Item:
    thoughts = [block for block in blocks if block.get("type") in _THINKING]
    calls = tuple(_read_call(block, at) for block, at in _located(blocks, "tool_use", where))
    # A signature covers the thinking, and vouches for the turn that it led to.
    signed = any(map(_is_signed, thoughts))
    attachments = others - len(thoughts) - len(calls)
    return Item(
        Role.ASSISTANT,
        text,
        reasoning="\n".join(filter(None, (dig(block, str, "thinking") for block in thoughts))),
        calls=calls,
        attachments=attachments,
        editable=not signed and not attachments,
    )


def _is_signed(thought: Json) -> bool:
    signature = dig(thought, str, "signature") or ""
    return thought["type"] == "redacted_thinking" or not _SIGNS_NOTHING.fullmatch(signature)


def _read_call(block: Json, where: str) -> Call:
    return Call(
        optional(block, "id", str, where) or "",
        optional(block, "name", str, where) or "",
        read_arguments(block.get("input"), f"{where}.input"),
    )


def _read_result(block: Json, where: str) -> Item:
    text, attachments = read_content(block.get("content"), f"{where}.content")
    answers = optional(block, "tool_use_id", str, where) or ""
    return Item(Role.TOOL, text, answers=answers, attachments=attachments)


def _edit_results(blocks: list[Json], before: Sequence[Item], after: Sequence[Item | None]) -> list[Json]:
    """The blocks with results edited or dropped, and without the others if their item was dropped."""
    results = iter(zip(before, after, strict=True))
    edited = []
    for block in blocks:
        if block.get("type") != "tool_result":
            edited += [block] if after[-1] else []
            continue
        old, new = next(results)
        if new and new.text != old.text:
            content = without_attachments(block.get("content"), old.attachments - new.attachments)
            edited.append(block | {"content": write_content(content, old.text, new.text)})
        elif new:
            edited.append(block)
    return edited
