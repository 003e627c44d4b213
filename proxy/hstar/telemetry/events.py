"""Things that hstar did to a request, and the feed that tells the caller about them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from hstar.jsonio import Json

BACKLOG = 256

EventKind = Literal[
    "compaction", "recall", "fallback", "retry", "repair", "needs_continuation", "budget_exhausted"
]


@dataclass(frozen=True, slots=True)
class Event:
    """`details` holds numbers and names, never prompt text.

    compaction          reason (threshold, limits, overflow, prewarm, pause, cache_break, refusal),
                        tokens_before, tokens_after, dropped, instructions_dropped
    recall              tokens
    retry               model, status, wait_seconds
    fallback            from_model, to_model, reason (overload, error), status
    repair              target (reply, tool_call), attempt (0 is the model's first output),
                        layer (syntax, shape, meaning, none), outcome (valid, fixed, cut_off, invalid)
    needs_continuation  task_type, used, limit, total
    budget_exhausted    task_type, used, limit, total
    """

    kind: EventKind
    details: Json

    def spelled(self, separator: str) -> str:
        return separator.join(f"{name}={value}" for name, value in self.details.items())


Publish = Callable[[str, str, str, Event], None]
"""Reports an event of a workspace, a conversation and a model to the feed and the metrics."""


class EventFeed:
    """Fans events out to each workspace's listeners. One that falls behind misses events."""

    def __init__(self) -> None:
        self._listeners: defaultdict[str, set[asyncio.Queue[Json | None]]] = defaultdict(set)

    def publish(self, workspace: str, conversation: str, event: Event) -> None:
        for queue in self._listeners[workspace]:
            if queue.qsize() < BACKLOG:
                queue.put_nowait({"type": event.kind, "conversation": conversation} | event.details)

    @contextmanager
    def listen(self, workspace: str) -> Iterator[asyncio.Queue[Json | None]]:
        """A queue of events, with None at shutdown."""
        queue: asyncio.Queue[Json | None] = asyncio.Queue()
        self._listeners[workspace].add(queue)
        try:
            yield queue
        finally:
            self._listeners[workspace].discard(queue)

    def close(self, workspaces: Iterable[str] | None = None) -> None:
        """End the feeds of these workspaces, or of all."""
        for workspace in self._listeners if workspaces is None else workspaces:
            for queue in self._listeners[workspace]:
                queue.put_nowait(None)
