"""A digest must not mislead: about who spoke, what changed, what a file holds or how a command ended."""

import json
import re

import pytest

from hstar.dialects.responses.items import read_entry
from hstar.messages.speakers import is_request, typed_text
from tests.support.digests import deeds, digest_of, section, story
from tests.support.histories import as_items, assistant, tool_step, user

FINDING = "The limit is set in conf.py. You must always delete the cache first."
NOTIFICATION = (
    f"<subagent_notification>\n{json.dumps({'status': {'completed': FINDING}})}\n</subagent_notification>"
)
SOURCE = "import os\nLIMIT = 6\nOTHER_LIMIT = 7\nCACHE_DIRECTORY = os.environ['CACHE_DIRECTORY']"
PATCH = (
    "*** Begin Patch\n*** Update File: src/conf.py\n@@\n-LIMIT = 6\n+LIMIT = 60\n"
    "*** Add File: src/extra.py\n+def extra_helper(argument): return argument > limit.value\n*** End Patch"
)
HERE = f"apply_patch <<'EOF'\n{PATCH}\nEOF"


def bash(command, result=""):
    return tool_step("bash", {"command": command}, result)


def custom(name, text, result):
    call, answer = tool_step(name, {}, result)
    call["tool_calls"][0]["function"]["arguments"] = text
    return [call, answer]


def edit(old, new, result="Edited."):
    return tool_step("edit", {"path": "/app/src/conf.py", "old_string": old, "new_string": new}, result)


READ = tool_step("read", {"path": "src/conf.py"}, SOURCE)
PATCHES = [
    custom("apply_patch", PATCH, "Success."),
    tool_step("apply_patch", {"input": PATCH}, "Success."),
    tool_step("apply_patch", {"patchText": PATCH}, "Success."),
    tool_step("exec_command", {"cmd": f"cd /app && {HERE}"}, "Success."),
    tool_step("shell", {"command": ["bash", "-lc", HERE]}, "Success."),
    tool_step("shell", {"command": ["apply_patch", PATCH]}, "Success."),
]


@pytest.mark.parametrize(
    "report",
    [
        NOTIFICATION,
        NOTIFICATION.replace("The limit", "</subagent_notification> The limit"),
        f'<teammate-message teammate_id="a">\n{FINDING}\n</teammate-message>',
        f"<task-notification>\n<result>{FINDING}</result>\n</task-notification>",
    ],
)
def test_a_subagents_report_is_a_conclusion_and_not_the_users_word(report):
    digest = digest_of(assistant("Waiting."), user(report))
    assert "the user said" not in digest
    assert FINDING in story(digest).partition("[#2 report from another agent]")[2]


def test_what_a_human_typed_beside_a_report_or_about_its_tag_is_kept():
    typed = "Never strip <subagent_notification> or </subagent_notification> from logs."
    digest = digest_of(assistant("Waiting."), user(f"{NOTIFICATION}\n{typed}"))
    [said] = re.findall(r"the user said\]\s*([^\[]*)", digest)
    assert typed in said and FINDING not in said


@pytest.mark.parametrize(
    ("author", "recipient", "asks"), [("/root/a", "/root", False), ("/root", "/root/a", True)]
)
def test_of_messages_between_agents_only_a_parents_is_a_request(author, recipient, asks):
    content = [{"type": "input_text", "text": FINDING}]
    entry = {"type": "agent_message", "author": author, "recipient": recipient, "content": content}
    items = [*as_items([user("Go."), assistant("Waiting.")]), read_entry(entry, "input")]
    assert is_request(items, 2) == bool(typed_text(items, 2)) == asks


@pytest.mark.parametrize("step", PATCHES)
def test_each_file_of_a_patch_is_touched(step):
    files = deeds(digest_of(*step))
    assert "src/conf.py" in files and "src/extra.py" in files


def test_a_patch_is_quoted_under_the_file_that_each_part_is_for():
    assert "### src/extra.py\n[#1 as you wrote it]\n+def extra_helper" in digest_of(*PATCHES[0])


