import json

import pytest

from hstar.recordings import load as loading
from hstar.recordings.records import RecordingError

MESSAGES = [
    {"role": "user", "content": "Fix the café bug."},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Thanks."},
]
OTHER = [{"role": "user", "content": "Something else."}]
TOOLS = [{"type": "function", "function": {"name": "bash"}}]


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "talk.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(loading.Loader().load(path))

    return load


def lines(*values):
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in values)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"messages": MESSAGES}, indent=2),
        json.dumps(MESSAGES),
        json.dumps([{"messages": MESSAGES}]),
        lines(*MESSAGES),
        lines({"messages": MESSAGES[:1]}, {"messages": MESSAGES}),
        "\ufeff\r\n" + lines(*MESSAGES).replace("\n", "\r\n\r\n") + "\r\n",
    ],
    ids=["request", "bare list", "list of requests", "a message a line", "request log", "BOM and CRLF"],
)
def test_each_form_gives_the_one_conversation(load, text):
    assert [conversation.messages for conversation in load(text)] == [MESSAGES]


def test_a_file_may_hold_several_conversations(load):
    first, second = load(lines({"messages": MESSAGES, "tools": TOOLS}, OTHER))
    assert (first.messages, first.tools, second.messages, second.tools) == (MESSAGES, TOOLS, OTHER, None)
    assert second.name.endswith("talk.json, line 2")


def test_a_conversation_counts_once_though_others_come_between_its_requests(load):
    log = lines(MESSAGES[:1], OTHER, MESSAGES[:2], OTHER, MESSAGES)
    assert [each.messages for each in load(log)] == [OTHER, MESSAGES]


@pytest.mark.parametrize("good", [MESSAGES, [MESSAGES[:1], MESSAGES]], ids=["messages", "requests"])
def test_a_line_that_is_something_else_is_skipped_and_counted(good):
    loader = loading.Loader()
    (recording,) = loader.parse("log", lines(good[0], {"error": "timeout"}, *good[1:]).encode())
    assert (recording.messages, loader.broken_lines) == (MESSAGES, 1)


def test_a_folder_gives_only_conversations_that_have_a_turn(tmp_path):
    (tmp_path / "asked.json").write_text(json.dumps(OTHER))
    (tmp_path / "answered.json").write_text(json.dumps(MESSAGES))
    loader = loading.Loader()
    assert ([each.messages for each in loader.load(tmp_path)], loader.other_files) == ([MESSAGES], 1)


def test_half_an_emoji_is_replaced(load):
    assert load('[{"role": "user", "content": "\\ud83d"}]')[0].messages[0]["content"] == "\ufffd"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no conversation"),
        ("[]", "holds no conversation"),
        ('{"turns": []}', "expected"),
        ('{"messages": []}', "at least one message"),
        (f"[\n{lines(*MESSAGES)}\n]", "line 3: not JSON"),
        ('\n[{"role": "user", "content": NaN}]', "line 2: not JSON"),
        (lines([{"role": "user", "content": 7}], {}), r"line 1: .*messages\[0\].content"),
        ('[{"role": "human", "content": "Hi"}]', r"messages\[0\].role"),
        ('{"input": "Go on.", "previous_response_id": "r1"}', "the whole history"),
        (json.dumps(MESSAGES, ensure_ascii=False).encode("latin-1"), "not UTF-8"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(load, content, cause):
    with pytest.raises(RecordingError, match=f"talk.json.*{cause}"):
        load(content)


def test_a_missing_or_huge_file_is_refused(load, tmp_path, monkeypatch):
    with pytest.raises(RecordingError, match="No such file"):
        list(loading.Loader().load(tmp_path / "absent.json"))
    monkeypatch.setattr(loading, "MAX_FILE_BYTES", 10)
    with pytest.raises(RecordingError, match="larger than"):
        load(json.dumps(MESSAGES))
