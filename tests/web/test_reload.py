"""SIGHUP, sent to the process that users run."""

import asyncio
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hstar.settings import Settings
from hstar.upstream import routing
from hstar.upstream.transport import PooledTransport
from tests.support.agent import Agent
from tests.support.backend import DONE, chunk, refuses, says, scripted
from tests.support.processes import started
from tests.support.proxy import HSTAR, eventually, serve_process, stored_rows

STREAMS = 64


def with_key(key, **more):
    return json.dumps({"workspaces": {"dev": {"keys": [key]}}} | more)


@contextmanager
def reloadable(upstream, folder, text):
    """hstar, and a function that gives it a new file and returns what it logged."""
    (config := folder / "hstar.yaml").write_text(text)
    with serve_process(upstream, folder, "--config", config) as hstar:

        def reload(text):
            config.write_text(text)
            before = len(hstar.log)
            hstar.process.send_signal(signal.SIGHUP)
            eventually(lambda: "eloaded" in hstar.log[before:])
            return hstar.log[before:]

        yield hstar, reload


def test_a_reload_under_open_streams_loses_none(tmp_path):
    reloaded = threading.Event()

    def slowly(wire):
        wire.begin(chunk({"content": "before "}))
        reloaded.wait(60)
        wire.write(chunk({"content": "after"}), chunk({}, "stop"), DONE, b"")

    with (
        scripted(*[slowly] * STREAMS) as backend,
        scripted(default=says("From the other")) as other,
        reloadable(backend.url, tmp_path, with_key("old")) as (hstar, reload),
        ThreadPoolExecutor(STREAMS) as pool,
        hstar.http.stream("GET", "/hstar/events", headers={"x-api-key": "old"}) as feed,
    ):
        replies = pool.map(
            lambda n: hstar.chat(f"Task {n}", {"x-api-key": "old"}, stream=True), range(STREAMS)
        )
        eventually(lambda: len(backend.requests) == STREAMS)
        routed = {"upstreams": {"other": {"url": other.url}}, "models": {"big": {"upstream": "other"}}}
        assert "Changed: upstreams, models, workspaces" in reload(with_key("new", **routed))

        assert hstar.chat(headers={"x-api-key": "old"}).status_code == 401
        assert "From the other" in hstar.chat(headers={"x-api-key": "new"}, model="big").text
        feed.read()  # which ends, as its key is gone
        reloaded.set()
        whole = [all(part in reply.text for part in ("before ", "after", "[DONE]")) for reply in replies]
        assert whole == [True] * STREAMS


def test_a_bad_file_leaves_the_old_settings_and_says_why(tmp_path):
    with scripted() as backend, reloadable(backend.url, tmp_path, with_key("old")) as (hstar, reload):
        for text, cause in [
            (with_key("secret-key", treshold=5), "did you mean threshold"),
            ("workspaces: [", "hstar.yaml, line"),
            ("", "It would leave no keys"),
        ]:
            said = reload(text)
            assert "old settings stay in force" in said
            assert cause in said
            assert hstar.chat(headers={"x-api-key": "old"}).status_code == 200
            assert hstar.chat().status_code == 401
        assert "secret-key" not in hstar.log
        assert "only after a restart: ledger_days" in reload(with_key("old", ledger_days=3))


def test_a_new_threshold_reaches_a_compacted_run_and_other_changes_leave_its_prompt(tmp_path):
    with (
        scripted(default=says(usage=None)) as backend,
        reloadable(backend.url, tmp_path, "threshold: 6000") as (hstar, reload),
    ):
        agent = Agent().work(hstar, 12)
        compacted = backend.bodies[-1]["messages"]
        assert agent.compactions

        reload("threshold: 6000\nretries: 1")
        del agent.messages[-2:]
        agent.ask(hstar)
        assert backend.bodies[-1]["messages"] == compacted

        reload("threshold: 60000")
        agent.ask(hstar)
        assert backend.bodies[-1]["messages"] == agent.messages
        assert len(set(agent.noted("run"))) == 1


