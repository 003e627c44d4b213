"""Tool schemas that some server refuses, what becomes of each, and some that every server takes."""

from typing import NamedTuple

TEXT = {"type": "string"}
NULL = {"type": "null"}
WHOLE = {"type": "integer"}
ANYTHING = {"description": "Any value."}
POINT = {"type": "object", "properties": {"x": WHOLE}}

# How llama-server b9222 takes a form under the ChatML template.
REFUSED = "refused"
NO_GRAMMAR = "answered without a grammar"
FATAL = "hangs or crashes"
ELSEWHERE = "taken, but refused by another template, another build or Ollama"


class Form(NamedTuple):
    fate: str
    schema: dict
    loosened: dict


def taking(argument, **defs):
    schema = {"type": "object", "properties": {"it": argument}, "required": ["it"]}
    return schema | {"$defs": defs} if defs else schema


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def list_of(item, **more):
    return {"type": "array", "items": item, **more}


def form(fate, before, after, **defs):
    return Form(fate, taking(before, **defs), taking(after, **defs))


def noted(fate, rest, key, value, **defs):
    """A keyword that moves into the description."""
    return form(fate, rest | {key: value}, rest | {"description": f"({key}: {value})"}, **defs)


def followed(fate, pointer, **defs):
    """A reference that gives way to the type of its target."""
    return form(fate, {"$ref": pointer}, {"type": "object", "description": f"($ref: {pointer})"}, **defs)


def redefined(fate, before, after):
    return Form(fate, taking(ref("Node"), Node=before), taking(ref("Node"), Node=after))


