"""The causes of cache misses, by a real server's counts."""

from functools import partial

import pytest

from tests.support.agent import Agent
from tests.support.proxy import proxy, stored_rows
from tests.support.real import free_port, llama_server

RULES = [f"Rule {number}: keep every function short, and test it well." for number in range(80)]


def test_a_changed_line_an_eviction_and_a_restart(tmp_path):
    port = free_port()
    start = partial(llama_server, port=port, extra=["--cache-ram", "0"])
    agent = Agent(system="\n".join(RULES), lines=4, max_tokens=1, temperature=0)
    with proxy(f"http://127.0.0.1:{port}", tmp_path, prewarm=False) as hstar:
        with start():
            agent.work(hstar, 3)
            agent.messages[0]["content"] = "\n".join([*RULES[:30], "Write no tests.", *RULES[31:]])
            agent.work(hstar, 2)
            hstar.chat("Generate a title for this conversation.", max_tokens=1)
            agent.work(hstar, 2)
        with start():
            agent.work(hstar, 2)

    turns = [row for row in stored_rows(tmp_path) if row.kin != "side_request"]
    missed = [row for row in turns if row.miss_cause]
    assert [(row.turn, row.miss_cause, row.miss_at) for row in missed] == [
        (4, "system", 31),
        (6, "eviction", None),
        (8, "restart", None),
    ]
    for row in missed:
        assert row.miss_tokens == pytest.approx(
            turns[row.turn - 2].input_tokens - row.cache_read_tokens, abs=30
        )
        assert row.prefill_seconds / 2 < row.miss_seconds < row.prefill_seconds
