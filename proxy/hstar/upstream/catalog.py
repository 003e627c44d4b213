"""What one upstream says of its models and its health, kept fresh as it starts, restarts and swaps them."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

from cachetools import LRUCache

from hstar.upstream.discovery import BACKENDS, describe, identify
from hstar.upstream.kinds.base import ModelInfo, ServerKind
from hstar.upstream.link import DENIED, Link
from hstar.upstream.probe import ASK_TIMEOUT_S, NotReady, Unreachable

log = logging.getLogger(__name__)

MAX_MODELS = 256

Spawn = Callable[[str, Coroutine[Any, Any, None]], asyncio.Task[None]]
"""Starts work in the background, under the name by which its failure is counted."""

DENIAL_SECONDS = 30.0
"""A denied request counts for this long, or an hstar that is not ready would never be sent a good key."""


@dataclass(slots=True)
class _Description:
    info: ModelInfo
    expires: float
    breaks: int
    loaded_by_us: bool
    """Or else its window may be one that some request set for itself."""


class Catalog:
    def __init__(self, link: Link, spawn: Spawn) -> None:
        self._link, self._spawn = link, spawn
        self.kind: ServerKind | None = None
        self._entries: LRUCache[str, _Description] = LRUCache(MAX_MODELS)
        self._asking: dict[str, asyncio.Task[None]] = {}
        self.refused_at: LRUCache[str, int] = LRUCache(MAX_MODELS)
        """Windows that overflow errors have shown, by model."""

    async def describe(self, model: str, headers: Mapping[str, str], load: bool) -> ModelInfo:
        entry = self._entries.get(model)
        trusted = entry is not None and await self._trusts(entry, headers, load)
        if not trusted or (entry and entry.expires < monotonic()):
            if model not in self._asking:
                self._asking[model] = self._spawn("discovery", self._ask(model, headers, load))
            if not trusted:
                await asyncio.wait([self._asking[model]])
                entry = self._entries.get(model)
        return entry.info if entry else ModelInfo(self.kind or ServerKind.GENERIC, model, None, known=False)

    async def trouble(self) -> str | None:
        """Asked without a client's key, a guarded server looks generic, so a known kind is left alone."""
        trouble = await trouble_with(self._link)
        kind = await self._identify({}) if not trouble and self.kind is None else None
        if kind and self.kind is None:  # a request may have found out meanwhile
            self._recognise(kind)
        return trouble

    def lacks(self, model: str) -> bool:
        """Whether it has lately said that it has no such model."""
        entry = self._entries.get(model)
        return entry is not None and not entry.info.known and entry.expires > monotonic()

    def expire(self, model: str) -> None:
        if entry := self._entries.get(model):
            entry.expires = 0.0

    async def _identify(self, headers: Mapping[str, str]) -> ServerKind | None:
        try:
            return await identify(self._link.probe(headers))
        except Unreachable:
            return None

    def _recognise(self, kind: ServerKind) -> None:
        if kind is not self.kind:
            log.info("The upstream at %s is %s.", self._link.url, kind)
        self.kind = kind

    async def _trusts(self, entry: _Description, headers: Mapping[str, str], load: bool) -> bool:
        """Most servers say when a prompt is too long, so an old answer will do."""
        link = self._link
        if entry.breaks != link.breaks or not entry.info.known:
            return False
        unchanged = BACKENDS[entry.info.kind].unchanged
        if unchanged is None or not load or entry.info.remote:
            return True
        return entry.loaded_by_us and await unchanged(link.probe(headers), entry.info)

    async def _ask(self, model: str, headers: Mapping[str, str], load: bool) -> None:
        link, before = self._link, self._entries.get(model)
        try:
            settled = before and before.info.window and before.breaks == link.breaks
            kind = self.kind if settled else await self._identify(headers)
            if kind is None:
                return
            self._recognise(kind)
            info = await describe(link.probe(headers), kind, model, load=load)
        except Unreachable:
            return
        finally:
            del self._asking[model]
        if info.known and (before is None or before.info.window != info.window):
            log.info("%r has a window of %s tokens.", info.model[:200], info.window or "unknown")
        backend = BACKENDS[kind]
        restarted = before and (before.info != info or before.breaks != link.breaks)
        if restarted or (info.window and backend.states_window):
            self.refused_at.pop(model, None)
        is_checked_each_time = backend.unchanged and load and info.known
        expires = inf if is_checked_each_time else monotonic() + backend.fresh_seconds
        self._entries[model] = _Description(info, expires, link.breaks, load)


async def trouble_with(link: Link, patience: float = ASK_TIMEOUT_S) -> str | None:
    """Why the upstream is of no use, even if something answers there, as the end of a sentence about it."""
    try:
        status = (await link.probe({}).ask("/v1/models", patience_s=patience)).status
    except Unreachable as error:
        if isinstance(error, NotReady):
            link.last_heard = monotonic()
        return "does not answer"
    link.heard()
    if link.last_served > link.last_failed:
        return None
    if status >= 500:
        return f"answers {status}"
    # The probe cannot tell by itself: it has no client's key, and a server may list its models to anyone.
    never_served = link.last_served < 0 and monotonic() - link.last_failed < DENIAL_SECONDS
    denial = link.failed_with if never_served and link.failed_with in DENIED else None
    if link.upstream.api_key and (denial or status in DENIED):
        return f"refuses hstar's key with {denial or status}"
    return f"has answered {denial} to every request, and needs a key" if denial else None
