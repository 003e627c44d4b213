"""A run's page and its actions, through the proxy."""

import json
import time
from functools import partial

import pytest

from hstar.messages.items import Item, Role
from tests.support.agent import Agent, cache_breaks
from tests.support.backend import refuses, says, simulated_backend
from tests.support.commands import hstar as command
from tests.support.pages import act, messages_named, numbers_after, page_of, text_of, whole_in
from tests.support.proxy import proxy, stored_rows

SETTINGS = {"threshold": 9000, "keep": 3000, "window": 65_536, "inspect": True}
WORKSPACES = {name: {"keys": [name]} for name in ("dev", "other")}


@pytest.fixture
def serving(backend, tmp_path):
    return partial(proxy, backend.url, tmp_path, **SETTINGS)


def dropped_line(agent, backend):
    prompt = json.dumps(backend.bodies[-1])
    return next(line for line in agent.messages[5]["content"].splitlines() if line not in prompt)


def prompts(backend):
    return [body["messages"] for body in backend.bodies]


def test_the_search_says_whether_the_model_has_it(serving, backend):
    with serving() as hstar:
        agent = Agent(system="Be <b>careful</b>.").work(hstar, 20)
        for words, answer in [
            (dropped_line(agent, backend).upper(), "No. The client sent it"),
            ("nightly   export", "Yes. It is in the latest prompt."),
            ("be <b>careful", "Yes. It is in the latest prompt. System prompt and tools"),
            ("(never said", "No. It is not in the history"),
        ]:
            page = hstar.http.get(page_of(agent), params={"q": words}).text
            assert answer in text_of(page)
            assert "<b>careful" not in page


def test_a_kept_message_comes_back_and_stays_through_compactions_and_a_restart(serving, backend):
    with serving() as hstar:
        agent = Agent().work(hstar, 20)
        (message,) = messages_named(
            hstar.http.get(page_of(agent), params={"q": dropped_line(agent, backend)}).text
        )
        act(hstar, agent, "keep", message=message)
    with serving() as hstar:
        agent.work(hstar, 20)
        assert all(prompt[2:4] == agent.messages[4:6] for prompt in prompts(backend)[20:])
        assert 2 <= len([turn for turn in agent.compactions if turn >= 20]) <= 5
        assert cache_breaks(prompts(backend)) == sorted({20, *agent.compactions})

        act(hstar, agent, "release", message=message)
        agent.work(hstar, 12)
        assert agent.messages[5] not in prompts(backend)[-1]


def test_a_restored_history_is_whole_until_compacting_resumes(serving, backend):
    with serving() as hstar:
        agent, bystander = Agent().work(hstar, 20), Agent().work(hstar, 24)
        act(hstar, agent, "restore")
        agent.ask(hstar)
        assert prompts(backend)[-1] == agent.messages
        assert bystander.ask(hstar).headers["x-hstar-action"] != "pass"
    with serving() as hstar:
        agent.read("more")
        agent.ask(hstar)
        assert prompts(backend)[-1] == agent.messages
        act(hstar, agent, "resume")
        assert agent.ask(hstar).headers["x-hstar-action"] == "compact"


@pytest.mark.parametrize("rules", [{}, {"max_messages": 20}])
def test_a_stopped_run_keeps_its_prompt_until_the_window_is_full(serving, backend, rules):
    with serving(window=24_000, **rules) as hstar:
        agent = Agent().work(hstar, 15)
        act(hstar, agent, "stop")
        agent.work(hstar, 30)
    sizes = [int(tokens) for tokens in agent.noted("tokens")]
    forced = [turn for turn in cache_breaks(prompts(backend)) if turn >= 15]
    assert forced
    assert all(sizes[turn - 1] > 22_000 and sizes[turn] > 15_000 for turn in forced)
    assert max(sizes) < 24_000


@pytest.mark.parametrize(
    ("change", "least", "most"),
    [({"threshold": 60_000}, 12_000, 60_000), ({"keep": 7500}, 6500, 9000), ({"threshold": 3500}, 0, 3500)],
)
def test_changed_settings_reach_a_compacted_run(serving, change, least, most):
    with serving() as hstar:
        agent = Agent().work(hstar, 1)
        while len(agent.compactions) < 2:
            agent.work(hstar, 1)
    with serving(**change) as hstar:
        assert least < int(agent.ask(hstar).headers["x-hstar-tokens"]) < most


