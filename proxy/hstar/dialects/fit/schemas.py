"""Tool schemas without the forms that get a whole request refused.

llama.cpp compiles each schema to a grammar, a chat template walks it, and Ollama reads it into structs.
Each takes only a part of JSON Schema. What they cannot take is dropped, and named in the description
so that the model can still obey it. The result accepts every value that the original does.

That promise needs care, because a looser part does not always make a looser whole: under `not`, `if` or
`oneOf` it can make a stricter one. So once anything has to change, those give way too wherever they
hold a change, or a `$ref` that may lead to one. A change can also move what a `$ref` points at, so the
passes repeat until one finds nothing to do.
"""

import re
from collections.abc import Iterator
from typing import Any

from hstar.dialects.fit.schema_limits import (
    LISTS,
    MAPS,
    MAX_DEPTH,
    References,
    holds_ref,
    is_taken,
    known_type,
)
from hstar.jsonio import Json

_DATA = {"enum", "const", "default", "examples", "example"}
_COUNTING = {"maxContains", "unevaluatedProperties", "unevaluatedItems"}
_WORTH_SAYING = re.compile(r"pattern|type|\$ref|(min|max)(Length|Items)")
# Some builds of llama.cpp read an empty schema as "any object".
_ANYTHING = "Any value."

_COMPLAINT = re.compile(
    rb"JSON (schema|is nested)|failed to parse grammar|min_value or max_value|json\.exception\.type_error"
    # A template's own objections, such as to the order of messages, come from a call to raise_exception.
    rb"|While executing (?!CallExpression)|NotImplemented: "
    rb"|unmarshal .*Tool(Function|Property)|Value looks like object"
)


def blames_schema(complaint: bytes) -> bool:
    """Whether the start of an error body may be about a tool's schema. Only a retry can prove it."""
    return bool(_COMPLAINT.search(complaint))


def loosened(schema: Json) -> Json:
    """The schema in a form that servers take, or the same object if it is in one already."""
    if type(schema) is not dict:
        return {}
    if _Pass(schema, wary=False).schema(schema, 0) is schema:
        return schema
    while (looser := _Pass(schema, wary=True).schema(schema, 0)) is not schema:
        schema = looser
    return schema


class _Pass:
    """One walk over a schema. Whatever needs no change is returned as the same object."""

    def __init__(self, root: Json, wary: bool) -> None:
        self._references = References(root)
        self._wary = wary

    def schema(self, node: Any, depth: int) -> Json:
        if type(node) is not dict:
            name = known_type(node) if type(node) is str else None
            return {"type": name} if name else {"description": "Leave out." if node is False else _ANYTHING}
        if depth > MAX_DEPTH:
            return node if node == {"description": _ANYTHING} else {"description": _ANYTHING}
        new = {name: value for key in node for name, value in self._keyword(node, key, depth)}
        if "$ref" in node and "$ref" not in new and (name := self._references.type_at(node["$ref"])):
            new.setdefault("type", name)
        # gpt-oss's template would find the dictionary's method instead.
        if new.get("type") == "array" and "items" not in new:
            new["items"] = {"description": _ANYTHING}
        if _same(new, node):
            return node
        if lost := [f"{key}: {node[key]}" for key in node if key not in new and _worth_saying(node, key)]:
            new["description"] = f"{new.get('description', '')} ({'; '.join(lost)})".lstrip()
        return new or {"description": _ANYTHING}

    def _keyword(self, node: Json, key: str, depth: int) -> Iterator[tuple[str, Any]]:
        """What takes a keyword's place: one entry, or none."""
        if not is_taken(key, node) or (self._wary and key in _COUNTING):
            return
        value = self._value(node, key, depth)
        if value is None and key not in _DATA and (node[key] is not None or key == "type"):
            return
        inexact = self._wary and key == "oneOf" and (value is not node[key] or holds_ref(value))
        if not inexact and not (key == "allOf" and self._references.merges_itself(node)):
            yield key, value
        elif "anyOf" not in node and (key == "oneOf" or "oneOf" not in node):
            yield "anyOf", value

    def _value(self, node: Json, key: str, depth: int) -> Any:
        """A keyword's value with its subschemas loosened, or None if it has to go."""
        value = node[key]
        if key in MAPS:
            # llama.cpp takes a property of this name for a reference.
            new = {name: self.schema(part, depth + 1) for name, part in value.items() if name != "$ref"}
            return value if _same(new, value) else new
        if key in LISTS or (key == "items" and type(value) is list):
            parts = [self.schema(part, depth + 1) for part in value]
            return value if all(a is b for a, b in zip(parts, value, strict=True)) else parts
        match key:
            case "items":
                item = self.schema(value, depth + 1)
                # Gemma's template cannot print a list of types here.
                return {"anyOf": [item]} if type(item.get("type")) is list else item
            case "additionalProperties":
                if self._must_go(node.get("patternProperties")):  # Those would count as additional.
                    return None
                return value if type(value) is bool else self.schema(value, depth + 1)
            case "type" if type(value) is list:
                names = [known_type(name) for name in value]
                # Ollama takes a list anywhere but at the root.
                return None if depth == 0 or not names or None in names else _either(value, names)
            case "type":
                return _either(value, known_type(value)) if value else None
            case "enum" if node.get("type") == "string":
                # gpt-oss's template cannot print the others, and the type rules them out anyway.
                return _either(value, [choice for choice in value if type(choice) is str]) or None
            case "$ref":
                return value if self._references.is_taken(node) else None
        return None if key not in _DATA and self._must_go(value) else value

    def _must_go(self, value: Any) -> bool:
        """For a keyword that the grammar ignores, such as `not`. llama.cpp still looks up its references."""
        if type(value) not in (dict, list):
            return False
        return holds_ref(value) if self._wary else self._references.any_broken(value)


def _worth_saying(node: Json, key: str) -> bool:
    return bool(_WORTH_SAYING.fullmatch(key) and node[key]) and type(node[key]) in (str, int, float)


def _same(new: Json, old: Json) -> bool:
    return new.keys() == old.keys() and all(value is old[key] for key, value in new.items())


def _either(old: Any, new: Any) -> Any:
    return old if old == new else new
