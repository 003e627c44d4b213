"""One fault must not spoil what comes after it."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import httpx

from hstar.upstream.discovery import BACKENDS
from hstar.upstream.kinds.base import ServerKind
from hstar.upstream.transport import STALE_SOCKET_SECONDS
from tests.support.agent import Agent
from tests.support.backend import Wire, refuses, says, scripted
from tests.support.proxy import eventually, proxy, stored_rows

SMALL = {"threshold": 6000, "keep": 3000, "prewarm": False}


def counts(wire):
    says(usage={"prompt_tokens": len(json.dumps(wire.body["messages"])) // 3, "completion_tokens": 5})(wire)


def test_a_guessed_window_binds_only_the_conversation_that_was_refused(tmp_path):
    refusal = refuses(400, "This request exceeds the model's context window")
    with scripted(refusal, default=counts) as backend, proxy(backend.url, tmp_path) as hstar:
        hstar.chat("Describe the attached file.")
        assert Agent().work(hstar, 6).compactions == []


def test_a_readiness_probe_without_a_key_does_not_unlearn_the_server(tmp_path, monkeypatch):
    answer = Wire.do_GET
    monkeypatch.setitem(
        BACKENDS, ServerKind.LLAMACPP, replace(BACKENDS[ServerKind.LLAMACPP], fresh_seconds=0)
    )
    monkeypatch.setattr(
        Wire, "do_GET", lambda wire: answer(wire) if "authorization" in wire.headers else wire.send(401, {})
    )
    pages = {
        "/v1/models": {"data": [{"id": "q.gguf", "owned_by": "llamacpp"}]},
        "/props": {"model_path": "q.gguf", "default_generation_settings": {"n_ctx": 16384}},
    }
    with scripted(default=counts, pages=pages) as backend, proxy(backend.url, tmp_path) as hstar:
        agent = Agent(headers={"authorization": "Bearer k"}).work(hstar, 1)
        assert hstar.http.get("/readyz").status_code == 200
        agent.work(hstar, 6)
    assert {row.window for row in stored_rows(tmp_path)} == {16384}


def test_plans_are_read_from_a_store_that_cannot_be_written(tmp_path):
    agent = Agent()
    with scripted(default=counts) as backend:
        with proxy(backend.url, tmp_path, **SMALL) as hstar:
            while not agent.compactions:
                agent.work(hstar, 1)
        with closing(sqlite3.connect(tmp_path / "hstar.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with proxy(backend.url, tmp_path, **SMALL) as hstar:
                eventually(lambda: hstar.metric("hstar_failures_total", step="store"))
                agent.work(hstar, 1)
                other.execute("ROLLBACK")
    assert agent.noted("action")[-2:] == ["compact", "reuse"]


def test_a_compaction_is_still_measured_when_its_request_is_retried(tmp_path):
    agent = Agent()
    with scripted(default=counts) as backend, proxy(backend.url, tmp_path, retry_backoff=0, **SMALL) as hstar:
        while not agent.compactions:
            backend.script.append(refuses(503))
            agent.work(hstar, 1)
    assert stored_rows(tmp_path)[-1].rebuild_seconds > 0


def test_a_request_that_the_server_worked_on_is_not_sent_twice(tmp_path):
    def crashes(wire):
        time.sleep(STALE_SOCKET_SECONDS + 0.1)
        wire.reset()

    with scripted(crashes) as backend, proxy(backend.url, tmp_path) as hstar:
        assert (hstar.chat().status_code, len(backend.requests)) == (502, 1)


def test_a_request_that_outlasts_the_drain_is_told_so(tmp_path):
    body = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
    with scripted(lambda wire: wire.await_close()) as backend, ThreadPoolExecutor() as threads:
        with proxy(backend.url, tmp_path, drain_seconds=1) as hstar:
            asked = threads.submit(httpx.post, f"{hstar.url}/v1/chat/completions", json=body, trust_env=False)
            eventually(lambda: backend.requests)
        assert asked.result().json()["error"]["code"] == "shutting_down"
    assert [(row.outcome, row.status) for row in stored_rows(tmp_path)] == [("failed", 503)]
