import json

import pytest

from hstar.messages.actions import Effect, actions_of
from hstar.messages.items import Call, Item, Role


def called(name, **arguments):
    return Item(Role.ASSISTANT, calls=(Call("1", name, json.dumps(arguments)),))


def said(text):
    return Item(Role.ASSISTANT, text)


def shell(command):
    return said(f"THOUGHT: Next.\n\n```bash\n{command}\n```\n")


@pytest.mark.parametrize(
    ("item", "kind", "path"),
    [
        (called("read", filePath="src/a.py", offset=3), Effect.READ, "src/a.py"),
        (called("edit", path="src/a.py", old="x", new="y"), Effect.WRITE, "src/a.py"),
        (called("str_replace_editor", command="view", path="/a.py"), Effect.READ, "/a.py"),
        (called("str_replace_editor", command="create", path="/a.py"), Effect.WRITE, "/a.py"),
        (called("grep", pattern="x", path="src"), Effect.RUN, "src"),
        (called("bash", command="cd /app && sed -n '1,9p' src/a.py"), Effect.READ, "src/a.py"),
        (called("get_user_details", user_id="u1"), Effect.RUN, ""),
        (called("cancel_reservation", reservation_id="R1"), Effect.WRITE, ""),
        (shell("nl -ba src/a.py | sed -n '1,9p'"), Effect.READ, "src/a.py"),
        (shell("cat <<'EOF' > fix.py\nprint(1)\nEOF"), Effect.WRITE, "fix.py"),
        (shell("sed -i 's/a/b/' src/a.py"), Effect.WRITE, "src/a.py"),
        (shell("pytest -x > /dev/null"), Effect.RUN, ""),
        (shell("cat src/a.py 2>errors.log"), Effect.READ, "src/a.py"),
        (said("<function=view>\n<parameter=path>/a.py</parameter>\n</function>"), Effect.READ, "/a.py"),
        (
            said("<write_to_file>\n<path>a.py</path>\n<content>x</content>\n</write_to_file>"),
            Effect.WRITE,
            "a.py",
        ),
        (said('{"commands": [{"keystrokes": "cat /app/a.json\\n"}]}'), Effect.READ, "/app/a.json"),
        (said("Action: search\nAction Input: weather in Oslo"), Effect.RUN, ""),
    ],
)
def test_what_an_action_does(item, kind, path):
    assert [(action.kind, action.path) for action in actions_of(item)] == [(kind, path)]


@pytest.mark.parametrize(
    "text", ["Use this:\n```python\nprint(1)\n```", "```bash\nls\n```\nThat lists them.", "```"]
)
def test_code_in_an_answer_is_no_action(text):
    assert actions_of(said(text)) == ()


def test_a_command_is_the_same_whatever_its_description():
    first, second = (called("bash", command="make", description=text) for text in ("Build", "Build again"))
    assert actions_of(first)[0].identity == actions_of(second)[0].identity
