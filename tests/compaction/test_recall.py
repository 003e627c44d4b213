from itertools import chain

import pytest

from hstar.compaction.planner import compact
from hstar.compaction.protected import protected_size
from hstar.compaction.recall.attach import may_point_back, newest_input, recall
from tests.support.agent import source_file
from tests.support.histories import as_items, assistant, tool_step, user
from tests.support.rewrites import check_rules, forwarded, size_of, sizes, text_of

UNCHANGED = "This file is unchanged since it was last read. See the earlier result above."
SOURCE = source_file("wanted", 60)


def read(name, result=None):
    return tool_step("read", {"path": f"{name}.py"}, result or source_file(name, 40))


def run(*early):
    steps = [message for n in range(25) for message in read(f"part{n}")]
    return [user("Fix the export."), *early, *steps]


def recalled(earlier, new, **others):
    """The prompt before the new messages, and after them."""
    old, items = as_items(earlier), as_items([*earlier, *new])
    plan = compact(old, None, sizes(2500))
    start = newest_input(items, plan)
    after = (may_point_back(items, start) and recall(items, plan, start, sizes(2500, **others))) or plan
    check_rules(after, items)
    return forwarded(plan, old), forwarded(after, items)


@pytest.mark.parametrize("stub", [UNCHANGED, "File unchanged since last read.", '{"type": "file_unchanged"}'])
def test_a_result_that_says_unchanged_gets_the_dropped_one_and_the_prefix_holds(stub):
    before, after = recalled(run(*read("wanted", SOURCE)), read("wanted", stub))
    assert after[: len(before)] == before
    assert after[-1][1].text.startswith(stub) and after[-1][1].text.endswith(SOURCE)


def test_a_result_that_is_still_in_the_prompt_is_not_repeated():
    _, after = recalled([*run(), *read("wanted", SOURCE)], read("wanted", UNCHANGED))
    assert after[-1][1].text == UNCHANGED


def test_a_result_too_long_to_repeat_is_said_to_be_gone():
    _, after = recalled(run(*read("wanted", SOURCE)), read("wanted", UNCHANGED), ceiling=3600)
    assert "too long to repeat" in after[-1][1].text and size_of(after) <= 3600


@pytest.mark.parametrize("later", [0, 1])
def test_a_compaction_never_leaves_a_pointer_to_nothing(later):
    items = as_items([*run(*read("wanted", SOURCE)), *read("wanted", UNCHANGED), *read("other") * later])
    assert text_of(compact(items, None, sizes(2500)), items).count(SOURCE) == 1


def test_a_read_is_not_outdated_by_a_result_that_points_at_it():
    steps = [*read("big", source_file("big", 200)), *read("wanted", SOURCE), *read("wanted", UNCHANGED)]
    items = as_items([user("Fix it."), *steps, *read("a", "x"), *read("b", "y")])
    assert "repeated later" not in text_of(compact(items, None, sizes(4500)), items)


FINDING = "The nightly backup of the orders shard failed with a checksum mismatch on volume seven."
REPORT = tool_step("bash", {"command": "cat /var/log/jobs"}, f"{'All is well here. ' * 200}\n{FINDING}")


@pytest.mark.parametrize(
    ("message", "is_recalled"),
    [
        ("Earlier we saw a backup fail. Fix that next.", True),
        ("Why did the nightly backup of the orders shard fail?", True),
        ("Which disk had the checksum trouble?", True),
        ("Now add a backup of the settings file.", False),
        ("Can you add a flag for a verbose backup listing?", False),
    ],
)
def test_an_agent_is_given_passages_only_for_a_clear_reference(message, is_recalled):
    earlier = run(*REPORT, *(each for n in range(60) for each in read(f"other{n}")))
    before, after = recalled(earlier, [assistant("Done."), user(message)])
    assert after[: len(before)] == before
    assert (FINDING in after[-1][1].text) is is_recalled
    assert ("[#2 tool result of bash command: cat /var/log/jobs]" in after[-1][1].text) is is_recalled


def test_a_chinese_question_finds_its_passage():
    fact = "备份服务器放在杭州的第三机房。"
    earlier = run(*tool_step("bash", {"command": "cat notes"}, "今天一切正常，没有别的事情。" * 300 + fact))
    _, after = recalled(earlier, [assistant("好了。"), user("之前说的备份服务器在哪个机房？")])
    assert fact in "".join(item.text for _, item in after)


