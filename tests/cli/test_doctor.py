import asyncio
import json
from contextlib import closing

import httpx
import pytest

from hstar.settings import Settings
from hstar.simulator.backend import Machine, simulated
from hstar.store.factory import open_store
from hstar.upstream import discovery
from hstar.web.server import running
from tests.support.backend import scripted
from tests.support.commands import against, hstar
from tests.support.ledger import row
from tests.support.real import free_port, llama_server, ollama_server


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("HSTAR_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


def problems(result):
    found = {each["topic"]: each for each in json.loads(result.stdout) if each["level"] == "problem"}
    assert result.exit_code == bool(found)
    return found


def send_through_proxy(machine, state, conversations):
    async def run():
        async with (
            simulated(machine) as backend,
            running(Settings(upstream=backend.url, port=0, state_dir=state)) as url,
            httpx.AsyncClient(trust_env=False) as client,
        ):
            for messages in conversations:
                await client.post(
                    f"{url}/v1/chat/completions", json={"model": "simulated", "messages": messages}
                )

    asyncio.run(run())


def growing(system_prompt, turns=12):
    history = [{"role": "user", "content": "Fix the bug. " * 200}]
    for turn in range(turns):
        yield [{"role": "system", "content": system_prompt.format(word="x" * (turn + 1))}, *history]
        history += [
            {"role": "assistant", "content": f"Step {turn}."},
            {"role": "user", "content": "Result. " * 150},
        ]


def test_a_healthy_server_needs_nothing_and_no_state_is_made(state):
    result, served = against(Machine(), "doctor")
    assert result.exit_code == 0
    assert "The prefix cache works" in result.stdout
    assert "Nothing needs fixing" in result.stdout
    assert (len(served), state.exists()) == (3, False)


def test_without_the_probe_nothing_is_generated():
    result, served = against(Machine(flavour="ollama", window=4096), "doctor", "--no-probe", "--json")
    assert "OLLAMA_CONTEXT_LENGTH=32768" in problems(result)["window"]["change"]
    assert not served


def test_a_cache_that_never_hits():
    result, _ = against(Machine(prefix_cache=False), "doctor", "--json")
    assert list(problems(result)) == ["cache"]


def test_steady_traffic_is_healthy_and_has_taught_the_profile(state):
    send_through_proxy(Machine(), state, growing("Be brief."))
    result, _ = against(Machine(), "doctor", "--json")
    assert {each["level"] for each in json.loads(result.stdout)} == {"ok"}


def test_a_client_whose_prefix_changes_every_turn(state):
    send_through_proxy(Machine(), state, growing("Be brief.\nUse the branch {word}."))
    result, _ = against(Machine(), "doctor", "--json")
    assert list(problems(result)) == ["prefix"]
    assert "The system text changed (at line 2)" in problems(result)["prefix"]["found"]


@pytest.mark.parametrize("flavour", ["llama.cpp", "ollama"])
def test_a_head_larger_than_the_window_until_the_window_is_widened(state, flavour):
    narrow = Machine(window=8000, flavour=flavour)
    send_through_proxy(narrow, state, growing("Follow this rule. " * 3000, turns=1))
    assert "head" in problems(against(narrow, "doctor", "--json", "--no-probe")[0])
    send_through_proxy(Machine(flavour=flavour), state, growing("Follow this rule. " * 3000, turns=1))
    assert not problems(against(Machine(flavour=flavour), "doctor", "--json", "--no-probe")[0])


def test_every_configured_server_is_checked(tmp_path):
    down = f"http://127.0.0.1:{free_port()}"
    (tmp_path / "hstar.yaml").write_text(f"upstreams: {{spare: {{url: '{down}'}}}}")
    result, served = against(Machine(), "doctor", "--json", "--config", tmp_path / "hstar.yaml")
    assert down in problems(result)["server"]["found"]
    assert served


@pytest.mark.parametrize(
    ("flags", "asked"),
    [
        ([], [{"usual"}, {"usual"}, {"big.gguf"}]),
        (["--model", "named"], [{"named"}, {"named"}, set()]),
        (["--model", "large"], [set(), set(), {"big"}]),
    ],
)
def test_each_server_is_asked_for_a_model_that_it_serves(state, tmp_path, flags, asked):
    with scripted() as one, scripted() as two, scripted() as spare:
        with closing(open_store(Settings(state_dir=state))) as store:
            store.add_rows([row(model_used="usual", upstream=f"default@{two.url}")])
            store.add_rows([row(model_used="big.gguf", upstream="spare")])
        settings = {
            "upstream": [one.url, two.url],
            "upstreams": {"spare": {"url": spare.url}},
            "models": {"big": {"upstream": "spare"}},
            "aliases": {"large": "big"},
        }
        (config := tmp_path / "hstar.yaml").write_text(json.dumps(settings))
        hstar("doctor", "--config", config, *flags)
    assert [{body["model"] for body in each.bodies} for each in (one, two, spare)] == asked


def test_no_server_on_the_usual_ports(monkeypatch):
    monkeypatch.setattr(discovery, "USUAL_URLS", (f"http://127.0.0.1:{free_port()}",))
    assert "--upstream" in problems(hstar("doctor", "--json"))["server"]["change"]


@pytest.mark.parametrize("file", ["state", "state/hstar.db"])
def test_an_unusable_store(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("Neither a folder nor a database. " * 10)
    assert list(problems(against(Machine(), "doctor", "--json")[0])) == ["store"]


@pytest.mark.real
def test_a_real_llama_server_with_its_cache_off():
    with llama_server(extra=["--no-cache-prompt"]) as url:
        assert list(problems(hstar("doctor", "--json", "--upstream", url))) == ["cache"]


@pytest.mark.real
def test_a_real_ollama_with_its_default_window():
    with ollama_server(window=4096, models=["slim"]) as url:
        assert "4,096" in problems(hstar("doctor", "--json", "--upstream", url))["window"]["found"]
