"""Notice when an agent fetches again what a plan took away. The time that takes is L."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import compress
from operator import not_

from hstar.compaction.plan import Plan
from hstar.messages.actions import Action, Effect, actions_of
from hstar.messages.items import Item, Role
from hstar.messages.memo import PerItem
from hstar.messages.steps import outcomes

LOOK_BACK_ITEMS = 300


class Fetch(IntEnum):
    """What a turn fetched. A turn with several calls counts as the highest of them."""

    NONE = 0
    NEW = 1
    REPEAT = 2
    """The same file, command or search as before, though that result is still whole in the prompt."""
    REFETCH = 3
    """The same as before, and the plan dropped or cut that result."""


def classify_fetch(items: Sequence[Item], plan: Plan | None) -> Fetch:
    """Classify the newest assistant turn."""
    start = len(items)
    while start and items[start - 1].role is not Role.ASSISTANT:
        start -= 1
    wanted: set[int] = set()
    while start and items[start - 1].role is Role.ASSISTANT:
        start -= 1
        wanted |= _targets(items[start])
    if not wanted:
        return Fetch.NONE

    verdict = Fetch.NEW
    earlier = _targets.of_each(items[max(0, start - LOOK_BACK_ITEMS) : start])
    related = map(not_, map(wanted.isdisjoint, reversed(earlier)))
    for index in compress(reversed(range(start)), related):
        for action, result in outcomes(items, index):
            if result is not None and action.kind is not Effect.WRITE and _target(action) in wanted:
                if plan and not plan.keeps_whole(result):
                    return Fetch.REFETCH
                verdict = Fetch.REPEAT
                wanted.remove(_target(action))
        if not wanted:
            break
    return verdict


@PerItem
def _targets(item: Item) -> frozenset[int]:
    return frozenset(_target(action) for action in actions_of(item) if action.kind is not Effect.WRITE)


def _target(action: Action) -> int:
    """A file is the same file whichever tool reads it, and whichever part."""
    return hash(action.path) if action.kind is Effect.READ else action.identity
