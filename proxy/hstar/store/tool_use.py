"""Which tools are in use, as notes beside the plans.

A run's note is kept under a hash of its history, as a plan is, so any process finds it from the request
alone. The tally is not updated atomically: runs that race lose a count, and nothing worse.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b

from pydantic import ConfigDict, TypeAdapter, ValidationError

from hstar.dialects.transcript import Transcript
from hstar.preamble.lean import called_in
from hstar.preamble.use import RunUse, Tally
from hstar.store.async_store import AsyncStore
from hstar.store.base import Store

_RUN = TypeAdapter(tuple[RunUse], config=ConfigDict(ser_json_bytes="hex", val_json_bytes="hex"))
_TALLY = TypeAdapter(Tally)


@dataclass(frozen=True)
class ToolUses:
    """One workspace's."""

    store: AsyncStore
    workspace: str
    chosen: str | None = None
    """The tool that the request tells the model to call."""

    async def follow(self, known: RunUse | None, transcript: Transcript) -> RunUse:
        """Count what is new in a request. The store is asked only if something is, or replicas share it."""
        if known and known.having_seen(transcript) is known and not self.store.shared:
            return known
        before = await self.find(known, transcript)
        now = before.having_seen(transcript)

        def put(store: Store) -> bool:
            notes = {self._key + now.link: _RUN.dump_json((now,))}
            if (now.offered, now.called) != (before.offered, before.called):
                notes[self._key] = _TALLY.dump_json(self._tally(store).counting(before, now))
            store.set_notes(notes)
            return True

        if now is not before:
            await self.store.insist(self._key + now.link, put)
        return now

    async def find(self, known: RunUse | None, transcript: Transcript) -> RunUse:
        """What the run began with, or would if it began now. This stores nothing."""
        has_begun = len(transcript.items) > transcript.task_end
        stored = await self.store.read(lambda store: self._latest(store, transcript)) if has_begun else None
        if known and stored:  # a replica may have counted more
            # Or it may have begun the run by itself, while the store was away.
            is_the_runs_own = self.store.shared and stored.noted_at > transcript.task_end
            use = stored if is_the_runs_own else known
            return replace(use, offered=known.offered | stored.offered, called=known.called | stored.called)
        if found := known or stored:
            return found
        tally = await self.store.read(self._tally) or Tally()
        offered = {tool.name for tool in transcript.preamble.functions}
        return RunUse(tally.usual | (offered & {self.chosen or "", *called_in(transcript.items)}))

    def _latest(self, store: Store, transcript: Transcript) -> RunUse | None:
        keys = [self._key + link for link in transcript.chain]
        found = store.find_plans(keys)
        for key in filter(found.__contains__, reversed(keys)):
            with suppress(ValidationError):
                return _RUN.validate_json(found[key][0])[0]
        return None

    def _tally(self, store: Store) -> Tally:
        with suppress(KeyError, ValidationError):
            return _TALLY.validate_json(store.find_plans([self._key])[self._key][0])
        return Tally()

    @cached_property
    def _key(self) -> bytes:
        return b"t" + blake2b(self.workspace.encode(), digest_size=12).digest()
