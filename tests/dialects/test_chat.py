import pytest

from hstar.dialects.base import JsonFormat, Signal
from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import BadShape
from hstar.messages.items import Role
from tests.dialects.wire import edited

BODY = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
IMAGE = {"type": "image_url", "image_url": {"url": "data:"}}


def item(message):
    (only,) = CHAT.items_of(message, "messages[0]")
    return only


def calling(arguments, **extra):
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": arguments}} | extra
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def text(words):
    return {"type": "text", "text": words}


def chunk(delta, index=0, finish_reason=None):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (calling('{"a": 1, "b": "é"}'), calling('{"b":"\\u00e9","a":1}')),
        (calling('{"a": 1}'), calling({"a": 1})),
        (calling("{}"), calling("")),
        (
            calling("{}"),
            calling("{}", index=0, id="other") | {"refusal": None, "reasoning": "Hm.", "content": ""},
        ),
        ({"role": "user", "content": "Go."}, {"role": "user", "content": [text("Go.")]}),
    ],
)
def test_what_clients_vary_is_the_same_item(first, second):
    assert item(first).fingerprint == item(second).fingerprint


def test_roles_of_other_names():
    roles = [item({"role": role, "content": ""}).role for role in ("developer", "function", "ipython")]
    assert roles == [Role.SYSTEM, Role.TOOL, Role.TOOL]


