"""Ledger rows wait here to be written in batches."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from hstar.errors import RequestError
from hstar.store.async_store import AsyncStore
from hstar.store.rows import LedgerRow

MAX_UNWRITTEN = 10_000
"""While the store is down. Past this the oldest rows are lost."""
MOST_ROWS = 100_000
"""That are read at once, which is more than any run has."""
MAX_COMPLETIONS = 16
"""For one batch. It bounds their work on a busy proxy, where the latest rows stand for the rest."""


class Ledger:
    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._unwritten: deque[LedgerRow] = deque(maxlen=MAX_UNWRITTEN)
        self._completions: deque[Callable[[], None]] = deque(maxlen=MAX_COMPLETIONS)
        self._busy = asyncio.Lock()
        """So that a reader sees each row once, and slow readers leave a thread free for plans."""

    def add(self, row: LedgerRow, completion: Callable[[], None] | None = None) -> None:
        """`completion` fills in what is slow to work out, in a thread, before the row is written."""
        self._unwritten.append(row)
        if completion:
            self._completions.append(completion)

    async def flush(self) -> None:
        async with self._busy:
            rows, self._unwritten = list(self._unwritten), deque(maxlen=MAX_UNWRITTEN)
            completions, self._completions = self._completions, deque(maxlen=MAX_COMPLETIONS)
            for completion in completions:
                await asyncio.to_thread(completion)
            if rows and not await self._store.write(lambda store: store.add_rows(rows)):
                self._unwritten = deque([*rows, *self._unwritten], maxlen=MAX_UNWRITTEN)

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[list[LedgerRow]]:
        """The rows that the store lacks, and will for as long as the block lasts."""
        async with self._busy:
            yield list(self._unwritten)

    async def recent(self, since: float = 0, *, or_some: bool = False, **having: str) -> list[LedgerRow]:
        """The newest rows whose fields have these values, oldest first.

        If the store is failing it raises RequestError, or with `or_some` gives the rows that are still here.
        """
        async with self.paused() as unwritten:
            stored = await self._store.read(lambda store: store.latest_rows(MOST_ROWS, since, **having))
        if stored is None and not or_some:
            raise RequestError(503, "store_failing", "The store is failing, so the ledger cannot be read.")
        newest = (
            row
            for row in unwritten
            if row.time >= since and all(getattr(row, name) == value for name, value in having.items())
        )
        return [*(stored or ()), *newest][-MOST_ROWS:]
