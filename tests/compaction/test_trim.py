from dataclasses import replace

import pytest

from hstar.compaction.limits import Limits, over_limits
from hstar.compaction.planner import compact, trim
from hstar.sanitize.text import shorten
from tests.support.histories import as_items, assistant, history, tool_step, user
from tests.support.rewrites import appended, forwarded, sizes

WINDOW = Limits(max_messages=20, reply_chars=500)


def chat(exchanges):
    messages = [user("Plan my trip.")]
    for number in range(exchanges):
        messages += [assistant(f"Day {number}: " + "walk " * 200), user(f"And after day {number}? " * 40)]
    return as_items(messages)


def replay(items, limits):
    """How many trims a conversation takes, and the most messages that it ever forwards."""
    plan, most = None, 0
    for length in range(1, len(items) + 1, 2):
        if over_limits(items[:length], plan, limits):
            plan = trim(items[:length], plan, sizes(0), limits)
            assert not over_limits(items[:length], plan, limits)
        most = max(most, len(forwarded(plan, items[:length])))
    return plan.generation, most


def test_no_limit_is_on_by_default():
    assert not over_limits(chat(100), None, Limits())
    assert trim(chat(100), None, sizes(0), Limits()) is None


def test_the_window_keeps_the_head_and_the_last_four_and_cuts_older_replies():
    items = chat(15)
    kept = [item for _, item in forwarded(trim(items, None, sizes(0), WINDOW), items)]
    assert kept[0].text.startswith("Plan my trip.\n\n<earlier_messages>")
    assert kept[0].text.endswith("</earlier_messages>\n\n[Earlier conversation trimmed — 20 messages]")
    assert kept[-4:] == items[-4:]
    assert [item.text for item in kept[1:-4:2]] == [
        item.text[:500] + "[truncated]" for item in items[21:-4:2]
    ]
    assert kept[2:-4:2] == items[22:-4:2]


def test_the_window_moves_in_steps_unless_it_is_exact():
    assert replay(chat(50), WINDOW) == (9, 19)
    assert replay(chat(50), replace(WINDOW, exact_window=True)) == (48, 19)


def test_age_rules_alone_wait_until_a_cache_break_is_worth_it():
    assert replay(chat(50), Limits(reply_chars=500)) == (3, 101)


def test_old_messages_are_shortened_as_the_sanitiser_does_it():
    items = chat(6)
    kept = [item.text for _, item in forwarded(trim(items, None, sizes(0), Limits(shorten_old=True)), items)]
    texts = [item.text for item in items]
    assert kept == [*texts[:2], *map(shorten, texts[2:-3]), *texts[-3:]]


def test_the_latest_request_stays_whole_however_old_and_does_not_keep_a_trim_due():
    steps = [message for n in range(20) for message in tool_step("bash", {"command": f"step {n}"}, "ok")]
    items = as_items([user("Build it."), assistant("Which?"), user("The blue one. " * 900), *steps])
    limits = replace(WINDOW, shorten_old=True)
    assert dict(forwarded(trim(items, None, sizes(0), limits), items))[2].text.startswith(items[2].text)
    assert not over_limits(items, None, Limits(shorten_old=True))


def test_a_trim_keeps_the_summary_of_the_plan_before_and_a_digest_of_its_size():
    items = as_items(history(1, 60, style="text", odd=False))
    before = replace(compact(items[:81], None, sizes(6000)), summary="All is well.")
    after = trim(items, before, sizes(0), WINDOW)
    assert after.digest_size == pytest.approx(before.digest_size, rel=0.1) and after.digest_size > 1000
    assert appended(after, items).endswith(
        f"All is well.\n\n[Earlier conversation trimmed — {after.dropped} messages]"
    )
