from copy import deepcopy
from dataclasses import replace

import pytest

from hstar.conversation.misses import Cause, Reading, miss_in, miss_of_turn
from hstar.conversation.prompt import Prompt
from hstar.conversation.shown import prompt_as_shown
from hstar.dialects.registry import CHAT
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.curves import Curve, Speeds
from hstar.learning.fit import Line
from hstar.learning.reasoning import Shown
from hstar.learning.samples import Visit
from hstar.preamble.steady import Held
from hstar.sanitize.first_sight import FirstSight
from tests.support.conversations import FRESH, compacted, measured, prompt_of, request_after

PER_TOKEN = 0.001
SPEEDS = Speeds(Curve(Line(PER_TOKEN, 0)))
RULES = [f"Rule {number}: keep every function short, and test it well." for number in range(150)]
NEXT, AFTER_ANOTHER, AFTER_A_BREAK = Visit(2, 0), Visit(3, 0), Visit(4, 1)
ANSWER = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]


def messages(steps, rules=RULES):
    return deepcopy(request_after(steps, system="\n".join(rules)).messages)


def with_tools(steps, names, rules=RULES, **extra):
    tools = [{"type": "function", "function": {"name": name, "description": name * 500}} for name in names]
    request = CHAT.read({"messages": messages(steps, rules), "tools": [tool | extra for tool in tools]})
    return Prompt(read_transcript(CHAT, request, FirstSight(), Transcript(), 0))


LAST, GROWN = prompt_of(messages(12)), prompt_of(messages(13))


def after(prompt, output_tokens=0):
    return FRESH.took_turn(prompt, measured(prompt.size, output_tokens, visit=Visit(1, 0)))


def reading(prompt, cached, before=None, visit=NEXT, speeds=None, counted=True, **facts):
    """A server with one token for each of hstar's, which had `cached` of them."""
    seconds = (prompt.size - cached) * PER_TOKEN
    told = {"cached_tokens": cached, "prefill_seconds": seconds} if counted else {"first_token_wait": seconds}
    return Reading(before or after(LAST), prompt, measured(prompt.size, visit=visit, **told | facts), speeds)


def named(*given, **facts):
    miss = miss_in(reading(*given, **facts))
    return miss and (miss.cause, miss.at)


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("short", [0, 15, 512, 1000])
def test_a_shortfall_of_a_block_is_no_miss(short, counted):
    assert named(GROWN, LAST.size - short, speeds=SPEEDS, counted=counted) is None


def test_a_first_turn_is_no_miss():
    assert named(prompt_of(messages(0)), 0, FRESH) is None


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize(
    ("visit", "cause"),
    [(AFTER_ANOTHER, Cause.EVICTION), (NEXT, Cause.RESTART), (AFTER_A_BREAK, Cause.RESTART)],
)
def test_a_lost_cache_costs_the_old_tokens_and_not_the_new(visit, cause, counted):
    miss = miss_in(reading(GROWN, 0, visit=visit, speeds=SPEEDS, counted=counted))
    assert (miss.cause, miss.tokens) == (cause, LAST.size)
    assert miss.seconds == pytest.approx(LAST.size * PER_TOKEN)


@pytest.mark.parametrize(
    "facts", [{}, {"speeds": SPEEDS, "queued": True}, {"speeds": SPEEDS, "shared": True}]
)
def test_a_wait_that_cannot_be_judged_shows_no_eviction(facts):
    assert named(GROWN, 0, visit=AFTER_ANOTHER, counted=False, **facts) is None


def test_a_cache_that_never_hits_has_not_restarted():
    assert miss_in(replace(reading(GROWN, 0), has_cache=False)).cause is Cause.NO_CACHE


@pytest.mark.parametrize("counted", [True, False])
def test_a_changed_line_is_named(counted):
    changed = prompt_of(messages(13, [*RULES[:40], "Write no tests.", *RULES[41:]]))
    miss = miss_in(reading(changed, 500, counted=counted))
    assert (miss.cause, miss.at) == (Cause.SYSTEM, 41)
    assert miss.tokens == pytest.approx(LAST.size - 500, rel=0.02)


