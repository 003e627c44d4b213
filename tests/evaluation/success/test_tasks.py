import pytest

from hstar.dialects.base import Reply
from hstar.evaluation.offline.meter import Reader
from hstar.evaluation.success.checks import NAMES
from hstar.evaluation.success.protocols import PROTOCOLS
from hstar.evaluation.success.script import MOST_OF_A_KIND, make_task
from hstar.evaluation.success.workspace import Sandbox

TEXT = PROTOCOLS["text"]


@pytest.mark.parametrize("tokens", [5000, 160_000])
def test_a_task_has_the_length_asked_for_and_depends_only_on_its_seed(tokens):
    messages = make_task("a", tokens, 3, TEXT).messages
    assert sum(item.size for item in Reader().items(messages)) == pytest.approx(tokens, rel=0.15)
    assert messages == make_task("a", tokens, 3, TEXT).messages != make_task("b", tokens, 3, TEXT).messages


@pytest.mark.parametrize("questions", [False, True])
def test_no_check_is_passed_by_doing_nothing_or_by_repeating_the_request(questions):
    task = make_task("a", 5000, MOST_OF_A_KIND, TEXT, questions)
    assert not any(judge(task.workspace.fork(), request) for _, (request, judge) in task.checks)


def test_an_answer_that_names_the_cancelled_host_too_fails():
    task = make_task("a", 1000, 1, TEXT, questions=True)
    words = next(m["content"] for m in task.messages if m["content"].startswith("Cancel")).split()
    old, new, judge = words[5], words[10], dict(task.checks)["replaced"].judge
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
    assert not any(judge(task.workspace, " ".join(NAMES)) for _, (_, judge) in task.checks)
