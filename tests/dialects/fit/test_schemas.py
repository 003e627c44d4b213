"""Loosening a tool's schema, and knowing a refusal that calls for it."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from hstar.dialects.fit.schemas import blames_schema, loosened
from tests.support.schemas import FORMS, POINT, TAKEN, TEXT, WHOLE, list_of, ref, taking

LOWER = TEXT | {"pattern": "[a-z]"}


@pytest.mark.parametrize("name", FORMS)
def test_a_refused_form_is_loosened_once_and_the_original_left_alone(name):
    _, schema, expected = FORMS[name]
    before = json.dumps(schema)
    result = loosened(schema)
    assert json.dumps(result) == json.dumps(expected)
    assert loosened(result) is result
    assert json.dumps(schema) == before


@pytest.mark.parametrize("name", TAKEN)
def test_a_form_that_servers_take_is_the_same_object(name):
    assert loosened(TAKEN[name]) is TAKEN[name]


def test_the_description_keeps_its_place_and_gains_what_was_lost():
    slug = {
        "description": "A slug.",
        "pattern": "[a-z]+",
        "type": "string",
        "minLength": 1,
        "maxLength": 9999,
    }
    assert list(loosened(taking(slug))["properties"]["it"].items()) == [
        ("description", "A slug. (pattern: [a-z]+; maxLength: 9999)"),
        ("type", "string"),
        ("minLength", 1),
    ]


@pytest.mark.parametrize(
    "pattern", ["^(?!a).*$", "^a+?$", "^a$|^b$", r"^a\$", "^(a$", "^a)$", "^a{3,1}$", "^(a*)*$", "^[]$", "^"]
)
def test_a_pattern_that_is_not_known_to_work_goes(pattern):
    assert "pattern" not in loosened(TEXT | {"pattern": pattern})


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ({"oneOf": [LOWER, TEXT | {"pattern": "[0-9]"}]}, "a"),
        ({"oneOf": [ref("Lower"), {"const": "1"}]}, "1"),
        ({"not": ref("Lower")}, "1"),
        ({"if": ref("Lower"), "then": {"const": "a"}}, "1"),
        ({"contains": ref("Lower"), "maxContains": 1}, ["a", "1"]),
        ({"patternProperties": {"x": ref("Lower")}, "additionalProperties": False}, {"x": "a"}),
        ({"$ref": "#", "unevaluatedProperties": False}, {"it": {"it": 1}}),
    ],
)
def test_a_looser_part_does_not_make_a_stricter_whole(argument, value):
    schema = {"properties": {"it": argument}, "$defs": {"Lower": LOWER}}
    assert Draft202012Validator(schema).is_valid({"it": value})
    assert Draft202012Validator(loosened(schema)).is_valid({"it": value})


def test_a_reference_to_a_part_that_moved_goes_too():
    schema = {"properties": {"a": {"oneOf": [LOWER, WHOLE]}, "b": {"$ref": "#/properties/a/oneOf/1"}}}
    assert "$ref" not in loosened(schema)["properties"]["b"]


def test_deep_nesting_is_cut_short():
    schema = TEXT
    for _ in range(5000):
        schema = list_of(schema)
    assert json.dumps(loosened(schema)).count("array") == 41


def test_a_long_ring_of_references_is_broken():
    ring = {f"n{n}": ref(f"n{(n + 1) % 3000}") for n in range(3000)}
    assert not any("$ref" in part for part in loosened(taking(ref("n0"), **ring))["$defs"].values())


VALUES = [
    None,
    True,
    0,
    7,
    1.5,
    "",
    "a",
    "1",
    "a1",
    [],
    ["a"],
    ["a", "1"],
    [1, None],
    {},
    {"x": 1},
    {"x": "a"},
]
LEAVES = [True, False, {}, TEXT, WHOLE, POINT, LOWER, {"pattern": r"^\d$"}, {"minLength": 5000}]
LEAVES += [{"type": "array"}, {"type": ["string", "null"]}, TEXT | {"enum": ["a", None]}, {"enum": []}]


def random_schema(rng, depth, leaves):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)

    def part():
        return random_schema(rng, depth - 1, leaves)

    single = ["not", "if", "then", "else", "items", "contains", "additionalProperties"]
    makers = dict.fromkeys([*single, "unevaluatedProperties", "unevaluatedItems"], part)
    makers |= dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], lambda: [part(), part()])
    makers |= dict.fromkeys(["properties", "patternProperties"], lambda: {"x": part()})
    makers |= {"maxContains": lambda: 1, "type": lambda: rng.choice(["array", "object", "string"])}
    return {key: makers[key]() for key in rng.sample(list(makers), rng.randint(1, 3))}


def test_whatever_the_original_accepts_the_loosened_schema_accepts():
    rng = random.Random(0)
    for _ in range(500):
        argument = random_schema(rng, 3, [*LEAVES, *[ref("A"), ref("a%20b")] * 3])
        schema = taking(argument, **{name: random_schema(rng, 1, LEAVES) for name in ("A", "a b")})
        strict, loose = Draft202012Validator(schema), Draft202012Validator(loosened(schema))
        for value in VALUES:
            assert loose.is_valid({"it": value}) or not strict.is_valid({"it": value}), (schema, value)


def random_json(rng, depth):
    keys = "type properties items prefixItems anyOf oneOf allOf $ref $defs enum pattern maxLength minLength"
    keys += " minimum required description additionalProperties patternProperties not"
    kind = rng.random()
    if depth == 0 or kind < 0.3:
        return rng.choice([*VALUES, "array", "string", "#", "#/items", "#/anyOf/0", "#/$defs/type"])
    if kind < 0.5:
        return [random_json(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    return {key: random_json(rng, depth - 1) for key in rng.sample(keys.split(), rng.randint(1, 4))}


def test_any_json_settles():
    rng = random.Random(0)
    for _ in range(3000):
        result = loosened(random_json(rng, 4))
        assert loosened(result) is result


GENERATING = "Unable to generate parser for this template. Automatic parser generation failed: "


@pytest.mark.parametrize(
    ("message", "blamed"),
    [
        (GENERATING + "JSON schema conversion failed:\nPattern must start with '^' and end with '$'", True),
        ("At least one of min_value or max_value must be set", True),
        ("[json.exception.type_error.302] type must be number, but is null", True),
        ("Failed to initialize samplers: failed to parse grammar", True),
        ("\n------------\nWhile executing If at line 12, column 13 in source:", True),
        ("NotImplemented: map: filter-mapping not implemented", True),
        ("json: cannot unmarshal bool into Go struct field ToolFunction.tools.function.parameters", True),
        ("json: cannot unmarshal bool into Go struct field ToolFunctionParameters.properties", True),
        ("JSON is nested more than 128 levels deep", True),
        ("Value looks like object, but can't find closing '}' symbol", True),
        (GENERATING + "\n------------\nWhile executing CallExpression at line 85, column 32", False),
        ("json: cannot unmarshal number into Go struct field ChatRequest.model of type string", False),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", False),
    ],
)
def test_a_refusal_is_told_by_its_words(message, blamed):
    assert blames_schema(json.dumps({"error": {"message": message}}).encode()) is blamed
