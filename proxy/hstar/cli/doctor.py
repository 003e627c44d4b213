"""`hstar doctor`: gather facts about the servers and the store, and print what `diagnosis` makes of them."""

import asyncio
import os
import time
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

import click
import httpx
import orjson
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hstar.cli._options import with_settings
from hstar.doctor import diagnosis
from hstar.doctor.adaptations import of_adaptations
from hstar.doctor.diagnosis import Finding, Level
from hstar.doctor.probe import probe_cache
from hstar.evaluation.client import RequestFailed, new_http_client
from hstar.evaluation.target import find_target, server_name_for, server_names
from hstar.learning.evidence import Evidence, load_evidence
from hstar.settings import Settings
from hstar.store.base import StoreError
from hstar.store.factory import DATABASE_NAME, open_store
from hstar.store.rows import LedgerRow
from hstar.telemetry import display
from hstar.upstream.probe import Unreachable

LEDGER_ROWS = 2000
RECENT_SECONDS = 7 * 86_400
PROBE_PATIENCE_SECONDS = 300
STYLES = {Level.OK: "green", Level.NOTE: "yellow", Level.PROBLEM: "bold red"}


@click.command()
@click.option("--model", help="The model to check.  [default: the one last used, or else the first listed]")
@click.option(
    "--probe/--no-probe",
    default=True,
    show_default=True,
    help="Send three small requests. They load the model, and may displace a cached conversation.",
)
@click.option("--json", "as_json", is_flag=True, help="Write JSON.")
@with_settings("upstream", "upstream_api_key", "window", "state_dir", "store_url")
def command(settings: Settings, model: str | None, probe: bool, as_json: bool) -> None:
    """Check the server, the store and recent traffic, and say what to change.

    Exits with status 1 if something needs fixing.
    """
    findings = asyncio.run(Checkup(settings, probe).run(model))
    problems = sum(finding.level is Level.PROBLEM for finding in findings)
    if as_json:
        click.echo(orjson.dumps(findings, option=orjson.OPT_INDENT_2))
    else:
        _print(findings)
        click.echo(f"\n{problems} to fix." if problems else "\nNothing needs fixing.")
    raise SystemExit(1 if problems else 0)


@dataclass
class Checkup:
    settings: Settings
    probe: bool
    rows: list[LedgerRow] = field(default_factory=list)
    profiles: list[Evidence] = field(default_factory=list)
    windows: dict[str, int] = field(default_factory=dict)

    async def run(self, model: str | None) -> list[Finding]:
        store = self._read_store()
        findings = []
        async with new_http_client(PROBE_PATIENCE_SECONDS) as http:
            for server in server_names(self.settings):
                if not model or self._serves(server, model):
                    findings += await self._check_server(http, server, model or self._usual_model(server))
        traffic = diagnosis.of_traffic(self.rows, self.windows) if store.level is Level.OK else []
        return [*findings, store, *of_adaptations(self.rows, self.profiles), *traffic]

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

    async def _check_server(self, http: httpx.AsyncClient, server: str, model: str | None) -> list[Finding]:
        try:
            target = await find_target(self.settings, model, server=server, load=self.probe)
        except Unreachable as error:
            return [diagnosis.unreachable(str(error))]
        findings = list(diagnosis.of_model(target.upstream.url, target.info, target.set_window))
        if not target.info.known:
            return findings
        if target.window:
            self.windows[target.model] = self.windows[target.info.model] = target.window
        try:
            test = await probe_cache(http, target) if self.probe else None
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


def _print(findings: list[Finding]) -> None:
    table = Table(Column(no_wrap=True), Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
    for finding in findings:
        table.add_row(Text(finding.level, STYLES[finding.level]), Text(display.printable(finding.found)))
        if finding.change:
            table.add_row("", Text(finding.change, "bold"))
    Console().print(table)
