"""Holds the profiles: fits them off the event loop, and merges them into the store."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from cachetools import LRUCache

from hstar.background.tasks import Tasks
from hstar.learning.curves import fit_speeds
from hstar.learning.evidence import Evidence, Identity, Observation, dump_evidence, load_evidence, surplus
from hstar.learning.obstacles import main_obstacle
from hstar.learning.profile import Profile
from hstar.learning.report import ProfileReport, report_on
from hstar.learning.traffic import Traffic
from hstar.settings import Tuning
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store

log = logging.getLogger(__name__)

MAX_BUSY_MODELS = 64


class Learner:
    def __init__(self, store: AsyncStore, tasks: Tasks) -> None:
        self._store, self._tasks = store, tasks
        self._profiles: dict[Identity, Profile] = {}
        self._fitting: set[Profile] = set()
        self._has_surplus = False
        self._traffic: LRUCache[tuple[str, Identity], Traffic] = LRUCache(MAX_BUSY_MODELS)

    async def load(self) -> None:
        for data in (await self._store.read(lambda store: store.profiles()) or {}).values():
            try:
                evidence = load_evidence(data)
            except ValueError as error:
                log.error("Leaving a stored profile alone: %s", error)
                continue
            self._profiles[evidence.identity] = Profile(evidence)
        self._make_room()
        for profile in self._profiles.values():
            profile.adopt(profile.evidence.speeds())

    def profile(self, identity: Identity) -> Profile:
        """A profile is remembered only once it has been observed, since clients can name any model."""
        return self._profiles.get(identity) or Profile(Evidence(identity))

    def traffic(self, server_url: str, identity: Identity) -> Traffic:
        traffic: Traffic = self._traffic.setdefault((server_url, identity), Traffic())
        return traffic

    def observe(self, identity: Identity, observation: Observation) -> None:
        if identity not in self._profiles:
            self._make_room()
        profile = self._profiles[identity] = self.profile(identity)
        profile.observe(observation)
        obstacle = None if profile.speeds else main_obstacle(profile.evidence.obstacles)
        if obstacle and obstacle is not profile.announced:
            profile.announced = obstacle
            log.warning("%r is not learned yet. %s %s", identity.model[:200], obstacle.cause, obstacle.remedy)
        if profile.wants_fit and profile not in self._fitting:
            self._fitting.add(profile)
            self._tasks.spawn("learning", self._fit(profile))

    def reports(self, tuning: Tuning) -> list[ProfileReport]:
        profiles = self._profiles.values()
        return [report_on(each.evidence, each.speeds or each.tentative, tuning) for each in list(profiles)]

    async def flush(self) -> None:
        # A profile that comes while these are saved is pruned for by the next flush, which saves it.
        had_surplus, self._has_surplus = self._has_surplus, False
        for profile in [each for each in self._profiles.values() if each.unsaved]:
            unsaved = list(profile.unsaved)
            if stored := await self._store.change(partial(_merge, profile.evidence.identity, unsaved)):
                profile.merged(stored, len(unsaved))
        if had_surplus and not await self._store.write(_prune):
            self._has_surplus = True

    def _make_room(self) -> None:
        for identity in surplus(each.evidence for each in self._profiles.values()):
            del self._profiles[identity]
            self._has_surplus = True

    async def _fit(self, profile: Profile) -> None:
        evidence, was_known = profile.evidence, profile.speeds is not None
        try:
            profile.adopt(await asyncio.to_thread(fit_speeds, evidence.samples(), evidence.cache_works))
        finally:
            self._fitting.discard(profile)
        if profile.speeds and not was_known:
            line = profile.speeds.prefill.line
            log.info(
                "Learned %r: prefill S0 %.0f tokens/s, K %.0f.", evidence.identity.model, line.s0, line.k
            )


def _prune(store: Store) -> None:
    """By what the store holds, since another replica may have seen much more of a profile than this one."""
    readable = []
    for data in store.profiles().values():
        with suppress(ValueError):
            readable.append(load_evidence(data))
    for identity in surplus(readable):
        store.delete_profile(identity.key)


def _merge(identity: Identity, observations: Sequence[Observation], store: Store) -> Evidence | None:
    def extended(data: bytes | None) -> bytes:
        evidence = load_evidence(data) if data else Evidence(identity)
        for observation in observations:
            evidence.add(observation)
        return dump_evidence(evidence)

    with suppress(ValueError):  # an unreadable profile was reported at start-up, and is never overwritten
        return load_evidence(store.update_profile(identity.key, extended))
    return None
