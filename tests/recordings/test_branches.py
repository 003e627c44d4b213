"""What a user took back is not replayed, and all that the model saw is."""

import json

import pytest

from hstar.recordings.load import Loader


def node(uuid, parent, role="user", content=None, reply=None, **fields):
    message = {"role": role, "content": content or uuid, "id": reply}
    return {"uuid": uuid, "parentUuid": parent, "type": role, "message": message} | fields


def answer(uuid, parent, **fields):
    return node(uuid, parent, "assistant", reply=uuid, **fields)


def call(uuid, parent, reply):
    return node(
        uuid, parent, "assistant", [{"type": "tool_use", "id": uuid, "name": "ls", "input": {}}], reply
    )


def result(uuid, parent):
    return node(uuid, parent, content=[{"type": "tool_result", "tool_use_id": parent, "content": uuid}])


def aside(uuid, parent, kind="system", **fields):
    return {"uuid": uuid, "parentUuid": parent, "type": kind} | fields


def replayed(records):
    (recording,) = Loader().parse("transcript", json.dumps(records).encode())
    return " ".join(word for message in recording.messages for word in message["content"].split())


START = [node("ask", None), answer("done", "ask")]
LEFT = [node("left", "done"), call("c", "left", "r"), result("output", "c"), answer("gone", "output")]
SUMMARY = node("summary", "boundary", isCompactSummary=True)
TREES = {
    "a rewind": [*START, *LEFT, node("next", "done")],
    "a note on a rewound branch": [
        *START,
        *LEFT,
        aside("note", "output", "attachment", rendered=[{"content": "note"}]),
        node("next", "done"),
    ],
    "a rewind to the first prompt": [node("a", None), answer("b", "a"), *START, node("next", "done")],
    "a reply that was tried again": [START[0], answer("gone", "ask"), START[1], node("next", "done")],
    "late progress of a rewound call": [*START, *LEFT, node("next", "done"), aside("p", "c", "progress")],
    "a subagent at the end": [*START, *LEFT, node("next", "done"), node("task", None, isSidechain=True)],
    "a compaction after a rewind": [
        *START,
        *LEFT,
        aside("boundary", None, logicalParentUuid="done"),
        SUMMARY,
        node("next", "summary"),
    ],
    "a compaction with a lost parent": [
        *START,
        aside("boundary", None, logicalParentUuid="lost"),
        SUMMARY,
        node("next", "summary"),
    ],
    "a record repeated after a compaction": [
        *START,
        aside("boundary", None),
        SUMMARY,
        answer("done", "summary"),
        node("next", "done"),
    ],
    "a rewind past a compaction": [*START, *LEFT, aside("boundary", None), SUMMARY, node("next", "done")],
    "a missing parent": [*START, node("next", "lost")],
    "a parent of the wrong type": [*START, answer("next", ["done"])],
    "a parent that is written late": [*START, aside("x", "next"), node("next", "done"), aside("y", "x")],
    "its own parent": [*START, node("next", "next")],
    "a cycle": [START[0], answer("done", "next"), node("next", "done")],
    "no id": [*START, node(None, None, content="next")],
    "a second session": [*START, node("next", None, sessionId="other")],
}


@pytest.mark.parametrize("tree", TREES)
def test_claude_codes_last_branch_is_replayed(tree):
    assert replayed(TREES[tree]) == "ask done next"


@pytest.mark.parametrize("last", ["one", "skill", "two"])
def test_parallel_calls_keep_every_result_whichever_the_next_reply_follows(last):
    calls = [call("c1", "next", "both"), call("c2", "c1", "both")]
    results = [result("one", "c1"), node("skill", "one", isMeta=True), result("two", "c2")]
    records = [*START, *LEFT, node("next", "done"), *calls, *results, answer("end", last)]
    assert replayed(records) == "ask done next one two skill end"


def test_a_subagents_own_file_is_a_tree_too():
    assert replayed([each | {"isSidechain": True} for each in TREES["a rewind"]]) == "ask done next"


@pytest.mark.parametrize(
    ("turns", "kept"),
    [(1, "a A "), (2, ""), (9, ""), (0, "a A b B <turn_aborted> "), ("1", "a A b B <turn_aborted> ")],
)
def test_codexs_rolled_back_turns_are_left_out(turns, kept):
    def said(role, words):
        return {"type": "response_item", "payload": {"role": role, "content": words}}

    records = [
        said("user", "<environment_context>"),
        *(said("user", "a"), said("assistant", "A"), said("user", "b"), said("assistant", "B")),
        said("user", "<turn_aborted>"),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": turns}},
        said("user", "next"),
    ]
    assert replayed(records) == f"<environment_context> {kept}next"
