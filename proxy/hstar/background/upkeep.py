"""Saving what is new, and removing what is old, for as long as the proxy runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from hstar.background.learner import Learner
from hstar.background.tasks import Tasks
from hstar.store.async_store import AsyncStore
from hstar.store.base import PROBATION_SECONDS, Store
from hstar.store.ledger import Ledger
from hstar.store.runs import Runs
from hstar.telemetry.metrics import Metrics, contained

FLUSH_SECONDS = 1.0
EXPIRE_SECONDS = 3600.0


@dataclass(frozen=True)
class Upkeep:
    store: AsyncStore
    learner: Learner
    ledger: Ledger
    runs: Runs
    tasks: Tasks
    metrics: Metrics

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end all background work stops, and whatever is unsaved is saved."""
        await self.learner.load()
        stopping = asyncio.Event()
        rounds = self.tasks.spawn("upkeep", self._keep_up(stopping))
        try:
            yield
        finally:
            stopping.set()
            await asyncio.wait([rounds])
            await self.tasks.cancel()
            self.store.last_chance()
            await self._flush()
            self.store.close()

    async def _keep_up(self, stopping: asyncio.Event) -> None:
        next_expiry, trusted_from = 0.0, monotonic() + PROBATION_SECONDS

        def expire(store: Store) -> None:
            store.expire(trust_clock=monotonic() > trusted_from)

        while not stopping.is_set():
            if monotonic() > next_expiry and await self.store.write(expire):
                next_expiry = monotonic() + EXPIRE_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), FLUSH_SECONDS)
            await self._flush()

    async def _flush(self) -> None:
        with contained(self.metrics, "upkeep"):
            await self.store.catch_up()
            await self.learner.flush()
            await self.runs.flush()
            await self.ledger.flush()
