import asyncio

import pytest

from hstar.conversation.assess import Conditions
from hstar.evaluation.offline.arms import DropOldest, Hstar, Whole
from hstar.evaluation.offline.replay import replay
from hstar.evaluation.offline.story import story_of
from hstar.learning.reasoning import Shown
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import Recording, turn_starts
from hstar.settings import Tuning
from hstar.simulator.machine import Machine
from hstar.simulator.workload import synthetic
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
    return asyncio.run(replay(recording, arm, SPEEDS)).tally


def test_without_compaction_nothing_is_lost():
    whole = tally(Whole())
    assert (whole.turns, whole.rereads, whole.instructions, whole.instructions_share) == (24, 0, 44, 1)
    assert (whole.retention.lines_used, whole.retention.lines) == (1, 1)


def test_a_lost_line_costs_one_reread_and_a_lost_instruction_cannot_be_reread():
    dropped = tally(DropOldest(4000))
    assert (dropped.turns, dropped.rereads, dropped.retention.lines) == (24, 1, 0)
    assert 0 < dropped.instructions_share < 0.5


def test_hstar_keeps_both():
    arm = Hstar.starting(Conditions(Tuning(), 4000, SPEEDS), WorkloadStats(), None)
    kept = tally(arm)
    assert arm.compactor.cell.plan.drops(2)
    assert (kept.rereads, kept.instructions_share) == (0, 1)


def test_time_is_that_of_a_server_with_a_prefix_cache():
    question, answer = user("word " * 996), assistant("word " * 96)  # 1,000 and 100 tokens
    machine, taken = Machine(), tally(Whole(), Recording("", [question, answer] * 2))
    prefill = machine.prefill_seconds(0, 1000) + machine.prefill_seconds(1100, 2100)
    decode = machine.decode_seconds(1000, 1100) + machine.decode_seconds(2100, 2200)
    assert taken.seconds == pytest.approx(prefill + decode)


def test_reasoning_that_the_template_drops_takes_no_room_and_is_not_read_again():
    thoughtful = Recording(
        "", [user("Go on."), assistant("Yes.") | {"reasoning_content": "word " * 1000}] * 8
    )

    def under(shown):
        arm = Hstar.starting(Conditions(Tuning(), 4000, SPEEDS, reasoning_shown=shown), WorkloadStats(), None)
        asyncio.run(replay(thoughtful, arm, SPEEDS, shown=shown))
        return arm.compactions, asyncio.run(replay(thoughtful, Whole(), SPEEDS, shown=shown)).tally.seconds

    (compactions, seconds), (none, fewer_seconds) = under(Shown.ALL), under(Shown.NONE)
    assert compactions and not none
    assert fewer_seconds < seconds


def test_a_story_numbers_messages_as_the_recording_does_whatever_was_reread():
    recording = synthetic(30_000)
    arm = Hstar.starting(Conditions(Tuning(), 4000, SPEEDS), WorkloadStats(), recording.tools)
    replayed = asyncio.run(replay(recording, arm, SPEEDS))
    story = asyncio.run(story_of(arm, replayed, None))
    assert replayed.tally.rereads
    assert [
        each for at, each in enumerate(replayed.messages) if at not in replayed.added
    ] == recording.messages
    assert story[0].startswith(f"{len(recording.messages)} messages")
    places = [int(line.split()[2].rstrip(":")) for line in story if line.startswith("  after message")]
    assert places and set(places) <= {*turn_starts(recording.messages), len(recording.messages)}
