"""Namespace and custom tools, there and back."""

import json

import pytest

from hstar.dialects.fit.fitting import fit
from hstar.dialects.fit.forms import Form
from hstar.dialects.fit.functions import RestoredStream
from hstar.dialects.registry import RESPONSES
from tests.support.codex import PATCH, TOOLS, call_to

LACKING = {Form.NAMESPACE_TOOL, Form.CUSTOM_TOOL}


def fitted(entries="Go.", tools=TOOLS, **fields):
    return fit(RESPONSES, {"input": entries, "tools": tools} | fields, LACKING)


def test_every_tool_is_offered_as_a_function_with_all_that_was_said_of_it():
    run, find, patch = fitted().body["tools"]
    assert run is TOOLS[0]
    assert find == TOOLS[1]["tools"][0] | {
        "name": "mcp__depot__find",
        "description": "Finds a parcel.\n\nOf all the mcp__depot__ tools: The depot's records.",
    }
    assert (patch["type"], patch["name"]) == ("function", "apply_patch")
    assert patch["parameters"]["required"] == ["input"]
    assert patch["description"].startswith("Edits files.")
    assert patch["description"].endswith("start: /.+/")


def test_past_calls_are_renamed_even_if_their_tool_has_gone():
    entries = [
        {"type": "function_call", "call_id": "1", "namespace": "gone", "name": "find", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "2", "name": "apply_patch", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "2", "output": "Done."},
    ]
    find, patch, result = fitted(entries).body["input"]
    assert find == {"type": "function_call", "call_id": "1", "name": "gone__find", "arguments": "{}"}
    assert (patch["type"], json.loads(patch["arguments"])) == ("function_call", {"input": PATCH})
    assert result == {"type": "function_call_output", "call_id": "2", "output": "Done."}


def test_a_forced_choice_names_the_function():
    choice = fitted(tool_choice={"type": "custom", "name": "apply_patch"}).body["tool_choice"]
    assert choice == {"type": "function", "name": "apply_patch"}
    assert fitted(tool_choice="auto").body["tool_choice"] == "auto"


def test_a_stand_in_takes_no_other_tools_name():
    own = {"type": "function", "name": "mcp__depot__find"}
    result = fitted(tools=[*TOOLS, own, own | {"name": "find"}])
    names = [tool["name"] for tool in result.body["tools"]]
    assert names == ["run", "mcp__depot__find_", "apply_patch", "mcp__depot__find", "find"]
    restored = [result.stand_ins.restored_entry(call_to(name, {})).get("namespace") for name in names]
    assert restored == [None, "mcp__depot__", None, None, None]


@pytest.mark.parametrize("name", ["mcp__depot__find", "find"])
def test_a_call_returns_to_its_namespace(name):
    restored = fitted().stand_ins.restored_entry(call_to(name, {"id": 7}))
    assert restored == call_to(name, {"id": 7}) | {"name": "find", "namespace": "mcp__depot__"}


@pytest.mark.parametrize(
    ("arguments", "text"),
    [({"input": PATCH}, PATCH), ({"patch": PATCH}, PATCH), ({"a": "b", "c": "d"}, '{"a": "b", "c": "d"}')],
)
def test_a_custom_call_gets_its_plain_text_back(arguments, text):
    restored = fitted().stand_ins.restored_entry(call_to("apply_patch", arguments))
    assert (restored["type"], restored["input"]) == ("custom_tool_call", text)
    assert "arguments" not in restored


def test_a_stream_is_turned_back_and_numbered_without_a_gap():
    result = fitted()
    calls = [call_to("apply_patch", {"input": PATCH}), call_to("mcp__depot__find", {}), call_to("run", {})]
    whole = {"status": "completed", "output": calls, "tools": result.body["tools"]}
    stream, sent = RestoredStream(result.stand_ins), RESPONSES.events_of(whole, True)
    events = [each for event in sent for each in stream.events_for(event)]

    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"].removeprefix("response.") for event in events[2:6]] == [
        "output_item.added",
        "custom_tool_call_input.delta",
        "custom_tool_call_input.done",
        "output_item.done",
    ]
    assert (events[2]["item"]["input"], events[3]["delta"]) == ("", PATCH)
    assert "mcp__depot__find" not in json.dumps(events)
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert events[-1]["response"] == whole | {"output": done, "tools": TOOLS}
    assert done[2] is calls[2]


def test_repair_has_no_schema_for_a_name_that_two_namespaces_share():
    assert RESPONSES.tool_schemas({"tools": TOOLS}).keys() == {"run", "find"}
    assert RESPONSES.tool_schemas({"tools": [*TOOLS, TOOLS[1] | {"name": "other"}]}).keys() == {"run"}
