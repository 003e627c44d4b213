"""The store as the server uses it: off the event loop, and never at the cost of a request."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import TypeVar

from cachetools import LRUCache

from hstar.store.base import Store, StoreError

log = logging.getLogger(__name__)
T = TypeVar("T")

REST_SECONDS = 3.0
"""After a failure the store is left alone for this long, so that requests do not each wait for it."""
THREADS = 2
MOST_OWED = 1024


class AsyncStore:
    def __init__(self, store: Store, on_failure: Callable[[], None]) -> None:
        self._store, self._on_failure = store, on_failure
        self.shared, self.rings = store.shared, store.rings
        self._threads = ThreadPoolExecutor(THREADS, "hstar-store")
        self._reads_resume = self._writes_resume = 0.0
        self._owed: LRUCache[Hashable, Callable[[Store], object]] = LRUCache(MOST_OWED)
        self.trouble: str | None = None

    async def read(self, work: Callable[[Store], T]) -> T | None:
        """The result of a read, or None if the store is failing."""
        if monotonic() < self._reads_resume:
            return None
        try:
            return await self._run(work)
        except StoreError as error:
            self._reads_resume = self._failed(error)
            return None

    async def change(self, work: Callable[[Store], T]) -> T | None:
        """Likewise for a write. Its failure leaves reads alone: a full or locked store can still be read."""
        if monotonic() < self._writes_resume:
            return None
        try:
            return await self._run(work)
        except StoreError as error:
            self._failed(error)
            return None

    async def write(self, work: Callable[[Store], object]) -> bool:
        """Whether it worked. Only a write shows that trouble is over."""
        done = await self.change(lambda store: [work(store)]) is not None
        if done and self.trouble:
            log.info("The store works again.")
            self.trouble = None
        return done

    async def insist(self, name: Hashable, work: Callable[[Store], T]) -> T | None:
        """A change that, if it fails, is made later, unless another of the same name has replaced it."""
        result = await self.change(work)
        if result is None:
            self._owed[name] = work
        else:
            self._owed.pop(name, None)
        return result

    async def catch_up(self) -> None:
        for name, work in list(self._owed.items()):
            if not await self.write(work):
                return
            if self._owed.get(name) is work:
                del self._owed[name]

    def last_chance(self) -> None:
        self._reads_resume = self._writes_resume = 0.0

    def close(self) -> None:
        self._threads.shutdown()
        self._store.close()

    async def _run(self, work: Callable[[Store], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, self._store)

    def _failed(self, error: StoreError) -> float:
        """When to try again."""
        self._on_failure()
        if str(error) != self.trouble:
            log.error("%s Requests are still served; what is new is kept in memory only.", error)
        self.trouble, self._writes_resume = str(error), monotonic() + REST_SECONDS
        return self._writes_resume
