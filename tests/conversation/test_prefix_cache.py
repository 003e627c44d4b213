import pytest

from hstar.conversation.prefix_cache import added_tokens, guess_cache
from hstar.conversation.savings import CompactionCost
from hstar.conversation.shown import prompt_as_shown
from hstar.learning.curves import Curve, Speeds
from hstar.learning.fit import Line
from hstar.learning.reasoning import Shown
from hstar.learning.samples import CacheGuess
from tests.support.agent import Agent
from tests.support.conversations import FRESH, compacted, measured, prompt_after, prompt_of

LONG, LONGER = prompt_after(12), prompt_after(13)
SERVED = FRESH.took_turn(LONG, measured(LONG.size, output_tokens=40))


def test_nothing_is_guessed_of_a_conversation_that_is_met_halfway():
    assert guess_cache(FRESH, LONG, 7000) is None
    assert guess_cache(FRESH, prompt_after(0), 30).tokens == 0


def test_a_prompt_that_grew_finds_the_last_prompt_and_its_reply_cached():
    assert guess_cache(SERVED, LONGER, LONGER.size).tokens == LONG.size + 40


def test_a_compacted_prompt_finds_about_its_head_cached():
    short = compacted(LONGER)
    assert guess_cache(SERVED, short, short.size).tokens == pytest.approx(short.head_size, abs=10)


def test_what_a_turn_adds_is_the_same_with_or_without_a_compaction():
    short = compacted(LONGER)
    expected = LONGER.size - LONG.size - 40
    assert added_tokens(SERVED, short, short.size) == added_tokens(SERVED, LONGER, LONGER.size) == expected


def test_all_of_a_prompt_is_new_when_the_client_changed_its_start():
    assert added_tokens(SERVED, prompt_after(13, system="Be brief."), 7500) == 7500


def test_the_rebuild_leaves_out_the_share_of_the_prefill_that_was_due_anyway():
    seen = measured(3000, cached_tokens=1000, prefill_seconds=4.0)
    assert CompactionCost().rebuild_wait(seen, added=500) == 3.0
    assert CompactionCost().rebuild_wait(measured(3000), added=500) is None


@pytest.mark.parametrize(
    ("facts", "waited"),
    [
        ({"cached_tokens": 2500, "prefill_seconds": 1.0}, 0.25),
        ({"cached_tokens": 1000, "prefill_seconds": 4.0}, 3.25),
        ({"guess": CacheGuess(2500, 8), "first_token_wait": 4.0}, 3.25),
        ({"cached_tokens": 1000}, 3.25),
        ({}, 0.25),
    ],
)
def test_a_wasted_warm_up_is_booked_as_the_client_waited(facts, waited):
    cost, speeds = CompactionCost(warming_seconds=0.25, warmed_to=2500), Speeds(Curve(Line(0.002, 0)))
    assert cost.rebuild_wait(measured(3000, **facts), 500, speeds) == pytest.approx(waited)


def test_the_cache_ends_where_the_template_has_since_dropped_reasoning():
    agent = Agent()
    for number in range(6):
        agent.read(f"part{number}")
    agent.messages[6]["reasoning_content"] = "Let me think. " * 50
    before = prompt_as_shown(prompt_of(agent.messages), Shown.CURRENT)
    after = prompt_as_shown(
        prompt_of([*agent.messages, {"role": "user", "content": "Go on."}]), Shown.CURRENT
    )
    guess = guess_cache(FRESH.served(before, measured(before.size)), after, after.size)
    assert after.size < before.size and guess.tokens == prompt_after(2).size


def test_on_a_shared_server_planning_counts_for_less_but_a_summary_does_not():
    cost = CompactionCost(making_seconds=5.0)
    assert [cost.shared(1.0, others).making_seconds for others in (0, 3)] == [5.0, 2.0]
