"""Keys, workspaces, turn budgets, fallback and events, through real sockets."""

import json

import pytest

from hstar.settings import Settings
from tests.support.agent import TASK, Agent
from tests.support.backend import chunk, refuses, scripted, simulated_backend, sse, streams
from tests.support.proxy import proxy, stored_rows

ALPHA, BETA = {"authorization": "Bearer key-a"}, {"x-api-key": "key-b"}
WORKSPACES = {"alpha": {"tenant": "acme", "keys": ["key-a"]}, "beta": {"keys": ["key-b"]}}


def workspaces(**alpha):
    return WORKSPACES | {"alpha": WORKSPACES["alpha"] | alpha}


def models_asked(backend):
    return [body["model"] for body in backend.bodies]


def test_once_keys_exist_every_route_but_the_health_checks_needs_one(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=WORKSPACES, metrics_key="m") as hstar:
        get = hstar.http.get
        for path in ("/metrics", "/hstar/", "/hstar/events", "/v1/models", "/props"):
            assert (
                get(path).status_code == get(path, headers={"authorization": "Bearer no"}).status_code == 401
            )
        assert hstar.chat().status_code == hstar.chat(headers={"x-hstar-bypass": "1"}).status_code == 401
        assert get("/healthz").status_code == get("/readyz").status_code == 200
        assert get("/hstar/", auth=("anyone", "key-a")).status_code == 200
        assert get("/v1/models", auth=("anyone", "key-a")).status_code == 401
        assert get("/metrics", headers={"authorization": "Bearer m"}).status_code == 200
        assert get("/metrics", headers=ALPHA).status_code == 401
        assert hstar.chat(headers={"authorization": "Bearer m"}).status_code == 401
        assert hstar.chat(headers=ALPHA).status_code == get("/v1/models", headers=BETA).status_code == 200
    assert not any("key-" in str(request.headers) for request in backend.everything)
    assert [(row.tenant, row.workspace) for row in stored_rows(tmp_path)] == [("acme", "alpha")]


@pytest.mark.parametrize(("own", "sent"), [(None, "Bearer key-a"), ("upstream-key", "Bearer upstream-key")])
def test_without_keys_the_upstream_gets_its_own_key_or_else_the_clients(tmp_path, own, sent):
    with scripted() as backend, proxy(backend.url, tmp_path, upstream_api_key=own) as hstar:
        hstar.chat(headers=ALPHA)
    assert backend.requests[0].headers["authorization"] == sent


def test_a_web_page_cannot_use_a_keyless_hstar_unless_its_origin_is_allowed(tmp_path):
    friend, stranger = {"origin": "https://app.example"}, {"origin": "https://evil.example"}
    with scripted() as backend, proxy(backend.url, tmp_path, allowed_origins="https://app.example") as hstar:
        for headers in (
            stranger,
            {"origin": "null"},
            {"host": "evil.example"},
            {"sec-fetch-site": "cross-site"},
        ):
            assert hstar.chat(headers=headers).status_code == 403
            assert hstar.http.get("/metrics", headers=headers).status_code == 403
        assert not backend.requests
        assert hstar.chat(headers=friend).headers["access-control-allow-origin"] == friend["origin"]
        preflight = hstar.http.options(
            "/v1/chat/completions", headers=friend | {"access-control-request-method": "POST"}
        )
        assert preflight.status_code == hstar.chat(headers={"host": "hstar:8484"}).status_code == 200


def test_the_model_is_the_workspaces_else_the_requests_else_the_default(tmp_path):
    settings = {"workspaces": workspaces(model="pinned"), "default_model": "usual"}
    with (
        scripted() as backend,
        proxy(backend.url, tmp_path, allowed_models="pinned,usual,m", **settings) as hstar,
    ):
        hstar.chat(headers=ALPHA), hstar.chat(headers=BETA), hstar.chat(headers=BETA, model=None)
        hstar.chat(headers=ALPHA | {"x-hstar-bypass": "1"})
        assert hstar.chat(headers=BETA, model="other").json()["error"]["code"] == "model_not_allowed"
        assert hstar.chat(headers=BETA | {"x-hstar-bypass": "1"}, model="other").status_code == 403
        assert hstar.http.post("/v1/completions", json={"model": "other"}, headers=BETA).status_code == 403
    assert models_asked(backend) == ["pinned", "m", "usual", "pinned"]


def test_workspaces_share_no_plans_and_hear_only_their_own_events(tmp_path):
    settings = {"workspaces": workspaces(settings={"threshold": 4000, "keep": 2500}), "prewarm": False}
    with (
        simulated_backend() as backend,
        proxy(backend.url, tmp_path, **settings) as hstar,
        hstar.http.stream("GET", "/hstar/events", headers=ALPHA) as alphas,
        hstar.http.stream("GET", "/hstar/events", headers=BETA) as betas,
    ):
        agent = Agent(headers=ALPHA).work(hstar, 10)
        hstar.chat(agent.messages, BETA)
        assert agent.compactions and backend.served[-1].messages == agent.messages
        hstar.chat(headers=BETA | {"x-hstar-turn-limit": "1"})
        heard = [
            next(line for line in feed.iter_lines() if line.startswith("data:")) for feed in (alphas, betas)
        ]
    assert [json.loads(line[5:])["type"] for line in heard] == ["compaction", "needs_continuation"]


