import pytest

from hstar.dialects.base import JsonFormat, Signal
from hstar.dialects.registry import RESPONSES
from hstar.dialects.shapes import BadShape
from hstar.messages.items import Call, Role
from hstar.messages.steps import layout_of
from tests.dialects.wire import edited, transcript_of

BODY = {"model": "m", "input": "Go."}
CALL = {"type": "function_call", "call_id": "c", "name": "shell", "arguments": '{"cmd":"ls"}'}


def item(entry):
    (only,) = RESPONSES.items_of(entry, "input[0]")
    return only


def message(role, text, **extra):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return {"type": "message", "role": role, "content": [part]} | extra


def chain(entries):
    return transcript_of(RESPONSES, BODY | {"input": entries}).chain


def test_a_string_is_one_user_message():
    assert chain("Go.") == chain([{"role": "user", "content": "Go."}]) == chain([message("user", "Go.")])


@pytest.mark.parametrize("entries", [None, [], 3, {"role": "user"}])
def test_no_input_is_refused(entries):
    with pytest.raises(BadShape, match="`input` must be"):
        RESPONSES.read(BODY | {"input": entries})


@pytest.mark.parametrize(
    "state",
    [
        {"previous_response_id": "resp_1"},
        {"previous_response_id": "resp_1", "input": None},
        {"conversation": {"id": "conv_1"}},
        {"prompt": {"id": "pmpt_1"}},
        {"background": True},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"input": [message("user", "Go."), {"id": "msg_1"}]},
    ],
)
def test_a_request_that_relies_on_the_servers_state_is_opaque(state):
    assert RESPONSES.read(BODY | state).opaque


def test_unset_state_is_no_state():
    unset = {"previous_response_id": None, "background": False, "store": True}
    assert not RESPONSES.read(unset | {"input": [{"id": "msg_1", "role": "user", "content": "Go."}]}).opaque


def test_leading_developer_items_do_not_identify_the_conversation():
    assert chain([message("developer", "Sandbox: on"), message("user", "Go.")]) == chain("Go.")


def test_ids_status_and_key_order_do_not_either():
    shell = {"type": "local_shell_call", "call_id": "s", "action": {"type": "exec", "command": ["ls"]}}
    entries = [message("user", "Go."), message("assistant", "Looking."), CALL, shell]
    varied = [dict(reversed(entry.items())) | {"id": "new", "status": "completed"} for entry in entries]
    varied[-1]["action"] = {"command": ["ls"], "type": "exec"}
    assert chain(varied) == chain(entries)


def test_reasoning_is_measured_but_not_editable():
    summary, content = (
        [{"type": "summary_text", "text": "Short"}],
        [{"type": "reasoning_text", "text": "Long"}],
    )
    for extra, reasoning in (({"content": None}, "Short"), ({"content": content}, "Long")):
        read = item({"type": "reasoning", "summary": summary, "encrypted_content": "x"} | extra)
        assert (read.role, read.reasoning, read.editable) == (Role.ASSISTANT, reasoning, False)


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (
            {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "*** Begin Patch"},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "Done"},
        ),
        (
            {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
            {"type": "local_shell_call_output", "id": "c", "output": "a.py"},
        ),
        (
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a.py"}]},
        ),
        (
            {"type": "computer_call", "call_id": "c", "action": {"type": "screenshot"}},
            {"type": "computer_call_output", "call_id": "c", "output": {"image_url": "A" * 10**5}},
        ),
        (
            {"type": "mcp_approval_request", "id": "c", "name": "delete"},
            {"type": "mcp_approval_response", "approval_request_id": "c", "approve": True},
        ),
        ({"type": "future_call", "call_id": "c"}, {"type": "future_call_output", "call_id": "c"}),
    ],
)
def test_other_calls_pair_with_their_results_and_are_not_edited(call, result):
    asked, answered = item(call), item(result)
    assert (asked.role, asked.editable, answered.role) == (Role.ASSISTANT, False, Role.TOOL)
    assert asked.calls[0].id == answered.answers == "c"
    assert answered.size < 1000


