"""Which requests are one run, and noticing a client that compacts by itself."""

import pytest

from hstar.doctor.diagnosis import Level, of_traffic
from tests.support.agent import TASK, Agent
from tests.support.backend import refuses
from tests.support.pages import text_of
from tests.support.proxy import proxy, stored_rows


def the_run(agent):
    (run,) = set(agent.noted("run"))
    return run


def take_turns(hstar, agents, turns):
    for _ in range(turns):
        for number, agent in enumerate(agents):
            agent.ask(hstar)
            agent.read(f"part{number}_{len(agent.messages)}", lines=2)


def test_runs_of_one_task_have_their_own_ids_across_a_restart(backend, tmp_path):
    agents = [Agent() for _ in range(3)]
    for _ in range(2):
        with proxy(backend.url, tmp_path) as hstar:
            take_turns(hstar, agents, 4)
    assert len(set(map(the_run, agents))) == 3
    assert len({name for agent in agents for name in agent.noted("conversation")}) == 1


def test_a_rerun_that_goes_exactly_alike_is_another_run(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        first, second = Agent().work(hstar, 5), Agent().work(hstar, 7)
    assert the_run(first) != the_run(second)


def test_another_task_with_the_same_steps_is_another_run(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        first, second = Agent().work(hstar, 5), Agent("Tidy the docs.")
        second.messages += first.messages[2:]
        assert the_run(first) != the_run(second.work(hstar, 2))


def test_retries_edits_and_missed_turns_stay_in_the_run(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        agent = Agent().work(hstar, 6)
        agent.ask(hstar)
        agent.ask(hstar)
        agent.messages[4] = agent.messages[4] | {"content": "Reworded."}
        agent.work(hstar, 2)
        agent.messages[1] = {"role": "user", "content": f"Today is Tuesday.\n{TASK}"}
        agent.work(hstar, 2)
        for step in range(9):
            agent.read(f"elsewhere{step}")
        agent.work(hstar, 2)
    assert the_run(agent)
    assert {row.client_compacted for row in stored_rows(tmp_path)} == {None}


def test_a_first_turn_that_failed_does_not_claim_its_retry(backend, tmp_path):
    backend.script.append(refuses(403))
    with proxy(backend.url, tmp_path) as hstar:
        agent = Agent()
        failed = hstar.chat(agent.messages)
        assert the_run(agent.work(hstar, 3)) != failed.headers["x-hstar-run"]


def test_going_far_back_begins_a_run_that_inherits_the_steering(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        agent = Agent().work(hstar, 4)
        run = the_run(agent)
        hstar.http.post(f"/hstar/runs/{run}/stop")
        agent.work(hstar, 10)
        del agent.messages[8:]
        agent.read("another_way")
        fork = agent.ask(hstar).headers["x-hstar-run"]
        assert fork != run
        assert "Resume compacting" in hstar.http.get(f"/hstar/runs/{fork}").text
    assert {row.client_compacted for row in stored_rows(tmp_path)} == {None}


def drops_the_middle(messages):
    return [*messages[:2], *messages[-4:]]


def summarises(messages):
    return [messages[0], {"role": "user", "content": "So far: I read the files."}, *messages[-4:]]


def clears_results(messages):
    return [each | {"content": "[cleared]"} if each["role"] == "tool" else each for each in messages]


def summarises_as_claude_code(messages):
    opening = "This session is being continued from a previous conversation that ran out of context."
    return [messages[0], {"role": "user", "content": opening}]


@pytest.mark.parametrize(
    ("compact", "user_agent", "advice"),
    [
        (drops_the_middle, "python-httpx", "Turn off its compaction"),
        (summarises, "QwenCode/0.24", "contextWindowSize"),
        (clears_results, "opencode/1.19", "compaction.prune"),
        (summarises_as_claude_code, "python-httpx", "DISABLE_AUTO_COMPACT=1"),
    ],
)
def test_a_client_that_compacts_is_told_of_everywhere(backend, tmp_path, caplog, compact, user_agent, advice):
    with proxy(backend.url, tmp_path) as hstar:
        agent = Agent(headers={"user-agent": user_agent}).work(hstar, 12)
        assert "its own history" not in hstar.http.get("/hstar/").text
        agent.messages = compact(agent.messages)
        agent.work(hstar, 3)
        for page in ("/hstar/", f"/hstar/runs/{agent.noted('run')[-1]}"):
            assert advice in text_of(hstar.http.get(page).text)
    assert caplog.text.count(advice) == 1
    finding, *costs = of_traffic(stored_rows(tmp_path), {})
    assert (finding.level, finding.topic) == (Level.PROBLEM, "client")
    assert [(each.level, each.topic) for each in costs] in ([], [(Level.NOTE, "prefix")])
    assert advice in finding.change
