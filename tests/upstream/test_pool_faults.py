"""Pools whose servers are unlike, and freeze, die and come back."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hstar.upstream import pool
from tests.dialects.replies import REPLIES
from tests.support.agent import cache_breaks
from tests.support.backend import DONE, chunk, refuses, relaying, says
from tests.support.members import agent_at, member, urls_of
from tests.support.pools import agents
from tests.support.proxy import eventually, proxy

QUICK = {"frozen_after": 0.4, "retry_backoff": 0.001, "prewarm": False}
SMALL = 8192


@pytest.fixture(autouse=True)
def quick_rechecks(monkeypatch):
    monkeypatch.setattr(pool, "RECHECK_SECONDS", 0.01)


def prompt_of(tokens, number=0):
    return f"Question {number}: " + "the cat " * (tokens // 2)


def with_history(agent, steps):
    for step in range(steps):
        agent.read(f"early{step}")
    return agent


def answered_by(response):
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize("warm", [True, False], ids=["in use", "from the start"])
def test_a_frozen_server_is_left_and_avoided_until_it_thaws(warm, tmp_path):
    with member() as home, member() as other, proxy(urls_of(home, other), tmp_path, **QUICK) as hstar:
        agent = agent_at(home, other).work(hstar, warm)
        home.become("frozen")
        agent.work(hstar, 4)
        assert (len(other.served), home.posts) == (4, 2 * warm)
        assert hstar.http.get("/v1/models").status_code == 200
        home.become("up")
        eventually(lambda: answered_by(agent.ask(hstar)) == home.url)


def test_a_server_that_only_lists_its_models_holds_up_one_turn(tmp_path):
    with (
        member() as home,
        member() as other,
        proxy(urls_of(home, other), tmp_path, upstream_timeout=1, **QUICK) as hstar,
    ):
        home.become("stuck")
        agent = agent_at(home, other).work(hstar, 6)
        assert agent.noted("events") == ["retry"] + [None] * 5
        home.become("up")
        eventually(lambda: answered_by(agent.ask(hstar)) == home.url)


def test_a_long_prefill_is_waited_for(tmp_path):
    asked = threading.Semaphore(0)

    def slow(wire):
        if wire.route != "/v1/chat/completions":
            asked.release()
            return wire.send(200, {})
        while asked.acquire(blocking=False):
            pass
        assert asked.acquire(timeout=20) and asked.acquire(timeout=20)
        return says("slow")(wire)

    with (
        relaying(slow) as home,
        member() as other,
        proxy(urls_of(home, other), tmp_path, frozen_after=1) as hstar,
    ):
        assert answered_by(agent_at(home, other).ask(hstar)) == "slow"


def test_servers_that_answer_nothing_while_they_work_still_get_to_finish(tmp_path):
    with (
        member() as one,
        member(models=["other"]) as two,
        proxy(urls_of(one, two), tmp_path, **QUICK) as hstar,
        ThreadPoolExecutor(1) as client,
    ):
        agent = agent_at(one, two).work(hstar, 1)
        one.become("frozen")
        reply = client.submit(agent.ask, hstar)
        eventually(lambda: one.posts == 3)
        assert two.posts == 1
        one.become("up")
        assert answered_by(reply.result()) == one.url


def test_a_stream_that_has_begun_stays_while_other_turns_leave(tmp_path):
    thawed = threading.Event()

    def freezes(wire):
        wire.begin(chunk({"content": "before "}))
        home.become("frozen")
        thawed.wait(60)
        wire.write(chunk({"content": "after"}), chunk({}, "stop"), DONE, b"")

    with (
        member() as home,
        member() as other,
        proxy(urls_of(home, other), tmp_path, **QUICK) as hstar,
        ThreadPoolExecutor(1) as client,
    ):
        home.script.append(freezes)
        reply = client.submit(agent_at(home, other, stream=True).ask, hstar)
        eventually(lambda: home.state == "frozen")
        assert answered_by(agent_at(home, other).ask(hstar)) == other.url
        thawed.set()
        assert "after" in reply.result().text


@pytest.mark.parametrize("tells", [True, False], ids=["told", "untold"])
@pytest.mark.parametrize("headers", [{}, {"x-hstar-bypass": "1"}], ids=["managed", "bypassed"])
def test_a_prompt_too_long_for_one_server_goes_to_a_wider_one(tells, headers, tmp_path):
    with (
        member(tells_window=tells) as large,
        member(SMALL, tells_window=tells) as small,
        proxy(urls_of(large, small), tmp_path, **QUICK) as hstar,
    ):
        for number, agent in enumerate(agents(20, urls_of(large, small))):
            hstar.chat(prompt := prompt_of(14_000, number), agent.headers | headers).raise_for_status()
            assert large.served[-1] == [{"role": "user", "content": prompt}]


@pytest.mark.parametrize("tells", [True, False], ids=["told", "untold"])
def test_a_history_that_overflows_its_server_moves_whole_and_stays_moved(tells, tmp_path):
    with member(SMALL, tells_window=tells) as small, member() as large:
        agent = with_history(agent_at(small, large), 20)
        for _ in range(2):
            with proxy(urls_of(small, large), tmp_path, **QUICK) as hstar:
                agent.work(hstar, 3)
    assert (large.served[-1], small.served) == (agent.messages[:-2], [])


def test_tokens_are_counted_where_the_conversation_has_moved_and_under_its_plan_there(tmp_path):
    with (
        member(SMALL) as small,
        member() as large,
        proxy(urls_of(small, large), tmp_path, threshold=12_000, **QUICK) as hstar,
    ):
        agent = with_history(agent_at(small, large), 30)
        agent.ask(hstar)
        body = {"model": "m", "messages": agent.messages}
        hstar.http.post("/v1/chat/completions/input_tokens", json=body, headers=agent.headers)
    turn, count = large.served
    assert count == turn != agent.messages


def test_a_history_that_grows_by_steps_is_compacted_on_its_own_server(tmp_path):
    with member(SMALL) as small, member() as large, proxy(urls_of(small, large), tmp_path, **QUICK) as hstar:
        assert agent_at(small, large).work(hstar, 20).compactions
    assert large.served == []


def test_a_busy_server_is_waited_for_if_the_other_would_cut_the_history(tmp_path):
    with member() as large, member(SMALL) as small, proxy(urls_of(large, small), tmp_path, **QUICK) as hstar:
        agent = with_history(agent_at(large, small), 20)
        large.script.append(refuses(503))
        agent.ask(hstar)
    assert (large.served, small.posts) == ([agent.messages], 0)


@pytest.mark.parametrize("fault", ["busy", "dead"])
@pytest.mark.parametrize("threshold", ["auto", 14_000])
def test_what_is_cut_for_a_stand_in_is_back_on_the_conversations_own_server(fault, threshold, tmp_path):
    settings = QUICK | {"threshold": threshold, "keep": "auto" if threshold == "auto" else 9000}
    with member() as large, member(SMALL) as small:
        agent = with_history(agent_at(large, small), 30)
        with proxy(urls_of(large, small), tmp_path, **settings) as hstar:
            agent.work(hstar, 1)
            large.become(fault)
            agent.work(hstar, 2)
            large.become("up")
            eventually(lambda: answered_by(agent.ask(hstar)) == large.url)
        with proxy(urls_of(large, small), tmp_path, **settings) as hstar:
            agent.work(hstar, 1)
    assert len(str(small.served[0])) < len(str(large.served[0]))
    assert cache_breaks(large.served) == cache_breaks(small.served) == []


@pytest.mark.parametrize(("windows", "told"), [((65_536, SMALL), 502), ((SMALL, SMALL), 400)])
def test_a_prompt_is_called_too_long_only_if_it_is_for_the_dead_server_too(windows, told, tmp_path):
    with (
        member(windows[0]) as dead,
        member(windows[1]) as live,
        proxy(urls_of(dead, live), tmp_path, **QUICK) as hstar,
    ):
        agent = agent_at(dead, live).work(hstar, 1)
        dead.become("dead")
        assert hstar.chat(prompt_of(14_000), agent.headers).status_code == told


@pytest.mark.parametrize(("fault", "stronger"), [("dead", None), ("dead", "big"), ("frozen", "big")])
def test_a_models_only_server_speaks_for_it_even_when_it_is_gone(fault, stronger, tmp_path):
    with (
        member() as only,
        member(models=["big"]) as other,
        proxy(urls_of(only, other), tmp_path, models={"m": {"stronger": stronger}}, **QUICK) as hstar,
    ):
        only.become(fault)
        for agent in agents(4, urls_of(only, other)):
            response = hstar.chat(agent.messages, agent.headers)
            told = (response.status_code, response.headers["x-hstar-model"])
            assert told == (200, "big") if stronger else told[0] == 502 and only.url in response.text


def holding(name, ignores_ids=False):
    """A server that stores its responses, and answers 400 for another's."""

    def step(wire):
        asked = wire.body.get("previous_response_id") or wire.route.partition("/responses/")[2]
        if "responses" not in wire.route:
            return wire.send(200, {})
        if asked and asked != name and not ignores_ids:
            return refuses(400, f"Previous response with id '{asked}' not found.")(wire)
        if wire.body.get("temperature"):
            return refuses(400, "temperature is too high")(wire)
        return wire.send(200, REPLIES["responses"] | {"id": name})

    return relaying(step)


