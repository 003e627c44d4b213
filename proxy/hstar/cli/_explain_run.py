"""`hstar explain ID`: what a run's page tells, without the text."""

from collections.abc import Iterator
from contextlib import closing

import click

from hstar.clients.registry import complaint, remedy
from hstar.runs.ids import earliest_time
from hstar.runs.steering import Steering
from hstar.settings import Settings
from hstar.store.factory import open_store
from hstar.store.runs import read_steering
from hstar.telemetry.account import Account, self_compacting, wishes
from hstar.telemetry.display import count, moment, plural, printable

MOST_ROWS = 1_000_000


def explain_run(settings: Settings, run: str) -> bool:
    """False if that is not the form of a run's id."""
    if (since := earliest_time(run)) is None:
        return False
    with closing(open_store(settings)) as store:
        if not (rows := store.latest_rows(MOST_ROWS, since, run=run)):
            raise click.ClickException(
                f"No file or run is named {run}. Give --state-dir as `hstar serve` has it."
            )
        steering = read_steering(store, rows[0].workspace, run)
    for line in _story(Account(rows), steering):
        click.echo(printable(line))
    return True


def _story(account: Account, steering: Steering) -> Iterator[str]:
    first, latest = account.rows[0], account.latest
    yield f"Run {first.run} on {latest.model_used or latest.model_requested}, started {moment(first.time)}."
    yield account.summary()
    yield f"The prompt is now {count(latest.input_tokens)} tokens, of {count(latest.original_tokens)} sent."
    yield from wishes(steering)
    for adaptation, requests in account.adaptations.items():
        yield f"Adapted ({adaptation}, {plural(requests, 'request')}): {adaptation.told}"
    yield from (f"{complaint(client)} {remedy(client)}" for client in self_compacting(account.rows))
    for compaction in account.compactions:
        row = compaction.row
        yield ""
        yield f"Turn {count(row.turn)}, {moment(row.time)}: {compaction.sizes}. {compaction.why}"
        for kind, stayed, went in compaction.kinds:
            yield f"  {kind:<20} {stayed:>9,} stayed {went:>9,} went"
        if row.instructions_dropped:
            yield f"  {plural(row.instructions_dropped, 'instruction')} did not fit."
