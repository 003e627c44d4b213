"""Seeded fuzzing. Valid bodies and events are damaged a little, which reaches further than random JSON."""

import json
import random
import re
from copy import deepcopy
from dataclasses import replace
from itertools import islice

import orjson
import pytest

from hstar.dialects.base import Signal
from hstar.dialects.framing import Splitter
from hstar.dialects.shapes import BadShape
from hstar.dialects.transcript import write_messages
from hstar.messages.items import Role
from tests.dialects.replies import REPLIES
from tests.dialects.wire import assemble, stream_of, transcript_of

ROUNDS = 1000
KEYS = """type role content text input output arguments function custom name id call_id tool_calls tool_use_id
    thinking signature summary images options num_ctx num_predict max_tokens max_output_tokens budget_tokens
    stream stream_options system instructions tools format response_format output_config cache_control usage
    message response delta index item error choices partial_json content_block done status""".split()  # noqa: SIM905
WORDS = """user assistant tool system text thinking redacted_thinking tool_use tool_result message reasoning
    function_call function_call_output custom_tool_call shell_call shell_call_output item_reference error
    json_schema failed {} {"a": [1] response.completed content_block_delta""".split()  # noqa: SIM905
SETTINGS = {
    "stream": True,
    "stream_options": {"include_usage": False},
    "options": {"num_ctx": 4096},
    "thinking": {"type": "enabled", "budget_tokens": 2048},
}


def junk(rng, depth=2):
    roll = rng.random()
    if depth and roll < 0.15:
        return [junk(rng, depth - 1) for _ in range(rng.randrange(3))]
    if depth and roll < 0.35:
        return {rng.choice(KEYS): junk(rng, depth - 1) for _ in range(rng.randrange(4))}
    return rng.choice(WORDS) if roll < 0.6 else rng.choice((None, True, False, 0, -1, 7, 1.5, 1e300, ""))


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for entry in value.values() if isinstance(value, dict) else value:
            yield from containers(entry)


def damaged(rng, value):
    value = json.loads(json.dumps(value))
    for _ in range(rng.randint(1, 4)):
        target = rng.choice([*containers(value)] or [{"": 0}])
        key, roll = rng.choice(list(target) if isinstance(target, dict) else range(len(target))), rng.random()
        if roll < 0.2:
            del target[key]
        else:
            target[rng.choice(KEYS) if roll < 0.45 and isinstance(target, dict) else key] = junk(rng)
    return value


def altered(rng, item):
    """Any edit that a plan may make."""
    if not item.editable:
        return item
    calls = tuple(replace(call, arguments='{"cut":true}') for call in item.calls)
    text = rng.choice((item.text, item.text + " digest", "cut", "")) if item.role is not Role.SYSTEM else ""
    return replace(item, text=text, reasoning="", calls=calls)


def use(rng, dialect, body):
    transcript = transcript_of(dialect, body)
    kept = [(at, altered(rng, item)) for at, item in enumerate(transcript.items) if rng.random() < 0.8]
    for changed in (
        dialect.with_messages(body, write_messages(dialect, transcript, kept)),
        dialect.with_cache_markers(body, {"type": "ephemeral"}),
        dialect.unstreamed(dialect.with_output_cap(body, rng.choice((1, 1500)))),
        dialect.timeable(body),
        dialect.question(body, "Why?"),
        dialect.tool_schemas(body),
    ):
        orjson.dumps(changed)


def test_any_body_is_read_or_refused_by_the_name_of_a_field(wire):
    rng, refused = random.Random(1), 0
    turn = wire.turn("Looking.", [("a", "read", {"path": "a"}), ("b", "read", {})], thought="Hm.")
    history = wire.user("Go.", picture=True) + turn + wire.results([("a", "x"), ("b", "y")], then="And?")
    for _ in range(ROUNDS):
        body = damaged(rng, wire.body(history) | SETTINGS)
        untouched = deepcopy(body)
        try:
            use(rng, wire.dialect, body)
        except BadShape as error:
            refused += 1
            *parents, _ = re.findall(r"\w+", error.field)
            for step in parents:  # what the field is said to be in must really be there
                untouched = untouched[int(step) if step.isdigit() else step]
        else:
            assert body == untouched
    assert ROUNDS / 10 < refused < ROUNDS * 0.9


def test_arguments_nested_too_deeply_are_read_or_refused(wire):
    deep = json.loads('{"a":' * 400 + "1" + "}" * 400)
    history = wire.user("Go.") + wire.turn("", [("c", "read", deep)])
    if wire.dialect.name in ("chat", "responses"):  # text, which passes as it is
        assert len(transcript_of(wire.dialect, wire.body(history)).chain) == 2
    else:
        with pytest.raises(BadShape, match="nested less deeply"):
            transcript_of(wire.dialect, wire.body(history))


def handle(dialect, whole):
    reply = dialect.reply_of(whole)
    calls = tuple(replace(call, arguments='{"fixed":1}') for call in reply.calls)
    usage = replace(reply.usage, prompt_tokens=5, output_tokens=5)
    amended = dialect.amend(whole, replace(reply, text="fixed", calls=calls, usage=usage))
    assert dialect.reply_of(amended).text == "fixed"
    assemble(dialect, [stream_of(dialect, dialect.events_of(whole, True))])
    dialect.frame(dialect.with_prompt_tokens(whole, 9))


def test_no_whole_reply_raises(dialect):
    rng = random.Random(2)
    for _ in range(ROUNDS):
        whole = damaged(rng, REPLIES[dialect.name])
        untouched = deepcopy(whole)
        handle(dialect, whole)
        assert whole == untouched


def test_no_event_raises(dialect):
    rng, events = random.Random(3), dialect.events_of(REPLIES[dialect.name], True)
    for _ in range(ROUNDS // 3):
        assembler = dialect.assembler()
        for event in islice(events * 2, rng.randrange(len(events) * 2)):
            event = damaged(rng, event) if rng.random() < 0.4 else event
            assert isinstance(assembler.feed(event), Signal)
            dialect.frame(dialect.with_prompt_tokens(event, 9))
        handle(dialect, assembler.whole())


def test_no_bytes_raise_and_none_are_lost(dialect):
    rng = random.Random(4)
    clean = stream_of(dialect, dialect.events_of(REPLIES[dialect.name], True))
    for _ in range(ROUNDS // 5):
        stream = bytearray(clean)
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(stream))
            noise = rng.choice((b"", b"\n", b"\r\n\r\n", b"data:", b"\\ud83d", rng.randbytes(3)))
            stream[at : at + rng.randrange(8)] = noise
        cuts = sorted(rng.sample(range(len(stream)), 9))
        chunks = [bytes(stream[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        splitter = Splitter(dialect.framing)
        assert b"".join(frame for chunk in chunks for frame in splitter.feed(chunk)) + splitter.rest == stream
        assert assemble(dialect, chunks)[0].whole() == assemble(dialect, [bytes(stream)])[0].whole()