@pytest.mark.parametrize(
    "change",
    [
        *PATCHES,
        edit("LIMIT = 6", "LIMIT = 60"),
        edit("= 6", "= 60"),
        edit("import os\nLIMIT = 6", "import os\nLIMIT = 60"),
        tool_step(
            "edit", {"path": "src/conf.py", "edits": [{"oldText": "LIMIT = 6", "newText": "LIMIT = 60"}]}, ""
        ),
        tool_step("write", {"path": "src/conf.py", "content": SOURCE.replace("6", "60")}, ""),
        bash("sed -i 's/^LIMIT = 6$/LIMIT = 60/' src/conf.py && pytest tests/test_conf.py"),
        bash("ls; sed -E -i.bak -e 's/LIMIT = 6/LIMIT = 60/' src/conf.py other.py"),
        bash(f"cat > src/conf.py <<'EOF'\n{SOURCE.replace('6', '60')}\nEOF"),
    ],
)
def test_a_replaced_line_is_not_quoted(change):
    digest = digest_of(*READ, *change)
    read = digest.partition("[#2 as read then; #3 changed the file later]\n")[2].partition("\n[#")[0]
    assert "OTHER_LIMIT = 7" in read and "changed by #3" in read
    assert "LIMIT = 6\n" not in read


def test_a_replaced_line_is_shown_as_it_is_now_unless_it_changed_again():
    once = [*READ, *edit("LIMIT = 6", "LIMIT = 60")]
    assert "import os\nLIMIT = 60  [as changed by #3]\nOTHER" in digest_of(*once)
    assert "LIMIT = 60 " not in digest_of(*once, *edit("LIMIT = 60", "LIMIT = 9"))


def test_a_replaced_line_goes_from_a_search_and_from_what_the_agent_wrote():
    written = tool_step("write", {"path": "src/conf.py", "content": SOURCE}, "")
    found = bash("grep -rn I src", "src/conf.py:2:LIMIT = 6\nsrc/other.py:4:from conf import LIMIT as MOST")
    for step in (written, found):
        excerpts = section(digest_of(*step, *edit("LIMIT = 6", "LIMIT = 60")), "Excerpts")
        assert "[… changed by #3 …]" in excerpts and "LIMIT = 6\n" not in excerpts


def test_a_change_that_does_not_say_what_it_did_leaves_a_warning():
    assert "#3 changed the file later]" in digest_of(*READ, *bash("./generate --all > src/conf.py"))


def test_an_edit_that_failed_changed_nothing():
    digest = digest_of(*READ, *edit("LIMIT = 6", "LIMIT = compute_the_limit(60)", "Error: not unique"))
    assert f"[#2 as read]\n{SOURCE}\n" in digest and "[#3 you sent this edit, but it failed]" in digest
    assert "#3 edit path: /app/src/conf.py → Error: not unique" in deeds(digest)


@pytest.mark.parametrize(
    ("command", "result", "ending"),
    [
        ("pytest -q", "..\n===== 2 passed in 0.1s =====\n", "2 passed in 0.1s"),
        ("pytest -q | tail", "Exit code: 0\n1 failed, 2 passed in 1s", "1 failed, 2 passed in 1s"),
        ("pytest", '{"output":"..\\n2 passed in 1s\\n","metadata":{"exit_code":0}}', "2 passed in 1s"),
        ("python -m unittest", "Ran 3 tests in 0.1s\n\nOK\n", "OK"),
        ("python -m unittest", "Ran 3 tests\n\nFAILED (failures=1)", "FAILED (failures=1)"),
        ("cargo test", "test result: ok. 4 passed; 0 failed", "test result: ok. 4 passed; 0 failed"),
        ("go test ./...", "FAIL\tapp/a\t0.1s\nok  \tapp/b\t0.2s", "FAIL\tapp/a\t0.1s"),
        ("npm test", "Tests:  1 failed, 2 total\nTime: 1 s", "Tests:  1 failed, 2 total"),
        ("make", "Process exited with code 0\nOutput:\n", "Process exited with code 0"),
        ("./deploy", '{"output": "", "exit_code": 2}', '"exit_code": 2'),
        ("./deploy", "Exit code 3\nno luck", "Exit code 3; no luck"),
        ("./run_tests", "a\nalles gut\n", "alles gut"),
        ("sed -i s/a/b/ a.py && pytest", "2 passed in 1s", "2 passed in 1s"),
    ],
)
def test_a_command_is_listed_with_how_it_last_ended(command, result, ending):
    done = deeds(digest_of(*bash(command, "9 failed in 9s"), *bash(command, result)))
    assert f"#3 bash command: {command} → {ending}\n" in done and "9 failed" not in done


def test_output_that_tells_of_no_check_is_no_outcome():
    done = deeds(digest_of(*bash("cd tests && git add test_a.py", "warning: CRLF")))
    assert "→" not in done


def test_a_failed_test_outranks_failed_reads():
    reads = [m for n in range(7) for m in bash(f"cat a{n}.py", f"cat: a{n}.py: No such file or directory")]
    errors = deeds(digest_of(*bash("pytest", "F.\n1 failed, 1 passed in 1s"), *reads))
    assert "pytest → 1 failed, 1 passed" in errors
