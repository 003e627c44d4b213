import asyncio

import pytest

from hstar.conversation.assess import Conditions
from hstar.evaluation.offline.arms import DropOldest, Whole
from hstar.evaluation.offline.rerun import rerun
from hstar.evaluation.offline.savings import hstar_arm
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import Recording
from hstar.settings import Tuning
from hstar.simulator.machine import Machine
from tests.support.digests import noise
from tests.support.histories import assistant, tool_step, user

SPEEDS = Machine().speeds
LINE = "timeout_seconds = read_setting(30)"
TALK = Recording(
    "talk",
    [
        user("Fix the parser."),
        *tool_step("read", {"path": "a.py"}, f"     1\t{LINE}"),
        assistant("Read it."),
        user("Keep the API. Add no dependency."),
        *noise(20),
        *tool_step("edit", {"path": "a.py", "old": LINE, "new": "pass"}, "ok"),
        assistant("Done."),
    ],
)


def tally(arm, recording=TALK):
    return asyncio.run(rerun(recording, arm, SPEEDS))


def test_without_compaction_nothing_is_lost():
    whole = tally(Whole())
    assert (whole.turns, whole.rereads, whole.instructions, whole.instructions_share) == (24, 0, 44, 1)
    assert (whole.retention.lines_used, whole.retention.lines) == (1, 1)


def test_a_lost_line_costs_one_reread_and_a_lost_instruction_cannot_be_reread():
    dropped = tally(DropOldest(4000))
    assert (dropped.turns, dropped.rereads, dropped.retention.lines) == (24, 1, 0)
    assert 0 < dropped.instructions_share < 0.5


def test_hstar_keeps_both():
    arm = hstar_arm(TALK, Conditions(Tuning(), 4000, SPEEDS), WorkloadStats())
    kept = tally(arm)
    assert arm.follower.compactor.cell.state.rendered.plan.drops(2)
    assert (kept.rereads, kept.instructions_share) == (0, 1)


def test_time_is_that_of_a_server_with_a_prefix_cache():
    question, answer = user("word " * 996), assistant("word " * 96)  # 1,000 and 100 tokens
    machine, taken = Machine(), tally(Whole(), Recording("", [question, answer] * 2))
    prefill = machine.prefill_seconds(0, 1000) + machine.prefill_seconds(1100, 2100)
    decode = machine.decode_seconds(1000, 1100) + machine.decode_seconds(2100, 2200)
    assert taken.seconds == pytest.approx(prefill + decode)