def respond(hstar, headers=None, **fields):
    return hstar.http.post("/v1/responses", json={"model": "m", "input": "Go."} | fields, headers=headers)


def test_a_stored_response_is_found_by_an_hstar_that_has_not_seen_it(tmp_path):
    with holding("a") as one, holding("b") as two:
        for name in "ab":
            with proxy(urls_of(one, two), tmp_path) as hstar:
                assert hstar.http.get(f"/v1/responses/{name}").json()["id"] == name
                assert "too high" in respond(hstar, previous_response_id=name, temperature=9).text
                assert respond(hstar, previous_response_id=name).json()["id"] == name
                assert respond(hstar, previous_response_id="c").status_code == 400


def test_a_follow_up_goes_straight_to_the_server_that_gave_the_response(tmp_path):
    with holding("a", True) as one, holding("b", True) as two, proxy(urls_of(one, two), tmp_path) as hstar:
        names = [respond(hstar, agent.headers).json()["id"] for agent in agents(2, urls_of(one, two))]
        assert [respond(hstar, previous_response_id=name).json()["id"] for name in names] == ["a", "b"]


@pytest.mark.parametrize("headers", [{}, {"x-hstar-bypass": "1"}], ids=["managed", "bypassed"])
def test_a_post_is_not_sent_again_when_a_new_socket_closes_unanswered(headers, tmp_path):
    def closes(wire):
        if wire.route == "/v1/chat/completions":
            return wire.reset()
        return wire.send(200, {}, headers={"Connection": "close"})

    with relaying(closes) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat(headers=headers).status_code == 502
    assert [each.path for each in backend.everything].count("/v1/chat/completions") == 1


