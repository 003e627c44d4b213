"""Repetitive input costs time and memory in proportion to its size, wherever users' text is read."""

import json

import pytest

from hstar.dialects.framing import Splitter
from hstar.dialects.registry import CHAT
from hstar.repair.checks import Expectation
from hstar.repair.fix import repair
from hstar.sanitize.first_sight import FirstSight
from hstar.sanitize.python import syntax_error_unless_fragment
from hstar.sanitize.records import sanitize_line
from hstar.sanitize.text import clean
from tests.dialects.wire import WIRES, transcript_of
from tests.support.growth import assert_linear, peak_bytes

EVERY_RULE = FirstSight(tool_result_chars=10**9, check_python=True, drop_blank_lines=True)


def test_the_check_fails_quadratic_work():
    with pytest.raises(AssertionError, match="times the CPU"):
        assert_linear(
            lambda numbers: [numbers.index(each) for each in numbers], lambda size, _: [*range(size)], 400
        )


@pytest.mark.parametrize(
    "unit", ["{", "[]", '"', "'", "“", "\\", ", ", " ", "a {b ", "`", "</think>", "\\n", "[1] ", '" ']
)
@pytest.mark.parametrize("frame", ["x {}", "[x {}]", '```json\n["{}" x]'])
def test_repairing_repetitive_output(frame, unit):
    assert_linear(
        lambda text: repair(text, Expectation(None), cut_off=False),
        lambda size, _: frame.format(unit * size),
        1000,
    )


SCHEMAS = {
    "unevaluated properties": lambda size, tag: (
        {"additionalProperties": True, "unevaluatedProperties": False},
        {f"k{number}": tag for number in range(size)},
    ),
    "unevaluated items": lambda size, tag: ({"contains": {}, "unevaluatedItems": False}, [tag] * size),
    "a long enum in draft 4": lambda size, tag: (
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "enum": [{"n": n} for n in range(size)],
            "title": tag,
        },
        {"n": 0},
    ),
    "quoted numbers": lambda size, tag: ({"items": {"type": "integer"}}, ["1"] * (size // 4)),
}


@pytest.mark.parametrize("make", SCHEMAS.values(), ids=SCHEMAS)
def test_checking_against_a_schema(make):
    def work(case):
        repair(json.dumps(case[1]), Expectation(case[0]), cut_off=False)

    assert_linear(work, lambda size, rng: make(size, str(rng.random())), 400)


@pytest.mark.parametrize(
    "unit", ["`", " ", "\n", "\n ", "a\n\n", "\n```a", "~~~\n```\n", "\n  1", "1", "a.", "#\n"]
)
@pytest.mark.parametrize("frame", ["```x``` \n  {}", "```python\n)(\n{}\n```"])
def test_sanitising_repetitive_text(frame, unit):
    def make(size, rng):
        return CHAT.items_of({"role": "user", "content": frame.format(f"{unit * size}{rng.random()}")}, "")[0]

    assert_linear(lambda item: EVERY_RULE.apply(item, ""), make, 1000)


@pytest.mark.parametrize("wire", WIRES.values(), ids=WIRES)
def test_reading_a_step_of_many_calls(wire):
    def make(size, _):
        ids = [f"call_{number}" for number in range(size)]
        step = wire.turn("", [(id, "read", {"path": id}) for id in ids]) + wire.results(
            [(id, "ok") for id in ids]
        )
        return wire.body(wire.user("Read them all.") + step)

    assert_linear(lambda body: transcript_of(wire.dialect, body, rules=EVERY_RULE), make, 150)


CALL_DELTAS = {
    "many calls": lambda n: {"index": n, "id": f"c{n}", "function": {"name": "read", "arguments": "{}"}},
    "a new id on each": lambda n: {
        "index": 0,
        "id": f"c{n}",
        "function": {"name": "read", "arguments": "{{}"},
    },
    "a long name": lambda n: {"index": 0, "function": {"name": f"part{n}"}},
}


@pytest.mark.parametrize("delta", CALL_DELTAS.values(), ids=CALL_DELTAS)
def test_assembling_calls(delta):
    def work(events):
        assembler = CHAT.assembler()
        for event in events:
            assembler.feed(event)
        assembler.whole()

    assert_linear(
        work, lambda size, _: [{"choices": [{"delta": {"tool_calls": [delta(n)]}}]} for n in range(size)], 300
    )


def test_splitting_a_frame_that_trickles_in():
    def work(chunks):
        splitter = Splitter(CHAT.framing)
        for chunk in chunks:
            splitter.feed(chunk)

    assert_linear(work, lambda size, _: [b"data: a\n"] * size, 1000)


def test_blank_lines_are_dropped_in_little_memory():
    line = json.dumps({"messages": [{"role": "user", "content": "ab\n\n" * 300_000}]}).encode()
    assert json.loads(sanitize_line(line))["compressed_messages"][0]["content"] == "ab\n" * 300_000
    text = "ab\n\n" * 300_000
    assert peak_bytes(clean, text, None) < 6 * len(text)


def test_the_cache_of_verdicts_holds_no_code():
    def check_blocks():
        for number in range(50):
            syntax_error_unless_fragment(f"# {number}" + "x" * 200_000)

    assert peak_bytes(check_blocks) < 1_000_000
