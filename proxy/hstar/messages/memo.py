"""Remember what was worked out about an item, since clients resend it on every turn."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from hstar.messages.items import Item

T = TypeVar("T")

ENTRY_OVERHEAD_TOKENS = 200
LARGEST_ENTRY_TOKENS = 20_000

_fingerprint = attrgetter("fingerprint")


class PerItem(Generic[T]):
    """Caches a function of an item's fingerprinted content, without holding on to the item.

    A plain dict that starts again when full needs no lock between the event loop and the
    planner's thread, and a hit costs a small fraction of an LRU's.
    """

    def __init__(self, function: Callable[[Item], T], capacity: int = 20_000_000) -> None:
        """`capacity` bounds the total size of the items remembered, in tokens."""
        self._function = function
        self._capacity = capacity
        self._load = 0
        self._known: dict[bytes, T] = {}

    def __call__(self, item: Item) -> T:
        value = self._known.get(item.fingerprint)
        if value is None:
            if self._load >= self._capacity:
                self._known, self._load = {}, 0
            self._load += min(item.size, LARGEST_ENTRY_TOKENS) + ENTRY_OVERHEAD_TOKENS
            value = self._known[item.fingerprint] = self._function(item)
        return value

    def of_each(self, items: Sequence[Item]) -> list[T]:
        """Quick when only the last few items are new, as they are from one turn to the next."""
        for item in reversed(items):
            if item.fingerprint in self._known:
                break
            self(item)
        try:
            return list(map(self._known.__getitem__, map(_fingerprint, items)))
        except KeyError:
            return list(map(self, items))
