"""The rewrite rules, over generated conversations that are compacted again and again."""

import random
from dataclasses import replace

import pytest

from hstar.compaction.anchor import reanchor
from hstar.compaction.limits import Limits, over_limits
from hstar.compaction.plan import dump_plan
from hstar.compaction.planner import compact, trim
from hstar.compaction.protected import protected_size
from hstar.compaction.render import render
from hstar.messages.items import Role
from hstar.messages.speakers import is_output
from hstar.messages.steps import end_of_task, layout_of
from tests.support.histories import as_items, history, turns
from tests.support.rewrites import check_rules, forwarded, size_of, sizes

ROOMY = 10**6


def conversation(seed, steps=30, **options):
    """Items, of which a few assistant ones cannot be edited, and the lengths at which they are sent."""
    messages = history(seed, steps, **options)
    rng = random.Random(seed)
    items = [
        replace(item, editable=False) if item.role is Role.ASSISTANT and rng.random() < 0.1 else item
        for item in as_items(messages)
    ]
    return items, turns(messages)


@pytest.mark.parametrize("seed", range(20))
def test_every_compaction_keeps_the_rules_and_the_prompt_only_grows_between(seed):
    everything, lengths = conversation(seed)
    plan, before, compactions = None, [], 0
    for length in lengths:
        items = everything[:length]
        prompt = forwarded(plan, items)
        assert prompt[: len(before)] == before
        if size_of(prompt) > 8000 and (new := compact(items, plan, sizes(4000))):
            check_rules(new, items)
            assert size_of(forwarded(new, items)) < size_of(prompt)
            assert new.generation == compactions + 1
            assert new.reach >= (plan.reach if plan else 1)
            assert new.reach <= length - 4 or new.edits[-1].is_attachment
            plan, compactions = new, compactions + 1
        before = forwarded(plan, items)
    assert compactions


@pytest.mark.parametrize("seed", range(30))
def test_a_compaction_lands_on_the_size_asked_for(seed):
    items, _ = conversation(seed, 45)
    keep = 2 * protected_size(items) + 3000
    plan = compact(items, None, sizes(keep, instructions=500, recall=0))
    assert 0.99 * keep <= size_of(forwarded(plan, items)) <= 1.05 * keep


@pytest.mark.parametrize("seed", range(10))
def test_a_small_window_is_never_overflowed(seed):
    messages = history(seed, 14, scale=4)
    everything, plan, ceiling = as_items(messages), None, 5000
    for length in turns(messages):
        items = everything[:length]
        if size_of(forwarded(plan, items)) > ceiling:
            plan = compact(items, plan, sizes(3000, ceiling))
            fits_whole = protected_size(items) < 0.8 * ceiling
            check_rules(plan, items, newest_whole=4 if fits_whole else 0)
            assert size_of(forwarded(plan, items)) <= ceiling


@pytest.mark.parametrize("seed", range(12))
def test_trims_and_compactions_mix(seed):
    everything, lengths = conversation(seed)
    limits = Limits(max_messages=30, reply_chars=500, shorten_old=seed % 2 == 0, exact_window=seed % 3 == 0)
    plan = None
    for length in lengths:
        items = everything[:length]
        new = None
        if size_of(forwarded(plan, items)) > 9000:
            new = compact(items, plan, sizes(5000, ROOMY), limits=limits)
        if not new and over_limits(items, plan, limits):
            new = trim(items, plan, sizes(0), limits)
        if new:
            check_rules(new, items, newest_whole=3)
            assert new.reach >= (plan.reach if plan else 1)
            plan = new
        assert len(forwarded(plan, items)) <= 30


@pytest.mark.parametrize("seed", range(25))
def test_a_plan_keeps_the_rules_after_the_client_clears_and_removes(seed):
    items, _ = conversation(seed)
    plan = compact(items, None, sizes(5000))
    rng = random.Random(seed)
    edited = list(items)
    results = [index for index in range(plan.reach - 3) if is_output(items, index)]
    for index in rng.sample(results, min(3, len(results))):
        edited[index] = replace(items[index], text="<output>[cleared]</output>")
    step = rng.choice(layout_of(items).steps[:-3])
    del edited[step.start : step.stop]
    check_rules(reanchor(plan, edited), edited)


@pytest.mark.parametrize("seed", range(20))
def test_the_head_depends_on_nothing_after_it(seed):
    items, _ = conversation(seed, 6)
    head = end_of_task(items)
    assert [end_of_task(items[:length]) for length in range(len(items))] == [
        min(length, head) for length in range(len(items))
    ]


def test_prompt_and_plan_stay_bounded_over_a_hundred_compactions():
    messages = history(3, 215, style="text", odd=False, scale=0)
    everything, plan = as_items(messages), None
    for length in turns(messages)[15::2][:100]:
        items = everything[:length]
        plan = compact(items, plan, sizes(1500, instructions=300, recall=0)) or plan
        if plan:
            assert size_of(forwarded(plan, items)) <= max(1.05 * 1500, protected_size(items) + 300 + 750)
            assert len(dump_plan(plan)) < 6000 + 8 * length
    assert plan.generation >= 90
    assert render(plan, items)[0][1].text.count("<earlier_messages>") == 1
