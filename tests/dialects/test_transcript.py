import random
from itertools import islice

import pytest

from hstar.dialects.transcript import write_messages
from hstar.sanitize.first_sight import FirstSight
from tests.dialects.wire import WIRES, steps, transcript_of

CAPS = FirstSight(tool_result_chars=200, tool_result_chars_by_tool={"write": 30}, drop_blank_lines=True)


@pytest.mark.parametrize("rules", [FirstSight(), CAPS], ids=["plain", "capped"])
@pytest.mark.parametrize("seed", range(4))
def test_reading_on_from_a_known_transcript_equals_reading_afresh(wire, seed, rules):
    rng = random.Random(seed)
    history, known = wire.user("Fix the parser."), None
    for step in islice(steps(wire, rng), 20):
        move = rng.choice(("grow", "grow", "grow", "retry", "rewind", "edit"))
        at = rng.randrange(1, len(history) + 1)
        if move == "grow":
            history = history + step
        elif move == "rewind":
            history = history[:at]
        elif move == "edit":
            history = history[: at - 1] + wire.user("Rather do this.") + history[at:]
        known = transcript_of(wire.dialect, wire.body(history), known, rules)
        assert known == transcript_of(wire.dialect, wire.body(history), None, rules)


def test_a_conversation_is_the_same_in_every_dialect():
    def chain(wire):
        call = wire.turn("", [("c", "read", {"path": "a.py"})], thought="")
        history = wire.user("Look.", picture=True) + call + wire.results([("c", "pass")], then="Thanks.")
        return transcript_of(wire.dialect, wire.body(history + wire.turn("Done."))).chain

    first, *others = map(chain, WIRES.values())
    assert len(first) == 5
    assert others == [first] * 3


def test_system_prompt_and_tools_count_but_do_not_identify(wire):
    body = wire.body(wire.user("Fix the parser."))
    full, bare = (transcript_of(wire.dialect, each) for each in (body, body | {"tools": None}))
    assert full.chain == bare.chain
    assert full.preamble.size > bare.preamble.size > 0


def test_a_cap_for_one_tool_reaches_only_its_results(wire):
    calls = [("a", "read", {}), ("b", "write", {})]
    history = wire.user("Go.") + wire.turn("", calls) + wire.results([("a", "x" * 99), ("b", "y" * 99)])
    transcript = transcript_of(wire.dialect, wire.body(history), rules=CAPS)
    written = write_messages(wire.dialect, transcript, enumerate(transcript.items))
    results = [line.text for line in wire.lines(written) if line.kind == "result"]
    assert results == ["x" * 99, "y" * 30 + "[truncated]"]
