from hstar.conversation.memory import Memory, conversation_id
from hstar.dialects.registry import CHAT
from hstar.learning.workload import WorkloadStats
from hstar.sanitize.first_sight import FirstSight
from tests.support.conversations import prompt_after, request_after


def recognise(memory, steps, caller="team", **agent):
    return memory.recognise(caller, CHAT, request_after(steps, **agent), FirstSight(), 1000)[0]


def test_a_longer_request_goes_on_with_the_same_conversation():
    memory = Memory()
    assert recognise(memory, 3) is recognise(memory, 4)


def test_a_rerun_a_fork_and_another_callers_copy_are_other_conversations():
    memory = Memory()
    original = recognise(memory, 6)
    others = [recognise(memory, 0), recognise(memory, 6, lines=7), recognise(memory, 6, caller="other")]
    assert original not in others
    assert recognise(memory, 7) is original


def test_each_model_has_its_own_state():
    conversation = recognise(Memory(), 1)
    first, second, again = (conversation.cell_for(model, WorkloadStats()) for model in ("a", "b", "a"))
    assert first is again and first is not second


def test_the_id_depends_on_the_caller_and_the_task_but_not_on_the_turn():
    early, late, other = (
        each.transcript for each in (prompt_after(1), prompt_after(5), prompt_after(1, task="Go"))
    )
    assert conversation_id("a", early) == conversation_id("a", late)
    assert len({conversation_id("a", early), conversation_id("b", early), conversation_id("a", other)}) == 3
