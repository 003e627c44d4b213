import gzip
import json

import httpx
import openai
import pytest

from tests.support.backend import DONE, USAGE, chunk, refuses, says, scripted, sse, streams, tool_call
from tests.support.proxy import proxy
from tests.support.real import free_port

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def post(hstar, content, **headers):
    return hstar.http.post("/v1/chat/completions", content=content, headers=headers)


def test_a_stream_is_relayed_byte_for_byte(tmp_path):
    frames = [
        b": a comment\n\n",
        chunk({"role": "assistant", "reasoning": "Hmm"}, novel={"a": 1}),
        chunk({"content": "héllo 🌍"}),
        chunk({"tool_calls": [tool_call('{"a"') | {"index": 0}]}),
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": ":1}"}}]}, "tool_calls"),
        sse({"choices": [], "usage": USAGE}),
        DONE,
    ]
    single_bytes = [bytes([byte]) for byte in b"".join(frames)]
    with scripted(default=streams(*single_bytes)) as backend, proxy(backend.url, tmp_path) as hstar:
        asked = hstar.chat(stream=True, stream_options={"include_usage": True})
        unasked = hstar.chat(stream=True)
    assert asked.content == b"".join(frames)
    assert unasked.content == b"".join([*frames[:-2], DONE])
    assert backend.bodies[1]["stream_options"] == {"include_usage": True}


def test_a_whole_reply_is_assembled_from_the_stream_that_times_it(tmp_path):
    step = says("Done", "tool_calls", reasoning_content="Think", tool_calls=[tool_call('{"a":1}')])
    with scripted(step) as backend, proxy(backend.url, tmp_path) as hstar:
        client = openai.OpenAI(base_url=f"{hstar.url}/v1", api_key="x", _strict_response_validation=False)
        reply = client.chat.completions.create(**HELLO)
    assert backend.bodies[0]["stream"] is True
    assert reply.object == "chat.completion"
    assert reply.choices[0].message.to_dict() == {
        "role": "assistant",
        "content": "Done",
        "reasoning_content": "Think",
        "tool_calls": [tool_call('{"a":1}')],
    }
    assert reply.usage.to_dict() == USAGE


def test_a_server_that_refuses_stream_options_is_asked_plainly_from_then_on(tmp_path):
    fussy = refuses(400, "Unknown parameter: stream_options")
    with scripted(fussy) as backend, proxy(backend.url, tmp_path) as hstar:
        assert [hstar.chat().status_code for _ in range(2)] == [200, 200]
    assert ["stream_options" in body for body in backend.bodies] == [True, False, False]


def test_a_server_that_ignores_stream_still_gives_a_stream(tmp_path):
    whole = {
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}]
    }
    with scripted(lambda wire: wire.send(200, whole)) as backend, proxy(backend.url, tmp_path) as hstar:
        response = hstar.chat(stream=True)
    assert response.headers["content-type"] == "text/event-stream"
    assert b'"content":"Hi"' in response.content and response.content.endswith(DONE)


def test_several_choices_come_back_apart(tmp_path):
    pieces = [sse({"choices": [{"index": n % 2, "delta": {"content": "ab"[n % 2]}}]}) for n in range(4)]
    with scripted(streams(*pieces, DONE)) as backend, proxy(backend.url, tmp_path) as hstar:
        choices = hstar.chat(n=2).json()["choices"]
    assert [choice["message"]["content"] for choice in choices] == ["aa", "bb"]


def test_what_real_clients_send_passes_unchanged(tmp_path):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, image], "name": "a"},
        {"role": "assistant", "content": None, "tool_calls": [tool_call("{}")], "refusal": None},
        {"role": "tool", "tool_call_id": "call_1", "content": "ok"},
    ]
    body = {"model": "m", "messages": messages, "top_k": 3, "grammar": "root ::= x"}
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        response = post(hstar, gzip.compress(json.dumps(body).encode()), **{"content-encoding": "gzip"})
    assert response.headers["x-hstar-action"] == "pass"
    assert body.items() <= backend.bodies[0].items()
    assert "tools" not in backend.bodies[0]


