"""`hstar eval --tool-choice`, against models whose choices are known."""

import json

import pytest

from hstar.dialects.base import Reply
from hstar.dialects.registry import CHAT
from hstar.evaluation.tool_choice.cases import Verdict, cases_for
from hstar.messages.items import Call
from tests.preamble.test_compare import tool
from tests.preamble.test_lean import described
from tests.support.backend import refuses, says, scripted, unparsed
from tests.support.commands import hstar

SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
TOOLS = [tool(name, described(name), SCHEMA) for name in ("Bash", "mcp__web__browser_click")]


def calls(name, text):
    function = {"name": name, "arguments": json.dumps({"input": text})}
    return says(None, tool_calls=[{"id": "1", "type": "function", "function": function}])


def able(wire):
    request = wire.body["messages"][-1]["content"]
    return calls("mcp__web__browser_click" if "click" in request else "Bash", request)(wire)


def is_lean(wire):
    return wire.body["tools"] != TOOLS


def tried(tmp_path, model, tools=TOOLS, options=()):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "A secret."}]
    (request := tmp_path / "request.json").write_text(json.dumps({"messages": messages, "tools": tools}))
    with scripted(default=model) as backend:
        options = (*options, "--upstream", backend.url, "--out", tmp_path)
        return hstar("eval", "--tool-choice", request, *options), backend


def test_a_reply_that_the_server_cannot_parse_is_a_lost_case(tmp_path):
    result, _ = tried(tmp_path, lambda wire: (unparsed if is_lean(wire) else able)(wire))
    assert "lean tools won 0 and lost 11" in result.stdout


def test_a_model_that_needs_the_manuals_is_shown_to_be_harmed(tmp_path):
    result, backend = tried(tmp_path, lambda wire: (says("How?") if is_lean(wire) else able)(wire))
    assert "lean tools won 0 and lost 11" in result.stdout
    assert "Lean tools harm" in result.stdout
    assert json.loads((tmp_path / "tool-choice.json").read_text())["lean_against_full"]["difference"] == -1
    assert [body["tools"] == TOOLS for body in backend.bodies] == [True] * 11 + [False] * 11
    assert {body["messages"][0]["content"] for body in backend.bodies} == {"Be brief."}
    assert "secret" not in json.dumps(backend.bodies)


@pytest.mark.parametrize(
    ("model", "finding"), [(able, "neither shown nor ruled out"), (says(), "shows nothing")]
)
def test_few_cases_or_an_unable_model_clear_nothing(tmp_path, model, finding):
    assert finding in tried(tmp_path, model)[0].stdout


def test_a_tool_that_is_named_as_whole_is_whole_in_the_lean_arm(tmp_path):
    _, backend = tried(tmp_path, able, options=("--whole-tools", "Bash"))
    assert [shown == full for shown, full in zip(backend.bodies[-1]["tools"], TOOLS, strict=True)] == [
        True,
        False,
    ]


def test_options_for_tasks_are_refused(tmp_path):
    result, backend = tried(tmp_path, able, options=("--seed", 0, "--questions"))
    assert ("no use for --seed, --questions" in result.output, backend.bodies) == (True, [])


def test_a_trial_that_is_cut_short_reports_the_pairs_that_it_has(tmp_path):
    result, _ = tried(
        tmp_path, lambda wire: (refuses(500) if is_lean(wire) and b"with make" in wire.raw else able)(wire)
    )
    assert (result.exit_code, "Of 3 cases" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("tools", "error"),
    [
        ([], "with its tools"),
        ([tool("fly")], "no requests for"),
        ([tool(), tool("bash")], "nothing to compare"),
    ],
)
def test_tools_that_cannot_be_tried_are_refused_before_any_request(tmp_path, tools, error):
    result, backend = tried(tmp_path, able, tools)
    assert (result.exit_code > 0, error in result.output, backend.bodies) == (True, True, [])


@pytest.mark.parametrize(
    ("name", "arguments", "verdict"),
    [
        ("Bash", '{"input": "npm test"}', Verdict.PASSED),
        ("Bash", '{"input": "ls"}', Verdict.WRONG_VALUES),
        ("Bash", '{"command": "npm test"}', Verdict.INVALID),
        ("Bash", '{"input": "npm test', Verdict.INVALID),
        ("mcp__web__browser_click", '{"input": "npm test"}', Verdict.WRONG_TOOL),
    ],
)
def test_a_choice_passes_only_with_the_right_tool_and_arguments(name, arguments, verdict):
    case = next(cases_for(CHAT.read_preamble({"tools": TOOLS}, []).tools))
    assert case.judge(Reply(calls=(Call("1", name, arguments),))) is verdict
