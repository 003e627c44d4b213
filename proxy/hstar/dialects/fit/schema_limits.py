"""Which keywords of a JSON Schema a server can take. Measured on llama.cpp, its templates and Ollama."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any
from urllib.parse import unquote

from hstar.jsonio import Json

BRANCHES = ("anyOf", "oneOf", "allOf")
LISTS = (*BRANCHES, "prefixItems")
MAPS = ("properties", "$defs", "definitions")

MAX_DEPTH = 40
# llama.cpp spells a repetition out as one rule for each time, and gives up at about 2,000.
MAX_REPEATS = 1990
# It reads a bound into 64 bits, and takes the extremes to mean that there is none.
MAX_BOUND = 10**18
MAX_PATTERN = 1000
MAX_STEPS = 20_000

_TYPES = {name: name for name in ("string", "number", "integer", "boolean", "object", "array", "null")}
_TYPES |= {"str": "string", "float": "number", "int": "integer", "bool": "boolean"}
_TYPES |= {"dict": "object", "list": "array", "none": "null"}
_COUNTS = {"minLength": None, "maxLength": "minLength", "minItems": None, "maxItems": "minItems"}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_AWKWARD_NAME = re.compile(r"[]\\^]|^.{120}")

# llama.cpp undoes no escapes in a pointer. Under other keywords, a target would not have been loosened.
_POINTER = re.compile(
    r"#(/(properties|\$defs|definitions)/[^/~%]*|/(anyOf|oneOf|allOf|prefixItems|items)/[0-9]+"
    r"|/items|/additionalProperties)+"
)

_CODE = r"\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
_TOKEN = re.compile(
    rf"""
      (?P<open>\((?:\?:)?) | (?P<bar>\|)
    | [^\x00-\x7f] | {_CODE}  # Never repeated, because only the last byte would be.
    | (?: (?P<close>\))
        | \[\^?+ (?:[^]\\\x00-\x1f] | \\[][\\nrt] | {_CODE})+ \]
        | \\[][\\nrt$^.(){{}}|*+?]
        | [^][$^(){{}}|*+?\\\x00-\x1f] )
      (?P<repeat> [*+?] | \{{(?P<least>[0-9]{{1,4}})(?:,(?P<most>[0-9]{{1,4}})?)?\}} )?
    """,
    re.VERBOSE,
)


def known_type(name: Any) -> str | None:
    """JSON Schema's name for a type, which a handwritten schema may give in capitals or in Python's words."""
    return _TYPES.get(str(name).lower()) if name is None or type(name) is str else None


def is_taken(key: str, schema: Json) -> bool:
    """Whether a keyword can stay, whatever its subschemas hold."""
    value = schema[key]
    if key in _COUNTS:
        least = schema.get(_COUNTS[key] or "")
        # A maximum below the minimum makes the server allocate without end.
        return _is_count(value) and not (_is_count(least) and value < least)
    if key in _BOUNDS:
        return type(value) in (int, float) and (abs(value) < MAX_BOUND or schema.get("type") == "number")
    match key:
        case "pattern":
            return type(value) is str and _is_plain(value)
        case "description" | "format" | "$ref":
            return type(value) is str
        case "additionalProperties":
            # To allow other names, llama.cpp puts the letters of these in character classes, unescaped.
            names = schema["properties"] if type(schema.get("properties")) is dict else ()
            return "$ref" not in names and (value is False or not any(map(_AWKWARD_NAME.search, names)))
        case "required":
            return type(value) is list and all(type(name) is str for name in value)
        case "enum" | "anyOf" | "oneOf" | "allOf" | "prefixItems":
            return type(value) is list and bool(value)
    return key not in MAPS or type(value) is dict


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_REPEATS


def _is_plain(pattern: str) -> bool:
    """Whether a pattern is anchored and made only of literals, classes, groups and greedy repeats.

    This lists what is known to work, because a mistake can hang or crash the server.
    """
    if not (pattern.startswith("^") and pattern.endswith("$") and len(pattern) <= MAX_PATTERN):
        return False
    at, end, rules = 1, len(pattern) - 1, 0
    groups = [[True]]  # For each open group, whether each of its branches can match nothing.
    while at < end:
        if not (token := _TOKEN.match(pattern, at, end)):
            return False
        at = token.end()
        least = int(token["least"] or token["repeat"] not in ("*", "?"))
        most = int(token["most"] or max(least, 1))
        rules += most
        if token["open"]:
            groups.append([True])
        elif token["bar"]:
            groups[-1].append(True)
        else:
            hollow = bool(token["close"]) and any(groups.pop())
            # Repeating what can be empty may compile to left recursion.
            if not groups or most < max(least, 1) or (hollow and token["repeat"] not in (None, "?")):
                return False
            groups[-1][-1] &= hollow or least == 0
    return len(groups) == 1 and rules <= MAX_REPEATS


class References:
    """The `$ref`s of one schema. When the searches for cycles run out of steps, they assume the worst."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._steps = MAX_STEPS

    def is_taken(self, node: Json) -> bool:
        """Whether a node's reference leads to a subschema, and not straight back to the node."""
        pending, seen = [node], set()
        while pending:
            self._steps -= 1
            part = pending.pop()
            if id(part) not in seen:
                seen.add(id(part))
                following = self._targets([part]) + ([] if part is node else _under(part, *BRANCHES))
                if following and (self._steps < 0 or any(other is node for other in following)):
                    return False
                pending += following
        return bool(self._targets([node]))

    def merges_itself(self, node: Json) -> bool:
        """Whether an `allOf` comes to hold itself. llama.cpp expands it until the stack overflows."""
        pending, seen = self._merged(node), set()
        while pending:
            self._steps -= 1
            part = pending.pop()
            if part is node or self._steps < 0:
                return True
            if id(part) not in seen:
                seen.add(id(part))
                pending += _under(part, "properties", "additionalProperties", "items", *LISTS)
                pending += self._merged(part)
        return False

    def any_broken(self, value: Any) -> bool:
        return any(self._target(ref) is None for ref in _refs(value))

    def type_at(self, ref: Any) -> str | None:
        """The type that a reference was meant to give, even in a form that llama.cpp cannot follow."""
        if type(ref) is not str or ref.split("/")[0] != "#":
            return None
        steps = (step.replace("~1", "/").replace("~0", "~") for step in unquote(ref).split("/")[1:])
        part = reduce(_child, steps, self._root)
        return known_type(part.get("type") or "") if type(part) is dict else None

    def _merged(self, node: Json) -> list[Json]:
        members = _under(node, "allOf")
        return self._targets(members + [branch for part in members for branch in _under(part, "anyOf")])

    def _targets(self, nodes: list[Json]) -> list[Json]:
        return [target for node in nodes if (target := self._target(node.get("$ref"))) is not None]

    def _target(self, ref: Any) -> Json | None:
        if type(ref) is not str or not _POINTER.fullmatch(ref):
            return None
        part: Any = reduce(_child, ref.split("/")[1:], self._root)
        return {} if type(part) is bool else part if type(part) is dict else None


def holds_ref(value: Any) -> bool:
    return any(True for _ in _refs(value))


def _refs(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        part = pending.pop()
        if type(part) is dict:
            if "$ref" in part:
                yield part["$ref"]
            pending += part.values()
        elif type(part) is list:
            pending += part


def _child(part: Any, step: str) -> Any:
    if type(part) is list:
        return part[int(step)] if re.fullmatch("[0-9]{1,6}", step) and int(step) < len(part) else None
    return part.get(step) if type(part) is dict else None


def _under(node: Json, *keys: str) -> list[Json]:
    """The subschemas that a node holds under these keywords."""
    found: list[Any] = []
    for key in keys:
        value = node.get(key)
        if type(value) is dict and key in MAPS:
            found += value.values()
        else:
            found += value if type(value) is list else [value]
    return [part for part in found if type(part) is dict]
