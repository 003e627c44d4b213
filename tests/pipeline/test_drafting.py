"""The simulated model repeats ten words, so all but the start of its reply could be drafted."""

import json
import re

import pytest

from hstar.simulator.backend import Machine, simulated
from tests.support.agent import Agent, source_file
from tests.support.commands import hstar
from tests.support.pages import text_of
from tests.support.proxy import eventually, in_thread, proxy, stored_profiles, stored_rows

MACHINE = Machine(reply_tokens=400)


def reports(machine, state_dir):
    """What the run's page, `explain` and `doctor` say after a run, and the requests that were served."""
    with in_thread(simulated(machine)) as backend:
        with proxy(backend.url, state_dir, prewarm=False) as served:
            Agent().work(served, 30)
            run = eventually(lambda: len(rows := stored_rows(state_dir)) == 30 and rows[-1].run)
            page = text_of(served.http.get(f"/hstar/runs/{run}").text)
        doctor = hstar("doctor", "--no-probe", "--json", "--upstream", backend.url, "--state-dir", state_dir)
    [finding] = [each for each in json.loads(doctor.stdout) if each["topic"] == "drafting"]
    explained = hstar("explain", run, "--state-dir", state_dir).stdout
    return [page, explained, f"{finding['found']} {finding['change']}"], list(backend.served)


def speed_up(told):
    return float(re.search(r"([0-9.]+) times as fast", told)[1])


def test_a_server_that_does_not_draft_is_told_what_it_would_gain(tmp_path):
    for told in reports(MACHINE, tmp_path)[0]:
        assert "--spec-type ngram-mod" in told
        assert speed_up(told) > 4
    assert b"the old job" not in b"".join(path.read_bytes() for path in tmp_path.glob("hstar.db*"))


def test_a_server_that_drafts_is_told_what_it_gained_and_its_plain_speed_is_learned(tmp_path):
    texts, served = reports(Machine(reply_tokens=400, drafted_share=0.5), tmp_path)
    rows = stored_rows(tmp_path)
    assert [(row.draft_tokens or 0, row.accepted_tokens or 0) for row in rows] == [
        each.drafts for each in served
    ]
    learned = [each for each, row in zip(served, rows, strict=True) if row.plain_seconds]
    plain = sum(MACHINE.decode_seconds(each.prompt_tokens, each.prompt_tokens + 399) for each in learned)
    for told in texts:
        assert "The server drafts" in told and "--spec-type" not in told
        assert speed_up(told) == pytest.approx(plain / sum(each.decode_seconds for each in learned), rel=0.03)
    [profile] = stored_profiles(tmp_path)
    assert profile.speeds.decode.line.k == pytest.approx(MACHINE.decode_k, rel=0.02)


@pytest.mark.parametrize("copies", [True, False])
def test_explain_estimates_the_gain_on_a_recording(tmp_path, copies):
    file = source_file("export", 60)
    reply = file if copies else "It reads well, and nothing in it needs to change."
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([{"role": "user", "content": file}, {"role": "assistant", "content": reply}]))
    told = hstar("explain", path, "--state-dir", tmp_path).stdout
    assert ("--spec-type ngram-mod" in told, "about 0% of the model's tokens" in told) == (copies, not copies)
