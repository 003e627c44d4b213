"""Several servers for one model."""

import socket
from contextlib import ExitStack

import pytest

from hstar.settings.sources import load_settings
from hstar.upstream import pool
from hstar.upstream.probe import ASK_TIMEOUT_S
from tests.support.agent import Agent
from tests.support.backend import refuses, scripted, simulated_backend
from tests.support.pools import agents, homes
from tests.support.proxy import eventually, proxy, serve_process, stored_profiles, stored_rows
from tests.support.real import reserved_port

SMALL = {"threshold": 3000, "keep": 1500, "prewarm": False}


def test_conversations_stay_on_their_servers_and_outlive_one(tmp_path):
    with simulated_backend() as survivor, ExitStack() as doomed:
        urls = [survivor.url, doomed.enter_context(simulated_backend()).url]
        team = agents(8, urls)
        # The second hstar shares nothing with the first, and has the servers in another order.
        for state, upstream in ((tmp_path / "a", urls), (tmp_path / "b", urls[::-1])):
            with proxy(upstream, state, **SMALL) as hstar:
                for agent in team:
                    agent.work(hstar, 4)
        before = homes(stored_rows(tmp_path / "a") + stored_rows(tmp_path / "b"))
        assert all(agent.compactions for agent in team)
        assert sorted(before.values()) == [[url] for url in sorted(urls * 4)]

        with proxy(urls, tmp_path / "c", **SMALL) as hstar:
            for agent in team:
                agent.work(hstar, 1)
            doomed.close()
            assert hstar.http.get("/v1/models").json()["data"]
            for agent in team:
                agent.work(hstar, 2)
            assert hstar.http.get("/readyz").status_code == 200
    assert {servers[-1] for servers in homes(stored_rows(tmp_path / "c")).values()} == {survivor.url}


def test_a_server_that_comes_back_gets_its_conversations_back(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "RECHECK_SECONDS", 0.01)
    with (
        reserved_port() as port,
        scripted() as other,
        proxy(urls := [f"http://127.0.0.1:{port}", other.url], tmp_path) as hstar,
    ):
        agent = agents(1, urls)[0].work(hstar, 2)
        assert agent.noted("events") == ["retry", None]
        with scripted(port=port) as home:
            eventually(lambda: agent.ask(hstar) and home.requests)


@pytest.mark.parametrize(("status", "told"), [(503, 200), (429, 200), (404, 200), (401, 401)])
def test_only_a_servers_own_failure_moves_a_request_and_the_clients_key_goes_along(status, told, tmp_path):
    with (
        scripted(default=refuses(status)) as home,
        scripted() as other,
        proxy([home.url, other.url], tmp_path) as hstar,
    ):
        [agent] = agents(1, [home.url, other.url])
        assert hstar.chat(agent.messages, agent.headers | {"authorization": "Bearer k"}).status_code == told
    assert [each.headers["authorization"] for each in other.requests] == ["Bearer k"] * (told == 200)


@pytest.mark.parametrize(("first", "told"), [(503, 200), (500, 500)])
def test_a_dead_server_does_not_hide_what_a_live_one_said(first, told, tmp_path):
    with scripted(refuses(first)) as home, reserved_port() as port:
        urls = [home.url, f"http://127.0.0.1:{port}"]
        with proxy(urls, tmp_path, retry_backoff=0) as hstar:
            [agent] = agents(1, urls)
            assert hstar.chat(agent.messages, agent.headers).status_code == told


@pytest.mark.parametrize(("first", "told"), [(503, 200), (500, 500)])
def test_nor_does_a_server_that_lacks_the_model(first, told, tmp_path):
    with (
        scripted(refuses(first)) as home,
        scripted(default=refuses(404)) as other,
        proxy([home.url, other.url], tmp_path, retry_backoff=0) as hstar,
    ):
        [agent] = agents(1, [home.url, other.url])
        assert hstar.chat(agent.messages, agent.headers).status_code == told


def test_readiness_does_not_wait_for_a_frozen_server(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as frozen,
        scripted() as working,
        proxy([f"http://127.0.0.1:{frozen.getsockname()[1]}", working.url], tmp_path) as hstar,
    ):
        assert hstar.http.get("/readyz", timeout=ASK_TIMEOUT_S / 2).status_code == 200


def test_a_pool_that_is_all_down_is_a_502(tmp_path):
    with (
        reserved_port() as one,
        reserved_port() as two,
        proxy([f"http://127.0.0.1:{port}" for port in (one, two)], tmp_path) as hstar,
    ):
        assert (hstar.chat().status_code, hstar.http.get("/readyz").status_code) == (502, 503)


@pytest.mark.parametrize(("labels", "profiles"), [({}, 2), ({"hardware": "rtx-4090"}, 1)])
def test_servers_share_a_profile_only_if_they_are_labelled_alike(labels, profiles, tmp_path):
    with (
        simulated_backend() as one,
        simulated_backend() as two,
        proxy([one.url, two.url], tmp_path, labels=labels) as hstar,
    ):
        for agent in agents(2, [one.url, two.url]):
            agent.work(hstar, 2)
    assert len(stored_profiles(tmp_path)) == profiles


def test_the_flag_given_twice_makes_a_pool_that_spreads_tasks(tmp_path):
    with (
        scripted() as one,
        scripted() as two,
        serve_process(one.url, tmp_path, "--upstream", two.url) as hstar,
    ):
        for number in range(30):
            Agent(f"Task {number}.").work(hstar, 2)
    assert one.requests and two.requests
    assert {len(servers) for servers in homes(stored_rows(tmp_path)).values()} == {1}


@pytest.mark.parametrize(
    "text",
    [
        "upstream: [a:1, b:1/v1, a:1]",
        "upstream: a:1, b:1",
        "upstreams: {default: {url: a:1, more_urls: [b:1]}}",
    ],
)
def test_a_list_in_the_file_makes_a_pool(text, tmp_path):
    (tmp_path / "hstar.yaml").write_text(text)
    members = load_settings({}, {}, tmp_path / "hstar.yaml").pools["default"]
    assert [each.url for each in members.values()] == ["http://a:1", "http://b:1"]


def test_routers_are_told_the_session_and_a_clients_own_is_kept(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        name = hstar.chat().headers["x-hstar-conversation"]
        hstar.chat(headers={"x-session-id": "own"})
        hstar.chat(headers={"x-hstar-bypass": "1"})
    told = [
        (each.headers.get("x-session-id"), each.headers.get("x-smg-routing-key")) for each in backend.requests
    ]
    assert told == [(name, name), ("own", "own"), (None, None)]
