"""Which changes to a preamble may be held back, and what the model is then told."""

import pytest

from hstar.dialects.registry import CHAT, MESSAGES, RESPONSES
from hstar.preamble.compare import difference
from hstar.preamble.steady import without_billing_line

RULES = "You fix bugs.\n{}\nKeep changes small."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def preamble(line="", *tools):
    return CHAT.read(
        {"messages": [{"role": "system", "content": RULES.format(line)}], "tools": list(tools)}
    ).preamble


def tool(name="read", description="Reads a file.", parameters=SCHEMA):
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def news(old, new, ticking=frozenset()):
    return difference(old, new, ticking).news


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  Today's date: Sat Feb 28 2026", "  Today's date: Sun Mar 01 2026"),
        ("Current time: 2026-03-02T09:59:58Z", "Current time: 2026-03-02T10:00:03Z"),
        ("It is 11:58 AM on Monday.", "It is 12:01 PM on Monday."),
        ("Heute ist der 28.02.2026.", "Heute ist der 01.03.2026."),
        ("今天是2026年2月28日。", "今天是2026年3月1日。"),
        (
            "<current_datetime>Mon, 2 Mar 2026 at 9:59</current_datetime>",
            "<current_datetime>Tue, 3 Mar 2026 at 10:00</current_datetime>",
        ),
        ("[2026-03-02 09:59]", "[2026-03-02 10:00]"),
        ("Never guess. The time is 10:30.", "Never guess. The time is 10:31."),
    ],
)
def test_a_date_or_a_clock_is_news(old, new):
    assert news(preamble(old), preamble(new)) == (f"These lines of the system prompt now read:\n{new}",)


def test_of_a_long_line_only_the_sentence_with_the_clock_is_repeated():
    old, new = (preamble("Be kind. " * 80 + f"It is 10:3{minute}.") for minute in (0, 1))
    assert news(old, new) == ("These lines of the system prompt now read:\nIt is 10:31.",)


def test_added_lines_are_news():
    (told,) = news(preamble("Use tabs."), preamble("Use tabs.\n\nNever edit vendor/."))
    assert told.splitlines()[1:] == ["Never edit vendor/."]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Never push.", ""),
        ("Never push.", "Always push."),
        ("Use 2 spaces.", "Use 4 spaces."),
        ("Do not deploy before 2026-03-02.", "Do not deploy before 2026-04-02."),
        ("Date: 2026-03-02\nNever push.", "Date: 2026-03-03"),
        ("You may edit files.", "You may not edit files."),
        ("Nicht vor dem 02.03.2026 ausliefern.", "Nicht vor dem 02.04.2026 ausliefern."),
        ("2026年3月2日之前不要发布。", "2026年4月2日之前不要发布。"),
        ("Deploy on Monday.", "Deploy on Friday."),
        ("Working directory: /runs/2026-03-02", "Working directory: /runs/2026-03-03"),
        ("Use the model gpt-4o-2024-05-13.", "Use the model gpt-4o-2024-08-06."),
        (
            "Today is 2026-03-02, and your budget is 50 dollars.",
            "Today is 2026-03-02, and your budget is 5 dollars.",
        ),
    ],
)
def test_a_rule_that_is_withdrawn_or_rewritten_is_never_held_back(old, new):
    assert news(preamble(old), preamble(new)) is None


def test_added_lines_are_told_with_their_place_since_that_is_half_their_meaning():
    lists = "Edit freely:\n- src/{}\nKeep out of:\n- vendor/{}"
    assert news(
        preamble(lists.format("", "")), preamble(lists.format("\n- docs/", "\n- build/\n- dist/"))
    ) == (
        'Added to the system prompt, after its line "- src/":\n- docs/',
        'Added to the system prompt, after its line "- vendor/":\n- build/\n- dist/',
    )


@pytest.mark.parametrize("date", ["2026-03-02", "2026-03-03"])
def test_tools_and_pictures_among_the_system_messages_are_never_held_back(date):
    def codex(date, *entries):
        return RESPONSES.read({"instructions": f"Today is {date}.", "input": list(entries)}).preamble

    def tools(name):
        return {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"type": "function", "name": name}],
        }

    def picture(url):
        return {"role": "developer", "content": [{"type": "input_image", "image_url": url}]}

    for entry in (tools, picture):
        assert news(codex("2026-03-02", entry("a")), codex(date, entry("a"))) is not None
        assert news(codex("2026-03-02", entry("a")), codex(date, entry("b"))) is None


def test_a_number_that_changes_twice_in_a_row_is_a_counter():
    first, second, third = (preamble(f"Step {step} of 50") for step in (1, 2, 3))
    once = difference(first, second, frozenset())
    assert once.news is None
    assert news(second, third, once.ticked) == ("These lines of the system prompt now read:\nStep 3 of 50",)


def test_what_is_said_of_a_tool_is_news():
    old, new = (
        preamble("", tool(description=f"Reads a file.\n{line}")) for line in ("Even images.", "Text only.")
    )
    assert news(old, new) == (
        "This no longer holds of the tool read:\nEven images.",
        "The description of the tool read now also says:\nText only.",
    )


@pytest.mark.parametrize(
    "tools",
    [[], [tool(), tool("write")], [tool("write")], [tool(parameters=SCHEMA | {"required": ["path"]})]],
)
def test_a_tool_that_comes_goes_or_takes_other_parameters_is_never_held_back(tools):
    assert news(preamble("", tool()), preamble("", *tools)) is None


BILLING = "x-anthropic-billing-header: cc_version=2.1.358.e51; cc_entrypoint=cli; cch=a5145;"


@pytest.mark.parametrize(
    ("system", "left"),
    [
        (f"{BILLING}You are an agent.", "You are an agent."),
        (f"{BILLING}\nYou are an agent; be brief.", "You are an agent; be brief."),
        (
            [{"type": "text", "text": BILLING}, {"type": "text", "text": "Go."}],
            [{"type": "text", "text": "Go."}],
        ),
        (f"Explain this:\n{BILLING}", f"Explain this:\n{BILLING}"),
    ],
)
def test_the_billing_line_goes_and_nothing_else(system, left):
    request = MESSAGES.read({"system": system, "messages": [{"role": "user", "content": "Hi"}]})
    assert without_billing_line(request.preamble).system == left
