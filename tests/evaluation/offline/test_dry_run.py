import asyncio

from hstar.dialects.registry import CHAT
from hstar.evaluation.offline.dry_run import dry_run
from hstar.learning.workload import WorkloadStats
from tests.support.agent import Agent
from tests.support.backend import says, scripted
from tests.support.conversations import SMALL
from tests.support.proxy import proxy


def test_a_dry_run_compacts_where_the_proxy_does_when_its_server_counts_nothing(tmp_path):
    with (
        scripted(default=says(usage=None)) as backend,
        proxy(backend.url, tmp_path, threshold=4000, keep=2500, window=SMALL.window) as hstar,
    ):
        agent = Agent().work(hstar, 20)
    run = asyncio.run(dry_run(CHAT, CHAT.read({"messages": agent.messages[:-2]}), SMALL, WorkloadStats()))
    assert [each.before.prompt.transcript.model_turns for each in run.compactions] == agent.compactions != []
    assert run.final.prompt.written_into({}, CHAT)["messages"] == backend.bodies[-1]["messages"]


def test_a_recall_comes_into_force_but_is_no_compaction():
    agent = Agent(lines=15)
    for number in [*range(20), 0]:
        agent.read(f"part{number}")
    first_read, agent.messages[-1]["content"] = agent.messages[3]["content"], "Unchanged since the last read."
    run = asyncio.run(dry_run(CHAT, CHAT.read({"messages": agent.messages}), SMALL, WorkloadStats()))
    assert {change.reason for change in run.compactions} == {"threshold"}
    assert run.final.prompt.kept()[-1][1].text.endswith(first_read)
