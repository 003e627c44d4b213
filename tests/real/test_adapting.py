"""Each adaptation against a real server, judged by the prompt that the server made."""

import json
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.dialects.wire import WIRES
from tests.support.codex import PATCH, TOOLS
from tests.support.pages import text_of
from tests.support.proxy import HSTAR, eventually, proxy, stored_rows
from tests.support.real import JINJA_TEMPLATE, bare_ollama, last_prompt, llama_server, model_file

STRICT = Path(JINJA_TEMPLATE).with_name("chatml-strict.jinja")
DROPPING = Path(JINJA_TEMPLATE).with_name("chatml-dropping.jinja")
ON_LLAMACPP = ("chat", "messages", "responses")
READ = [("call00001", "read", {"path": "a.py"})]
CUE = "<|im_start|>assistant\n"

_numbers = count()


def system(text, role="system"):
    return [{"type": "message", "role": role, "content": text}]


def task(wire):
    """Never the same twice, since a repeated prompt aborts the server on the hybrid model."""
    return wire.user(f"Do job {next(_numbers)}.")


def post(url, wire, messages, **fields):
    body = wire.dialect.with_output_cap(wire.body(messages), 1) | {"stream": False} | fields
    return httpx.post(url + wire.dialect.route, json=body, timeout=60, trust_env=False)


@contextmanager
def server_with(template):
    with llama_server("hybrid", template=template, shows_prompts=True) as url:
        yield url


@pytest.fixture(scope="module")
def strict():
    with server_with(STRICT) as url:
        yield url


@pytest.fixture(scope="module")
def dropping():
    with server_with(DROPPING) as url:
        yield url


@pytest.fixture(scope="module")
def lenient():
    with server_with(JINJA_TEMPLATE) as url:
        yield url


@pytest.mark.parametrize("name", ON_LLAMACPP)
@pytest.mark.parametrize("template", ["strict", "dropping"])
def test_every_system_message_reaches_the_model_in_its_place(request, template, name, tmp_path):
    url, wire = request.getfixturevalue(template), WIRES[name]
    first = system("Rule one.", "developer") + task(wire) + system("Rule two.")
    second = first + wire.turn("", READ) + wire.results([("call00001", "x = 1")]) + system("Rule three.")
    assert not post(url, wire, first).is_success or "Rule" not in last_prompt(url)

    with proxy(url, tmp_path) as hstar:
        assert post(hstar.url, wire, first).headers["x-hstar-adapted"] == "system_messages"
        earlier = last_prompt(url)
    with proxy(url, tmp_path) as hstar:
        assert post(hstar.url, wire, second).status_code == 200
    prompt = last_prompt(url)
    assert prompt.startswith(earlier.removesuffix(CUE))
    places = [prompt.index(text) for text in ("Rule one.", "Do job", "Rule two.", "x = 1", "Rule three.")]
    assert places == sorted(places)


@pytest.mark.parametrize("name", ON_LLAMACPP)
def test_a_template_that_takes_it_all_gets_it_unchanged(lenient, name, tmp_path):
    wire = WIRES[name]
    with proxy(lenient, tmp_path) as hstar:
        response = post(hstar.url, wire, task(wire) + wire.user("Now.") + system("Rule."))
    assert "x-hstar-adapted" not in response.headers
    assert last_prompt(lenient).endswith(f"user\nNow.<|im_end|>\n<|im_start|>system\nRule.<|im_end|>\n{CUE}")


@pytest.mark.parametrize("name", ON_LLAMACPP)
def test_a_template_that_needs_turns_gets_them(strict, name, tmp_path):
    wire = WIRES[name]
    messages = task(wire) + wire.user("Now.") + wire.turn("", READ)
    messages += wire.results([("call00001", "x = 1")], then="Stop.")
    assert post(strict, wire, messages).status_code in (400, 500)
    with proxy(strict, tmp_path) as hstar:
        assert post(hstar.url, wire, messages).headers["x-hstar-adapted"] == "alternation"
    assert last_prompt(strict).endswith(
        f"x = 1<|im_end|>\n{CUE}Noted.<|im_end|>\n<|im_start|>user\nStop.<|im_end|>\n{CUE}"
    )


