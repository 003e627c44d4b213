"""Message content, which is a string, null, or a list of text and other parts."""

from itertools import islice
from typing import Any

from hstar.dialects.shapes import BadShape, dig, expect, objects
from hstar.jsonio import Json

_TEXT_TYPES = ("text", "input_text", "output_text")

_MARKER_KEY = "cache_control"
"""For upstreams that cache a prompt only up to a marker."""


def is_text(part: Any) -> bool:
    return type(part) is dict and part.get("type", "text") in _TEXT_TYPES and "text" in part


def read_content(content: Any, where: str) -> tuple[str, int]:
    """The text, and the number of parts that are not text."""
    if type(content) is str:
        return content, 0
    if content is None:
        return "", 0
    if type(content) is not list:
        raise BadShape(where, "a string, an array of parts or null")
    texts = [
        expect(part["text"], str, f"{where}[{index}].text")
        for index, part in enumerate(content)
        if is_text(expect(part, dict, f"{where}[{index}]"))
    ]
    return "\n".join(texts), len(content) - len(texts)


def write_content(content: Any, before: str, after: str, text_type: str = "text") -> Any:
    """The content with new text. Other parts stay, and text that is only added to keeps its parts."""
    if type(content) is not list:
        return after
    positions = [index for index, part in enumerate(content) if is_text(part)]
    if not positions:
        return [*content, {"type": text_type, "text": after}]
    last = positions[-1]
    if after.startswith(before):
        extended = content[last] | {"text": content[last]["text"] + after[len(before) :]}
        return [*content[:last], extended, *content[last + 1 :]]
    if before and after.endswith(before):
        first = positions[0]
        preceded = content[first] | {"text": after.removesuffix(before) + content[first]["text"]}
        return [*content[:first], preceded, *content[first + 1 :]]
    others = [part for part in content[:last] if not is_text(part)]
    # Some servers refuse an empty text part.
    rewritten = [content[last] | {"text": after}] if after or len(positions) == len(content) else []
    return [*others, *rewritten, *content[last + 1 :]]


def joined_content(first: Any, second: Any) -> Any:
    """The text of both as one, so that it reads the same whether it came as a string or in parts."""
    before, added = read_content(first, "content")[0], read_content(second, "content")[0]
    others = [part for part in objects(second) if not is_text(part)]
    if others and type(first) is not list:
        like = next((part for part in second if is_text(part)), {"type": _text_type_beside(others[0])})
        first = [like | {"text": before}]
    joined = write_content(first, before, "\n\n".join(filter(None, (before, added))))
    return [*joined, *others] if others else joined


def _text_type_beside(part: Json) -> str:
    return (
        "input_text" if str(part.get("type")).startswith("input_") and "input_audio" not in part else "text"
    )


def without_attachments(content: Any, count: int, spared: tuple[str, ...] = ()) -> Any:
    """The content without the first `count` parts that are neither text nor of a `spared` type."""
    if not count or type(content) is not list:
        return content
    others = (at for at, part in enumerate(content) if not is_text(part) and part.get("type") not in spared)
    removed = set(islice(others, count))
    return [part for at, part in enumerate(content) if at not in removed]


def reply_text(parts: list[Json]) -> str:
    return "".join(dig(part, str, "text") or "" for part in parts if is_text(part))


def with_reply_text(parts: list[Json], text: str, blank: Json) -> list[Json]:
    """A reply's parts with this text, in a part like `blank` where the first text was."""
    if text == reply_text(parts):
        return parts
    first = next((index for index, part in enumerate(parts) if is_text(part)), len(parts))
    return [*parts[:first], blank | {"text": text}, *(part for part in parts[first:] if not is_text(part))]


def has_markers(body: Json) -> bool:
    messages = objects(body, "messages")
    parts = [part for message in messages for part in objects(message, "content")]
    nested = [inner for part in parts for inner in objects(part, "content")]
    holders = (body, *objects(body, "system"), *objects(body, "tools"), *messages, *parts, *nested)
    return any(holder.get(_MARKER_KEY) for holder in holders)


def with_marker(holder: Json, key: str, marker: Json) -> Json:
    """The holder with a marker on the last of its blocks under `key`, if it has any. Text is one block."""
    blocks: Any = holder.get(key)
    if blocks and type(blocks) is str:
        blocks = [{"type": "text", "text": blocks}]
    if not blocks or type(blocks) is not list or type(blocks[-1]) is not dict:
        return holder
    return holder | {key: [*blocks[:-1], blocks[-1] | {_MARKER_KEY: marker}]}
