"""Two hstar processes that share a real Redis."""

import json
import subprocess
from itertools import pairwise

import pytest

from hstar.store import async_store
from tests.preamble.test_lean import TOOLS
from tests.support.agent import Agent, cache_breaks
from tests.support.backend import scripted, simulated_backend
from tests.support.proxy import HSTAR, eventually, proxy, serve_process
from tests.support.redis_server import PASSWORD, redis_server
from tests.support.workload import prompts

TURNS = prompts(50_000)
LIMITS = {"threshold": 12_000, "keep": 6000}


@pytest.fixture
def redis(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


def take(hstar, messages):
    """What hstar did to the history."""
    return hstar.chat(messages).raise_for_status().headers["x-hstar-action"]


def through_last_message(request):
    """The bytes that were forwarded, up to the bracket that closes the messages."""
    text = request.raw.decode()
    _, end = json.JSONDecoder().raw_decode(text, text.index("[", text.index('"messages"')))
    return text[: end - 1].encode()


def test_replicas_that_take_turns_forward_byte_identical_prefixes(redis, tmp_path):
    flags = ["--store-url", redis.url, "--no-prewarm", "--threshold", LIMITS["threshold"]]
    with (
        scripted(default=lambda wire: wire.send(200, reply_to(wire))) as backend,
        serve_process(backend.url, tmp_path / "a", *flags, "--keep", LIMITS["keep"]) as first,
        serve_process(backend.url, tmp_path / "b", *flags, "--keep", LIMITS["keep"]) as second,
    ):
        actions = [take((first, second)[turn % 2], messages) for turn, messages in enumerate(TURNS)]

    forwarded = map(through_last_message, backend.requests)
    breaks = [turn for turn, (old, new) in enumerate(pairwise(forwarded), 1) if not new.startswith(old)]
    assert breaks == [turn for turn, action in enumerate(actions) if action == "compact"]
    assert 3 <= len(breaks) < len(TURNS) / 4
    assert not (tmp_path / "a").exists()

    usage = [*HSTAR, "usage", "--json", "--store-url", redis.url]
    [totals] = json.loads(subprocess.check_output(usage))
    assert (totals["turns"], totals["compactions"]) == (len(TURNS), len(breaks))


def test_replicas_share_a_run_and_its_steering(redis, tmp_path):
    settings = {"store_url": redis.url, "threshold": 4000, "prewarm": False}
    with (
        scripted(default=lambda wire: wire.send(200, reply_to(wire))) as backend,
        proxy(backend.url, tmp_path, **settings) as first,
        proxy(backend.url, tmp_path, **settings) as second,
    ):
        agent = Agent()
        for hstar in [first, second] * 6:
            agent.work(hstar, 1)
        (run,) = set(agent.noted("run"))
        assert agent.compactions
        assert first.http.post(f"/hstar/runs/{run}/restore").status_code == 303
        agent.ask(second)
        assert backend.bodies[-1]["messages"] == agent.messages


def reply_to(wire):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": len(json.dumps(wire.body)) // 4}}


def test_a_new_replica_starts_with_what_another_learned(redis, tmp_path):
    with simulated_backend() as backend:
        with proxy(backend.url, tmp_path, store_url=redis.url, prewarm=False) as first:
            for messages in TURNS[:30]:
                take(first, messages)
        with proxy(backend.url, tmp_path, store_url=redis.url) as second:
            assert second.metric("hstar_profile_observations") == 30
            assert second.metric("hstar_profile_progress_ratio") == 1


def test_requests_are_served_while_redis_is_down_and_the_ledger_catches_up(redis, tmp_path, caplog):
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path, store_url=redis.url, prewarm=False, **LIMITS) as hstar,
    ):
        redis.stop()
        actions = [take(hstar, messages) for messages in TURNS]
        assert actions.count("reuse") > actions.count("compact") > 0
        assert hstar.metric("hstar_failures_total", step="store") > 0
        assert hstar.http.get("/readyz").is_success
        page = hstar.http.get("/hstar/").text
        assert "Cannot use the Redis store" in page
        assert PASSWORD not in page + caplog.text

        redis.start()
        eventually(lambda: redis.client.zcard("hstar:ledger") == len(TURNS))


@pytest.fixture
def replicas(redis, tmp_path, monkeypatch):
    monkeypatch.setattr(async_store, "REST_SECONDS", 0)
    settings = {"store_url": redis.url, "threshold": 8000, "keep": 3000, "prewarm": False, "lean_tools": True}
    with (
        scripted(default=lambda wire: wire.send(200, reply_to(wire))) as backend,
        proxy(backend.url, tmp_path, **settings) as first,
        proxy(backend.url, tmp_path, **settings) as second,
    ):
        yield backend, first, second


def until_compacted(agent, hstar):
    while agent.work(hstar, 1).noted("action")[-1] != "compact":
        assert len(agent.responses) < 50


def breaks_when_taking_turns(agent, backend, replicas):
    """Of the prompts from the latest on, tools and all."""
    since = len(backend.requests) - 1
    for hstar in replicas * 2:
        agent.work(hstar, 1)
    return cache_breaks([[body.get("tools"), *body["messages"]] for body in backend.bodies[since:]])


def test_a_plan_made_in_an_outage_is_written_after_it_without_another_turn(redis, replicas):
    backend, first, second = replicas
    redis.stop()
    until_compacted(agent := Agent(), first)
    redis.start()
    eventually(lambda: redis.client.keys("hstar:plans:" + b"c".hex() + "*"))
    assert breaks_when_taking_turns(agent, backend, [second, first]) == []


def test_a_plan_that_redis_lost_is_written_again(redis, replicas):
    backend, first, second = replicas
    until_compacted(agent := Agent(), first)
    redis.client.flushdb()
    assert breaks_when_taking_turns(agent, backend, [first, second]) == []


@pytest.mark.parametrize("same_turn", [True, False])
def test_replicas_that_planned_apart_in_an_outage_come_to_agree(same_turn, redis, replicas):
    backend, first, second = replicas
    agent = Agent(tools=TOOLS).work(first, 1)
    redis.stop()
    until_compacted(agent, first)
    if same_turn:
        del agent.messages[-2:]
    agent.work(second, 1)
    assert backend.bodies[-1] != backend.bodies[-2]
    redis.start()
    eventually(lambda: redis.client.zcard("hstar:ledger") >= len(agent.responses) - 1)
    agent.work(first, 1).work(second, 1)
    assert breaks_when_taking_turns(agent, backend, [first, second]) == []
