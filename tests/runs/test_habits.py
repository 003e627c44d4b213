"""What chats and particular clients do to a history, none of which may split or merge runs."""

from contextlib import ExitStack

import pytest

from tests.support.agent import Agent
from tests.support.backend import says, scripted, tool_call
from tests.support.histories import assistant, user
from tests.support.proxy import proxy, stored_rows

REFUSAL = "I am sorry, but I cannot help with that request. " * 3


def system(text):
    return {"role": "system", "content": text}


@pytest.fixture
def backend():
    with scripted() as server:
        yield server


def run_of(hstar, backend, messages, reply="Hi"):
    backend.script.append(says(reply))
    return hstar.chat(messages).headers["x-hstar-run"]


@pytest.mark.parametrize(
    ("opening", "replies"),
    [
        ("hi", ["Hello! How can I help you today?", "Yes.", "No."]),
        ("Call me Ines.", ["Okay, Ines.", "Got it.", "Yes."]),
        ("Write a web page with a title.", ["Here it is.", "Yes.", "No."]),
    ],
)
def test_a_chat_is_one_run_from_its_first_word(backend, tmp_path, opening, replies):
    messages, runs = [user(opening)], []
    with proxy(backend.url, tmp_path) as hstar:
        for number, reply in enumerate([*replies, "Bye."]):
            runs.append(run_of(hstar, backend, messages, reply))
            messages += [assistant(reply), user(f"Question {number}?")]
    assert runs == [runs[0]] * 4


def test_a_greeting_that_got_the_same_words_is_not_the_start_of_another_chat(backend, tmp_path):
    with proxy(backend.url, tmp_path) as hstar:
        first = run_of(hstar, backend, [user("Call me Ines.")], "Okay.")
        assert run_of(hstar, backend, [user("Be brief."), assistant("Okay."), user("Why?")]) != first


def test_a_regenerated_reply_stays_in_its_run_though_another_waits_at_the_task(backend, tmp_path):
    task = [user("Name a fruit.")]
    second_turn = [*task, assistant("Pear."), user("Another?")]
    with proxy(backend.url, tmp_path) as hstar:
        run_of(hstar, backend, task, "Apple.")
        kept = run_of(hstar, backend, task, "Pear.")
        assert [run_of(hstar, backend, second_turn, reply) for reply in ("Fig.", "Plum.")] == [kept] * 2


def test_a_chat_that_sends_only_its_newest_messages_is_one_run(backend, tmp_path):
    messages, runs = [], []
    with proxy(backend.url, tmp_path) as hstar:
        for number in range(8):
            messages.append(user(f"Question {number}?"))
            runs.append(run_of(hstar, backend, messages[-7:], reply := f"Answer {number}. " * 20))
            messages.append(assistant(reply))
    assert runs == [runs[0]] * 8


def test_a_stock_reply_does_not_hand_a_long_chat_to_a_stranger(backend, tmp_path):
    long = [user("Rome?"), assistant("Rome was big. " * 600), user("And?"), assistant(REFUSAL), user("Oh.")]
    with proxy(backend.url, tmp_path) as hstar:
        run = run_of(hstar, backend, long)
        assert run_of(hstar, backend, [user("Paris?"), assistant(REFUSAL), user("Why?")]) != run


def test_a_call_in_common_does_not_hand_over_a_run_after_a_restart(backend, tmp_path):
    call = {"role": "assistant", "tool_calls": [tool_call('{"command": "pytest"}', "shell", "call_0")]}
    testing = [call, {"role": "tool", "tool_call_id": "call_0", "content": "3 passed"}]
    long, short = Agent(), Agent("Tidy the docs.", lines=1)
    with proxy(backend.url, tmp_path) as hstar:
        short.work(hstar, 2).messages += testing
        short.work(hstar, 1)
    with proxy(backend.url, tmp_path) as hstar:
        long.work(hstar, 8).messages += testing
        long.ask(hstar)
        short.ask(hstar)
    assert short.noted("run") == short.noted("run")[:1] * 4
    assert {row.client_compacted for row in stored_rows(tmp_path)} == {None}


@pytest.mark.parametrize("restarts", [False, True])
def test_aider_is_one_run_and_its_commit_messages_are_side_requests(backend, tmp_path, restarts):
    """Its files move to just before each request, and it makes up a reply to them and to each commit."""
    done = [system("Act as a developer."), user("Change get_factorial() to use math."), assistant("So.")]
    committer = system("You are an engineer that generates concise, one-line Git commit messages.")
    runs = []
    with ExitStack() as serving:
        hstar = serving.enter_context(proxy(backend.url, tmp_path))
        for turn in range(5):
            if restarts and turn > 1:
                serving.close()
                hstar = serving.enter_context(proxy(backend.url, tmp_path))
            files = [user(f"I have *added these files to the chat*\nX = {turn}"), assistant("Ok, those.")]
            asked, edit = f"Add thing {turn}.", f"I will add thing {turn} to the exporter. " * 5
            runs.append(run_of(hstar, backend, [*done, *files, user(f"{asked}\n\nUse blocks.")], edit))
            hstar.chat([committer, user(f"USER: {asked}")])
            done += [user(asked), assistant(edit), user(f"I committed {turn}."), assistant("Ok.")]
    assert runs == [runs[0]] * 5
    assert [row.kin for row in stored_rows(tmp_path)[1::2]] == ["side_request"] * 5


def test_claude_codes_request_for_a_title_is_known_however_long_the_task(backend, tmp_path):
    naming = system("You are naming a coding session so the user can pick it out of a long list.")
    with proxy(backend.url, tmp_path) as hstar:
        hstar.chat([naming, user(f"<session>\n{'Fix it. ' * 100}\n</session>\n\nWrite the title.")])
    assert [row.kin for row in stored_rows(tmp_path)] == ["side_request"]


def test_chats_that_open_with_one_greeting_are_named_for_their_tasks(backend, tmp_path):
    welcome, names = "Hello! How can I help you today?", set()
    with proxy(backend.url, tmp_path) as hstar:
        for number in range(3):
            run_of(hstar, backend, [user("hi")], welcome)
            task = hstar.chat([user("hi"), assistant(welcome), user(f"Question {number}?")])
            names.add(task.headers["x-hstar-conversation"])
    assert len(names) == 3
