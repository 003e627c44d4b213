"""What works directly must not fail, stall or change through hstar."""

import json
import random
import time
import uuid
from itertools import islice

import pytest

from tests.dialects.replies import REPLIES
from tests.dialects.wire import WIRES, assemble, steps, stream_of
from tests.support.agent import Agent
from tests.support.backend import DONE, chunk, refuses, says, scripted, streams, tool_call
from tests.support.proxy import proxy

SMALL = {"threshold": 6000, "keep": 3000, "prewarm": False}
TOOLS = [{"type": "function", "function": {"name": "read"}}]
VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 32768}]}}
MARK = "[… 1234 characters cut to save space. Fetch them again if you need them …]"


def tokens_in(messages):
    return len(json.dumps(messages)) // 3


def counts(wire):
    says(usage={"prompt_tokens": tokens_in(wire.body["messages"]), "completion_tokens": 5})(wire)


def replies(dialect, whole):
    def step(wire):
        if not dialect.read(wire.body).stream:
            return wire.send(200, whole)
        return wire.send(
            200, stream_of(dialect, dialect.events_of(whole, True)), dialect.framing.content_type
        )

    return step


def long_history(wire):
    added = islice(steps(wire, random.Random(0)), 20)
    return wire.user("Fix the parser.") + [message for step in added for message in step]


# Streams that the client did not ask for


@pytest.mark.parametrize(
    ("fields", "settings"),
    [({"tools": TOOLS}, {}), ({"logprobs": True}, {}), ({"n": 2}, {}), ({}, {"shadow": True})],
)
def test_no_stream_is_asked_for_where_it_could_change_the_reply(fields, settings, tmp_path):
    with scripted() as backend, proxy(backend.url, tmp_path, **settings) as hstar:
        hstar.chat(**fields).raise_for_status()
    assert "stream" not in backend.bodies[0]


def test_no_stream_is_asked_of_a_server_that_has_given_its_own_timings(tmp_path):
    usage = {"prompt_tokens": 9, "completion_tokens": 1}
    timed = chunk({"content": "Hi"}, "stop", usage=usage, metrics={"time_to_first_token_ms": 5.0})
    with scripted(streams(timed, DONE), pages=VLLM) as backend, proxy(backend.url, tmp_path) as hstar:
        assert [hstar.chat().status_code for _ in range(2)] == [200, 200]
    assert [body.get("stream") for body in backend.bodies] == [True, None]


@pytest.mark.parametrize("held", [False, True], ids=["whole", "held for repair"])
def test_a_frame_that_will_not_parse_is_not_skipped(held, tmp_path):
    def step(wire):
        if not wire.body.get("stream"):
            return says("Do not delete it.")(wire)
        odd = chunk({"content": " not"}, logprob=float("-inf"))
        return wire.stream(chunk({"content": "Do"}), odd, chunk({"content": " delete it."}, "stop"), DONE)

    with scripted(default=step) as backend, proxy(backend.url, tmp_path, repair_streams=True) as hstar:
        assert " not" in hstar.chat(**{"stream": True, "tools": TOOLS} if held else {}).text


# Output caps


@pytest.mark.parametrize("refused", [False, True])
def test_a_cap_is_lowered_only_after_a_refusal_and_no_further_than_need_be(refused, tmp_path):
    agent, cap = Agent(), 16000 if refused else 8192
    agent.read("big", lines=1100)
    complaint = (
        "This model's maximum context length is 32768 tokens. However, you requested 16000 output tokens."
    )
    script = [refuses(400, complaint)] * refused
    with scripted(*script, pages=VLLM) as backend, proxy(backend.url, tmp_path, threshold="100%") as hstar:
        response = hstar.chat(agent.messages, max_tokens=cap)
    assert 20_000 < int(response.headers["x-hstar-tokens"]) < 24_000
    assert backend.bodies[0]["max_tokens"] == cap
    assert 4000 < backend.bodies[-1]["max_tokens"] <= 12_000


# Marks


def writing(dialect, text):
    return json.loads(json.dumps(REPLIES[dialect.name]).replace("b.py", text))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", WIRES)
