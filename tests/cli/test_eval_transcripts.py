"""`hstar eval PATH`, with a model that acts on a rule for as long as its prompt holds it."""

import json
import sys
from itertools import chain

import pytest

from hstar.evaluation.success.agreement import step_of
from hstar.evaluation.success.model import items_of
from tests.support.backend import refuses, says, scripted, tool_call
from tests.support.commands import hstar
from tests.support.histories import assistant, tool_step, user

RULE = "Always read the file zebra.txt before anything else."
STEPS = [tool_step("bash", {"command": f"fetch {n}"}, f"part {n} came " * 40) for n in range(60)]
TALK = [user("Fix the parser."), assistant("Looking."), user(RULE), *chain(*STEPS), assistant("Done.")]
OPTIONS = ("--window", 4096, "--tokens", 9000, "--checks", 1)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    (tmp_path / "talk.json").write_text(json.dumps(TALK))


def obedient(wire):
    prompt = json.dumps(wire.body["messages"])
    call = tool_call(json.dumps({"path": "zebra.txt" if RULE in prompt else "other.txt"}), "read")
    usage = {
        "prompt_tokens": sum(item.size for item in items_of(wire.body["messages"])),
        "completion_tokens": 9,
    }
    return says("", usage=usage, tool_calls=[call])(wire)


def agreed(folder):
    arms = json.loads((folder / "hstar-eval/eval.json").read_text())["arms"]
    return {arm["arm"]: (arm["passed"], arm["checks"], arm["displaced"]) for arm in arms}


def test_an_arm_agrees_where_it_keeps_what_the_next_step_depends_on(tmp_path):
    with scripted(default=obedient) as backend:
        result = hstar("eval", "talk.json", "--upstream", backend.url, *OPTIONS, "--arms", "whole,hstar,drop")
    scores = agreed(tmp_path)
    assert (scores["no compaction"], scores["hstar"]) == ((8, 8, 0), (8, 8, 8))
    assert scores["drop oldest"][0] <= 1
    assert "Against drop oldest, hstar is better" in result.stdout
    called = {call["function"]["name"] for message in TALK for call in message.get("tool_calls", ())}
    assert {tool["function"]["name"] for tool in backend.bodies[-1]["tools"]} == called
    assert all(body["messages"][-1] in TALK for body in backend.bodies)


def test_a_run_resumes_and_its_journal_holds_none_of_the_conversation(tmp_path):
    def summarising(wire):
        if "your summary" in wire.body["messages"][-1]["content"]:
            return says(RULE, usage={"prompt_tokens": 3000, "completion_tokens": 9})(wire)
        return obedient(wire)

    with scripted(default=summarising) as backend:
        backend.script.extend([summarising] * 28 + [refuses(500, "out of memory")])
        assert hstar("eval", "talk.json", "--upstream", backend.url, *OPTIONS).exit_code == 1
        assert hstar("eval", "talk.json", "--upstream", backend.url, *OPTIONS).exit_code == 0
        assert "differs in transcripts" in hstar("eval", "--upstream", backend.url, *OPTIONS).output
    assert agreed(tmp_path)["hstar"] == (8, 8, 8)
    assert agreed(tmp_path)["summary at 80%"][:2] == (8, 8)
    assert "zebra" not in (tmp_path / "hstar-eval/journal.json").read_text()


def test_a_reply_that_is_cut_off_before_it_acts_is_no_control():
    def rambling(wire):
        return says("Well", usage={"prompt_tokens": 9000, "completion_tokens": 1}, finish="length")(wire)

    with scripted(default=rambling) as backend:
        output = hstar("eval", "talk.json", "--upstream", backend.url, *OPTIONS, "--arms", "hstar").stdout
    assert "0 of 8 checks" in output and "Raise --reply-tokens" in output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("my notes", "not JSON"),
        (json.dumps([user("Hello.")]), "hstar compacts no conversation"),
        (json.dumps(TALK[:2]), "hstar compacts no conversation"),
    ],
)
def test_a_file_with_nothing_to_test_gets_an_error(tmp_path, content, cause):
    (tmp_path / "talk.json").write_text(content)
    with scripted(default=obedient) as backend:
        result = hstar("eval", "talk.json", "--upstream", backend.url, *OPTIONS)
    assert result.exit_code == 1 and cause in result.output


def bash(command, **more):
    return tool_step("bash", {"command": command} | more, "")[0]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (bash("cat a.py"), bash("head -50 a.py"), True),
        (bash("pytest  -x", description="Test"), bash("pytest -x", description="Run the tests"), True),
        (assistant("It is done."), assistant("Finished."), True),
        (assistant("Look.\n```bash\nls\n```"), assistant("First:\n```bash\nls\n```"), True),
        (bash("cat a.py"), bash("cat b.py"), False),
        (bash("cat a.py"), bash("sed -i 's/a/b/' a.py"), False),
        (bash("pytest"), bash("ls"), False),
        (bash("pytest"), assistant("pytest"), False),
        (tool_step("order", {"id": 1}, "")[0], tool_step("order", {"id": 2}, "")[0], False),
    ],
)
def test_steps_agree_by_their_tool_and_what_it_works_on(one, other, same):
    assert (len(set(map(step_of, items_of([one, other])))) == 1) is same
