import pytest

from hstar.messages.items import Item, Role
from hstar.sanitize.first_sight import FirstSight

SANITIZE = FirstSight(check_python=True, drop_blank_lines=True)
CAPS = FirstSight(tool_result_chars=2000, tool_result_chars_by_tool={"read_mail": 500, "read_file": 9000})


def fenced(code):
    return Item(Role.ASSISTANT, f"```python\n{code}\n```")


@pytest.mark.parametrize(
    "setting",
    [
        {"tool_result_chars": 0},
        {"tool_result_chars_by_tool": {"ls": 9}},
        {"check_python": True},
        {"drop_blank_lines": True},
    ],
)
def test_any_one_setting_makes_it_active(setting):
    assert FirstSight(**setting).active
    assert not FirstSight().active


@pytest.mark.parametrize(("tool", "cap"), [("ls", 2000), ("read_mail", 500), ("read_file", 9000)])
def test_a_result_is_capped_by_its_tool(tool, cap):
    capped = CAPS.apply(Item(Role.TOOL, "x" * 10_000, answers="call_1", attachments=1), tool)
    assert capped == Item(Role.TOOL, "x" * cap + "[truncated]", answers="call_1", attachments=1)
    assert CAPS.apply(capped, tool) is capped


@pytest.mark.parametrize(
    "item",
    [Item(Role.TOOL, "x" * 2000), Item(Role.USER, "x" * 3000), Item(Role.TOOL, "x" * 3000, editable=False)],
)
def test_caps_leave_the_rest_alone(item):
    assert CAPS.apply(item, "ls") is item


def test_each_rule_has_its_own_switch():
    item = Item(Role.USER, "See\n\n```python\nx = (\n```")
    flag = "# [Sanitizer Warning: SyntaxError at line 1: '(' was never closed]"
    assert FirstSight(check_python=True).apply(item, "").text == f"See\n\n```python\n{flag}\nx = (\n```"
    assert FirstSight(drop_blank_lines=True).apply(item, "").text == "See\n```python\nx = (\n```"


def test_a_blank_message_is_not_emptied():
    item = Item(Role.USER, "\n\n")
    assert SANITIZE.apply(item, "") is item


def test_unfenced_code_keeps_its_blank_lines_but_a_nested_list_does_not():
    source = Item(Role.TOOL, "import os\n\n\ndef f():\n    return 1\n")
    assert SANITIZE.apply(source, "read_file") is source
    assert SANITIZE.apply(Item(Role.USER, "Plan\n\n- a\n  - b"), "").text == "Plan\n- a\n  - b"


@pytest.mark.parametrize(
    "code",
    [
        ">>> 1 + 1\n2",
        "In [1]: x = 1",
        'Traceback (most recent call last):\n  File "a.py", line 1',
        "@@ -1 +1 @@\n-x = 1\n+x = 2",
        "def f():\n-    return 1\n+    return 2",
        "<<<<<<< SEARCH\nx = 1\n=======\nx = 2\n>>>>>>> REPLACE",
        "12: def f():\n13:     pass",
        "    x = 1\n    return x",
        "        x = 1\n    y = 2",
        "# later\nelif x:\n    y()",
        "def f(x):",
        "def f(x, ...):\n    pass",
        "src/a.py:    return x",
        ">       assert x == 1",
        "    names = [\n        'a',",
        "class A:\n    # ... as before",
    ],
)
def test_an_excerpt_a_diff_or_a_transcript_is_not_flagged(code):
    item = fenced(code)
    assert SANITIZE.apply(item, "") is item


@pytest.mark.parametrize("code", ["def f(:\n    pass", "print 'hi'", "def f():\nreturn 1", "x = [1,\n    2"])
def test_a_broken_program_is_flagged(code):
    assert SANITIZE.apply(fenced(code), "").text.startswith("```python\n# [Sanitizer Warning: SyntaxError at")
