"""A wrong clock, an absurd number or a flood of names leaves the state usable."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import proxy as support
from tests.support.agent import Agent
from tests.support.backend import USAGE, scripted, simulated_backend
from tests.support.proxy import HSTAR, proxy, serve_process, stored_profiles, stored_rows

YEAR = 365 * 86_400
A_YEAR_AHEAD = f"""
import runpy, time
time.time = lambda true=time.time: true() + {YEAR}
runpy.run_module("hstar", run_name="__main__")
"""


def sql(state, statement, *values):
    with closing(sqlite3.connect(state / "hstar.db")) as db, db:
        return db.execute(statement, values).fetchall()


def teach(state, backend, **settings):
    with proxy(backend.url, state, prewarm=False, **settings) as hstar:
        Agent().work(hstar, 14)


def reports(timings=None, **usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    usual = {"prompt_ms": 20, "predicted_ms": 50, "cache_n": 0}
    reply = {"choices": [choice], "usage": USAGE | usage, "timings": usual | (timings or {})}
    return lambda wire: wire.send(200, reply)


def test_starts_with_the_clock_a_year_ahead_lose_nothing(tmp_path, monkeypatch):
    with simulated_backend() as backend:
        teach(tmp_path, backend, threshold=6000)
        plans = sql(tmp_path, "SELECT key, plan FROM plans")
        monkeypatch.setattr(support, "HSTAR", [sys.executable, "-c", A_YEAR_AHEAD])
        for _ in range(2):
            with serve_process(backend.url, tmp_path) as hstar:
                hstar.chat()
        [after_the_leap] = stored_profiles(tmp_path)
        assert len(stored_rows(tmp_path)) == 16
        assert set(sql(tmp_path, "SELECT key, plan FROM plans")) >= set(plans) != set()
        teach(tmp_path, backend)
    [profile] = stored_profiles(tmp_path)
    assert after_the_leap.learned and profile.speeds.samples >= after_the_leap.speeds.samples + 14


def test_samples_from_the_future_do_not_outweigh_those_that_follow(tmp_path):
    with simulated_backend() as backend:
        teach(tmp_path, backend)
        stored = json.loads(sql(tmp_path, "SELECT profile FROM profiles")[0][0])
        stored["samples"][0][0] += YEAR
        sql(tmp_path, "UPDATE profiles SET profile = ?", json.dumps(stored).encode())
        teach(tmp_path, backend)
    times = [at for at, *_ in json.loads(sql(tmp_path, "SELECT profile FROM profiles")[0][0])["samples"]]
    assert stored_profiles(tmp_path)[0].learned and max(times) - min(times) < 3600


ABSURD = {
    "a huge prefill": reports({"prompt_ms": 1.7e308}),
    "a huge decode": reports({"predicted_ms": 1.7e308}),
    "a tiny prefill": reports({"prompt_ms": 1e-310}),
    "a huge prompt": reports(prompt_tokens=2**63),
    "a huge reply": reports(completion_tokens=2**63),
    "a huge cache": reports({"cache_n": 2**63}),
}


@pytest.mark.parametrize("reply", ABSURD.values(), ids=ABSURD)
def test_an_impossible_number_is_taken_as_unknown(tmp_path, reply):
    with scripted(reports(), reply, reply, default=reports()) as backend:
        for _ in range(2):
            with proxy(backend.url, tmp_path) as hstar:
                Agent(lines=1).work(hstar, 9)
                assert hstar.http.get("/hstar/").status_code == 200
                assert hstar.metric("hstar_failures_total") == 0
    for (turn,) in sql(tmp_path, "SELECT turn FROM ledger"):
        numbers = [value for value in json.loads(turn).values() if isinstance(value, int | float)]
        assert all(value == 0 or 1e-30 < abs(value) < 1e12 for value in numbers)


def test_a_state_that_holds_impossible_numbers_opens_and_keeps_the_rest(tmp_path):
    with simulated_backend() as backend:
        teach(tmp_path, backend)
        [before] = stored_profiles(tmp_path)
        stored = json.loads(sql(tmp_path, "SELECT profile FROM profiles")[0][0])
        now = stored["samples"][0][0]
        stored["samples"] += [[now, 0, 900, 0, seconds, 1.0, 0, False] for seconds in (1.7e305, 1e-320, None)]
        stored["samples"] += [[now, 0, 2**63, 0, 1.0, 1.0, 0, False]]
        stored["typical"] |= {"loss_seconds": None, "growth_per_turn": 1e300}
        sql(tmp_path, "UPDATE profiles SET profile = ?", json.dumps(stored).encode())
        sql(tmp_path, "UPDATE ledger SET turn = json_set(turn, '$.estimated_seconds_saved', -1.7e308)")

        assert stored_profiles(tmp_path)[0].speeds.prefill == before.speeds.prefill
        for command in ("profiles", "usage"):
            done = subprocess.run([*HSTAR, command, "--state-dir", tmp_path], capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
        with proxy(backend.url, tmp_path) as hstar:
            Agent().work(hstar, 5)
            assert hstar.http.get("/hstar/").status_code == 200
            assert hstar.metric("hstar_failures_total") == 0
    assert len(stored_rows(tmp_path)) == 19


def test_made_up_names_leave_few_profiles_and_push_out_no_real_one(tmp_path):
    with scripted(default=reports()) as backend, proxy(backend.url, tmp_path) as hstar:
        Agent(lines=1).work(hstar, 8)
        for number in range(200):
            hstar.chat(model=f"made-up-{number}")
    observations = {each.identity.model: each.observations for each in stored_profiles(tmp_path)}
    assert len(observations) <= 17 and observations["m"] == 8
