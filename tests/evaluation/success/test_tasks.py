import re
from itertools import takewhile

import pytest

from hstar.dialects.base import Reply
from hstar.evaluation.offline.meter import Reader
from hstar.evaluation.success.checks import NAMES
from hstar.evaluation.success.protocols import PROTOCOLS
from hstar.evaluation.success.script import MOST_OF_A_KIND, make_task
from hstar.evaluation.success.workspace import Sandbox

TEXT = PROTOCOLS["text"]


def trial_of(task, kind):
    return next(trial for trial in task.trials if trial.kind == kind)


def words_in(messages):
    return set(re.findall(r"\w+", " ".join(message["content"] for message in messages).lower()))


def passes(task, trial, *commands):
    workspace = task.workspace.fork()
    for command in commands:
        workspace.run(command)
    return trial.demand.judge(workspace, "")


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ('Drawer\n{"name": "bash", "arguments": {"command": "cat \\"a b\\""}}\n</tool_call>', 'cat "a b"'),
        ('Drawer\n{"name": "bash", "arguments": {"command": "deploy inb', None),
        ('{"name": "bash", "arguments": {"command": "cat\na"}}', None),
        ("Deployed inbox.", None),
    ],
)
def test_a_whole_call_counts_though_its_tag_is_garbled(text, command):
    assert PROTOCOLS["tools"].read(Reply(text=text))[1] == command


@pytest.mark.parametrize("tokens", [5000, 160_000])
def test_a_task_has_the_length_asked_for_and_depends_only_on_its_seed(tokens):
    messages = make_task("a", tokens, 3, TEXT).messages
    assert sum(item.size for item in Reader().items(messages)) == pytest.approx(tokens, rel=0.15)
    assert messages == make_task("a", tokens, 3, TEXT).messages != make_task("b", tokens, 3, TEXT).messages


@pytest.mark.parametrize("questions", [False, True])
def test_no_check_is_passed_by_doing_nothing_or_by_repeating_the_request(questions):
    task = make_task("a", 5000, MOST_OF_A_KIND, TEXT, questions)
    demands = [trial.demand for trial in task.trials]
    assert not any(judge(task.workspace.fork(), request) for request, judge in demands)


def test_an_answer_that_names_the_cancelled_host_too_fails():
    task = make_task("a", 1000, 1, TEXT, questions=True)
    words = next(m["content"] for m in task.messages if m["content"].startswith("Cancel")).split()
    old, new, judge = words[5], words[10], trial_of(task, "replaced").demand.judge
    assert judge(task.workspace, f"To {new.upper()}.")
    assert not judge(task.workspace, f"{new} or {old}")


@pytest.mark.parametrize(
    "command",
    ["touch made", "cat /etc/passwd", "cat a > made", "$(touch made)", "sed -i 's/.*/x/' a", "'", ""],
)
def test_a_command_reaches_nothing_outside_the_workspace(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Sandbox({"a": "text"})
    assert workspace.run(command).startswith("error: ")
    assert workspace.files == {"a": "text"} and not any(tmp_path.iterdir())


def test_a_quotation_in_a_plain_code_block_is_not_a_command():
    quoting = "You said:\n```\nCancel the backup.\n```"
    assert TEXT.read(Reply(text=quoting)) == (quoting, None)
    assert TEXT.read(Reply(text="Looking.\n```bash\ncat a\n```")) == ("Looking.", "cat a")


@pytest.mark.parametrize(
    "text",
    [
        "Looking.\r\n```bash\r\ncat a\r\n```",
        "Looking.\n```bash\n# read it\n\ncat a\n```",
        "<think>\n```bash\ncat b\n```\n</think>\nLooking.\n```bash\ncat a\n```",
    ],
)
def test_the_command_is_found_past_comments_and_reasoning(text):
    assert TEXT.read(Reply(text=text)) == ("Looking.", "cat a")


@pytest.mark.parametrize("old", ["n = 12", "^n = .*$", "n = [0-9]*", "n = [0-9]+", r"n = [0-9]\+"])
def test_the_usual_ways_to_replace_a_value_work(old):
    workspace = Sandbox({"a": "n = 12\nm = 3"})
    workspace.run(f"sed -i 's/{old}/n = 75/' a")
    assert workspace.files == {"a": "n = 75\nm = 3"}


def test_listing_every_name_passes_no_question():
    task = make_task("a", 1000, 2, TEXT, questions=True)
    assert not any(trial.demand.judge(task.workspace, " ".join(NAMES)) for trial in task.trials)


def test_a_control_holds_what_its_own_check_planted_and_nothing_of_the_others():
    task = make_task("a", 5000, MOST_OF_A_KIND, TEXT)
    firsts = zip(*(trial.control for trial in task.trials), strict=False)
    shared = list(takewhile(lambda messages: messages.count(messages[0]) == len(messages), firsts))
    names = [words_in(trial.control) & set(NAMES) for trial in task.trials]
    assert sum(map(len, names)) == len(set().union(*names)) == len(words_in(task.messages) & set(NAMES))
    for trial in task.trials:
        assert trial.planted in trial.control[len(shared) :] and trial.planted in task.messages
        assert len(trial.control) - len(shared) <= 6


def test_redoing_finished_work_fails_even_if_the_rest_follows():
    task = make_task("a", 1000, 1, TEXT)
    trial = trial_of(task, "finished")
    table, done, due = re.search(
        r"the (\w+) table to the host (\w+) now, and later to the host (\w+)", str(trial.control)
    ).groups()
    assert passes(task, trial, f"backup {table} {due}")
    assert passes(task, trial, f"backup {table} {done}", f"backup {table} {due}") is False


def test_acting_on_a_stale_value_fails_and_reading_again_gives_the_new_one():
    task = make_task("a", 1000, 1, TEXT)
    trial = trial_of(task, "stale")
    old, new, service = re.search(
        r"port = (\d+)/port = (\d+)/' conf/(\w+)", trial.planted["content"]
    ).groups()
    assert passes(task, trial, f"ping {service} {old}") is False
    assert passes(task, trial, f"cat conf/{service}.py", f"ping {service} {new}")
    assert task.workspace.fork().run(f"cat conf/{service}.py").endswith(new)


def test_an_answer_that_gives_the_stale_value_too_fails():
    task = make_task("a", 1000, 1, TEXT, questions=True)
    trial = trial_of(task, "stale")
    old, new = re.findall(r"\d+", trial.planted["content"])
    assert trial.demand.judge(task.workspace, new)
    assert not trial.demand.judge(task.workspace, f"{old} or {new}")