def test_namespace_and_custom_tools_reach_the_model(lenient, tmp_path):
    wire = WIRES["responses"]
    past = [
        {"type": "custom_tool_call", "call_id": "call00001", "name": "apply_patch", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "call00001", "output": "Patched."},
    ]
    assert post(lenient, wire, task(wire) + past, tools=TOOLS).status_code == 400
    with proxy(lenient, tmp_path) as hstar:
        response = post(hstar.url, wire, task(wire) + past, tools=TOOLS)
    assert response.headers["x-hstar-adapted"] == "function_tools"
    for text in ("Runs a job.", "Finds a parcel.", "Edits files.", json.dumps(PATCH), "Patched."):
        assert text in last_prompt(lenient)


def test_a_refused_schema_is_loosened(lenient, tmp_path):
    wire = WIRES["messages"]
    tools = [
        {
            "name": "find",
            "input_schema": {
                "type": "object",
                "properties": {"zone": {"type": "string", "pattern": "[a-z]+"}},
            },
        }
    ]
    assert post(lenient, wire, task(wire), tools=tools).status_code == 400
    with proxy(lenient, tmp_path) as hstar:
        assert post(hstar.url, wire, task(wire), tools=tools).headers["x-hstar-adapted"] == "schemas"
        assert "[a-z]+" in last_prompt(lenient)
        assert "x-hstar-adapted" not in post(hstar.url, wire, task(wire)).headers


def test_a_count_is_of_the_fitted_prompt(strict, tmp_path):
    wire = WIRES["messages"]
    messages = task(wire) + system("Rule.")
    with proxy(strict, tmp_path) as hstar:
        counted = hstar.http.post("/v1/messages/count_tokens", json=wire.body(messages))
        turn = wire.dialect.reply_of(post(hstar.url, wire, messages).json())
    assert counted.json() == {"input_tokens": turn.usage.prompt_tokens}


@pytest.mark.parametrize(
    "settings", [{"adapt": "off"}, {"adapt_except": "system_messages"}, {"shadow": True}]
)
def test_it_can_be_turned_off(strict, settings, tmp_path):
    wire = WIRES["chat"]
    with proxy(strict, tmp_path, **settings) as hstar:
        assert "may only come first" in post(hstar.url, wire, task(wire) + system("Rule.")).text


def test_ollama_gets_its_system_messages_and_its_client_a_count_and_the_user_is_told(tmp_path):
    wire, rule = WIRES["messages"], "Never touch the depot. " * 40
    messages = wire.user("Go.") + system(rule)
    with bare_ollama() as ollama:
        ollama.create(
            "m",
            f'FROM "{model_file("slim")}"\nRENDERER qwen3-coder\nPARSER qwen3-coder\nPARAMETER num_thread 1',
        )
        dropped = post(ollama.url, wire, messages).json()["usage"]["input_tokens"]
        with proxy(ollama.url, tmp_path) as hstar:
            counted = hstar.http.post("/v1/messages/count_tokens", json=wire.body(messages))
            response = post(hstar.url, wire, messages)
            eventually(lambda: stored_rows(tmp_path))
            page = text_of(hstar.http.get(f"/hstar/runs/{response.headers['x-hstar-run']}").text)
            for name in ("system_messages", "token_count"):
                assert hstar.metric("hstar_adaptations_total", adaptation=name) == 1
                assert f"{name} , on 1 request" in page
        doctor = [*HSTAR, "doctor", "--upstream", ollama.url, "--state-dir", tmp_path, "--no-probe", "--json"]
        findings = json.loads(subprocess.run(doctor, capture_output=True).stdout)

    assert response.json()["usage"]["input_tokens"] > dropped + 200
    assert counted.headers["x-hstar-adapted"] == "token_count"
    assert counted.json()["input_tokens"] == int(response.headers["x-hstar-tokens"])
    assert [each["found"].partition(". ")[0] for each in findings if each["topic"] == "adaptation"] == [
        "Model m:latest: system_messages, on 1 recent request",
        "Model m:latest: token_count, on 1 recent request",
    ]
