"""Several servers for the same models. A conversation stays on one, since that is where its cache is.

Each server bids for a session with a hash of its address and the session, and the highest bid wins
(rendezvous hashing). So every replica of hstar agrees without sharing anything, and when a server dies
only its own conversations move.
"""

from collections.abc import Collection
from hashlib import blake2b
from time import monotonic

from hstar.upstream.catalog import Spawn, trouble_with
from hstar.upstream.server import Server

RECHECK_SECONDS = 2.0


class Pool:
    def __init__(self, servers: list[Server], spawn: Spawn) -> None:
        self.servers, self._spawn = servers, spawn
        self._next_check = dict.fromkeys(servers, 0.0)

    def server_for(self, session: str, failed: Collection[Server] = ()) -> Server:
        """One that has failed this request, or is down, is chosen only for want of another."""
        if len(self.servers) == 1:
            return self.servers[0]
        for server in self.servers:
            if server.link.is_down and self._next_check[server] < monotonic():
                self._next_check[server] = float("inf")
                self._spawn("discovery", self._recheck(server))
        return max(
            self.servers,
            key=lambda each: (each not in failed, not each.link.is_down, bid(each.link.url, session)),
        )

    async def any_that_works(self) -> Server:
        """The same one for as long as it does, since a relayed request is not tried twice."""
        failed: list[Server] = []
        server = self.server_for("")
        while len(failed) + 1 < len(self.servers) and await trouble_with(server.link):
            failed.append(server)
            server = self.server_for("", failed)
        return server

    async def _recheck(self, server: Server) -> None:
        try:
            await trouble_with(server.link)
        finally:
            self._next_check[server] = monotonic() + RECHECK_SECONDS


def bid(url: str, session: str) -> bytes:
    return blake2b(f"{url} {session}".encode(), digest_size=8).digest()
