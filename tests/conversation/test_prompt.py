from hstar.conversation.prompt import Prompt
from hstar.dialects.registry import CHAT
from tests.support.conversations import compacted, prompt_after, request_after

WHOLE = prompt_after(12)
SHORT = compacted(WHOLE)


def test_a_prompt_with_no_plan_leaves_the_body_as_it_is():
    body = request_after(12).body
    assert WHOLE.written_into(body, CHAT) is body


def test_a_plan_that_is_carried_to_a_later_turn_only_adds_to_the_prompt():
    transcript = prompt_after(14).transcript
    later = Prompt(transcript, SHORT.rendered.carried_to(transcript))
    old, new = (prompt.written_into({}, CHAT)["messages"] for prompt in (SHORT, later))
    assert new == old + request_after(14).messages[-4:]
    assert later.extends(SHORT) and later.size == SHORT.size + later.original_size - WHOLE.size


def test_a_plan_is_not_carried_to_an_earlier_turn_or_another_history():
    for other in (prompt_after(11), prompt_after(14, lines=7)):
        assert SHORT.rendered.carried_to(other.transcript) is None


def test_a_compacted_prompt_follows_the_whole_one_but_does_not_extend_it():
    assert SHORT.follows(WHOLE) and not SHORT.extends(WHOLE)
