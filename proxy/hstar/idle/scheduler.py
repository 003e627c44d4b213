"""One server's idle time. Jobs run one at a time, and give way to any request that they do not serve."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from math import inf
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from hstar.background.tasks import Tasks
from hstar.conversation.cell import StateCell
from hstar.conversation.decide import Reason
from hstar.conversation.prompt import Prompt, Rendered
from hstar.upstream.server import Server

MIN_STREAK = 3
"""Turns in a row by one conversation before the server counts as its own. A cancelled prefill keeps
a server busy for a moment, so where conversations alternate it is better not to begin."""
ALONE_SECONDS = 120
"""After this long without a turn, the server belongs at once to whoever comes next."""
IN_TIME_SMOOTHING = 0.4


class JobKind(IntEnum):
    """In order of priority."""

    PLAN = 0
    """Make a plan, which is not put in force yet."""
    COMPACT = 1
    """Compact ahead of need, and prefill the result."""
    PREFILL = 2
    """Only have the server read a prompt."""
    WATCH = 3
    """See whether the server is still there."""

    @property
    def uses_model(self) -> bool:
        """Such work is due anyway, so the turn that it serves waits for it."""
        return self in (JobKind.COMPACT, JobKind.PREFILL)


@dataclass(frozen=True, slots=True)
class WarmUp:
    """A prefill that was done in a pause."""

    began: float
    ended: float
    tokens: int | None
    """The prompt's size, unless the server failed to prefill it."""
    reason: Reason | None = None
    """For the compaction before it, if there was one."""
    summary_seconds: float | None = None
    replaced: Rendered | None = None
    """The plan that was in force before it."""


Work = Callable[[], Coroutine[Any, Any, WarmUp | None]]


@dataclass(frozen=True, slots=True)
class Job:
    kind: JobKind
    owner: StateCell
    prompt: Prompt
    work: Work
    delay: float = 0.0
    """Seconds for which the server must have had no request, from when the job is submitted."""

    def serves(self, cell: StateCell | None, prompt: Prompt | None) -> bool:
        return self.owner is cell and prompt is not None and prompt.continues(self.prompt)


@dataclass(frozen=True, slots=True)
class _Rest:
    """A conversation that waits for its human."""

    recovery: Job
    began: float
    needed: float | None
    """Seconds that a compaction's warm-up would take."""


@dataclass
class Scheduler:
    tasks: Tasks
    in_time: float = 0.5
    """The share of a human's recent pauses in which a compaction's warm-up ended, or would have."""
    _waiting: list[tuple[Job, float]] = field(default_factory=list)
    """Each with the time since when it has waited."""
    _running: tuple[Job, asyncio.Task[WarmUp | None]] | None = None
    _done: tuple[Job, WarmUp] | None = None
    """Kept until the next turn claims it."""
    _rest: _Rest | None = None
    _requests: set[asyncio.Task[Any]] = field(default_factory=set)
    _idle_since: float = -inf
    _timer: asyncio.TimerHandle | None = None
    _holder: StateCell | None = None
    _streak: int = 0
    _parent: tuple[StateCell | None, int] = (None, 0)
    """The holder and its streak, from before a subagent began."""

    def belongs_to(self, cell: StateCell) -> bool:
        return self._holder is cell and self._streak >= MIN_STREAK

    def submit(self, job: Job) -> None:
        """It is dropped if a turn comes first."""
        if self.belongs_to(job.owner):
            self._waiting.append((job, monotonic()))
            self._start_next()

    def rest(self, recovery: Job, needed: float | None) -> None:
        """The holder waits for its human. `recovery` puts it back in the cache."""
        self._rest = _Rest(recovery, monotonic(), needed)

    def bring_back(self) -> None:
        """Something may have pushed the resting conversation out of the cache."""
        if self._rest and all(job is not self._rest.recovery for job, _ in self._waiting):
            self._waiting.append((self._rest.recovery, monotonic()))
            self._start_next()

    async def make_way(
        self, cell: StateCell | None = None, prompt: Prompt | None = None, *, is_subagent: bool = False
    ) -> WarmUp | None:
        """Before a turn: wait for a job that was begun for it, and cancel any other."""
        self._count_turn(cell, is_subagent)
        self._hold()
        if not is_subagent:
            self._end_rest()
        if self._running:
            job, task = self._running
            await _ended(task, cancel=not (job.kind.uses_model and job.serves(cell, prompt)))
        self._waiting.clear()
        done, self._done = self._done, None
        return done[1] if done and done[0].serves(cell, prompt) else None

    async def step_aside(self) -> None:
        """Before a side request, which leaves the conversation its streak and its waiting jobs."""
        self._hold()
        if self._running and self._running[0].kind.uses_model:
            await _ended(self._running[1], cancel=True)
        self.bring_back()

    def _count_turn(self, cell: StateCell | None, is_subagent: bool) -> None:
        if self._holder is cell:
            self._streak += 1
            return
        was_alone = not self._requests and monotonic() - self._idle_since > ALONE_SECONDS
        streak = self._parent[1] if self._parent[0] is cell else MIN_STREAK if was_alone else 1
        if not is_subagent:
            self._parent = (None, 0)
        elif self._parent[0] is None:
            self._parent = (self._holder, self._streak)
        self._holder, self._streak = cell, streak

    def _end_rest(self) -> None:
        rest, self._rest = self._rest, None
        if rest is None or rest.needed is None:
            return
        if self._running and self._running[0].kind <= JobKind.COMPACT:
            in_time = False
        else:
            in_time = bool(self._done and self._done[1].reason) or monotonic() - rest.began > rest.needed
        self.in_time += IN_TIME_SMOOTHING * (in_time - self.in_time)

    def _hold(self) -> None:
        """The server is busy until the task that serves this request ends."""
        request = asyncio.current_task()
        if request and request not in self._requests:
            self._requests.add(request)
            request.add_done_callback(self._release)

    def _release(self, request: asyncio.Task[Any]) -> None:
        self._requests.discard(request)
        self._idle_since = monotonic()
        self._start_next()

    def _start_next(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._requests or self._running or not self._waiting:
            return
        now = monotonic()
        waits = [max(0.0, max(since, self._idle_since) + job.delay - now) for job, since in self._waiting]
        first = min(range(len(waits)), key=lambda at: (waits[at], self._waiting[at][0].kind))
        if waits[first]:
            self._timer = asyncio.get_running_loop().call_later(waits[first], self._start_next)
            return
        job, _ = self._waiting.pop(first)
        self._running = job, self.tasks.spawn("prewarm", job.work())
        self._running[1].add_done_callback(partial(self._finish, job))

    def _finish(self, job: Job, task: asyncio.Task[WarmUp | None]) -> None:
        self._running = None
        result = None if task.cancelled() or task.exception() else task.result()
        if result and not (self._done and self._done[1].reason):  # a compaction is what the turn must book
            self._done = job, result
        if not task.cancelled():
            self._start_next()


class Schedulers:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._of: WeakKeyDictionary[Server, Scheduler] = WeakKeyDictionary()

    def of(self, server: Server) -> Scheduler:
        return self._of.get(server) or self._of.setdefault(server, Scheduler(self._tasks))


async def _ended(task: asyncio.Task[Any], *, cancel: bool) -> None:
    if cancel:
        task.cancel()
    await asyncio.wait([task])