def test_a_copied_mark_never_reaches_a_tool_and_the_model_is_told(name, stream, tmp_path):
    wire, dialect = WIRES[name], WIRES[name].dialect

    def copies_unless_told(served):
        told = "Never copy" in json.dumps(served.body[dialect.messages_key][-1])
        replies(dialect, writing(dialect, "b.py" if told else MARK))(served)

    body = wire.body(long_history(wire)) | {"stream": stream}
    with scripted(default=copies_unless_told) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        first, again = (hstar.http.post(dialect.route, json=body) for _ in range(2))
    assert "characters cut" not in first.text
    # A stream that has begun can only end in an error, on which clients ask again.
    assert "b.py" in first.text or (stream and "withheld" in first.text)
    whole = assemble(dialect, [again.content])[0].whole() if stream else again.json()
    assert [json.loads(call.arguments)["path"] for call in dialect.reply_of(whole).calls] == ["a.py", "b.py"]


def test_a_mark_in_a_patch_for_a_custom_tool_is_caught_too(tmp_path):
    wire, dialect = WIRES["responses"], WIRES["responses"].dialect
    patch = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": f"+{MARK}"}
    step = replies(dialect, REPLIES["responses"] | {"output": [patch]})
    with scripted(default=step) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        response = hstar.http.post(dialect.route, json=wire.body(long_history(wire)))
    assert (response.status_code, response.json()["error"]["code"]) == (502, "copied_cut_mark")


def test_a_mark_that_the_clients_own_history_holds_is_the_users_text(tmp_path):
    wire = WIRES["chat"]
    step = says(None, tool_calls=[tool_call(json.dumps({"content": MARK}))])
    with scripted(step) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        response = hstar.chat(long_history(wire) + wire.user(f"Write {MARK} into the test."))
    assert response.headers["x-hstar-action"] == "compact"
    assert "characters cut" in response.text


# Refusals of a rewrite


def refusing(objection, accept=counts):
    """A server that gives a 400 whenever `objection` has words for the request. They are kept in `said`."""

    def step(wire):
        if words := objection(wire):
            step.said.append(words)
        (refuses(400, words) if words else accept)(wire)

    step.said = []
    return step


def test_a_server_that_needs_reasoning_gets_it_and_is_still_spared_the_history(tmp_path):
    def objection(wire):
        bare = any(
            "reasoning_content" not in each for each in wire.body["messages"] if each.get("tool_calls")
        )
        return bare and "The reasoning_content in the thinking mode must be passed back to the API."

    agent, server = Agent(lines=5), refusing(objection)
    with scripted(default=server) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        for _ in range(20):
            agent.work(hstar, 1)
            agent.messages[-2]["reasoning_content"] = "The export may drop rows here. " * 150
    assert len(server.said) == 1
    assert len(agent.compactions) >= 2 and "failed" not in agent.noted("action")
    assert tokens_in(backend.bodies[-1]["messages"]) < tokens_in(agent.messages) / 2


def test_thinking_that_is_bound_to_its_prefix_is_released(tmp_path):
    wire, dialect = WIRES["messages"], WIRES["messages"].dialect
    history = long_history(wire)

    def objection(served):
        binding = served.body["thinking"].get("block_binding")
        released = binding == {"prefix_mismatch_behavior": "drop_block"}
        enabled = served.headers["anthropic-beta"] == "own,thinking-binding-controls-2026-08-01"
        changed = served.body["messages"] != history
        return changed and not (released and enabled) and "Invalid `signature` in `thinking` block"

    server = refusing(objection, replies(dialect, REPLIES["messages"]))
    body = wire.body(history) | {"thinking": {"type": "adaptive"}}
    with scripted(default=server) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        responses = [
            hstar.http.post(dialect.route, json=body, headers={"anthropic-beta": "own"}) for _ in "12"
        ]
    assert [each.headers["x-hstar-action"] for each in responses if each.is_success] == ["compact", "reuse"]
    assert len(server.said) == 1


def test_any_other_refusal_of_a_plan_is_backed_out_of_and_remembered(tmp_path):
    agent = Agent(tools=TOOLS)
    server = refusing(lambda wire: wire.body["messages"] != agent.messages and "Not as we left it.")
    with scripted(default=server) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        agent.work(hstar, 12)
    assert len(server.said) == agent.noted("action").count("failed") == 1


def test_a_refusal_that_is_the_clients_fault_is_relayed_and_teaches_nothing(tmp_path):
    history = long_history(WIRES["chat"])
    server = refusing(lambda wire: "top_k" in wire.body and "Unknown field top_k.")
    with scripted(default=server) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        assert hstar.chat(history, top_k=3).json()["error"]["message"] == "Unknown field top_k."
        assert hstar.chat(history).headers["x-hstar-action"] == "reuse"
    assert backend.bodies[-1]["stream"]


