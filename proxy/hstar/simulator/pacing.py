"""Making a simulated request take its time: alone on the machine, or in a batch with others."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

from hstar.simulator.machine import Machine, Served

CHUNK_TOKENS = 2048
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


@dataclass(eq=False)
class BatchJob:
    position: int
    """Tokens that are in the cache."""
    prompt_tokens: int
    output_tokens: int
    written: int = 0

    @property
    def done(self) -> bool:
        return self.written >= self.output_tokens


class Batch:
    """A server that works on several requests at once, as vLLM does, on a clock of its own.

    Each step reads a chunk of the oldest waiting prompts and writes one token of every reply. The model's
    weights are read once for all the replies, but each reply's context is read for it alone.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.jobs: list[BatchJob] = []
        """In order of arrival. Those past the machine's slots wait."""
        self.busy_seconds = 0.0

    def step(self) -> float:
        """Do one step, and return how long it takes."""
        machine, running = self._machine, self.jobs[: self._machine.slots]
        contexts = [job.position + job.written for job in running if job.written]
        seconds = (1 + sum(contexts) / machine.decode_k) / machine.decode_s0 if contexts else 0.0
        room = CHUNK_TOKENS
        for job in running:
            read = min(room, job.prompt_tokens - job.position)
            seconds += machine.prefill_seconds(job.position, job.position + read)
            job.position, room = job.position + read, room - read
            job.written += job.position == job.prompt_tokens
        self.jobs = [job for job in self.jobs if not job.done]
        self.busy_seconds += seconds
        return seconds


class Batched:
    def __init__(self, machine: Machine) -> None:
        self.batch, self._speed = Batch(machine), machine.speed
        self.slot: AbstractAsyncContextManager[None] = nullcontext()
        self._engine: asyncio.Task[None] | None = None
        self._shown: dict[BatchJob, int] = {}
        """Tokens whose time has passed."""
        self._stepped = asyncio.Condition()

    @asynccontextmanager
    async def working_on(self, served: Served) -> AsyncIterator[Progress]:
        job = BatchJob(served.cached_tokens, served.prompt_tokens, served.output_tokens)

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
