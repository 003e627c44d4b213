"""Finding out what a server lacks, and what the client gets back. tests/real has the real servers."""

import json

import openai
import pytest

from hstar.dialects.registry import RESPONSES
from tests.support.backend import USAGE, refuses, says, scripted, tool_call
from tests.support.codex import PATCH, TOOLS, call_to
from tests.support.proxy import proxy

LATE = [{"role": "user", "content": "Go."}, {"role": "system", "content": "Be brief."}]
FOLDED = [{"role": "user", "content": "Go.\n\n<system_message>\nBe brief.\n</system_message>"}]
NO_SYSTEM = refuses(400, "System message must be at the beginning.")
VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 8192}]}}


def test_a_refusal_is_a_lesson_that_outlasts_a_restart(tmp_path):
    with scripted(NO_SYSTEM) as backend:
        for _ in range(2):
            with proxy(backend.url, tmp_path) as hstar:
                assert hstar.chat(LATE).status_code == 200
    assert [body["messages"] for body in backend.bodies] == [LATE, FOLDED, FOLDED]


def test_nothing_is_learned_from_a_refusal_that_adapting_does_not_cure(tmp_path):
    with scripted(NO_SYSTEM, NO_SYSTEM, NO_SYSTEM) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat(LATE).status_code == 400
        assert "x-hstar-adapted" not in hstar.chat(LATE).headers
    assert backend.bodies[-1]["messages"] == LATE


def test_an_adaptation_that_was_tried_on_the_way_to_the_cure_is_no_lesson(tmp_path):
    schema = {"type": "object", "properties": {"system": {"type": "string", "pattern": "[a-z]+"}}}
    tools = [{"type": "function", "function": {"name": "find", "parameters": schema}}]
    no_schema = refuses(400, "JSON schema conversion failed at `system`")
    with scripted(no_schema, no_schema) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat(LATE, tools=tools).status_code == 200
        assert hstar.chat(LATE, tools=tools).headers["x-hstar-adapted"] == "schemas"
    assert backend.bodies[-1]["messages"] == LATE


def test_a_bypassed_request_is_never_adapted(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, adapt="always") as hstar:
        hstar.chat(LATE, {"x-hstar-bypass": "1"})
        hstar.chat(LATE)
    assert [body["messages"] for body in backend.bodies] == [LATE, FOLDED]


@pytest.mark.parametrize("moves_them", [True, False])
def test_a_server_that_moves_system_messages_to_the_top_is_not_sent_any(tmp_path, moves_them):
    """Each would break the cache."""

    def serve(wire):
        if wire.route == "/tokenize":
            messages = sorted(wire.body["messages"], key=lambda each: moves_them and each["role"] != "system")
            return wire.send(200, {"tokens": list(json.dumps(messages).encode())})
        if wire.route == "/detokenize":
            return wire.send(200, {"prompt": bytes(wire.body["tokens"]).decode()})
        return says()(wire)

    with scripted(default=serve, pages=VLLM) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat(LATE)
        hstar.chat(LATE)
    assert [body["messages"] for body in backend.bodies[2:]] == [FOLDED if moves_them else LATE] * 2


def test_a_server_that_shows_no_prompt_is_asked_by_counts_and_only_once(tmp_path):
    def drops_late_system(wire):
        if wire.route == "/tokenize":
            return wire.send(404, {})
        shown = [each for at, each in enumerate(wire.body["messages"]) if each["role"] != "system" or not at]
        return says(usage=USAGE | {"prompt_tokens": len(str(shown)) // 4})(wire)

    with scripted(default=drops_late_system, pages=VLLM) as backend:
        for _ in range(2):
            with proxy(backend.url, tmp_path) as hstar:
                hstar.chat(LATE)
    chats = [each.body for each in backend.requests if each.path != "/tokenize"]
    assert [body.get("max_tokens") or body["messages"] for body in chats] == [1, 1, FOLDED, FOLDED]


def test_repair_checks_against_the_clients_schema_and_not_the_loosened_one(tmp_path):
    schema = {"type": "object", "properties": {"zone": {"type": "string", "pattern": "[a-z]+"}}}
    tools = [{"type": "function", "function": {"name": "find", "parameters": schema}}]
    calls = says(None, "tool_calls", tool_calls=[tool_call('{"zone": "42"}', "find")])
    with scripted(calls) as backend, proxy(backend.url, tmp_path, adapt="always") as hstar:
        response = hstar.chat(tools=tools)
    assert "pattern" not in backend.bodies[0]["tools"][0]["function"]["parameters"]["properties"]["zone"]
    assert "outcome=invalid" in response.headers["x-hstar-repair"]


@pytest.mark.parametrize("streamed", [True, False])
def test_the_sdk_gets_calls_in_the_form_that_it_declared(tmp_path, streamed):
    calls = [call_to("apply_patch", {"input": PATCH}), call_to("mcp__depot__find", {"id": 7})]
    whole = RESPONSES.answer("m", "", "1", 0) | {"output": calls}

    def reply(wire):
        if wire.body.get("stream"):
            return wire.stream(*map(RESPONSES.frame, RESPONSES.events_of(whole, True)))
        return wire.send(200, whole)

    with (
        scripted(refuses(400, "Unknown tool type: custom"), reply) as backend,
        proxy(backend.url, tmp_path) as hstar,
        openai.OpenAI(base_url=f"{hstar.url}/v1", api_key="-", max_retries=0) as client,
    ):
        if streamed:
            with client.responses.stream(model="m", input="Go.", tools=TOOLS) as stream:
                patch, find = stream.get_final_response().output
        else:
            patch, find = client.responses.create(model="m", input="Go.", tools=TOOLS).output
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "apply_patch", PATCH)
    assert (find.namespace, find.name, find.arguments) == ("mcp__depot__", "find", '{"id": 7}')


@pytest.mark.parametrize(
    ("status", "settings", "answered"), [(404, {}, 200), (401, {}, 401), (404, {"adapt": "off"}, 404)]
)
def test_only_a_missing_count_is_estimated(tmp_path, status, settings, answered):
    with scripted(refuses(status)) as backend, proxy(backend.url, tmp_path, **settings) as hstar:
        response = hstar.http.post("/v1/responses/input_tokens", json={"model": "m", "input": "word " * 400})
    assert response.status_code == answered
    if answered == 200:
        assert response.json() == {
            "object": "response.input_tokens",
            "input_tokens": pytest.approx(450, abs=100),
        }


def test_nothing_is_learned_where_something_else_was_the_cure(tmp_path):
    def refuses_usage(wire):
        return wire.send(422, {"input": wire.body}) if "stream_options" in wire.body else says()(wire)

    with scripted(default=refuses_usage) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat(LATE, stream=True)
        assert "x-hstar-adapted" not in hstar.chat(LATE, stream=True).headers
