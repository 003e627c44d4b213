from hstar.conversation.memory import LEAST_BYTES
from hstar.dialects.registry import CHAT
from hstar.learning.workload import WorkloadStats
from tests.support.agent import Agent
from tests.support.backend import scripted
from tests.support.conversations import request_after
from tests.support.following import Following
from tests.support.proxy import proxy, stored_rows


def recognise(memory, steps, caller="team", **agent):
    return memory.follow(request_after(steps, **agent), caller)[1].cells


def test_a_longer_request_goes_on_with_the_same_conversation():
    memory = Following()
    assert recognise(memory, 3) is recognise(memory, 4)


def test_a_rerun_a_fork_and_another_callers_copy_are_other_conversations():
    memory = Following()
    original = recognise(memory, 6)
    others = [recognise(memory, 0), recognise(memory, 6, lines=47), recognise(memory, 6, caller="other")]
    assert not any(other is original for other in others)
    assert recognise(memory, 7) is original


def test_each_model_has_its_own_state():
    _, conversation = Following().follow(request_after(1))
    first, second, again = (conversation.cell_for(model, WorkloadStats()) for model in ("a", "b", "a"))
    assert first is again and first is not second


def test_the_name_depends_on_the_caller_and_the_task_but_not_on_the_turn():
    def name(caller, steps, **agent):
        return Following().follow(request_after(steps, **agent), caller)[0].run.name

    assert name("a", 1) == name("a", 5)
    assert len({name("a", 1), name("b", 1), name("a", 1, task="Go")}) == 3


def chat_of(customer, steps):
    """Chats that differ in one result only."""
    agent = Agent(task="Hi", lines=2)
    for number in range(steps):
        agent.read(f"part{number}")
    agent.messages[3]["content"] = f"Customer {customer}"
    return CHAT.read({"messages": agent.messages})


def take_turns(memory, chats, steps):
    """For each step, each chat's state."""
    return [
        [memory.follow(chat_of(chat, step))[1].cell_for("m", WorkloadStats()) for chat in range(chats)]
        for step in range(1, steps + 1)
    ]


def test_chats_that_open_alike_each_keep_a_conversation_of_their_own():
    first, *later = take_turns(Following(), chats=100, steps=4)
    assert len(set(first)) == 100 and later == [first] * 3


def test_a_restated_ending_keeps_the_state_and_a_fork_gets_a_copy():
    memory = Following()
    cell = memory.follow(chat_of("one", 1))[1].cell_for("m", WorkloadStats(token_scale=2))
    assert memory.follow(chat_of("other", 2))[1].cells["m"] is cell
    handed_over = chat_of("other", 3).body
    handed_over["messages"][0] = {"role": "system", "content": "Translate all into French."}
    copy = memory.follow(CHAT.read(handed_over))[1].cells["m"]
    assert copy is not cell and copy.state == cell.state


def test_a_few_more_chats_than_fit_cost_only_a_few_their_place():
    *_, before, after = take_turns(Following(capacity=50 * LEAST_BYTES), chats=55, steps=6)
    assert 35 <= len(set(before) & set(after)) <= 50


def test_single_requests_make_way_before_an_agent_does():
    memory = Following(capacity=4 * LEAST_BYTES)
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
