"""One inference server, and what hstar has found out about it."""

from enum import Enum, auto
from ipaddress import ip_address
from urllib.parse import urlsplit

from cachetools import LRUCache

from hstar.upstream.catalog import MAX_MODELS, Catalog, Spawn
from hstar.upstream.kinds.registry import BACKENDS
from hstar.upstream.link import Link
from hstar.upstream.timing import Timing


class Need(Enum):
    """What a model's server has shown that it needs of a rewritten history."""

    REASONING = auto()
    """It refuses an earlier turn that has lost its reasoning."""
    UNBOUND_THINKING = auto()
    """It refuses thinking that was done under another history, unless it is told to drop that."""


class Server:
    def __init__(self, link: Link, spawn: Spawn) -> None:
        self.link, self.catalog, self.timing = link, Catalog(link, spawn), Timing()
        self.needs: LRUCache[str, frozenset[Need]] = LRUCache(MAX_MODELS)

    @property
    def is_local(self) -> bool:
        if (configured := self.link.upstream.local) is not None:
            return configured
        kind = self.catalog.kind
        return (kind is not None and BACKENDS[kind].self_hosted) or _is_loopback(self.link.url)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
