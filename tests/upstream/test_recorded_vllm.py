"""hstar in front of the replies that a real vLLM gave."""

import json

import pytest

from tests.support.agent import TASK, Agent
from tests.support.proxy import proxy, stored_profiles, stored_rows
from tests.support.recorded import discovery_pages, recorded, serving

WINDOW, CHAT = 4096, "/v1/chat/completions"


def reply_to(body, case=""):
    if not body.get("stream"):
        return recorded("vllm", f"chat{case}-whole")
    return recorded("vllm", f"chat{case}-stream" if body.get("stream_options") else "chat-stream-no-usage")


def events(body):
    data = [line.removeprefix(b"data: ") for line in body.splitlines() if line]
    assert data.pop() == b"[DONE]"
    return [json.loads(each) for each in data]


@pytest.fixture
def vllm():
    with serving(discovery_pages("vllm") | {CHAT: reply_to}) as site:
        yield site


def test_a_whole_reply_is_put_together_from_a_stream_and_its_timings_are_kept(vllm, tmp_path):
    with proxy(vllm.url, tmp_path) as hstar:
        reply = hstar.chat(model="smol").json()

    expected = json.loads(recorded("vllm", "chat-whole").body)
    assert [body["stream_options"] for body in vllm.posted_to(CHAT)] == [{"include_usage": True}]
    assert reply["object"] == "chat.completion"
    assert reply["choices"][0]["message"]["content"] == expected["choices"][0]["message"]["content"]
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["total_tokens"] == expected["usage"]["total_tokens"]

    [row], [profile] = stored_rows(tmp_path), stored_profiles(tmp_path)
    timings = events(recorded("vllm", "chat-stream").body)[-1]["metrics"]
    assert row.prefill_seconds == pytest.approx(timings["time_to_first_token_ms"] / 1000)
    assert (profile.identity.backend, profile.identity.model, profile.window) == ("vllm", "smol", WINDOW)


def test_a_tool_call_is_put_together_from_its_pieces(vllm, tmp_path):
    vllm.pages[CHAT] = lambda body: reply_to(body, "-tool")
    with proxy(vllm.url, tmp_path) as hstar:
        [choice] = hstar.chat(model="smol").json()["choices"]
    [call] = choice["message"]["tool_calls"]
    assert call["function"] == {"name": "read", "arguments": '{"path": "main.py"}'}
    assert choice["finish_reason"] == "tool_calls"


def test_a_stream_has_usage_only_if_the_client_asked(vllm, tmp_path):
    with proxy(vllm.url, tmp_path) as hstar:
        asked = hstar.chat(model="smol", stream=True, stream_options={"include_usage": True})
        unasked = hstar.chat(model="smol", stream=True)
    assert asked.content == recorded("vllm", "chat-stream").body
    assert events(unasked.content) == events(asked.content)[:-1]


@pytest.mark.parametrize("route", ["messages", "responses"])
def test_the_other_dialects_streams_are_relayed_and_counted(vllm, route, tmp_path):
    stream = vllm.pages[f"/v1/{route}"] = recorded("vllm", f"{route}-tool-stream")
    history = {"messages" if route == "messages" else "input": [{"role": "user", "content": "Read main.py"}]}
    with proxy(vllm.url, tmp_path) as hstar:
        reply = hstar.http.post(f"/v1/{route}", json={"model": "smol", "stream": True, **history})
    assert reply.content == stream.body
    [row] = stored_rows(tmp_path)
    assert (row.input_tokens, row.cache_read_tokens) == ({"messages": 455, "responses": 458}[route], 384)


def long_agent(files):
    agent = Agent(lines=10, model="smol")
    for number in range(files):
        agent.read(f"part{number}")
    return agent


def test_history_is_compacted_to_the_window_on_the_models_card(vllm, tmp_path):
    agent = long_agent(files=60)
    with proxy(vllm.url, tmp_path) as hstar:
        agent.ask(hstar)
    [forwarded] = vllm.posted_to(CHAT)
    assert forwarded["messages"][1]["content"].startswith(TASK)
    assert int(agent.noted("tokens")[0]) < WINDOW < int(agent.noted("original-tokens")[0])


def test_an_overflow_is_answered_with_a_shorter_prompt(vllm, tmp_path):
    replies = iter([recorded("vllm", "chat-overflow"), recorded("vllm", "chat-stream")])
    vllm.pages[CHAT] = lambda _: next(replies)
    agent = long_agent(files=10)
    with proxy(vllm.url, tmp_path) as hstar:
        agent.ask(hstar)
    refused, accepted = vllm.posted_to(CHAT)
    assert refused["messages"] == agent.messages
    assert len(accepted["messages"]) < len(agent.messages)


def test_a_cap_above_the_window_is_lowered_and_no_history_is_cut(vllm, tmp_path):
    too_large = recorded("vllm", "chat-overflow-cap")
    vllm.pages[CHAT] = lambda body: too_large if body["max_tokens"] > WINDOW else reply_to(body)
    agent = long_agent(files=5)
    with proxy(vllm.url, tmp_path) as hstar:
        assert hstar.chat(agent.messages, model="smol", max_tokens=2 * WINDOW).status_code == 200
    assert vllm.posted_to(CHAT)[-1]["messages"] == agent.messages
