"""Warm-ups, summaries, and learning what forgetting costs."""

import time

import pytest

from tests.support.agent import Agent, cache_breaks, prompts_of
from tests.support.backend import refuses, says, scripted, simulated_backend
from tests.support.proxy import eventually, proxy, stored_profiles, stored_rows

SMALL = {"threshold": 9000, "keep": 4000}


def work_with_pauses(agent, hstar, turns):
    for _ in range(turns):
        agent.work(hstar, 1)
        time.sleep(0.06)
    return agent


def test_the_rebuild_is_done_in_the_pause_before_the_turn(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent = work_with_pauses(Agent(), hstar, 36)
        assert hstar.metric("hstar_prewarm_seconds_total", outcome="done") > 0
    turns = [served for served in backend.served if served.output_tokens > 1]
    rows = stored_rows(tmp_path)
    assert len(rows) == len(turns) == 36
    assert cache_breaks([served.messages for served in turns]) == agent.compactions != []
    for turn in agent.compactions:
        assert turns[turn].prompt_tokens - turns[turn].cached_tokens < 1000
        assert rows[turn].prewarm_seconds > 0
    assert stored_profiles(tmp_path)[0].typical.rebuild_share < 0.7


@pytest.mark.parametrize(
    ("machine", "settings"), [({}, {"prewarm": False}), ({"prefix_cache": False}, {}), ({}, {"shadow": True})]
)
def test_there_is_no_warm_up_where_it_is_off_or_cannot_pay(tmp_path, machine, settings):
    with simulated_backend(**machine) as backend, proxy(backend.url, tmp_path, **SMALL, **settings) as hstar:
        work_with_pauses(Agent(), hstar, 20)
    assert len(backend.served) == 20


def timed(wire):
    """Answers like llama.cpp with a working cache, and never finishes a warm-up."""
    if wire.body.get("max_tokens") == 1:
        wire.server.warming = True
        return wire.await_close()
    depth = len(str(wire.body["messages"])) // 4
    fresh = min(depth, 500 + depth % 97)
    timings = {"cache_n": depth - fresh, "prompt_n": fresh, "prompt_ms": fresh, "predicted_n": 9}
    choice = {"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    return wire.send(200, {"choices": [choice], "timings": timings})


def work_until_a_warm_up(hstar, backend):
    agent, backend.warming = Agent(), False
    while not backend.warming:
        assert len(agent.responses) < 40
        agent.work(hstar, 1)
        time.sleep(0.2 if int(agent.noted("tokens")[-1]) > 8000 else 0.06)
    return agent


def test_a_warm_up_gives_way_to_a_request_that_it_does_not_serve(tmp_path):
    with scripted(default=timed) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent = work_until_a_warm_up(hstar, backend)
        assert hstar.chat("Somebody else").status_code == 200
        assert backend.closed.wait(10)
        assert hstar.metric("hstar_prewarms_total", outcome="cancelled") == 1
        agent.ask(hstar)
    assert stored_rows(tmp_path)[-1].rebuild_seconds is not None


def summarising(writer):
    models = {"writer": {"upstream": "side"}}
    settings = {"summarize": True, "summary_model": "writer", "summary_timeout": 0.5, "prewarm": False}
    return SMALL | settings | {"upstreams": {"side": {"url": writer.url}}, "models": models}


def test_a_summary_joins_the_digest_and_survives_a_restart(tmp_path):
    agent = Agent()
    with (
        simulated_backend() as backend,
        scripted(says("Rows go missing in part4."), says("Second.")) as writer,
    ):
        with proxy(backend.url, tmp_path, **summarising(writer)) as hstar:
            while not agent.compactions:
                agent.work(hstar, 1)
        with proxy(backend.url, tmp_path, **summarising(writer)) as hstar:
            while len(agent.compactions) < 2:
                agent.work(hstar, 1)
    first, second = agent.compactions
    assert cache_breaks(prompts_of(backend)) == [first, second]
    assert "Rows go missing in part4." in backend.served[second - 1].messages[1]["content"]
    assert "Rows go missing in part4." in writer.bodies[1]["messages"][0]["content"]
    assert stored_rows(tmp_path)[first].summary_seconds > 0


@pytest.mark.parametrize(
    "step",
    [refuses(500), says(" "), says("word " * 2000), says("Cut", "length"), lambda wire: wire.await_close()],
)
def test_without_a_usable_summary_the_digest_stands_alone(tmp_path, step):
    agent = Agent()
    with (
        simulated_backend() as backend,
        scripted(step) as writer,
        proxy(backend.url, tmp_path, **summarising(writer)) as hstar,
    ):
        while not agent.compactions:
            agent.work(hstar, 1)
        assert eventually(lambda: hstar.metric("hstar_failures_total", step="summary")) == 1
    task = backend.served[-1].messages[1]["content"]
    assert "src/part2.py" in task and "## Summary" not in task


def run_agent(state_dir, rereads, **settings):
    """An agent that works with its last 14 files, and may read again any that is no longer whole."""
    floors = {"min_history": 3000, "min_growth": 2500, "prewarm": False}
    machine = {"reply_tokens": 250, "decode_k": 20_000}
    with (
        simulated_backend(**machine) as backend,
        proxy(backend.url, state_dir, **floors, **settings) as hstar,
    ):
        agent, files = Agent(lines=25), []
        while len(files) < 45:
            agent.ask(hstar)
            visible = {message["content"] for message in backend.served[-1].messages}
            lost = [name for name, text in files[-14:-8] if text not in visible] if rereads else []
            name = lost[0] if lost else f"part{len(files)}"
            agent.read(name, said="Now let the old job run and see why not. " * 24)
            files += [] if lost else [(name, agent.messages[-1]["content"])]
    return {
        "seconds": sum(served.prefill_seconds + served.decode_seconds for served in backend.served),
        "threshold": int(agent.noted("threshold")[-1]),
        "kept": backend.served[agent.compactions[-1]].prompt_tokens,
    }


def test_an_agent_that_rereads_what_it_lost_is_given_more_room(tmp_path):
    learning, fixed = run_agent(tmp_path / "a", True), run_agent(tmp_path / "b", True, loss_weight=0)
    assert learning["threshold"] > fixed["threshold"] and learning["kept"] > fixed["kept"]
    assert learning["seconds"] < fixed["seconds"]
    assert stored_profiles(tmp_path / "a")[0].typical.loss_seconds > 0


@pytest.mark.parametrize(("name", "is_compacted"), [("large", False), ("other", True)])
def test_a_file_that_is_fetched_again_does_not_bring_on_the_next_compaction(tmp_path, name, is_compacted):
    floors = {"min_history": 3000, "min_growth": 2500, "prewarm": False}
    with (
        simulated_backend(reply_tokens=250, decode_k=20_000) as backend,
        proxy(backend.url, tmp_path, **floors) as hstar,
    ):
        agent = Agent(lines=25).work(hstar, 12)
        agent.read("large", lines=250)
        large, done = agent.messages[-1], len(agent.compactions)
        while len(agent.compactions) < done + 3 or large in backend.served[-1].messages:
            agent.work(hstar, 1)
        done = len(agent.compactions)
        agent.read(name, lines=250)
        agent.work(hstar, 5)
    assert (len(agent.compactions) > done) is is_compacted


def test_an_agent_that_never_rereads_is_unaffected(tmp_path):
    learning, fixed = run_agent(tmp_path / "a", False), run_agent(tmp_path / "b", False, loss_weight=0)
    assert learning == pytest.approx(fixed, rel=0.1)
    typical = stored_profiles(tmp_path / "a")[0].typical
    assert (typical.loss_seconds, typical.keep_boost) == (0, 1)