def test_a_change_that_was_held_back_is_not_blamed_for_an_eviction_or_a_compaction():
    def holding(prompt):
        return replace(prompt, held=Held(LAST.preamble, prompt.preamble))

    last, grown = (prompt_of(messages(steps, [*RULES, "Be kind."])) for steps in (12, 13))
    assert named(holding(grown), 0, visit=AFTER_ANOTHER) == (Cause.EVICTION, None)
    assert named(compacted(grown), 1900, after(holding(last))) == (Cause.COMPACTION, None)


def test_a_changed_tool_is_named_but_a_cache_marker_is_no_change():
    before = after(with_tools(12, "abc"))
    assert named(with_tools(13, "axc"), 100, before) == (Cause.TOOLS, 2)
    marked = with_tools(13, "abc", cache_control={"type": "ephemeral"})
    assert named(marked, 0, before, AFTER_ANOTHER) == (Cause.EVICTION, None)


def test_the_count_tells_whether_the_tools_or_the_system_text_stand_first():
    before, both = after(with_tools(12, "abc")), with_tools(13, "axc", [*RULES, "Be kind."])
    assert [named(both, cached, before)[0] for cached in (100, 1900)] == [Cause.TOOLS, Cause.SYSTEM]


def test_an_edited_message_is_named_unless_an_eviction_cost_more():
    edited = messages(13)
    edited[21]["content"] = "[pruned]"
    assert named(prompt_of(edited), 0) == (Cause.MESSAGE, 20)
    assert named(prompt_of(edited), 0, visit=AFTER_ANOTHER) == (Cause.EVICTION, None)


def test_a_step_back_reads_only_what_is_new():
    kept = [*messages(4), ANSWER[0]]
    back = prompt_of([*kept, {"role": "user", "content": "Try this instead. " * 900}])
    assert named(back, prompt_of(kept).size, after(prompt_of([*kept, ANSWER[1], *messages(12)[2:]]))) is None


@pytest.mark.parametrize("counted", [True, False])
def test_a_compaction_costs_what_it_kept_after_the_head(counted):
    short = compacted(GROWN)
    miss = miss_in(reading(short, short.head_size, counted=counted))
    assert miss.cause is Cause.COMPACTION
    assert miss.tokens == pytest.approx(short.size - short.head_size - (GROWN.size - LAST.size), abs=60)


def test_a_template_that_rewrites_the_finished_turn():
    finished = prompt_of([*messages(12), *ANSWER])
    assert named(finished, LAST.head_size) == (Cause.TEMPLATE, None)
    assert named(finished, LAST.head_size, visit=AFTER_ANOTHER) == (Cause.EVICTION, None)
    assert named(finished, 0) == (Cause.RESTART, None)


def test_reasoning_that_the_template_drops_needs_no_count():
    thought = messages(12)
    thought[6]["reasoning_content"] = "Let me think. " * 50
    last, finished = (prompt_as_shown(prompt_of(each), Shown.CURRENT) for each in (thought, thought + ANSWER))
    assert named(finished, 3000, after(last), counted=False) == (Cause.TEMPLATE, None)


def test_a_conversation_that_is_met_halfway_or_has_moved():
    assert named(GROWN, LAST.size, FRESH) is None
    assert named(GROWN, 0, FRESH) == (Cause.RESUMED, None)
    assert named(GROWN, 0, FRESH, counted=False) is None
    assert named(GROWN, 0, after(LAST).on("another"), counted=False) == (Cause.MOVE, None)


@pytest.mark.parametrize("counted", [True, False])
def test_a_warm_up_counts_only_as_far_as_the_client_waited_for_it(counted):
    stand_in = prompt_of([*messages(12), ANSWER[0], {"role": "user", "content": "3f2a"}])
    whole = stand_in.size * PER_TOKEN
    warm_up = reading(stand_in, 0, visit=AFTER_ANOTHER, counted=counted, total_wait=whole)
    spoken = prompt_of([*messages(12), ANSWER[0], {"role": "user", "content": "Now this. " * 900}])
    warmed = warm_up.before.served(stand_in, warm_up.seen)
    turn = reading(spoken, LAST.size, warmed, Visit(4, 0), SPEEDS, counted)
    assert miss_of_turn(turn, warm_up, waited=0) is None
    miss = miss_of_turn(turn, warm_up, waited=whole / 2)
    assert miss.cause is Cause.EVICTION
    assert (miss.tokens, miss.seconds) == pytest.approx((LAST.size / 2, whole / 2), rel=0.01)
