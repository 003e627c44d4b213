"""Which run a request belongs to, and what has been asked for each run.

Both outlast a restart as notes beside the plans: a run's id under each mark of its trail, and its steering
under its id. Neither holds any text of the conversation.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from time import monotonic, time

from cachetools import LRUCache

from hstar.clients.registry import client_named, summarised_by
from hstar.messages.items import Item
from hstar.runs.ids import new_run_id
from hstar.runs.steering import UNSTEERED, Steering, dump_steering, load_steering
from hstar.runs.trail import Trail, marks_of, trail_of
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store
from hstar.store.prompts import HeldPrompts

log = logging.getLogger(__name__)

MAX_RUNS = 4096
MAX_ALIKE = 128
"""Runs that are remembered at one mark, such as agents that all begin on one task."""
WAITING_SECONDS = 600
"""A run that has been silent for longer yields to a newer one at the same mark."""
REREAD_SECONDS = 3600
"""Reading a run's steering is what keeps it from expiring."""
_MARK, _STEERING = b"m", b"s"


@dataclass(eq=False, slots=True)
class _Run:
    id: str
    workspace: str
    trail: Trail | None = None
    began: float = field(default_factory=monotonic)
    seen: float = -inf
    steering: Steering = UNSTEERED
    steering_read: float = -inf


@dataclass(frozen=True, slots=True)
class RunTurn:
    """A run as one of its turns finds it."""

    id: str
    steering: Steering = UNSTEERED
    client_compacted: str | None = None
    """The client's name, if it has just compacted its own history."""


