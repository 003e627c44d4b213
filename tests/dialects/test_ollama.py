import pytest

from hstar.dialects.base import JsonFormat, Signal, Usage
from hstar.dialects.registry import OLLAMA
from hstar.messages.items import Call
from tests.dialects.wire import edited

BODY = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}


def calling(arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "write", "arguments": arguments}}]}


def test_it_streams_unless_told_not_to():
    streams = [OLLAMA.read(BODY | extra).stream for extra in ({}, {"stream": None}, {"stream": False})]
    assert streams == [True, True, False]


def test_a_whole_reply_is_not_turned_into_a_stream():
    assert OLLAMA.timeable(BODY | {"stream": False})["stream"] is False


def test_options_set_the_window_and_the_cap():
    body = BODY | {"options": {"num_ctx": 8192, "num_predict": -1}}
    assert (OLLAMA.read(body).window, OLLAMA.read(body).output_cap) == (8192, None)
    assert OLLAMA.with_output_cap(body, 1)["options"] == {"num_ctx": 8192, "num_predict": 1}


@pytest.mark.parametrize("body", [{}, {"messages": []}, {"messages": None, "keep_alive": 0}])
def test_loading_and_unloading_pass_untouched(body):
    assert OLLAMA.read({"model": "m"} | body).opaque


def test_json_formats():
    formats = [OLLAMA.read(BODY | {"format": each}).json_format for each in ("json", {"type": "array"}, "")]
    assert formats == [JsonFormat(), JsonFormat({"type": "array"}), None]


def test_a_question_neither_reloads_nor_unloads_the_model():
    options = {"num_ctx": 8192, "num_batch": 64}
    like = BODY | {"keep_alive": -1, "format": "json", "options": options | {"stop": ["}"]}}
    question = OLLAMA.question(like, "Why?")
    assert (question["options"], question["keep_alive"], question["format"]) == (options, -1, "json")


def test_images_count_and_stay():
    message = {"role": "user", "content": "Look.", "images": ["AA==", "AQ=="]}
    assert OLLAMA.items_of(message, "")[0].attachments == 2
    assert edited(OLLAMA, message, {"text": "L"}) == message | {"content": "L"}


def test_arguments_stay_objects_and_thinking_can_go():
    message = calling({"text": "long"}) | {"thinking": "Hm."}
    cut = {"calls": (Call("", "write", '{"text":"l"}'),), "reasoning": ""}
    assert edited(OLLAMA, message, cut) == calling({"text": "l"})
    assert edited(OLLAMA, message, {"calls": (Call("", "write", '{"text'),)}) == message


def test_a_stream_is_assembled_with_its_durations():
    counts = {"prompt_eval_count": 500, "prompt_eval_duration": 250_000_000, "eval_count": 3}
    lines = [
        {"message": {"thinking": "H"}},
        {"message": {"thinking": "m"}},
        {"message": calling({})},
        {"message": {"content": ""}, "done": True, "done_reason": "length", "eval_duration": 10**9} | counts,
    ]
    assembler = OLLAMA.assembler()
    assert list(map(assembler.feed, lines)) == [Signal.TOKEN, Signal.TOKEN, Signal.CALL, Signal.OTHER]
    assert assembler.whole()["message"] == calling({}) | {"content": "", "thinking": "Hm"}
    reply = OLLAMA.reply_of(assembler.whole())
    assert reply.cut_off
    assert reply.usage == Usage(prompt_tokens=500, output_tokens=3, prefill_seconds=0.25, decode_seconds=1)
