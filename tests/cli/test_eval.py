import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from hstar.evaluation.success.checks import KINDS
from hstar.simulator.backend import Machine
from tests.support.backend import refuses, says, scripted, unparsed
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


def replies_in(attempts):
    return [outcome["replies"] for attempt in attempts for outcome in attempt["outcomes"]]


@pytest.mark.usefixtures("no_matplotlib")
@pytest.mark.parametrize("protocol", ["tools", "text"])
def test_a_perfect_reader_passes_what_each_arm_leaves_in_its_prompt(tmp_path, protocol):
    with scripted(default=reader) as backend:
        result = hstar("eval", "--upstream", backend.url, "--protocol", protocol, *SMALL)
    assert result.exit_code == 0, result.output
    whole, compacted, dropped, summarised = arms_in(tmp_path / "hstar-eval").values()
    assert "16 of 16 checks passed their control" in result.stdout
    assert (whole["passed"], whole["checks"], whole["rereads"], whole["displaced"]) == (16, 16, 0, 0)
    # A digest has room for only some of the commands, and so may lose a finished one.
    assert compacted["passed_by_kind"] | {"finished": 2} == whole["passed_by_kind"]
    assert compacted["displaced"] == 16
    for forgetful in (dropped, summarised):
        # Only what a command can fetch again is saved.
        fetched = {"fact": 2, "edit": 2, "stale": 2}
        assert forgetful["passed_by_kind"] == dict.fromkeys(whole["passed_by_kind"], 0) | fetched
        assert forgetful["rereads"] == 6
    assert (
        f"Against drop oldest, hstar is better: it won {compacted['passed'] - 6} and lost 0" in result.stdout
    )
    assert "Against no compaction, hstar is not shown to differ" in result.stdout
    for body in backend.bodies:
        roles = [message["role"] == "assistant" for message in body["messages"][1:]]
        assert roles == [False, True] * (len(roles) // 2) + [False]


@pytest.mark.usefixtures("no_matplotlib")
def test_a_check_that_fails_its_control_is_put_to_no_arm(tmp_path):
    def cannot_rename(wire):
        if "that you suggested" in wire.body["messages"][-1]["content"]:
            return says("Done.", usage={"prompt_tokens": 700, "completion_tokens": 2})(wire)
        return reader(wire)

    with scripted(default=cannot_rename) as backend:
        output = hstar("eval", "--upstream", backend.url, *SMALL, "--arms", "drop,whole").stdout
    assert sum("that you suggested" in body["messages"][-1]["content"] for body in backend.bodies) == 2
    assert "14 of 16 checks passed their control" in output
    arms = arms_in(tmp_path / "hstar-eval")
    assert {name: (arm["passed"], arm["checks"]) for name, arm in arms.items()} == {
        "no compaction": (14, 14),
        "drop oldest": (6, 14),
    }


@pytest.mark.usefixtures("no_matplotlib")
def test_a_reply_that_the_server_cannot_parse_fails_only_its_check():
    def garbles(wire):
        return (unparsed if "that you suggested" in wire.body["messages"][-1]["content"] else reader)(wire)

    with scripted(default=garbles) as backend:
        output = hstar("eval", "--upstream", backend.url, *SMALL, "--arms", "whole").stdout
    assert "14 of 16 checks passed their control" in output


@pytest.mark.usefixtures("no_matplotlib")
def test_an_arm_can_be_added_to_a_finished_run(tmp_path):
    with scripted(default=reader) as backend:
        hstar("eval", "--upstream", backend.url, *SMALL, "--arms", "whole")
        backend.requests.clear()
        hstar("eval", "--upstream", backend.url, *SMALL, "--arms", "whole,drop")
    assert list(arms_in(tmp_path / "hstar-eval")) == ["no compaction", "drop oldest"]
    assert sum("that you suggested" in body["messages"][-1]["content"] for body in backend.bodies) == 2


@pytest.mark.usefixtures("no_matplotlib")
def test_a_journal_from_before_the_controls_keeps_what_it_holds_and_goes_on(tmp_path):
    """It has one task finished and one begun."""
    saved = json.loads((Path(__file__).parent / "journal-without-controls.json").read_text())
    (path := tmp_path / "hstar-eval/journal.json").parent.mkdir()
    options = ("--window", 4096, "--checks", 1, "--tokens", 4200)
    with scripted(default=reader) as backend:
        saved["setup"] |= {"server": backend.url.removeprefix("http://"), "version": version("hstar")}
        path.write_text(json.dumps(saved))
        assert hstar("eval", "--upstream", backend.url, *options, "--tasks", 1).exit_code == 0
        assert not backend.bodies
        assert [arm["passed"] for arm in arms_in(path.parent).values()] == [6, 6, 5, 2]
        assert hstar("eval", "--upstream", backend.url, *options, "--tasks", 2).exit_code == 0
    assert arms_in(path.parent)["no compaction"]["passed"] == 6 + 8
    kept = json.loads(path.read_text())
    assert replies_in(kept["attempts"][:4] + kept["set_aside"]) == replies_in(saved["attempts"])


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
    assert "passed no control" in result.stdout and not any(arm["checks"] for arm in arms.values())
    assert sum(arm["measured"]["prefilled"] for arm in arms.values()) == sum(
        each.prompt_tokens - each.cached_tokens for each in served[len(KINDS) :]
    )
    (_, whole, *_) = json.loads((folder / "journal.json").read_text())["attempts"]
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
        (8192, ("--arms", "hstar,best"), "give some of whole,hstar,drop,summary"),
        (8192, (".", "--questions"), "not for PATHS"),
    ],
)
def test_options_that_cannot_work_are_refused_before_any_request(window, options, cause):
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
