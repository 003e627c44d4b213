import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hstar.repair.checks import Expectation
from hstar.repair.failure import Layer
from hstar.repair.fix import Outcome, Verdict, repair

OBJECT = Expectation(None)
ANYTHING = Expectation({})
NO_ARGUMENTS = Expectation({"type": "object", "properties": {}})
SIZED = Expectation({"type": "object", "properties": {"size": {"type": "integer", "maximum": 9}}})

FIXABLE = {
    "fenced": ('```json\n{"id": 7}\n```', {"id": 7}),
    "unlabelled fence": ('```\r\n{"id": 7}\r\n```\r\n', {"id": 7}),
    "mislabelled fence": ('```yaml\n{"id": 7}\n```', {"id": 7}),
    "unclosed fence": ('```json\n{"id": 7}', {"id": 7}),
    "fence in a fenced string": ('```json\n{"tip": "use ```pwd```"}\n```', {"tip": "use ```pwd```"}),
    "fenced scalar": ("```json\n-4.5\n```", -4.5),
    "fenced string": ('```json\n"see [1, 2]"\n```', "see [1, 2]"),
    "byte-order mark": ('\ufeff{"id": 7}', {"id": 7}),
    "prose before": ('Here\'s the "order" for {user}:\n{"id": 7}', {"id": 7}),
    "prose before with a stray brace": ('I put it in {order: {"id": 7}', {"id": 7}),
    "prose after with brackets": ('{"id": 7}\nFrom the [docs], see [12]', {"id": 7}),
    "array before a citation": ("[7]\nFrom page [12]", [7]),
    "the same answer twice": ('{"id": 7}\nSo: {"id": 7}', {"id": 7}),
    "think block": ('<think>perhaps {"id": 6} or {"id</think>\n{"id": 7}', {"id": 7}),
    "think block opened by the template": ('perhaps {"id": 6}</think>{"id": 7}', {"id": 7}),
    "think tag in a string": ('{"tag": "</think>{}",}', {"tag": "</think>{}"}),
    "trailing commas": ('{"ids": [7, 8, ],\n"text": ",]",}', {"ids": [7, 8], "text": ",]"}),
    "curly quotes": ("{“city”: “Lima”}", {"city": "Lima"}),
    "curly quotes in a string": ('{"said": "“hi”",}', {"said": "“hi”"}),
    "raw control characters": ('{"poem": "roses\nare\t\x1bred"}', {"poem": "roses\nare\t\x1bred"}),
    "windows path": (r'{"dir": "D:\Games\users"}', {"dir": r"D:\Games\users"}),
    "regular expression": (r'{"find": "\d+\.\"x\""}', {"find": r'\d+\."x"'}),
    "literal backslash-n between tokens": (
        r'{"ids": \n[7],\n"text": "a\nb",\n}',
        {"ids": [7], "text": "a\nb"},
    ),
    "python literal": (
        r"""{'ok': True, 'it\'s': 'None "x"', 'n': None}""",
        {"ok": True, "it's": 'None "x"', "n": None},
    ),
    "bare keys": ('{id: 7, note: "a: b"}', {"id": 7, "note": "a: b"}),
}
FOR_THE_MODEL = {
    "empty": "",
    "empty fence": "```json\n```",
    "fence holding prose": "```json\nNo results were found.\n```",
    "only a citation": "As shown in [3], no.",
    "two candidates": 'Either {"id": 6} or {"id": 7}',
    "objects back to back": '{"id": 6}{"id": 7}',
    "closed too early": '{"a": {"id": 7}}, "b": 8}',
    "never opened": '"order": {"id": 7}',
    "a list without brackets": '{"id": 7}, 8',
    "broken around a whole object": 'Here: {order = {"id": 7}}',
    "path or newline": r'{"dir": "D:\Games\new"}',
    "path or newline in another string": r'{"from": "D:\Games", "to": "D:\new"}',
    "backslash before a real newline": '{"command": "make \\\n  install"}',
    "the same in single quotes": "{'command': 'make \\\r\n  install'}",
    "backslash before a real tab": '{"command": "cut -d\\\t"}',
    "octal escape or text": r'{"say": "\033[0m"}',
    "null byte or text": r'{"end": "\0"}',
    "code point or text": r'{"say": "\U0001F600"}',
    "escaped dollar": r'{"command": "echo \$HOME"}',
    "slash in Python or in JSON": r"{'find': 'a\/b'}",
    "Python word as a key": "{True: 1}",
    "a quotation that opens a sentence": '"Hello" is what she said',
    "an array or a citation": "Keep [7], out of [6, 7, 8].",
    "escaped apostrophe": r'{"code": "it\'s"}',
    "mixed quotes": '{“a”: “b", "c": “d”}',
    "unescaped quotes": '{"said": "a "big" one"}',
    "missing comma": '{"a": 1 "b": 2}',
    "missing value": "[,]",
    "missing inner bracket": '{"a": [1, 2}',
    "not a number": '{"a": NaN}',
    "comment": '{"a": [1 /* and the rest */]}',
}
UNTERMINATED = {
    "mid-string": '{"path": "notes.txt", "text": "Dear A',
    "closing quote missing after a single quote": """{"reason": "the log ends 'ok'}""",
    "after a whole inner object": '{"order": {"id": 7}',
    "with bare keys": '{order: {"id": 7}',
    "after prose": 'Here it is: {"order": {"id": 7}',
    "in a closed fence": '```json\n[{"id": 7}\n```',
    "in a second object": '{"id": 6} No, rather {"id": ',
    "in a thought": '<think>perhaps {"id": 7}',
    "at an opening fence": "```json\n",
}


