"""Reading JSON of unknown shape: strictly for a client's request, leniently for a server's reply."""

from typing import Any, TypeVar

import orjson

from hstar.jsonio import Json, loads
from hstar.possible import MOST_TOKENS, is_duration

T = TypeVar("T")

MAX_DEPTH = 200
"""Of what a server sends. orjson reads far deeper than it writes, and we wrap what we read."""

_NOUNS = {str: "a string", int: "an integer", bool: "true or false", list: "an array", dict: "an object"}


class BadShape(ValueError):
    def __init__(self, field: str, expected: str) -> None:
        super().__init__(f"`{field}` must be {expected}.")
        self.field = field


def expect(value: Any, kind: type[T], where: str) -> T:
    if type(value) is not kind:
        raise BadShape(where, _NOUNS[kind])
    return value


def optional(parent: Json, key: str, kind: type[T], where: str = "") -> T | None:
    """A field that may be absent or null. `where` names its parent."""
    value = parent.get(key)
    if value is None or type(value) is kind:
        return value
    raise BadShape(f"{where}.{key}" if where else key, _NOUNS[kind])


def positive(parent: Json, key: str, where: str = "") -> int | None:
    """A count. Servers take 4096.0 for 4096, and zero or less for no limit."""
    value = parent.get(key)
    number = int(value) if type(value) is float and value.is_integer() else optional(parent, key, int, where)
    return number if number and number > 0 else None


def json_text(value: Any, where: str, sort_keys: bool = False) -> str:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None).decode()
    except orjson.JSONEncodeError:
        raise BadShape(where, "nested less deeply") from None


def parse_object(data: bytes | str) -> Json | None:
    """The object that the data spells, unless it spells none or one too deep to be written again."""
    try:
        value = loads(data)
    except ValueError:
        return None
    # Each level takes two brackets, which spares nearly every stream event the walk.
    shallow = len(data) <= 2 * MAX_DEPTH or not _deeper_than(value, MAX_DEPTH)
    return value if type(value) is dict and shallow else None


def dig(value: Any, kind: type[T], *path: str | int) -> T | None:
    """The value at a path, if it is there and of this kind."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value if type(value) is kind else None


def objects(value: Any, *path: str | int) -> list[Json]:
    """The objects in the array at a path."""
    return [entry for entry in dig(value, list, *path) or () if type(entry) is dict]


def string(value: Any, *path: str | int) -> str:
    """The string at a path, or an empty one."""
    return dig(value, str, *path) or ""


def count(value: Any, *path: str) -> int | None:
    number = dig(value, int, *path)
    return number if number is not None and 0 <= number <= MOST_TOKENS else None


def limit(value: Any, *path: str) -> int | None:
    """A count for which servers write 0 to mean that it is not set."""
    return count(value, *path) or None


def seconds(value: Any, *path: str, per_second: float) -> float | None:
    number = dig(value, float, *path) or dig(value, int, *path)
    return number / per_second if number and is_duration(number / per_second) else None


def error_message(event: Json) -> str:
    paths = (("error", "message"), ("error",), ("response", "error", "message"), ("message",))
    return next(filter(None, (dig(event, str, *path) for path in paths)), "the server gave no reason")


def only(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if key in fields}


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def _deeper_than(value: Any, levels: int) -> bool:
    if type(value) is not dict and type(value) is not list:
        return False
    inner = value.values() if type(value) is dict else value
    return not levels or any(_deeper_than(entry, levels - 1) for entry in inner)
