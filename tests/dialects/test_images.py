"""Images that overflow the window give way to a mark, the oldest first, in every dialect."""

import json

import pytest

from hstar.compaction.planner import compact
from hstar.dialects.content import read_content, write_content
from hstar.dialects.registry import DIALECTS
from hstar.dialects.transcript import Transcript, read_transcript, write_messages
from hstar.sanitize.first_sight import FirstSight
from tests.support.histories import assistant, user
from tests.support.rewrites import forwarded, sizes

PICTURES = [f"PICTURE{n:02}" for n in range(14)]
OPENING = [user("Compare the designs."), assistant("Send them over, please.")]
BLOCKS = [{"type": "image", "source": {"type": "base64", "data": each}} for each in PICTURES]
INPUTS = [{"type": "input_image", "image_url": each} for each in PICTURES]
TEXT = {"type": "text", "text": "Here they are."}
RESULT = {"type": "tool_result", "tool_use_id": "1"}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "shoot", "input": {}}]}


@pytest.mark.parametrize(
    ("name", "newest"),
    [
        ("chat", [user([TEXT, *({"type": "image_url", "image_url": {"url": each}} for each in PICTURES)])]),
        ("ollama", [user(TEXT["text"]) | {"images": PICTURES}]),
        ("messages", [user([*BLOCKS, TEXT])]),
        ("messages", [CALL, user([RESULT | {"content": [TEXT, *BLOCKS]}])]),
        ("messages", [CALL, user([RESULT | {"content": "ok"}, TEXT, *BLOCKS])]),
        ("responses", [user([TEXT | {"type": "input_text"}, *INPUTS])]),
        (
            "responses",
            [
                {"type": "function_call", "call_id": "1", "name": "shoot", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "1", "output": [TEXT, *INPUTS]},
            ],
        ),
    ],
)
def test_the_oldest_images_are_replaced_by_a_mark(name, newest):
    [dialect] = (each for each in DIALECTS.values() if each.name == name)
    request = dialect.read({dialect.messages_key: [*OPENING, *newest]})
    transcript = read_transcript(dialect, request, FirstSight(), Transcript(), 0)
    plan = compact(transcript.items, None, sizes(3000, 6000))
    sent = json.dumps(write_messages(dialect, transcript, forwarded(plan, transcript.items)))
    assert [each for each in PICTURES if each in sent] == PICTURES[9:]
    assert "[9 images removed here" in sent and TEXT["text"] in sent
    assert sent.count("tool_result") == json.dumps(newest).count("tool_result")


def test_text_put_ahead_of_a_message_leaves_its_parts_in_their_order():
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    content = [{"type": "text", "text": "Compare"}, image, {"type": "text", "text": "with the logo."}]
    before = read_content(content, "content")[0]
    written = write_content(content, before, f"A passage.\n\n{before}")
    assert written == [{"type": "text", "text": "A passage.\n\nCompare"}, *content[1:]]
