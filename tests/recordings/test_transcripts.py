"""One conversation, as each dialect sends it and as each client keeps it."""

import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from hstar.cli import main
from hstar.evaluation.offline.meter import Reader
from hstar.recordings.load import Loader
from tests.support.commands import hstar

ASK, THOUGHT, SAID, FILE, END, PATH = (
    "Fix a.py.",
    "Look first.",
    "Reading.",
    "x = 1",
    "Fixed.",
    {"path": "a.py"},
)
EXPECTED = [
    ("user", ASK, "", []),
    ("assistant", SAID, THOUGHT, [("read", (("path", "a.py"),))]),
    ("tool", FILE, "", []),
    ("assistant", END, "", []),
]


def text(words, kind="text"):
    return {"type": kind, "text": words}


def said(role, content, **fields):
    return {"role": role, "content": content} | fields


ANTHROPIC = [
    said("user", ASK),
    said("assistant", [{"type": "thinking", "thinking": THOUGHT, "signature": "s"}, text(SAID)]),
    said("assistant", [{"type": "tool_use", "id": "c1", "name": "read", "input": PATH}]),
    said("assistant", [{"type": "tool_use", "id": "interrupted", "name": "read", "input": {}}]),
    said("user", [{"type": "tool_result", "tool_use_id": "c1", "content": [text(FILE)]}]),
    said("assistant", [text(END)]),
]
RESPONSES = [
    said("user", [text(ASK, "input_text")], type="message"),
    {"type": "reasoning", "summary": [text(THOUGHT, "summary_text")]},
    said("assistant", [text(SAID, "output_text")], type="message"),
    {"type": "function_call", "call_id": "c1", "name": "read", "arguments": json.dumps(PATH)},
    {"type": "function_call_output", "call_id": "c1", "output": FILE},
    said("assistant", END),
]
OLLAMA = [
    said("user", ASK),
    said("assistant", SAID, thinking=THOUGHT, tool_calls=[{"function": {"name": "read", "arguments": PATH}}]),
    said("tool", FILE),
    said("assistant", END),
]


def claude(number, message, **fields):
    return {"parentUuid": None, "uuid": f"u{number}", "type": message["role"], "message": message} | fields


def pi(name, parent, message):
    return {"type": "message", "id": name, "parentId": parent, "message": message}


