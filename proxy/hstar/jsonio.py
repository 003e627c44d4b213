"""JSON as it crosses the wire."""

import json
from typing import Any

import orjson

Json = dict[str, Any]


def loads(data: bytes | str) -> Any:
    """Parse JSON, raising ValueError. Half an emoji, left when a client cuts text, becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    try:
        text = json.dumps(json.loads(data), ensure_ascii=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return orjson.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def loads_leniently(data: bytes) -> Any:
    """Parse what a server wrote, which may hold -Infinity, a raw control character or half a character."""
    try:
        return loads(data)
    except ValueError:
        text = data.decode("utf-8-sig", "replace")
    try:
        return loads(json.dumps(json.loads(text, strict=False, parse_constant=lambda _: None)))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def may_hold_half_emoji(data: bytes) -> bool:
    return b"\\ud" in data or b"\\uD" in data
