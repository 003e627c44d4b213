"""Work done on an upstream between turns, which gives way to any request that it does not serve."""

import asyncio
from dataclasses import dataclass

from hstar.conversation.memory import StateCell
from hstar.conversation.prompt import Prompt
from hstar.upstream.server import Server

MIN_STREAK = 3
"""Turns in a row by one conversation before the server counts as its own. A cancelled prefill keeps
a server busy for a moment, so where conversations alternate it is better not to begin."""


@dataclass(frozen=True, slots=True)
class WarmUp:
    """A compaction that was made in a pause."""

    planned: float
    ended: float
    tokens: int | None
    """The compacted prompt's size, unless the server failed to prefill it."""
    summary_seconds: float | None


@dataclass(frozen=True, slots=True)
class _Running:
    cell: StateCell
    prompt: Prompt
    task: asyncio.Task[WarmUp | None]


class IdleWork:
    def __init__(self) -> None:
        self._running: dict[Server, _Running] = {}
        self._streaks: dict[Server, tuple[StateCell | None, int]] = {}

    def is_free_for(self, server: Server, cell: StateCell) -> bool:
        holder, streak = self._streaks.get(server, (None, 0))
        return holder is cell and streak >= MIN_STREAK and not server.link.in_flight

    def begin(
        self, server: Server, cell: StateCell, prompt: Prompt, task: asyncio.Task[WarmUp | None]
    ) -> None:
        self._running[server] = _Running(cell, prompt, task)

    async def make_way(
        self, server: Server, cell: StateCell | None = None, prompt: Prompt | None = None
    ) -> WarmUp | None:
        """Before a request: wait for a warm-up that was made for it, and cancel any other."""
        holder, streak = self._streaks.get(server, (None, 0))
        self._streaks[server] = cell, streak + 1 if holder is cell else 1
        running = self._running.get(server)
        if running is None:
            return None
        task = running.task
        useful = running.cell is cell and prompt is not None and prompt.follows(running.prompt)
        if not useful:
            task.cancel()
        if not task.done():
            await asyncio.wait([task])
        claimed = self._running.pop(server, None) is running and useful
        return task.result() if claimed and not (task.cancelled() or task.exception()) else None