PI_CALL = {"type": "toolCall", "id": "c1", "name": "read", "arguments": PATH}
OPENCODE_CALL = {"type": "tool", "tool": "read", "callID": "c1", "state": {"input": PATH, "output": FILE}}
OPENCODE = [
    {"info": {"role": "user"}, "parts": [text(ASK)]},
    {"info": {"role": "assistant"}, "parts": [text(THOUGHT, "reasoning"), text(SAID), OPENCODE_CALL]},
    {"info": {"role": "user"}, "parts": [{"type": "compaction"}]},
    {"info": {"role": "assistant", "summary": True}, "parts": [text("A summary.")]},
    {"info": {"role": "assistant"}, "parts": [{"type": "step-start"}, text(END)]},
]
FILES = {
    "anthropic": [{"messages": ANTHROPIC}],
    "responses": [{"input": RESPONSES}],
    "bare responses": [RESPONSES],
    "ollama": [{"messages": OLLAMA}],
    "claude": [
        {"type": "file-history-snapshot"},
        claude(0, ANTHROPIC[0]),
        *(claude(number, message) for number, message in enumerate(ANTHROPIC)),
        claude(7, said("user", "A subagent's task."), isSidechain=True),
        claude(8, said("user", "A summary."), isCompactSummary=True),
    ],
    "codex": [
        {"type": "session_meta", "payload": {"id": "s"}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": ASK}},
        *({"type": "response_item", "payload": entry} for entry in RESPONSES),
        {"type": "compacted", "payload": {"message": "A summary."}},
    ],
    "pi": [
        {"type": "session", "id": "s"},
        pi("a", None, said("user", [text(ASK)])),
        pi("b", "a", said("assistant", [text("A branch that was left.")])),
        pi("c", "a", said("assistant", [text("Cut")], stopReason="aborted")),
        pi("d", "c", said("assistant", [{"type": "thinking", "thinking": THOUGHT}, text(SAID), PI_CALL])),
        pi("e", "d", said("toolResult", [text(FILE)], toolCallId="c1")),
        pi("f", "e", said("assistant", [text(END)])),
    ],
    "opencode": [{"info": {"id": "s"}, "messages": OPENCODE}],
}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def essentials(recording):
    return [
        (item.role, item.text, item.reasoning, [(call.name, call.fields) for call in item.calls])
        for item in Reader().items(recording.messages)
    ]


def write_database(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE message (id, session_id, time_created, data)")
        database.execute("CREATE TABLE part (id, message_id, data)")
        for name in ("first", "second"):
            for at, message in reversed(list(enumerate(OPENCODE))):
                row = (f"{name}{at}", name, at, json.dumps(message["info"]))
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
                parts = [(number, row[0], json.dumps(part)) for number, part in enumerate(message["parts"])]
                database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
        database.execute("INSERT INTO part VALUES (9, 'first0', '{broken')")


@pytest.mark.parametrize("form", FILES)
def test_each_form_gives_the_same_conversation_and_a_broken_line_is_counted(form):
    loader = Loader()
    (recording,) = loader.parse(form, as_lines(FILES[form]) + b'{"type": "caf\xc3')
    assert (essentials(recording), loader.broken_lines) == (EXPECTED, 1)


@pytest.mark.parametrize("form", ["claude", "codex", "pi"])
def test_a_transcript_may_be_saved_as_one_list(form):
    (recording,) = Loader().parse(form, json.dumps(FILES[form], indent=2).encode())
    assert essentials(recording) == EXPECTED


@pytest.mark.parametrize("form", ["claude", "codex", "pi"])
def test_a_record_of_the_wrong_shape_is_counted_too(form):
    wrong = said("user", 7)
    record = {
        "claude": claude(9, wrong),
        "codex": {"type": "response_item", "payload": wrong},
        "pi": pi("g", "f", wrong),
    }
    loader = Loader()
    (recording,) = loader.parse(form, as_lines([*FILES[form], record[form]]))
    assert (essentials(recording), loader.broken_lines) == (EXPECTED, 1)


def test_a_call_that_is_nested_too_deeply_is_counted():
    call = {"type": "toolCall", "id": "z", "name": "read", "arguments": json.loads("[" * 300 + "]" * 300)}
    loader = Loader()
    (recording,) = loader.parse("pi", as_lines([*FILES["pi"], pi("g", "f", said("assistant", [call]))]))
    assert (essentials(recording), loader.broken_lines) == (EXPECTED, 1)


@pytest.mark.parametrize(
    "body",
    [
        {
            "system": [text("Be brief.")],
            "messages": ANTHROPIC,
            "tools": [{"name": "read", "input_schema": {"a": 1}}],
        },
        {
            "instructions": "Be brief.",
            "input": RESPONSES,
            "tools": [{"name": "read", "parameters": {"a": 1}}],
        },
    ],
)
def test_a_system_prompt_and_tools_carry_over(body):
    (recording,) = Loader().parse("request", as_lines([body]))
    assert recording.messages[0] == said("system", "Be brief.")
    assert [tool["function"] for tool in recording.tools] == [
        {"name": "read", "description": "", "parameters": {"a": 1}}
    ]


def test_opencodes_database_is_read_and_left_as_it_was(tmp_path):
    write_database(path := tmp_path / "what? 100%.db")
    before, loader = path.read_bytes(), Loader()
    assert list(map(essentials, loader.load(path))) == [EXPECTED, EXPECTED]
    assert (loader.broken_lines, path.read_bytes()) == (1, before)


def test_explain_sums_up_a_folder_and_says_what_it_skipped(tmp_path):
    (folder := tmp_path / "past/deep").mkdir(parents=True)
    for form in ("claude", "codex", "pi"):
        (folder / f"{form}.jsonl").write_bytes(as_lines(FILES[form]))
    write_database(folder / "opencode.db")
    (folder / "auth.json").write_text('{"key": "secret"}')
    result = hstar("explain", folder.parent, "--state-dir", tmp_path / "state")
    assert next(line for line in result.stdout.splitlines() if "All" in line).split()[:2] == ["All", "10"]
    assert result.stderr == "Skipped broken lines: 1. Skipped files with no conversation: 1.\n"
    assert "secret" not in result.output


def test_explain_escapes_what_the_terminal_cannot_show(tmp_path):
    (path := tmp_path / "日記.jsonl").write_bytes(as_lines(FILES["pi"]))
    result = CliRunner(charset="latin-1").invoke(main, ["explain", str(path), "--state-dir", str(tmp_path)])
    assert result.exit_code == 0
    assert r"\u65e5\u8a18.jsonl" in "".join(result.stdout.split())
