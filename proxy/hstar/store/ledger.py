"""Ledger rows wait here to be written in batches."""

import asyncio
from collections import deque
from collections.abc import Callable

from hstar.store.async_store import AsyncStore
from hstar.store.rows import LedgerRow

MAX_UNWRITTEN = 10_000
"""While the store is down. Past this the oldest rows are lost."""
RECENT_ROWS = 5000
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

    async def recent(self, since: float = 0, **having: str) -> list[LedgerRow]:
        """The newest rows whose fields have these values, oldest first."""
        async with self._busy:
            stored = await self._store.read(lambda store: store.latest_rows(RECENT_ROWS, since, **having))
            unwritten = [
                row
                for row in self._unwritten
                if row.time >= since and all(getattr(row, name) == value for name, value in having.items())
            ]
        return [*(stored or ()), *unwritten][-RECENT_ROWS:]
