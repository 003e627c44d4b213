"""Cache misses, from the server's counts to the ledger, the metrics, the run's page and the doctor."""

import time

import pytest

from hstar.pipeline import record
from tests.support.agent import Agent
from tests.support.backend import simulated_backend
from tests.support.commands import hstar as command
from tests.support.proxy import eventually, proxy, stored_rows

SYSTEM = "You are a careful engineer.\nThe password is swordfish.\nBe brief."
METRICS = ("misses", "miss_tokens", "miss_seconds")


def misses(state):
    return [(row.turn, row.miss_cause, row.miss_at) for row in stored_rows(state) if row.miss_cause]


@pytest.mark.parametrize("shadow", [False, True])
def test_each_miss_is_named_everywhere_and_no_text_is_stored(tmp_path, shadow):
    with simulated_backend(prefill_s0=300) as backend:
        with proxy(backend.url, tmp_path, prewarm=False, shadow=shadow, threshold=50_000) as hstar:
            agent = Agent(system=SYSTEM).work(hstar, 8)
            agent.messages[0]["content"] = SYSTEM.replace("swordfish", "halibut")
            agent.work(hstar, 2)
            hstar.chat("Generate a title for this conversation.")
            agent.work(hstar, 2)
            agent.messages[13]["content"] = "[pruned]"
            agent.work(hstar, 2)
            run = eventually(lambda: stored_rows(tmp_path))[0].run
            page = hstar.http.get(f"/hstar/runs/{run}").text
            counted = [hstar.metric(f"hstar_cache_{name}_total", cause="eviction") for name in METRICS]
        doctor = command("doctor", "--no-probe", "--state-dir", tmp_path, "--upstream", backend.url)

    assert misses(tmp_path) == [(9, "system", 2), (11, "eviction", None), (13, "message", 12)]
    rows = stored_rows(tmp_path)
    evicted = rows[11]
    assert counted == [1, evicted.miss_tokens, evicted.miss_seconds]
    assert evicted.miss_tokens == pytest.approx(rows[9].input_tokens, abs=50)
    assert 0.8 * evicted.prefill_seconds < evicted.miss_seconds < evicted.prefill_seconds
    for shown in (page, command("explain", run, "--state-dir", tmp_path).stdout, doctor.stdout):
        assert shown.index("pushed the conversation out") < shown.index("text changed (at line 2)")
        assert "halibut" not in shown
    assert doctor.exit_code == 1 and "3 to fix" in doctor.stdout
    assert "halibut" not in repr(rows)


@pytest.mark.parametrize(
    ("settings", "is_missed"), [({"prewarm": False}, True), ({}, False), ({"shadow": True}, False)]
)
def test_a_compaction_is_a_miss_only_if_the_client_waited(tmp_path, settings, is_missed):
    small = {"threshold": 9000, "keep": 4000}
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **small, **settings) as hstar:
        agent = Agent()
        for _ in range(24):
            agent.work(hstar, 1)
            time.sleep(0 if settings else 0.25)
    assert agent.compactions or "shadow" in settings
    assert misses(tmp_path) == [(turn + 1, "compaction", None) for turn in agent.compactions if is_missed]


def test_after_its_own_restart_hstar_blames_nobody(tmp_path):
    agent = Agent()
    with simulated_backend() as backend:
        for _ in range(2):
            with proxy(backend.url, tmp_path) as hstar:
                agent.work(hstar, 4)
    with simulated_backend() as backend, proxy(backend.url, tmp_path) as hstar:
        agent.work(hstar, 2)
    assert misses(tmp_path) == [(9, "resumed", None)]


def test_a_fault_in_naming_a_miss_costs_neither_the_reply_nor_the_row(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "miss_of_turn", lambda *_: 1 / 0)
    with simulated_backend() as backend, proxy(backend.url, tmp_path) as hstar:
        Agent().work(hstar, 2)
        eventually(lambda: hstar.metric("hstar_failures_total", step="misses") == 2)
    assert [row.outcome for row in stored_rows(tmp_path)] == ["ok", "ok"]


def test_a_clock_that_catches_up_is_not_blamed_for_a_compaction(tmp_path):
    small = {"threshold": 9000, "keep": 4000, "prewarm": False}
    with simulated_backend() as backend, proxy(backend.url, tmp_path, **small) as hstar:
        agent = Agent()
        for minute in range(24):
            agent.messages[0]["content"] = f"{SYSTEM}\nIt is 10:{minute:02}."
            agent.work(hstar, 1)
    assert agent.compactions
    assert [miss for miss in misses(tmp_path) if miss[0] > 5] == [
        (turn + 1, "compaction", None) for turn in agent.compactions
    ]


def test_a_date_that_catches_up_is_not_blamed_for_a_withdrawn_rule(tmp_path):
    with simulated_backend() as backend, proxy(backend.url, tmp_path, threshold=50_000) as hstar:
        agent = Agent(system=f"Today is 2026-03-02.\n{SYSTEM}").work(hstar, 5)
        for old, new in (("03-02", "03-03"), ("\nBe brief.", "")):
            agent.messages[0]["content"] = agent.messages[0]["content"].replace(old, new)
            agent.work(hstar, 2)
    assert misses(tmp_path) == [(8, "system", 4)]
