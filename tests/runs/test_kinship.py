"""Telling a continuation, a fork, a subagent, a side request and a stranger apart."""

import json
import random
import time
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.agent import TASK, Agent, cache_breaks
from tests.support.backend import says, scripted, simulated_backend, tool_call
from tests.support.histories import assistant, user
from tests.support.proxy import eventually, proxy, stored_profiles, stored_rows
from tests.support.retellings import entries, request

CODER, CRITIC = "You are the coder. Write the fix.", "You are a strict critic. Find faults."
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
REMINDER = "<system-reminder>\nPlan mode is on.\n</system-reminder>"
TITLE = "You name chats. Generate a short title for this conversation."


def kin_of(state_dir):
    return [row.kin for row in stored_rows(state_dir)]


def only(agent, header):
    (value,) = set(agent.noted(header))
    return value


@pytest.mark.parametrize("restarts", [False, True])
def test_a_coder_and_a_critic_with_one_task_and_the_same_steps_stay_apart(backend, tmp_path, restarts):
    coder, critic = Agent(system=CODER), Agent(system=CRITIC)
    with ExitStack() as serving:
        hstar = serving.enter_context(proxy(backend.url, tmp_path))
        for turn, order in enumerate([(coder, critic), (critic, coder)] * 3):
            if restarts and turn > 1:
                serving.close()
                hstar = serving.enter_context(proxy(backend.url, tmp_path))
            for agent in order:
                agent.work(hstar, 1)
    for header in ("run", "conversation"):
        assert only(coder, header) != only(critic, header)


@pytest.mark.parametrize("task", ["What is a tariff?", TASK])
def test_a_chat_that_also_has_done_in_it_takes_over_no_run_and_no_stop(backend, tmp_path, task):
    with proxy(backend.url, tmp_path) as hstar:
        agent = Agent().work(hstar, 6)
        agent.messages += [assistant("Done."), user("Thanks.")]
        run = agent.ask(hstar).headers["x-hstar-run"]
        hstar.http.post(f"/hstar/runs/{run}/stop")
        other = hstar.chat([agent.messages[0], user(task), assistant("Done."), user("Why?")])
        assert other.headers["x-hstar-run"] != run
        assert "Resume compacting" not in hstar.http.get(f"/hstar/runs/{other.headers['x-hstar-run']}").text
        assert only(agent.work(hstar, 2), "run") == run
    assert {row.client_compacted for row in stored_rows(tmp_path)} == {None}


@pytest.mark.parametrize(
    "reminded",
    [
        lambda task: [user(f"{REMINDER}\n{task}")],
        lambda task: [user(task), user(REMINDER)],
        lambda task: [user(f"Today is a Tuesday.\n{task}")],
        lambda task: [user(f"{task}\n\nAnswer with a diff.")],
    ],
    ids=["tagged", "apart", "before", "after"],
)
def test_a_reminder_that_comes_and_goes_moves_no_conversation_of_a_pool(tmp_path, reminded):
    with scripted() as one, scripted() as two, proxy([one.url, two.url], tmp_path) as hstar:
        for number in range(20):
            agent = Agent(task := f"Fix bug {number}.", lines=1)
            for turn in range(4):
                system, plain, *steps = agent.messages
                hstar.chat([system, *(reminded(task) if (turn + number) % 2 else [plain]), *steps])
                agent.read(f"part{turn}")
    rows = stored_rows(tmp_path)
    assert len({(row.run, row.conversation, row.upstream) for row in rows}) == 20
    assert len({row.upstream for row in rows}) == 2


def test_a_clock_in_the_system_prompt_stops_neither_learning_nor_warm_ups(tmp_path):
    agent = Agent()
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=9000, keep=4000) as hstar:
        for turn in range(36):
            rules = "Keep each change small. " * 300
            agent.messages[0] = {"role": "system", "content": f"{rules}It is 10:{turn:02}."}
            agent.work(hstar, 1)
            time.sleep(0.06)
        assert hstar.metric("hstar_prewarms_total") > 0
    assert only(agent, "run") and only(agent, "conversation")
    growth = (int(agent.noted("tokens")[5]) - int(agent.noted("tokens")[3])) / 2
    assert stored_profiles(tmp_path)[0].typical.growth_per_turn == pytest.approx(growth, rel=0.1)


