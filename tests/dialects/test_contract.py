"""What the pipeline relies on, in every dialect."""

from dataclasses import replace

import pytest

from hstar.dialects.base import Reply, Signal, Usage
from hstar.dialects.shapes import BadShape, without
from tests.dialects.replies import ARGUMENTS, CACHED_TOKENS, OUTPUT_TOKENS, PROMPT_TOKENS, REPLIES, TEXT
from tests.dialects.wire import JSON_FORMATS, SCHEMA, assemble, stream_of, transcript_of

MARKER = {"type": "ephemeral", "ttl": "1h"}


@pytest.fixture
def body(wire):
    return wire.body(wire.user("Go."))


@pytest.fixture
def whole(dialect):
    return REPLIES[dialect.name]


def test_a_request_is_read(dialect, body):
    request = dialect.read(body | {"stream": True})
    assert (request.model, request.stream, request.opaque, request.json_format) == ("m", True, False, None)
    assert dialect.tool_schemas(body) == {"read": SCHEMA}


def test_a_request_to_warm_the_cache_keeps_the_prompt(dialect, body):
    warm = dialect.read(dialect.unstreamed(dialect.with_output_cap(dialect.timeable(body), 1)))
    request = dialect.read(body)
    assert (warm.output_cap, warm.stream) == (1, False)
    assert (warm.messages, warm.preamble) == (request.messages, request.preamble)


def test_a_question_keeps_model_and_cap_but_not_the_prompt(dialect, body):
    question = dialect.question(dialect.with_output_cap(body, 77), "Why?")
    request = dialect.read(question)
    assert (request.model, request.output_cap, request.stream) == ("m", 77, False)
    assert request.preamble.size == 0
    assert [item.text for item in transcript_of(dialect, question).items] == ["Why?"]


def test_a_question_keeps_the_reply_format_unless_its_keys_are_removed(dialect, body):
    like = body | JSON_FORMATS[dialect.name]
    assert dialect.read(dialect.question(like, "Why?")).json_format.schema == SCHEMA
    assert dialect.read(dialect.question(without(like, *dialect.format_keys), "Why?")).json_format is None


def test_a_cap_may_be_written_as_a_float(dialect, body):
    assert dialect.read(dialect.with_output_cap(body, 64.0)).output_cap == 64
    with pytest.raises(BadShape, match="must be an integer"):
        dialect.read(dialect.with_output_cap(body, 64.5))


def test_a_wrong_shape_names_its_field(wire, dialect):
    body = wire.body([*wire.user("Go."), {"role": "user", "content": [{"type": "text", "text": 3}]}])
    position = len(body[dialect.messages_key]) - 1
    with pytest.raises(BadShape) as raised:
        transcript_of(dialect, body)
    assert str(raised.value) == f"`{dialect.messages_key}[{position}].content[0].text` must be a string."


def test_a_whole_reply_is_read(dialect, whole):
    reply = dialect.reply_of(whole)
    assert (reply.text, reply.cut_off) == (TEXT, False)
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", text) for text in ARGUMENTS]
    counts = (reply.usage.prompt_tokens, reply.usage.cached_tokens, reply.usage.output_tokens)
    assert counts == (PROMPT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS)


def test_nothing_is_made_up_for_an_empty_reply(dialect):
    assert dialect.reply_of({}) == Reply(usage=Usage())


def test_a_reply_survives_being_streamed_and_assembled(dialect, whole):
    assembler, signals = assemble(dialect, [stream_of(dialect, dialect.events_of(whole, True))])
    assert (assembler.whole(), assembler.finished, assembler.error) == (whole, True, None)
    assert Signal.TOKEN in signals


def test_a_stream_that_stops_early_is_not_finished(dialect, whole):
    events = dialect.events_of(whole, False)[:-1]
    assert not assemble(dialect, [stream_of(dialect, events)])[0].finished


def test_an_error_inside_a_stream_is_seen(dialect):
    assembler, signals = assemble(dialect, [dialect.frame(dialect.error_event(500, "x", "No memory.", {}))])
    assert (signals, assembler.error, assembler.finished) == ([Signal.ERROR], "No memory.", False)


def test_amending_changes_only_what_was_repaired(dialect, whole):
    old = dialect.reply_of(whole)
    calls = (old.calls[0], replace(old.calls[1], arguments='{"path":"c.py"}'))
    usage = replace(old.usage, prompt_tokens=300, output_tokens=45)
    for reply in (replace(old, text="{}"), replace(old, calls=calls), replace(old, usage=usage)):
        assert dialect.reply_of(dialect.amend(whole, reply)) == reply
    assert dialect.amend(whole, old) == whole


def test_the_prompt_size_is_restated_wherever_it_is_reported(dialect, whole):
    assert dialect.reply_of(dialect.with_prompt_tokens(whole, 9000)).usage.prompt_tokens == 9000
    events = dialect.events_of(whole, True)
    restated = [dialect.with_prompt_tokens(event, 9000) for event in events]
    assembler, _ = assemble(dialect, [stream_of(dialect, restated)])
    assert dialect.reply_of(assembler.whole()).usage.prompt_tokens == 9000
    assert all(new is old for new, old in zip(restated, events, strict=True) if new == old)


def test_cache_markers_go_on_the_system_prompt_and_the_last_tool(dialect, body):
    body = body | {"tools": body["tools"] * 2}
    marked = dialect.with_cache_markers(body, MARKER)
    if dialect.name in ("responses", "ollama"):  # these have no markers
        assert marked is body
        return
    system = marked["system"] if dialect.name == "messages" else marked["messages"][0]["content"]
    assert system == [{"type": "text", "text": "You are a careful engineer.", "cache_control": MARKER}]
    assert [tool.get("cache_control") for tool in marked["tools"]] == [None, MARKER]
    assert marked["messages"][-1] == body["messages"][-1]


def test_a_clients_own_cache_markers_are_left_alone(wire, dialect, body):
    own = {"cache_control": {"type": "ephemeral"}}
    part = {"type": "text", "text": "Go."} | own
    for marked in (
        body | own,
        body | {"tools": [body["tools"][0] | own]},
        body | {"system": [part]},
        wire.body([{"role": "user", "content": [part]}]),
        wire.body([{"role": "user", "content": [{"type": "tool_result", "content": [part]}]}]),
    ):
        assert dialect.with_cache_markers(marked, MARKER) is marked
