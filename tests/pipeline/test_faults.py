import json
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest

from tests.support.agent import Agent, cache_breaks, prompts_of
from tests.support.backend import DONE, USAGE, chunk, says, scripted, simulated_backend, sse, streams
from tests.support.proxy import eventually, proxy, serve_process, stored_profiles, stored_rows

OPENING = chunk({"role": "assistant", "content": "Par"})
COUNTED = sse({"choices": [], "usage": USAGE})
SMALL = {"threshold": 4000, "keep": 2500, "prewarm": False}


@contextmanager
def raw_request(hstar, stream):
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "stream": stream}).encode()
    with socket.create_connection(("127.0.0.1", httpx.URL(hstar.url).port), timeout=20) as client:
        client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        yield client


def dies(wire):
    wire.begin(OPENING, COUNTED)
    wire.close_connection = True


def stalls(wire):
    wire.begin(OPENING)
    wire.await_close()


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (dies, "broke off"),
        (stalls, "sent nothing for 0.3 s"),
        (streams(OPENING, COUNTED), "unfinished"),
        (streams(OPENING, b'data: {"choi'), "unfinished"),
        (streams(OPENING, sse({"error": {"message": "out of memory"}}), COUNTED, DONE), "out of memory"),
    ],
)
def test_a_broken_reply_is_reported_and_teaches_nothing(tmp_path, step, cause, stream):
    with scripted(step) as backend, proxy(backend.url, tmp_path, upstream_timeout=0.3) as hstar:
        response = hstar.chat(stream=stream)
    if stream:
        assert response.content.startswith(OPENING) and DONE not in response.content
        told = json.loads(response.text.rpartition("data: ")[2])
    else:
        assert response.status_code in (502, 504)
        told = response.json()
    assert cause in told["error"]["message"]
    assert len(backend.requests) == 1
    assert [(row.outcome, row.input_tokens) for row in stored_rows(tmp_path)] == [("upstream_error", None)]
    assert not stored_profiles(tmp_path)


def test_a_finished_reply_without_done_is_closed_properly(tmp_path):
    frames = [OPENING, chunk({}, "stop")]
    with scripted(streams(*frames)) as backend, proxy(backend.url, tmp_path) as hstar:
        assert hstar.chat(stream=True).content == b"".join([*frames, DONE])


@pytest.mark.parametrize(("sent", "told"), [(200, 502), (500, 500), (404, 404)])
def test_html_becomes_an_error_that_clients_can_read(tmp_path, sent, told):
    with (
        scripted(lambda wire: wire.send(sent, b"<html>Oops</html>", "text/html")) as backend,
        proxy(backend.url, tmp_path) as hstar,
    ):
        response = hstar.chat(stream=True)
    assert (response.status_code, response.headers["content-type"]) == (told, "application/json")
    assert backend.url in response.json()["error"]["message"]


def test_a_reset_of_a_kept_alive_socket_is_retried_once(tmp_path):
    def reset(wire):
        wire.reset()

    with scripted(says(), reset, says(), reset, reset) as backend, proxy(backend.url, tmp_path) as hstar:
        assert [hstar.chat().status_code for _ in range(3)] == [200, 200, 502]
    assert len(backend.requests) == 5


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("step", [stalls, lambda wire: wire.await_close()], ids=["decoding", "prefilling"])
def test_a_hangup_closes_the_upstream_request(tmp_path, step, stream):
    with scripted(step) as backend, proxy(backend.url, tmp_path, price_per_hour=3600) as hstar:
        with raw_request(hstar, stream) as client:
            eventually(lambda: backend.requests)
            if stream and step is stalls:
                assert client.recv(1), "the first chunk is relayed before the reply is whole"
        assert backend.closed.wait(10)
        assert hstar.chat().status_code == 200
    given_up, answered = stored_rows(tmp_path)
    assert (given_up.outcome, answered.outcome) == ("hangup", "ok")
    assert given_up.cost == pytest.approx(given_up.total_seconds)


@pytest.mark.parametrize("interval", [0.02, 0])
def test_a_silent_prefill_is_bridged_by_pings_unless_they_are_off(tmp_path, interval):
    def slow(wire):
        threading.Event().wait(0.4)
        says()(wire)

    with scripted(says(), slow) as backend, proxy(backend.url, tmp_path, ping_interval=interval) as hstar:
        hstar.chat()  # or a ping could go out during discovery, before the action is known
        response = hstar.chat(stream=True)
    assert response.text.startswith(": ping\n\n") == bool(interval)
    assert response.headers["x-hstar-action"] == "pass"
    assert response.content.endswith(DONE)


