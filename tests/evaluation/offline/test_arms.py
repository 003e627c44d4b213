import asyncio

from hstar.dialects.registry import CHAT
from hstar.evaluation.offline.arms import Hstar
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import turn_starts
from tests.support.agent import Agent
from tests.support.backend import says, scripted
from tests.support.conversations import SMALL
from tests.support.proxy import proxy


def following(messages):
    arm = Hstar.starting(SMALL, WorkloadStats(), None)
    for end in (*turn_starts(messages), len(messages)):
        asyncio.run(arm.fit(messages[:end]))
    return arm


def test_hstars_arm_compacts_where_the_proxy_does_when_its_server_counts_nothing(tmp_path):
    with (
        scripted(default=says(usage=None)) as backend,
        proxy(backend.url, tmp_path, threshold=4000, keep=2500, window=SMALL.window) as hstar,
    ):
        agent = Agent().work(hstar, 20)
    run = following(agent.messages[:-2])
    assert [each.before.prompt.transcript.model_turns for each in run.compactions] == agent.compactions != []
    assert run.latest.prompt.written_into({}, CHAT)["messages"] == backend.bodies[-1]["messages"]


def test_a_recall_comes_into_force_but_is_no_compaction():
    agent = Agent(lines=15)
    for number in [*range(20), 0]:
        agent.read(f"part{number}")
    first_read, agent.messages[-1]["content"] = agent.messages[3]["content"], "Unchanged since the last read."
    run = following(agent.messages)
    assert {change.reason for change in run.compactions} == {"threshold"}
    assert run.latest.prompt.kept()[-1][1].text.endswith(first_read)
