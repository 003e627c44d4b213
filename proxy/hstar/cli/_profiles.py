"""Reading the stored profiles, for the commands that show or use them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from hstar.learning.evidence import Evidence, load_evidence
from hstar.settings import Settings
from hstar.store.base import Store, StoreError
from hstar.store.factory import open_store
from hstar.telemetry.display import printable


@contextmanager
def opened_store(settings: Settings) -> Iterator[Store]:
    try:
        with closing(open_store(settings)) as store:
            yield store
    except StoreError as error:
        raise click.ClickException(printable(str(error))) from None


def read_profiles(store: Store) -> dict[str, Evidence | None]:
    """By key. One that cannot be read is None, and draws a warning."""
    profiles: dict[str, Evidence | None] = {}
    for key, data in store.profiles().items():
        try:
            profiles[key] = load_evidence(data)
        except ValueError as error:
            profiles[key] = None
            click.echo(
                f"Warning: {printable(f'{key}: {error}')}. `hstar profiles --reset all` removes it.", err=True
            )
    return profiles
