"""A compacted prompt reads in order of time, and keeps its start from one compaction to the next."""

from dataclasses import replace
from os.path import commonprefix

import pytest

from hstar.compaction.anchor import reanchor
from hstar.compaction.planner import compact
from tests.support.agent import source_file
from tests.support.histories import as_items, assistant, tool_step, user
from tests.support.rewrites import check_rules, forwarded, sizes, text_of

MANUAL = {"role": "system", "content": "Use the skill that suits the job, and name it. " * 200}


def job(number, reads=6):
    """A request, and the work done for it."""
    files = [f"src/job{number}/part{n}.py" for n in range(reads)]
    return [
        user(f"Now repair widget {number}."),
        *(each for path in files for each in tool_step("read", {"path": path}, source_file(path, 40))),
        *tool_step("edit", {"path": f"src/widget{number}.py", "old": "a", "new": "b"}, "Edited."),
        *tool_step("bash", {"command": f"pytest -k widget{number}"}, f"{number + 1} passed in 1s"),
    ]


def run(jobs, *after_task):
    messages = [user("Look after the widgets."), *after_task, assistant("Which one needs it?")]
    for number in range(jobs):
        messages += [*job(number), assistant(f"Widget {number} is repaired, and its tests pass.")]
    return messages


def prompt_of(messages, keep=6000):
    items = as_items(messages)
    plan = compact(items, None, sizes(keep))
    check_rules(plan, items)
    return text_of(plan, items)


def assert_in_order(text, *parts):
    position = 0
    for part in parts:
        assert part in text[position:], part
        position = text.index(part, position) + len(part)


def test_each_request_is_followed_by_what_was_done_and_how_it_ended():
    prompt = prompt_of([*run(7), user("Thanks.")])
    for number in range(6):
        told = (f"repair widget {number}.", f"widget{number}.py", f"→ {number + 1} passed")
        assert_in_order(prompt, *told, f"Widget {number} is repaired", f"repair widget {number + 1}.")


def test_what_was_done_at_once_for_a_request_stays_though_other_work_followed():
    asked = [user("Publish the notes."), *tool_step("bash", {"command": "publish notes"}, "Sent.")]
    prompt = prompt_of([*run(1), *asked, *job(5)[1:], *run(6)[1:], user("Thanks.")])
    assert_in_order(prompt, "Publish the notes.", "publish notes", "widget5.py", "repair widget 0.")


def test_work_on_the_latest_request_is_told_after_it_and_each_gap_is_marked():
    steps = (tool_step("read", {"path": f"{n}.py"}, source_file(str(n), 40)) for n in range(12))
    before, request, after = prompt_of(
        [*run(2), *job(9), *(each for step in steps for each in step)]
    ).partition("Now repair widget 9.")
    assert "widget9" not in before and "[Messages were removed here" in before
    assert_in_order(
        after, "since the message above", "widget9.py", "→ 10 passed", "messages were removed here"
    )
    assert request not in after


def test_a_later_compaction_repeats_the_story_of_finished_requests():
    first, second = (prompt_of([*run(jobs), *job(20, reads=12)], keep=8000) for jobs in (8, 10))
    assert "Widget 4 is repaired" in commonprefix([first, second])  # noqa: RUF071 (of characters)


def test_when_accounts_outgrow_their_room_the_start_changes_only_now_and_then():
    starts = [prompt_of([*run(jobs), user("Go on.")], keep=9000) for jobs in range(38, 46)]
    for each in starts:
        assert_in_order(each[: each.index("is repaired")], "repair widget 0.", "That work is left out here")
    assert len({each[: each.index("is repaired")] for each in starts}) <= 4


def test_a_long_system_message_after_the_task_stands_whole_before_the_story():
    first, second = (prompt_of([*run(jobs, MANUAL), user("Go on.")]) for jobs in (4, 8))
    assert_in_order(commonprefix([first, second]), "widgets.", "system message]", MANUAL["content"])  # noqa: RUF071
    assert second.count(MANUAL["content"]) == 1


@pytest.mark.parametrize("changed", [0, 1])
def test_a_plan_is_not_carried_over_to_another_task_or_system_message(changed):
    items = as_items([*run(4, MANUAL), *job(9, reads=12)])
    plan = compact(items, None, sizes(6000))
    assert len(plan.records) == 2 and forwarded(reanchor(plan, items), items) == forwarded(plan, items)
    items[changed] = replace(items[changed], text=items[changed].text + " Be brief.")
    assert reanchor(plan, items) is None
