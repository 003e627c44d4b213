import asyncio

from hstar.background import compactor
from hstar.conversation.decide import Decision, decision_for
from hstar.dialects.registry import CHAT
from hstar.evaluation.dry_run import dry_run
from hstar.learning.workload import WorkloadStats
from tests.support.agent import Agent
from tests.support.backend import says, scripted
from tests.support.conversations import SMALL, request_after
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


def test_a_recall_comes_into_force_but_is_no_compaction(monkeypatch):
    def recall_at_the_end(assessment, _):
        sizes = decision_for("threshold", assessment)
        at_end = assessment.prompt.transcript.model_turns == 12
        return Decision("recall", sizes.keep, sizes.ceiling) if at_end else None

    def plan(decision, prompt, rules, carry_out=Decision.carry_out):
        return carry_out(Decision("threshold", decision.keep, decision.ceiling), prompt, rules)

    monkeypatch.setattr(compactor, "due_now", recall_at_the_end)
    monkeypatch.setattr(Decision, "carry_out", plan)
    run = asyncio.run(dry_run(CHAT, request_after(12), SMALL, WorkloadStats()))
    assert run.compactions == [] and run.final.prompt.plan is not None
