"""Making a simulated request take its time: alone on the machine, or in a batch with others."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from hstar.simulator.batch import Batch, Job
from hstar.simulator.machine import Machine, Served

SHORTEST_SLEEP_SECONDS = 0.001

Progress = Callable[[int], Awaitable[None]]
"""Waits until this many tokens of the reply have been written."""


class OneAtATime:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.slot: AbstractAsyncContextManager[None] = asyncio.Lock()

    @asynccontextmanager
    async def working_on(self, served: Served) -> AsyncIterator[Progress]:
        clock, speed = asyncio.get_running_loop().time, self._machine.speed
        started = clock()

        async def written(tokens: int) -> None:
            # Each wait is counted from the start, so that the timer's lateness does not add up.
            share = (tokens - 1) / max(1, served.output_tokens - 1)
            if speed:
                await asyncio.sleep(
                    started + (served.prefill_seconds + served.decode_seconds * share) / speed - clock()
                )

        yield written


class Batched:
    def __init__(self, machine: Machine) -> None:
        self.batch, self._speed = Batch(machine), machine.speed
        self.slot: AbstractAsyncContextManager[None] = nullcontext()
        self._engine: asyncio.Task[None] | None = None
        self._shown: dict[Job, int] = {}
        """Tokens whose time has passed."""
        self._stepped = asyncio.Condition()

    @asynccontextmanager
    async def working_on(self, served: Served) -> AsyncIterator[Progress]:
        job = Job(served.cached_tokens, served.prompt_tokens, served.output_tokens)

        async def written(tokens: int) -> None:
            async with self._stepped:
                await self._stepped.wait_for(lambda: self._shown[job] >= tokens)

        self._shown[job] = 0
        self.batch.jobs.append(job)
        if self._engine is None or self._engine.done():
            self._engine = asyncio.create_task(self._run())
        try:
            yield written
        finally:
            del self._shown[job]
            self.batch.jobs = [other for other in self.batch.jobs if other is not job]

    async def _run(self) -> None:
        clock = asyncio.get_running_loop().time
        due = clock()
        while self.batch.jobs:
            while self.batch.jobs and due < clock() + SHORTEST_SLEEP_SECONDS:
                seconds = self.batch.step()
                due += seconds / self._speed if self._speed else 0.0
            await asyncio.sleep(due - clock())
            async with self._stepped:
                self._shown = {job: job.written for job in self._shown}
                self._stepped.notify_all()
