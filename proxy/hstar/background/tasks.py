"""Work that no request waits for."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from hstar.telemetry.metrics import Metrics, report_fault

T = TypeVar("T")


class Tasks:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, step: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        def settle(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                report_fault(self._metrics, step, error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(settle)
        return task

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
