"""Lean tools: only those in use keep their manuals in the preamble.

A lean tool's manual comes with its first result. Once a compaction drops that call, the tool is whole in
the preamble instead. All of this follows from the history, the plan and the names that the run began with,
so every process forwards the same bytes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from hstar.dialects.preamble import Preamble, Tool
from hstar.dialects.transcript import tools_answered
from hstar.messages.items import Item, Placed
from hstar.preamble.manuals import split
from hstar.preamble.notes import Note, takes_a_note, with_notes

TAG = "tool_manual"


@dataclass(frozen=True, slots=True)
class Lean:
    in_use: frozenset[str] = frozenset()
    always_whole: tuple[str, ...] = ()
    """Patterns."""

    def having_called(self, items: Sequence[Item]) -> "Lean":
        return replace(self, in_use=self.in_use | called_in(items))

    def applied_to(self, preamble: Preamble) -> Preamble:
        """The same object if no tool changes. A lone tool is there to be called."""
        if len(preamble.functions) < 2:
            return preamble
        tools = tuple(map(self._shown, preamble.tools))
        return preamble if tools == preamble.tools else replace(preamble, tools=tools)

    def manuals(
        self, items: Sequence[Item], start: int, told_at: Callable[[int], Preamble]
    ) -> tuple[Note, ...]:
        """For the lean tools that are answered from `start` on, as they were described at the time."""
        notes, due, seen = [], list[str](), set(self.in_use)
        if called_in(items[start:]) <= seen:
            return ()
        answered = tools_answered(items, start)
        for position in range(start, len(items)):
            if (name := answered.get(position)) and name not in seen:
                seen.add(name)
                due += self._manuals_of(name, told_at(position))
            if due and takes_a_note(items[position]):  # a result that is a picture may not
                notes += [Note.tagged(position, TAG, manual) for manual in due]
                due.clear()
        return tuple(notes)

    def _manuals_of(self, name: str, preamble: Preamble) -> Iterator[str]:
        for tool in preamble.functions if len(preamble.functions) > 1 else ():
            if tool.name == name and not self._is_whole(name) and (parts := split(tool)):
                yield f"The full description of the tool {name}:\n{parts.manual}"

    def _shown(self, tool: Tool) -> Tool:
        if members := tool.members:
            return tool._replace(
                declared=tool.declared | {"tools": [self._shown(m).declared for m in members]}
            )
        parts = None if self._is_whole(tool.name) else split(tool)
        return parts.lean if parts else tool

    def _is_whole(self, name: str) -> bool:
        return name in self.in_use or any(fnmatchcase(name, pattern) for pattern in self.always_whole)


def with_manuals(placed: list[Placed], manuals: Sequence[Note]) -> list[Placed]:
    return with_notes(placed, manuals, TAG)


def called_in(items: Sequence[Item]) -> frozenset[str]:
    return frozenset(call.name for item in items for call in item.calls)
