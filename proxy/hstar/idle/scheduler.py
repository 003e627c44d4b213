"""One server's idle time. Jobs run one at a time, and give way to any request that they do not serve."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from enum import IntEnum
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from hstar.background.tasks import Tasks
from hstar.conversation.cell import StateCell
from hstar.conversation.prompt import Prompt
from hstar.upstream.server import Server

MIN_STREAK = 3
"""Turns in a row by one conversation before the server counts as its own. A cancelled prefill keeps
a server busy for a moment, so where conversations alternate it is better not to begin."""


class JobKind(IntEnum):
    """In order of priority."""

    COMPACT = 0
    """Compact ahead of need, and prefill the result."""
    PREFILL = 1
    """Only have the server read a prompt."""


@dataclass(frozen=True, slots=True)
class WarmUp:
    """What a job did."""

    kind: JobKind
    planned: float
    """When the prefill began."""
    ended: float
    tokens: int | None
    """The prompt's size, unless the server failed to prefill it."""
    summary_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Job:
    kind: JobKind
    owner: StateCell
    prompt: Prompt
    """The job serves its owner's next request, if that continues this one."""
    work: Callable[[], Coroutine[Any, Any, WarmUp | None]]
    delay: float = 0.0
    """Seconds for which the server must have been idle."""


@dataclass
class Scheduler:
    tasks: Tasks
    _waiting: list[Job] = field(default_factory=list)
    _begun: tuple[Job, asyncio.Task[WarmUp | None]] | None = None
    """Kept once it has ended, until its owner's next turn claims it."""
    _requests: set[asyncio.Task[Any]] = field(default_factory=set)
    _idle_since: float = 0.0
    _timer: asyncio.TimerHandle | None = None
    _holder: StateCell | None = None
    _streak: int = 0

    def belongs_to(self, cell: StateCell) -> bool:
        return self._holder is cell and self._streak >= MIN_STREAK

    def submit(self, job: Job) -> None:
        """It is dropped if a turn comes first."""
        if self.belongs_to(job.owner):
            self._waiting.append(job)
            self._start_next()

    async def make_way(self, cell: StateCell | None = None, prompt: Prompt | None = None) -> WarmUp | None:
        """Before a turn: wait for a job that was begun for it, and cancel any other."""
        self._hold()
        self._holder, self._streak = cell, self._streak + 1 if self._holder is cell else 1
        self._waiting.clear()
        if (begun := self._begun) is None:
            return None
        job, task = begun
        is_own = job.owner is cell and prompt is not None and prompt.continues(job.prompt)
        # Under another preamble the prefill is of no use, but a plan that is made already still is.
        await _ended(task, cancel=not (is_own and prompt is not None and prompt.follows(job.prompt)))
        self._waiting.clear()
        claimed, self._begun = self._begun is begun and is_own, None
        return task.result() if claimed and not (task.cancelled() or task.exception()) else None

    async def step_aside(self) -> None:
        """Before a side request, which leaves the conversation its streak and its waiting jobs."""
        self._hold()
        if self._begun:
            await _ended(self._begun[1], cancel=True)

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

    def _start_next(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        if self._requests or not self._waiting or (self._begun and not self._begun[1].done()):
            return
        idle = monotonic() - self._idle_since
        job = min(self._waiting, key=lambda each: (max(each.delay, idle), each.kind))
        if job.delay > idle:
            self._timer = asyncio.get_running_loop().call_later(job.delay - idle, self._start_next)
            return
        self._waiting.remove(job)
        self._begun = job, self.tasks.spawn("prewarm", job.work())
        self._begun[1].add_done_callback(self._start_next)


class Schedulers:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._of: WeakKeyDictionary[Server, Scheduler] = WeakKeyDictionary()

    def of(self, server: Server) -> Scheduler:
        return self._of.get(server) or self._of.setdefault(server, Scheduler(self._tasks))


async def _ended(task: asyncio.Task[Any], *, cancel: bool) -> None:
    if cancel:
        task.cancel()
    if not task.done():
        await asyncio.wait([task])
