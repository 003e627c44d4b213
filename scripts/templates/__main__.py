"""Run real clients through hstar against real servers and chat templates, and print a table.

    .venv/bin/python -m scripts.templates FOLDER TEMPLATES [--client NAME] [--only NAME]

FOLDER holds the clients, as for scripts.clients. TEMPLATES is llama.cpp's models/templates folder.
It needs scripts/install-servers.
"""

import json
import shutil
import sys
import tempfile
from contextlib import AbstractContextManager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import click

from scripts.clients.catalog import installed
from scripts.templates.jobs import JOBS
from scripts.templates.servers import OLLAMA, TEMPLATES, Server, llama_cpp, ollama
from scripts.templates.sitting import Sitting, run_job
from scripts.templates.verdict import extends, faults_of, should_extend, system_texts, tool_names

FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
COLUMNS = ("Template", "Client", "Turns", "System texts", "Tools", "Extended", "Adaptations", "Result")
SHOWN_FAULTS = 5


@click.command(help=__doc__)
@click.argument("folder", type=FOLDER)
@click.argument("templates", type=FOLDER)
@click.option("--client", "clients", multiple=True, type=click.Choice(list(JOBS)))
@click.option("--only", multiple=True, type=click.Choice([*TEMPLATES, OLLAMA]))
@click.option("--adapt", default="auto", help="hstar's setting. With off, this shows what fails without it.")
def main(folder: Path, templates: Path, clients: tuple[str, ...], only: tuple[str, ...], adapt: str) -> None:
    click.echo(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    passed = []
    for label in only or [*TEMPLATES, OLLAMA]:
        for name in clients or JOBS:
            server = ollama() if label == OLLAMA else llama_cpp(templates / f"{TEMPLATES[label]}.jinja")
            passed.append(_try(label, server, name, installed(name, folder), adapt))
    sys.exit(0 if all(passed) else 1)


def _try(label: str, starting: AbstractContextManager[Server], name: str, prefix: Path, adapt: str) -> bool:
    scratch = Path(tempfile.mkdtemp(prefix=f"hstar-{name}-")).resolve()
    with starting as server:
        sitting = run_job(name, prefix, server, scratch, ("--adapt", adapt))
    faults = list(faults_of(sitting))
    click.echo(f"| {' | '.join([label, name, *_figures(sitting), 'FAIL' if faults else 'ok'])} |")
    if not faults:
        shutil.rmtree(scratch)
        return True
    (scratch / "turns.jsonl").write_text("".join(json.dumps(asdict(turn)) + "\n" for turn in sitting.turns))
    for line in [*faults[:SHOWN_FAULTS], f"logs and requests are in {scratch}"]:
        click.echo(f"    {line}", err=True)
    return False


def _figures(sitting: Sitting) -> list[str]:
    turns = sitting.turns
    due = [pair for pair in pairwise(turns) if should_extend(*pair)]
    return [
        str(len(turns)),
        str(max((len(system_texts(turn.sent)) for turn in turns), default=0)),
        str(max((len(tool_names(turn.sent)) for turn in turns), default=0)),
        f"{sum(extends(*pair) for pair in due)} of {len(due)}",
        ", ".join(sorted({name for turn in turns for name in turn.adaptations})) or "none",
    ]


main()
