"""A client's request for a summary of a history that has outgrown the window."""

import pytest

from tests.support.backend import refuses, scripted
from tests.support.proxy import proxy
from tests.support.retellings import ASK, RULE, entries, request

WINDOW = 8192
HUGE = request(entries())
TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}


def forwarded(tmp_path, text, *script, **fields):
    with scripted(*script) as server, proxy(server.url, tmp_path, window=WINDOW) as hstar:
        assert hstar.chat(text, **fields).status_code == 200
        return [body["messages"][-1]["content"] for body in server.bodies]


@pytest.mark.parametrize("text", [HUGE, request(entries(20))], ids=["overflows", "leaves little room"])
def test_it_is_shortened_and_the_same_after_a_restart(tmp_path, text):
    [sent] = forwarded(tmp_path, text)
    assert len(sent) < len(text)
    assert RULE in sent
    assert sent.endswith(ASK)
    assert forwarded(tmp_path, text) == [sent]


def test_a_refusal_has_it_shortened_further(tmp_path):
    refusal = refuses(400, "too long", type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=WINDOW)
    first, second = forwarded(tmp_path, HUGE, refusal)
    assert len(second) < 0.75 * len(first)
    assert RULE in second
    assert second.endswith(ASK)


def test_one_with_room_to_spare_passes_unchanged(tmp_path):
    text = request(entries(8))
    assert forwarded(tmp_path, text) == [text]


def test_an_agents_task_is_not_cut(tmp_path):
    assert forwarded(tmp_path, HUGE, tools=[TOOL]) == [HUGE]


@pytest.mark.parametrize(("skipped", "adapted"), [([], "retold_history"), (["retold_history"], None)])
def test_it_is_named_and_can_be_turned_off(tmp_path, skipped, adapted):
    with scripted() as server, proxy(server.url, tmp_path, window=WINDOW, adapt_except=skipped) as hstar:
        assert hstar.chat(HUGE).headers.get("x-hstar-adapted") == adapted
    assert (server.bodies[0]["messages"][-1]["content"] == HUGE) is (adapted is None)
