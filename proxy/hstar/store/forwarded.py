"""The plan under which each run's latest prompt reached the model, which is what steering adds to.

The newest stored plan will not do: it may have been made in a pause, and never forwarded.
"""

import logging
from dataclasses import dataclass
from hashlib import blake2b

import orjson
from cachetools import LRUCache

from hstar.compaction.anchor import reanchor
from hstar.compaction.plan import Plan, dump_plan, load_plan, short_hashes
from hstar.conversation.identity import MAX_RUNS
from hstar.conversation.prompt import Prompt, Rendered
from hstar.dialects.transcript import Transcript
from hstar.store.async_store import AsyncStore

log = logging.getLogger(__name__)

MAX_UNWRITTEN = 1024
TOO_SHORT_TO_COMPACT = 1000
_FORWARDED = b"f"

Scope = tuple[str, str, str]
"""The workspace, the model, and the settings that shape plans."""


@dataclass(frozen=True)
class Forwarded:
    plan: Plan | None
    steered: float | None = None
    """The date of the steering that it was served under."""

    def carried_to(self, transcript: Transcript) -> Rendered | None:
        """None if the plan does not apply to this history."""
        plan, items = self.plan, transcript.items
        if plan and (plan.born > len(items) or plan.hashes != short_hashes(items[: plan.reach])):
            plan = reanchor(plan, items)
        return Rendered.of(plan, transcript) if plan else None


class Forwardings:
    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._noted: LRUCache[tuple[Scope, str], object] = LRUCache(MAX_RUNS)
        self._unwritten: LRUCache[bytes, bytes] = LRUCache(MAX_UNWRITTEN)

    def note(self, scope: Scope, run: str, prompt: Prompt, steered: float | None) -> None:
        plan = prompt.plan
        if not (plan or steered or prompt.size > TOO_SHORT_TO_COMPACT):
            return
        mark = (steered, plan and (plan.generation, plan.reach, plan.born))
        if mark != self._noted.get((scope, run)):
            self._noted[scope, run] = mark
            self._unwritten[_key(scope, run)] = (
                orjson.dumps(steered) + b" " + (dump_plan(plan) if plan else b"")
            )

    async def find(self, scope: Scope, *runs: str) -> Forwarded | None:
        """That of the first of these runs that has any."""
        keys = [_key(scope, run) for run in runs]
        notes = {key: [self._unwritten[key]] for key in keys if key in self._unwritten}
        notes = (await self._store.read(lambda store: store.find_plans(keys)) or {}) | notes
        if (note := next((notes[key][-1] for key in keys if key in notes), None)) is None:
            return None
        steered, _, plan = note.partition(b" ")
        try:
            return Forwarded(
                load_plan(plan) if plan else None, None if steered == b"null" else float(steered)
            )
        except ValueError as error:
            log.warning("Ignoring a run's last plan: %s", error)
            return None

    async def share(self) -> None:
        """At once where the next turn may go to another replica."""
        if self._store.shared:
            await self.flush()

    async def flush(self) -> None:
        notes = dict(self._unwritten)
        if notes and await self._store.write(lambda store: store.set_notes(notes)):
            for key, note in notes.items():
                if self._unwritten.get(key) is note:
                    del self._unwritten[key]


def _key(scope: Scope, run: str) -> bytes:
    return _FORWARDED + blake2b(orjson.dumps((*scope, run)), digest_size=16).digest()
