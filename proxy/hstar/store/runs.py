"""The runs: the resolver with the store behind it, and what has been asked for each run.

Both outlast a restart as notes beside the plans: a run's id under each of its waymarks, and its steering
under its id. Neither holds any text of the conversation.
"""

import asyncio
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import monotonic, time

from cachetools import LRUCache

from hstar.conversation.identity import MAX_RUNS, Kin, Kinship, Resolver, new_run_id
from hstar.conversation.notes import keys_now, waymarks
from hstar.conversation.trail import Trail, mark_of, trail_of
from hstar.dialects.transcript import Transcript
from hstar.runs.steering import UNSTEERED, Steering, dump_steering, load_steering
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store
from hstar.store.forwarded import Forwardings
from hstar.store.prompts import HeldPrompts

log = logging.getLogger(__name__)

REREAD_SECONDS = 3600
"""Reading a run's steering is what keeps it from expiring."""
_STEERING = b"s"


@dataclass(slots=True)
class _Wishes:
    steering: Steering = UNSTEERED
    read: float = -inf
    rings: int = 0
    served: bool = False
    """By this process. Another may be writing to the same store."""


class Runs:
    def __init__(self, store: AsyncStore, folder: str | None = None) -> None:
        """`folder` is where they all work, if this hstar was started for one client."""
        self._store, self.folder = store, folder
        self.resolver = Resolver(lambda: new_run_id(os.urandom(4), time()))
        self.prompts = HeldPrompts()
        self.forwardings = Forwardings(store)
        self._wishes: LRUCache[tuple[str, str], _Wishes] = LRUCache(MAX_RUNS)
        self._unwritten: LRUCache[str, dict[bytes, bytes]] = LRUCache(MAX_RUNS)
        self._steering = asyncio.Lock()

    async def follow(self, workspace: str, transcript: Transcript) -> tuple[Kinship, Steering]:
        trail = trail_of(transcript)
        kinship = self.resolver.at_once(workspace, transcript, trail, monotonic())
        if kinship is None:
            notes = await self._notes(workspace, transcript, trail)
            kinship = self.resolver.from_further_back(workspace, transcript, trail, monotonic(), notes)
        run = kinship.run
        if kinship.kin is not Kin.CONTINUATION:
            steering = await self.steering(workspace, kinship.parent or "") if kinship.inherits else UNSTEERED
            self._wishes[workspace, run.id] = _Wishes(steering, monotonic(), self._store.rings())
            if steering != UNSTEERED:
                await self._save(workspace, run.id, steering)
        if kinship.kin is not Kin.SIDE_REQUEST:
            unwritten = self._unwritten[run.id] = {}
            for own_key, any_key in keys_now(workspace, transcript, trail):
                unwritten |= {own_key: f"{run.id} {run.name}".encode(), any_key: run.id.encode()}
        if self._store.shared:
            await self.flush()  # the next turn may go to another replica
        self._wishes.setdefault((workspace, run.id), _Wishes()).served = True
        return kinship, await self.steering(workspace, run.id)

    def has_served(self, workspace: str, run_id: str) -> bool:
        wishes = self._wishes.get((workspace, run_id))
        return wishes is not None and wishes.served

    async def steering(self, workspace: str, run_id: str) -> Steering:
        wishes: _Wishes = self._wishes.setdefault((workspace, run_id), _Wishes())
        rings = self._store.rings()
        if self._store.shared or rings != wishes.rings or monotonic() - wishes.read > REREAD_SECONDS:
            before = wishes.steering
            stored = await self._store.read(lambda store: read_steering(store, workspace, run_id))
            if stored is not None and wishes.steering is before:
                wishes.steering, wishes.read, wishes.rings = stored, monotonic(), rings
        return wishes.steering

    async def steer(self, workspace: str, run_id: str, change: Callable[[Steering], Steering]) -> bool:
        """False, with nothing changed, if it cannot be stored."""
        async with self._steering:
            before = await self.steering(workspace, run_id)
            steering = before if (wanted := change(before)) == before else wanted.dated(time())
            await self.flush()
            if stored := await self._save(workspace, run_id, steering) and await self._store.write(
                lambda store: store.ring()
            ):
                self._wishes.setdefault((workspace, run_id), _Wishes()).steering = steering
            return stored

    async def flush(self) -> None:
        await self.forwardings.flush()
        unwritten, self._unwritten = dict(self._unwritten), LRUCache(MAX_RUNS)
        notes = {key: note for each in unwritten.values() for key, note in each.items()}
        if notes and not await self._store.write(lambda store: store.set_notes(notes)):
            for run_id, each in unwritten.items():
                self._unwritten.setdefault(run_id, each)

    async def _notes(self, workspace: str, transcript: Transcript, trail: Trail) -> dict[bytes, str]:
        # Many chats open with a made-up exchange and so look like a second turn. Asking the store for
        # each would cost more than the rest of the request, only to keep a one-turn run's id over a restart.
        if trail.said_before == mark_of([]) and not self._store.shared:
            return {}
        marks = waymarks(workspace, transcript, trail)
        keys = [key for mark in marks for key in (mark.own_key, mark.any_key)]
        stored = await self._store.read(lambda store: store.find_plans(keys)) or {}
        return {key: notes[-1].decode(errors="replace") for key, notes in stored.items() if notes}

    async def _save(self, workspace: str, run_id: str, steering: Steering) -> bool:
        note = {_steering_key(workspace, run_id): dump_steering(steering)}
        return await self._store.write(lambda store: store.set_notes(note))


def read_steering(store: Store, workspace: str, run_id: str) -> Steering:
    key = _steering_key(workspace, run_id)
    try:
        return next(map(load_steering, store.find_plans([key]).get(key, [])), UNSTEERED)
    except ValueError as error:
        log.warning("Ignoring what was asked for run %s: %s", run_id, error)
        return UNSTEERED


def _steering_key(workspace: str, run_id: str) -> bytes:
    return _STEERING + f"{run_id} {workspace}".encode()
