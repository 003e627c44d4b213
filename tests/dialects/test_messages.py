from dataclasses import replace

import orjson
import pytest

from hstar.dialects.base import JsonFormat, Signal
from hstar.dialects.registry import MESSAGES
from hstar.messages.items import Call, Role
from tests.dialects.wire import edited, transcript_of

BODY = {"model": "m", "max_tokens": 32000, "messages": [{"role": "user", "content": "Go."}]}
MARKER = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "url", "url": "data:"}}
USE = {"type": "tool_use", "id": "a", "name": "write", "input": {"text": "long"}}


def text(words):
    return {"type": "text", "text": words}


def result(call_id, content):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def thinking(signature):
    return {"type": "thinking", "thinking": "Hm.", "signature": signature}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


RESULTS = user(result("a", "one") | {"is_error": True}, result("b", [text("two"), IMAGE]), text("And?"))


def test_each_result_is_an_item_and_the_rest_is_one_more():
    read = [(i.role, i.text, i.answers, i.attachments) for i in MESSAGES.items_of(RESULTS, "")]
    assert read == [(Role.TOOL, "one", "a", 0), (Role.TOOL, "two", "b", 1), (Role.USER, "And?", "", 0)]


def test_the_items_of_one_message_are_edited_and_dropped_apart():
    first, second, last = RESULTS["content"]
    cut = edited(MESSAGES, RESULTS, {"text": "1"}, {"text": "2"}, {"text": "And? More."})
    assert cut == user(first | {"content": "1"}, result("b", [text("2"), IMAGE]), text("And? More."))
    assert edited(MESSAGES, RESULTS, None, None, {}) == user(last)
    assert edited(MESSAGES, RESULTS, {}, {}, None) == user(first, second)
    assert edited(MESSAGES, user(first, second), {}, None) == user(first)


def test_moving_markers_and_a_changing_system_prompt_keep_the_conversation():
    earlier = [user(text("Go.") | MARKER), assistant(USE | MARKER), user(result("a", [text("x")]) | MARKER)]
    later = [{"role": "user", "content": "Go."}, assistant(USE), user(result("a", "x"))]
    known = transcript_of(MESSAGES, BODY | {"system": [text("nonce 1")], "messages": earlier})
    assert (
        transcript_of(MESSAGES, BODY | {"system": "nonce 2", "messages": later}, known).chain == known.chain
    )


@pytest.mark.parametrize(
    "block",
    [thinking("c2ln"), {"type": "redacted_thinking", "data": "x"}, {"type": "server_tool_use", "id": "s"}],
)
def test_a_turn_that_a_server_vouches_for_is_not_editable(block):
    assert not MESSAGES.items_of(assistant(block, text("Hi"), USE), "")[0].editable


def test_a_client_that_strips_old_thinking_keeps_the_conversation():
    turns = (assistant(thinking("c2ln"), USE), assistant(USE))
    assert len({MESSAGES.items_of(turn, "")[0].fingerprint for turn in turns}) == 1


def test_unsigned_thinking_can_go_and_inputs_stay_objects():
    cut = {"reasoning": "", "text": "", "calls": (Call("a", "write", '{"text":"l"}'),)}
    turn = assistant(thinking(""), text("Writing."), USE)
    assert edited(MESSAGES, turn, cut) == assistant(USE | {"input": {"text": "l"}})
    assert edited(MESSAGES, assistant(thinking("")), {"reasoning": ""}) == assistant(thinking(""))


@pytest.mark.parametrize(("cap", "budget"), [(20000, 16000), (16000, 8000), (1025, 1024), (1024, None)])
def test_the_thinking_budget_stays_legal_under_a_lowered_cap(cap, budget):
    capped = MESSAGES.with_output_cap(BODY | {"thinking": {"type": "enabled", "budget_tokens": 16000}}, cap)
    assert capped.get("thinking") == (budget and {"type": "enabled", "budget_tokens": budget})


def test_structured_output_under_both_names():
    wanted = {"type": "json_schema", "schema": {"type": "object"}}
    for extra in ({"output_config": {"format": wanted}}, {"output_format": wanted}):
        assert MESSAGES.read(MESSAGES.question(BODY | extra, "?")).json_format == JsonFormat(
            {"type": "object"}
        )


@pytest.mark.parametrize(
    ("usage", "cached"),
    [
        ({"input_tokens": 100}, None),
        ({"input_tokens": 10, "cache_read_input_tokens": 90}, 90),
        ({"input_tokens": 2, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 8}, 90),
    ],
)
def test_the_prompt_is_counted_whole_on_old_and_new_builds(usage, cached):
    read = MESSAGES.reply_of({"usage": usage}).usage
    assert (read.prompt_tokens, read.cached_tokens) == (100, cached)


def streamed_call(*pieces):
    assembler = MESSAGES.assembler()
    opening = {"type": "tool_use", "id": "a", "name": "write"}
    assembler.feed({"type": "content_block_start", "index": 0, "content_block": opening})
    for piece in pieces:
        delta = {"type": "input_json_delta", "partial_json": piece}
        assert assembler.feed({"type": "content_block_delta", "index": 0, "delta": delta}) is Signal.CALL
    return assembler.whole()


def test_a_call_with_no_arguments_has_an_empty_input():
    assert streamed_call()["content"][0]["input"] == streamed_call("")["content"][0]["input"] == {}


def test_a_cut_off_input_is_never_completed():
    whole = streamed_call('{"text": ', '"half a fi')
    assert orjson.loads(orjson.dumps(whole))["content"][0]["input"] == {}
    reply = MESSAGES.reply_of(whole)
    assert reply.calls[0].arguments == '{"text": "half a fi'
    events = MESSAGES.events_of(MESSAGES.amend(whole, reply), True)
    assert events[2]["delta"]["partial_json"] == '{"text": "half a fi'


def test_an_input_that_is_not_json_can_be_repaired():
    whole = streamed_call("{'text': 'long'}")
    repaired = replace(MESSAGES.reply_of(whole), calls=(Call("a", "write", '{"text": "long"}'),))
    assert MESSAGES.amend(whole, repaired)["content"] == [USE]


def test_an_error_as_llama_cpp_streams_it():
    assembler = MESSAGES.assembler()
    error = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}
    assert (assembler.feed(error), assembler.error) == (Signal.ERROR, error["message"])
