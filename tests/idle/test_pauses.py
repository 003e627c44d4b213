"""What is done while the human thinks."""

import time

import pytest

from hstar.conversation.foresight import hands_back
from hstar.dialects.registry import RESPONSES
from hstar.idle import pauses
from tests.support.agent import Agent
from tests.support.backend import simulated_backend
from tests.support.histories import user
from tests.support.proxy import eventually, proxy, stored_rows
from tests.support.real import free_port

FLOORS = {"min_history": 2000, "min_growth": 4000}
MACHINE = {"reply_tokens": 120, "decode_k": 20_000}
REMINDER = "\n<system-reminder>\nPlan mode is on.\n</system-reminder>"
OPENCODES = "\n<system-reminder>\n# Plan Mode - System Reminder\nOnly read.\n</system-reminder>\n"


def warm_ups(hstar):
    return hstar.metric("hstar_prewarms_total", outcome="done")


def answer(agent, text="Go on."):
    """The model's last reply joins the history, and the human speaks."""
    agent.messages += [agent.responses[-1].json()["choices"][0]["message"], user(text)]


def unread(backend):
    return backend.served[-1].prompt_tokens - backend.served[-1].cached_tokens


def finish_a_turn(agent, hstar, steps=5):
    """The simulated model never calls a tool, so only the pause tells a finished turn."""
    return agent.work(hstar, steps).ask(hstar)


def day(state_dir, pause, **settings):
    """Each turn's reason for a compaction, and the seconds of prefill that were waited for."""
    with (
        simulated_backend(**MACHINE) as backend,
        proxy(backend.url, state_dir, **FLOORS, **settings) as hstar,
    ):
        agent = Agent()
        for _ in range(12):
            finish_a_turn(agent, hstar)
            time.sleep(pause)
            answer(agent)
    waited = sum(served.prefill_seconds for served in backend.served if served.output_tokens > 1)
    return [row.compaction_reason for row in stored_rows(state_dir)], waited


def test_a_humans_pause_takes_the_compactions_and_a_quick_one_gets_none_early(tmp_path):
    (thinking, waited), (quick, waited_by_quick) = day(tmp_path / "a", 0.4), day(tmp_path / "b", 0)
    assert thinking.count("pause") > thinking.count("threshold")
    assert "pause" not in quick
    assert waited < 0.85 * waited_by_quick


def test_a_threshold_that_the_user_set_is_not_brought_forward(tmp_path):
    reasons, _ = day(tmp_path, 0.15, threshold=20_000)
    assert not {"pause", "cache_break"} & set(reasons)


def test_a_break_that_cannot_be_avoided_takes_a_compaction_with_it(tmp_path):
    with (
        simulated_backend(**MACHINE) as backend,
        proxy(backend.url, tmp_path, **FLOORS, prewarm=False) as hstar,
    ):
        agent = Agent(system="You are a careful engineer.\nNever push.")
        while len(agent.compactions) < 2:
            agent.work(hstar, 1)
        kept, threshold = int(agent.noted("tokens")[-1]), int(agent.noted("threshold")[-1])
        while int(agent.noted("tokens")[-1]) < (kept + threshold) / 2:
            agent.work(hstar, 1)
        agent.messages[0] = {"role": "system", "content": "You are a careful engineer."}
        assert agent.ask(hstar).headers["x-hstar-compaction"].startswith("reason=cache_break")


@pytest.mark.parametrize(("reminder", "is_known"), [(REMINDER, False), (OPENCODES, True)])
def test_a_reminder_is_foreseen_if_it_is_a_known_one_or_was_taken_back_once(tmp_path, reminder, is_known):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=100_000) as hstar:
        agent, read_again = Agent(), []
        finish_a_turn(agent, hstar, 1)
        answer(agent, "Plan it." + reminder)
        for turn in range(2):
            reminded = agent.messages[-1]
            finish_a_turn(agent, hstar)
            eventually(lambda turn=turn: warm_ups(hstar) == turn + is_known)
            reminded["content"] = reminded["content"].removesuffix(reminder)
            answer(agent, "Plan more." + reminder)
            agent.ask(hstar)
            read_again.append(unread(backend))
    assert read_again[0] < 50 if is_known else read_again[0] > 2000
    assert read_again[1] < 50
    assert stored_rows(tmp_path)[-1].action == "pass"


def test_nothing_is_sent_where_nothing_will_be_read_again(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=100_000) as hstar:
        finish_a_turn(Agent(), hstar)
        time.sleep(0.5)
    assert len(backend.served) == 6


@pytest.mark.parametrize("prewarm", [True, False])
def test_a_conversation_that_a_title_pushed_out_is_brought_back(tmp_path, prewarm):
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path, threshold=100_000, prewarm=prewarm) as hstar,
    ):
        finish_a_turn(agent := Agent(), hstar)
        hstar.chat("Generate a title for this chat.")
        eventually(lambda: warm_ups(hstar) == prewarm)
        answer(agent)
        assert agent.ask(hstar).headers["x-hstar-action"] == "pass"
    assert (unread(backend) < 50) is prewarm


def test_a_conversation_is_brought_back_after_its_server_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(pauses, "WATCH_EVERY_SECONDS", 0.05)
    port = free_port()
    with proxy(f"http://127.0.0.1:{port}", tmp_path, threshold=100_000) as hstar:
        with simulated_backend(port):
            finish_a_turn(agent := Agent(), hstar)
        time.sleep(0.5)
        with simulated_backend(port) as backend:
            eventually(lambda: warm_ups(hstar))
            answer(agent)
            agent.ask(hstar)
    assert unread(backend) < 50


def test_agents_that_share_a_server_get_no_work_in_their_pauses(tmp_path):
    with simulated_backend(**MACHINE) as backend, proxy(backend.url, tmp_path, **FLOORS) as hstar:
        agents = [Agent(f"Task {number}.") for number in range(4)]
        for _ in range(20):
            for agent in agents:
                agent.work(hstar, 1)
            time.sleep(0.08)
    assert len(backend.served) == 80


def test_side_requests_that_go_on_and_on_stop_bringing_a_conversation_back(tmp_path, monkeypatch):
    monkeypatch.setattr(pauses, "SETTLE_SECONDS", 0.01)
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=100_000) as hstar:
        finish_a_turn(Agent(), hstar)
        for number in range(10):
            hstar.chat(f"Generate a title for chat {number}.")
            time.sleep(0.15)
    assert 1 <= sum(served.output_tokens == 1 for served in backend.served) <= 4


@pytest.mark.parametrize("kind", ["function_call", "custom_tool_call", "local_shell_call"])
def test_a_call_of_any_kind_is_no_pause(kind):
    call = {"type": kind, "call_id": "c1", "name": "apply_patch", "input": "*** Begin Patch"}
    assert not hands_back(RESPONSES, {"output": [call]})
    assert hands_back(RESPONSES, {"output": []})
