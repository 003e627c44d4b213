"""What a run's page says that its preamble costs."""

import pytest

from hstar.store.rows import LedgerRow
from hstar.telemetry.preamble import preamble_costs
from tests.preamble.test_compare import tool
from tests.preamble.test_lean import described, toolbox
from tests.support.agent import Agent
from tests.support.backend import simulated_backend
from tests.support.pages import text_of
from tests.support.proxy import proxy, stored_rows


def row(seconds, tokens=None):
    return LedgerRow(time=0, tenant="", workspace="", preamble_tokens=tokens, preamble_seconds=seconds)


def test_tools_are_grouped_by_server_and_charged_for_the_turns_that_had_them():
    first = {"": 100, "read_file": 60, "read_many": 40, "mcp__my_db__query": 200}
    later = first | {f"browser_{verb}": 100 for verb in ("open", "close", "click", "type")}
    costs = preamble_costs([row(None, first), row(4.0), row(8.0, later)])
    assert [(each.name, each.tokens, each.seconds, len(each.parts)) for each in costs] == [
        ("browser_*", 400, 4.0, 4),
        ("mcp__my_db__*", 200, 4.0, 1),
        ("System text", 100, 2.0, 0),
        ("The agent's tools", 100, 2.0, 2),
    ]


def test_the_seconds_are_what_the_run_would_have_taken_less_without_the_tools(tmp_path):
    def last_turns(state, **fields):
        with simulated_backend() as server, proxy(server.url, state, threshold=100_000) as hstar:
            Agent(**fields).work(hstar, 30)
        return sum(each.prefill_seconds + each.decode_seconds for each in [*server.served][-5:])

    slowed_by = last_turns(tmp_path / "with", tools=toolbox(200)) - last_turns(tmp_path / "without")
    told = sum(each.preamble_seconds for each in stored_rows(tmp_path / "with")[-5:])
    assert told == pytest.approx(slowed_by, rel=0.15)


def test_the_page_names_each_tool_as_text_and_knows_that_a_manual_was_left_out(tmp_path):
    tools = [*toolbox(), tool("<b>bold", described("bold"))]
    with simulated_backend() as server, proxy(server.url, tmp_path, lean_tools=True, inspect=True) as hstar:
        run = Agent(tools=tools).work(hstar, 3).noted("run")[-1]
        unused, used = (
            text_of(hstar.http.get(f"/hstar/runs/{run}", params={"q": f"manual for {name}"}).text)
            for name in ("write", "read")
        )
    shed = stored_rows(tmp_path)[0].tokens_shed["mcp__web__open"]
    assert all(
        told in used for told in ("mcp__web__*: 1 tool", f" {shed} ", "<b>bold", "It is in the latest")
    )
    assert "hstar left it out" in unused
