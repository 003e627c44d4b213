"""Holds the profiles: fits them off the event loop, and merges them into the store."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from cachetools import LRUCache

from hstar.background.tasks import Tasks
from hstar.learning.curves import fit_speeds
from hstar.learning.evidence import Evidence, Identity, Observation, dump_evidence, load_evidence
from hstar.learning.profile import Profile
from hstar.learning.report import ProfileReport, report_on
from hstar.settings import Tuning
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store

log = logging.getLogger(__name__)

MAX_PROFILES = 128


class Learner:
    def __init__(self, store: AsyncStore, tasks: Tasks) -> None:
        self._store, self._tasks = store, tasks
        self._profiles: LRUCache[Identity, Profile] = LRUCache(MAX_PROFILES)
        self._fitting: set[Profile] = set()

    async def load(self) -> None:
        for data in (await self._store.read(lambda store: store.profiles()) or {}).values():
            try:
                evidence = load_evidence(data)
            except ValueError as error:
                log.error("Leaving a stored profile alone: %s", error)
                continue
            profile = self._profiles[evidence.identity] = Profile(evidence)
            profile.adopt(evidence.speeds())

    def profile(self, identity: Identity) -> Profile:
        """A profile is remembered only once it has been observed, since clients can name any model."""
        return self._profiles.get(identity) or Profile(Evidence(identity))

    def observe(self, identity: Identity, observation: Observation) -> None:
        profile = self._profiles[identity] = self.profile(identity)
        profile.observe(observation)
        if profile.wants_fit and profile not in self._fitting:
            self._fitting.add(profile)
            self._tasks.spawn("learning", self._fit(profile))

    def reports(self, tuning: Tuning) -> list[ProfileReport]:
        profiles = self._profiles.values()
        return [report_on(each.evidence, each.speeds or each.tentative, tuning) for each in list(profiles)]

    async def flush(self) -> None:
        for profile in [each for each in self._profiles.values() if each.unsaved]:
            unsaved = list(profile.unsaved)
            if stored := await self._store.change(partial(_merge, profile.evidence.identity, unsaved)):
                profile.merged(stored, len(unsaved))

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


def _merge(identity: Identity, observations: Sequence[Observation], store: Store) -> Evidence | None:
    def extended(data: bytes | None) -> bytes:
        evidence = load_evidence(data) if data else Evidence(identity)
        for observation in observations:
            evidence.add(observation)
        return dump_evidence(evidence)

    with suppress(ValueError):  # an unreadable profile was reported at start-up, and is never overwritten
        return load_evidence(store.update_profile(identity.key, extended))
    return None
