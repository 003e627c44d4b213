import json
from itertools import pairwise

import pytest

from hstar.dialects.chat.family import read_message
from hstar.simulator.workload import synthetic


def test_the_seed_decides_the_conversation():
    assert synthetic(5000, seed=1) == synthetic(5000, seed=1) != synthetic(5000, seed=2)


@pytest.mark.parametrize(("tokens", "turn_tokens"), [(100_000, 800), (60_000, 400)])
def test_it_has_about_the_size_asked_for(tokens, turn_tokens):
    conversation = synthetic(tokens, turn_tokens=turn_tokens)
    size = sum(read_message(message, "").size for message in conversation.messages)
    assert size == pytest.approx(tokens, rel=0.1)
    assert size / conversation.turns == pytest.approx(turn_tokens, rel=0.3)


def test_calls_are_answered_and_edits_quote_what_came_before():
    messages, seen, edits = synthetic(60_000).messages, "", 0
    for message, following in pairwise(messages):
        for call in message.get("tool_calls", ()):
            assert following["tool_call_id"] == call["id"]
            arguments = json.loads(call["function"]["arguments"])
            if call["function"]["name"] == "edit_file":
                assert arguments["old_text"] in seen
                seen, edits = seen + arguments["new_text"], edits + 1
        seen += message["content"]
    assert edits > 5
    assert "Traceback" in seen
