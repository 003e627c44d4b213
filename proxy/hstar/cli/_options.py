"""What commands share: flags made from the settings, so that each is defined once, and a way to fail."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource

from hstar.settings import Settings
from hstar.settings.sources import (
    CONFIG_VARIABLE,
    SettingsError,
    flag_of,
    is_structured,
    load_settings,
    unknown_variables,
)
from hstar.store.base import StoreError
from hstar.telemetry.display import printable

Command = Callable[..., Any]

ALL_SETTINGS = tuple(name for name in Settings.model_fields if not is_structured(name))
POLICY_SETTINGS = (
    "threshold",
    "keep",
    "objective",
    "prefer",
    "min_history",
    "min_growth",
    "loss_weight",
    "instruction_share",
    "pin_tools",
    "pin_patterns",
    "recall",
)
MAIN_OPTIONS = ("upstream", "upstream_api_key", "default_model", "window", "prefer", "inspect", "config")
_READ = "hstar.read_settings"


class FewFirst(click.Command):
    """Its help has the options that most people need ahead of all the rest."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        rows = {each.name: row for each in options if (row := each.get_help_record(ctx))}
        with formatter.section("Main options"):
            formatter.write_dl([rows.pop(name) for name in MAIN_OPTIONS])
        with formatter.section("Other options"):
            formatter.write_dl(list(rows.values()))


@contextmanager
def reporting(*errors: type[Exception]) -> Iterator[None]:
    """End the command with the message of one of these, and no traceback. Also a decorator."""
    try:
        yield
    except errors as error:
        raise click.ClickException(printable(str(error))) from None


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command --config and a flag for each named setting, and pass it `settings`.

    If the store that they name fails, that is reported.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(*args: Any, config: Path | None, **options: Any) -> Any:
            source = click.get_current_context().get_parameter_source
            values = {name: options.pop(name) for name in names}
            flags = {
                name: value for name, value in values.items() if source(name) is ParameterSource.COMMANDLINE
            }
            for warning in unknown_variables(os.environ):
                click.echo(f"Warning: {warning}", err=True)
            read = click.get_current_context().meta[_READ] = partial(load_settings, flags, os.environ, config)
            try:
                settings = read()
            except SettingsError as error:
                raise click.UsageError("\n".join(map(printable, str(error).split("\n")))) from None
            with reporting(StoreError):
                return command(*args, settings=settings, **options)

        decorated: Command = run
        for name in reversed(names):
            decorated = _option(name)(decorated)
        return click.option(
            "--config",
            type=click.Path(path_type=Path),
            envvar=CONFIG_VARIABLE,
            help="A YAML file of settings.",
        )(decorated)

    return decorate


def settings_reader() -> Callable[[Settings], Settings]:
    """Reads the running command's file again, under the same flags and variables."""
    read: Callable[[Settings], Settings] = click.get_current_context().meta[_READ]
    return read


def start_logging(settings: Settings, handler: logging.Handler) -> None:
    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(format=layout, datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler])
    logging.getLogger("hstar").setLevel(settings.log_level.upper())


def _option(name: str) -> Callable[[Command], Command]:
    field, flag = Settings.model_fields[name], flag_of(name)
    text = field.description
    if field.annotation in (bool, bool | None):
        return click.option(
            f"{flag}/--no-{flag[2:]}", name, default=field.default, show_default=True, help=text
        )
    if field.default not in (None, []):
        text = f"{text}  [default: {field.default}]"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    repeatable = get_origin(field.annotation) is list
    return click.option(flag, name, metavar="|".join(choices) or "VALUE", multiple=repeatable, help=text)
