import json
from copy import deepcopy

import pytest

from hstar.simulator.backend import Machine
from tests.support.agent import TASK, Agent, cache_breaks, prompts_of, source_file
from tests.support.backend import refuses, scripted, simulated_backend
from tests.support.proxy import proxy, stored_profiles, stored_rows

SMALL = {"threshold": 5000, "keep": 2500, "prewarm": False}


def test_a_profile_is_learned_and_its_threshold_enforced(tmp_path):
    with simulated_backend(reply_tokens=200) as backend:
        with proxy(backend.url, tmp_path, prewarm=False) as hstar:
            agent = Agent(lines=80).work(hstar, 60)
        [profile] = stored_profiles(tmp_path)
        with proxy(backend.url, tmp_path) as hstar:
            at_once = int(hstar.chat().headers["x-hstar-threshold"])
    thresholds = list(map(int, agent.noted("threshold")))
    assert thresholds[0] == round(0.8 * Machine.window)
    assert 18_000 < thresholds[-1] < 30_000 and 18_000 < at_once < 30_000
    assert max(served.prompt_tokens for served in backend.served) < 30_000
    assert cache_breaks(prompts_of(backend)[:-1]) == agent.compactions and len(agent.compactions) >= 3
    assert profile.learned
    assert profile.speeds.prefill.line.k == pytest.approx(Machine.prefill_k, rel=0.02)
    assert profile.speeds.decode.line.k == pytest.approx(Machine.decode_k, rel=0.02)
    assert sum(row.estimated_seconds_saved or 0 for row in stored_rows(tmp_path)) > 0


def test_a_flat_curve_loses_no_history(tmp_path):
    flat = {"prefill_k": 1e15, "decode_k": 1e15, "window": 65_536}
    with simulated_backend(**flat) as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent(lines=100).work(hstar, 30)
    assert not agent.compactions
    assert int(agent.noted("threshold")[-1]) == 65_536 - 4096


def test_ten_thousand_tokens_of_history_survive_beside_a_large_head(tmp_path):
    with simulated_backend(reply_tokens=300) as backend, proxy(backend.url, tmp_path, prewarm=False) as hstar:
        agent = Agent(system="Mind the house rules. " * 1460, lines=80).work(hstar, 50)
    head = backend.served[0].prompt_tokens
    assert head > 8000 and len(agent.compactions) >= 2
    assert all(backend.served[turn].prompt_tokens - head >= 10_000 for turn in agent.compactions)


def test_a_head_above_the_threshold_does_not_compact_every_turn(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=4000, prewarm=False) as hstar:
        agent = Agent(system="Mind the house rules. " * 1000, lines=15).work(hstar, 40)
    assert 1 <= len(agent.compactions) <= 8