def test_what_was_found_out_outlasts_a_reload_that_leaves_it_true(tmp_path):
    too_long = refuses(400, "This model's maximum context length is 30000 tokens.")
    with scripted(too_long) as backend, reloadable(backend.url, tmp_path, "") as (hstar, reload):
        hstar.chat()
        agent = Agent().work(hstar, 2)
        reload("aliases: {fast: m}")
        agent.work(hstar, 1)
        reload("window: 20000")
        agent.work(hstar, 1)
    *_, kept, changed = stored_rows(tmp_path)
    assert (kept.window, kept.prefix_changed, changed.window) == (30_000, False, 20_000)


def test_a_server_that_was_found_is_kept_until_one_is_named(monkeypatch):
    async def reloaded(*changes):
        async with PooledTransport() as transport:
            first = routing.Upstreams(Settings(), transport, None)
            await first.search()
            later = [routing.Upstreams(Settings(**change), transport, None, first) for change in changes]
            return [each.servers["default"] for each in (first, *later)]

    with scripted() as backend:
        monkeypatch.setattr(routing, "USUAL_URLS", [backend.url])
        found, kept, named = asyncio.run(reloaded({"retries": 1}, {"upstream": "other.test"}))
    assert (kept, named.link.url) == (found, "http://other.test")


def test_a_signal_during_the_start_is_a_reload(tmp_path):
    """The file is a pipe, which holds the start at the point where it is read."""
    os.mkfifo(config := tmp_path / "hstar.yaml")
    with scripted() as backend, (log := tmp_path / "log").open("w") as output:
        flags = ["--config", config, "--upstream", backend.url, "--state-dir", tmp_path, "--port", 0]
        with started([*HSTAR, "serve", *flags], stdout=output, stderr=subprocess.STDOUT) as process:
            with config.open("w"):
                process.send_signal(signal.SIGHUP)
                config.unlink()
                config.write_text("retries: 7")
            eventually(lambda: "Changed: retries" in log.read_text() or process.poll() is not None, 60)
            assert process.poll() is None


def test_one_workspaces_new_tuning_leaves_the_others_memory(tmp_path):
    def text(**tuning):
        return json.dumps({"workspaces": {"a": {"keys": ["a"], "settings": tuning}, "b": {"keys": ["b"]}}})

    with scripted() as backend, reloadable(backend.url, tmp_path, text()) as (hstar, reload):
        tuned, untouched = (Agent(headers={"x-api-key": key}).work(hstar, 2) for key in "ab")
        reload(text(tool_result_chars=200))
        tuned.ask(hstar)
        untouched.ask(hstar)
    assert len(backend.bodies[-2]["messages"][3]["content"]) < 400
    # Without the turn before in memory, it is not known whether the prefix changed.
    assert [row.prefix_changed for row in stored_rows(tmp_path)[-2:]] == [None, False]


KEYED = "workspaces:\n  dev:\n    keys:\n      - correct-horse\n"


def test_a_key_that_is_commented_out_stops_working_and_lets_nobody_in(tmp_path):
    def statuses():
        keys = ({"x-api-key": "correct-horse"}, {"x-api-key": ""}, None)
        return [hstar.chat(headers=key).status_code for key in keys] + [
            hstar.http.get("/metrics").status_code
        ]

    with scripted() as backend, reloadable(backend.url, tmp_path, KEYED) as (hstar, reload):
        for text in (
            KEYED.replace("- correct", "# - correct"),
            KEYED.replace("- correct", "- # correct"),
            "workspaces:\n  dev:\n    # keys: [correct-horse]\n",
            "workspaces:\n  # dev: {keys: [correct-horse]}\n",
        ):
            assert "Changed: workspaces" in reload(text)
            assert statuses() == [401] * 4
            reload(KEYED)
            assert statuses() == [200, 401, 401, 401]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_file_cut_off_inside_a_key_is_not_loaded(ending, tmp_path):
    with scripted() as backend, reloadable(backend.url, tmp_path, KEYED) as (hstar, reload):
        assert "seems cut short" in reload(KEYED.removesuffix("orrect-horse\n") + ending)
        assert [hstar.chat(headers={"x-api-key": key}).status_code for key in ("c", "correct-horse")] == [
            401,
            200,
        ]