class Runs:
    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._by_id: LRUCache[tuple[str, str], _Run] = LRUCache(MAX_RUNS)
        self._at_mark: LRUCache[bytes, list[_Run]] = LRUCache(MAX_RUNS)
        self._by_tip: LRUCache[tuple[str, bytes], _Run] = LRUCache(4 * MAX_RUNS)
        self._unwritten: LRUCache[_Run, bytes] = LRUCache(MAX_RUNS)
        self._steering = asyncio.Lock()
        self.prompts = HeldPrompts()

    async def follow(self, workspace: str, conversation: str, items: Sequence[Item], agent: str) -> RunTurn:
        trail = trail_of(conversation, items)
        run = self._in_step(trail) or self._edited(workspace, trail)
        run = run or await self._further_back(workspace, trail, items)
        shrank = bool(run and run.trail and trail.shrank_from(run.trail))
        culprit = summarised_by(items) if shrank or run is None else None
        run = run or self._begin(workspace)
        self._move(run, trail)
        if self._store.shared:
            await self.flush()  # the next turn may go to another replica
        return RunTurn(
            run.id, await self._steering_of(run), culprit or (client_named(agent) if shrank else None)
        )

    def abandon(self, workspace: str, run_id: str) -> None:
        """A first turn failed. Its retry will be a new run, whose second turn this one must not claim."""
        run = self._by_id.get((workspace, run_id))
        if run and run.trail and run.trail.previous_mark is None:
            self._leave(run)

    def has_served(self, workspace: str, run_id: str) -> bool:
        run = self._by_id.get((workspace, run_id))
        return run is not None and run.trail is not None

    async def steering(self, workspace: str, run_id: str) -> Steering:
        return await self._steering_of(self._known(workspace, run_id))

    async def steering_for(self, conversation: str, items: Sequence[Item]) -> Steering:
        """For a request that is no turn, such as a count of tokens."""
        run = self._in_step(trail_of(conversation, items))
        return await self._steering_of(run) if run else UNSTEERED

    async def steer(self, workspace: str, run_id: str, change: Callable[[Steering], Steering]) -> bool:
        """False, with nothing changed, if it cannot be stored."""
        async with self._steering:
            run = self._known(workspace, run_id)
            steering = change(await self._steering_of(run))
            await self.flush()
            if stored := await self._save(run, steering):
                run.steering = steering
            return stored

    async def flush(self) -> None:
        marks, self._unwritten = dict(self._unwritten), LRUCache(MAX_RUNS)
        notes = {_MARK + mark: run.id.encode() for run, mark in marks.items()}
        if notes and not await self._store.write(lambda store: store.set_notes(notes)):
            for run, mark in marks.items():
                self._unwritten.setdefault(run, mark)

    def _in_step(self, trail: Trail) -> _Run | None:
        """The run that was one step behind this request, or else one that is repeating it."""
        if trail.previous_mark is None:
            return None
        return self._waiting_at(trail.previous_mark) or self._waiting_at(trail.mark)

    def _waiting_at(self, mark: bytes) -> _Run | None:
        """Runs that look alike take their turns in order."""
        alike = self._at_mark.get(mark, [])
        active = (run for run in alike if monotonic() - run.seen < WAITING_SECONDS)
        return next(active, None) or max(alike, key=lambda run: run.seen, default=None)

    def _edited(self, workspace: str, trail: Trail) -> _Run | None:
        """The run whose newest replies this request has, though what came before them has changed."""
        known = filter(None, (self._by_tip.get((workspace, tip)) for tip in trail.tips))
        return next((run for run in known if run.trail and trail.may_continue(run.trail)), None)

    async def _further_back(self, workspace: str, trail: Trail, items: Sequence[Item]) -> _Run | None:
        """After a restart, or turns that went elsewhere."""
        if trail.previous_mark is None:
            return None
        marks = marks_of(trail.conversation, items)
        # Every run of the task once had the first mark, so it tells something only of a second turn.
        keys = [_MARK + mark for mark in marks[trail.previous_mark != marks[0] :]]
        # Many chats open with a made-up exchange and so look like a second turn. Asking the store for
        # each would cost more than the rest of the request, only to keep a one-turn run's id over a restart.
        worth_asking = self._store.shared or trail.previous_mark != marks[0]
        stored = (
            await self._store.read(lambda store: store.find_plans(keys)) if worth_asking else None
        ) or {}
        for mark in reversed(marks):
            if run := self._waiting_at(mark):
                return run
            if ids := stored.get(_MARK + mark):
                run = self._known(workspace, ids[-1].decode(errors="replace"))
                return run if run.trail is None or run.trail.mark in marks else await self._fork(run)
        return None

    async def _fork(self, parent: _Run) -> _Run:
        """The client went back some steps, and its user's wishes go with it."""
        run, steering = self._begin(parent.workspace), await self._steering_of(parent)
        run.steering = steering
        if steering != UNSTEERED:
            await self._save(run, steering)
        return run

    def _begin(self, workspace: str) -> _Run:
        run = self._known(workspace, new_run_id(os.urandom(4), time()))
        run.steering_read = monotonic()
        return run

    def _known(self, workspace: str, run_id: str) -> _Run:
        run: _Run = self._by_id.setdefault((workspace, run_id), _Run(run_id, workspace))
        return run

    def _move(self, run: _Run, trail: Trail) -> None:
        self._leave(run)
        run.trail, run.seen = trail, monotonic()
        alike = [*self._at_mark.get(trail.mark, []), run][-MAX_ALIKE:]
        if trail.previous_mark:  # a rerun has caught up with those that fell silent before it began
            alike.sort(key=lambda each: each.seen < run.began)
        self._at_mark[trail.mark] = alike
        self._by_tip.update({(run.workspace, tip): run for tip in trail.tips})
        self._by_id[run.workspace, run.id], self._unwritten[run] = run, trail.mark

    def _leave(self, run: _Run) -> None:
        if run.trail and (
            others := [each for each in self._at_mark.pop(run.trail.mark, []) if each is not run]
        ):
            self._at_mark[run.trail.mark] = others

    async def _steering_of(self, run: _Run) -> Steering:
        if self._store.shared or monotonic() - run.steering_read > REREAD_SECONDS:
            before = run.steering
            stored = await self._store.read(lambda store: read_steering(store, run.workspace, run.id))
            if stored is not None and run.steering is before:
                run.steering, run.steering_read = stored, monotonic()
        return run.steering

    async def _save(self, run: _Run, steering: Steering) -> bool:
        note = {_steering_key(run.workspace, run.id): dump_steering(steering)}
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
