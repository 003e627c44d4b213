import json
import socket

import pytest

from hstar.repair import validators
from hstar.repair.checks import Expectation, check
from hstar.repair.failure import Failure, Layer

ORDER = {
    "type": "object",
    "properties": {
        "state": {"enum": ["open", "paid"]},
        "code": {"type": "string", "pattern": r"^\p{Lu}{2}\d$"},
        "price": {"type": "number", "minimum": 0, "multipleOf": 0.01},
        "note": {"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]},
        "due": {"type": "string", "nullable": True},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}, "uniqueItems": True},
    },
    "patternProperties": {"^x-": {"type": "boolean"}},
    "additionalProperties": False,
    "$defs": {"line": {"type": "object", "required": ["sku"]}},
}
BACKTRACKS = "^(a+)+$"
NEARLY = "a" * 5000 + "!"


def failure(value, schema):
    return check(json.dumps(value), Expectation(schema))


def test_a_good_reply_passes():
    order = {"code": "ÅB1", "price": 19.99, "note": None, "due": None, "lines": [{"sku": 1}], "x-gift": True}
    assert failure(order, ORDER) is None


def test_a_syntax_error_says_where():
    found = check('{"é": 1,\n "b" 2}', Expectation(ORDER))
    assert found.layer is Layer.SYNTAX
    assert "at line 2, column 6" in found.message


@pytest.mark.parametrize(
    ("order", "layer", "message"),
    [
        ({"price": None}, "shape", "$.price: null is not of type 'number'"),
        ({"lines": [{"sku": 1}, {}]}, "shape", "$.lines[1]: 'sku' is a required property"),
        ({"size": 1}, "shape", "$: Additional properties are not allowed ('size' was unexpected)"),
        ({"x-gift": 1}, "shape", "$.x-gift: 1 is not of type 'boolean'"),
        ({"note": 1}, "shape", "$.note: 1 is not of type 'string'; or $.note: 1 is not of type 'null'"),
        ({"state": "lost", "lines": 1}, "shape", "$.lines: 1 is not of type 'array'"),
        ({"state": "lost"}, "meaning", "$.state: \"lost\" is not one of ['open', 'paid']"),
        ({"code": "ab1"}, "meaning", r'$.code: "ab1" does not match ^\p{Lu}{2}\d$'),
        ({"price": -1}, "meaning", "$.price: -1 is less than the minimum of 0"),
        ({"price": 0.005}, "meaning", "$.price: 0.005 is not a multiple of 0.01"),
        ({"note": "long"}, "meaning", '$.note: "long" is too long'),
        ({"lines": [{"sku": 1}] * 2}, "meaning", '$.lines: [{"sku": 1}, {"sku": 1}] repeats an item'),
    ],
)
def test_shape_comes_before_meaning_with_an_exact_message(order, layer, message):
    assert failure(order, ORDER) == Failure(Layer(layer), message)


def test_without_a_schema_any_object_will_do():
    assert failure({"a": "\ud83d"}, None) is None
    assert failure([], None) == Failure(Layer.SHAPE, "$: [] is not of type 'object'")


def test_an_older_draft_is_read_as_such():
    pair = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{}, {"type": "string"}]}
    assert failure([1, 2], pair).message == "$[1]: 2 is not of type 'string'"


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef", "$schema"])
def test_a_remote_reference_is_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        assert failure({}, {keyword: url}) is None
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_local_file_is_never_read(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "string"}')
    assert failure({}, {"$ref": (tmp_path / "schema.json").as_uri()}) is None


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "str"},
        {"required": "name"},
        {"$schema": []},
        {"$ref": "#/$defs/missing"},
        {"$ref": "#"},
        {"pattern": "("},
        {"pattern": "^(?!a)"},
        {"pattern": "((a{1000}){1000}){1000}"},
        {"not": {"pattern": "^(?!a)"}},
    ],
)
def test_a_schema_that_cannot_be_applied_fails_no_reply(schema):
    assert failure("abc", schema) is None
    assert check("abc", Expectation(schema)).layer is Layer.SYNTAX


def test_a_pattern_that_cannot_be_run_leaves_the_rest_in_force():
    assert failure("abc", {"pattern": "^(?!b)", "maxLength": 1}).message == '$: "abc" is too long'


@pytest.mark.parametrize(
    ("value", "schema", "layer"),
    [
        (NEARLY, {"pattern": BACKTRACKS}, Layer.MEANING),
        (
            [NEARLY],
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "items": {"$ref": "#"},
                "pattern": BACKTRACKS,
            },
            Layer.MEANING,
        ),
        ({NEARLY: 1}, {"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}, Layer.SHAPE),
        ({NEARLY: 1}, {"patternProperties": {BACKTRACKS: {}}, "unevaluatedProperties": False}, None),
    ],
    ids=["value", "through the root", "name", "unevaluated name"],
)
def test_a_backtracking_pattern_cannot_hang_the_check(value, schema, layer):
    found = failure(value, schema)
    assert (found and found.layer) == layer


def test_a_match_that_could_take_long_is_not_begun():
    schema = {"pattern": "((a|b){100}){100}c"}
    assert failure("ab", schema).layer is Layer.MEANING
    assert failure("ab" * 10_000, schema) is None


def test_references_that_double_are_given_up(monkeypatch):
    monkeypatch.setattr(validators, "CPU_SECONDS", 0.02)
    levels = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(50)}
    assert failure(1, {"$ref": "#/$defs/0", "$defs": levels | {"50": {}}}) is None
