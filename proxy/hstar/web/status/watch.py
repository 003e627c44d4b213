"""How the servers and the store are, as far as a caller may know of them."""

import asyncio
from contextlib import suppress

from hstar.background.tasks import Tasks
from hstar.pipeline.turn import Caller
from hstar.settings import Model, Settings
from hstar.store.async_store import AsyncStore
from hstar.upstream.routing import Upstreams
from hstar.upstream.server import Server

PATIENCE_SECONDS = 1.0
"""How long the page waits to hear from the upstreams."""


class Watch:
    """Asks each server once at a time, however many pages are waiting."""

    def __init__(self, settings: Settings, upstreams: Upstreams, store: AsyncStore, tasks: Tasks) -> None:
        self._settings, self._upstreams, self._store, self._tasks = settings, upstreams, store, tasks
        self._asking: dict[Server, asyncio.Task[str | None]] = {}

    async def states(self, caller: Caller) -> tuple[list[str], list[str]]:
        """What is well, and what is not."""
        if not self._upstreams.servers:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._upstreams.search(), PATIENCE_SECONDS)
        if not self._upstreams.servers:
            return [], ["No inference server has been found. Start one, or give --upstream."]
        asking = {server: self._asked(server) for server in await self._servers_of(caller)}
        if asking:
            await asyncio.wait(asking.values(), timeout=PATIENCE_SECONDS)
        healthy, faults = [], []
        for server, answer in asking.items():
            url = server.link.url
            if not answer.done():
                faults.append(
                    f"The server at {url} has not answered for {PATIENCE_SECONDS:g} s. It may be frozen."
                )
            elif trouble := answer.result() or server.chats.trouble:
                faults.append(f"The server at {url} {trouble}.")
            else:
                healthy.append(f"{server.catalog.kind or 'A server'} at {url}")
        return healthy, faults

    def store_faults(self, caller: Caller) -> list[str]:
        if not self._store.trouble:
            return []
        cause = "The store is failing." if caller.is_confined else self._store.trouble
        return [f"{cause} The figures below may be incomplete."]

    def _asked(self, server: Server) -> asyncio.Task[str | None]:
        if server not in self._asking or self._asking[server].done():
            self._asking[server] = self._tasks.spawn("discovery", server.catalog.trouble())
        return self._asking[server]

    async def _servers_of(self, caller: Caller) -> list[Server]:
        """Those of the models that it may ask for, and of their fallbacks."""
        if not caller.has_model_rules:
            return list(self._upstreams.servers.values())
        named = (caller.model or "", *(model for allowed in caller.allow_lists for model in allowed))
        models = [model for model in dict.fromkeys(named) if model and caller.may_use(model)]
        for model in models:  # it grows meanwhile
            config = self._settings.models.get(model, Model())
            fallbacks = filter(None, (config.cheaper, config.stronger))
            models += (each for each in fallbacks if each not in models and caller.allows(each))
        pools = [await self._upstreams.pool_for(model) for model in models]
        return list(dict.fromkeys(server for pool in pools for server in pool.servers))
