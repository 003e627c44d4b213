"""Just before a session's first turn, get its preamble into a slot, in a way that later sessions can use.

The turn would have had to read the same tokens, so it loses only a few short requests and any saving.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from time import monotonic, time
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter, ValidationError

from hstar.background.tasks import Tasks
from hstar.compactor.routed import RoutedRequest
from hstar.conversation.identity import Kin, Kinship
from hstar.dialects.base import Dialect
from hstar.jsonio import Json
from hstar.policy.warm_start import (
    LEAST_TOKENS,
    File,
    Shelf,
    chain_of,
    chain_to,
    steady_part,
    steps_for,
    usable,
)
from hstar.store.async_store import AsyncStore
from hstar.telemetry.metrics import Metrics, contained
from hstar.upstream.dispatch import UpstreamResponse
from hstar.upstream.kinds.llamacpp_chat import preamble_as_chat
from hstar.upstream.probe import Unreachable
from hstar.upstream.routing import Route
from hstar.upstream.server import Server
from hstar.upstream.slots import Declined, Slots, states

REST_SECONDS = 86_400
_OWN_CACHING = ("id_slot", "lora", "cache_prompt")
_SHELF = TypeAdapter(Shelf)

Send = Callable[[], Awaitable[UpstreamResponse]]


@dataclass(frozen=True, slots=True)
class _Parent:
    run: str
    tokens: int
    file: File | None = None


@dataclass
class _Traffic:
    """On one server."""

    preparing: asyncio.Lock = field(default_factory=asyncio.Lock)
    titles: int = 0
    last: _Parent | None = None
    """The run that was answered last, which any subagent that comes next has displaced."""
    displaced: _Parent | None = None

    async def title(self, send: Send) -> UpstreamResponse:
        """Clients ask for one as a session begins. It has no cache to lose, so it does not make the server
        count as busy. But it would empty the slot between two steps, so it waits for the last.
        """
        async with self.preparing:
            self.titles += 1
        try:
            return await send()
        finally:
            self.titles -= 1

    async def require_quiet(self, route: Route, own_slot: int | None = None) -> list[Json]:
        """The slots' states. Others may use the server directly, so it is asked before each step."""
        link = route.server.link
        listed = await states(link.probe(route.headers))
        busy = [each["id"] for each in listed if each.get("is_processing")]
        if max(len(busy), link.in_flight - 1) > self.titles or own_slot in busy:
            raise Declined
        return listed


@dataclass
class Visit:
    """The work before one turn, and what its reply should show."""

    route: Route
    traffic: _Traffic
    slots: Slots
    key: bytes
    shelf: Shelf
    budget: float
    is_untouched: bool
    """No slot has been used since the model was loaded."""
    prepared: int = 0
    """Tokens put into a slot."""
    shared: int = 0
    """Tokens that the server read for an earlier session."""
    unsaved_parent: int = 0
    """Tokens that the run had, before a subagent came."""

    @property
    def hybrid(self) -> bool:
        return bool(self.shelf.hybrid if self.slots.hybrid is None else self.slots.hybrid)

    async def start(self, dialect: Dialect, body: Json) -> None:
        slots, chat = self.slots, preamble_as_chat(dialect, body)
        if chat is None or (slots.hybrid is False and not slots.can_save):
            return
        text = await slots.preamble(chat)
        tokens = await slots.tokens(text)
        steady = len(await slots.tokens(steady_part(text))) if self.hybrid else 0
        chain, boot = chain_of(tokens), "" if self.is_untouched else slots.boot
        plan = partial(steps_for, chain=chain, steady=steady, hybrid=self.hybrid, budget=self.budget)
        shelf = self.shelf if slots.can_save else self.shelf.without(*self.shelf.files)
        steps = plan(shelf, boot=boot)
        self.shared, self.shelf = shelf.shared(chain, boot), self.shelf.having_seen(chain, slots.boot)
        if steps.empty or steps.restore:
            slot = await self._take()
            for file in steps.empty:
                await slots.empty(slot, file.number)
                self.shelf = self.shelf.without(file)
            if steps.restore and await self._restore(slot, steps.restore):
                self.prepared = usable(steps.restore, chain, self.hybrid)
            elif steps.restore:  # the others have probably gone the same way
                steps = plan(shelf.without(*shelf.files), boot="")
        for stop in steps.stops:
            slot = await self._read(tokens[:stop])
            if stop in steps.saves:
                await self._save(slot, self.shelf.free_number, chain_to(chain, stop), range(stop, stop + 1))

    async def put_away(self, parent: _Parent) -> None:
        """A hybrid's file would be of no use unless the client sent the last reply back token for token."""
        number = self.shelf.number_for_parent(parent.tokens, self.budget)
        if number is None or self.hybrid or not self.shelf.loses_parents:
            return
        slot = max(await self.traffic.require_quiet(self.route), key=lambda each: each.get("id_task", -1))[
            "id"
        ]
        file = await self._save(slot, number, "", range(parent.tokens - 2, parent.tokens + 2))
        self.traffic.displaced = replace(parent, file=file)

    async def bring_back(self, parent: _Parent) -> None:
        if parent.file in self.shelf.files and parent.file:
            await self._restore(await self._take(), parent.file)
        else:
            self.unsaved_parent = parent.tokens

    def judged(self, response: UpstreamResponse) -> Shelf:
        """The shelf, with what the turn's reply shows."""
        shelf, usage, span = self.shelf, response.reply.usage, response.span
        if (cached := usage.cached_tokens) is None or span.overlapped:
            return shelf
        seconds = usage.prefill_seconds or (response.first_output or span.started) - span.started
        lost, read = self.unsaved_parent - cached, max(1, (usage.prompt_tokens or 0) - cached)
        if lost >= LEAST_TOKENS and shelf.file_beats(self.unsaved_parent, seconds * lost / read):
            return replace(shelf, loses_parents=True)
        if cached < self.prepared / 2:
            return replace(shelf, resting_until=time() + REST_SECONDS)
        if shelf.hybrid is None and self.shared >= LEAST_TOKENS and cached < 0.9 * self.shared:
            return replace(shelf, hybrid=True)
        return shelf

    async def _take(self) -> int:
        await self.traffic.require_quiet(self.route)
        slot = await self.slots.take()
        await self.traffic.require_quiet(self.route, slot)
        return slot

    async def _read(self, tokens: list[int]) -> int:
        await self.traffic.require_quiet(self.route)
        nearly = await self.slots.read_nearly(tokens)
        await self.traffic.require_quiet(self.route, nearly.slot)
        cached = (await self.slots.read_exactly(tokens, nearly)).cached
        self.prepared, self.shelf = len(tokens), replace(self.shelf, hybrid=cached < len(tokens) - 1)
        if cached < len(tokens) / 2:  # it keeps no checkpoints, so every stop costs a reading
            self.shelf = replace(self.shelf, resting_until=time() + REST_SECONDS)
            raise Declined
        return nearly.slot

    async def _save(self, slot: int, number: int, chain: str, expected: range) -> File | None:
        tokens, size = await self.slots.save(slot, number)
        file = File(number, chain if tokens in expected else "", max(tokens, 1), size)
        # Whatever was written counts against the budget.
        self.shelf = self.shelf.holding(file)
        return file if tokens in expected else None

    async def _restore(self, slot: int, file: File) -> bool:
        worked = await self.slots.restore(slot, file.number) == file.tokens
        self.shelf = self.shelf.holding(file) if worked else self.shelf.without(file)
        return worked