@pytest.mark.parametrize(("text", "value"), FIXABLE.values(), ids=FIXABLE)
def test_free_fixes(text, value):
    verdict = repair(text, ANYTHING, cut_off=False)
    assert (verdict.outcome, verdict.failure.layer) == (Outcome.FIXED, Layer.SYNTAX)
    assert json.loads(verdict.text) == value


@pytest.mark.parametrize("text", FOR_THE_MODEL.values(), ids=FOR_THE_MODEL)
def test_what_needs_a_guess_is_left_to_the_model_unless_it_was_cut_off(text):
    verdict = repair(text, ANYTHING, cut_off=False)
    assert (verdict.outcome, verdict.text, verdict.failure.layer) == (Outcome.INVALID, text, Layer.SYNTAX)
    assert repair(text, ANYTHING, cut_off=True).outcome is Outcome.CUT_OFF


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("text", UNTERMINATED.values(), ids=UNTERMINATED)
def test_unterminated_output_is_never_completed(text, reported):
    verdict = repair(text, ANYTHING, cut_off=reported)
    assert (verdict.outcome, verdict.text) == (Outcome.CUT_OFF, text)


def test_a_fence_inside_a_string_is_valid():
    text = '{"tip": "type ```pwd``` first"}'
    assert repair(text, OBJECT, cut_off=False) == Verdict(Outcome.VALID, text, None)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ('{"id": 7}\n\n', Outcome.VALID),
        ('```json\n{"id": 7}\n', Outcome.FIXED),
        ('It might be {"id": 7}, but', Outcome.CUT_OFF),
        ("12", Outcome.CUT_OFF),
    ],
)
def test_at_the_token_cap_only_a_whole_answer_counts(text, outcome):
    assert repair(text, ANYTHING, cut_off=True).outcome is outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('```json\n{"size": 12,}\n```', "$.size: 12 is greater than the maximum of 9"),
        ('{"size": "3 m"}', "$.size: \"3 m\" is not of type 'integer'"),
        ('Here: [{"size": 3}]', "$: [{\"size\": 3}] is not of type 'object'"),
    ],
)
def test_the_failure_that_remains_is_reported(text, message):
    verdict = repair(text, SIZED, cut_off=False)
    assert (verdict.outcome, verdict.text, verdict.failure.message) == (Outcome.INVALID, text, message)


def test_nothing_means_no_arguments_only_to_a_tool_that_takes_none():
    assert repair(" ", NO_ARGUMENTS, cut_off=False).text == "{}"
    assert repair("", NO_ARGUMENTS, cut_off=True).outcome is Outcome.CUT_OFF
    assert repair("", SIZED, cut_off=False).outcome is Outcome.INVALID
    assert repair("", OBJECT, cut_off=False).outcome is Outcome.INVALID


def test_arguments_encoded_twice_are_decoded_unless_a_string_will_do():
    twice = json.dumps('{"size": 3}')
    assert repair(twice, SIZED, cut_off=False).text == '{"size": 3}'
    assert repair(twice, ANYTHING, cut_off=False).outcome is Outcome.VALID


LIST, INTEGER = {"type": "array"}, {"type": "integer"}
HOLDER = {"type": "object", "properties": {"ids": LIST}}


