"""Instructions and recall, through the proxy."""

import json

import pytest

from tests.support.agent import Agent, cache_breaks, prompts_of
from tests.support.backend import simulated_backend
from tests.support.chats import long_chat
from tests.support.histories import assistant, turns, user
from tests.support.proxy import proxy, serve_process

SMALL = {"threshold": 5000, "keep": 2500, "prewarm": False}


def last_prompt(backend):
    return "\n".join(message["content"] for message in backend.served[-1].messages)


def answerable(state_dir, seed, **settings):
    """The share of a long chat's questions that reach the model with their answer."""
    messages, questions = long_chat(seed)
    found = 0
    with simulated_backend(window=8192) as backend, proxy(backend.url, state_dir, **settings) as hstar:
        for length in turns(messages):
            hstar.chat(messages[:length]).raise_for_status()
        for fact, question in questions:
            messages.append(user(question))
            hstar.chat(messages).raise_for_status()
            found += fact in last_prompt(backend)
            messages.append(assistant("Let me think about that."))
    return found / len(questions)


@pytest.mark.parametrize("seed", range(2))
def test_a_question_about_early_turns_reaches_the_model_with_its_answer(tmp_path, seed):
    assert answerable(tmp_path, seed) >= 0.7


def test_recall_can_be_turned_off(tmp_path):
    assert answerable(tmp_path, 0, recall=False) < 0.5


def test_what_is_recalled_stays_through_a_restart_and_breaks_no_cache(tmp_path):
    with simulated_backend() as backend:
        with proxy(backend.url, tmp_path, **SMALL) as hstar:
            agent = Agent(lines=15).work(hstar, 24)
            first_result = agent.messages[3]["content"]
            agent.read("part2")
            agent.messages[-1]["content"] = "This file is unchanged since it was last read."
            headers = agent.ask(hstar).headers
        with proxy(backend.url, tmp_path, **SMALL) as hstar:
            agent.read("next")
            agent.ask(hstar)
    assert (headers["x-hstar-action"], headers["x-hstar-events"]) == ("reuse", "recall")
    assert backend.served[-1].messages[-3]["content"].endswith(first_result)
    assert cache_breaks(prompts_of(backend)) == agent.compactions != []


def test_instructions_larger_than_the_threshold_stay_and_compactions_stay_rare(tmp_path):
    rules = [f"Rule {n}: " + f"the column number {n} must keep its precision. " * 30 for n in range(20)]
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent = Agent(lines=15).work(hstar, 1)
        for rule in rules:
            agent.messages += [assistant("Anything else."), user(rule)]
        agent.work(hstar, 40)
    assert all(rule.strip() in last_prompt(backend) for rule in rules)
    assert 1 <= len(agent.compactions) <= 10


def test_instructions_that_go_are_counted_in_the_event(tmp_path):
    messages, _ = long_chat(0)
    with simulated_backend(window=8192) as backend, proxy(backend.url, tmp_path) as hstar:
        event = hstar.chat(messages[:-1]).headers["x-hstar-compaction"]
    assert f"[{event.rpartition('instructions_dropped=')[2]} of these messages did not fit" in last_prompt(
        backend
    )


def test_pins_are_set_by_flags_and_a_pattern_may_hold_a_comma(tmp_path):
    flags = [
        "--threshold",
        5000,
        "--keep",
        2500,
        "--pin-tools",
        "lookup,crm_*",
        "--pin-patterns",
        r"OPS-\d{1,4}",
    ]
    with simulated_backend() as backend, serve_process(backend.url, tmp_path, *flags) as hstar:
        agent = Agent()
        agent.read("contract", said="I am told that this is for OPS-17.")
        agent.messages[-2]["tool_calls"][0]["function"] = {
            "name": "crm_get",
            "arguments": json.dumps({"id": 1}),
        }
        contract = agent.messages[-1]["content"]
        agent.work(hstar, 25)
    block = last_prompt(backend).partition("</earlier_messages>")[0]
    assert contract in block and "I am told that this is for OPS-17." in block
