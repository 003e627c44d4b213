"""Bringing messages back, over generated conversations."""

import random

import pytest

from hstar.compaction.planner import compact
from hstar.conversation.assess import Conditions, assess
from hstar.conversation.prompt import Prompt, Rendered
from hstar.conversation.state import ConversationState
from hstar.dialects.registry import CHAT
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.learning.workload import WorkloadStats
from hstar.runs.steering import Kept, Steering, load_steering, plan_basis
from hstar.runs.widening import Had, Keeping, outlook, widened
from hstar.sanitize.first_sight import FirstSight
from hstar.settings import Tuning
from tests.support.histories import history
from tests.support.rewrites import check_rules, forwarded, size_of, sizes


@pytest.mark.parametrize("seed", range(15))
def test_it_keeps_the_rules_takes_nothing_away_and_does_as_foretold(seed):
    request, chance = CHAT.read({"model": "m", "messages": history(seed, 40)}), random.Random(seed)
    transcript = read_transcript(CHAT, request, FirstSight(), Transcript(), 0)
    items = transcript.items
    plan = compact(items, None, sizes(4000))
    prompt = Prompt(transcript, Rendered.of(plan, transcript))
    conditions = Conditions(Tuning(), prompt.size + chance.randrange(1500, 6000), None)
    _, latest = assess(ConversationState.starting_from(WorkloadStats()), prompt, conditions)

    steering = Steering().restoring().dated(1) if seed % 2 else Steering()
    foretold = {}
    for index in chance.sample(range(len(items)), 6):
        message = Kept(index, items[index].fingerprint.hex())
        foretold[index], steering = outlook(steering, latest, message).keeping, steering.keeping(message)
    wider = widened(Had(latest, plan, None), steering)

    check_rules(wider, items)
    now = dict(forwarded(wider, items))
    assert all(now[at].size >= item.size or at == plan.host for at, item in forwarded(plan, items))
    assert wider.records == plan.records
    assert prompt.preamble_size + size_of(now.items()) <= latest.fullest
    assert all(wider.keeps_whole(at) for at, keeping in foretold.items() if keeping is Keeping.WHOLE)
    assert not any(
        wider.keeps_whole(at) for at, each in foretold.items() if each is Keeping.NO_ROOM and not seed % 2
    )


def test_steering_that_was_stored_without_a_date_finds_its_plans():
    steering = load_steering(b'{"kept":[[4,"ab"]],"stopped":true,"restored":5.5}')
    assert plan_basis(Tuning(), steering) == '[{},[[4,"ab"]],5.5]'
    assert plan_basis(Tuning(), Steering()) == "[{},[],null]"
