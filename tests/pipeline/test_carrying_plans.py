"""Conversations that look alike never get one another's plan or summary."""

from tests.support.agent import source_file
from tests.support.backend import says, scripted
from tests.support.histories import assistant, tool_step, turns, user
from tests.support.proxy import proxy

SMALL = {"threshold": 5000, "keep": 2500, "prewarm": False, "summarize": True, "window": 32_768}
MANUAL = [each for n in range(12) for each in tool_step("read", {"path": f"{n}.md"}, source_file(n, 30))]


def chat_of(record):
    opening = [user("Hi"), assistant("Hello! How can I help?"), user("Why was I charged twice?")]
    return [*opening, *tool_step("get_customer", {}, record), *MANUAL]


def summarising(wire):
    """Its summary names the customers in what it is shown."""
    shown = wire.body["messages"][-1]["content"].split()
    return says("Summary of " + " ".join(word for word in shown if word.startswith("CUST-")))(wire)


def test_twenty_chats_that_read_one_manual_keep_their_own_records(tmp_path):
    with scripted(default=summarising) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        for number in range(20):
            messages = chat_of(f"The customer is CUST-{number:02}X and pays by card.")
            for length in turns(messages) if number == 0 else [len(messages)]:
                hstar.chat(messages[:length]).raise_for_status()
            prompt = backend.requests[-1].raw.decode()
            assert "## Summary" in prompt
            assert [n for n in range(20) if f"CUST-{n:02}X" in prompt] == [number]


def test_a_summary_does_not_follow_a_plan_to_a_history_whose_results_were_cleared(tmp_path):
    with scripted(default=summarising) as backend, proxy(backend.url, tmp_path, **SMALL) as hstar:
        hstar.chat(chat_of("The customer is CUST-00X today."))
        response = hstar.chat(chat_of("[Old tool result content cleared]"))
    assert response.headers["x-hstar-action"] == "reuse"
    assert b"CUST-00X" not in backend.requests[-1].raw