@dataclass(frozen=True)
class WarmStarts:
    store: AsyncStore
    tasks: Tasks
    metrics: Metrics
    budget: float
    """Bytes of slot files for each model on each server."""
    _traffic: WeakKeyDictionary[Server, _Traffic] = field(default_factory=WeakKeyDictionary, init=False)

    async def around(
        self, routed: RoutedRequest, kinship: Kinship, body: Json, send: Send
    ) -> UpstreamResponse:
        """Prepare the server, and `send` the body. Only that can fail."""
        route, tuning = routed.route, routed.tuning
        if not (route.backend.has_slots and tuning.prewarm and route.server.is_local) or tuning.shadow:
            return await send()
        traffic = self._traffic.get(route.server) or self._traffic.setdefault(route.server, _Traffic())
        if kinship.kin is Kin.SIDE_REQUEST:
            return await (traffic.title(send) if kinship.parent is None else send())
        visit = await self._prepare(routed, kinship, body, traffic)
        response = await send()
        usage = response.reply.usage
        traffic.last = _Parent(kinship.run.id, (usage.prompt_tokens or 0) + (usage.output_tokens or 0))
        if visit and (shelf := visit.judged(response)) != visit.shelf:
            self._keep(visit.key, shelf)
        return response

    async def _prepare(
        self, routed: RoutedRequest, kinship: Kinship, body: Json, traffic: _Traffic
    ) -> Visit | None:
        last, away = traffic.last, traffic.displaced
        leaving = last if last and kinship.kin is Kin.SUBAGENT and last.run == kinship.parent else None
        back = away if away and away.run == kinship.run.id else None
        if leaving or back:
            traffic.displaced = leaving
        begins = kinship.run.trail.said_before is None and routed.request.preamble.size >= LEAST_TOKENS
        if not (begins or leaving or back) or any(key in body for key in _OWN_CACHING):
            return None
        if traffic.preparing.locked() or routed.route.server.link.in_flight > traffic.titles:
            return None

        visit = None
        with contained(self.metrics, "prewarm"), suppress(Declined, Unreachable):
            async with traffic.preparing, self._visiting(routed.route, traffic) as visit:
                if leaving:
                    await visit.put_away(leaving)
                if back:
                    await visit.bring_back(back)
                elif begins:
                    await visit.start(routed.dialect, body)
        return visit

    @asynccontextmanager
    async def _visiting(self, route: Route, traffic: _Traffic) -> AsyncIterator[Visit]:
        link, began = route.server.link, monotonic()
        is_untouched = all("id_task" not in each for each in await traffic.require_quiet(route))
        slots = await Slots.at(link.probe(route.headers))
        key = blake2b(f"shelf {link.url} {slots.model}".encode(), digest_size=16).digest()
        shelf = await self._shelf(key)
        if shelf is None or shelf.resting_until > time():
            raise Declined
        visit = Visit(route, traffic, slots, key, shelf, self.budget if slots.can_save else 0, is_untouched)
        try:
            with link.span():
                yield visit
        finally:
            if visit.shelf != shelf:
                self._keep(key, visit.shelf)
            if visit.prepared:
                self.metrics.prewarm("done", monotonic() - began)

    async def _shelf(self, key: bytes) -> Shelf | None:
        """Read each time, since every `hstar run` is a process of its own. None if the store is failing."""
        found = await self.store.read(lambda store: store.find_plans([key]))
        if found is None:
            return None
        with suppress(KeyError, ValidationError):
            return _SHELF.validate_json(found[key][0])
        return Shelf()

    def _keep(self, key: bytes, shelf: Shelf) -> None:
        notes = {key: _SHELF.dump_json(shelf)}
        self.tasks.spawn("prewarm", self.store.write(lambda store: store.set_notes(notes)))
