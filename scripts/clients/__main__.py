"""Run real clients with `hstar run` against a scripted model.

    .venv/bin/python -m scripts.clients FOLDER [CLIENT...]

A client that is not yet in FOLDER is installed there. The npm ones need Node.js 22.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import click

from scripts.clients.catalog import CLIENTS, installed
from scripts.clients.session import Session, run_session
from scripts.clients.verdict import faults_of


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(CLIENTS)))
@click.option("--keep", is_flag=True, help="Keep the logs and requests of clients that pass, too.")
@click.option("--by-hand", is_flag=True, help="Set each client up as docs/reference/clients.md says instead.")
@click.option("--lean", is_flag=True, help="Run each client with --lean-client.")
def main(folder: Path, names: tuple[str, ...], keep: bool, by_hand: bool, lean: bool) -> None:
    passed = [_try(name, folder, keep, by_hand, lean) for name in names or CLIENTS]
    sys.exit(0 if all(passed) else 1)


def _try(name: str, folder: Path, keep: bool, by_hand: bool, lean: bool) -> bool:
    client, prefix = CLIENTS[name], installed(name, folder)
    scratch = Path(tempfile.mkdtemp(prefix=f"hstar-{name}-")).resolve()
    session = run_session(client, prefix, scratch, by_hand, lean)
    faults = list(faults_of(session))
    click.echo(f"{'FAIL' if faults else 'ok':4} {prefix.name}: {_figures(session)}")
    for fault in faults:
        click.echo(f"       {fault}")
    if faults or keep:
        for kind, requests in ("turns", session.turns), ("side-requests", session.side_requests):
            lines = (json.dumps(request) + "\n" for request in requests)
            (scratch / f"{kind}.jsonl").write_text("".join(lines))
        click.echo(f"       logs and requests are in {scratch}")
    else:
        shutil.rmtree(scratch)
    return not faults


def _figures(session: Session) -> str:
    rows = session.turn_rows
    if not rows:
        return "no request arrived"
    return (
        f"{len(rows)} turns in {len({row.run for row in rows})} runs, "
        f"{sum(row.action == 'compact' for row in rows)} compactions, "
        f"{len(session.side_requests)} side requests, "
        f"{sum(bool(row.prefix_changed) for row in rows)} turns altered by the client; "
        f"{rows[0].input_tokens:,} tokens at first, and at last "
        f"{rows[-1].original_tokens:,} sent as {rows[-1].input_tokens:,}"
    )


main()
