"""Stored plans, which are keyed by caller, model, settings and the chain's hash at their reach."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import orjson

from hstar.compaction.anchor import anchors_of, candidate_anchors, reanchor
from hstar.compaction.plan import Plan, dump_plan, load_plan
from hstar.conversation.prompt import Prompt, Rendered
from hstar.dialects.transcript import Transcript
from hstar.runs.steering import Steering, plan_basis
from hstar.settings import Tuning
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store

log = logging.getLogger(__name__)

ANCHORS_TRIED = 6
_BY_CHAIN, _BY_ANCHOR = b"c", b"a"


@dataclass(frozen=True)
class Plans:
    """One workspace's plans for one model, made under these settings and this steering."""

    store: AsyncStore
    workspace: str
    model: str
    tuning: Tuning
    steering: Steering
    stand_in: str = ""
    """A server that stands in for the conversation's own. It adds to that one's plans, for itself alone."""

    @property
    def shared(self) -> bool:
        return self.store.shared

    async def latest(self, prompt: Prompt) -> Prompt:
        """The prompt under the stored plan that reaches furthest, or its own if that reaches further.

        Replicas that planned apart while the store was away come to agree here: the store's plan wins a tie,
        and a plan that the store lacks is added.
        """
        transcript, held = prompt.transcript, prompt.plan
        links = transcript.chain[held.reach - 1 if held else 0 :]
        found = await self._find(_BY_CHAIN, links)
        stored = [plan for plan in found or () if plan.born <= len(transcript.items)]
        best = max(stored, key=_progress, default=None)
        if held and found is not None and (best is None or _progress(best) < _progress(held)):
            added = await self.add(held, transcript)
            return prompt if added.plan is held else added
        return prompt if best is None or best == held else Prompt(transcript, Rendered.of(best, transcript))

    async def reanchored(self, transcript: Transcript, beyond: int) -> Prompt | None:
        """The prompt under a plan made before the client edited an early message, if one reaches further."""
        items = transcript.items
        found = await self._find(_BY_ANCHOR, candidate_anchors(items)) or []
        for plan in reversed(found[-ANCHORS_TRIED:]):
            moved = await asyncio.to_thread(reanchor, plan, items)
            if moved and moved.reach > beyond:
                return await self.add(moved, transcript)
        return None

    async def add(self, plan: Plan, transcript: Transcript) -> Prompt:
        """Store a plan before it is used. If a replica got there first, use that one's."""
        data = dump_plan(plan)
        chained = self._key(_BY_CHAIN, transcript.chain[plan.reach - 1])
        anchored = [self._key(_BY_ANCHOR, anchor) for anchor in anchors_of(plan, transcript.items)]

        def put(store: Store) -> bytes:
            winner = store.add_plan(chained, plan.generation, data)
            for key in anchored:
                store.add_plan(key, plan.generation, winner)
            return winner

        winner = await self.store.insist((chained, plan.generation), put) or data
        if winner != data:
            plan = next(iter(_readable([winner])), plan)
        return Prompt(transcript, Rendered.of(plan, transcript))

    async def _find(self, index: bytes, hashes: Iterable[bytes]) -> list[Plan] | None:
        """Oldest first. None if the store is failing."""
        keys = [index + scope + each for each in hashes for scope in self._scopes]
        found = await self.store.read(lambda store: store.find_plans(keys))
        if found is None:
            return None
        plans = _readable(data for generations in found.values() for data in generations)
        return sorted(plans, key=lambda plan: (plan.generation, plan.reach))

    def _key(self, index: bytes, digest: bytes) -> bytes:
        return index + self._scopes[-1] + digest

    @cached_property
    def _scopes(self) -> list[bytes]:
        """New plans go in the last. Version 0.1.0 noted no basis, so its plans suit any settings."""
        # Plans made in the shadow must not come into force when the shadow is lifted.
        unnoted = (self.workspace, self.model, self.tuning.shadow)
        noted = (*unnoted, plan_basis(self.tuning, self.steering))
        scopes: list[tuple[object, ...]] = [noted] if self.steering.shapes_plans else [unnoted, noted]
        scopes += [(*noted, self.stand_in)] if self.stand_in else []
        return [blake2b(orjson.dumps(scope), digest_size=12).digest() for scope in scopes]


def _progress(plan: Plan) -> tuple[int, int]:
    return plan.reach, plan.generation


def _readable(stored: Iterable[bytes]) -> list[Plan]:
    plans = []
    for data in stored:
        try:
            plans.append(load_plan(data))
        except ValueError as error:
            log.warning("Ignoring a stored plan: %s", error)
    return plans