@pytest.mark.parametrize("seed", range(3))
def test_no_request_fails_that_a_live_server_could_serve(seed, tmp_path):
    """Each round sends requests, changes servers under them, and leaves one able server up for each."""
    chance = random.Random(seed)
    with (
        member(SMALL) as small,
        member(24_000, tells_window=False) as medium,
        member(models=["m", "rare"]) as large,
        member(SMALL, models=["rare"]) as odd,
        proxy(urls_of(*(members := [small, medium, large, odd])), tmp_path, **QUICK) as hstar,
        ThreadPoolExecutor(8) as clients,
    ):
        team = [with_history(agent, chance.choice([0, 25])) for agent in agents(4, urls_of(*members))]
        for number in range(8):
            steady = chance.choice([small, medium, large])
            steady.become("up")
            others = [each for each in members if each is not steady]
            for each in others:
                each.become(chance.choice(["up", "dead", "frozen", "busy"]))

            loners = agents(3, chance.sample(urls_of(*members), 4), stream=chance.random() < 0.5)
            for agent in loners:
                size = chance.choice([size for size in (100, 14_000, 40_000) if size < steady.window])
                agent.messages[1]["content"] = prompt_of(size, number)
                agent.fields = agent.fields | {"model": chance.choice(steady.models)}
            replies = [clients.submit(agent.ask, hstar) for agent in loners]
            replies += [clients.submit(agent.work, hstar, 2) for agent in team]
            chance.choice(others).become(chance.choice(["up", "dead", "frozen"]))
            for reply in replies:
                reply.result(60)
    assert all(each.served for each in (small, medium, large))