@pytest.mark.parametrize("stream", [False, True])
def test_at_its_limit_the_agent_is_asked_whether_to_go_on(tmp_path, stream):
    agent = Agent("What is the capital of Peru?", lines=1, stream=stream)
    with scripted() as backend, proxy(backend.url, tmp_path, turn_budgets=True) as hstar:
        agent.work(hstar, 5)
        stop = agent.ask(hstar)
        assert len(backend.requests) == 5
        body = json.loads(stop.text[5:].partition("\n")[0] if stream else stop.text)
        question = body["choices"][0]["delta" if stream else "message"]
        assert "5 turns" in question["content"] and "quick_lookup" in question["content"]
        agent.messages += [question, {"role": "user", "content": "Yes."}]
        agent.work(hstar, 1)
    assert agent.noted("events") == [None] * 4 + ["needs_continuation", "budget_exhausted", None]
    rows = stored_rows(tmp_path)
    assert [(row.outcome, row.turn, row.turn_limit) for row in rows[-2:]] == [("budget", 6, 5), ("ok", 6, 5)]


@pytest.mark.parametrize(
    ("headers", "limit"),
    [
        (BETA, None),
        (BETA | {"x-hstar-turn-limit": "7"}, 7),
        (ALPHA, 3),
        (ALPHA | {"x-hstar-task-type": "research"}, 40),
        (ALPHA | {"x-hstar-turn-limit": "7"}, 7),
    ],
)
def test_a_header_overrides_the_workspace_which_overrides_the_default(tmp_path, headers, limit):
    with (
        scripted() as backend,
        proxy(backend.url, tmp_path, workspaces=workspaces(turn_limits={"general": 3})) as hstar,
    ):
        hstar.chat(headers=headers)
    assert stored_rows(tmp_path)[0].turn_limit == limit


@pytest.mark.parametrize(
    "headers", [{"x-hstar-turn-limit": "0"}, {"x-hstar-turn-limit": "x"}, {"x-hstar-task-type": "x"}]
)
def test_a_wrong_budget_header_is_named(tmp_path, headers):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        assert next(iter(headers)) in hstar.chat(headers=headers).json()["error"]["message"].lower()


def test_nothing_is_retried_after_the_first_byte_or_on_a_model_that_is_not_allowed(tmp_path):
    late = streams(chunk({"content": "a"}), sse({"error": {"code": 503, "message": "busy"}}))
    with (
        scripted(late, refuses(500)) as backend,
        proxy(
            backend.url,
            tmp_path,
            models={"m": {"cheaper": "small", "stronger": "big"}},
            allowed_models="m,small",
        ) as hstar,
    ):
        assert "busy" in hstar.chat(stream=True).text
        assert hstar.chat().status_code == 500
    assert models_asked(backend) == ["m", "m"]


def test_a_fallback_fits_the_history_to_a_smaller_window(tmp_path):
    agent = Agent(headers=ALPHA)
    for number in range(30):
        agent.read(f"part{number}")
    with scripted(refuses(429)) as large, simulated_backend(flavour="ollama", window=4096) as small:
        settings = {
            "upstreams": {"little": {"url": small.url}},
            "models": {"m": {"cheaper": "simulated"}, "simulated": {"upstream": "little"}},
        }
        with proxy(large.url, tmp_path, retries=0, **settings) as hstar:
            assert agent.ask(hstar).headers["x-hstar-events"] == "fallback, compaction"
            assert small.served[0].messages[1]["content"].startswith(TASK)
            agent.ask(hstar)
    assert [body["messages"] for body in large.bodies] == [agent.messages] * 2
    assert [(row.upstream, row.fallbacks) for row in stored_rows(tmp_path)] == [("little", 1), ("default", 0)]


def test_a_workspaces_model_holds_on_relayed_routes_too(tmp_path):
    workspaces = {"team": {"keys": ["k"], "model": "small"}}
    with scripted() as backend, proxy(backend.url, tmp_path, workspaces=workspaces) as hstar:
        hstar.http.post("/v1/completions", json={"model": "huge", "prompt": "x"}, headers={"x-api-key": "k"})
        assert hstar.http.post("/v1/completions", json=[], headers={"x-api-key": "k"}).status_code == 400
    assert backend.bodies == [{"model": "small", "prompt": "x"}]


def test_the_list_of_models_covers_every_upstream_within_the_allow_list(tmp_path):
    pages = {"/v1/models": {"data": [{"id": "small"}, {"id": "barred"}]}}
    with scripted(pages=pages) as first, scripted() as second:
        settings = {"upstreams": {"b": {"url": second.url}}, "models": {"big": {"upstream": "b"}}}
        with proxy(first.url, tmp_path, allowed_models=["small", "big"], **settings) as hstar:
            listed = hstar.http.get("/v1/models").json()["data"]
    assert {model["id"] for model in listed} == {"small", "big"}


def test_a_setting_for_an_upstream_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match=r"use upstreams\.NAME\.api_key"):
        Settings(upstreams={"a": {"url": "http://127.0.0.1:1"}}, upstream_api_key="k")


def test_budgets_and_fallbacks_that_were_set_apply_in_the_shadow_too(tmp_path):
    settings = {"shadow": True, "turn_limits": {"general": 1}, "models": {"m": {"stronger": "big"}}}
    with scripted(refuses(500)) as backend, proxy(backend.url, tmp_path, **settings) as hstar:
        agent = Agent("Fix the build.").work(hstar, 2)
    assert models_asked(backend) == ["m", "big"]
    assert "Paused after 1 turn" in agent.responses[-1].text
