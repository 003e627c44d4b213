import json
import sys

import pytest

from hstar.simulator.backend import Machine
from tests.support.backend import refuses, says, scripted
from tests.support.commands import against, hstar
from tests.support.reader import reader

SMALL = ("--window", 4096, "--tasks", 1, "--checks", 2, "--tokens", 7000)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def arms_in(folder):
    return {arm["arm"]: arm for arm in json.loads((folder / "eval.json").read_text())["arms"]}


@pytest.mark.usefixtures("no_matplotlib")
@pytest.mark.parametrize("protocol", ["tools", "text"])
def test_a_perfect_reader_passes_what_each_arm_leaves_in_its_prompt(tmp_path, protocol):
    with scripted(default=reader) as backend:
        result = hstar("eval", "--upstream", backend.url, "--protocol", protocol, *SMALL)
    assert result.exit_code == 0, result.output
    whole, compacted, dropped, summarised = arms_in(tmp_path / "hstar-eval").values()
    assert (whole["passed"], whole["checks"], whole["rereads"]) == (12, 12, 0)
    assert compacted["passed_by_kind"] == whole["passed_by_kind"]
    for forgetful in (dropped, summarised):
        # Only what a command can fetch again is saved.
        assert forgetful["passed_by_kind"] == dict.fromkeys(whole["passed_by_kind"], 0) | {
            "fact": 2,
            "edit": 2,
        }
        assert forgetful["rereads"] == 4
    assert "Against drop oldest, hstar's success is above the interval" in result.stdout
    for body in backend.bodies:
        roles = [message["role"] == "assistant" for message in body["messages"][1:]]
        assert roles == [False, True] * (len(roles) // 2) + [False]


@pytest.mark.usefixtures("no_matplotlib")
def test_a_run_that_failed_goes_on_where_it_stopped(tmp_path):
    with scripted(default=reader) as backend:
        hstar("eval", "--upstream", backend.url, "--out", "unbroken", *SMALL)
        needed = len(backend.requests)
        backend.script.extend([reader] * (needed - 5) + [refuses(500, "out of memory")])
        failed = hstar("eval", "--upstream", backend.url, *SMALL)
        assert failed.exit_code == 1 and "out of memory" in failed.output
        backend.requests.clear()
        assert hstar("eval", "--upstream", backend.url, *SMALL).exit_code == 0
        assert 5 <= len(backend.requests) < 20
        assert not any("your summary" in body["messages"][-1]["content"] for body in backend.bodies)
        assert "differs in seed" in hstar("eval", "--upstream", backend.url, *SMALL, "--seed", 1).output
    resumed, unbroken = (arms_in(tmp_path / name).values() for name in ("hstar-eval", "unbroken"))
    for one, other in zip(resumed, unbroken, strict=True):
        assert one["passed_by_kind"] == other["passed_by_kind"]
        assert one["whole_task"]["prefilled"] == other["whole_task"]["prefilled"]


@pytest.mark.usefixtures("no_matplotlib")
def test_a_task_too_short_to_compact_gives_no_verdict_and_another_server_cannot_resume_it():
    short = ("--window", 16_384, "--tasks", 1, "--checks", 1, "--tokens", 2000)
    with scripted(default=reader) as backend, scripted(default=reader) as other:
        output = hstar("eval", "--upstream", backend.url, *short).stdout
        assert "compacted nothing" in output and "Against" not in output
        assert "differs in server" in hstar("eval", "--upstream", other.url, *short).output


def test_an_empty_summary_stops_the_run():
    def lost_in_thought(wire):
        if "your summary" in wire.body["messages"][-1]["content"]:
            return says("<think>Well</think>", usage={"prompt_tokens": 3000, "completion_tokens": 6})(wire)
        return reader(wire)

    with scripted(default=lost_in_thought) as backend:
        assert "empty summary" in hstar("eval", "--upstream", backend.url, *SMALL).output


def test_the_whole_task_is_priced_at_the_speeds_that_the_server_showed(tmp_path):
    steep = Machine(prefill_s0=5000, prefill_k=1000, decode_s0=100, decode_k=1000, window=16_384)
    result, served = against(steep, "eval", "--tasks", 1, "--checks", 1, "--reply-tokens", 8, "--questions")
    assert "window 8,192" in result.stdout
    folder = tmp_path / "hstar-eval"
    assert (folder / "eval.png").read_bytes().startswith(b"\x89PNG")
    arms = arms_in(folder)
    assert not any(arm["passed"] for arm in arms.values())
    assert sum(arm["measured"]["prefilled"] for arm in arms.values()) == sum(
        each.prompt_tokens - each.cached_tokens for each in served
    )
    (whole, *_) = json.loads((folder / "journal.json").read_text())["attempts"]
    work = whole["script"] + [each for outcome in whole["outcomes"] for each in outcome["work"]]
    true = sum(steep.prefill_seconds(a, b) + steep.decode_seconds(b, b + n) for a, b, n in work)
    assert arms["no compaction"]["whole_task"]["seconds"] == pytest.approx(true, rel=0.03)
    assert arms["hstar"]["whole_task"]["seconds"] < 0.95 * true


@pytest.mark.parametrize(
    ("window", "options", "cause"),
    [
        (4096, (), "It is 2,048"),
        (8192, ("--window", 8192), "does not fit the server's window"),
        (8192, ("--reply-tokens", 2000), "at most a quarter"),
    ],
)
def test_sizes_that_cannot_work_are_refused_before_any_request(window, options, cause):
    result, served = against(Machine(window=window), "eval", *options)
    assert result.exit_code == 2 and cause in result.output and not served


@pytest.mark.parametrize(
    ("step", "cause"), [(says(), "cut the task short"), (says(usage=None), "no token counts")]
)
def test_a_server_whose_counts_are_wrong_or_missing_stops_the_run(step, cause):
    with scripted(default=step) as backend:
        assert cause in hstar("eval", "--upstream", backend.url, *SMALL).output


def test_a_journal_that_is_not_one_is_left_alone(tmp_path):
    (tmp_path / "journal.json").write_text("my notes")
    result, _ = against(Machine(window=8192), "eval", "--out", tmp_path)
    assert "not a saved evaluation" in result.output
    assert (tmp_path / "journal.json").read_text() == "my notes"