def test_an_error_after_pings_is_told_inside_the_stream(tmp_path):
    def slow_refusal(wire):
        threading.Event().wait(0.3)
        wire.send(400, {"error": {"message": "bad template"}})

    with scripted(default=slow_refusal) as backend, proxy(backend.url, tmp_path, ping_interval=0.02) as hstar:
        assert hstar.chat(stream=True).text.endswith('data: {"error":{"message":"bad template"}}\n\n')


def test_a_slow_reader_holds_the_upstream_back(tmp_path):
    piece, stopped_at = chunk({"content": "x" * 65_000}), []

    def flood(wire):
        wire.begin()
        wire.connection.settimeout(1)
        for count in range(2000):
            try:
                wire.write(piece)
            except TimeoutError:
                stopped_at.append(count)
                raise
        stopped_at.append(None)

    with scripted(flood) as backend, proxy(backend.url, tmp_path) as hstar, raw_request(hstar, stream=True):
        assert eventually(lambda: stopped_at)[0] < 500


def test_sigterm_lets_a_request_in_flight_finish(tmp_path):
    release = threading.Event()

    def waits(wire):
        release.wait(20)
        says("Finished")(wire)

    def refusing():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", httpx.URL(hstar.url).port))

    with (
        scripted(waits) as backend,
        serve_process(backend.url, tmp_path) as hstar,
        ThreadPoolExecutor() as pool,
    ):
        answer = pool.submit(hstar.chat, "a secret prompt", {"authorization": "Bearer sk-secret"})
        with hstar.http.stream("GET", "/hstar/events") as feed:
            eventually(lambda: backend.requests)
            hstar.process.send_signal(signal.SIGTERM)
            eventually(refusing)
            release.set()
            feed.read()
        assert "Finished" in answer.result().text
        assert hstar.process.wait(20) in (0, -signal.SIGTERM)
        assert "200 ok" in hstar.log and "secret" not in hstar.log
    assert len(stored_rows(tmp_path)) == 1


def test_sigkill_loses_no_plan(tmp_path):
    agent = Agent()
    with simulated_backend() as backend:
        with serve_process(
            backend.url, tmp_path, "--threshold", 8000, "--keep", 2000, "--no-prewarm"
        ) as hstar:
            while not agent.compactions:
                agent.work(hstar, 1)
            hstar.process.kill()
        with proxy(backend.url, tmp_path, threshold=8000, keep=2000) as hstar:
            agent.work(hstar, 3)
    assert cache_breaks(prompts_of(backend)) == agent.compactions
    assert agent.noted("action")[-3:] == ["reuse"] * 3


@contextmanager
def corrupt(path):
    path.write_bytes(b"This is no database." * 100)
    yield "corrupt"


@contextmanager
def newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    yield "newer hstar"


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield "locked"


@pytest.mark.parametrize("damage", [corrupt, newer, locked])
def test_a_failing_store_is_named_and_left_alone_while_traffic_goes_on(tmp_path, caplog, damage):
    path = tmp_path / "hstar.db"
    with scripted() as backend, proxy(backend.url, tmp_path):
        eventually(path.exists)
    with damage(path) as cause:
        before = path.read_bytes() if damage is not locked else None
        with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
            agent = Agent().work(hstar, 16)
            assert hstar.http.get("/readyz").json() == {"status": "ok", "store": "failing"}
        assert before is None or path.read_bytes() == before
    assert cause in caplog.text
    assert cache_breaks(prompts_of(backend)) == agent.compactions != []


def test_a_compaction_that_fails_does_not_fail_the_request(tmp_path, monkeypatch, caplog):
    def broken(items, *_, **__):
        raise ValueError(items[0].text)

    monkeypatch.setattr("hstar.conversation.decide.compact", broken)
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent = Agent().work(hstar, 12)
        assert (
            hstar.metric("hstar_failures_total", step="compaction")
            == agent.noted("action").count("failed")
            > 0
        )
    assert backend.served[-1].messages == agent.messages[:-2]
    assert "compaction failed with ValueError" in caplog.text and "nightly export" not in caplog.text


def test_concurrent_streams_are_not_mixed_up(tmp_path):
    together = threading.Barrier(24)

    def echo(wire):
        text = wire.body["messages"][0]["content"]
        wire.begin(chunk({"content": text}))
        together.wait(20)
        wire.write(chunk({"content": text}, "stop"), DONE, b"")

    with (
        scripted(default=echo) as backend,
        proxy(backend.url, tmp_path) as hstar,
        ThreadPoolExecutor(24) as pool,
    ):
        replies = list(pool.map(lambda n: hstar.chat(f"<{n}>").json(), range(24)))
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == [
        f"<{n}>" * 2 for n in range(24)
    ]
