import pytest

from hstar.messages.steps import end_of_task, outcomes
from tests.support.histories import as_items, assistant, tool_step, user

TASK = user("Rename the parser module.")
WORK = [assistant("I will start with the imports, and then the tests."), user("Fine.")]
AIDER = [
    user("Change get_factorial() to use math.factorial"),
    assistant("To make this change:\n" + "x = 1\n" * 100),
    user("I switched to a new code base."),
    assistant("Ok."),
    user("Here are summaries of some files: ..."),
    assistant("Ok, I won't try and edit those files without asking first."),
]


@pytest.mark.parametrize(
    "before",
    [
        [],
        [user("This is the context for our chat."), assistant("Got it. Thanks for the context!")],
        [user("Here is a demonstration of the commands.")],
        [user("Hi"), assistant("Welcome to Example Air!")],
        [user("你好"), assistant("你好！有什么可以帮你？")],
        [user("Is anyone there? My order has a problem"), assistant("I'm here. How can I help?")],
        [assistant("Welcome to the help desk.")],
        AIDER,
    ],
)
def test_the_head_ends_with_the_real_task(before):
    assert end_of_task(as_items([*before, TASK, *WORK])) == len(before) + 1


@pytest.mark.parametrize(
    "reply",
    [
        tool_step("bash", {"command": "ls"}, "a.py", text="Ok."),
        [assistant("Ok.\n```bash\nls\n```"), user("<output>a.py</output>")],
    ],
)
def test_a_reply_that_acts_is_no_acknowledgement(reply):
    assert end_of_task(as_items([TASK, *reply, *WORK])) == 1


def test_a_chat_of_acknowledgements_does_not_become_all_head():
    assert end_of_task(as_items([user("Note this."), assistant("Noted.")] * 100)) == 15


def test_results_are_matched_by_id_then_by_order():
    pairs = [tool_step("read", {"path": "a"}, "", call_id=call_id) for call_id in ("x", "y", "x", "z")]
    asking = assistant("") | {"tool_calls": [pair[0]["tool_calls"][0] for pair in pairs]}
    items = as_items([TASK, asking, pairs[1][1], pairs[0][1], pairs[2][1]])
    assert [result for _, result in outcomes(items, 1)] == [3, 2, 4, None]