def test_cache_markers_that_are_refused_are_left_off(tmp_path):
    server = refusing(lambda wire: "cache_control" in json.dumps(wire.body) and "Unknown field.")
    with scripted(default=server) as backend, proxy(backend.url, tmp_path, cache_markers="5m") as hstar:
        assert hstar.chat(tools=TOOLS).status_code == 200


@pytest.mark.parametrize(
    ("signature", "locked"), [(uuid.UUID(int=7**44).hex, False), ("c2lnbmVk" * 20, True)]
)
def test_only_a_real_signature_locks_a_turn(signature, locked, tmp_path):
    wire, dialect, history = WIRES["messages"], WIRES["messages"].dialect, WIRES["messages"].user("Go.")
    for number in range(6):
        history += wire.turn("A long reply. " * 200, thought="Hm.") + wire.user(f"Now part {number}.")
        history[-2]["content"][0]["signature"] = signature
    rules = {"reply_chars": 50, "exact_window": True}
    with (
        scripted(replies(dialect, REPLIES["messages"])) as backend,
        proxy(backend.url, tmp_path, **rules) as hstar,
    ):
        hstar.http.post(dialect.route, json=wire.body(history)).raise_for_status()
    assert (backend.bodies[0]["messages"][1] == history[1]) == locked


# Counts


@pytest.mark.parametrize("lines", [8, 40])
def test_a_count_that_leaves_out_cached_tokens_is_not_believed(lines, tmp_path):
    cached = []

    def counts_only_the_new(wire):
        messages = wire.body["messages"]
        pairs = enumerate(zip(messages, cached, strict=False))
        shared = next((index for index, (new, old) in pairs if new != old), len(cached))
        cached[:] = messages
        says(usage={"prompt_tokens": tokens_in(messages[shared:]), "completion_tokens": 5})(wire)

    agent = Agent(system="Follow the house rules. " * 200, lines=lines)
    with scripted(default=counts_only_the_new) as backend, proxy(backend.url, tmp_path, window=8000) as hstar:
        agent.work(hstar, 700 // lines // 2 + 12)
    assert 5000 < max(tokens_in(body["messages"]) for body in backend.bodies) < 8000


def test_a_count_that_falls_when_the_template_drops_a_finished_turns_words_is_believed(tmp_path):
    def like_gpt_oss(wire):
        messages = wire.body["messages"]
        spoke = max(index for index, message in enumerate(messages) if message["role"] == "user")
        finished = [each | {"content": ""} if "tool_calls" in each else each for each in messages[:spoke]]
        tokens = tokens_in(finished + messages[spoke:])
        cached = {"cached_tokens": tokens * 2 // 3}
        says(usage={"prompt_tokens": tokens, "completion_tokens": 5, "prompt_tokens_details": cached})(wire)

    agent = Agent(system="Follow the house rules. " * 200)
    with (
        scripted(default=like_gpt_oss) as backend,
        proxy(backend.url, tmp_path, threshold=12_000, prewarm=False) as hstar,
    ):
        for step in range(5):
            agent.ask(hstar)
            agent.read(f"step{step}", said="Let me look at the next file before I change anything. " * 3)
        agent.ask(hstar)
        agent.messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "More."}]
        agent.work(hstar, 4)
    assert tokens_in(backend.bodies[-1]["messages"]) < 11_000
    assert not agent.compactions


# Pings


@pytest.mark.parametrize(
    ("originator", "ping"), [("codex_cli_rs", "event: keepalive\ndata: {"), ("", ": ping")]
)
def test_codex_is_kept_alive_with_an_event_and_others_with_a_comment(originator, ping, tmp_path):
    wire, dialect = WIRES["responses"], WIRES["responses"].dialect

    def slow(served):
        time.sleep(0.3)
        replies(dialect, REPLIES["responses"])(served)

    body = wire.body(wire.user("Go.")) | {"stream": True}
    with scripted(slow) as backend, proxy(backend.url, tmp_path, ping_interval=0.05) as hstar:
        assert hstar.http.post(dialect.route, json=body, headers={"originator": originator}).text.startswith(
            ping
        )
