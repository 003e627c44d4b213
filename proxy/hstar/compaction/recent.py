"""Which steps between the task and the newest turns stay as messages, and how they are shrunk."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hstar.compaction.draft import Draft
from hstar.compaction.limits import Limits
from hstar.compaction.shrink import Appraisal, Cuttable, cut_to_save, reasoning_size, saving_at
from hstar.messages.items import Item
from hstar.messages.steps import Layout

COMFORTABLE_LEVEL = 1000
"""A step goes to the digest rather than have its texts cut below this many tokens."""
SQUEEZED_WEIGHT = 0.05
"""A step that is squeezed in is cut before the newer ones are."""


class Shrinkable(NamedTuple):
    """Some items, and their size without reasoning: whole, cut comfortably, and cut to the bone."""

    indices: list[int]
    cuttables: list[Cuttable]
    whole: int
    comfortable: int
    least: int


class RecentSteps:
    def __init__(
        self, items: Sequence[Item], layout: Layout, limits: Limits, spared: Collection[int]
    ) -> None:
        """The `spared` items stay whole or go whole."""
        self._spared, self._limits, most_messages = spared, limits, limits.messages_after_trim
        self._items = items
        self._layout = layout
        self._appraisal = Appraisal(items, layout.task_end)
        self._measured: dict[range, Shrinkable] = {}
        pinned = [index for step in layout.steps if layout.is_pinned(step) for index in step]
        self._pinned = self._measure([index for index in pinned if index not in layout.requests])
        always = layout.task_end + len(pinned) + len(items) - layout.tail
        self._spare_messages = len(items) if most_messages is None else most_messages - always

    def keep(self, draft: Draft, room: int, *, squeeze: bool) -> None:
        """Keep the pinned steps, and shrink as many others as will go into `room` more tokens.

        With `squeeze`, one step more is cut as deeply as it takes rather than leave room unused.
        """
        kept = [self._pinned, *self._fitting(room, squeeze)]
        indices = sorted(index for step in kept for index in step.indices)
        draft.dropped = set(range(self._layout.task_end, self._layout.tail)).difference(
            indices, self._layout.requests
        )
        excess = sum(self._items[index].size for index in indices) - self._pinned.least - room
        for index in indices:
            if excess > 0 and (saved := reasoning_size(self._items[index], self._limits)):
                draft.unreasoned.add(index)
                excess -= saved
        draft.cut(cut_to_save([cuttable for step in kept for cuttable in step.cuttables], excess))

    def all_fit(self, room: int) -> bool:
        """Would every step fit, with only reasoning and outdated results taken out?"""
        for step in (self._pinned, *self._newest_first()):
            room -= step.whole - saving_at((each for each in step.cuttables if each.outdated), level=0)
            if room < 0:
                return False
        return True

    def _fitting(self, room: int, squeeze: bool) -> Iterator[Shrinkable]:
        _, _, whole, comfortable, least = self._pinned
        room += least
        messages = self._spare_messages
        for step in self._newest_first():
            squeezed = squeeze and whole < room < comfortable + step.comfortable
            size = least + step.least if squeezed else comfortable + step.comfortable
            messages -= len(step.indices)
            if size > room or messages < 0:
                return
            if squeezed:
                lighter = [each._replace(weight=each.weight * SQUEEZED_WEIGHT) for each in step.cuttables]
                yield step._replace(cuttables=lighter)
                return
            whole += step.whole
            comfortable += step.comfortable
            least += step.least
            yield step

    def _newest_first(self) -> Iterator[Shrinkable]:
        for step in reversed(self._layout.steps):
            if not self._layout.is_pinned(step):
                if step not in self._measured:
                    self._measured[step] = self._measure(list(step))
                yield self._measured[step]

    def _measure(self, indices: list[int]) -> Shrinkable:
        open_to_cuts = (index for index in indices if index not in self._spared)
        cuttables = [cuttable for index in open_to_cuts for cuttable in self._appraisal.cuttables(index)]
        whole = sum(
            self._items[index].size - reasoning_size(self._items[index], self._limits) for index in indices
        )
        comfortable = whole - saving_at(cuttables, COMFORTABLE_LEVEL)
        return Shrinkable(indices, cuttables, whole, comfortable, whole - saving_at(cuttables, level=0))
