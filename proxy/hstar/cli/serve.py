"""`hstar serve`"""

import logging

import click

from hstar.cli import HANGUPS
from hstar.cli._options import ALL_SETTINGS, settings_reader, start_logging, with_settings
from hstar.settings import Settings


@click.command("serve")
@with_settings(*ALL_SETTINGS)
def command(settings: Settings) -> None:
    """Run the proxy. Each flag is also an HSTAR_* variable and a key in the config file.

    SIGHUP reads the file again.
    """
    from hstar.web.server import serve  # slow to import, and --help does without it

    start_logging(settings, logging.StreamHandler())
    try:
        serve(settings, settings_reader(), click.get_current_context().meta[HANGUPS])
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}"
        ) from None
