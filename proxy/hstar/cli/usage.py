"""`hstar usage`: the ledger, grouped and filtered."""

import csv
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from datetime import UTC, datetime
from typing import Any

import click
import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hstar.cli._options import reporting, with_settings
from hstar.jsonio import Json
from hstar.settings import Settings
from hstar.store.factory import DATABASE_NAME, open_store
from hstar.store.rows import LedgerRow
from hstar.telemetry import display
from hstar.telemetry.usage import DIMENSIONS, Totals, group

DEFAULT_GROUPS = ("workspace", "model")
UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
DECIMALS = 9
PIPE_WIDTH = 10_000

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "turns": ("Turns", display.count),
    "compactions": ("Compacted", display.count),
    "input_tokens": ("In", display.brief),
    "cache_read_tokens": ("Cached", display.brief),
    "output_tokens": ("Out", display.brief),
    "cost": ("Cost", display.money),
    "estimated_seconds_saved": ("Saved\n(estimate)", display.duration),
    "estimated_shadow_seconds": ("Would save\n(estimate)", display.duration),
}


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,9})([mhdw])", text.strip()):
        return time.time() - int(age[1]) * UNIT_SECONDS[age[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("give an age such as 30m, 12h, 7d or 2w, or a date such as 2026-03-01") from None


def _dimensions(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(text.replace(",", " ").replace("-", "_").split()))
    if unknown := [name for name in names if name not in DIMENSIONS]:
        raise ValueError(f"{unknown[0]!r} is not one of {', '.join(DIMENSIONS)}")
    return names


@click.command()
@click.option(
    "--by",
    type=_dimensions,
    multiple=True,
    metavar="NAMES",
    help=f"Group by any of {', '.join(DIMENSIONS)}.  [default: {','.join(DEFAULT_GROUPS)}]",
)
@click.option("--turns", is_flag=True, help="List every turn instead of totals. Needs --json or --csv.")
@click.option("--since", type=_moment, metavar="WHEN", help="From an age (12h, 7d) or a local date or time.")
@click.option("--until", type=_moment, metavar="WHEN", help="Up to this moment, not including it.")
@click.option("--tenant", multiple=True, help="Only this tenant. Each filter may be repeated.")
@click.option("--workspace", multiple=True, help="Only this workspace.")
@click.option("--model", multiple=True, help="Only this model.")
@click.option("--task-type", multiple=True, help="Only this task type.")
@click.option("--conversation", multiple=True, help="Only this conversation.")
@click.option("--json", "as_json", is_flag=True, help="Write JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV that is safe to open in a spreadsheet.")
@with_settings("state_dir", "store_url")
@reporting(PermissionError)
def command(
    settings: Settings,
    by: Sequence[tuple[str, ...]],
    turns: bool,
    since: float | None,
    until: float | None,
    as_json: bool,
    as_csv: bool,
    **filters: tuple[str, ...],
) -> None:
    """Show tokens, cost and estimated time saved, from the ledger."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    if turns and (by or not (as_json or as_csv)):
        raise click.UsageError("--turns needs --json or --csv, and takes no --by.")
    names = list(dict.fromkeys(name for each in by or [DEFAULT_GROUPS] for name in each))
    rows = (
        row
        for row in _ledger(settings, since or 0, until)
        if all(DIMENSIONS[name](row) in wanted for name, wanted in filters.items() if wanted)
    )
    write = _write_json if as_json else _write_csv
    if turns:
        write(_names_of(LedgerRow), (asdict(row) | {"time": _iso(row.time)} for row in rows))
    elif as_json or as_csv:
        groups = group(rows, names).items()
        records = (dict(zip(names, key, strict=True)) | asdict(totals) for key, totals in groups)
        write([*names, *_names_of(Totals)], records)
    else:
        _print_table(names, group(rows, names), settings.currency)
    sys.stdout.flush()  # here, where click ends quietly if the reader has gone


def _ledger(settings: Settings, since: float, until: float | None) -> Iterable[LedgerRow]:
    if not settings.store_url and not (settings.state_dir / DATABASE_NAME).exists():
        click.echo(f"There is no ledger in {settings.state_dir} yet.", err=True)
        return
    with closing(open_store(settings)) as store:
        yield from store.rows(since, until)


def _names_of(kind: type[LedgerRow | Totals]) -> list[str]:
    return [field.name for field in fields(kind)]


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def _write_json(columns: Sequence[str], records: Iterable[Json]) -> None:
    out = sys.stdout.buffer
    separator = b"["
    for record in records:
        out.write(separator + b"\n  " + orjson.dumps({name: _rounded(record[name]) for name in columns}))
        separator = b","
    out.write(b"\n]\n" if separator == b"," else b"[]\n")


def _write_csv(columns: Sequence[str], records: Iterable[Json]) -> None:
    # Quoting all text keeps a name in one cell where the spreadsheet splits on semicolons.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(record[name]) for name in columns] for record in records)


def _rounded(value: Any) -> Any:
    return round(value, DECIMALS) if isinstance(value, float) else value


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = " ".join(f"{name}={part}" for name, part in value.items())
    elif isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return _rounded(value)
    text = display.printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _print_table(names: Sequence[str], groups: dict[tuple[str, ...], Totals], currency: str | None) -> None:
    if not groups:
        click.echo("No turns to show.")
        return
    known = [
        column for column in COLUMNS if any(getattr(each, column) is not None for each in groups.values())
    ]
    table = Table(box=None, pad_edge=False)
    for name in names:
        table.add_column(name.replace("_", " ").capitalize(), overflow="fold")
    for column in known:
        unit = f"\n({display.printable(currency)})" if column == "cost" and currency else ""
        table.add_column(Text(COLUMNS[column][0] + unit), justify="right", no_wrap=True)
    for key, totals in groups.items():
        labels = [Text(display.printable(value) or display.UNKNOWN) for value in key]
        table.add_row(*labels, *(COLUMNS[column][1](getattr(totals, column)) for column in known))
    Console(width=None if sys.stdout.isatty() else PIPE_WIDTH).print(table)

    turns = sum(totals.turns for totals in groups.values())
    for what in ("tokens", "cost"):
        missing = sum(getattr(totals, f"turns_without_{what}") for totals in groups.values())
        if 0 < missing < turns:
            click.echo(f"{missing:,} of {turns:,} turns had unknown {what}; the sums leave them out.")
