"""`hstar run`"""

import asyncio
import logging
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from hstar.cli._options import ALL_SETTINGS, FewFirst, reporting, start_logging, with_settings
from hstar.clients.base import Client
from hstar.clients.registry import BY_PROGRAM
from hstar.clients.setup import KEY_VARIABLE, Launch, LaunchError
from hstar.launch.process import run_in_front
from hstar.launch.setup import LocalFiles, set_up
from hstar.runs.crowding import crowding_of
from hstar.settings import Model, Settings
from hstar.settings.sources import flag_of
from hstar.telemetry.display import printable

if TYPE_CHECKING:
    from hstar.launch.host import Host

LOG_NAME, LOG_BYTES = "run.log", 5_000_000
CANNOT_RUN, NOT_FOUND = 126, 127
READING_SECONDS = 3
"""For a warning, which a full-screen client is about to cover."""
_ABOUT_THE_CLIENT = ("host", "port", "default_model")


@click.command("run", cls=FewFirst, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--lean-client", is_flag=True, help="Have the agent leave out the features that weigh most on its prompt."
)
@with_settings(*ALL_SETTINGS)
@reporting(LaunchError)
def command(settings: Settings, command: Sequence[str], lean_client: bool) -> None:
    """Run an agent through hstar: `hstar run -- claude`.

    Starts hstar, or joins one that is serving, and gives COMMAND its address. claude, codex, opencode, pi,
    qwen, aider and mini are also given the model, and stopped from compacting by themselves.
    """
    from hstar.web.server import run_tuned  # slow to import, and --help does without it

    if os.name != "posix":
        raise click.ClickException("This needs Linux, macOS or WSL. Use `hstar serve` instead.")
    if not (shutil.which(command[0]) or Path(command[0]).exists()):
        _say(f"{command[0]}: command not found")
        sys.exit(NOT_FOUND)
    source = click.get_current_context().get_parameter_source
    flagged = [name for name in ("config", *ALL_SETTINGS) if source(name) is ParameterSource.COMMANDLINE]
    _log_to_file(settings)
    sys.exit(run_tuned(_run(settings, command, flagged, lean_client)))


async def _run(settings: Settings, command: Sequence[str], flagged: Sequence[str], lean: bool) -> int:
    from hstar.launch.host import hosting

    # An hstar that is serving has its own settings, so flags ask for another, unless they name its port.
    for_hstar = [flag_of(name) for name in flagged if name not in _ABOUT_THE_CLIENT]
    may_join = "port" in flagged or not for_hstar
    program = Path(command[0]).name
    client = BY_PROGRAM.get(program)
    async with hosting(settings, os.environ.get(KEY_VARIABLE), may_join) as host:
        models = await host.models(settings.default_model)
        model = settings.model_for(models[0]) if models and client else ""
        window = await host.window(model) if model else None
        if host.joined or not (client and client.may_compact_in(window)):
            chosen = f", with the model {models[0]}" if model else ""
            _say(f"{'joined' if host.joined else 'started'}{chosen}. Watch it at {host.url}/hstar/")
            if host.joined and for_hstar:
                _say(f"it keeps its own settings, so these have no effect: {', '.join(for_hstar)}")
            if lean:
                _say(_lean_loss(program, client))
            if client:
                await _warn_of_window(program, client, window, lean)
            began = time.time()
            with TemporaryDirectory(prefix="hstar-") as folder:
                files = LocalFiles(Path(folder))
                launch = Launch(host.url, host.key, models, window, os.environ, command[1:], files, lean)
                status = await _run_program(command[0], client, launch)
            await _sum_up(host, began)
            return status
    # Only an hstar that is running can tell the window, and only a new one can narrow it.
    return await _run(_narrowed(settings, model, client.widest_window), command, flagged, lean)


def _narrowed(settings: Settings, model: str, window: int | None) -> Settings:
    narrow = settings.models.get(model, Model()).model_copy(update={"window": window})
    return settings.model_copy(update={"models": settings.models | {model: narrow}})


def _lean_loss(program: str, client: Client | None) -> str:
    if client and client.lean_loss:
        return f"{program} is lean, and does without {client.lean_loss}."
    return f"hstar knows no lean set-up for {program}, so --lean-client has no effect."


async def _warn_of_window(program: str, client: Client, window: int | None, lean: bool) -> None:
    """A lean client's head is judged once it has been measured."""
    if not lean and (crowding := crowding_of(client.usual_head, window)):
        advice = " --lean-client does that." if client.lean_loss else ""
        _say(f"the window is too small for {program}. {crowding}{advice}")
    elif client.may_compact_in(window):
        _say(
            f"{program} may compact by itself in a window of {window:,}. "
            f"To stop that, give `hstar serve` --window {client.widest_window}."
        )
    else:
        return
    await asyncio.sleep(READING_SECONDS if sys.stderr.isatty() else 0)


async def _sum_up(host: "Host", began: float) -> None:
    summary = None
    with suppress(LaunchError):  # the key may have been withdrawn since
        summary = (await host.get(f"/hstar/summary?since={began}")).get("summary")
    scope = "in this workspace meanwhile, " if host.joined else ""
    _say(f"{scope}{summary}" if summary else f"{host.url} no longer answers.")


async def _run_program(program: str, client: Client | None, launch: Launch) -> int:
    ours = set_up(client, launch)
    try:
        return await run_in_front([program, *ours.flags, *launch.arguments], {**os.environ, **ours.variables})
    except OSError as error:
        _say(f"{program}: {error.strerror}")
        return CANNOT_RUN


def _log_to_file(settings: Settings) -> None:
    """The terminal is the client's."""
    handler: logging.Handler = logging.NullHandler()
    with suppress(OSError):
        settings.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        handler = RotatingFileHandler(settings.state_dir / LOG_NAME, maxBytes=LOG_BYTES, backupCount=1)
    start_logging(settings, handler)


def _say(text: str) -> None:
    with suppress(OSError):  # the terminal may have been closed
        click.echo(f"hstar: {printable(text)}", err=True)