FORMS = {
    "unanchored pattern": noted(REFUSED, TEXT, "pattern", "[a-z]+"),
    "half-anchored pattern": noted(REFUSED, TEXT, "pattern", "^https://"),
    "unicode class": noted(REFUSED, TEXT, "pattern", r"^\p{L}+$"),
    "shorthand class": noted(NO_GRAMMAR, TEXT, "pattern", r"^\d+$"),
    "escaped slash": noted(NO_GRAMMAR, TEXT, "pattern", r"^a\/b$"),
    "escape in a class": noted(NO_GRAMMAR, TEXT, "pattern", r"^[a-z\.]+$"),
    "long repeat": noted(NO_GRAMMAR, TEXT, "pattern", "^[a-z]{1,5000}$"),
    "repeated accent": noted(NO_GRAMMAR, TEXT, "pattern", "^é+$"),
    "repeated code": noted(NO_GRAMMAR, TEXT, "pattern", r"^\x41+$"),
    "repeat of nothing": noted(NO_GRAMMAR, TEXT, "pattern", "^(a|)+$"),
    "posix class": noted(FATAL, TEXT, "pattern", "^[[:alpha:]]+$"),
    "stray brace": noted(FATAL, TEXT, "pattern", "^a}$"),
    "glob": noted(FATAL, TEXT, "pattern", "^*$"),
    "long text": noted(NO_GRAMMAR, TEXT, "maxLength", 2000),
    "long list": noted(NO_GRAMMAR, list_of(TEXT), "maxItems", 1999),
    "length in quotes": noted(REFUSED, TEXT, "minLength", "5"),
    "lengths reversed": noted(FATAL, TEXT | {"minLength": 5}, "maxLength", 2),
    "null keywords": form(REFUSED, TEXT | dict.fromkeys(["pattern", "format", "maxLength", "anyOf"]), TEXT),
    "int64 bounds": form(REFUSED, WHOLE | {"minimum": -(2**63), "maximum": 2**63 - 1}, WHOLE),
    "boolean bound": form(REFUSED, WHOLE | {"exclusiveMaximum": False}, WHOLE),
    "true": form(REFUSED, True, ANYTHING),
    "false": form(REFUSED, False, {"description": "Leave out."}),
    "items true": form(REFUSED, list_of(True), list_of(ANYTHING)),
    "type for a schema": form(REFUSED, list_of("string"), list_of(TEXT)),
    "python type": form(REFUSED, {"type": "int"}, WHOLE),
    "type in capitals": form(REFUSED, {"type": "STRING"}, TEXT),
    "unknown type": noted(REFUSED, {}, "type", "file"),
    "no types": form(NO_GRAMMAR, {"type": []}, ANYTHING),
    "no branches": form(NO_GRAMMAR, {"anyOf": []}, ANYTHING),
    "no choices": form(ELSEWHERE, TEXT | {"enum": []}, TEXT),
    "null among choices": form(ELSEWHERE, TEXT | {"enum": ["a", None]}, TEXT | {"enum": ["a"]}),
    "list without items": form(ELSEWHERE, {"type": "array"}, list_of(ANYTHING)),
    "tuple": form(
        ELSEWHERE,
        {"type": "array", "prefixItems": [TEXT, WHOLE]},
        {"type": "array", "prefixItems": [TEXT, WHOLE], "items": ANYTHING},
    ),
    "items of two types": form(
        ELSEWHERE, list_of({"type": ["string", "null"]}), list_of({"anyOf": [{"type": ["string", "null"]}]})
    ),
    "required as a flag": form(ELSEWHERE, POINT | {"required": True}, POINT),
    "properties as a list": form(ELSEWHERE, {"type": "object", "properties": []}, {"type": "object"}),
    "root of two types": Form(
        ELSEWHERE, POINT | {"type": ["object", "null"]}, {"properties": POINT["properties"]}
    ),
    "missing reference": noted(REFUSED, {}, "$ref", "#/components/schemas/Pet"),
    "relative reference": noted(REFUSED, {}, "$ref", "pet.json"),
    "root reference": followed(REFUSED, "#"),
    "escaped reference": followed(REFUSED, "#/$defs/a~1b%20c", **{"a/b c": POINT}),
    "left recursion": redefined(
        NO_GRAMMAR, {"anyOf": [ref("Node"), TEXT]}, {"anyOf": [{"description": "($ref: #/$defs/Node)"}, TEXT]}
    ),
    "recursion through allOf": redefined(
        FATAL, taking({"allOf": [ref("Node")]}), taking({"anyOf": [ref("Node")]})
    ),
    "property named $ref": form(
        REFUSED,
        {"type": "object", "properties": {"$ref": TEXT, "x": WHOLE}, "additionalProperties": False},
        POINT,
    ),
    "bracket in an open object": form(
        NO_GRAMMAR,
        {"properties": {"ids[]": TEXT}, "additionalProperties": True},
        {"properties": {"ids[]": TEXT}},
    ),
}

TAKEN = {
    "nothing": {},
    "plain pattern": taking(TEXT | {"pattern": r"^(?:[a-z0-9_-]{1,63}\.)+(com|é)?$"}),
    "longest text": taking(TEXT | {"minLength": 1, "maxLength": 1990}),
    "longest list": taking(list_of(TEXT, maxItems=1990)),
    "safe integers": taking(WHOLE | {"minimum": 1 - 2**53, "maximum": 2**53 - 1}),
    "optional": taking({"anyOf": [TEXT, NULL], "default": None}),
    "two types": taking({"type": ["string", "null"]}),
    "only a description": taking({"description": "A value."}),
    "negation": taking({"not": {"pattern": "[a-z]"}}),
    "union": taking({"oneOf": [ref("Point"), TEXT]}, Point=POINT),
    "tree": taking(ref("Node"), Node=taking(list_of(ref("Node")))),
    "inheritance": taking(ref("Node"), Point=POINT, Node={"allOf": [ref("Point"), taking(ref("Node"))]}),
    "keywords as names": {"type": "object", "properties": dict.fromkeys(["pattern", "type", "enum"], TEXT)},
    "keywords as data": taking(POINT | {"default": {"pattern": "[a-z]"}, "examples": [{"type": "file"}]}),
}