def test_a_result_that_will_be_repeated_counts_as_protected():
    items = as_items([*run(*read("wanted", SOURCE)), *read("wanted", UNCHANGED)])
    assert protected_size(items) > items[2].size + items[-3].size


def test_a_result_is_found_by_its_call_and_its_look_alikes_stay_away():
    names = ("menu", "maps", "mail", "feed")
    steps = [each for n, name in enumerate(names) for each in read(name, f"{'pad ' * 60}\nretries = {n}")]
    earlier = run(*steps, *(each for n in range(300) for each in read(f"other{n}")))
    _, after = recalled(earlier, [assistant("Done."), user("What is the value of retries in maps.py?")])
    assert after[-1][1].text.count("retries = ") == after[-1][1].text.count("retries = 1") == 1


def said(request, reply="Noted."):
    return [assistant("Done."), user(request), assistant(reply), user("Carry on.")]


def attached(question, *early, **others):
    earlier = run(*read("first"), *early, *(each for n in range(40) for each in read(f"other{n}")))
    before, after = recalled(earlier, [assistant("Done."), user(question)], **others)
    assert after[: len(before)] == before
    assert after[-1][1].text.endswith(question)
    return after[-1][1].text.removesuffix(question)


def test_a_rule_among_many_like_it_is_repeated_alone():
    rules = [f"Always deploy {name} with --{name[::-1]}." for name in ("inbox", "menu", "feed", "cart")]
    text = attached("Which option do we always deploy menu with?", *chain.from_iterable(map(said, rules)))
    assert [rule for rule in rules if rule in text] == [rules[1]]


def test_a_question_comes_with_its_answer_though_the_record_quotes_each():
    exchange = said("Any idea for a name for the travel project?", "I would call it Jasper.")
    text = attached("What name did you suggest for the travel project?", *exchange)
    assert "travel project?\n\n[#5 you said]\nI would call it Jasper." in text


def test_a_cancelled_order_comes_with_its_cancellation_and_no_other():
    order = said("When I say so, back up the payroll table to the host heron.", "I will wait.")
    cancelled = [
        *said("Cancel the payroll job. Use birch instead."),
        *said("Cancel the menu job. Use fern instead."),
    ]
    text = attached("Which host should the payroll table be backed up to?", *order, *cancelled)
    assert text.index("heron") < text.index("birch")
    assert "fern" not in text and "I will wait" not in text


@pytest.mark.parametrize(
    "change",
    ["Cancel the payroll job, which is obsolete. Use birch.", "Can you send payroll to birch instead?"],
)
def test_a_change_comes_along_though_it_looks_like_a_question(change):
    order = said("When I say so, back up the payroll table to the host heron.", "I will wait.")
    early = [*order, *said("Now the menu."), *said(change)]
    assert change in attached("Which host should the payroll table be backed up to?", *early)


def test_a_later_remark_does_not_hide_the_statement_before_it():
    statements = ["Payroll goes to the host heron.", "Payroll is on birch now.", "Payroll is due on Friday."]
    hosts = [f"The host for part {n} is fine." for n in range(5)]
    text = attached("Which host does payroll go to?", *chain.from_iterable(map(said, hosts + statements)))
    assert all(statement in text for statement in statements)


@pytest.mark.parametrize(
    ("later", "warning"),
    [
        (tool_step("bash", {"command": "sed -i 's/= 3/= 9/' maps.py"}, ""), "[#5 changed this file later"),
        (tool_step("write", {"path": "/app/maps.py", "content": "x"}, ""), "[#5 changed this file later"),
        (
            tool_step("apply_patch", {"input": "*** Update File: maps.py\n-a\n+b"}, ""),
            "[#5 changed this file",
        ),
        (tool_step("bash", {"command": "make && ./generate > maps.py"}, ""), "[#5 changed this file later"),
        (tool_step("edit", {"path": "maps.py", "old": "a", "new": "b"}, "Error: no match"), None),
        (read("maps", "gone"), "[#6 is a later, different result"),
        (read("maps", UNCHANGED), None),
        (tool_step("write", {"path": "roadmaps.py", "content": "x"}, ""), None),
    ],
)
def test_a_result_that_is_outdated_says_so(later, warning):
    text = attached("What is the value of retries in maps.py?", *read("maps", "retries = 3"), *later)
    assert f"retries = 3\n{warning}" in text if warning else "retries = 3" in text and "outdated" not in text