def test_a_custom_call_is_read_but_never_edited():
    call = {"id": "c", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    read = item({"role": "assistant", "tool_calls": [call]})
    assert (read.calls[0].name, read.calls[0].arguments, read.editable) == ("patch", "*** Begin", False)


def test_added_text_keeps_the_parts_and_a_cut_keeps_the_images():
    message = {"role": "user", "content": [text("a"), IMAGE, text("b")]}
    assert edited(CHAT, message, {"text": "a\nb!"})["content"] == [text("a"), IMAGE, text("b!")]
    assert edited(CHAT, message, {"text": "…"})["content"] == [IMAGE, text("…")]


def test_the_lower_of_two_caps_counts_and_both_are_lowered():
    body = BODY | {"max_tokens": 900, "max_completion_tokens": 500}
    assert CHAT.read(body).output_cap == 500
    assert CHAT.with_output_cap(body, 9) == BODY | {"max_tokens": 9, "max_completion_tokens": 9}
    assert CHAT.read(BODY | {"max_tokens": -1}).output_cap is None


def test_json_formats():
    named = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    formats = [CHAT.read(BODY | {"response_format": each}).json_format for each in (named, {"type": "text"})]
    assert formats == [JsonFormat({"type": "object"}, "n"), None]


def test_no_messages_are_refused():
    with pytest.raises(BadShape, match="at least one"):
        CHAT.read({"messages": []})


def test_signals():
    call = {"tool_calls": [{"index": 0, "function": {"arguments": "{"}}]}
    events = [
        chunk({"role": "assistant"}) | {"prompt_progress": {"processed": 5}},
        chunk({"reasoning": "Hm"}),
        chunk(call),
        {"choices": [], "usage": {"prompt_tokens": 5}},
    ]
    assert list(map(CHAT.assembler().feed, events)) == [Signal.OTHER, Signal.TOKEN, Signal.CALL, Signal.USAGE]


def test_choices_are_assembled_apart():
    assembler = CHAT.assembler()
    for index, piece in ((1, "x"), (0, "a"), (1, "y"), (0, "b")):
        assembler.feed(chunk({"content": piece}, index))
    assert [choice["message"]["content"] for choice in assembler.whole()["choices"]] == ["ab", "xy"]


def test_calls_that_share_an_index_are_told_apart_by_id():
    assembler = CHAT.assembler()
    for call_id, piece in (("a", "{"), (None, "}"), ("b", "[]")):
        assembler.feed(chunk({"tool_calls": [{"index": 0, "id": call_id, "function": {"arguments": piece}}]}))
    calls = CHAT.reply_of(assembler.whole()).calls
    assert [(call.id, call.arguments) for call in calls] == [("a", "{}"), ("b", "[]")]


def test_timings_of_llama_cpp_and_metrics_of_vllm():
    timings = {"cache_n": 90, "prompt_n": 10, "prompt_ms": 250.0, "predicted_n": 7, "predicted_ms": 500}
    usage = CHAT.reply_of({"timings": timings}).usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (100, 90, 7)
    metered = CHAT.reply_of({"metrics": {"time_to_first_token_ms": 250, "generation_time_ms": 500}}).usage
    assert {(each.prefill_seconds, each.decode_seconds) for each in (usage, metered)} == {(0.25, 0.5)}


def delta(id=None, name=None, arguments=None, index=0):
    function = {
        key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None
    }
    return {"index": index, "id": id, "function": function}


LATEX = r'{"tex": "\\frac{a}{b} \"}\"", "n": [{}]}'
CALL_STREAMS = {
    "a new id on each delta": (
        [delta("a", "write", ""), *(delta(f"id{n}", None, char) for n, char in enumerate(LATEX))],
        [("a", "write", LATEX)],
    ),
    "a new id and the name on each": (
        [delta(f"id{n}", "write", piece) for n, piece in enumerate(["", *LATEX])],
        [("id0", "write", LATEX)],
    ),
    "a new id on a last, empty delta": ([delta("a", "ls", "{}"), delta("b", "", "")], [("a", "ls", "{}")]),
    "a name in pieces": (
        [delta("a", "read_", ""), delta(None, "file", ""), delta(None, None, "{}")],
        [("a", "read_file", "{}")],
    ),
    "a name in pieces, each with an id": (
        [delta("a", "read_"), delta("b", "file"), delta("c", None, "{}")],
        [("a", "read_file", "{}")],
    ),
    "the name so far on each": (
        [delta("a", "read_"), delta("a", "read_file", "{"), delta("a", "read_file", "}")],
        [("a", "read_file", "{}")],
    ),
    "one tool twice under one index": (
        [delta("a", "ls", "{}"), delta("b", "ls", ""), delta(None, None, "{}")],
        [("a", "ls", "{}"), ("b", "ls", "{}")],
    ),
    "whole calls with no id or index": (
        [delta(None, "ls", "{}", None), delta(None, "pwd", "{}", None)],
        [("", "ls", "{}"), ("", "pwd", "{}")],
    ),
    "an empty or broken call before another": (
        [delta("a", "ls", ""), delta("b", "cat", "{"), delta("c", "pwd", "{}")],
        [("a", "ls", ""), ("b", "cat", "{"), ("c", "pwd", "{}")],
    ),
    "interleaved": (
        [delta("a", "ls", "{"), delta("b", "ls", "[", 1), delta("c", None, "}"), delta("d", None, "]", 1)],
        [("a", "ls", "{}"), ("b", "ls", "[]")],
    ),
}


@pytest.mark.parametrize(("deltas", "expected"), CALL_STREAMS.values(), ids=CALL_STREAMS)
def test_calls_are_assembled_however_a_server_cuts_them(deltas, expected):
    assembler = CHAT.assembler()
    for each in deltas:
        assembler.feed(chunk({"tool_calls": [each]}))
    assert [
        (call.id, call.name, call.arguments) for call in CHAT.reply_of(assembler.whole()).calls
    ] == expected


@pytest.mark.parametrize(
    ("told", "drafts"),
    [
        ({"timings": {"draft_n": 64, "draft_n_accepted": 30}}, (64, 30)),
        ({"timings": {"draft_n": 64, "draft_n_accepted": 64}}, (64, 49)),
        ({"timings": {"draft_n": 8, "draft_n_accepted": "all"}}, (8, 0)),
        ({"timings": {"draft_n": -1, "draft_n_accepted": 30}}, (None, None)),
        (
            {"metrics": {"speculative_decoding": {"num_draft_tokens": 20, "num_accepted_draft_tokens": 9}}},
            (20, 9),
        ),
        ({"metrics": {"speculative_decoding": None}}, (None, None)),
    ],
)
def test_counts_of_drafts_are_read_as_far_as_they_can_be_true(told, drafts):
    usage = CHAT.reply_of({"usage": {"prompt_tokens": 100, "completion_tokens": 50}} | told).usage
    assert (usage.draft_tokens, usage.accepted_tokens) == drafts
