from hstar.conversation.memory import LEAST_BYTES, Memory, conversation_id
from hstar.dialects.registry import CHAT
from hstar.learning.workload import WorkloadStats
from hstar.sanitize.first_sight import FirstSight
from tests.support.agent import Agent
from tests.support.backend import scripted
from tests.support.conversations import prompt_after, request_after
from tests.support.proxy import proxy, stored_rows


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


def chat_of(customer, steps):
    """Chats that differ in one result only."""
    agent = Agent(task="Hi", lines=2)
    for number in range(steps):
        agent.read(f"part{number}")
    agent.messages[3]["content"] = f"Customer {customer}"
    return CHAT.read({"messages": agent.messages})


def take_turns(memory, chats, steps):
    """For each step, each chat's conversation."""
    return [
        [memory.recognise("team", CHAT, chat_of(chat, step), FirstSight(), 1000)[0] for chat in range(chats)]
        for step in range(1, steps + 1)
    ]


def test_chats_that_open_alike_each_keep_a_conversation_of_their_own():
    first, *later = take_turns(Memory(), chats=100, steps=4)
    assert len(set(first)) == 100 and later == [first] * 3


def test_a_restated_ending_gets_a_copy_of_the_state():
    memory = Memory()
    [[original]] = take_turns(memory, chats=1, steps=1)
    cell = original.cell_for("m", WorkloadStats(token_scale=2))
    restated = memory.recognise("team", CHAT, chat_of("other", 2), FirstSight(), 1000)[0]
    assert restated.cells["m"] is not cell and restated.cells["m"].state == cell.state


def test_a_few_more_chats_than_fit_cost_only_a_few_their_place():
    *_, before, after = take_turns(Memory(capacity=50 * LEAST_BYTES), chats=55, steps=6)
    assert 35 <= len(set(before) & set(after)) <= 50


def test_single_requests_make_way_before_an_agent_does():
    memory = Memory(capacity=4 * LEAST_BYTES)
    agent = recognise(memory, 1)
    for number in range(2, 30):
        recognise(memory, 0, task=f"Name a colour {number}"), recognise(memory, 0, task=f"Count {number}")
        assert recognise(memory, number) is agent


def test_forty_rollouts_through_the_proxy_are_each_followed(tmp_path):
    agents = [Agent(lines=2) for _ in range(40)]
    with scripted() as backend, proxy(backend.url, tmp_path) as hstar:
        for step in range(3):
            for number, agent in enumerate(agents):
                agent.read(f"part{number}_{step}")
                agent.ask(hstar)
    assert [row.prefix_changed for row in stored_rows(tmp_path)[40:]] == [False] * 80
