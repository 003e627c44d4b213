"""Several servers for the same models. A conversation stays on one, since that is where its cache is.

Each server bids for a session with a hash of its address and the session, and the highest bid wins
(rendezvous hashing). So every replica of hstar agrees without sharing anything, and when a server dies
only its own conversations move.

A long prefill is as silent as a server that has frozen. So a silent server is asked for its list of models,
and is down if it leaves that unanswered too. One that lists its models and yet lets a request time out is
down until it has written a token.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from hashlib import blake2b
from math import inf
from secrets import token_hex
from time import monotonic
from typing import Any
from urllib.parse import quote

from hstar.dialects.registry import CHAT, RESPONSES
from hstar.upstream.catalog import Spawn, trouble_with
from hstar.upstream.link import Link
from hstar.upstream.probe import LOAD_TIMEOUT_S, Unreachable
from hstar.upstream.server import Server

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2.0

_Question = Callable[[Link], Coroutine[Any, Any, None]]


class Pool:
    def __init__(self, servers: list[Server], spawn: Spawn, frozen_after: float) -> None:
        self.servers, self._spawn = servers, spawn
        self.patience = frozen_after / 2
        """Seconds for which a server may be silent before it is asked, and then before it answers."""
        self._asking: dict[tuple[Link, _Question], asyncio.Task[None]] = {}
        self._asked: dict[Link, float] = {}
        self._troubles: dict[Link, str | None] = {}

    def ranked(self, session: str, stored: str = "") -> list[Server]:
        """Those that are down come last. `stored` names something that one of them may be known to hold."""
        if len(self.servers) == 1:
            return self.servers
        for link in (server.link for server in self.servers):
            if link.is_down and monotonic() - self._asked.get(link, -inf) > RECHECK_SECONDS:
                self._ask(link, _try_a_token if link.stalled else self._check)
        return sorted(
            self.servers,
            key=lambda each: (not each.link.is_down, stored in each.stored, bid(each.link.url, session)),
            reverse=True,
        )

    def home_of(self, session: str) -> Server:
        return max(self.servers, key=lambda each: bid(each.link.url, session))

    async def is_frozen(self, link: Link) -> bool:
        """For a request that is waiting there."""
        began = monotonic()
        if link.stalled:
            await asyncio.wait([self._ask(link, _try_a_token)], timeout=self.patience)
            return link.stalled is not None
        if link.is_down or began - link.last_heard > self.patience:
            await asyncio.wait([self._ask(link, self._check)])
        return link.is_down and link.last_heard < began

    async def any_that_works(
        self, session: str = "", stored: str = "", headers: Mapping[str, str] | None = None
    ) -> Server:
        """The same one for as long as it does, since a relayed request is not tried twice.

        For a request about the `stored` response, the one that holds it.
        """
        ranked, working = self.ranked(session, stored), list[Server]()
        for server in ranked if len(ranked) > 1 else ():
            if server.link.stalled or (server.link.is_down and working):
                continue
            await asyncio.wait([self._ask(server.link, self._check)])
            if not self._troubles.get(server.link):
                if not stored or stored in server.stored or await _holds(server.link, stored, headers or {}):
                    return server
                working.append(server)
        return (working or ranked)[0]

    def _ask(self, link: Link, question: _Question) -> asyncio.Task[None]:
        """All who want to know wait for the same answer."""
        task = self._asking.get((link, question))
        if task is None or task.done():
            self._asked[link] = monotonic()
            task = self._asking[link, question] = self._spawn("discovery", question(link))
        return task

    async def _check(self, link: Link) -> None:
        asked = monotonic()
        self._troubles[link] = await trouble_with(link, self.patience)
        if link.last_heard < asked and not link.is_unreachable:
            log.warning("The upstream at %s does not answer, so the rest of its pool stands in.", link.url)
            link.is_unreachable = True


async def _try_a_token(link: Link) -> None:
    if link.stalled is None:
        return
    probe, model = link.stalled
    # Never the same twice, which can abort llama.cpp on a hybrid model.
    body = {"model": model, "messages": [{"role": "user", "content": token_hex(2)}], "max_tokens": 1}
    with suppress(Unreachable):
        await probe.ask(CHAT.route, post=body, patience_s=min(link.silence_seconds, LOAD_TIMEOUT_S))
        link.stalled, link.is_unreachable = None, False


async def _holds(link: Link, stored: str, headers: Mapping[str, str]) -> bool:
    with suppress(Unreachable):
        return (await link.probe(headers).ask(f"{RESPONSES.route}/{quote(stored, safe='')}")).ok
    return False


def bid(url: str, session: str) -> bytes:
    return blake2b(f"{url} {session}".encode(), digest_size=8).digest()