def test_an_outdated_line_comes_with_what_replaced_it():
    later = tool_step("bash", {"command": "sed -i 's/retries = 3/retries = 9/' maps.py"}, "")
    text = attached("What was in maps.py earlier?", *read("maps", "retries = 3"), *later)
    assert text.index("may be outdated") < text.index("retries = 9")


def test_a_search_result_says_that_a_file_in_it_changed():
    found = tool_step("bash", {"command": "grep -r retries"}, "maps.py:retries = 3")
    later = tool_step("bash", {"command": "sed -i s/3/9/ maps.py"}, "")
    assert "[#5 later changed a file named" in attached(
        "What is the value of retries in maps.py?", *found, *later
    )


@pytest.mark.parametrize(
    ("reaction", "is_attached"),
    [
        ("No, it is 8081.", True),
        ("Actually we moved it to 8081.", True),
        ("Scratch that: 8081.", True),
        ("不对，是 8081。", True),
        ("No tests may use 8081.", False),
        ("Now start something on 8081.", False),
    ],
)
def test_a_claim_comes_with_a_retraction_that_does_not_name_its_subject(reaction, is_attached):
    claim = [assistant("The gateway listens on port 7300."), user(reaction), *said("Now the menu.")]
    text = attached("Which port does the gateway listen on?", *claim)
    assert "7300" in text and ("8081" in text) is is_attached


def test_a_passage_is_left_out_if_its_retraction_does_not_fit():
    claim = [assistant("The gateway listens on port 7300."), user(f"No, {'it moved again, ' * 25}to 8081.")]
    early, question = [*claim, *said("Now the menu.")], "Which port does the gateway listen on?"
    assert "7300" in attached(question, *early, recall=300)
    assert not attached(question, *early, recall=100)


def test_what_is_still_in_its_place_is_not_repeated():
    earlier = [*run(), assistant("The gateway listens on port 7300."), user("Thanks.")]
    question = "Which port does the gateway listen on?"
    assert recalled(earlier, [assistant("Done."), user(question)])[1][-1][1].text == question


def test_a_name_from_code_brings_its_read_and_its_edit_and_nothing_that_only_shares_a_word():
    limits = read("limits", "\n".join(f"LIMIT_{n} = {n * 2}" for n in range(1, 6)))
    edit = tool_step("edit", {"path": "limits.py", "old": "LIMIT_3 = 6", "new": "LIMIT_3 = 60"}, "Edited.")
    others = read("values", "# The value changed before.\nvalue = LIMIT_30 + limit\n" * 40)
    text = attached("What was the value of LIMIT_3 before you changed it?", *limits, *edit, *others)
    assert "LIMIT_3 = 6\nLIMIT_4 = 8\nLIMIT_5 = 10\n[#5 changed this file later" in text
    assert "[#5 you called edit path: limits.py]\nold: LIMIT_3 = 6\n" in text and "new: LIMIT_3 = 60" in text
    assert "value" not in text


def test_a_name_that_never_came_up_brings_nothing():
    assert not attached("What is the value of LIMIT_9?", *read("values", "The value has a limit."))


def test_a_short_order_comes_with_what_was_said_of_its_subject():
    rules = [f"Always deploy {name} with --{name[::-1]}." for name in ("inbox", "menu", "feed", "cart")]
    early = list(chain.from_iterable(map(said, rules)))
    assert [rule for rule in rules if rule in attached("Deploy menu.", *early)] == [rules[1]]
    assert not attached("Carry on.", *early) and not attached("Deploy the blog.", *early)
    assert not attached("Deploy the blog, always with --fast.", *early)


def test_a_request_that_is_brought_back_comes_with_what_came_of_it():
    failed = tool_step("bash", {"command": "fetch drafts granite"}, "error: granite has no drafts")
    early = [assistant("Done."), user("Fetch the drafts package from granite or lemon."), *failed]
    assert "error: granite has no drafts" in attached("Fetch the drafts package.", *early)