def test_half_an_emoji_does_not_fail_the_request(tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        assert post(hstar, b'{"messages":[{"role":"user","content":"cut \\ud83d"}]}').status_code == 200
    assert backend.bodies[0]["messages"][0]["content"] == "cut \ufffd"


@pytest.mark.parametrize("body", [b'{"model": "m",  "messages": [{"role":"user","content":7}]}', b"not JSON"])
def test_bypass_forwards_anything_untouched(tmp_path, body):
    with scripted() as backend, proxy(backend.url, tmp_path, threshold=2) as hstar:
        assert post(hstar, body, **{"X-Hstar-Bypass": "1"}).status_code == 200
    assert backend.requests[0].raw == body
    assert "x-hstar-bypass" not in backend.requests[0].headers


def nested(depth):
    return b'{"messages":[{"role":"user","content":"a"}],"x":' + b"[" * depth + b"]" * depth + b"}"


def test_bad_bodies_get_an_error_that_names_the_cause(tmp_path):
    user = {"role": "user", "content": "a"}
    cases = [
        (b"{", 400, "not valid JSON"),
        (b"\xff", 400, "not valid JSON"),
        (b"[]", 400, "`body` must be an object"),
        ({}, 400, "`messages` must be an array"),
        ({"messages": []}, 400, "`messages`"),
        ({"messages": [user, 1]}, 400, "`messages[1]` must be an object"),
        ({"messages": [{"role": "user", "content": 7}]}, 400, "`messages[0].content`"),
        ({"messages": [user], "stream": "yes"}, 400, "`stream` must be true or false"),
        ({"messages": [user] * 11}, 413, "limit of 10 messages"),
        (b" " * 20_001, 413, "limit of 20000 bytes"),
        (nested(300), 400, "nested"),
        (nested(5000), 400, "depth limit"),
    ]
    limits = {"max_body_bytes": 20_000, "max_request_messages": 10}
    with scripted() as backend, proxy(backend.url, tmp_path, **limits) as hstar:
        for body, status, cause in cases:
            response = post(hstar, body if isinstance(body, bytes) else json.dumps(body))
            assert (response.status_code, response.json()["error"]["type"]) == (
                status,
                "invalid_request_error",
            )
            assert cause in response.json()["error"]["message"]
        assert post(hstar, gzip.compress(b" " * 10**7), **{"content-encoding": "gzip"}).status_code == 413
        assert post(hstar, b"junk", **{"content-encoding": "gzip"}).status_code == 400
        assert post(hstar, iter([b" " * 15_000] * 2)).status_code == 413
        assert not backend.requests
        assert post(hstar, nested(200)).status_code == 200


def test_a_dead_upstream_is_a_502_that_names_it(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    with proxy(url, tmp_path) as hstar:
        for response in (hstar.chat(), hstar.chat(stream=True), hstar.http.get("/v1/models")):
            assert response.status_code == 502
            assert url in response.json()["error"]["message"]
        assert (hstar.http.get("/healthz").status_code, hstar.http.get("/readyz").status_code) == (200, 503)


def test_other_routes_pass_through_and_generation_routes_are_logged_once(tmp_path, caplog):
    with scripted() as backend, proxy(f"{backend.url}/v1/", tmp_path) as hstar:
        assert hstar.http.get("/v1/models?a=%20b").json()["data"][0]["id"] == "m"
        assert hstar.http.delete("/nothing").status_code == 404
        for _ in range(2):
            assert hstar.http.post("/v1/completions", json={"prompt": "a"}).status_code == 200
        assert hstar.metric("hstar_unmanaged_requests_total") == 2
        assert hstar.http.get("/readyz").status_code == 200
    assert "/v1/models?a=%20b" in [request.path for request in backend.everything]
    assert backend.requests[0].headers["host"] == httpx.URL(backend.url).netloc.decode()
    assert caplog.text.count("/v1/completions") == 1


def test_with_no_upstream_a_local_server_is_found_even_if_it_starts_later(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "hstar")
    ports = [free_port(), free_port()]
    monkeypatch.setattr("hstar.upstream.routing.USUAL_URLS", [f"http://127.0.0.1:{port}" for port in ports])
    with proxy(None, tmp_path) as hstar:
        assert "--upstream" in hstar.chat().json()["error"]["message"]
        with scripted(port=ports[1]) as backend:
            assert hstar.chat().status_code == 200
    assert f"Found generic at {backend.url}" in caplog.text


def test_cache_markers_are_added_only_for_an_upstream_that_wants_them(tmp_path):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO["messages"]]
    tools = [{"type": "function", "function": {"name": name}} for name in "ab"]
    with scripted() as backend, proxy(backend.url, tmp_path, cache_markers="1h") as hstar:
        hstar.chat(messages, tools=tools)
    marker, body = {"type": "ephemeral", "ttl": "1h"}, backend.bodies[0]
    assert body["messages"][0]["content"] == [{"type": "text", "text": "Be brief.", "cache_control": marker}]
    assert [tool.get("cache_control") for tool in body["tools"]] == [None, marker]