def with_field(schema):
    return Expectation({"type": "object", "properties": {"x": schema}})


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (LIST, '["a", "b"]', ["a", "b"]),
        (LIST, "['a', 'b',]", ["a", "b"]),
        (INTEGER, "3", 3),
        ({"type": "boolean"}, "false", False),
        ({"anyOf": [LIST, {"type": "null"}]}, "[1]", [1]),
        ({"anyOf": [HOLDER, {"type": "null"}]}, {"ids": "[1]"}, {"ids": [1]}),
        (HOLDER, json.dumps({"ids": "[1]"}), {"ids": [1]}),
    ],
)
@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```"])
def test_a_quoted_value_is_decoded_where_no_string_is_allowed(frame, schema, written, meant):
    others = {"text": "[1]", "long": 10**30 + 1}
    verdict = repair(frame.format(json.dumps({"x": written} | others)), with_field(schema), cut_off=False)
    assert (verdict.outcome, json.loads(verdict.text)) == (Outcome.FIXED, {"x": meant} | others)


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        (INTEGER, "1.000"),
        (INTEGER, "007"),
        (LIST, "a, b"),
        (LIST, "[1, 2"),
        (LIST, "{}"),
        ({"type": "string"}, {"a": 1}),
        ({"anyOf": [LIST, {"type": "string", "maxLength": 2}]}, "[1]"),
        ({"anyOf": [HOLDER, {"required": ["name"]}]}, {"ids": "[1]"}),
    ],
)
def test_a_value_with_another_reading_or_none_is_left_alone(schema, written):
    text = json.dumps({"x": written})
    verdict = repair(text, with_field(schema), cut_off=False)
    assert (verdict.outcome, verdict.text) == (Outcome.INVALID, text)


def test_half_a_file_that_was_encoded_twice_is_cut_off_too():
    assert repair(json.dumps('{"text": "Dear A'), OBJECT, cut_off=False).outcome is Outcome.CUT_OFF


@pytest.mark.parametrize(
    "unit", ["{", "[]", '"', "'", "“", "\\", ", ", " ", "a {b ", "`", "</think>", "\\n", "a"]
)
@pytest.mark.parametrize("frame", ["x {}", "[x {}]", '```json\n["{}" x]'])
def test_long_repetitive_output_gets_a_verdict(frame, unit):
    verdict = repair(frame.format(unit * 50_000), OBJECT, cut_off=False)
    assert verdict.outcome in (Outcome.INVALID, Outcome.CUT_OFF)
    assert len(verdict.failure.message) < 400


seeded = settings(derandomize=True, deadline=None, database=None)
AWKWARD = [
    "{",
    "}",
    "[1, 2]",
    "{}",
    '{"a": 1}',
    '"',
    "'",
    "“",
    "”",
    "\\",
    ",]",
    "```",
    "</think>",
    "\n",
    "a ",
    "True",
]
strings = st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=8,
)
documents = st.builds(
    json.dumps,
    st.dictionaries(strings, values, min_size=1, max_size=3) | st.lists(values, min_size=2, max_size=3),
    ensure_ascii=st.booleans(),
    indent=st.sampled_from([None, 1]),
)
OPENINGS = ["", "```json\n", "Here it is: ", "<think>{}</think>"]


@seeded
@given(documents, st.booleans())
def test_valid_json_is_never_changed(document, cut_off):
    assert repair(document, ANYTHING, cut_off=cut_off) == Verdict(Outcome.VALID, document, None)


@seeded
@given(documents, st.sampled_from(OPENINGS), st.sampled_from(["\n```", "\nAnything else? [1]"]))
def test_unwrapping_gives_back_the_very_document(document, before, after):
    assert repair(before + document + after, ANYTHING, cut_off=False).text == document


@seeded
@given(documents, st.sampled_from(OPENINGS))
def test_no_prefix_is_completed_or_yields_an_inner_value(document, before):
    for length in range(1, len(document)):
        text = before + document[:length]
        verdict = repair(text, ANYTHING, cut_off=False)
        assert (verdict.outcome, verdict.text) == (Outcome.CUT_OFF, text)


@seeded
@given(
    st.lists(st.sampled_from([*AWKWARD, ":", "[", "]", "\ud83d", "1"]), max_size=12).map("".join),
    st.booleans(),
)
def test_any_text_is_returned_as_it_came_or_as_valid_json(text, cut_off):
    verdict = repair(text, ANYTHING, cut_off=cut_off)
    if verdict.outcome is Outcome.FIXED:
        assert repair(verdict.text, ANYTHING, cut_off=False).outcome is Outcome.VALID
    else:
        assert verdict.text == text
