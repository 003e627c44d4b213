"""One inference server, and what hstar has found out about it."""

from dataclasses import replace
from enum import Enum, auto
from ipaddress import ip_address
from urllib.parse import urlsplit

from cachetools import LRUCache

from hstar.dialects.base import Dialect, Reply, Request, Usage
from hstar.jsonio import Json
from hstar.telemetry.failures import Chats
from hstar.upstream.catalog import MAX_MODELS, Catalog, Spawn
from hstar.upstream.discovery import BACKENDS
from hstar.upstream.kinds.base import BackendSpec
from hstar.upstream.link import Link

MAX_STORED = 4096


class Need(Enum):
    """What a model's server has shown that it needs of a rewritten history."""

    REASONING = auto()
    """It refuses an earlier turn that has lost its reasoning."""
    UNBOUND_THINKING = auto()
    """It refuses thinking that was done under another history, unless it is told to drop that."""


class Server:
    def __init__(self, link: Link, spawn: Spawn) -> None:
        self.link, self.catalog, self.timing = link, Catalog(link, spawn), Timing()
        self.chats = Chats()
        self.needs: LRUCache[str, frozenset[Need]] = LRUCache(MAX_MODELS)
        self.stored: LRUCache[str, None] = LRUCache(MAX_STORED)
        """The ids of responses that it has given, which a later request may go on from."""

    @property
    def is_local(self) -> bool:
        if (configured := self.link.upstream.local) is not None:
            return configured
        kind = self.catalog.kind
        return (kind is not None and BACKENDS[kind].self_hosted) or _is_loopback(self.link.url)


class Timing:
    """Gets replies that can be timed, by what one server has shown of itself in each dialect.

    Unless a server reports its own timings, the end of the prefill shows only as the first token of a
    stream. So hstar asks for one where that cannot change the reply, and stops once a server has refused.
    """

    def __init__(self) -> None:
        self._gave_timings: set[str] = set()
        self._omits_timings: set[str] = set()
        self._refuses_streams: set[str] = set()
        self._counts_cached: set[str] = set()

    def timeable(
        self, backend: BackendSpec, dialect: Dialect, request: Request, body: Json, may_stream: bool
    ) -> Json:
        """The body itself, unless a change to it is both needed and safe."""
        name = dialect.name
        times_itself = name in backend.timed_dialects or (name in self._gave_timings and not request.stream)
        if (times_itself and name not in self._omits_timings) or name in self._refuses_streams:
            return body
        is_safe = request.stream or (may_stream and dialect.streams_alike(body))
        return dialect.timeable(body) if is_safe else body

    def without_filler(self, backend: BackendSpec, dialect: Dialect, reply: Reply) -> Reply:
        """A required count of cached tokens may be 0 for "unknown", until the server has given another."""
        if not dialect.requires_cached_count or backend.counts_cached:
            return reply
        if reply.usage.cached_tokens:
            self._counts_cached.add(dialect.name)
        is_real = dialect.name in self._counts_cached
        return reply if is_real else replace(reply, usage=replace(reply.usage, cached_tokens=None))

    def note_reply(self, backend: BackendSpec, dialect: Dialect, usage: Usage) -> None:
        if usage.prefill_seconds and usage.prompt_tokens:
            self._gave_timings.add(dialect.name)
        elif dialect.name in backend.timed_dialects or (
            usage.prompt_tokens and dialect.name in self._gave_timings
        ):
            self._omits_timings.add(dialect.name)

    def note_refusal(self, backend: BackendSpec, dialect: Dialect) -> None:
        if not backend.can_stream:
            self._refuses_streams.add(dialect.name)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
