from dataclasses import replace

import pytest

from hstar.compaction.anchor import anchors_of, candidate_anchors, reanchor
from hstar.compaction.plan import Span
from hstar.compaction.planner import compact
from hstar.messages.items import Role
from hstar.messages.steps import layout_of
from tests.support.histories import as_items, history, tool_step, user
from tests.support.rewrites import appended, forwarded, sizes


@pytest.fixture(scope="module")
def planned():
    items = as_items(history(1, 60, style="tools", odd=False))
    return items, compact(items, None, sizes(5000))


def prompt(plan, items):
    return [item for _, item in forwarded(plan, items)]


def quoted(plan):
    return {piece.item for told in plan.records for piece in told.pieces if isinstance(piece, Span)}


def test_an_unchanged_history_gives_the_same_plan(planned):
    items, plan = planned
    assert reanchor(plan, items) == plan


def test_a_client_that_clears_dropped_output_changes_nothing_that_is_forwarded(planned):
    items, plan = planned
    cleared = {index for index, item in enumerate(items) if item.role is Role.TOOL and plan.drops(index)}
    cleared -= quoted(plan) | set(range(plan.reach - 3, plan.reach))
    edited = [
        replace(item, text="[cleared]") if index in cleared else item for index, item in enumerate(items)
    ]
    assert len(cleared) > 20
    assert anchors_of(plan, items)[0] in candidate_anchors(edited)
    assert prompt(reanchor(plan, edited), edited) == prompt(plan, items)


def test_a_removed_step_moves_the_plan_up(planned):
    items, plan = planned
    step = next(step for step in layout_of(items).steps if quoted(plan).isdisjoint(step))
    edited = items[: step.start] + items[step.stop :]
    moved = reanchor(plan, edited)
    assert (moved.reach, moved.born) == (plan.reach - len(step), plan.born - len(step))
    assert anchors_of(moved, edited)[0] == anchors_of(plan, items)[0]
    assert prompt(moved, edited) == prompt(plan, items)


def test_a_changed_item_is_no_longer_quoted(planned):
    items, plan = planned
    index = min(index for index in quoted(plan) if items[index].role is Role.TOOL)
    edited = [*items[:index], replace(items[index], text="[REDACTED]"), *items[index + 1 :]]
    assert "REDACTED" not in appended(reanchor(plan, edited), edited)


@pytest.mark.parametrize("role", [Role.USER, Role.ASSISTANT, Role.TOOL])
@pytest.mark.parametrize(
    "text", ['[{"customer": "Bob", "invoice": "cleared"}]', "Result: Bob, removed", "[7]"]
)
def test_a_history_with_anything_of_its_own_gets_no_plan(planned, role, text):
    items, plan = planned
    index = next(index for index, item in enumerate(items) if item.role is role)
    edited = [*items[:index], replace(items[index], text=text), *items[index + 1 :]]
    assert reanchor(plan, edited) is None


def test_repeated_messages_do_not_confuse_it():
    items = as_items([user("Count."), *tool_step("count", {}, "one two " * 100) * 60])
    plan = compact(items, None, sizes(2000))
    edited = [*items[:42], replace(items[42], text="[cleared]"), *items[43:]]
    assert prompt(reanchor(plan, edited), edited) == prompt(plan, items)


def test_another_conversation_that_ends_alike_gets_no_plan(planned):
    items, plan = planned
    other = as_items(history(2, 60, style="tools", odd=False))
    assert reanchor(plan, other) is None
    assert reanchor(plan, other + items[plan.reach - 3 :]) is None
