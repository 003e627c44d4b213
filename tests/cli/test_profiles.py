import json

import pytest
from click.testing import CliRunner

from hstar.cli import main
from tests.support.agent import TASK, Agent
from tests.support.backend import simulated_backend
from tests.support.proxy import eventually, proxy, stored_profiles


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A state folder, and the agent that taught it."""
    state = tmp_path_factory.mktemp("state")
    with simulated_backend(model="[red]qwen") as backend, proxy(backend.url, state, prewarm=False) as hstar:
        return state, Agent(lines=80).work(hstar, 40)


def test_profiles_are_listed_as_a_table_and_as_json(learned):
    [profile] = json.loads(run("profiles", "--state-dir", learned[0], "--json").stdout)
    assert (profile["model"], profile["backend"]) == ("[red]qwen", "llama.cpp")
    assert (profile["observations"], profile["learned"]) == (40, True)
    assert (profile["prefill"]["s0"], profile["decode"]["k"]) == pytest.approx((3027, 31_776), rel=0.01)
    table = run("profiles", "--state-dir", learned[0]).stdout
    assert "[red]qwen" in table and f"{profile['threshold']:,}" in table


def test_an_empty_store_is_an_empty_list(tmp_path):
    assert json.loads(run("profiles", "--state-dir", tmp_path, "--json").stdout) == []


def test_a_reset_reaches_a_running_proxy(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent().work(hstar, 14)
        eventually(lambda: [each for each in stored_profiles(tmp_path) if each.observations == 14])
        assert int(agent.noted("threshold")[-1]) < 100_000
        assert "There are: simulated" in run("profiles", "--state-dir", tmp_path, "--reset", "other").output
        assert run("profiles", "--state-dir", tmp_path, "--reset", "simulated").exit_code == 0
        eventually(lambda: int(hstar.chat().headers["x-hstar-threshold"]) > 200_000)


def test_explain_shows_where_why_and_what_stays(learned, tmp_path):
    state, agent = learned
    path = tmp_path / "request.json"
    path.write_text(json.dumps({"messages": agent.messages}))
    told = run("explain", path, "--state-dir", state).stdout
    for part in ("That is H*", "after message ", "stay: the head", " go ", "stay whole", "src/part2.py"):
        assert part in told
    assert "no curves have been learned" in run("explain", path, "--state-dir", tmp_path).stdout
    assert (
        "Nowhere yet"
        in run("explain", path, "--state-dir", tmp_path, "--window", 200_000, "--threshold", "80%").stdout
    )


def test_explain_names_what_is_wrong_with_a_file(tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps([{"role": "user", "content": TASK}, {"role": "user", "content": 1}]))
    result = run("explain", path, "--state-dir", tmp_path)
    assert result.exit_code == 1 and "messages[1].content" in result.output


def test_serve_names_a_wrong_flag_value_and_a_port_that_is_taken(tmp_path):
    assert "--prefer" in run("serve", "--prefer", "both").output
    with simulated_backend() as backend:
        port = backend.url.rpartition(":")[2]
        result = run("serve", "--upstream", backend.url, "--port", port, "--state-dir", tmp_path)
    assert f"Cannot listen on 127.0.0.1:{port}" in result.output