def test_a_changed_preference_plans_afresh_and_an_unrelated_setting_does_not(serving):
    with serving() as hstar:
        agent = Agent().work(hstar, 14)
        agent.ask(hstar)
    for change, action in [({"repair": False}, "reuse"), ({"prefer": "memory"}, "compact")]:
        with serving(**change) as hstar:
            assert agent.ask(hstar).headers["x-hstar-action"] == action


def test_text_is_opt_in_and_never_stored(serving, tmp_path):
    for inspect in (False, True):
        with serving(inspect=inspect) as hstar:
            agent = Agent().work(hstar, 14)
            page = hstar.http.get(page_of(agent)).text
            assert ("nightly export" in page) is inspect
            assert ("--inspect" in page) is not inspect
            for message in messages_named(page)[:3]:
                act(hstar, agent, "keep", message=message)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"nightly" not in stored
    assert b"compute_" not in stored


def test_only_its_own_workspace_and_origin_reach_a_run(serving):
    with serving(workspaces=WORKSPACES, allowed_origins=["http://app.example"]) as hstar:
        page = page_of(Agent(headers={"x-api-key": "dev"}).work(hstar, 2))
        assert hstar.http.get(page, auth=("", "other")).status_code == 404
        assert hstar.http.post(f"{page}/stop", auth=("", "other")).status_code == 404
        assert hstar.http.get(f"{page}/stop", auth=("", "dev")).status_code == 405
        for foreign in [
            {"origin": "http://app.example"},
            {"origin": "null"},
            {"sec-fetch-site": "same-site"},
        ]:
            assert hstar.http.post(f"{page}/stop", auth=("", "dev"), headers=foreign).status_code == 403
        shown = hstar.http.get(page, auth=("", "dev"))
        assert "Stop compacting this run" in shown.text
        assert "frame-ancestors 'none'" in shown.headers["content-security-policy"]
        assert (
            hstar.http.post(f"{page}/stop", auth=("", "dev"), headers={"origin": hstar.url}).status_code
            == 303
        )


def test_wrong_actions_are_refused(serving):
    with serving() as hstar:
        page = page_of(Agent().work(hstar, 2))
        assert hstar.http.post(f"{page}/forget").status_code == 404
        assert hstar.http.post(f"{page}/keep", data={"message": "3-zz"}).status_code == 400
        assert hstar.http.post(f"{page}/keep", content=b"x" * 5000).status_code == 413
        assert hstar.http.get("/hstar/runs/nonsense").status_code == 404


def test_the_page_and_the_terminal_give_the_same_account(serving, tmp_path):
    with serving() as hstar:
        agent = Agent().work(hstar, 3)
        agent.messages.append({"role": "user", "content": "Never touch the billing tables."})
        agent.work(hstar, 11)
        act(hstar, agent, "stop")
        page = text_of(hstar.http.get(page_of(agent)).text)
    terminal = command("explain", agent.noted("run")[0], "--state-dir", tmp_path).output
    (row,) = [row for row in stored_rows(tmp_path) if row.action == "compact"]
    assert row.tokens_went["instructions"] == 0 < row.tokens_stayed["instructions"]
    assert row.tokens_went["output"] > row.tokens_stayed["output"] > 0
    for fact in (
        f"{row.tokens_before:,} → {row.input_tokens:,} tokens",
        "passed its threshold of 9,000 tokens",
        f"{row.tokens_went['output']:,}",
        "compacted only if it outgrows the window",
    ):
        assert fact in page
        assert fact in terminal
    assert "No file or run" in command("explain", "0" * 16, "--state-dir", tmp_path).output


def banners(hstar, agent):
    return text_of(hstar.http.get(page_of(agent)).text).partition("Time saved")[0]


def named(agent, position):
    return f"{position}-{Item(Role.TOOL, agent.messages[position + 1]['content']).fingerprint.hex()}"


