import pytest

from hstar.messages.items import Call, Item, Role
from hstar.policy.budget import DEFAULT_LIMITS, Budget, continuation_question, count_turns, task_type_of


def user(text):
    return Item(Role.USER, text)


def model(text):
    return Item(Role.ASSISTANT, text)


TASK = user("Fix the build.")
TOOL_TURN = [Item(Role.ASSISTANT, calls=(Call("1", "ls", "{}"),)), Item(Role.TOOL, "a.py", answers="1")]
ACTION = model("I will look.\n\n```bash\nls\n```")
OUTPUT = user("<returncode>0</returncode>\n<output>a.py</output>")
QUESTION = model(continuation_question(Budget("general", limit=3, used=3, total=3)))


@pytest.mark.parametrize(
    ("request_text", "task_type", "limit"),
    [
        ("What's the capital of Peru?", "quick_lookup", 5),
        ("Summarise yesterday's meeting", "brief_generation", 10),
        ("Write an E-mail to Ana", "email_compose", 15),
        ("Fix the build", "general", 25),
        ("### Bug summary\nThe axes vanish", "general", 25),
        ("Help me get started", "onboarding", 30),
        ("RESEARCH heat pumps", "research", 40),
        ("Quick: research heat pumps, then email a summary", "research", 40),
        ("The researcher lost a briefcase in quicksand", "general", 25),
        ("What is wrong here? " + "Traceback line\n" * 40, "general", 25),
        ("word " * 1000 + "research", "general", 25),
    ],
    ids=lambda value: str(value)[:20],
)
def test_keywords_choose_the_task_type(request_text, task_type, limit):
    assert task_type_of([model("An email, perhaps?"), user(request_text), user("Onboard me")]) == task_type
    assert DEFAULT_LIMITS[task_type] == limit


def test_an_empty_history_is_a_general_task_with_no_turns():
    assert (task_type_of([]), count_turns([])) == ("general", (0, 0))


@pytest.mark.parametrize(
    ("used", "last_turn", "exhausted"),
    [(3, False, False), (4, True, False), (5, False, True), (9, False, True)],
)
def test_a_limit_of_five_allows_five_calls(used, last_turn, exhausted):
    budget = Budget("quick_lookup", limit=5, used=used, total=used)
    assert (budget.last_turn, budget.exhausted) == (last_turn, exhausted)


def test_the_human_renews_the_allowance_and_the_total_carries_on():
    assert count_turns([TASK, *TOOL_TURN * 3]) == (3, 3)
    assert count_turns([TASK, *TOOL_TURN * 3, model("Done."), user("And the docs"), *TOOL_TURN]) == (1, 5)


def test_a_run_of_assistant_items_is_one_turn():
    thought = Item(Role.ASSISTANT, reasoning="Hmm.")
    assert count_turns([TASK, thought, model("Looking."), *TOOL_TURN]) == (1, 1)


def test_our_question_is_no_turn_and_renews_nothing_by_itself():
    assert count_turns([TASK, *TOOL_TURN * 3, QUESTION]) == (3, 3)


@pytest.mark.parametrize("reply", [user("yes"), OUTPUT])
def test_any_reply_to_our_question_renews_the_allowance(reply):
    assert count_turns([TASK, *[ACTION, OUTPUT] * 3, QUESTION, reply, ACTION, OUTPUT]) == (1, 4)


def test_the_question_gives_turns_and_task_type_and_is_known_again():
    question = continuation_question(Budget("research", limit=1, used=1, total=7))
    assert "after 1 turn on this task (type research, limit 1, 7 in total)" in question
    assert count_turns([TASK, model(question)]) == (0, 0)


@pytest.mark.parametrize(
    "output",
    [
        OUTPUT.text,
        "Observation: 3 files",
        "<tool_response>\n{}\n</tool_response>",
        "New Terminal Output:\n$ ls",
        "[read_file for 'a.py'] Result:\nx = 1",
        "a.py\n(Current directory: /src)\nbash-$",
        "<system-reminder>Keep a list.</system-reminder>\n<system-reminder>Be brief.</system-reminder>",
    ],
)
def test_labelled_output_is_not_the_human(output):
    assert count_turns([TASK, *[ACTION, user(output)] * 3]) == (3, 3)


def test_unlabelled_output_is_known_once_the_protocol_has_shown_itself():
    assert count_turns([TASK, ACTION, OUTPUT, ACTION, user("The command timed out.")]) == (2, 2)


@pytest.mark.parametrize(
    "exchange",
    [
        [ACTION, user("That printed nothing.")],
        [ACTION, OUTPUT, model("Shall I delete it?"), user("No.")],
        [ACTION, OUTPUT, ACTION, OUTPUT, user("Stop, wrong folder.")],
        [ACTION, user("Observations so far look good")],
        [ACTION, user("<system-reminder>a</system-reminder>Stop.<system-reminder>b</system-reminder>")],
        [ACTION, user("[ask_followup_question for 'Which?'] Result:\n<answer>The first</answer>")],
    ],
)
def test_in_doubt_it_is_the_human(exchange):
    used, _ = count_turns([TASK, *exchange])
    assert used == 0
