import pytest

from tests.support.backend import says, scripted, tool_call
from tests.support.mocked import MOCKED, Mocked, bodies, completion, mocked_proxy, refusal
from tests.support.proxy import proxy, stored_rows

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}, "required": ["n"]}
WANTS_JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "count", "schema": SCHEMA}}}
TOOLS = {"tools": [{"type": "function", "function": {"name": "write", "parameters": SCHEMA}}]}


def message_of(response):
    return response.json()["choices"][0]["message"]


def test_a_free_fix_costs_no_request(tmp_path):
    with mocked_proxy(tmp_path, completion('```json\n{"n": 1,}\n```')) as (hstar, model):
        response = hstar.chat(**WANTS_JSON)
    assert message_of(response)["content"] == '{"n": 1}'
    assert model.call_count == 1
    assert response.headers["x-hstar-repair"] == "target=reply; attempt=0; layer=syntax; outcome=fixed"


def test_the_model_is_asked_with_only_the_output_the_error_and_the_schema(tmp_path):
    with mocked_proxy(tmp_path, completion("{}"), completion('{"n": 70}'), completion('{"n": 7}')) as (
        hstar,
        model,
    ):
        response = hstar.chat("a private question", **WANTS_JSON)
        assert hstar.metric("hstar_repair_checks_total", layer="shape", outcome="invalid") == 1
        assert hstar.metric("hstar_repair_checks_total", layer="meaning", outcome="invalid") == 1
        assert hstar.metric("hstar_json_usable_replies_total") == 1
    [asked] = bodies(model)[2]["messages"]
    assert (
        '{"n": 70}' in asked["content"]
        and "maximum" in asked["content"]
        and "private" not in asked["content"]
    )
    assert message_of(response)["content"] == '{"n": 7}'
    assert response.json()["usage"] == {"prompt_tokens": 30, "completion_tokens": 15, "total_tokens": 45}
    assert [(row.repair, row.repair_attempts, row.output_tokens) for row in stored_rows(tmp_path)] == [
        ("repaired", 2, 15)
    ]


def test_when_retries_run_out_the_error_holds_layer_message_and_output(tmp_path):
    with mocked_proxy(tmp_path, completion("No."), completion("{}"), completion('{"n": 70}')) as (
        hstar,
        model,
    ):
        response = hstar.chat(**WANTS_JSON)
    error = response.json()["error"]
    assert (response.status_code, error["layer"], error["last_output"]) == (422, "meaning", '{"n": 70}')
    assert "70" in error["failure"] and error["failure"] in error["message"]
    assert model.call_count == 3


def test_a_rule_and_a_repair_model_come_from_the_settings(tmp_path):
    settings = {"repair_rules": [{"field": "name", "not_blank": True}], "repair_model": "fixer"}
    with mocked_proxy(tmp_path, completion('{"name": " "}'), completion('{"name": "x"}'), **settings) as (
        hstar,
        model,
    ):
        assert message_of(hstar.chat(response_format={"type": "json_object"}))["content"] == '{"name": "x"}'
    assert bodies(model)[1]["model"] == "fixer"


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_what_was_cut_off_passes_as_it_came_and_is_counted(tmp_path, finish):
    half = '{"n": 1, "text": "half a fi'
    script = [completion(half, finish), completion(None, finish, tool_calls=[tool_call(half)])]
    with mocked_proxy(tmp_path, *script, repair_tool_calls=True) as (hstar, model):
        assert message_of(hstar.chat(**WANTS_JSON))["content"] == half
        assert message_of(hstar.chat(**TOOLS))["tool_calls"] == [tool_call(half)]
        assert hstar.metric("hstar_json_replies_total", result="cut_off") == 2
    assert model.call_count == 2


@pytest.mark.parametrize(
    ("settings", "retry", "arguments"),
    [
        ({}, completion(), "{}"),
        ({"repair_tool_calls": True}, completion('{"n":2}'), '{"n":2}'),
        ({"repair_tool_calls": True}, refusal(500), "{}"),
    ],
)
def test_tool_calls_get_free_fixes_and_otherwise_pass_unless_retries_are_on(
    tmp_path, settings, retry, arguments
):
    calls = [tool_call('{"n":1,}'), tool_call("{}", call_id="call_2")]
    with mocked_proxy(tmp_path, completion(None, tool_calls=calls), retry, **settings) as (hstar, model):
        assert message_of(hstar.chat(**TOOLS))["tool_calls"] == [
            tool_call('{"n":1}'),
            tool_call(arguments, call_id="call_2"),
        ]
    assert model.call_count == 1 + bool(settings)


@pytest.mark.parametrize(
    "step", [completion(None, refusal="I cannot help."), completion("", finish="content_filter")]
)
def test_a_refusal_passes_as_it_came(tmp_path, step):
    with mocked_proxy(tmp_path, step) as (hstar, model):
        response = hstar.chat(**WANTS_JSON)
    assert (response.status_code, model.call_count) == (200, 1)
    assert not message_of(response).get("content")


@pytest.mark.parametrize("output", ["", " \n", "```json\n```"])
def test_the_model_is_not_asked_to_make_values_up_from_nothing(tmp_path, output):
    with mocked_proxy(tmp_path, completion(output), completion('{"n": 1}')) as (hstar, model):
        assert (hstar.chat(**WANTS_JSON).status_code, model.call_count) == (422, 1)


def test_a_retry_keeps_the_clients_switch_for_thinking(tmp_path):
    switches = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
    with mocked_proxy(tmp_path, completion("one"), completion('{"n": 1}')) as (hstar, model):
        hstar.chat(**WANTS_JSON, **switches)
    assert switches.items() <= bodies(model)[1].items()


@pytest.mark.parametrize(
    ("hold", "seen", "result"), [(False, '"{}"', "invalid"), (True, '"{\\"n\\":3}"', "repaired")]
)
def test_a_stream_passes_at_once_and_is_counted_unless_it_is_held(tmp_path, hold, seen, result):
    with (
        scripted(says("{}"), says('{"n":3}')) as backend,
        proxy(backend.url, tmp_path, repair_streams=hold) as hstar,
    ):
        text = hstar.chat(stream=True, **WANTS_JSON).text
    assert seen in text and text.endswith("data: [DONE]\n\n")
    assert stored_rows(tmp_path)[0].repair == result


def test_a_clients_key_does_not_follow_a_fallback_to_the_repair_model(tmp_path):
    models = {"m": {"stronger": "big"}, "big": {"upstream": "b"}, "fixer": {"upstream": "b"}}
    mocked, other = Mocked(), "http://other.test"
    mocked.model(refusal(500))
    second = mocked.model(completion("one"), completion('{"n": 1}'), at=other)
    settings = {"upstreams": {"b": {"url": other}}, "models": models, "repair_model": "fixer"}
    with proxy(MOCKED, tmp_path, mocked.transport, **settings) as hstar:
        hstar.chat("Count.", {"authorization": "Bearer for-the-first"}, **WANTS_JSON)
    assert [each.request.headers.get("authorization") for each in second.calls] == [None, None]
