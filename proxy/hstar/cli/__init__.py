"""The `hstar` command. Each subcommand is the `command` of the module that bears its name."""

import signal
import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules

import click

HANGUPS = "hstar.hangups"


class LazyGroup(click.Group):
    """Imports only the subcommand that runs, so a filter does not carry the server's memory."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[:1] == ["serve"]:
            _collect_hangups(ctx)
        return super().resolve_command(ctx, args)


def _collect_hangups(ctx: click.Context) -> None:
    """From before the slow imports, during which a SIGHUP would otherwise end the process."""
    hangups: list[int] = ctx.meta.setdefault(HANGUPS, [])
    if hasattr(signal, "SIGHUP"):
        before = signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
        ctx.call_on_close(lambda: signal.signal(signal.SIGHUP, before))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hstar")
def main() -> None:
    """A proxy for local LLM servers that learns when compacting an agent's history pays."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a prompt's characters
