"""JSON as it crosses the wire."""

import json
from typing import Any

import orjson

Json = dict[str, Any]


def loads(data: bytes | str) -> Any:
    """Parse JSON, raising ValueError. Half an emoji, left when a client cuts text, becomes U+FFFD."""
    return loads_mending(data)[0]


def loads_mending(data: bytes | str) -> tuple[Any, bool]:
    """The same, and whether there was half an emoji to mend."""
    try:
        return orjson.loads(data), False
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    try:
        text = json.dumps(json.loads(data), ensure_ascii=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return orjson.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")), True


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
