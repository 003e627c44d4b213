from hstar.conversation.prompt import Prompt
from hstar.conversation.state import RECENT_TURNS, ConversationState
from hstar.dialects.registry import CHAT
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.samples import CacheGuess
from hstar.learning.workload import WorkloadStats
from hstar.sanitize.first_sight import FirstSight
from hstar.settings import Tuning
from tests.support.agent import Agent
from tests.support.conversations import FRESH, compacted, measured, prompt_after

FIRST, SECOND = prompt_after(1), prompt_after(2)
STARTED = FRESH.took_turn(FIRST, measured(600))


def test_no_step_changes_the_state_that_it_starts_from():
    state = FRESH.took_turn(FIRST, measured(600)).took_turn(SECOND, measured(1200)).replied(1.0).arrived(2.0)
    state = state.compacted(SECOND, Tuning()).rebuilt(SECOND, 900, 1.0, 0.5, None)
    assert (state.turns, state.reached, state.workload.settled.making_seconds) == (2, 900, 0.5)
    assert ConversationState.starting_from(WorkloadStats()) == FRESH


def test_a_pause_is_counted_once_even_if_the_turn_is_retried():
    assert FRESH.arrived(5.0).replied(10.0).arrived(12.5).arrived(13.0).pauses == (2.5,)


def test_only_recent_turns_are_remembered():
    state = FRESH
    for number in range(RECENT_TURNS + 3):
        state = state.took_turn(FIRST, measured(600, output_tokens=number))
    assert state.replies == tuple(range(3, RECENT_TURNS + 3))


def test_the_clients_input_is_the_growth_less_the_reply_unless_the_server_counted_it():
    assert STARTED.took_turn(SECOND, measured(1200)).inputs == (550,)
    assert STARTED.took_turn(SECOND, measured(1200, cached_tokens=590, guess=CacheGuess(650, 8))).inputs == (
        610,
    )


def test_a_repeated_request_and_a_compacted_one_are_no_growth():
    for prompt in (FIRST, compacted(prompt_after(12))):
        assert STARTED.took_turn(prompt, measured(700)).workload.growth == STARTED.workload.growth


def test_a_warm_up_fills_the_cache_but_is_no_turn():
    warmed = STARTED.served(SECOND, measured(1200, output_tokens=0))
    assert (warmed.last.prompt, warmed.last.tokens) == (SECOND, 1200)
    assert (warmed.turns, warmed.waits, warmed.workload) == (1, STARTED.waits, STARTED.workload)


def test_the_room_for_a_refetch_fades_as_the_agent_moves_on():
    before, agent = compacted(prompt_after(20)), Agent()
    for number in range(20):
        agent.read(f"part{number}")
    state, tokens, room = FRESH.took_turn(before, measured(3000, output_tokens=50)), 3000, []
    for number in [0, *range(20, 35)]:
        agent.read(f"part{number}")
        transcript = read_transcript(
            CHAT, CHAT.read({"messages": agent.messages}), FirstSight(), Transcript(), 0
        )
        tokens += 1050
        state = state.took_turn(Prompt(transcript, before.rendered), measured(tokens, output_tokens=50))
        room.append(state.refetched)
    assert 950 <= room[0] <= 1050
    assert room == sorted(room, reverse=True)
    assert room[1] > 900 > 700 > room[-1]


def test_a_long_reply_after_a_refetch_is_not_booked_as_its_cost():
    before = compacted(prompt_after(20))
    agent = Agent()
    for number in [*range(20), 0]:
        agent.read(f"part{number}")
    request = CHAT.read({"messages": agent.messages})
    after = Prompt(read_transcript(CHAT, request, FirstSight(), Transcript(), 0), before.rendered)
    state = FRESH.took_turn(before, measured(3000, output_tokens=50))
    state = state.took_turn(after, measured(3600, 5000, prefill_seconds=1.0, decode_seconds=100.0))
    assert state.workload.cycle.refetch_seconds == 2.0