def test_a_wish_that_cannot_be_met_is_not_announced_as_met(serving, backend):
    with serving(window=16_384, threshold="auto", tool_result_chars=12_000) as hstar:
        agent = Agent()
        for name, lines in [("large", 200), ("small", 100), ("gone", 5)]:
            agent.read(name, lines=lines)
        agent.work(hstar, 12)
        act(hstar, agent, "stop")
        while int(agent.work(hstar, 1).noted("tokens")[-1]) < 13_000:
            pass
        for message in (named(agent, 2), named(agent, 4), f"6-{'0' * 32}"):
            act(hstar, agent, "keep", message=message)
        assert "Kept whole" not in banners(hstar, agent)
        before = prompts(backend)[-1]
        agent.ask(hstar)
        assert prompts(backend)[-1][: len(before)] == before
        for told in ("too large: #2.", "until the next compaction: #4.", "no longer sends it: #6."):
            assert told in banners(hstar, agent)
        agent.work(hstar, 4)
        assert "Kept whole at your request: #4." in banners(hstar, agent)
        assert agent.messages[5] in prompts(backend)[-1]


def test_restore_resume_stop_does_not_claim_a_restored_history(serving):
    with serving() as hstar:
        agent = Agent().work(hstar, 20)
        for action in ("restore", "resume", "stop"):
            act(hstar, agent, action)
            agent.work(hstar, 1)
            assert ("full history" in banners(hstar, agent)) is (action == "restore")


def test_a_restore_that_the_server_refuses_falls_back_on_what_the_model_had(serving, backend):
    def counting(wire):
        """The first steps are far denser than hstar can know, since it has never forwarded them."""
        messages = wire.body["messages"]
        tokens = len(str(messages)) // 3 + 2500 * sum(each in agent.messages[2:8] for each in messages)
        sizes = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": 16_384}
        too_long = refuses(400, "the request exceeds the available context size", **sizes)
        (too_long if tokens > 16_384 else says(usage={"prompt_tokens": tokens}))(wire)

    agent, backend.default = Agent(), counting
    for number in range(11):
        agent.read(f"early{number}")
    with serving(window=16_384, threshold=6000) as hstar:
        agent.work(hstar, 3)
        had, requests = whole_in(prompts(backend)[-1], agent), len(backend.requests)
        act(hstar, agent, "restore")
        assert agent.ask(hstar).headers["x-hstar-action"] == "reuse"
        assert prompts(backend)[requests] == agent.messages
        assert whole_in(prompts(backend)[-1], agent) > had
        assert "does not have the full history" in banners(hstar, agent)


def until_a_pause_compacts(hstar, backend):
    """The agent, and the last prompt that the model had from it."""
    agent = Agent(model="simulated", max_tokens=20)
    while not hstar.metric("hstar_compactions_total", reason="prewarm"):
        assert len(agent.responses) < 150
        agent.work(hstar, 1)
        time.sleep(0.1)
    return agent, next(each for each in reversed(backend.served) if each.output_tokens > 1).messages


def test_stop_undoes_a_compaction_that_was_made_in_a_pause_and_never_forwarded(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=9000, keep=3000) as hstar:
        agent, had = until_a_pause_compacts(hstar, backend)
        act(hstar, agent, "stop")
        agent.ask(hstar)
        assert backend.served[-1].messages[: len(had)] == had


def test_a_compaction_in_a_pause_before_a_restart_is_on_the_page(tmp_path):
    with simulated_backend() as backend:
        with proxy(backend.url, tmp_path, threshold=9000, keep=3000) as hstar:
            agent, _ = until_a_pause_compacts(hstar, backend)
        with proxy(backend.url, tmp_path, threshold=9000, keep=3000) as hstar:
            agent.ask(hstar)
            text = text_of(hstar.http.get(page_of(agent)).text)
        told = set().union(*(numbers_after("Removed", each) for each in text.split("Turn ")))
        assert told
        assert told.isdisjoint(whole_in(backend.served[-1].messages, agent))


def test_a_count_before_the_next_turn_is_not_of_the_whole_history(serving, backend):
    with serving() as hstar:
        agent = Agent().work(hstar, 20)
        act(hstar, agent, "stop")
        hstar.http.post("/v1/chat/completions/input_tokens", json={"model": "m", "messages": agent.messages})
        agent.ask(hstar)
    counted, sent = prompts(backend)[-2:]
    assert counted == sent != agent.messages
