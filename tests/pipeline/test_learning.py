"""Learning through the proxy: under load, and saying why when it cannot."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agent import Agent
from tests.support.backend import says, scripted, simulated_backend
from tests.support.commands import hstar as command
from tests.support.proxy import proxy, stored_profiles


@pytest.mark.parametrize("fields", [{}, {"tools": [{"type": "function", "function": {"name": "read"}}]}])
def test_four_agents_at_once_on_a_server_without_timings_are_learned_from(tmp_path, fields):
    agents = [
        Agent(f"Task {number}", lines=20 + 15 * number, model="simulated", **fields) for number in range(4)
    ]
    with (
        simulated_backend(flavour="vllm", slots=8, speed=20) as backend,
        proxy(backend.url, tmp_path) as hstar,
        ThreadPoolExecutor(4) as threads,
    ):
        list(threads.map(lambda agent: agent.work(hstar, 25), agents))
    [profile] = stored_profiles(tmp_path)
    assert profile.learned and profile.observations >= 90


@pytest.mark.parametrize(
    ("reply", "cause", "level"),
    [(says(usage=None), "carry no token counts", "problem"), (says(), "No prompt has reached", "note")],
)
def test_the_log_the_page_and_the_doctor_say_why_nothing_is_learned(tmp_path, caplog, reply, cause, level):
    with scripted(default=reply) as backend:
        with proxy(backend.url, tmp_path) as hstar:
            for number in range(45):
                assert (cause in caplog.text) <= (number >= 39)
                hstar.chat(f"Hello {number}")
            assert cause in hstar.http.get("/hstar/").text
        checkup = command(
            "doctor", "--upstream", backend.url, "--state-dir", tmp_path, "--no-probe", "--json"
        )
    assert caplog.text.count(cause) == 1
    assert [each["level"] for each in json.loads(checkup.output) if cause in each["found"]] == [level]
