import json
from dataclasses import replace

import pytest

from hstar.compaction.limits import Limits
from hstar.compaction.plan import dump_plan
from hstar.compaction.planner import compact
from hstar.compaction.protected import protected_size
from hstar.messages.items import Call, Item, Role
from tests.support.histories import as_items, assistant, history, tool_step, user
from tests.support.rewrites import appended, check_rules, forwarded, size_of, sizes

ROOMY = 10**6
TASK = user("Make the tests pass.")
LAST_TURNS = [assistant("Nearly there."), user("Go on."), assistant("Done."), user("Now tidy up.")]


def lines(name, count):
    return "\n".join(f"{name}_{number} = compute({name}, {number})" for number in range(count))


def compacted(messages, keep, ceiling=ROOMY):
    items = as_items(messages)
    plan = compact(items, None, sizes(keep, ceiling))
    return items, plan, dict(forwarded(plan, items))


def test_nothing_is_planned_when_nothing_can_be_gained():
    assert compact(as_items([TASK, *LAST_TURNS]), None, sizes(1000)) is None
    all_protected = as_items([TASK, *tool_step("read", {"path": "a.py"}, lines("a", 500))])
    assert compact(all_protected, None, sizes(1000)) is None


def test_compacting_twice_in_a_row_gains_nothing():
    items, plan, _ = compacted(history(1, odd=False), keep=6000)
    assert compact(items, plan, sizes(6000)) is None


@pytest.mark.parametrize(("count", "words"), [(400, 40), (60, 400), (5, 6000), (3, 20000)])
def test_ten_thousand_tokens_survive_beside_a_large_head_even_of_filler(count, words):
    head = user("rule " * 8000)
    steps = [
        message
        for n in range(count)
        for message in tool_step("bash", {"command": f"do {n}"}, "word " * words + str(n))
    ]
    _, _, kept = compacted([head, *steps, *LAST_TURNS], keep=18_100)
    assert 18_000 <= size_of(kept.items()) <= 18_100 * 1.05


def test_an_outdated_read_is_cut_before_anything_is_dropped_and_the_prefix_before_it_stays():
    messages = [
        TASK,
        *tool_step("read", {"path": "b.py"}, lines("b", 100)),
        *tool_step("read", {"path": "a.py"}, lines("old", 200)),
        *tool_step("read", {"path": "a.py"}, lines("new", 200)),
        *LAST_TURNS,
    ]
    items, plan, kept = compacted(messages, keep=4200)
    assert not plan.dropped
    assert [index for index in kept if kept[index] is not items[index]] == [4]
    assert "the same call is repeated later" in kept[4].text


def test_output_that_appears_again_is_cut_first():
    trace = lines("frame", 200)
    steps = [
        *tool_step("bash", {"command": "make"}, trace),
        *tool_step("bash", {"command": "make all"}, trace),
    ]
    items, _, kept = compacted([TASK, *steps, *LAST_TURNS], keep=2800)
    assert "the same output appears again" in kept[2].text
    assert kept[4] is items[4]


def test_old_reasoning_goes_before_any_text_and_is_accounted_for():
    thoughtful = assistant("Let me see.") | {"reasoning_content": "Hmm, I wonder. " * 200}
    items, plan, kept = compacted([TASK, *[thoughtful, user("Well?")] * 5, *LAST_TURNS], keep=2000)
    assert [kept[index].text for index in range(1, len(items))] == [item.text for item in items[1:]]
    assert [bool(kept[index].reasoning) for index in (1, 3, 5, 7, 9)] == [False, False, False, True, True]
    assert "reasoning behind 3 earlier replies" in appended(plan, items)


def test_an_item_that_is_only_reasoning_is_never_left_empty():
    thought = Item(Role.ASSISTANT, reasoning="Hmm, I wonder. " * 50)
    items = [*as_items([TASK]), *[thought, *as_items(LAST_TURNS[:2])] * 30]
    check_rules(compact(items, None, sizes(2000)), items)


def test_the_latest_request_survives_a_long_run_of_text_protocol_output():
    output = "The last command <command>ls</command> timed out.\n"
    steps = [
        [assistant(f"Look.\n```bash\nls {n}\n```"), user(output + lines(f"v{n}", 40))] for n in range(30)
    ]
    request = [assistant("Which way?"), user("Leave the public API alone.")]
    messages = [TASK, *steps[0], *request, *(message for step in steps[1:] for message in step)]
    items, plan, kept = compacted(messages, keep=3000)
    assert kept[4].text.startswith(items[4].text)
    assert plan.drops(2)
    assert plan.drops(6)


