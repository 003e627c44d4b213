import json

import pytest

from hstar.sanitize.records import sanitize_line
from hstar.sanitize.text import shorten

LONG = "word " * 300


def sanitized(*messages, **fields):
    return json.loads(sanitize_line(json.dumps({"messages": messages, **fields}).encode()))


def test_a_record_has_the_documented_fields():
    result = sanitized(
        {"role": "user", "content": "日本語\n\n\n\n日本語", "token_count": 9},
        {"role": "assistant", "content": "Fine.", "token_count": 2.0},
        {"role": "user", "content": "éééééé"},
        session_id="s1",
    )
    assert result == {
        "session_id": "s1",
        "compressed_messages": [
            {"role": "user", "content": "日本語\n日本語", "token_count": 6},
            {"role": "assistant", "content": "Fine.", "token_count": 2},
            {"role": "user", "content": "éééééé", "token_count": 4},
        ],
        "original_token_count": 15,
        "compressed_token_count": 12,
        "compression_ratio": 0.8,
        "ast_errors_detected": 0,
        "engine_used": "python",
    }


@pytest.mark.parametrize(("count", "shortened"), [(0, []), (5, []), (6, [2]), (8, [2, 3, 4])])
def test_the_first_two_and_the_last_three_stay_whole(count, shortened):
    messages = sanitized(*[{"role": "user", "content": LONG}] * count)["compressed_messages"]
    assert [m["content"] for m in messages] == [
        shorten(LONG) if i in shortened else LONG for i in range(count)
    ]


def test_broken_python_is_counted_even_where_it_is_cut():
    message = {"role": "user", "content": f"{LONG}\n```python\nif x\n```\n{LONG}"}
    assert sanitized(*[message] * 6)["ast_errors_detected"] == 6


def test_a_second_pass_changes_nothing_though_the_cut_took_a_fence():
    block = "```python\n" + "values = [1,\n\n 2]\n" * 30 + "```\n"
    once = sanitized(*[{"role": "user", "content": block * 2}] * 6)
    twice = sanitized(*once["compressed_messages"])
    assert twice["compressed_messages"] == once["compressed_messages"]
    assert twice["compression_ratio"] == 1


def test_tool_calls_parts_and_other_fields_survive():
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"arguments": '{"a":\n\n1}'}}]}
    image = {"type": "image_url", "image_url": {"url": "data:,x"}}
    parts = {"role": "user", "name": "ana", "content": [{"type": "text", "text": "ab\n\ncde"}, image]}
    result = sanitized(call, parts, tags=["x"])
    assert result["tags"] == ["x"]
    assert result["compressed_messages"] == [
        call | {"token_count": 0},
        parts | {"content": [{"type": "text", "text": "ab\ncde"}, image], "token_count": 2},
    ]


@pytest.mark.parametrize("odd", [2**64 + 1, -(2**63) - 1, 10**400, 1e300, "\ud83d", "\\\ud83d"], ids=ascii)
def test_odd_values_survive_exactly(odd):
    result = sanitized({"role": "user", "content": "hi", "extra": [{"id": odd}]}, session_id=odd)
    assert repr(result["session_id"]) == repr(result["compressed_messages"][0]["extra"][0]["id"]) == repr(odd)


def test_half_an_emoji_in_the_text_survives():
    assert sanitized({"content": "a\n\n\ud83d"})["compressed_messages"] == [
        {"content": "a\n\ud83d", "token_count": 1}
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"messages": [}', "not JSON: Expecting value at column 15"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"[]", 'not an object with a "messages" list'),
        (b'{"messages": "hi"}', 'not an object with a "messages" list'),
        (b'{"messages": [{}, 1]}', "message 2 is not an object"),
        (b'{"messages": [{"token_count": "7"}]}', "token_count of message 1 is not a whole number"),
        (b'{"messages": [{"token_count": -1}]}', "token_count of message 1 is not a whole number"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_names_its_fault(line, reason):
    with pytest.raises(ValueError, match=reason):
        sanitize_line(line)
