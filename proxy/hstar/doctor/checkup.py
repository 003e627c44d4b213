"""Gathering facts about the servers and the store, for `diagnosis` to judge."""

import os
import secrets
import time
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

from hstar.dialects.base import Reply
from hstar.doctor import diagnosis
from hstar.doctor.diagnosis import CacheTest, Finding, Level
from hstar.evaluation.client import RequestFailed
from hstar.evaluation.target import Target, find_target, server_name_for, server_names
from hstar.jsonio import Json
from hstar.learning.evidence import Evidence, load_evidence
from hstar.messages.items import estimate_tokens
from hstar.settings import Settings
from hstar.store.base import StoreError
from hstar.store.factory import DATABASE_NAME, open_store
from hstar.store.rows import LedgerRow
from hstar.upstream.probe import Unreachable

LEDGER_ROWS = 2000
RECENT_SECONDS = 7 * 86_400
PROBE_PATIENCE_SECONDS = 300
PROBE_TOKENS = 1500
_FILLER = "This sentence only makes the prompt long enough to time. "


@dataclass
class Checkup:
    settings: Settings
    probe: bool
    rows: list[LedgerRow] = field(default_factory=list)
    profiles: list[Evidence] = field(default_factory=list)
    windows: dict[str, int] = field(default_factory=dict)
    one_slot: set[str] = field(default_factory=set)

    async def run(self, model: str | None) -> list[Finding]:
        store = self._read_store()
        findings = []
        for server in server_names(self.settings):
            if not model or self._serves(server, model):
                findings += await self._check_server(server, model or self._usual_model(server))
        traffic = (
            diagnosis.of_traffic(self.rows, self.windows, self.one_slot) if store.level is Level.OK else []
        )
        adaptations = diagnosis.of_adaptations(self.rows, self.profiles)
        return [*findings, store, *adaptations, *traffic, *diagnosis.of_drafting(self.rows)]

    def _read_store(self) -> Finding:
        folder, shared = self.settings.state_dir.absolute(), self.settings.store_url
        try:
            if not shared:
                nearest = next(path for path in (folder, *folder.parents) if path.exists())
                if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                    return diagnosis.unusable_store(f"{nearest} is not a folder that can be written to.")
            if shared or (folder / DATABASE_NAME).exists():
                with closing(open_store(self.settings)) as store:
                    since = time.time() - RECENT_SECONDS
                    self.rows = [row for row in store.latest_rows(LEDGER_ROWS) if row.time >= since]
                    self.profiles = list(map(load_evidence, store.profiles().values()))
        except (StoreError, OSError, ValueError) as error:
            return diagnosis.unusable_store(str(error))
        return Finding(Level.OK, "store", f"State is kept in {'Redis' if shared else folder}.")

    def _usual_model(self, server: str) -> str | None:
        default, upstream = self.settings.default_model, _upstream_of(server)
        if default and self._serves(server, default):
            return default
        # The ledger has the server's own name for a model, which the settings may not know.
        answered = (row for row in reversed(self.rows) if row.outcome == "ok")
        used = (row.model_used for row in answered if _upstream_of(row.upstream) == upstream)
        configured = (model for model in self.settings.models if self._serves(server, model))
        return next(filter(None, chain(used, configured)), None)

    def _serves(self, server: str, model: str) -> bool:
        first = server_name_for(self.settings, self.settings.model_for(model))
        return _upstream_of(server) == _upstream_of(first)

    async def _check_server(self, server: str, model: str | None) -> list[Finding]:
        try:
            target = await find_target(self.settings, model, server=server, load=self.probe)
        except Unreachable as error:
            return [diagnosis.unreachable(str(error))]
        findings = list(diagnosis.of_model(target.upstream.url, target.info, target.set_window))
        if not target.info.known:
            return findings
        if target.info.ignores_parallel:
            self.one_slot.add(target.info.model)
        if target.window:
            self.windows[target.model] = self.windows[target.info.model] = target.window
        try:
            test = await _probe_cache(target) if self.probe else None
        except RequestFailed as error:
            return [*findings, diagnosis.refused(str(error))]
        profile = next((each for each in self.profiles if each.identity == target.identity), None)
        findings += diagnosis.of_cache(target.info, test, profile)
        findings += diagnosis.of_rebuilds(target.info.kind, profile)
        if test:
            findings.append(diagnosis.of_timings(target.info.kind, test.warm))
        return [*findings, diagnosis.of_profile(profile)]


def _upstream_of(server: str) -> str:
    """A server of a pool is named UPSTREAM@URL."""
    return server.partition("@")[0]


async def _probe_cache(target: Target) -> CacheTest:
    """Three small requests that show whether the prefix cache works. Raises RequestFailed."""
    client = target.client(PROBE_PATIENCE_SECONDS)

    async def ask(*messages: Json) -> tuple[Reply, float]:
        return await client.ask({"model": target.model, "messages": messages, "max_tokens": 1})

    tokens = min(PROBE_TOKENS, target.window // 2) if target.window else PROBE_TOKENS
    unseen = {
        "role": "user",
        "content": f"{secrets.token_hex(4)} " + _FILLER * (tokens // estimate_tokens(_FILLER)),
    }
    await ask({"role": "user", "content": "Hello"})  # a server's first request is slow for other reasons
    first, cold_seconds = await ask(unseen)
    answer = {"role": "assistant", "content": first.text or "OK"}
    second, warm_seconds = await ask(unseen, answer, {"role": "user", "content": "Go on."})
    return CacheTest(cold_seconds, warm_seconds, second.usage)