def test_forks_retries_and_interleaved_agents_each_keep_their_prefix(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        first, second = Agent(), Agent("Write the release notes.")
        for _ in range(12):
            first.work(hstar, 1), second.work(hstar, 1)
        prompts = prompts_of(backend)
        assert cache_breaks(prompts[::2]) == first.compactions != []
        assert cache_breaks(prompts[1::2]) == second.compactions != []
        for turn in (first.compactions[-1], first.compactions[0] - 1, 11):
            hstar.chat(first.messages[: 2 + 2 * turn])
            assert backend.served[-1].messages == prompts[2 * turn]


def test_an_early_edit_does_not_lose_the_plan(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent = Agent()
        while len(agent.compactions) < 3:
            agent.work(hstar, 1)
        agent.messages[3] = agent.messages[3] | {"content": "[old output cleared]"}
        agent.work(hstar, 2)
    assert agent.noted("action")[-2:] == ["reuse", "reuse"]


@pytest.mark.parametrize("flavour", ["llama.cpp", "vllm", "ollama"])
def test_a_result_larger_than_the_window_is_cut_visibly_and_the_task_stays(tmp_path, flavour):
    with simulated_backend(flavour=flavour, window=4096) as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent().work(hstar, 2)
        agent.read("huge", lines=3000)
        agent.work(hstar, 8)
    assert "cut to fit the context window" in backend.served[2].messages[-1]["content"]
    assert all(prompt[1]["content"].startswith(TASK) for prompt in prompts_of(backend))


def test_a_head_that_ollama_would_cut_silently_is_refused(tmp_path):
    with simulated_backend(flavour="ollama", window=2048) as backend, proxy(backend.url, tmp_path) as hstar:
        error = hstar.chat(source_file("big", 500)).json()["error"]
    assert error["code"] == "context_length_exceeded" and "2048" in error["message"]
    assert not backend.served


def test_a_head_that_cannot_fit_gets_the_servers_own_error(tmp_path):
    with simulated_backend(window=2048) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat(source_file("big", 500)).json()["error"]["type"] == "exceed_context_size_error"


@pytest.mark.parametrize("flavour", ["llama.cpp", "vllm"])
def test_after_an_overflow_it_compacts_harder_and_retries(tmp_path, flavour):
    with simulated_backend(flavour=flavour) as backend, proxy(backend.url, tmp_path, prewarm=False) as hstar:
        agent = Agent().work(hstar, 14)
        backend.machine = Machine(flavour=flavour, window=4096)
        agent.work(hstar, 8)
        assert hstar.metric("hstar_compactions_total", reason="overflow") >= 1
    assert agent.noted("compaction")[14].startswith("reason=overflow")
    assert not any("overflow" in (note or "") for note in agent.noted("compaction")[15:])


def test_a_window_that_is_never_stated_is_found_by_overflowing_it(tmp_path):
    def limited(wire):
        too_long = len(json.dumps(wire.body["messages"])) > 12_000
        (refuses(400, "Too long.", code="context_length_exceeded") if too_long else backend.default)(wire)

    with scripted(*[limited] * 60) as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent(lines=20).work(hstar, 30)
    assert agent.noted("threshold")[0] == "none"
    assert len(backend.requests) <= 34


def test_the_output_cap_is_lowered_before_history_is_cut(tmp_path):
    with simulated_backend(flavour="vllm", window=8192) as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent(max_tokens=8192).work(hstar, 5)
    assert not agent.compactions
    assert all(2000 < served.output_tokens <= 8192 - served.prompt_tokens for served in backend.served)


def test_shadow_changes_nothing_but_learns_and_reports_the_saving(tmp_path):
    with simulated_backend(reply_tokens=300) as backend:
        with proxy(backend.url, tmp_path, shadow=True, preset="window,sanitize") as hstar:
            agent = Agent(lines=80).work(hstar, 30)
        assert prompts_of(backend) == [agent.messages[: 2 + 2 * turn] for turn in range(30)]
        with proxy(backend.url, tmp_path, threshold="100%") as hstar:
            assert agent.ask(hstar).headers["x-hstar-action"] == "pass"
    assert agent.noted("action")[-2] == "shadow"
    assert stored_profiles(tmp_path)[0].learned
    assert sum(row.estimated_seconds_saved or 0 for row in stored_rows(tmp_path)) > 0


def test_the_window_preset_trims_in_steps_and_caps_results_on_first_sight(tmp_path):
    settings = {"preset": "window", "tool_result_chars_by_tool": {"read": 500}}
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **settings) as hstar:
        agent = Agent().work(hstar, 30)
    prompts = prompts_of(backend)
    assert max(len(prompt) - 1 for prompt in prompts) <= 21
    assert cache_breaks(prompts) == agent.compactions and 2 <= len(agent.compactions) <= 8
    assert "[Earlier conversation trimmed — " in prompts[-1][1]["content"]
    assert prompts[1][-1]["content"].startswith(agent.messages[3]["content"][:500])
    assert prompts[1][-1]["content"].endswith("[truncated]") and len(prompts[1][-1]["content"]) < 520


def test_the_sanitize_preset_spares_the_head(tmp_path):
    messages = [
        {"role": "user", "content": "Fix\n\nthis"},
        {"role": "assistant", "content": "Here:\n\n```python\ndef f(:\n    pass\n```"},
        {"role": "user", "content": "No.\n\nAgain."},
    ]
    with scripted() as backend, proxy(backend.url, tmp_path, preset="sanitize") as hstar:
        hstar.chat(deepcopy(messages))
    task, reply, request = (message["content"] for message in backend.bodies[0]["messages"])
    assert (task, request) == ("Fix\n\nthis", "No.\nAgain.")
    assert "# [Sanitizer Warning: SyntaxError at line 1" in reply


def test_usage_is_the_forwarded_prompts_until_the_history_nears_a_limit(tmp_path):
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path, max_request_messages=50, **SMALL) as hstar,
    ):
        agent = Agent().work(hstar, 24)
    told = [response.json()["usage"]["prompt_tokens"] for response in agent.responses]
    assert told[:20] == [served.prompt_tokens for served in backend.served][:20]
    assert told[-1] == int(agent.noted("original-tokens")[-1]) > 2 * backend.served[-1].prompt_tokens


def test_no_prompt_text_is_stored(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        assert Agent().work(hstar, 12).compactions
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"simulated" in stored and b"nightly" not in stored and b"compute_part" not in stored


def test_a_threshold_is_held_between_compactions(tmp_path):
    with simulated_backend(reply_tokens=200) as backend, proxy(backend.url, tmp_path, prewarm=False) as hstar:
        Agent("Warm up the profile.", lines=80).work(hstar, 70)
        agent = Agent(lines=80).work(hstar, 40)
    first, second = agent.compactions[:2]
    assert len(set(agent.noted("threshold")[first + 1 : second])) == 1