def test_titles_and_summaries_are_not_listed_as_runs(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        sides = [hstar.chat([{"role": "system", "content": TITLE}, user(TASK)])]
        agent = Agent(tools=TOOLS).work(hstar, 3)
        notes = [{"role": "system", "content": "Take notes on this."}, *agent.messages[1:], user("Notes?")]
        sides += [hstar.chat(notes), hstar.chat(request(entries()))]
        run = only(agent.work(hstar, 2), "run")
        eventually(lambda: len(stored_rows(tmp_path)) == 8)
        page = hstar.http.get("/hstar/").text
    assert run in page
    assert not any(side.headers["x-hstar-run"] in page for side in sides)
    side, going_on = ["side_request"], ["continuation"]
    assert kin_of(tmp_path) == [*side, "stranger", *going_on * 2, *side * 2, *going_on * 2]


def test_a_subagent_has_a_run_of_its_own_without_its_parents_stop(backend, tmp_path):
    brief = "Look through the exporter.\nReport where rows are dropped."
    with proxy(backend.url, tmp_path) as hstar:
        parent = Agent(tools=TOOLS).work(hstar, 2)
        hstar.http.post(f"/hstar/runs/{only(parent, 'run')}/stop")
        backend.script.append(says(None, "tool_calls", tool_calls=[tool_call(json.dumps({"prompt": brief}))]))
        parent.ask(hstar)
        child = Agent(f"{REMINDER}\n{brief}", tools=TOOLS).work(hstar, 2)
        assert "Resume compacting" not in hstar.http.get(f"/hstar/runs/{only(child, 'run')}").text
    first = stored_rows(tmp_path)[3]
    assert (first.kin, first.parent_run) == ("subagent", only(parent, "run"))


def test_a_handoff_is_a_fork_that_keeps_the_users_choices_and_the_first_agent_can_come_back(
    backend, tmp_path
):
    with proxy(backend.url, tmp_path) as hstar:
        coder = Agent(system=CODER).work(hstar, 3)
        hstar.http.post(f"/hstar/runs/{only(coder, 'run')}/stop")
        critic = Agent(system=CRITIC)
        critic.messages[1:] = coder.messages[1:]
        fork = only(critic.work(hstar, 3), "run")
        assert "Resume compacting" in hstar.http.get(f"/hstar/runs/{fork}").text
        coder.messages[1:] = critic.messages[1:]
        assert only(coder.work(hstar, 2), "run") != fork
    assert kin_of(tmp_path)[3] == "fork"


class LookAlike(Agent):
    """Shares its task with the others. It differs in its persona, or only in what its model answers."""

    def __init__(self, number, rng):
        super().__init__(system=rng.choice([CODER, CRITIC]), tools=TOOLS)
        self.mark, self.rng, self.persona, self.prompts = (
            f"agent{number}x",
            rng,
            self.messages[0]["content"],
            [],
        )

    def step(self, hstar, backend, call_id):
        rng = self.rng
        self.messages[0] = {"role": "system", "content": f"{self.persona} It is {rng.randrange(24)}:00."}
        self.messages[1] = (
            user(TASK) if self.compactions or rng.random() < 0.7 else user(f"{REMINDER}\n{TASK}")
        )
        call = tool_call('{"path": "a.py"}', "read", call_id)
        stops = len(self.messages) > 2 and rng.random() < 0.2
        reply = {"content": "Done."} if stops else {"content": "Reading.", "tool_calls": [call]}
        backend.script.append(says(usage=None, **reply))
        self.ask(hstar)
        self.prompts.append(backend.bodies[-1]["messages"])
        record = "\n".join(f"row_{n} = load({self.mark}, {n})" for n in range(50))
        result = {"role": "tool", "tool_call_id": call_id, "content": record}
        self.messages += [{"role": "assistant"} | reply, user("Go on.") if stops else result]


@pytest.mark.parametrize("seed", range(6))
def test_interleaved_look_alikes_never_share_a_plan_a_run_or_a_choice(backend, tmp_path, seed):
    rng, ids = random.Random(seed), count()
    stopped, *others = agents = [LookAlike(number, rng) for number in range(4)]
    with proxy(backend.url, tmp_path, threshold=3500, keep=2000, window=65_536, prewarm=False) as hstar:
        for agent in rng.sample(agents * 14, 56):
            agent.step(hstar, backend, f"call_{next(ids)}")
            if agent is stopped and len(agent.responses) == 1:
                hstar.http.post(f"/hstar/runs/{only(agent, 'run')}/stop")
    assert len({only(agent, "run") for agent in agents}) == 4
    assert stopped.compactions == []
    for agent in others:
        assert agent.compactions
        since = [prompt[1:] for prompt in agent.prompts[agent.compactions[0] + 1 :]]
        assert [turn + agent.compactions[0] + 1 for turn in cache_breaks(since)] == [
            turn for turn in agent.compactions if turn > agent.compactions[0] + 1
        ]
    for agent in agents:
        assert {other.mark for other in agents if other.mark in str(agent.prompts)} == {agent.mark}