def test_other_items_are_placed_by_their_shape():
    entries = [
        {"type": "web_search_call", "action": {"query": "x"}},
        {"type": "compaction", "encrypted_content": "x"},
        {"type": "additional_tools", "role": "developer", "tools": []},
        {"type": "agent_message", "content": []},
    ]
    assert [item(entry).role for entry in entries] == [Role.ASSISTANT, Role.SYSTEM, Role.SYSTEM, Role.USER]
    assert not any(item(entry).editable or item(entry).calls for entry in entries)


def test_edits_keep_each_items_form():
    said = edited(RESPONSES, message("assistant", "Long", phase="commentary"), {"text": "L"})
    assert said == message("assistant", "L", phase="commentary")
    assert edited(RESPONSES, CALL, {"calls": (Call("c", "shell", "{}"),)}) == CALL | {"arguments": "{}"}
    image = {"type": "input_image", "image_url": "data:"}
    result = {"type": "function_call_output", "call_id": "c", "output": [image]}
    assert edited(RESPONSES, result, {"text": "L"})["output"] == [image, {"type": "input_text", "text": "L"}]


def test_only_functions_have_schemas_even_in_a_namespace():
    function = {"type": "function", "name": "spawn", "parameters": {"type": "object"}}
    tools = [
        {"type": "namespace", "name": "agents", "tools": [function]},
        {"type": "custom", "name": "patch"},
    ]
    assert RESPONSES.tool_schemas({"tools": tools}) == {"spawn": {"type": "object"}}


def test_json_formats():
    text = {"format": {"type": "json_schema", "name": "n", "schema": {"type": "object"}}}
    assert RESPONSES.read(BODY | {"text": text}).json_format == JsonFormat({"type": "object"}, "n")
    assert RESPONSES.read(BODY | {"text": {"verbosity": "low"}}).json_format is None


def test_a_cached_count_of_zero_is_read_as_it_stands():
    usage = {"input_tokens": 900, "input_tokens_details": {"cached_tokens": 0}}
    assert RESPONSES.reply_of({"usage": usage}).usage.cached_tokens == 0


def test_a_reply_that_reached_its_cap_is_cut_off_whatever_its_status():
    capped = {"status": "completed", "max_output_tokens": 16, "usage": {"output_tokens": 16}}
    assert RESPONSES.reply_of(capped).cut_off
    assert RESPONSES.reply_of({"status": "incomplete"}).cut_off
    assert not RESPONSES.reply_of(capped | {"max_output_tokens": 17}).cut_off


def test_output_missing_from_the_closing_event_comes_from_the_items():
    assembler = RESPONSES.assembler()
    assembler.feed({"type": "response.output_item.done", "item": CALL})
    assembler.feed({"type": "response.completed", "response": {"id": "r", "output": None}})
    assert assembler.whole() == {"id": "r", "output": [CALL]}


def test_a_failed_response_is_an_error():
    assembler = RESPONSES.assembler()
    failed = {"type": "response.failed", "response": {"status": "failed", "error": {"message": "No memory."}}}
    assert (assembler.feed(failed), assembler.error) == (Signal.ERROR, "No memory.")


def test_an_error_inside_a_stream_is_a_failed_response_as_codex_needs():
    event = RESPONSES.error_event(400, "context_length_exceeded", "Too long.", {})
    error = event["response"]["error"]
    assert event["type"] == "response.failed"
    assert (error["code"], error["message"]) == ("context_length_exceeded", "Too long.")


def test_codex_opens_with_its_environment_and_acknowledges_as_it_calls():
    opening = [
        message("developer", "You are a coding agent."),
        message("developer", "<skills_instructions></skills_instructions>"),
        message("user", "<environment_context>\n<cwd>/repo</cwd>\n</environment_context>"),
        message("user", "Find the duplicate handlers."),
    ]
    step = [message("assistant", "Got it, reading."), CALL, {"type": "function_call_output", "call_id": "c"}]
    items = transcript_of(RESPONSES, BODY | {"input": opening + step * 4}).items
    layout = layout_of(items)
    assert (layout.task_end, items[layout.host].text) == (2, "Find the duplicate handlers.")
