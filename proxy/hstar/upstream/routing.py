"""The upstreams, and which of them serves a model."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

import httpx

from hstar.conversation.forwarding import Recipient
from hstar.dialects.base import Request
from hstar.dialects.fit.forms import Form
from hstar.errors import UpstreamError
from hstar.learning.evidence import Identity
from hstar.settings import DEFAULT_UPSTREAM, Labels, Model, Settings, Upstream
from hstar.upstream.catalog import Spawn
from hstar.upstream.discovery import BACKENDS, USUAL_URLS, find_local
from hstar.upstream.kinds.base import BackendSpec, ModelInfo
from hstar.upstream.link import Link, without_credentials
from hstar.upstream.pool import Pool
from hstar.upstream.server import Need, Server

log = logging.getLogger(__name__)

_UNLISTED = Model()
_CACHE_MARKERS = {"5m": {"type": "ephemeral"}, "1h": {"type": "ephemeral", "ttl": "1h"}}


@dataclass(frozen=True)
class Route:
    """A model, and where it runs."""

    model: str
    config: Model
    server: Server
    info: ModelInfo
    headers: Mapping[str, str]
    """The client's, as far as this upstream may see them."""
    needs: frozenset[Need] = frozenset()
    session: str = ""
    """What keeps a conversation on one server of a pool."""
    stand_in: str = ""
    """The server's address, if it is not that one. What is cut for it stays cut only there."""
    lacking: frozenset[Form] = frozenset()
    """The forms of request that are adapted for it."""
    suspected: frozenset[Form] = frozenset()
    """Those of them that only a refusal of this request points to."""

    @property
    def backend(self) -> BackendSpec:
        return BACKENDS[self.info.kind]

    @property
    def window(self) -> int | None:
        limits = (self.config.window, self.server.link.upstream.window, self.info.window)
        return min(filter(None, (*limits, self.server.catalog.refused_at.get(self.model))), default=None)

    @cached_property
    def identity(self) -> Identity:
        return identity_of(self.server.link.name, self.server.link.upstream.labels, self.info)

    def window_for(self, request: Request) -> int | None:
        """A request may set a window of its own, up to the length that the model was trained for."""
        return min(request.window, self.info.max_window or request.window) if request.window else self.window

    def recipient(self, mark_cache: bool = True) -> Recipient:
        marker = _CACHE_MARKERS.get(self.server.link.upstream.cache_markers) if mark_cache else None
        return Recipient(self.model, self.lacking, Need.UNBOUND_THINKING in self.needs, marker)


def identity_of(upstream: str, labels: Labels, info: ModelInfo) -> Identity:
    # Two unlabelled servers are two machines, for all that is known.
    unlabelled = "" if upstream == DEFAULT_UPSTREAM else f"upstream {upstream}"
    return Identity(
        backend=info.kind.value,
        model=info.model,
        quantisation=labels.quantisation or info.quantisation,
        kv_cache=labels.kv_cache or info.kv_cache,
        hardware=labels.hardware or unlabelled,
    )


class Upstreams:
    def __init__(
        self,
        settings: Settings,
        transport: httpx.AsyncBaseTransport,
        spawn: Spawn,
        before: "Upstreams | None" = None,
    ) -> None:
        """A server that is set up as it was `before` keeps its load and what was found out about it."""
        self._settings: Settings = settings
        self._transport, self._spawn = transport, spawn
        self._found_url: str | None = None
        self.pools: dict[str, Pool] = {}
        self.servers: dict[str, Server] = {}
        known = before.servers if before else {}
        for name, members in settings.pools.items():
            self._add(name, members, known)
        if not self.servers and before and before._found_url:
            self._add_found(before._found_url, known)

    async def pool_for(self, model: str) -> Pool:
        name = self._settings.models.get(model, _UNLISTED).upstream
        if not self.servers:
            await self.search()
        if not self.servers:
            message = (
                f"No inference server answers at {', '.join(USUAL_URLS)}. Start one, or give --upstream."
            )
            raise UpstreamError(502, "upstream_unreachable", message)
        return self.pools.get(name) or next(iter(self.pools.values()))

    async def server_for(
        self, model: str, stored: str = "", headers: Mapping[str, str] | None = None
    ) -> Server:
        """For a request that belongs to no conversation, though it may be about a `stored` response."""
        return await (await self.pool_for(model)).any_that_works(stored=stored, headers=headers)

    async def route(
        self,
        model: str,
        headers: Mapping[str, str],
        first: Route | None = None,
        load: bool = True,
        *,
        session: str = "",
        server: Server | None = None,
    ) -> Route:
        """`first` is the route that the client meant its own credentials for."""
        pool, session = await self.pool_for(model), first.session if first else session
        if first and first.server not in pool.servers:
            headers = without_credentials(headers)
        server = server or pool.ranked(session)[0]
        info = await server.catalog.describe(model, headers, load)
        config, needs = self._settings.models.get(model, _UNLISTED), server.needs.get(model, frozenset())
        stand_in = "" if len(pool.servers) == 1 or server is pool.home_of(session) else server.link.url
        return Route(model, config, server, info, headers, needs, session, stand_in)

    async def search(self) -> None:
        """Look for a server on the usual loopback ports, leaving out hstar's own."""
        urls = [url for url in USUAL_URLS if urlsplit(url).port != self._settings.port]
        found = await find_local(self._transport, urls)
        if found and not self.servers:
            log.info("Found %s at %s.", found[1], found[0])
            self._add_found(found[0], {})

    async def any_works(self) -> bool:
        """Once one server has answered, a frozen one is not waited for."""
        if not self.servers:
            await self.search()
        asking = [asyncio.create_task(server.catalog.trouble()) for server in self.servers.values()]
        try:
            for trouble in asyncio.as_completed(asking):
                if await trouble is None:
                    return True
            return False
        finally:
            for task in asking:
                task.cancel()

    async def greet(self) -> None:
        """At start-up, warn of what does not answer."""
        if not self.servers:
            await self.search()
        if not self.servers:
            log.warning(
                "No inference server was found on the usual ports. hstar looks again at each request."
            )
        await asyncio.gather(*map(_warn_of_trouble, self.servers.values()))

    def _add_found(self, url: str, known: Mapping[str, Server]) -> None:
        self._found_url = url
        self._add(DEFAULT_UPSTREAM, {DEFAULT_UPSTREAM: self._settings.upstream_at(url)}, known)

    def _add(self, name: str, members: Mapping[str, Upstream], known: Mapping[str, Server]) -> None:
        silence = self._settings.upstream_timeout
        for member, upstream in members.items():
            server = known.get(member)
            if server is None or (server.link.upstream, server.link.silence_seconds) != (upstream, silence):
                server = Server(Link(member, upstream, self._transport, silence), self._spawn)
            self.servers[member] = server
        servers = [self.servers[member] for member in members]
        self.pools[name] = Pool(servers, self._spawn, self._settings.frozen_after)


async def _warn_of_trouble(server: Server) -> None:
    if trouble := await server.catalog.trouble():
        log.warning("The upstream at %s %s.", server.link.url, trouble)