def test_large_newest_turns_stay_whole_and_still_leave_room_for_a_digest():
    messages = [*history(1, odd=False), *tool_step("read", {"path": "big.py"}, lines("big", 1000))]
    items, plan, kept = compacted(messages, keep=4000)
    check_rules(plan, items)
    assert 1000 < size_of(kept.items()) - protected_size(items) < 2000


def test_only_the_window_cuts_the_newest_turns_and_it_takes_the_largest_first():
    small, large = lines("small", 50), lines("large", 2000)
    steps = [*tool_step("read", {"path": "s.py"}, small), *tool_step("read", {"path": "l.py"}, large)]
    steps[2]["reasoning_content"] = "This one next."
    items, _, kept = compacted([TASK, *steps], keep=3000, ceiling=5000)
    assert [index for index in kept if kept[index] is not items[index]] == [4]
    start, count, end = kept[4].text.replace(" characters cut", "\n[… ").split("\n[… ")
    end = end.partition("…]\n")[2]
    assert large.startswith(start)
    assert large.endswith(end)
    assert len(start) + int(count) + len(end) == len(large)
    assert size_of(kept.items()) < 4500, "the next turn has room"


WRITES = [
    lambda content: tool_step("write_file", {"path": "a.py", "content": content, "append": False}, "ok"),
    lambda content: [assistant(f"So.\n```bash\ncat > a.py <<EOF\n{content}\nEOF\n```"), user("Exit code: 0")],
    lambda content: [
        assistant(f"<write_to_file>\n<path>a.py</path>\n<content>\n{content}\n</content>\n</write_to_file>"),
        user("[write_to_file] Result:\nok"),
    ],
]


@pytest.mark.parametrize("write", WRITES)
def test_an_old_write_stays_whole_or_goes_whole(write):
    steps = [message for n in range(4) for message in write(lines(f"v{n}", 200))]
    items, plan, kept = compacted([TASK, *steps, *LAST_TURNS], keep=7500)
    assert plan.dropped
    assert all(kept[index] is items[index] for index in kept if items[index].role is Role.ASSISTANT)


@pytest.mark.parametrize("write", WRITES)
def test_a_newest_write_that_overflows_shows_as_empty_with_the_mark_outside_it(write):
    items, plan, kept = compacted([TASK, *write(lines("v", 2000))], keep=1000, ceiling=2000)
    call = "\n".join(kept[1].parts)
    assert "a.py" in call and "compute" not in call and "cut" not in call
    assert "characters cut from the record of your last calls" in appended(plan, items)
    check_rules(plan, items, newest_whole=0)


def test_reasoning_stays_for_a_server_that_requires_it():
    thoughtful = assistant("Let me see.") | {"reasoning_content": "Hmm, I wonder. " * 200}
    items = as_items([TASK, *[thoughtful, user("Well?")] * 9, *LAST_TURNS])
    plan = compact(items, None, sizes(2000), Limits(keep_reasoning=True))
    assert not plan.unreasoned and size_of(forwarded(plan, items)) <= 2100


def test_arguments_that_are_not_an_object_are_never_cut():
    call = Item(Role.ASSISTANT, calls=(Call("1", "run", json.dumps([lines("a", 900)])),))
    items = [*as_items([TASK]), call, Item(Role.TOOL, "ok", answers="1")]
    assert compact(items, None, sizes(500, 1000)) is None


def test_the_head_is_never_cut_even_when_it_cannot_fit():
    items, _, kept = compacted([user("rule " * 3000), *history(1, odd=False)[1:]], keep=1000, ceiling=2000)
    assert kept[0].text.startswith(items[0].text)


def test_the_first_step_carries_the_digest_when_the_head_cannot():
    items = as_items(history(1, odd=False))
    items[0] = replace(items[0], editable=False)
    plan = compact(items, None, sizes(5000))
    check_rules(plan, items)
    assert plan.dropped
    assert plan.records[0].host == plan.gaps[0][0] - 1 > 0


def test_with_no_user_message_a_huge_first_result_is_not_taken_for_the_head():
    _, _, kept = compacted(tool_step("read", {"path": "a.py"}, lines("a", 2000)), keep=2000, ceiling=3000)
    assert size_of(kept.items()) <= 3000


def test_a_stored_plan_holds_no_text_of_the_conversation():
    _, plan, _ = compacted(history(1, odd=False), keep=6000)
    stored = json.loads(dump_plan(plan))
    assert [name for name in stored if '"' in json.dumps(stored[name])] == ["hashes", "summary"]
    assert not stored["summary"]
