"""What today's servers and clients need: names, counts and an honest account of health."""

import json
import random
from itertools import islice

import pytest

from tests.dialects.replies import REPLIES
from tests.dialects.wire import WIRES, steps
from tests.support.backend import Wire, refuses, scripted
from tests.support.proxy import proxy, stored_rows

ALIASES = {"claude-*": "big", "claude-haiku": "small"}


def test_llama_swap_is_asked_for_the_models_window(tmp_path):
    pages = {
        "/v1/models": {"data": [{"id": "m", "owned_by": "llama-swap", "status": {"value": "unloaded"}}]},
        "/props": {"default_generation_settings": {"n_ctx": 16384}},
    }
    with scripted(pages=pages) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat().raise_for_status()
    assert "/props?model=m" in [each.path for each in backend.everything]
    assert stored_rows(tmp_path)[0].window == 16384


@pytest.mark.parametrize(("owner", "booked"), [("vllm", [0, 100, 0]), ("library", [None, 100, 0])])
def test_no_cached_tokens_is_believed_of_a_server_that_counts_them(owner, booked, tmp_path):
    def caching(tokens):
        usage = {"input_tokens": 120, "output_tokens": 5, "input_tokens_details": {"cached_tokens": tokens}}
        return lambda wire: wire.send(200, REPLIES["responses"] | {"usage": usage})

    pages = {"/v1/models": {"data": [{"id": "m", "owned_by": owner}]}}
    with scripted(*map(caching, (0, 100, 0)), pages=pages) as backend, proxy(backend.url, tmp_path) as hstar:
        for _ in booked:
            hstar.http.post("/v1/responses", json={"model": "m", "input": "Go."}).raise_for_status()
    assert [row.cache_read_tokens for row in stored_rows(tmp_path)] == booked


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("messages", "count_tokens"), ("responses", "input_tokens"), ("chat", "input_tokens")],
)
def test_tokens_are_counted_of_the_history_as_it_is_forwarded(name, suffix, tmp_path):
    wire, dialect = WIRES[name], WIRES[name].dialect
    history = wire.user("Go.") + [each for step in islice(steps(wire, random.Random(0)), 20) for each in step]
    body, route = wire.body(history) | {"model": "claude-opus"}, f"{dialect.route}/{suffix}"
    with (
        scripted(default=lambda served: served.send(200, REPLIES[name])) as backend,
        proxy(backend.url, tmp_path, threshold=6000, keep=3000, aliases=ALIASES) as hstar,
    ):
        for path, bypass in ((route, "0"), (dialect.route, "0"), (route, "0"), (route, "1")):
            hstar.http.post(path, json=body, headers={"x-hstar-bypass": bypass}).raise_for_status()
        assert hstar.http.post(route, content=b"{").is_success
        assert hstar.http.post(route, json=body | {"deep": json.loads("[" * 300 + "]" * 300)}).is_success
    early, turn, counted, bypassed = (json.loads(each.raw) for each in backend.requests[:4])
    assert counted == turn != early
    assert early == bypassed == body | {"model": "big"}


@pytest.mark.parametrize(
    ("status", "key", "before", "told"),
    [(500, None, 503, "answers 500"), (401, "wrong", 503, "key with 401"), (401, None, 200, "needs a key")],
)
def test_an_upstream_that_fails_everything_is_not_healthy(status, key, before, told, tmp_path, monkeypatch):
    def fails(wire):
        wire.close_connection = True
        wire.rfile.read(int(wire.headers.get("Content-Length", 0)))
        wire.send(status, {"error": "no"}, headers={"Connection": "close"})

    monkeypatch.setattr(Wire, "do_GET", fails)
    monkeypatch.setattr(Wire, "do_POST", fails)
    with scripted() as backend, proxy(backend.url, tmp_path, upstream_api_key=key) as hstar:
        assert hstar.http.get("/readyz").status_code == before
        assert hstar.chat().status_code == status
        assert hstar.http.get("/readyz").status_code == 503
        assert told in hstar.http.get("/hstar/").text


@pytest.mark.parametrize(("key", "told"), [("wrong", "key with 401"), (None, "needs a key")])
def test_a_refused_key_shows_though_the_list_of_models_is_open(key, told, tmp_path):
    with scripted(refuses(401)) as backend, proxy(backend.url, tmp_path, upstream_api_key=key) as hstar:
        assert hstar.chat().status_code == 401
        assert hstar.http.get("/readyz").status_code == 503
        assert told in hstar.http.get("/hstar/").text
        assert hstar.chat().status_code == hstar.http.get("/readyz").status_code == 200


def test_an_alias_names_another_model_and_the_rules_apply_to_that_one(tmp_path):
    with (
        scripted() as backend,
        proxy(backend.url, tmp_path, aliases=ALIASES, allowed_models=["big", "m"]) as hstar,
    ):
        told = [hstar.chat(model=name).status_code for name in ("claude-opus-4", "m", "claude-haiku")]
        told += [hstar.http.post("/v1/completions", json={"model": name}).status_code for name in ALIASES]
    assert told == [200, 200, 403, 200, 403]
    assert [body["model"] for body in backend.bodies] == ["big", "m", "big"]
    assert (stored_rows(tmp_path)[0].model_requested, stored_rows(tmp_path)[0].model_used) == (
        "claude-opus-4",
        "big",
    )


def test_an_alias_does_not_reach_the_routes_that_manage_models(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, aliases={"*": "big"}) as hstar:
        hstar.http.post("/api/pull", json={"model": "small"})
    assert backend.bodies == [{"model": "small"}]


def test_an_alias_in_llama_swap_has_its_models_window(tmp_path):
    card = {"id": "big", "owned_by": "llama-swap", "context_length": 16384}
    pages = {"/v1/models": {"data": [card | {"meta": {"llamaswap": {"type": "model", "aliases": ["m"]}}}]}}
    with scripted(pages=pages) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat().raise_for_status()
    assert stored_rows(tmp_path)[0].window == 16384
