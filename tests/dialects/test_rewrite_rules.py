"""The rules of a rewrite, checked on what would go upstream, for seeded sessions in every dialect."""

import json
import random
import re
from copy import deepcopy
from functools import cache
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import pytest

from hstar.compaction.plan import dump_plan, load_plan
from hstar.compaction.planner import compact
from hstar.compaction.render import forwarded_size, render
from hstar.dialects.transcript import write_messages
from tests.dialects.wire import prose, steps, transcript_of
from tests.support.rewrites import sizes, without_passages

TASK = "Fix the parser so that tests/test_parse.py passes."
THRESHOLD, KEEP, TURNS = 9000, 5000, 30
AFTER_A_GAP = {(last, first) for last in ("user", "result") for first in ("thought", "assistant", "call")}


class Turn(NamedTuple):
    sent: list
    forwarded: list
    generation: int
    size: int


@cache
def play(wire, seed):
    rng, dialect = random.Random(seed), wire.dialect
    history = wire.user(f"{TASK}\n{prose(rng, 3)}", picture=seed % 2)
    turns, plan, transcript = [], None, None
    for step in islice(steps(wire, rng), TURNS):
        history = history + [message | {"x_note": len(history) + n} for n, message in enumerate(step)]
        body = wire.body(history)
        untouched = deepcopy(body)
        transcript = transcript_of(dialect, body, transcript)
        items = transcript.items
        if forwarded_size(plan, items) > THRESHOLD:
            plan = compact(items, plan, sizes(KEEP, 10 * THRESHOLD)) or plan
        # As after a restart: the plan comes from the store.
        kept = render(load_plan(dump_plan(plan)), items) if plan else []
        kept += list(enumerate(items))[plan.reach if plan else 0 :]
        forwarded = write_messages(dialect, transcript, kept)
        assert body == untouched
        size = forwarded_size(plan, items)
        turns.append(Turn(body[dialect.messages_key], forwarded, plan.generation if plan else 0, size))
    assert plan.generation >= 2
    return turns


@pytest.fixture(params=range(4))
def turns(wire, request):
    return play(wire, request.param)


@pytest.fixture
def compacted(turns):
    return [turn for turn in turns if turn.generation]


def of_kind(wire, messages, *kinds):
    return [line for line in wire.lines(messages) if line.kind in kinds]


def test_between_compactions_the_prompt_only_grows(turns):
    for earlier, later in pairwise(turns):
        if later.generation == earlier.generation:
            assert json.dumps(later.forwarded).startswith(json.dumps(earlier.forwarded)[:-1])


def test_until_a_compaction_the_messages_pass_unchanged(turns):
    assert turns[0].generation == 0
    assert all(turn.forwarded == turn.sent for turn in turns if not turn.generation)


def test_the_head_is_whole_and_carries_the_digest(wire, compacted):
    for sent, forwarded, *_ in compacted:
        assert of_kind(wire, forwarded, "system") == of_kind(wire, sent, "system")
        task, carrier = of_kind(wire, sent, "user")[0], of_kind(wire, forwarded, "user")[0]
        assert carrier.text.startswith(task.text)
        heads = [next(each for each in side if each.get("role") == "user") for side in (sent, forwarded)]
        assert wire.dialect.items_of(heads[0], "")[0].attachments == (
            wire.dialect.items_of(heads[1], "")[0].attachments
        )


def test_the_newest_turns_and_the_latest_request_are_whole(wire, compacted):
    for sent, forwarded, *_ in compacted:
        assert list(wire.lines(forwarded))[-4:] == list(wire.lines(sent))[-4:]
        latest = of_kind(wire, sent, "user")[-1].text
        assert any(
            without_passages(line.text).startswith(latest) for line in of_kind(wire, forwarded, "user")
        )


def test_calls_keep_their_results_and_their_arguments_stay_objects(wire, compacted):
    for turn in compacted:
        waiting = []
        for line in wire.lines(turn.forwarded):
            if line.kind == "call":
                assert set(json.loads(line.text)) in ({"path"}, {"path", "content", "mode"})
                waiting.append(line.id)
            elif line.kind == "result":
                assert line.id == waiting.pop(0)
            else:
                assert not waiting
        assert not waiting


def test_roles_alternate_as_they_did(wire, compacted):
    for sent, forwarded, *_ in compacted:
        assert set(pairwise(kinds_of(wire, forwarded))) <= set(pairwise(kinds_of(wire, sent))) | AFTER_A_GAP
        if wire.dialect.name == "messages":
            assert all(first["role"] != second["role"] for first, second in pairwise(forwarded))


def kinds_of(wire, messages):
    return [line.kind for line in wire.lines(messages)]


def test_unknown_fields_stay_and_the_order_holds(compacted):
    for turn in compacted:
        notes = [message["x_note"] for message in turn.forwarded[2:]]
        assert notes == sorted(set(notes))


def test_every_cut_is_marked(wire, compacted):
    for sent, forwarded, *_ in compacted:
        said = {line.text for line in wire.lines(sent)}
        for line in wire.lines(forwarded):
            own = re.split(
                r"\n\n(?:<earlier_|\[Messages were|\[\d+ earlier)", without_passages(line.text or "")
            )[0]
            assert line.text in said or own in said or re.search(r"\d+ characters cut", own)
        if len(of_kind(wire, forwarded, "result")) < len(of_kind(wire, sent, "result")):
            users = of_kind(wire, forwarded, "user")
            assert any(re.search(r"\d+ earlier messages were removed", line.text) for line in users)


def test_a_compaction_makes_room_on_the_wire(wire, turns):
    for earlier, later in pairwise(turns):
        if later.generation > earlier.generation:
            added = later.sent[len(earlier.sent) :]
            assert len(json.dumps(later.forwarded)) < len(json.dumps(earlier.forwarded + added))
            written = wire.dialect.with_messages(wire.body([]), later.forwarded)
            assert transcript_of(wire.dialect, written).size_from() == later.size


@pytest.mark.parametrize("wire", ["messages"], indirect=True)
def test_a_turn_with_signed_thinking_stays_whole_or_goes_whole(compacted):
    signed = [(turn, message) for turn in compacted for message in turn.forwarded if "c2ln" in str(message)]
    assert signed
    assert all(message in turn.sent for turn, message in signed)


@pytest.mark.parametrize("wire", ["responses"], indirect=True)
def test_reasoning_items_stay_or_go_with_their_turn(compacted):
    for sent, forwarded, *_ in compacted:
        assert notes_by_turn(forwarded) <= notes_by_turn(sent)
        assert all(entry in sent for entry in forwarded if entry["type"] == "reasoning")


def notes_by_turn(entries):
    def is_models(entry):
        return entry["type"] in ("reasoning", "function_call") or entry.get("role") == "assistant"

    return {tuple(entry["x_note"] for entry in run) for models, run in groupby(entries, is_models) if models}
