"""`hstar doctor`"""

import asyncio

import click
import orjson
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from hstar.cli._options import with_settings
from hstar.doctor.checkup import Checkup
from hstar.doctor.diagnosis import Finding, Level
from hstar.settings import Settings
from hstar.telemetry import display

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


def _print(findings: list[Finding]) -> None:
    table = Table(Column(no_wrap=True), Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
    for finding in findings:
        table.add_row(Text(finding.level, STYLES[finding.level]), Text(display.printable(finding.found)))
        if finding.change:
            table.add_row("", Text(finding.change, "bold"))
    Console().print(table)
